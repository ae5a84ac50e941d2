"""Accuracy of the presets on public data. Classes only score a result; no fit sees them."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
from sklearn.datasets import load_breast_cancer, make_blobs, make_moons
from sklearn.metrics import normalized_mutual_info_score

from benchmarks.common import (
    PAPER_SETS,
    LabeledDataset,
    load_dataset,
    print_header,
    print_row,
    time_call,
)
from benchmarks.peers import run_kmeans, run_spectral
from benchmarks.scoring import mark_correct_labels, match_clusters
from loomsc_core import LoomSC, readers
from loomsc_core.candidates import graph_cuts
from loomsc_core.metrics import accuracy, scores
from loomsc_core.samples import Array
from loomsc_core.synthetic import union_of_subspaces

IMAGE_SETS = (*PAPER_SETS, "coil20", "usps", "mnist")
VECTOR_SETS = (
    "isolet",
    "pendigits",
    "salinas_a",
    "text_basehock",
    "gene_lymphoma",
    "fashion_embeddings",
)
# SpectralClustering takes hours on more rows than this.
MAX_PEER_ROWS = 12_000


def iterate_datasets(directory: Path) -> Iterator[tuple[str, list[LabeledDataset]]]:
    for name in IMAGE_SETS + VECTOR_SETS:
        yield name, [load_dataset(directory, name)]
    yield (
        "hopkins",
        [load_dataset(x.parent, x.stem) for x in sorted(directory.glob("hopkins/*.npz"))],
    )


def fit_dataset(data: LabeledDataset, seed: int = 0, **options: Any) -> LoomSC:
    return LoomSC(**{"n_clusters": data[2]} | options, random_state=seed).fit(data[0])


def benchmark_defaults(arguments: Namespace) -> None:
    """Means over --repeats seeds, beside the better of KMeans and SpectralClustering."""
    small_datasets = {
        "breast cancer": [(*load_breast_cancer(return_X_y=True), 2)],
        "blobs": [(*make_blobs(1000, centers=k, random_state=k), k) for k in range(3, 9)],
        "moons": [(*make_moons(1000, noise=0.08, random_state=0), 2)],
    }
    print_header(
        "Set",
        "ACC",
        "NMI",
        "ARI",
        "High-confidence half ACC",
        "Low-confidence half ACC",
        "Peer ACC",
        "Margin",
    )
    margins = {}
    for name, parts in [*iterate_datasets(arguments.data), *small_datasets.items()]:
        means = np.mean(
            [
                _compute_metrics(fit_dataset(x, seed), x[1])
                for x in parts
                for seed in range(arguments.repeats)
            ],
            0,
        )
        peer = max(
            100
            * np.mean(
                [accuracy(y[:MAX_PEER_ROWS], method(x[:MAX_PEER_ROWS], k)) for x, y, k in parts]
            )
            for method in (run_kmeans, run_spectral)
        )
        margins[name] = means[0] - peer
        print_row(name, *means, peer, margins[name])
    vector_margins = [margin for name, margin in margins.items() if name not in IMAGE_SETS]
    print_header("Mean margin", "On the vector sets")
    print_row(np.mean(list(margins.values())), np.mean(vector_margins))


def _compute_metrics(model: LoomSC, classes: Array) -> Array:
    halves = np.array_split(np.argsort(-model.confidence_), 2)
    overall = scores(classes, model.labels_).model_dump().values()
    is_correct = mark_correct_labels(classes, model.labels_)
    return 100 * np.array([*overall, *(is_correct[half].mean() for half in halves)])


def benchmark_cluster_count(arguments: Namespace) -> None:
    """n_clusters=auto."""
    draws = [
        (k, union_of_subspaces(n * k, k, noise=0.3, seed=k)[0])
        for k in range(1, 31)
        for n in (30, 100)
    ]
    print_header("Synthetic sets", "With the exact k")
    print_row(len(draws), sum(LoomSC().fit(x).n_clusters_ == k for k, x in draws))
    print_header("Set", "k", "k chosen", "NMI with k", "NMI with auto")
    agreements = []
    for name, parts in iterate_datasets(arguments.data):
        results = []
        for data, seed in ((x, seed) for x in parts for seed in range(arguments.repeats)):
            with_k, with_auto = fit_dataset(data, seed), fit_dataset(data, seed, n_clusters="auto")
            agreement = (
                100 * normalized_mutual_info_score(data[1], x.labels_) for x in (with_k, with_auto)
            )
            results.append([data[2], with_auto.n_clusters_, *agreement])
        means = np.mean(results, 0)
        agreements.append(means[2:])
        print_row(name, *(f"{x:.3g}" for x in means[:2]), *means[2:])
    print_row("Mean", "", "", *np.mean(agreements, 0))


def benchmark_held_out(arguments: Namespace) -> None:
    """The last 2,000 rows of usps are held out; training rows get 1% Gaussian noise."""
    samples, classes, k = load_dataset(arguments.data, "usps")
    train_rows, results = samples[:-2000], []
    for seed in range(arguments.repeats):
        model = fit_dataset((train_rows, classes, k), seed)
        cluster_classes = match_clusters(classes[:-2000], model.labels_)
        perturbed = train_rows + np.random.default_rng(seed).normal(
            0, 0.01 * train_rows.std(), train_rows.shape
        )
        results.append(
            [
                np.mean(cluster_classes[model.labels_] == classes[:-2000]),
                np.mean(cluster_classes[model.predict(samples[-2000:])] == classes[-2000:]),
                np.mean(model.predict(train_rows) == model.labels_),
                np.mean(model.predict(perturbed) == model.labels_),
            ]
        )
    print_header("Fit ACC", "Held-out ACC", "Agreement with the fit", "With noise")
    print_row(*100 * np.mean(results, 0))


def benchmark_deep(arguments: Namespace) -> None:
    print_header("Set", "`auto` ACC", "`deep` ACC", "Gain")
    results = []
    for name in ("fashion5k", "mnist", "umist", "isolet"):
        data = load_dataset(arguments.data, name, 5000)
        auto_accuracy, deep_accuracy = (
            100
            * np.mean(
                [
                    accuracy(data[1], fit_dataset(data, x, preset=preset).labels_)
                    for x in range(arguments.repeats)
                ]
            )
            for preset in ("auto", "deep")
        )
        results.append([auto_accuracy, deep_accuracy, deep_accuracy - auto_accuracy])
        print_row(name, *results[-1])
    print_row("Mean", *np.mean(results, 0))


def benchmark_photographs(arguments: Namespace) -> None:
    """The default, which is the pretrained encoder, against its fallback."""
    path = arguments.photographs or arguments.data / "cifar_photos.zip"
    print_header("Encoder", "ACC", "Warnings")
    with TemporaryDirectory() as directory:
        photos = readers.read(path, folder=Path(directory))
        classes, cache = np.asarray(photos.labels), {}
        for encoder in ("auto", "filters"):
            models = [
                LoomSC(10, encoder=encoder, random_state=seed).fit(
                    photos.samples, embedding_cache=cache
                )
                for seed in range(arguments.repeats)
            ]
            codes = ", ".join(
                f"`{warning.code}`" for warning in models[0].explain().report.warnings
            )
            print_row(encoder, 100 * np.mean([accuracy(classes, x.labels_) for x in models]), codes)


def benchmark_ablation(arguments: Namespace) -> None:
    """Each row adds one departure from the paper to the row above. One seed."""
    sets = [load_dataset(arguments.data, name) for name in PAPER_SETS]
    sharpened = {"geometry": "subspace", "width": 300, "neighbors": 9}

    def print_recipe(title: str, **options: Any) -> None:
        accuracies = [100 * accuracy(x[1], fit_dataset(x, **options).labels_) for x in sets]
        print_row(title, *accuracies, np.mean(accuracies))

    print_header("Recipe", *PAPER_SETS, "Mean")
    print_recipe("pixels, quadratic, m = 380", encoder="none", affinity="quadratic", width=380)
    print_recipe("m = 2k", encoder="none", affinity="quadratic")
    with patch.object(graph_cuts, "_EXTRA_MODE_TENTHS", ()):
        print_recipe("sharpened, 9 neighbours", encoder="none", **sharpened)
        print_recipe("filters", **sharpened)
        print_recipe("whitened", neighbors=9)
        print_recipe("best of several graphs")
    print_recipe("merged finer cuts: the default")


def benchmark_paper_protocol(arguments: Namespace) -> None:
    """One full run of Section IV on orl: 5,000 + 5,000 epochs."""
    data = load_dataset(arguments.data, "orl")
    model, seconds = time_call(lambda: fit_dataset(data, preset="paper"))
    print_header("ACC", "NMI", "ARI", "Seconds")
    print_row(*(100 * x for x in scores(data[1], model.labels_).model_dump().values()), seconds)
