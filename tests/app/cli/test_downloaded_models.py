"""A model file downloaded from a server predicts as its job does."""

from pathlib import Path

import pytest

from app.client import Client
from tests.app.cli.running import CUSTOMERS, read_csv, run_for_json

pytestmark = pytest.mark.usefixtures("empty_directory")


def test_models_of_job_split_and_recut_predict_like_their_jobs_with_missing_mean(server):
    header, *lines = CUSTOMERS.read_text().splitlines()
    cells = (line.split(",", 2) for line in lines[:200])
    without_age = [f"{sample_id},,{rest}" for sample_id, _, rest in cells]
    Path("new.csv").write_text("\n".join([header, *without_age]))
    url = ["--url", server.url]
    job_id = run_for_json("cluster", CUSTOMERS, "-k4", "--missing", "mean", *url)["job_id"]
    with Client(server.url) as client:
        split = client.wait(client.split_cluster(job_id, 0, n_clusters=2))
        recut = client.wait(client.recut_job(job_id, 3))
        client.delete(client.dataset(recut.dataset_id))
        recut_without_dataset = client.wait(client.recut_job(job_id, 2))
        job_ids = [job_id, split.id, recut.id, recut_without_dataset.id]
        for job_id in job_ids:
            client.save_model(job_id, job_id)

    for job_id in job_ids:
        arguments = ["predict", "new.csv", "--details", "-o"]
        expected = run_for_json(*arguments, "expected.csv", "--job", job_id, *url)
        actual = run_for_json(*arguments, "actual.csv", "--model", job_id)
        assert actual["labels"] == expected["labels"]
        assert actual["outlier_scores"] == pytest.approx(expected["outlier_scores"], rel=1e-3)
        assert actual["drift"]["clusters"] == expected["drift"]["clusters"]
        names = [[x["cluster_name"] for x in read_csv(y)] for y in ("actual.csv", "expected.csv")]
        assert names[0] == names[1]
