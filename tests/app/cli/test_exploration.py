"""The commands that read and change a job on a server."""

import json
from pathlib import Path

import pytest

from app.cli.waiting import describe_stage
from app.client import Client
from tests.app.cli.running import CUSTOMERS, read_csv, run_command, run_for_json

MARKUP = "[/bold]:smile:"
CONTROLS = "\x1b[2J\x9b\u202e"


@pytest.fixture(autouse=True)
def set_server_url(empty_directory, server, monkeypatch):
    monkeypatch.setenv("LOOMSC_URL", server.url)


@pytest.fixture(scope="module")
def job_id(server, tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "customers.csv"
    content = CUSTOMERS.read_text().replace(",business,", f",{MARKUP}{CONTROLS},")
    path.write_text(content.replace("income", f"income{MARKUP}{CONTROLS}"))
    metadata = ["--name", f"Week {MARKUP}", "--tags", "cli,eu"]
    return run_for_json("cluster", path, "-k4", *metadata, "--server", server.url)["job_id"]


def test_lists_filter_by_tag_and_status(job_id):
    [job] = run_for_json("jobs", "--tag", "cli", "--tag", "eu", "--status", "succeeded")
    assert job["id"] == job_id
    assert [x["id"] for x in run_for_json("datasets", "--tag", "cli")] == [job["dataset_id"]]
    assert run_command("jobs", "--tag", "cli", "--status", "failed").stdout == "No results.\n"
    assert job_id in run_command("jobs").stdout


@pytest.mark.parametrize(
    "template",
    [
        "jobs --tag cli",
        "datasets --tag cli",
        "job {job}",
        "preview {dataset}",
        "clusters {job}",
        "samples {job} --cluster 3",
        "sample {job} 0",
    ],
)
def test_user_text_is_printed_literally(job_id, template):
    dataset_id = run_for_json("job", job_id)["dataset_id"]
    arguments = template.format(job=job_id, dataset=dataset_id).split()
    text, json_text = (run_command(*arguments, *x).stdout for x in ([], ["--json"]))
    assert MARKUP in text
    assert MARKUP in str(json.loads(json_text))
    assert not set("\x1b\x9b\u202e") & set(text + json_text)


def test_samples_are_sorted_limited_and_found_by_id(job_id):
    samples = run_for_json("samples", job_id, "--sort", "-outlier_score", "--limit", 0)
    scores = [sample["outlier_score"] for sample in samples]
    assert (len(scores), scores) == (600, sorted(scores, reverse=True))
    assert len(run_for_json("samples", job_id)) == 20
    assert [x["index"] for x in run_for_json("samples", job_id, "--id", "C1007")] == [6]


def test_renamed_cluster_is_exported_and_reported(job_id):
    assert run_command("rename", job_id, 0, "Students").stdout == "Cluster 0: Students\n"
    run_command("export", job_id, "-o", "export.csv")
    assert run_for_json("report", job_id, "-o", "report.html") == {"path": "report.html"}
    assert {x["cluster_name"] for x in read_csv("export.csv") if x["label"] == "0"} == {"Students"}
    assert "Students" in Path("report.html").read_text()
    restored = run_for_json("rename", job_id, 0, "")
    assert restored["name"] == restored["generated_name"]


def test_recut_is_compared_with_its_source(job_id):
    assert "-k 1 to" in run_command("hierarchy", job_id).stdout
    other_id = run_for_json("recut", job_id, "-k1", "--name", "Coarse")["job_id"]
    shown = run_command("job", other_id, "--tags", "coarse").stdout
    assert all(x in shown for x in ("Name: Coarse", "Tags: coarse", f"recut of {job_id}"))
    comparison = run_for_json("compare", job_id, other_id, "--limit", 0)
    assert len(comparison["moved"]) == comparison["moved_count"] > 300
    assert "ARI 0.000 on 600 rows matched by id" in run_command("compare", job_id, other_id).stdout


def test_split_clusters_only_the_members(job_id):
    size = run_for_json("clusters", job_id)["clusters"][1]["size"]
    summary = run_command("split", job_id, 1, "--n_clusters", 2).stdout
    assert summary.startswith(f"2 clusters in cluster 1 of job {job_id}: {size} samples")


def test_server_error_is_one_line_with_status_1(job_id):
    message = run_command("rename", job_id, 99, "Absent", status=1).stderr
    assert message == "loomsc: The job has no cluster 99.\n"


def test_queued_job_is_described_by_its_position(server, job_id):
    with Client(server.url) as client:
        job = client.job(job_id).model_copy(update={"status": "queued", "queue_position": 3})
    assert describe_stage(job) == "queued #3"
