import os

import pytest


@pytest.fixture(params=["local", "object store"])
def storage(request, open_context, tmp_path):
    url = (tmp_path / "a volume").as_uri() if request.param == "local" else "memory:///"
    return open_context(storage_url=url).storage


def put_files(storage, prefix, **contents):
    with storage.scratch_directory() as scratch:
        for name, content in contents.items():
            (scratch / name).write_bytes(content)
        inodes = {path.stat().st_ino for path in scratch.iterdir()}
        storage.put(prefix, scratch.iterdir())
    return inodes


def test_put_moves_files_without_copying(storage):
    inodes = put_files(storage, "task/one", a=b"0123456789", b=b"x")
    assert {path.stat().st_ino for path in storage.get_directory("task/one").iterdir()} == inodes
    assert storage.read_range("task/one", "a", start=7, length=100) == b"789"


def test_delete_preserves_keep_prefix(storage):
    for prefix in ("task/one", "task/one-checkpoint", "task2/one"):
        put_files(storage, prefix, a=b"x")
    storage.delete("task", keep_prefix="task/one")
    assert storage.get_file("task/one", "a").read_bytes() == b"x"
    storage.delete("task")
    for prefix in ("task/one", "task/one-checkpoint"):
        with pytest.raises(FileNotFoundError):
            storage.get_file(prefix, "a")
    assert storage.get_file("task2/one", "a").exists()


def test_cache_evicts_deleted_and_old_files_and_downloads_again(open_context):
    storage = open_context(storage_url="memory:///", cache_bytes=15).storage
    paths = {}
    for task in ("old", "new", "deleted"):
        put_files(storage, f"{task}/result", a=b"0123456789")
        paths[task] = storage.get_file(f"{task}/result", "a")
    os.utime(paths["old"].parent, (0, 0))
    storage.sweep(lambda ids: set(ids) - {"deleted"})
    assert [task for task, path in paths.items() if path.exists()] == ["new"]
    assert (storage.get_directory("old/result") / "a").read_bytes() == b"0123456789"
