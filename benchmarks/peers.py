"""Time and accuracy against UMAP and scikit-learn."""

import warnings
from argparse import Namespace
from collections.abc import Callable

import numpy as np
from sklearn.cluster import HDBSCAN, KMeans, SpectralClustering

from benchmarks.common import (
    IMAGE_DIRECTORY,
    PAPER_SETS,
    load_dataset,
    print_header,
    print_row,
    time_call,
)
from loomsc_core import LoomSC
from loomsc_core.metrics import accuracy
from loomsc_core.samples import Array
from loomsc_core.synthetic import union_of_subspaces

type Method = Callable[[Array, int], Array]


def flatten_samples(samples: Array) -> Array:
    return samples.reshape(len(samples), -1).astype(np.float32)


def run_loomsc(samples: Array, n_clusters: int) -> Array:
    return np.asarray(LoomSC(n_clusters, device="cpu").fit_predict(samples))


def run_kmeans(samples: Array, n_clusters: int) -> Array:
    return np.asarray(
        KMeans(n_clusters, n_init=10, random_state=0).fit_predict(flatten_samples(samples))
    )


def run_spectral(samples: Array, n_clusters: int) -> Array:
    model = SpectralClustering(n_clusters, affinity="nearest_neighbors", random_state=0)
    with warnings.catch_warnings(action="ignore"):
        return np.asarray(model.fit_predict(flatten_samples(samples)))


def embed_with_umap(samples: Array) -> Array:
    from umap import UMAP

    rows = flatten_samples(samples)
    model = UMAP(n_components=min(10, rows.shape[1]), n_neighbors=10, min_dist=0)
    with warnings.catch_warnings(action="ignore"):
        return np.asarray(model.fit_transform(rows))


def run_umap_kmeans(samples: Array, n_clusters: int) -> Array:
    return run_kmeans(embed_with_umap(samples), n_clusters)


def run_umap_hdbscan(samples: Array) -> Array:
    # UMAP returns NaN for a disconnected vertex, which HDBSCAN labels as an outlier.
    model = HDBSCAN(min_cluster_size=15, n_jobs=-1, copy=False)
    return np.asarray(model.fit_predict(embed_with_umap(samples)))


TITLES = {
    run_loomsc: "LoomSC",
    run_umap_kmeans: "UMAP + k-means",
    run_spectral: "SpectralClustering",
}


def warm_up_methods(*methods: Method) -> None:
    """Fit sizes on both sides of 4,096 rows, for which UMAP compiles separate code paths."""
    for method in methods:
        for n_rows in (500, 4500):
            method(union_of_subspaces(n_rows, 1, n_features=64)[0].reshape(-1, 8, 8), 10)


def compare_methods(arguments: Namespace, names: tuple[str, ...], methods: list[Method]) -> Array:
    """(ACC, seconds) by set and method: medians of interleaved runs."""
    warm_up_methods(*methods)
    columns = (f"{TITLES[method]} {unit}" for method in methods for unit in ("ACC", "s"))
    print_header("Set", *columns, "UMAP ÷ LoomSC")
    results = []
    for name in names:
        samples, classes, n_clusters = load_dataset(arguments.data, name)
        runs = [
            [time_call(method, samples, n_clusters) for method in methods]
            for _ in range(arguments.repeats)
        ]
        scored = [[(100 * accuracy(classes, x), seconds) for x, seconds in run] for run in runs]
        results.append(np.median(scored, 0))
        _print_result(name, results[-1])
    return np.array(results)


def _print_result(title: str, measurements: Array) -> None:
    print_row(title, *measurements.ravel(), measurements[1, 1] / measurements[0, 1])


def benchmark_paper_sets(arguments: Namespace) -> None:
    results = compare_methods(arguments, PAPER_SETS, list(TITLES))
    _print_result("Mean ACC, total s", results.sum(0) / [len(results), 1])
    if arguments.plot:
        from matplotlib.figure import Figure

        figure = Figure((6.5, 4), layout="constrained")
        axes = figure.subplots(subplot_kw={"xlabel": "seconds", "ylabel": "ACC", "xscale": "log"})
        for title, measurements in zip(TITLES.values(), results.swapaxes(0, 1), strict=True):
            axes.scatter(measurements[:, 1], measurements[:, 0], label=title)
            for name, (score, seconds) in zip(PAPER_SETS, measurements, strict=True):
                axes.annotate(name, (seconds, score), (3, 3), textcoords="offset points", size=7)
        axes.legend(loc="lower left")
        figure.savefig(IMAGE_DIRECTORY / "accuracy-against-time.png", dpi=110)


def benchmark_large_sets(arguments: Namespace) -> None:
    """All of mnist, and of fashion if the data directory has it."""
    names = ("mnist", "fashion") if (arguments.data / "fashion.npz").exists() else ("mnist",)
    compare_methods(arguments, names, [run_loomsc, run_umap_kmeans])
