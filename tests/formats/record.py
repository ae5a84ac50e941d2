"""Record a data directory and its API responses: python -m tests.formats.record NAME.zip

Run this once when a release changes a stored format, and never modify an existing archive.
With `--source DIRECTORY`, the servers run that checkout instead of this one.
"""

import argparse
import io
import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import scipy.sparse

from app import EXAMPLE
from benchmarks.harness.processes import wait_until
from benchmarks.harness.samples import encode_npy
from benchmarks.harness.service import Server

RESULT_ROUTES = (
    "labels",
    "clusters",
    "diagnostics",
    "affinity",
    "embedding",
    "samples/1/neighbors",
)
# Recorded only if the server has them, since `--source` can name release 0.1.
LATER_RESULT_ROUTES = ("hierarchy", "samples", "samples/1")
# Long enough to interrupt after its first checkpoint, and short enough to finish in a test.
INTERRUPTED_PARAMS = {"n_clusters": 3, "encoder": "mlp", "pretrain_epochs": 150, "joint_epochs": 5}


def make_uploads():
    """Return files and parameters that cover every model step except the pretrained encoder."""
    rng = np.random.default_rng(0)
    points = rng.normal(size=(40, 2)) + 9 * rng.integers(2, size=(40, 2))
    table = "name,x,y\n" + "".join(f"row {i},{x},{y * 1e3}\n" for i, (x, y) in enumerate(points))
    counts, topic = io.BytesIO(), np.arange(400) // 200 == np.arange(30)[:, None] % 2
    scipy.sparse.save_npz(counts, scipy.sparse.csr_array(rng.poisson(0.15, topic.shape) * topic))
    y, x = np.mgrid[:10, :10]
    stripes = [np.sin((x, y, x + y)[index % 3] + rng.uniform(0, 6)) for index in range(18)]
    images = encode_npy(np.float32(stripes))
    short_training = {"pretrain_epochs": 2, "joint_epochs": 1}
    return [
        (EXAMPLE, {"n_clusters": 3}),
        (table.encode(), {"n_clusters": 4}),
        (table.encode(), {"n_clusters": 4, "affinity": "quadratic"}),
        (table.encode(), {"n_clusters": 4, "encoder": "mlp", **short_training}),
        (counts.getvalue(), {"n_clusters": 2}),
        (images, {"n_clusters": 3}),
        (images, {"n_clusters": 3, "encoder": "conv", **short_training}),
    ]


def make_typed_uploads():
    """Return the inputs that release 0.1 refused: a mixed table, dense counts and text."""
    rng, groups = np.random.default_rng(1), np.arange(60) % 2
    table = "customer_id,income,plan,is_active,joined\n" + "".join(
        f"c{index},{'' if index == 7 else round(rng.lognormal(10 + 2 * group, 0.2), 2)},"
        f"{('free', 'business')[group]},{('no', 'yes')[group]},"
        f"{2015 + 8 * group}-{rng.integers(1, 13):02}-15\n"
        for index, group in enumerate(groups)
    )
    rates = np.where(np.arange(300) // 150 == groups[:, None], 2, 0.1) * rng.uniform(1, 3, (60, 1))
    topics = ("refund invoice payment billing card", "password login locked reset account")
    texts = "ticket\n" + "\n".join(" ".join(rng.choice(topics[x].split(), 8)) for x in groups)
    return [
        (table.encode(), {"n_clusters": 2}),
        (table.encode(), {"n_clusters": 2, "route": "mixture", "outliers": "separate"}),
        (encode_npy(rng.poisson(rates).astype(np.int32)), {"n_clusters": 2, "scaling": "counts"}),
        (texts.encode(), {"n_clusters": 2, "encoder": "tfidf", "column_types": "ticket:text"}),
    ]


def derive_jobs(api, job):
    """Return a recut of `job`, and a rerun that takes a cluster's name from that recut."""
    recut = api.post(f"{job['links']['self']}/recut?wait=150", json={"n_clusters": 2}).json()
    api.patch(f"{recut['links']['self']}/clusters/0", json={"name": "Merged"}).raise_for_status()
    rerun = api.submit({"id": job["dataset_id"]}, n_clusters=3, reference_job_id=recut["id"])
    return [recut, api.wait_for_task(rerun)]


def record_finished_jobs(api, uploads):
    """Run the jobs, and return the responses of their routes by path."""
    responses, routes = {}, RESULT_ROUTES
    jobs = [api.cluster(file, **params) for file, params in uploads]
    if api.get(f"/v1/jobs/{jobs[0]['id']}/hierarchy").is_success:
        jobs += [api.cluster(file, **params) for file, params in make_typed_uploads()]
        jobs, routes = jobs + derive_jobs(api, jobs[0]), routes + LATER_RESULT_ROUTES
    for job in jobs:
        paths = [f"/v1/jobs/{job['id']}/{route}" for route in routes]
        paths += [f"/v1/jobs/{job['id']}", f"/v1/datasets/{job['dataset_id']}"]
        responses |= {path: api.fetch(path) for path in paths}
    return responses


def queue_tasks(api, finished_job):
    """Queue tasks of each kind on the example file, and return their paths by description."""
    unread_dataset = api.send_file("/v1/datasets?wait=0", EXAMPLE).json()
    request = {"dataset_id": finished_job["dataset_id"], "n_clusters": 3}
    tasks = {
        "unread_dataset": unread_dataset,
        "job_on_unread_dataset": api.submit(unread_dataset, n_clusters=3),
        "queued_job": api.post("/v1/jobs", json=request, headers={"Idempotency-Key": "k"}).json(),
        "prediction": api.send_file(f"{finished_job['links']['predict']}?wait=0", EXAMPLE).json(),
    }
    assert all(task["status"] in ("reading", "queued") for task in tasks.values())
    return {name: task["links"]["self"] for name, task in tasks.items()}


def record_archive(archive, uploads, source=None):
    """Write `data/`, `answers.json` (responses by path) and `pending.json` (unfinished tasks)."""
    with TemporaryDirectory() as name:
        output_directory = Path(name, "record")
        settings = {"data_dir": output_directory / "data", "checkpoint_seconds": 0.01}
        server = Server(Path(name, "serve"), **settings)
        api_server = Server(Path(name, "api"), command="api", **settings)
        if source:
            server.env["PYTHONPATH"] = api_server.env["PYTHONPATH"] = str(source.resolve())
        with server, server.client() as api:
            responses = record_finished_jobs(api, uploads)
            example_job = api.fetch("/v1/jobs")["items"][-1]
            interrupted_job = api.submit({"id": example_job["dataset_id"]}, **INTERRUPTED_PARAMS)
            checkpoints = f"files/{interrupted_job['id']}/*/checkpoint.safetensors"
            wait_until(lambda: list(server.data_dir.glob(checkpoints)))
        with api_server, api_server.client() as api:
            assert api.refresh(interrupted_job)["status"] == "queued"
            pending = queue_tasks(api, example_job)
        pending["interrupted_job"] = interrupted_job["links"]["self"]
        (output_directory / "answers.json").write_text(json.dumps(responses))
        (output_directory / "pending.json").write_text(json.dumps(pending))
        shutil.make_archive(str(archive.with_suffix("")), "zip", output_directory)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("--source", type=Path)
    parser.add_argument("--jobs", type=int, help="record only the first JOBS finished jobs")
    arguments = parser.parse_args()
    uploads = make_uploads()[: arguments.jobs]
    record_archive(Path(__file__).with_name(arguments.name), uploads, arguments.source)
