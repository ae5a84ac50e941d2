"""Accuracy and time of the defaults on a suite of labeled sets, by kind of data.

The suite directory holds KIND/NAME.npz with arrays X and y, or KIND/NAME.csv with a column `label`.
Its peers.json maps "KIND/NAME" to {"given": {PEER: ARI}, "auto": {PEER: ARI}}, for fits with and
without the number of clusters. The peers of text/NAME are those of embeddings/NAME.
"""

import json
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from benchmarks import peers
from benchmarks.common import print_header, print_row, time_call
from benchmarks.scoring import compute_ari, compute_confidence_auroc
from loomsc_core import LoomSC, readers
from loomsc_core.samples import Array, Samples, TypedTable

MODES = ("given", "auto")
_PEER_GENES, _PEER_COMPONENTS = 2000, 50  # The conventional values for single-cell counts.


@dataclass(frozen=True)
class SetResult:
    """The ARI of LoomSC and of each peer by mode, and two scores of the diagnostics."""

    name: str
    aris: dict[str, float]
    peer_aris: dict[str, dict[str, float]]
    best_level_ari: float  # Among the hierarchy levels that the automatic fit offers.
    auroc: float  # Of the fit with the number of clusters given.

    def get_oracle(self, mode: str) -> float:
        """Return the ARI of this set's best peer."""
        return float(max(self.peer_aris[mode].values()))


def iterate_sets(directory: Path) -> Iterator[tuple[str, str, Samples, Array]]:
    """Yield each set's kind, name, samples and classes. CSV is read as the service reads it."""
    paths = sorted([*directory.glob("*/*.npz"), *directory.glob("*/*.csv")])
    if not paths:
        raise FileNotFoundError(f"{directory} has no KIND/NAME.npz or KIND/NAME.csv; pass --suite.")
    for path in paths:
        if path.suffix == ".npz":
            with np.load(path) as file:
                yield path.parent.name, path.stem, file["X"], file["y"].astype(int)
        else:
            with TemporaryDirectory() as scratch:
                options = readers.ReadOptions(label_column="label")
                dataset = readers.read(path, folder=Path(scratch), options=options)
                yield path.parent.name, path.stem, dataset.samples, np.array(dataset.labels, int)


def benchmark_accuracy(arguments: Namespace) -> None:
    """One seed. The oracle is the best peer of each set; the best peer is that of the kind."""
    directory = arguments.suite or arguments.data
    peer_scores = json.loads((directory / "peers.json").read_text())
    print_header(
        *("Set", "k", "ARI, k given", "Oracle", "Route", "AUROC"),
        *("k chosen", "ARI, automatic", "Oracle", "Route", "Best level ARI"),
    )
    results = defaultdict(list)
    for kind, name, samples, classes in iterate_sets(directory):
        n_classes, cache = len(np.unique(classes[classes >= 0])), {}
        given, auto = (LoomSC(k).fit(samples, embedding_cache=cache) for k in (n_classes, "auto"))
        counts = {level.n_clusters for level in auto.hierarchy_.levels} - {auto.n_clusters_}
        result = SetResult(
            name,
            {
                "given": compute_ari(classes, given.labels_),
                "auto": compute_ari(classes, auto.labels_),
            },
            peer_scores[f"{'embeddings' if kind == 'text' else kind}/{name}"],
            max(compute_ari(classes, x.labels_) for x in (auto, *map(auto.recut, counts))),
            compute_confidence_auroc(classes, given.labels_, given.confidence_),
        )
        results[kind].append(result)
        print_row(
            *(f"{kind}/{name}", n_classes, result.aris["given"], result.get_oracle("given")),
            *(given.resolved_["route"], result.auroc, auto.n_clusters_, result.aris["auto"]),
            *(result.get_oracle("auto"), auto.resolved_["route"], result.best_level_ari),
        )
    for mode in MODES:
        print_kind_scores(results, mode)
    print_diagnostic_scores(results)


def print_kind_scores(results: dict[str, list[SetResult]], mode: str) -> None:
    """The worst deficit is the largest oracle minus ARI of one set; negative is a lead."""
    print_header(f"Kind, k {mode}", "ARI", "Best peer ARI", "Oracle", "Best peer", "Worst deficit")
    kind_means = []
    for kind, sets in results.items():
        peer_means = {
            peer: np.mean([x.peer_aris[mode][peer] for x in sets])
            for peer in sets[0].peer_aris[mode]
            if all(peer in x.peer_aris[mode] for x in sets)
        }
        best_peer = max(peer_means, key=peer_means.__getitem__)
        ari, oracle = np.mean([(x.aris[mode], x.get_oracle(mode)) for x in sets], 0)
        deficit, name = max((x.get_oracle(mode) - x.aris[mode], x.name) for x in sets)
        kind_means.append((ari, peer_means[best_peer], oracle))
        print_row(kind, *kind_means[-1], best_peer, f"{deficit:.2f} ({name})")
    print_row("Mean over kinds", *np.mean(kind_means, 0), "", "")


def print_diagnostic_scores(results: dict[str, list[SetResult]]) -> None:
    """A set without a wrong label has no AUROC."""
    print_header("Kind", "Best level ARI", "Mean AUROC", "Minimum AUROC")
    all_sets = [x for sets in results.values() for x in sets]
    for kind, sets in (results | {"Mean over sets": all_sets}).items():
        aurocs = [x.auroc for x in sets if not np.isnan(x.auroc)] or [np.nan]
        print_row(kind, np.mean([x.best_level_ari for x in sets]), np.mean(aurocs), min(aurocs))


def preprocess_for_peer(kind: str, samples: Samples) -> Array:
    """Return the input on which the scores of peers.json were measured."""
    if kind == "cells":
        counts = samples.astype(np.float32)
        values = np.log1p(1e4 * counts / counts.sum(1, keepdims=True).clip(1))
        values = values[:, np.argsort(-values.var(0))[:_PEER_GENES]]
        values = (values - values.mean(0)) / values.std(0).clip(1e-6)
        return np.asarray(PCA(_PEER_COMPONENTS, random_state=0).fit_transform(values))
    if isinstance(samples, TypedTable):
        columns = zip(samples.columns, samples.values.T.astype(float), strict=True)
        return np.hstack([_encode_column(x, column.type == "numeric") for column, x in columns])
    return _standardize_columns(samples) if kind in ("tables", "mixed") else np.asarray(samples)


def _standardize_columns(values: Array) -> Array:
    filled = np.where(np.isnan(values), np.nanmedian(values, 0), values)
    return np.asarray(scale(filled.astype(np.float64)))


def _encode_column(values: Array, is_numeric: bool) -> Array:
    if is_numeric:
        return _standardize_columns(values[:, None])
    categories, codes = np.unique(values, return_inverse=True)
    return np.asarray(np.eye(len(categories))[codes])


def benchmark_time(arguments: Namespace) -> None:
    """The automatic fit against UMAP + HDBSCAN: sums over a kind's sets, one run each.

    The ratio excludes the peer's preprocessing, but includes LoomSC's. Text is not timed, since
    both methods would start from its embeddings.
    """
    peers.warm_up_methods(lambda samples, _: peers.run_umap_hdbscan(samples))
    LoomSC().fit(np.random.default_rng(0).random((500, 8)))
    titles = ("LoomSC s", "UMAP + HDBSCAN s", "Peer preprocessing s", "LoomSC ÷ UMAP + HDBSCAN")
    print_header("Set", *titles)
    totals = defaultdict(partial(np.zeros, 3))
    for kind, name, samples, _ in iterate_sets(arguments.suite or arguments.data):
        if kind == "text":
            continue
        peer_input, preprocessing_seconds = time_call(preprocess_for_peer, kind, samples)
        peer_seconds = time_call(peers.run_umap_hdbscan, peer_input)[1]
        seconds = (time_call(LoomSC().fit, samples)[1], peer_seconds, preprocessing_seconds)
        totals[kind] += seconds
        print_row(f"{kind}/{name}", *seconds, seconds[0] / peer_seconds)
    print_header("Kind", *titles)
    for kind, total in (totals | {"Total": sum(totals.values())}).items():
        print_row(kind, *total, total[0] / total[1])
