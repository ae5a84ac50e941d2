"""The parameters of a recut or a split, validated against the source job's result."""

from typing import Any

from app.db.models import Job
from app.errors import ServiceError
from app.results.files import ResultFiles
from app.results.views import find_cluster, load_hierarchy
from loomsc_core.errors import InputError
from loomsc_core.params import Params

# They were chosen for the whole dataset, and may be impossible for a part of it.
_SIZE_DEPENDENT_PARAMS = ("n_clusters", "width", "neighbors", "min_cluster_size")


def parse_recut_params(job: Job, files: ResultFiles, fields: dict[str, Any]) -> Params:
    """Return the parameters of `job` with the `n_clusters` of `fields`, its only field."""
    leaf_count = len(load_hierarchy(files).leaf_sizes)
    for name in sorted(fields.keys() - {"n_clusters"}):
        message = f"A recut takes n_clusters, not {name!r:.60}. Run a new job to change parameters."
        raise InputError("unknown_parameter", message, name[:60])
    n_clusters = Params.parse(fields).n_clusters
    if n_clusters == "auto":
        message = f"n_clusters must be a number from 1 to {leaf_count}."
        raise ServiceError("invalid_request", message, "n_clusters")
    if n_clusters > leaf_count:
        message = f"n_clusters={n_clusters} exceeds the {leaf_count} leaves of this hierarchy."
        advice = "Split a cluster, or run a new job."
        raise InputError("too_many_clusters", f"{message} {advice}", "n_clusters")
    return Params.parse(job.params | {"n_clusters": n_clusters})


def parse_split_params(job: Job, files: ResultFiles, label: int, fields: dict[str, Any]) -> Params:
    """Return the parameters of `job`, overridden by `fields`, for its cluster `label`."""
    size = find_cluster(files.load_clusters(), label).size
    inherited = {name: x for name, x in job.params.items() if name not in _SIZE_DEPENDENT_PARAMS}
    params = Params.parse(inherited | fields)
    if size < max(2, 0 if params.n_clusters == "auto" else params.n_clusters):
        message = f"Cluster {label} has {size} samples, too few for n_clusters={params.n_clusters}."
        raise InputError("too_many_clusters", message, "n_clusters")
    return params
