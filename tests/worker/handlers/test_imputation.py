"""A prediction imputes missing values from the training data, never from its own batch."""

import numpy as np
import pytest
import safetensors
import safetensors.numpy

from benchmarks.harness.service import assert_problem

HEADER = "a,b,c\n"


def cluster_three_groups(api, seed):
    """Column a has groups at 0, 10 and 20, so its mean belongs to the group of row 1."""
    rows = np.random.default_rng(seed).normal(size=(150, 3))
    rows[:, 0] += 10 * (np.arange(150) % 3)
    table = HEADER + "".join(f"{a},{b},{c}\n" for a, b, c in rows)
    job = api.cluster(table.encode(), n_clusters=3)
    return job, api.fetch(job["links"]["labels"])["labels"][1]


def predict_incomplete_row(api, job, other_rows=""):
    batch = f"{HEADER},0.1,0.2\n{other_rows}".encode()
    return api.send_file(f"/v1/jobs/{job['id']}/predict", batch, missing="mean")


def remove_feature_means(server, job):
    """Reduce the model file to what release 0.1 stored."""
    [path] = server.data_dir.glob(f"files/{job['id']}/*/model.safetensors")
    with safetensors.safe_open(path, "np") as file:
        metadata = file.metadata()
    tensors = safetensors.numpy.load(path.read_bytes())
    del tensors["feature_means"]
    path.write_bytes(safetensors.numpy.save(tensors, metadata))


@pytest.mark.parametrize("has_means", [True, False])
def test_incomplete_row_gets_one_label_in_any_batch(server, api, has_means):
    job, expected = cluster_three_groups(api, 0)
    if not has_means:
        remove_feature_means(server, job)
    for other_rows in ("", "0,0,0\n", "20,0,0\n"):
        assert predict_incomplete_row(api, job, other_rows).json()["labels"][0] == expected
    dataset = api.upload(f"{HEADER},0.1,0.2\n20,0,0\n21,1,0\n".encode(), missing="mean")
    response = api.post(f"/v1/jobs/{job['id']}/predict", json={"dataset_id": dataset["id"]})
    assert response.json()["labels"][0] == expected


def test_model_without_means_or_dataset_rejects_missing_values(server, api):
    job, _ = cluster_three_groups(api, 1)
    remove_feature_means(server, job)
    api.delete(f"/v1/datasets/{job['dataset_id']}").raise_for_status()
    assert "run the job again" in assert_problem(predict_incomplete_row(api, job), 422)["detail"]
