"""Computing and storing the explanations of a result. It needs no server."""

from pathlib import Path

from pydantic_core import to_json

from app.results.files import EXPLANATIONS_FILE, make_default_explanation
from loomsc_core.explanations import ClusterExplanation, explain_clusters
from loomsc_core.readers import Dataset
from loomsc_core.result import Result


def explain_result(result: Result, dataset: Dataset | None) -> list[ClusterExplanation]:
    """Explain every cluster of `result`, by ascending label.

    Parameters
    ----------
    result : Result
        The result of a fit of `dataset`.
    dataset : Dataset | None
        If None, the clusters get only default names.
    """
    report, explanations = result.report, []
    if dataset:
        names, weights = dataset.layout.columns, report.diagnostics.feature_weights
        if names is None and (positions := dataset.layout.positions):
            names = [name_unnamed_column(position) for position in positions]
            weights = weights and dict(zip(names, weights.values(), strict=True))
        explanations = explain_clusters(
            dataset.samples,
            result.arrays["labels"],
            feature_names=names,
            feature_weights=weights,
            resolved=report.resolved,
        )
    by_label = {explanation.label: explanation for explanation in explanations}
    return [by_label.get(x.label) or make_default_explanation(x.label) for x in report.clusters]


def save_explanations(directory: Path, explanations: list[ClusterExplanation]) -> Path:
    """Write EXPLANATIONS_FILE into `directory`, beside the files of `Result.save`."""
    path = directory / EXPLANATIONS_FILE
    path.write_bytes(to_json(explanations))
    return path


def name_unnamed_column(position: int | str) -> str:
    """Return the name, in explanations, of the column at `position` of a file without a header."""
    return f"column {position}"
