"""Data directories of earlier releases open completely, and their unfinished tasks run."""

import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from app import EXAMPLE
from benchmarks.harness.service import Server, assert_problem
from loomsc_core import LoomSC
from loomsc_core.report import Heatmap

ARCHIVES = sorted(Path(__file__).parent.glob("v*.zip"))


def contains_fields(actual, expected):
    """Compare recursively. A later release may add fields, but not change or remove any."""
    if actual == expected:  # pytest.approx is slow on the cells of a heat map.
        return True
    if isinstance(expected, dict):
        return all(k in actual and contains_fields(actual[k], v) for k, v in expected.items())
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(map(contains_fields, actual, expected))
    return actual == (pytest.approx(expected, 1e-4) if isinstance(expected, float) else expected)


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda archive: archive.stem)
def server(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("archive")
    shutil.unpack_archive(request.param, directory)
    with Server(directory, light_concurrency=1) as server:
        yield server


@pytest.fixture
def responses(server):
    return json.loads((server.directory / "answers.json").read_text())


@pytest.fixture
def finished_jobs(responses):
    paths = [path.removesuffix("/labels") for path in responses if path.endswith("/labels")]
    assert paths
    return [responses[path] for path in paths]


def test_stored_responses_are_unchanged_and_listed(api, responses, finished_jobs):
    assert [p for p, stored in responses.items() if not contains_fields(api.fetch(p), stored)] == []
    listed_ids = {job["id"] for job in api.fetch("/v1/jobs")["items"]}
    assert listed_ids >= {job["id"] for job in finished_jobs}


def test_stored_heatmaps_include_color_max(api, finished_jobs):
    for job in finished_jobs:
        snapshots = api.fetch(job["links"]["diagnostics"])["snapshots"]
        for heatmap in [api.fetch(job["links"]["affinity"]), *(s["heatmap"] for s in snapshots)]:
            assert heatmap["color_max"] == Heatmap(**heatmap).color_max


def test_stored_models_load_and_predict_stored_labels(api, responses, finished_jobs, tmp_path):
    for job in finished_jobs:
        links = job["links"]
        expected = responses[links["labels"]]
        actual = api.post(links["predict"], json={"dataset_id": job["dataset_id"]}).json()
        assert actual["labels"] == expected["labels"]
        assert np.allclose(actual["confidence"], expected["confidence"], atol=0.02)
        (tmp_path / "model").write_bytes(api.get(links["model"]).content)
        assert LoomSC.load(tmp_path / "model").n_clusters_ == job["summary"]["n_clusters"]


def test_stored_datasets_run_new_jobs(api, finished_jobs):
    for job in finished_jobs:
        new_job = api.submit({"id": job["dataset_id"]}, n_clusters=2)
        assert api.wait_for_task(new_job)["status"] == "succeeded"


def test_stored_results_answer_views_that_need_no_rerun(api, responses, finished_jobs):
    for job in finished_jobs:
        path, stored = job["links"]["self"], responses[job["links"]["labels"]]
        page = api.fetch(f"{path}/samples", limit=1000)
        assert [item["id"] for item in page["items"]] == stored["ids"]
        assert api.fetch(f"{path}/samples/1")["label"] == stored["labels"][1]
        assert api.fetch(f"{path}/compare/{job['id']}")["ari"] == 1
        api.patch(f"{path}/clusters/0", json={"name": "Renamed"}).raise_for_status()
        rows = csv.DictReader(io.StringIO(api.get(f"{path}/export").text))
        expected = [label == 0 for label in stored["labels"]]
        assert [row["cluster_name"] == "Renamed" for row in rows] == expected
        assert "Renamed" in api.get(f"{path}/report").text
        api.patch(f"{path}/clusters/0", json={"name": None}).raise_for_status()


def test_stored_results_name_views_that_need_rerun(api, finished_jobs):
    for job in finished_jobs:
        path, is_current = job["links"]["self"], "n_outliers" in job["summary"]
        responses = [
            api.get(f"{path}/hierarchy"),
            api.get(f"{path}/samples?sort=-outlier_score"),
            api.post(f"{path}/recut?wait=150", json={"n_clusters": 1}),
        ]
        codes = [warning["code"] for warning in api.fetch(f"{path}/clusters")["warnings"]]
        assert codes == ([] if is_current else ["rerun_required"])
        assert (api.fetch(f"{path}/labels")["outlier_scores"] is not None) == is_current
        for response in responses:
            if is_current:
                assert response.status_code == 200
            else:
                assert "Run the job" in assert_problem(response, 409, "rerun_required")["detail"]


def test_stored_job_serves_as_reference_and_split_source(api, responses, finished_jobs):
    job = finished_jobs[0]
    header, *lines = EXAMPLE.read_text().splitlines()
    reordered = "\n".join([header, *(f"next-{line}" for line in lines[::-1])]).encode()
    rerun = api.cluster(reordered, n_clusters=3, reference_job_id=job["id"])
    expected = responses[job["links"]["labels"]]["labels"]
    assert api.fetch(rerun["links"]["labels"])["labels"] == expected[::-1]
    split = api.post(f"{job['links']['self']}/clusters/1/split?wait=150").json()
    assert split["summary"]["n_samples"] == expected.count(1)


def test_stored_unfinished_tasks_complete(api, server, responses, finished_jobs):
    """v1.zip has no unfinished tasks; every later archive lists them in pending.json."""
    pending_file = server.directory / "pending.json"
    if not pending_file.exists():
        assert api.fetch("/v1/jobs", status=["queued", "running"])["items"] == []
        return
    tasks = {n: api.fetch(p, wait=150) for n, p in json.loads(pending_file.read_text()).items()}
    assert (tasks["unread_dataset"]["status"], tasks["unread_dataset"]["n_samples"]) == (
        "ready",
        180,
    )
    for name in ("queued_job", "job_on_unread_dataset"):
        assert (tasks[name]["status"], tasks[name]["summary"]["scores"]["acc"]) == ("succeeded", 1)

    predicted = api.fetch(tasks["prediction"]["links"]["labels"])
    assert predicted["labels"] == responses[finished_jobs[0]["links"]["labels"]]["labels"]

    resumed_job = tasks["interrupted_job"]
    assert (resumed_job["status"], resumed_job["attempts"]) == ("succeeded", 1)
    assert server.find_log_events("Resuming from a checkpoint", job_id=resumed_job["id"])

    request = {"dataset_id": finished_jobs[0]["dataset_id"], "n_clusters": 3}
    replay = api.post("/v1/jobs", json=request, headers={"Idempotency-Key": "k"})
    assert replay.json()["id"] == tasks["queued_job"]["id"]
