"""What clients that are waiting receive when the server gets SIGTERM."""

import http.client
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from app import EXAMPLE
from benchmarks.harness.processes import wait_until
from benchmarks.harness.service import Server


def test_sigterm_responds_to_every_waiting_client(tmp_path):
    settings = {"data_dir": tmp_path / "data", "light_concurrency": 1, "log_level": "debug"}
    with Server(tmp_path / "serve", **settings) as server, server.client() as api:
        finished_job = api.cluster(EXAMPLE, n_clusters=3)
        # A prediction that hangs occupies the only light worker, so that later tasks wait.
        blocked = server.block_reads(api.upload(EXAMPLE))
        api.post(f"{finished_job['links']['predict']}?wait=0", json={"dataset_id": blocked["id"]})
        wait_until(
            lambda: any("prediction_id" in event for event in server.find_log_events("Started"))
        )
        assert_clients_get_responses(server, finished_job)
    with Server(tmp_path / "api", command="api", **settings) as server:
        assert_clients_get_responses(server, finished_job)


def assert_clients_get_responses(server, finished_job):
    upload = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
    with server.client() as api, ThreadPoolExecutor(8) as pool, closing(upload):
        dataset = api.send_file("/v1/datasets?wait=0", EXAMPLE).json()
        job = api.submit(dataset, n_clusters=3)
        queued_count = len(server.find_log_events("Queued"))
        upload.request("POST", "/v1/datasets", b"1,2\n", {"Content-Length": "1000"})
        gets = [
            pool.submit(api.get, task["links"]["self"], params={"wait": 100})
            for task in (job, dataset)
        ]
        stream = pool.submit(api.get, job["links"]["events"])
        posts = [
            pool.submit(api.post, "/v1/jobs?wait=100", json={"dataset_id": dataset["id"]}),
            pool.submit(api.send_file, "/v1/jobs?wait=100", EXAMPLE),
            pool.submit(api.send_file, "/v1/datasets?wait=100", EXAMPLE),
            pool.submit(api.send_file, f"{finished_job['links']['predict']}?wait=100", EXAMPLE),
        ]
        wait_until(lambda: len(server.find_log_events("Queued")) == queued_count + len(posts))
        wait_until(lambda: server.find_log_events("Request completed", path=job["links"]["events"]))
        server.process.terminate()

        for kind, post in zip(["job", "job", "dataset", "prediction"], posts, strict=True):
            response = post.result()
            assert response.status_code == 202, response.text
            assert response.headers["Location"] == f"/v1/{kind}s/{response.json()['id']}"
        assert [get.result().json()["status"] for get in gets] == ["queued", "reading"]
        assert json.loads(stream.result().text.removeprefix("data:"))["id"] == job["id"]
        response = upload.getresponse()
        assert (response.status, json.load(response)["code"]) == (503, "unavailable")
        server.process.wait(15)
