"""Generated datasets of each input type. No default was tuned on these."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import scipy.sparse
from PIL import Image, ImageDraw, ImageFont
from sklearn.datasets import make_classification

from benchmarks.common import LabeledDataset
from loomsc_core.samples import Array, Samples
from loomsc_core.synthetic import union_of_subspaces


def make_subspaces(n_samples: int) -> LabeledDataset:
    return *union_of_subspaces(n_samples, noise=0.3, seed=7), 10


def make_numeric_table(n_samples: int) -> LabeledDataset:
    """An Arrow table of correlated Gaussians in 30 columns of mixed units; six are noise."""
    options = {"n_informative": 16, "n_redundant": 8, "n_clusters_per_class": 1, "class_sep": 2.5}
    samples, classes = make_classification(
        n_samples, 30, n_classes=8, flip_y=0, random_state=7, **options
    )
    columns = (samples * np.geomspace(0.1, 1000, 30)).astype(np.float32).T
    return pa.table({f"v{index}": column for index, column in enumerate(columns)}), classes, 8


def make_embeddings(n_samples: int) -> LabeledDataset:
    """Gaussians of unequal size, mapped to 384 dimensions by a random network."""
    rng = np.random.default_rng(7)
    classes = rng.choice(20, n_samples, p=rng.dirichlet(np.full(20, 8)))
    points = 1.1 * rng.normal(size=(20, 24))[classes] + rng.normal(size=(n_samples, 24))
    mapped = np.tanh(points @ rng.normal(0, 0.2, (24, 384))) + rng.normal(0, 0.3, (n_samples, 384))
    return (mapped / np.linalg.norm(mapped, axis=1, keepdims=True)).astype(np.float32), classes, 20


def make_images(n_samples: int) -> LabeledDataset:
    """Twelve letters of 32×32 pixels, rotated, scaled, shifted and noisy."""
    rng, font = np.random.default_rng(7), ImageFont.load_default(24)
    letters = [Image.new("L", (32, 32)) for _ in range(12)]
    for canvas, letter in zip(letters, "ABEGHKMRSTXY", strict=True):
        ImageDraw.Draw(canvas).text((16, 16), letter, 220, font, "mm")
    classes, samples = rng.integers(12, size=n_samples), np.empty((n_samples, 32, 32), np.uint8)
    for sample, label in zip(samples, classes, strict=True):
        rotation = np.eye(2) + rng.normal(0, 0.12, (2, 2))
        warp = np.c_[rotation, 16 - rotation @ [16, 16] + rng.normal(0, 1.2, 2)].ravel()
        image = letters[label].transform((32, 32), Image.AFFINE, warp, Image.BILINEAR)
        sample[:] = image + rng.integers(36, size=(32, 32))
    return samples, classes, 12


def make_term_counts(n_samples: int) -> LabeledDataset:
    """Counts of 20,000 words in documents of 120, a quarter of which follow one of ten topics."""
    rng, n_words = np.random.default_rng(7), 20_000
    topics = np.stack([rng.permutation(n_words) for _ in range(10)])
    frequencies = 1 / np.arange(10, n_words + 10)
    ranks = rng.choice(n_words, (n_samples, 120), p=frequencies / frequencies.sum())
    classes = rng.integers(10, size=n_samples)
    ranks[:, :30] = topics[classes[:, None], ranks[:, :30]]
    entries = np.ones(ranks.size, np.float32), (np.arange(n_samples).repeat(120), ranks.ravel())
    return scipy.sparse.csr_array(entries, (n_samples, n_words)), classes, 10


def make_mixed_table(n_samples: int) -> LabeledDataset:
    """An Arrow table of six customer segments in 30 columns, with 3% of most values missing.

    Ten of 16 amounts, five of eight categories and one of two booleans depend on the segment. The
    id, the postal code and two dates do not.
    """
    rng, n_classes = np.random.default_rng(7), 6
    # The segments come from their own generator, so that they are the same at every size.
    segment_rng = np.random.default_rng(8)
    classes = rng.choice(n_classes, n_samples, p=segment_rng.dirichlet(np.full(n_classes, 8)))

    def drop_values(values: Array) -> pa.Array:
        return pa.array(values, mask=rng.random(n_samples, np.float32) < 0.03)

    def draw_categories(categories: list[str], is_informative: bool) -> pa.Array:
        modes = segment_rng.integers(len(categories), size=n_classes)[classes]
        is_mode = rng.random(n_samples, np.float32) < 0.7 * is_informative
        codes = np.where(is_mode, modes, rng.integers(len(categories), size=n_samples))
        return pa.array(categories).take(drop_values(codes))

    columns = {"customer_no": pa.array(100_000 + rng.permutation(n_samples))}
    for index in range(16):
        means = 3 + segment_rng.normal(0, 0.7, n_classes) * (index < 10)
        amounts = np.exp(means[classes] + 0.5 * rng.standard_normal(n_samples))
        columns[f"amount_{index}"] = drop_values(amounts.round(2 if index % 4 else 0))
    for index in range(8):
        columns[f"plan_{index}"] = draw_categories(["free", "basic", "family", "pro"], index < 5)
    columns["active"] = draw_categories(["yes", "no"], True)
    columns["newsletter"] = draw_categories(["yes", "no"], False)
    columns["zip"] = draw_categories([f"{code:05}" for code in range(1000, 99_999, 33)], False)
    columns["signup"] = pa.array(rng.integers(18_000, 20_000, n_samples).astype("M8[D]"))
    columns["last_seen"] = pa.array(rng.integers(16 * 10**8, 17 * 10**8, n_samples).astype("M8[s]"))
    return pa.table(columns), classes, n_classes


def make_cell_counts(n_samples: int) -> LabeledDataset:
    """Sparse counts of 20,000 genes in cells of twelve types, with about 1,000 nonzeros a cell.

    Each type multiplies the expression of a random 3% of the genes by 5. Depth is log-normal.
    """
    rng, n_genes, n_classes = np.random.default_rng(7), 20_000, 12
    rates = rng.lognormal(0, 1.8, n_genes) * np.where(rng.random((n_classes, n_genes)) < 0.03, 5, 1)
    # A lookup table of the inverse CDF draws molecules far faster than a Poisson draw per entry.
    quantiles = (np.arange(2**18) + 0.5) / 2**18
    genes = np.array([np.searchsorted(x.cumsum() / x.sum(), quantiles) for x in rates], np.int16)
    classes = rng.choice(n_classes, n_samples, p=rng.dirichlet(np.full(n_classes, 4)))
    blocks = []
    for block_classes in np.array_split(classes, -(-n_samples // 500)):
        depths = rng.lognormal(np.log(1500), 0.35, len(block_classes)).astype(int)
        draws = rng.integers(len(quantiles), size=depths.sum(), dtype=np.int32)
        draws += (block_classes * len(quantiles)).astype(np.int32).repeat(depths)
        offsets = np.arange(len(depths) + 1, dtype=np.int32) * n_genes
        molecules = offsets[:-1].repeat(depths) + genes.take(draws)
        entries, counts = np.unique(molecules, return_counts=True)
        indptr = np.searchsorted(entries, offsets).astype(np.int32)
        arrays = counts.astype(np.float32), entries % n_genes, indptr
        blocks.append(scipy.sparse.csr_array(arrays, (len(depths), n_genes)))
    return scipy.sparse.vstack(blocks, "csr"), classes, n_classes


def save_samples(samples: Samples, directory: Path) -> Path:
    """Write an Arrow table as CSV, a sparse matrix as uncompressed npz, and an array as npy."""
    if isinstance(samples, pa.Table):
        pyarrow.csv.write_csv(samples, path := directory / "samples.csv")
    elif scipy.sparse.issparse(samples):
        scipy.sparse.save_npz(path := directory / "samples.npz", samples, compressed=False)
    else:
        np.save(path := directory / "samples.npy", samples)
    return path
