"""Imports from a real S3 server, and links that change between the check and the read."""

import pytest

from app.datasets.import_policy import ImportPolicy
from app.datasets.import_sources import list_source_files
from app.errors import ServiceError
from app.storage.object_store import open_store
from benchmarks.harness.backends import S3


def read_files(policy, url):
    files = list_source_files(policy, policy.parse_url(url))
    return {file.location.path.name: b"".join(file.chunks) for file in files}


def test_bucket_import_matches_whole_segments_and_excludes_storage(
    open_context, tmp_path, monkeypatch
):
    with S3(tmp_path / "s3") as s3:
        for name, value in s3.credentials.items():
            monkeypatch.setenv(name, value)
        bucket = "/".join(s3.url.split("/")[:3])
        keys = ["in/é 100%.csv", "in/a/1.png", "in/a/b/2.png", "in/ab.csv", "in-2/x", "in/own/x"]
        for key in keys:
            open_store(bucket).put(key, key.encode())
        prefixes = f"{bucket}/in,s3://absent"
        policy = ImportPolicy(
            open_context(import_prefixes=prefixes, storage_url=f"{bucket}/in/own")
        )
        assert read_files(policy, f"{bucket}/{keys[0]}") == {"é 100%.csv": keys[0].encode()}
        assert read_files(policy, f"{bucket}/in/a/") == {
            "1.png": b"in/a/1.png",
            "2.png": b"in/a/b/2.png",
        }
        assert read_files(policy, f"{bucket}/in/absent") == {}
        for key in ["in-2/x", "in/../in-2/x", "in/own/x", "in//own/./x", "in", ""]:
            with pytest.raises(ServiceError) as raised:
                read_files(policy, f"{bucket}/{key}")
            assert raised.value.code == "import_not_allowed", key


def test_directory_replaced_by_link_after_the_check_is_not_followed(open_context, tmp_path):
    for name in ("allowed/a", "private"):
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "file").write_text(name)
    policy = ImportPolicy(open_context(import_prefixes=str(tmp_path / "allowed")))
    [file] = list_source_files(policy, policy.parse_url(f"{tmp_path}/allowed/a/file"))
    (tmp_path / "allowed/a").rename(tmp_path / "allowed/b")
    (tmp_path / "allowed/a").symlink_to(tmp_path / "private")
    with pytest.raises(ServiceError, match="cannot be imported"):
        next(file.chunks)


def test_default_settings_allow_no_import(context, tmp_path):
    with pytest.raises(ServiceError, match="LOOMSC_IMPORT_PREFIXES"):
        ImportPolicy(context).parse_url(str(tmp_path / "a.csv"))
