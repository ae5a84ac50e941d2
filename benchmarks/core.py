"""Speed of the core against its peers in the same run. Needs only the core's dependencies."""

from argparse import Namespace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from benchmarks.common import (
    IMAGE_DIRECTORY,
    load_dataset,
    measure_median_seconds,
    print_header,
    print_row,
    time_call,
    track_extra_memory,
)
from loomsc_core import LoomSC
from loomsc_core.metrics import accuracy
from loomsc_core.samples import Array
from loomsc_core.synthetic import union_of_subspaces


def compute_gram_entry(samples: Array, device: str) -> float:
    rows = torch.from_numpy(samples).to(device)
    return float((rows.T @ rows)[0, 0])


def benchmark_subspaces(arguments: Namespace) -> None:
    model = LoomSC(10, device=arguments.device)
    print_header(
        "Noise",
        "Minimum ACC of smaller sets",
        "ACC",
        "Fit s",
        "`X.T @ X` s",
        "Ratio",
        "`explain` s",
        "Extra GB",
    )
    seeds = range(arguments.repeats)
    for noise in (0.0, 0.3):
        sizes = (300, 500, 1000, 2000, 5000, 10_000, 50_000)
        draws = (union_of_subspaces(n, noise=noise, seed=seed) for n in sizes for seed in seeds)
        min_accuracy = min(100 * accuracy(y, model.fit_predict(x)) for x, y in draws)
        samples, classes = union_of_subspaces(500_000, noise=noise, seed=1)
        with track_extra_memory() as peak:
            score = 100 * accuracy(classes, model.fit_predict(samples))
        fit_seconds, explain_seconds, peer_seconds = measure_median_seconds(
            partial(model.fit, samples),
            model.explain,
            partial(compute_gram_entry, samples, arguments.device),
            repeats=arguments.repeats,
        )
        times = (fit_seconds, peer_seconds, fit_seconds / peer_seconds, explain_seconds)
        print_row(noise, min_accuracy, score, *times, peak[0])


def benchmark_growth(arguments: Namespace) -> None:
    sizes, times = (10_000, 50_000, 200_000, 500_000, 2_000_000), []
    LoomSC(10, device=arguments.device).fit(union_of_subspaces(10_000)[0])
    print_header("Samples", "ACC", "Fit s", "Extra GB")
    for n in sizes:
        with TemporaryDirectory() as directory:
            path = Path(directory, "samples.npy")
            target = np.lib.format.open_memmap(path, "w+", np.float32, (n, 784))
            classes = union_of_subspaces(n, noise=0.3, out=target)[1]
            target.flush()
            del target
            with track_extra_memory() as peak:
                model = LoomSC(10, device=arguments.device)
                labels, seconds = time_call(model.fit_predict, np.load(path, mmap_mode="r"))
        times.append(seconds)
        print_row(n, 100 * accuracy(classes, labels), seconds, peak[0])
    print_header("Log-log slope", "Between the two largest")
    print_row(*(np.polyfit(np.log(sizes[x:]), np.log(times[x:]), 1)[0] for x in (0, -2)))
    if arguments.plot:
        from matplotlib.figure import Figure

        figure = Figure((5.5, 3.6), layout="constrained")
        axes = figure.subplots(subplot_kw={"xlabel": "samples", "ylabel": "seconds"})
        axes.loglog(sizes, times, "o-", label="LoomSC, noisy subspaces in 784 dimensions")
        axes.loglog(sizes, times[-1] * np.array(sizes) / sizes[-1], ":", c="grey", label="linear")
        axes.legend()
        figure.savefig(IMAGE_DIRECTORY / "time-against-n.png", dpi=110)


def benchmark_deep_coil100(arguments: Namespace) -> None:
    images, classes, n_clusters = load_dataset(arguments.data, "coil100")
    labels, seconds = time_call(
        LoomSC(n_clusters, preset="deep", device=arguments.device).fit_predict, images
    )
    print_header("ACC", "Seconds")
    print_row(100 * accuracy(classes, labels), seconds)
