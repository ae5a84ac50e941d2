"""Views that combine several files of a result. They need no server."""

import filecmp
from typing import Any

import numpy as np

from app.results.files import EXPLANATIONS_FILE, ResultFiles, make_rerun_error
from app.results.schemas import (
    Clusters,
    ClusterView,
    ComparisonPage,
    EmbeddingView,
    Neighbors,
    NeighborView,
    PageQuery,
)
from loomsc_core import result
from loomsc_core.comparison import compare_labels
from loomsc_core.errors import LoomError
from loomsc_core.report import Cluster, Hierarchy, Notice


def to_notice(error: LoomError) -> Notice:
    """Return `error` as the warning of a view that is available in part."""
    return Notice(code=error.code, message=error.message)


def find_cluster[T: Cluster](clusters: list[T], label: int) -> T:
    """Return the cluster with `label`, or raise `not_found`."""
    for cluster in clusters:
        if cluster.label == label:
            return cluster
    raise LoomError("not_found", f"The job has no cluster {label}.", "label")


def check_explanations(files: ResultFiles) -> list[Notice]:
    """Return the `rerun_required` warning if the result stores no explanations."""
    if files.find_file(EXPLANATIONS_FILE):
        return []
    return [to_notice(make_rerun_error("generated names, rules, top features or stability"))]


def describe_clusters(files: ResultFiles) -> Clusters:
    """Return each cluster's statistics, explanation, current name and listed ids."""
    clusters, explanations = files.load_clusters(), files.load_explanations()
    indices = [index for cluster in clusters for index in cluster.exemplars + cluster.least_sure]
    id_by_index = dict(zip(indices, files.read_ids(indices), strict=True))
    views = []
    for cluster in clusters:
        explanation = explanations[cluster.label]
        name = files.custom_names.get(str(cluster.label), explanation.name)
        views.append(
            ClusterView(
                **dict(explanation) | dict(cluster) | {"name": name},
                generated_name=explanation.name,
                exemplar_ids=[id_by_index[index] for index in cluster.exemplars],
                least_sure_ids=[id_by_index[index] for index in cluster.least_sure],
            )
        )
    return Clusters(clusters=views, warnings=check_explanations(files))


def load_embedding(files: ResultFiles) -> EmbeddingView:
    """Return the 2-D coordinates with their samples' ids."""
    embedding = files.load_json("embedding")
    return EmbeddingView(**embedding, ids=files.read_ids(embedding["indices"]))


def load_hierarchy(files: ResultFiles) -> Hierarchy:
    """Return the merge tree, or raise `rerun_required`."""
    if (path := files.find_file("hierarchy.json")) is None:
        raise make_rerun_error("a hierarchy")
    return Hierarchy.model_validate_json(path.read_bytes())


def find_neighbors(files: ResultFiles, *, index: int, count: int) -> Neighbors:
    """Return up to `count` samples by descending affinity to the sample `index`."""
    neighbors = result.neighbors(files.load_array, index, count)
    pairs = zip(neighbors, files.read_ids([x.index for x in neighbors]), strict=True)
    return Neighbors(neighbors=[NeighborView(**dict(x), id=sample_id) for x, sample_id in pairs])


def compare_results(files: ResultFiles, other: ResultFiles, page: PageQuery) -> ComparisonPage:
    """Compare two results on the samples that they share.

    Parameters
    ----------
    files, other : ResultFiles
        The results. Integer ids are row numbers, so they also match a result without ids.
    page : PageQuery
        Selects among the rows that moved.

    Returns
    -------
    ComparisonPage
        Matched by row number if neither result has ids, or only one has string ids.
    """
    id_files = [side.open_ids() for side in (files, other)]
    are_row_numbers = not any(id_file and id_file.has_strings() for id_file in id_files)
    paths = [id_file.path for id_file in id_files if id_file]
    # As for two jobs on one dataset. No join is needed, and duplicate ids are not ambiguous.
    are_identical = len(paths) == 2 and filecmp.cmp(paths[0], paths[1], shallow=False)
    ids: list[Any] = [None, None]
    if not are_identical and (all(id_files) or (any(id_files) and are_row_numbers)):
        ids = [_load_id_array(files), _load_id_array(other)]
    labels, other_labels = files.load_array("labels"), other.load_array("labels")
    comparison = compare_labels(labels, other_labels, *ids, offset=page.start, limit=page.limit)
    if are_identical:
        comparison.matched_by, moved = "id", comparison.moved
        for row, sample_id in zip(moved, files.read_ids([x.index for x in moved]), strict=True):
            row.id = sample_id
    next_cursor = page.get_next_cursor(comparison.moved_count)
    return ComparisonPage(**dict(comparison), next_cursor=next_cursor)


def _load_id_array(files: ResultFiles) -> Any:
    """Return all ids; strings as an Arrow array, which is several times smaller than a list."""
    import pyarrow as pa

    if (id_file := files.open_ids()) is None:
        return np.arange(files.row_count)
    dtype = pa.large_string() if id_file.has_strings() else pa.int64()
    ids = pa.concat_arrays([pa.array(block, dtype) for _, block in id_file.iterate_blocks()])
    return ids if id_file.has_strings() else ids.to_numpy()
