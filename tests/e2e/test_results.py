"""The result routes, on `loomsc serve` and on a deployment without a shared directory."""

import csv
import io
import pickle

import numpy as np
import pyarrow.parquet
import pytest
from PIL import Image

from app import EXAMPLE
from benchmarks.harness.processes import wait_until
from benchmarks.harness.samples import encode_npy, make_plane_samples
from benchmarks.harness.service import assert_problem
from benchmarks.harness.setups import Setup, start_deployed
from loomsc_core import LoomSC
from loomsc_core.report import Diagnostics, Embedding, Heatmap

SAMPLES = make_plane_samples()[0]


@pytest.fixture(scope="module", params=["single", "deployed"])
def setup(request, tmp_path_factory):
    if request.param == "single":
        server = request.getfixturevalue("shared_server")
        yield Setup([server], [server])
    else:
        settings = {"light_concurrency": 1, "sweep_seconds": 1, "reconcile_seconds": 1}
        with start_deployed(tmp_path_factory.mktemp("deployed"), **settings) as setup:
            yield setup


@pytest.fixture(scope="module")
def server(setup):
    return setup


@pytest.fixture(scope="module")
def job(api):
    return api.cluster(encode_npy(SAMPLES), n_clusters=3)


@pytest.fixture(scope="module")
def labels(api, job):
    return api.fetch(job["links"]["labels"])["labels"]


def test_job_labels_equal_in_process_fit(labels):
    assert labels == LoomSC(n_clusters=3, random_state=0).fit(SAMPLES).labels_.tolist()


def test_label_page_is_equal_in_every_format(api, job, labels):
    def download(format):
        return api.get(job["links"]["labels"], params={"format": format, "offset": 38, "limit": 4})

    page = download("json").json()
    assert (page["labels"], page["ids"]) == (labels[38:42], [38, 39, 40, 41])
    assert np.load(io.BytesIO(download("npy").content)).tolist() == page["labels"]
    table = pyarrow.parquet.read_table(io.BytesIO(download("parquet").content)).to_pydict()
    assert (table["id"], table["label"]) == (page["ids"], page["labels"])
    assert table["confidence"] == pytest.approx(page["confidence"])
    rows = list(csv.DictReader(io.StringIO(download("csv").text)))
    assert [int(row["label"]) for row in rows] == page["labels"]
    assert api.fetch(job["links"]["labels"], offset=999)["ids"] == []
    assert assert_problem(download("xml"), 422, "invalid_request")["field"] == "format"


def test_csv_download_escapes_formula_ids(api):
    ids = ["=1+1", "@SUM(A1)", "-2+3", "+cmd", "-5", 'a,"b"', *(f"é{i}" for i in range(114))]
    table = io.StringIO()
    header = ["id", *(f"x{i}" for i in range(SAMPLES.shape[1]))]
    csv.writer(table).writerows([header, *([i, *row] for i, row in zip(ids, SAMPLES, strict=True))])
    link = api.cluster(table.getvalue().encode(), n_clusters=3)["links"]["labels"]
    assert api.fetch(link)["ids"] == ids
    written = [row["id"] for row in csv.DictReader(io.StringIO(api.get(f"{link}?format=csv").text))]
    assert written == [f"'{text}" for text in ids[:4]] + ids[4:]


def test_diagnostics_are_consistent_with_labels(api, job, labels):
    links = job["links"]
    diagnostics = Diagnostics(**api.fetch(links["diagnostics"]))
    assert diagnostics.eigenvalues[0] == pytest.approx(1, abs=1e-3)
    assert np.trace(diagnostics.block_affinity) > 0.9
    clusters = api.fetch(links["clusters"])["clusters"]
    assert [cluster["size"] for cluster in clusters] == [40, 40, 40]
    assert all(labels[i] == cluster["label"] for cluster in clusters for i in cluster["exemplars"])
    embedding = Embedding(**api.fetch(links["embedding"]))
    assert embedding.labels == [labels[i] for i in embedding.indices]

    assert Heatmap(**api.fetch(links["affinity"])).labels[0] == 0
    pixels = np.array(Image.open(io.BytesIO(api.get(links["affinity"] + ".png").content)))
    third = len(pixels) // 3
    assert pixels[:third, :third].mean() < pixels[:third, -third:].mean()

    neighbors = api.fetch(f"{links['self']}/samples/7/neighbors", count=3)["neighbors"]
    assert [neighbor["label"] for neighbor in neighbors] == [labels[7]] * 3
    assert_problem(api.get(f"{links['self']}/samples/120/neighbors"), 404, "not_found")


def test_downloaded_model_predicts_job_labels(api, job, labels, tmp_path):
    (tmp_path / "model").write_bytes(api.get(job["links"]["model"]).content)
    assert LoomSC.load(tmp_path / "model").predict(SAMPLES).tolist() == labels


def test_predict_accepts_samples_file_or_dataset_and_stores_nothing(api, setup, job, labels):
    link, dataset = job["links"]["predict"], api.upload(encode_npy(SAMPLES[::7]))
    before = setup.list_stored_task_ids()
    responses = [
        api.post(link, json={"samples": SAMPLES[::7].tolist()}),
        api.post(link, json={"dataset_id": dataset["id"]}),
        api.post(link, content=encode_npy(SAMPLES[::7])),
        api.send_file(link, encode_npy(SAMPLES[::7])),
    ]
    assert [response.json()["labels"] for response in responses] == [labels[::7]] * 4
    assert api.post(f"{link}?format=csv", content=encode_npy(SAMPLES)).text.startswith(
        "id,label,confidence\n"
    )
    wait_until(lambda: setup.list_stored_task_ids() <= before, timeout=20)


@pytest.mark.parametrize("samples", [[[1, 2]], [[1, 2], [3]], [["a"] * 16], ["a"], [], 5])
def test_predict_with_invalid_samples_gets_422(api, job, samples):
    assert_problem(api.post(job["links"]["predict"], json={"samples": samples}), 422)


def test_predict_matches_reordered_columns_by_name(api):
    job = api.cluster(EXAMPLE, n_clusters=3)
    link, fitted = job["links"]["predict"], api.fetch(job["links"]["labels"])
    header, *rows = [line.split(",") for line in EXAMPLE.read_text().splitlines()]
    reversed_table = "\n".join(",".join(row[::-1]) for row in [header, *rows]).encode()
    records = [dict(zip(header[-2:0:-1], map(float, row[-2:0:-1]), strict=True)) for row in rows]
    for response in (
        api.send_file(link, reversed_table),
        api.post(link, json={"dataset_id": api.upload(reversed_table)["id"]}),
        api.post(link, json={"samples": records}),
    ):
        assert response.json()["labels"] == fitted["labels"]
    renamed = api.upload(reversed_table.replace(b"x7", b"y7"))
    assert_problem(api.post(link, json={"dataset_id": renamed["id"]}), 422, "column_mismatch")


def test_prediction_with_zero_wait_gets_202_and_labels_later(api, job, labels):
    response = api.post(job["links"]["predict"] + "?wait=0", content=encode_npy(SAMPLES))
    assert response.status_code == 202
    prediction = api.fetch(response.headers["Location"], wait=60)
    assert api.fetch(prediction["links"]["labels"])["labels"] == labels
    assert api.delete(prediction["links"]["self"]).status_code == 204


def test_results_survive_dataset_deletion_and_job_deletion_frees_storage(api, setup):
    before = setup.list_stored_task_ids()
    job = api.cluster(EXAMPLE, n_clusters=3)
    assert setup.list_stored_task_ids() >= {job["id"], job["dataset_id"]}
    assert api.delete(job["links"]["dataset"]).status_code == 204
    assert api.fetch(job["links"]["labels"])["ids"][0] == "p001"
    prediction = api.wait_for_task(
        api.send_file(job["links"]["predict"] + "?wait=0", EXAMPLE).json()
    )
    assert prediction["status"] == "succeeded"
    assert api.delete(job["links"]["self"]).status_code == 204
    for path in (job["links"]["self"], job["links"]["dataset"], prediction["links"]["self"]):
        assert_problem(api.get(path), 404, "not_found")
    wait_until(lambda: setup.list_stored_task_ids() <= before, timeout=20)


@pytest.mark.parametrize("link_name", ["self", "dataset", "labels", "diagnostics", "model", None])
def test_matching_etag_gets_304(api, job, link_name):
    link = job["links"][link_name] if link_name else "/v1/jobs?status=succeeded"
    etag = api.get(link).headers["ETag"]
    repeated = api.get(link, headers={"If-None-Match": f'"other", W/{etag}'})
    assert (repeated.status_code, repeated.content, repeated.headers["ETag"]) == (304, b"", etag)
    assert api.get(link, headers={"If-None-Match": '"other"'}).status_code == 200


def test_repeated_idempotency_key_creates_one_job(api):
    def send(content, key="once"):
        return api.post("/v1/jobs?n_clusters=3", content=content, headers={"Idempotency-Key": key})

    first = send(encode_npy(SAMPLES))
    assert (first.status_code, first.headers["Location"]) == (202, first.json()["links"]["self"])
    api.wait_for_task(first.json())
    datasets = api.fetch("/v1/datasets")
    repeated = send(encode_npy(SAMPLES))
    assert (repeated.status_code, repeated.json()["id"]) == (200, first.json()["id"])
    assert_problem(send(encode_npy(SAMPLES[1:])), 422, "idempotency_conflict")
    assert api.fetch("/v1/datasets") == datasets


def test_lists_support_cursor_and_filters(api):
    dataset = api.upload(encode_npy(SAMPLES))
    ids = [api.wait_for_task(api.submit(dataset, n_clusters=3))["id"] for _ in range(3)]
    first = api.fetch("/v1/jobs", dataset_id=dataset["id"], limit=2)
    last = api.fetch("/v1/jobs", dataset_id=dataset["id"], limit=2, cursor=first["next_cursor"])
    assert [job["id"] for job in first["items"] + last["items"]] == ids[::-1]
    assert last["next_cursor"] is None
    assert api.fetch("/v1/jobs", dataset_id=dataset["id"], status="failed")["items"] == []
    assert api.fetch("/v1/datasets", status="ready", limit=1)["items"] == [dataset]


def test_metrics_count_worker_successes_and_failures(api, setup):
    before = api.fetch_metrics()
    api.cluster(encode_npy(SAMPLES), n_clusters=3)
    rejection = api.send_file("/v1/datasets", pickle.dumps(SAMPLES)).json()
    after = api.fetch_metrics()
    for key in [
        ("loomsc_succeeded_total", "job"),
        ("loomsc_wait_seconds_count", "job"),
        ("loomsc_stage_seconds_count", "loading"),
        ("loomsc_failures_total", rejection["code"]),
    ]:
        assert after[key] == before.get(key, 0) + 1
    assert after["loomsc_queue_depth", "train"] == 0
    assert after["loomsc_workers", "train"] == len(setup.workers)


def test_request_id_appears_in_worker_log(api, setup, job):
    request = {"dataset_id": job["dataset_id"], "n_clusters": 3}
    response = api.post("/v1/jobs?wait=60", json=request, headers={"X-Request-Id": "trace-1"})
    assert response.headers["X-Request-Id"] == "trace-1"
    assert setup.find_log_events("Started", job_id=response.json()["id"], request_id="trace-1")


@pytest.mark.parametrize("shape", [(6, 8, 10), (6, 8, 10, 3)])
def test_thumbnail_equals_sample_pixels(api, shape):
    images = np.random.default_rng(0).integers(1, 255, shape, dtype=np.uint8)
    images[4, 0, :2] = np.reshape([0, 255], (2,) + (1,) * (len(shape) - 3))
    dataset_path = api.upload(encode_npy(images))["links"]["self"]
    image = Image.open(io.BytesIO(api.get(f"{dataset_path}/samples/4/thumbnail").content))
    np.testing.assert_array_equal(image, images[4])
    assert_problem(api.get(f"{dataset_path}/samples/6/thumbnail"), 404, "not_found")


def test_vector_thumbnail_gets_not_an_image(api):
    dataset_path = api.upload(encode_npy(SAMPLES))["links"]["self"]
    assert_problem(api.get(f"{dataset_path}/samples/0/thumbnail"), 422, "not_an_image")
