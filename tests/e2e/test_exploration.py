"""Names, samples, recut, split, comparison, export and the report."""

import io
import re

import numpy as np
import pyarrow.parquet
import pytest

from benchmarks.harness.samples import encode_npy
from benchmarks.harness.service import assert_problem
from tests.e2e.customers import (
    derive_job,
    encode_csv,
    fetch_view,
    get_label_by_segment,
    make_customers,
    parse_csv,
    rename_cluster,
)

RECORDS = make_customers({"students": 90, "families": 70, "firms": 50})
IDS = [record["customer_id"] for record in RECORDS]
MARKUP = '=1+1 <script>alert("é")</script>'


@pytest.fixture(scope="module")
def job(api):
    return api.cluster(encode_csv(RECORDS), n_clusters=3, name='Übersicht "客户"/1')


@pytest.fixture(scope="module")
def result(api, job):
    return fetch_view(api, job, "labels")


@pytest.fixture(scope="module")
def coarse_job(api, job):
    return derive_job(api, job, "recut", n_clusters=2)


@pytest.fixture
def renamed_job(api, job):
    assert rename_cluster(api, job, 2, MARKUP).json()["name"] == MARKUP
    yield job
    rename_cluster(api, job, 2, None).raise_for_status()


def test_clusters_are_explained_in_the_terms_of_the_table(api, job, result):
    assert get_label_by_segment(result) == {"students": 0, "families": 1, "firms": 2}
    clusters = fetch_view(api, job, "clusters")["clusters"]
    assert len({cluster["name"] for cluster in clusters}) == 3
    for cluster in clusters:
        assert cluster["top_features"][0]["feature"] in ("income", "age", "plan")
        assert min(cluster["rule"]["precision"], cluster["rule"]["recall"]) > 0.95
        assert 0 <= cluster["stability"] <= 1


def test_every_listed_sample_has_its_id(api, job):
    for cluster in fetch_view(api, job, "clusters")["clusters"]:
        assert cluster["exemplar_ids"] == [IDS[index] for index in cluster["exemplars"]]
        assert cluster["least_sure_ids"] == [IDS[index] for index in cluster["least_sure"]]
    embedding = fetch_view(api, job, "embedding")
    assert embedding["ids"] == [IDS[index] for index in embedding["indices"]]
    neighbors = fetch_view(api, job, "samples/0/neighbors")["neighbors"]
    assert neighbors and [x["id"] for x in neighbors] == [IDS[x["index"]] for x in neighbors]


def test_label_details_are_added_to_csv_only_on_request(api, job, result):
    assert all(np.array(result["second_labels"]) != result["labels"])
    link = f"{job['links']['labels']}?format=csv"
    assert list(parse_csv(api.get(link))[0]) == ["id", "label", "confidence"]
    rows = parse_csv(api.get(f"{link}&details=true&offset=5"))
    assert [int(row["second_label"]) for row in rows] == result["second_labels"][5:]
    assert [float(row["outlier_score"]) for row in rows] == result["outlier_scores"][5:]


def test_rename_changes_etags_and_null_restores_generated_name(api, job):
    links = [f"/v1/jobs/{job['id']}/{x}" for x in ("clusters", "samples", "export", "report")]
    etags = [api.get(link).headers["ETag"] for link in links]
    renamed = rename_cluster(api, job, 0, " Students ").json()
    for link, etag in zip(links, etags, strict=True):
        assert "Students" in api.get(link, headers={"If-None-Match": etag}).text
    assert rename_cluster(api, job, 0, None).json()["name"] == renamed["generated_name"]
    assert all("Students" not in api.get(link).text for link in links)


@pytest.mark.parametrize("body", [{}, {"name": 5}, {"name": "a\nb"}, {"name": "x" * 201}, {"n": 1}])
def test_invalid_rename_gets_422(api, job, body):
    assert_problem(api.patch(f"/v1/jobs/{job['id']}/clusters/0", json=body), 422, "invalid_request")


def test_unknown_cluster_sample_or_job_gets_404(api, job):
    path = f"/v1/jobs/{job['id']}"
    assert_problem(rename_cluster(api, job, 3, "x"), 404, "not_found")
    assert_problem(api.post(f"{path}/clusters/3/split"), 404, "not_found")
    for route in ("samples/210", "samples/210/thumbnail", f"compare/{'0' * 24}"):
        assert_problem(api.get(f"{path}/{route}"), 404, "not_found")


@pytest.mark.parametrize("sort", ["index", "confidence", "-confidence", "-outlier_score"])
def test_sample_pages_list_each_member_once_in_order(api, job, result, sort):
    items, cursor = [], ""
    while cursor is not None:
        page = fetch_view(api, job, "samples", cluster=1, sort=sort, limit=30, cursor=cursor)
        items, cursor = items + page["items"], page["next_cursor"]
    assert page["total"] == len({item["index"] for item in items}) == len(items) == 70
    keys = [item[sort.removeprefix("-")] for item in items]
    assert keys == sorted(keys, reverse=sort.startswith("-"))
    for item in items:
        index = item["index"]
        assert (item["id"], item["label"]) == (IDS[index], 1)
        assert item["confidence"] == result["confidence"][index]
        assert item["values"] == pytest.approx(RECORDS[index])


def test_sample_is_found_by_id_and_shows_its_evidence(api, job):
    [item] = fetch_view(api, job, "samples", id="firms-0-7")["items"]
    sample = fetch_view(api, job, f"samples/{item['index']}")
    assert item.items() <= sample.items()
    assert sample["second_label"] in (0, 1) and sample["second_cluster_name"]
    assert sample["evidence"][0]["favors"] == "own"
    assert fetch_view(api, job, "samples", id="firms-0-7", cluster=0)["total"] == 0
    assert fetch_view(api, job, "samples", id="firms")["items"] == []


def test_recut_merges_whole_clusters_and_predicts_its_own_labels(api, job, coarse_job):
    assert 1 <= len(fetch_view(api, job, "hierarchy")["levels"]) <= 5
    assert coarse_job["source"] == {"kind": "recut", "job_id": job["id"]}
    result = fetch_view(api, coarse_job, "labels")
    assert set(get_label_by_segment(result).values()) == {0, 1}
    predicted = api.post(coarse_job["links"]["predict"], json={"samples": RECORDS}).json()
    assert predicted["labels"] == result["labels"]
    assert all(x["top_features"] for x in fetch_view(api, coarse_job, "clusters")["clusters"])


@pytest.mark.parametrize("body", [{}, {"n_clusters": 0}, {"n_clusters": 500}, {"seed": 1}])
def test_invalid_recut_gets_422(api, job, body):
    assert_problem(api.post(f"/v1/jobs/{job['id']}/recut", json=body), 422)


def test_recut_keeps_custom_name_of_unchanged_cluster_only(api, renamed_job):
    for n_clusters, expected_count in ((3, 1), (1, 0)):
        recut = derive_job(api, renamed_job, "recut", n_clusters=n_clusters)
        names = [cluster["name"] for cluster in fetch_view(api, recut, "clusters")["clusters"]]
        assert names.count(MARKUP) == expected_count


def test_split_refers_to_source_rows(api, job, coarse_job):
    coarse_labels = np.array(fetch_view(api, coarse_job, "labels")["labels"])
    rows = np.flatnonzero(coarse_labels == 0).tolist()
    split = derive_job(api, coarse_job, "clusters/0/split", n_clusters=2)
    for derived in (split, derive_job(api, split, "recut", n_clusters=2)):
        items = fetch_view(api, derived, "samples", limit=1000)["items"]
        assert [(item["row"], item["id"]) for item in items] == [(row, IDS[row]) for row in rows]
        assert all(item["values"]["customer_id"] == item["id"] for item in items)
        exported = parse_csv(api.get(f"/v1/jobs/{derived['id']}/export"))
        expected = [(item["id"], str(item["label"])) for item in items]
        assert [(row["customer_id"], row["label"]) for row in exported] == expected
    comparison = fetch_view(api, split, f"compare/{job['id']}")
    assert (comparison["ari"], comparison["common_count"]) == (1, len(rows))
    too_many = api.post(f"/v1/jobs/{job['id']}/clusters/2/split", json={"n_clusters": 51})
    assert_problem(too_many, 422, "too_many_clusters")


def test_split_of_images_has_source_thumbnails_and_row_ids(api):
    y, x = np.mgrid[:12, :12]
    phases = np.random.default_rng(0).uniform(0, 6, 40)
    images = np.float32([np.sin((x, y)[index % 2] + phase) for index, phase in enumerate(phases)])
    job = api.cluster(encode_npy(images), n_clusters=2)
    rows = np.flatnonzero(np.array(fetch_view(api, job, "labels")["labels"]) == 1).tolist()
    split = derive_job(api, job, "clusters/1/split", n_clusters=2)
    path = f"/v1/jobs/{split['id']}"
    assert [int(row["id"]) for row in parse_csv(api.get(f"{path}/export"))] == rows
    [item] = fetch_view(api, split, "samples", id=rows[4])["items"]
    assert (item["index"], item["values"]) == (4, None)
    expected = api.get(f"{job['links']['dataset']}/samples/{rows[4]}/thumbnail").content
    assert api.get(f"{path}/samples/4/thumbnail").content == expected
    assert fetch_view(api, job, f"compare/{split['id']}")["matched_by"] == "id"
    assert '<img src="data:image/jpeg' in api.get(f"{path}/report").text


def test_comparison_matches_reordered_rows_by_id_and_pages_moved_rows(api, coarse_job):
    reordered = api.cluster(encode_csv(RECORDS[:9:-1]), n_clusters=3)
    route = f"compare/{coarse_job['id']}"
    comparison = fetch_view(api, reordered, route, limit=1000)
    assert (comparison["common_count"], comparison["other_unmatched_count"]) == (200, 10)
    assert np.count_nonzero(comparison["contingency"]["counts"]) == 3
    assert 0 < comparison["ari"] < 1
    assert len({row["id"].split("-")[0] for row in comparison["moved"]}) == 1
    cursor = fetch_view(api, reordered, route, limit=5)["next_cursor"]
    page = fetch_view(api, reordered, route, limit=5, cursor=cursor)
    assert page["moved"] == comparison["moved"][5:10]


def test_comparison_on_one_dataset_names_moved_rows_by_id(api, job, coarse_job):
    comparison = fetch_view(api, job, f"compare/{coarse_job['id']}")
    assert (comparison["matched_by"], comparison["common_count"]) == ("id", 210)
    moved = comparison["moved"]
    assert moved and [row["id"] for row in moved] == [IDS[row["index"]] for row in moved]


def test_export_adds_results_to_source_table_in_both_formats(api, renamed_job, result):
    link = f"/v1/jobs/{renamed_job['id']}/export"
    table = pyarrow.parquet.read_table(io.BytesIO(api.get(f"{link}?format=parquet").content))
    added = ["label", "confidence", "cluster_name", "second_label", "outlier_score"]
    assert table.column_names == [*RECORDS[0], *added]
    assert table["label"].to_pylist() == result["labels"]
    assert MARKUP in table["cluster_name"].to_pylist()
    for row, record in zip(parse_csv(api.get(link)), RECORDS, strict=True):
        expected = ["" if x is None else str(x).removesuffix(".0") for x in record.values()]
        assert list(row.values())[:4] == expected
        assert (row["cluster_name"] == f"'{MARKUP}") == (row["label"] == "2")


@pytest.mark.parametrize("route", ["labels?format=csv", "export", "report", "model"])
def test_download_name_identifies_job(api, job, route):
    header = api.get(f"/v1/jobs/{job['id']}/{route}").headers["Content-Disposition"]
    suffix = rf"{job['id'][-8:]}-[a-z]+\.[a-z]+"
    extended = f"UTF-8''%C3%9Cbersicht-%E5%AE%A2%E6%88%B7-1-{suffix}"
    assert re.fullmatch(
        rf'attachment; filename="Ubersicht-1-{suffix}"; filename\*={extended}', header
    )


def test_report_escapes_names_and_has_no_external_resource(api, renamed_job):
    html = api.get(f"/v1/jobs/{renamed_job['id']}/report").text
    assert "=1+1 &lt;script&gt;" in html and "<svg" in html
    assert not re.search(r'<script|(?:src|href)="(?!#|data:)|url\(', html)


def test_recut_outlives_source_and_names_views_that_need_deleted_dataset(api):
    source = api.cluster(encode_csv(RECORDS), n_clusters=3)
    job = derive_job(api, source, "recut", n_clusters=2)
    path = f"/v1/jobs/{job['id']}"
    etag = api.get(f"{path}/samples").headers["ETag"]
    for link in (source["links"]["self"], source["links"]["dataset"]):
        api.delete(link).raise_for_status()
    page = api.get(f"{path}/samples", headers={"If-None-Match": etag}).json()
    assert (page["items"][0]["id"], page["items"][0]["values"]) == (IDS[0], None)
    assert page["warnings"][0]["code"] == "dataset_deleted"
    assert fetch_view(api, job, "samples/0/neighbors")["neighbors"]
    assert "dataset was deleted" in api.get(f"{path}/report").text
    for response in (api.get(f"{path}/export"), api.post(f"{path}/clusters/0/split")):
        assert "export, split" in assert_problem(response, 409, "dataset_deleted")["detail"]
    finer = derive_job(api, job, "recut", n_clusters=3)
    assert finer["summary"]["cluster_sizes"] == source["summary"]["cluster_sizes"]
    assert finer["warnings"][0]["code"] == "dataset_deleted"
