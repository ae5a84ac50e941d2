import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from app import EXAMPLE
from app.client import ApiError, Client, ConnectionFailed, WorkFailed
from app.client.uploads import build_upload_arguments
from benchmarks.harness.processes import find_free_port
from benchmarks.harness.samples import make_plane_samples
from benchmarks.harness.service import ENDLESS_PARAMS, Server
from loomsc_core import InputError, LoomSC

SAMPLES, TRUTH = make_plane_samples()


@pytest.fixture(scope="module")
def job(client):
    return client.wait(client.submit(np.asfortranarray(SAMPLES), n_clusters=np.int64(3)))


def test_submitted_array_is_clustered(client, job):
    labels = client.labels(job.id)
    assert job.params == {"n_clusters": 3}
    assert labels.labels.tolist() == TRUTH.tolist()
    assert labels.confidence.shape == TRUTH.shape
    assert labels.ids == list(range(len(TRUTH)))
    assert [cluster.size for cluster in client.clusters(job)] == job.summary.cluster_sizes
    assert client.diagnostics(job).eigengap > 0


def test_uploaded_file_uses_options_and_can_be_deleted(client):
    fractions = []
    dataset = client.upload(
        str(EXAMPLE), on_sent=fractions.append, ignore_columns=["x1", "x2"], header=True, key=None
    )
    assert (dataset.filename, dataset.sample_shape, fractions) == ("example.csv", (10,), [1])
    job = client.wait(client.submit(dataset, n_clusters=3))
    assert client.labels(job).ids[0] == "p001"
    assert list(client.jobs(dataset)) == [job]
    assert client.predict(job, dataset).labels.tolist() == client.labels(job).labels.tolist()
    client.delete(job)
    client.delete(client.dataset(dataset.id))
    for fetch, task in ((client.job, job), (client.dataset, dataset)):
        with pytest.raises(ApiError) as raised:
            fetch(task.id)
        assert raised.value.status == 404


def test_list_and_tuple_options_are_encoded(client, tmp_path):
    table = tmp_path / "table.csv"
    table.write_text(EXAMPLE.read_text().replace("x1,", '"width, mm",', 1))
    assert client.upload(table, columns=["width, mm", "x2"]).reading.columns == ["width, mm", "x2"]
    assert client.upload(SAMPLES, image_shape=(4, 4)).sample_shape == (4, 4)


@pytest.mark.parametrize("options", [{}, {"wait": 0}], ids=["synchronous", "polled"])
def test_predict_returns_true_labels(client, job, options):
    assert client.predict(job, SAMPLES[::7], **options).labels.tolist() == TRUTH[::7].tolist()


def test_saved_model_predicts_true_labels(client, job, tmp_path):
    client.save_model(job, tmp_path / "model")
    assert LoomSC.load(tmp_path / "model").predict(SAMPLES).tolist() == TRUTH.tolist()


def test_wait_timeout_leaves_job_running_until_cancelled(client):
    job, updates = client.submit(EXAMPLE, **ENDLESS_PARAMS), []
    try:
        with pytest.raises(TimeoutError):
            client.wait(job, timeout=0.2, on_progress=updates.append)
    finally:
        assert client.cancel(job).status == "cancelled"
    assert {update.id for update in updates} == {job.id}
    with pytest.raises(WorkFailed) as failure:
        client.wait(job)
    assert failure.value.code == "cancelled"


def test_problem_response_raises_api_error(client):
    with pytest.raises(ApiError, match="Did you mean 'n_clusters'") as raised:
        client.submit(np.zeros((2000, 2000), np.float32), n_cluster=3)
    error = raised.value
    assert (error.status, error.code, error.field) == (422, "unknown_parameter", "n_cluster")
    assert error.request_id


def test_asynchronous_read_failure_keeps_error_code(client):
    with pytest.raises((WorkFailed, ApiError)) as failure:
        client.upload(np.full((5, 3), np.nan), missing="error", wait=0)
    assert failure.value.code == "missing_value"


def test_object_array_raises_input_error(client):
    with pytest.raises(InputError, match="array of numbers"):
        client.upload(np.array([[{}, 1]]))


def test_api_key_authorizes_requests(tmp_path):
    with Server(tmp_path, command="api", api_keys="lab:secret") as keyed_server:
        with Client(keyed_server.url, api_key="secret") as client:
            assert list(client.jobs()) == []
        with Client(keyed_server.url) as client, pytest.raises(ApiError) as raised:
            next(client.jobs())
    assert raised.value.code == "unauthorized"


def test_unreachable_server_raises_connection_failed():
    address = f"127.0.0.1:{find_free_port()}"
    with Client(address) as client, pytest.raises(ConnectionFailed, match=address):
        client.job("any")


def test_array_upload_allocates_no_copy():
    array = np.broadcast_to(np.float32(1), (8000, 2000))
    tracemalloc.start()
    parts = build_upload_arguments(array, {})
    sent = sum(map(len, parts["content"]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sent == int(parts["headers"]["Content-Length"]) > array.nbytes
    assert peak < array.nbytes / 10


def test_client_import_excludes_server_dependencies():
    code = "import sys, app.client; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "httpx" in modules
    assert not modules & {"celery", "fastapi", "pyarrow", "scipy", "sqlalchemy", "torch"}
