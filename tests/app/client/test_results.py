"""The views of a result, against a real server."""

import csv

import pandas as pd
import pytest
from pyarrow import parquet

from app import EXAMPLE
from app.client import ApiError

CUSTOMERS = EXAMPLE.with_name("customers.csv")
FRAME = pd.read_csv(CUSTOMERS)


@pytest.fixture(scope="module")
def dataset(client):
    return client.upload(CUSTOMERS, name="Kunden & Co", tags=["client", "eu,weekly"])


@pytest.fixture(scope="module")
def job(client, dataset):
    return client.wait(client.submit(dataset, n_clusters=4, name="Week 1", tags="client"))


def test_preview_has_types_roles_and_rows(client, dataset):
    preview = client.get_preview(dataset.id, limit=2)
    assert [column.name for column in preview.columns] == list(FRAME)
    assert (preview.columns[0].role, preview.columns[5].type) == ("id", "categorical")
    assert [row[0] for row in preview.rows] == ["C1001", "C1002"]


def test_names_and_tags_filter_lists_and_can_be_changed(client, dataset, job):
    assert dataset.tags == ["client", "eu", "weekly"]
    assert list(client.list_datasets(tags=["client", "eu"], search="n & co")) == [dataset]
    assert [x.id for x in client.jobs(name="Week 1", tags="client", status="succeeded")] == [job.id]
    assert list(client.jobs(tags="client", status=["queued", "failed"])) == []
    assert client.update_metadata(job, tags=[]).name == "Week 1"
    updated = client.update_metadata(job, name="")
    assert (updated.name, updated.tags) == (None, [])


def test_samples_iterator_spans_pages_in_requested_order(client, job):
    labels = client.labels(job)
    members = list(client.iterate_samples(job, cluster=0, sort="-outlier_score", page_size=70))
    scores = sorted(labels.outlier_scores[labels.labels == 0], reverse=True)
    assert [sample.outlier_score for sample in members] == scores


def test_sample_found_by_id_has_values_evidence_and_neighbors(client, job):
    [sample] = client.iterate_samples(job, id="C1007")
    details = client.get_sample(job, sample.index)
    assert (details.index, details.values["income"]) == (6, FRAME["income"][6])
    assert details.second_label == client.labels(job).second_labels[6]
    assert details.evidence[0].favors == "own"
    assert [x.label for x in client.find_neighbors(job, 6, count=2)] == [sample.label] * 2


def test_renamed_cluster_appears_in_downloads_and_rerun(client, job, tmp_path):
    assert client.rename_cluster(job, 3, "Firms").name == "Firms"
    client.save_export(job, tmp_path / "export.parquet")
    client.save_report(job, tmp_path / "report.html")
    export = parquet.read_table(tmp_path / "export.parquet").to_pandas()
    assert export["income"].tolist() == FRAME["income"].tolist()
    assert set(export["cluster_name"][export["label"] == 3]) == {"Firms"}
    assert "Firms" in (tmp_path / "report.html").read_text()
    assert b'"Firms"' in client.download_labels(job, details=True)
    rerun = client.wait(client.submit(FRAME[100:], n_clusters=4, reference_job_id=job))
    assert (rerun.reference.matched, client.clusters(rerun)[3].name) == ([0, 1, 2, 3], "Firms")
    restored = client.rename_cluster(job, 3, None)
    assert restored.name == restored.generated_name
    assert restored.rule.precision > 0.9


def test_recut_moves_the_rows_of_merged_clusters(client, job):
    assert client.get_hierarchy(job).levels
    coarse = client.wait(client.recut_job(job, 1, name="Coarse"))
    assert (coarse.name, coarse.source.kind, coarse.source.job_id) == ("Coarse", "recut", job.id)
    comparison = client.compare_jobs(job, coarse.id, limit=5)
    moved = list(client.iterate_moved_rows(job, coarse))
    assert len(moved) == comparison.moved_count == sum(job.summary.cluster_sizes[1:])
    assert comparison.moved == moved[:5]


def test_split_exports_only_the_members(client, job, tmp_path):
    split = client.wait(client.split_cluster(job, 1, n_clusters=2))
    client.save_export(split, tmp_path / "members")
    rows = csv.DictReader((tmp_path / "members").read_text().splitlines())
    expected = [sample.id for sample in client.iterate_samples(job, cluster=1)]
    assert [row["customer_id"] for row in rows] == expected


def test_prediction_of_one_segment_reports_drift(client, job):
    assert not client.predict(job, CUSTOMERS).drift.is_drifted
    drift = client.predict(job, FRAME[FRAME["plan"] == "business"]).drift
    assert "cluster_shares" in drift.reasons


def test_failed_download_keeps_existing_file(client, tmp_path):
    (path := tmp_path / "report.html").write_text("earlier")
    with pytest.raises(ApiError):
        client.save_report("0" * 24, path)
    assert path.read_text() == "earlier"
