"""Each feature through Python, the command line and HTTP, on a small and a large input."""

import subprocess
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import scale

from benchmarks import inputs, peers
from benchmarks.common import (
    LabeledDataset,
    measure_median_seconds,
    print_header,
    print_row,
    time_call,
)
from benchmarks.harness.service import LOOMSC, ApiClient, Server
from loomsc_core import LoomSC
from loomsc_core.metrics import accuracy
from loomsc_core.samples import Array, Samples

type InputFactory = Callable[[int], LabeledDataset]

SIZES = (1000, 50_000)
_SHORT_TRAINING = {"pretrain_epochs": 10, "joint_epochs": 10}
# The input, its sizes, and the parameters. n_clusters is given unless it is named here.
FEATURES: list[tuple[InputFactory, tuple[int, ...], dict[str, Any]]] = [
    (inputs.make_subspaces, (*SIZES, 500_000), {}),
    *(
        (make_input, SIZES, {})
        for make_input in (
            inputs.make_numeric_table,
            inputs.make_embeddings,
            inputs.make_images,
            inputs.make_term_counts,
        )
    ),
    *(
        (make_input, SIZES, {"n_clusters": "auto"})
        for make_input in (inputs.make_embeddings, inputs.make_images)
    ),
    (inputs.make_images, (1000,), {"preset": "deep"}),
    (inputs.make_embeddings, (1000,), {"encoder": "mlp"} | _SHORT_TRAINING),
    (inputs.make_images, (1000,), {"encoder": "conv"} | _SHORT_TRAINING),
    (inputs.make_images, (120,), {"encoder": "pretrained"}),
]
_MAX_PEER_ROWS = 100_000


def run_peer(make_input: InputFactory, samples: Samples, n_clusters: int) -> Array:
    """Run UMAP + k-means after the standard preprocessing for the input type."""
    if make_input is inputs.make_numeric_table:
        samples = scale(np.column_stack(samples.columns).astype(float))
    elif make_input is inputs.make_term_counts:
        samples = TruncatedSVD(100).fit_transform(TfidfTransformer().fit_transform(samples))
    return peers.run_umap_kmeans(samples, n_clusters)


def cluster_with_cli(path: Path, params: dict[str, Any]) -> Array:
    options = [f"--{name}={value}" for name, value in params.items()]
    output = path.with_name("labels.npy")
    subprocess.run(
        [LOOMSC, "cluster", path, "-o", output, *options], check=True, capture_output=True
    )
    return np.asarray(np.load(output))


def cluster_with_http(api: ApiClient, path: Path, params: dict[str, Any]) -> Array:
    return np.array(api.fetch(api.cluster(path, **params)["links"]["labels"])["labels"])


def benchmark_features(_: Namespace) -> None:
    """The command line and HTTP start from a file, and add the diagnostics."""
    peers.warm_up_methods(peers.run_loomsc, peers.run_umap_kmeans)
    print_header(
        *("Input", "Rows", "Parameters", "Python s", "`explain` s", "Command line s", "HTTP s"),
        *("Peer s", "Peer ÷ Python", "ACC", "Peer ACC"),
    )
    peer_results: dict[tuple[InputFactory, int], tuple[Array, float]] = {}
    with (
        TemporaryDirectory() as directory,
        Server(Path(directory)) as server,
        server.client() as api,
    ):
        for make_input, n, user_params in (
            (m, n, user_params) for m, sizes, user_params in FEATURES for n in sizes
        ):
            samples, classes, n_clusters = make_input(n)
            params, path = (
                {"n_clusters": n_clusters} | user_params,
                inputs.save_samples(samples, Path(directory)),
            )
            model, fit_seconds = time_call(LoomSC(**params).fit, samples)
            explain_seconds = time_call(model.explain)[1]
            cli, http = (
                time_call(cluster_with_cli, path, params),
                time_call(cluster_with_http, api, path, params),
            )
            score = min(100 * accuracy(classes, x) for x in (model.labels_, cli[0], http[0]))
            comparison: tuple[object, ...] = ("", "", score, "")
            if n <= _MAX_PEER_ROWS:
                if (make_input, n) not in peer_results:
                    peer_results[make_input, n] = time_call(
                        run_peer, make_input, samples, n_clusters
                    )
                labels, seconds = peer_results[make_input, n]
                comparison = (
                    seconds,
                    seconds / fit_seconds,
                    score,
                    100 * accuracy(classes, labels),
                )
            description = " ".join(
                f"`{key}={x}`" for key, x in user_params.items() if key not in _SHORT_TRAINING
            )
            print_row(
                make_input.__name__.removeprefix("make_"),
                n,
                description,
                fit_seconds,
                explain_seconds,
                cli[1],
                http[1],
                *comparison,
            )


def benchmark_predict(_: Namespace) -> None:
    """A model of 100,000 samples labels one more, and 100,000 more."""
    print_header(
        "Input", "Interface", "Fit s", "One sample ms", "100,000 samples s", "Samples per second"
    )
    with (
        TemporaryDirectory() as directory,
        Server(Path(directory)) as server,
        server.client() as api,
    ):
        for make_input in (inputs.make_subspaces, inputs.make_images):
            samples, _, n_clusters = make_input(200_000)
            train_samples, new_samples = np.split(samples, 2)
            model, fit_seconds = time_call(LoomSC(n_clusters).fit, train_samples)
            job, job_seconds = time_call(
                partial(
                    api.cluster,
                    inputs.save_samples(train_samples, Path(directory)),
                    n_clusters=n_clusters,
                )
            )
            link, path = (
                job["links"]["predict"] + "?wait=150",
                inputs.save_samples(new_samples, Path(directory)),
            )
            routes = {
                "Python": (
                    fit_seconds,
                    partial(model.predict, new_samples[:1]),
                    partial(model.predict, new_samples),
                ),
                "HTTP": (
                    job_seconds,
                    partial(
                        _send_checked, api.post, link, json={"samples": new_samples[:1].tolist()}
                    ),
                    partial(_send_checked, api.send_file, link, path),
                ),
            }
            for route, (seconds, predict_one, predict_batch) in routes.items():
                (latency,), (batch,) = (
                    measure_median_seconds(predict_one, repeats=31),
                    measure_median_seconds(predict_batch),
                )
                print_row(
                    make_input.__name__.removeprefix("make_"),
                    route,
                    seconds,
                    1000 * latency,
                    batch,
                    round(len(new_samples) / batch),
                )


def _send_checked(send: Callable[..., Any], *arguments: object, **options: object) -> None:
    assert send(*arguments, **options).status_code == 200
