"""The immutable configuration of a fit: `Params` with the preset's defaults filled in."""

from dataclasses import dataclass, replace
from typing import Any, Self

from loomsc_core.errors import InputError
from loomsc_core.params import Auto, Params

IMAGE_ENCODERS = ("filters", "conv", "pretrained")
TEXT_ENCODERS = ("pretrained", "tfidf")
NETWORK_ENCODERS = ("conv", "mlp")
EPOCH_FIELDS = ("pretrain_epochs", "joint_epochs")
_PRESETS: dict[str, dict[str, Any]] = {
    "auto": {},
    "deep": {"pretrain_epochs": 10, "joint_epochs": 100, "max_seconds": 480.0},
    "paper": {"width": 380, "affinity": "quadratic", "scaling": "none", "seeding": "centroids"},
}
_NETWORK_EPOCHS = {"auto": 50, "deep": 200, "paper": 5000}  # Per phase, from random weights.


@dataclass(frozen=True, slots=True)
class FeatureConfig:
    """How samples become features.

    `normalize_rows` scales each vector to unit length; `selects_columns` drops irrelevant columns.
    """

    encoder: str = "auto"
    scaling: str = "auto"
    normalize_rows: bool = False
    selects_columns: bool = True


@dataclass(frozen=True, slots=True)
class SearchConfig:
    """Constraints on the candidate clusterings; each "auto" value is searched."""

    n_clusters: int | Auto = "auto"
    width: int | Auto = "auto"
    affinity: str = "auto"
    route: str = "auto"
    min_cluster_size: int | Auto = "auto"
    geometry: str = "auto"
    neighbors: int | Auto = "auto"
    solver: str = "auto"

    @property
    def min_clusters(self) -> int:
        """`n_clusters`, or 1 while it is "auto"."""
        return 1 if self.n_clusters == "auto" else self.n_clusters

    def fill_n_clusters(self, n_clusters: int | Auto) -> Self:
        """Return a copy with `n_clusters` in place of "auto"; an explicit number stays."""
        return replace(self, n_clusters=n_clusters) if self.n_clusters == "auto" else self


@dataclass(frozen=True, slots=True)
class TrainingConfig:
    """Settings of Algorithm 1. `full_batch` selects the paper's exact steps over minibatches."""

    pretrain_epochs: int = 0
    joint_epochs: int = 0
    learning_rate: float = 1e-3
    seeding: str = "samples"
    max_seconds: float | None = None
    full_batch: bool = False


@dataclass(frozen=True, slots=True)
class FitConfig:
    """The request of a fit, with a section per stage. A fit never changes it.

    `trains_encoder` runs Algorithm 1 before the search. `refines` trains after an unconstrained
    `initial_search`, and then applies `search` to the codes. `use_all_rows` makes every distinct
    sample a landmark. A value in `explicit_fields` is honored or rejected, whereas a preset's value
    adapts to the data.
    """

    preset: str
    features: FeatureConfig
    search: SearchConfig
    initial_search: SearchConfig
    training: TrainingConfig
    trains_encoder: bool
    refines: bool
    use_all_rows: bool
    outliers: str
    explicit_fields: frozenset[str]


def make_parameter_error(name: str, message: str) -> InputError:
    """Return the `invalid_parameter` error for the parameter `name`."""
    return InputError("invalid_parameter", message, name)


def build_config(params: Params, *, is_image: bool) -> FitConfig:
    """Fill in the preset's defaults, and reject parameters that exclude each other.

    Parameters
    ----------
    params : Params
        Parameters as the user gave them.
    is_image : bool
        Whether each sample has more than one axis.

    Returns
    -------
    FitConfig
        The configuration of every stage.
    """
    user_params, is_paper = params.model_dump(exclude_none=True), params.preset == "paper"
    values = {"encoder": "auto", "affinity": "auto"} | _PRESETS[params.preset] | user_params
    requests_training = params.preset == "auto" and (params.pretrain_epochs or params.joint_epochs)
    if values["encoder"] == "auto" and (is_paper or requests_training):
        values["encoder"] = "conv" if is_image else "mlp"
    if has_network := values["encoder"] in NETWORK_ENCODERS:
        values |= {x: user_params.get(x, _NETWORK_EPOCHS[params.preset]) for x in EPOCH_FIELDS}
    elif params.pretrain_epochs and params.preset != "deep":
        message = f"encoder={params.encoder} has no network to pretrain."
        raise make_parameter_error("pretrain_epochs", f"{message} Use conv, mlp or preset=deep.")
    if (
        params.scaling in ("standard", "counts")
        and is_image
        and values["encoder"] in IMAGE_ENCODERS
    ):
        message = f"scaling={params.scaling} applies to tables only; use encoder=none."
        raise make_parameter_error("scaling", message)
    values["affinity"] = _infer_affinity(params, values["affinity"])
    if params.route == "auto" and {params.geometry, params.neighbors} - {None, "auto"}:
        values["route"] = "graph"
    values |= {"normalize_rows": is_paper, "selects_columns": not is_paper, "full_batch": is_paper}
    has_epochs = any(values.get(name) for name in EPOCH_FIELDS)
    refines = has_epochs and params.preset == "deep" and not has_network
    search = _build_section(SearchConfig, values)
    return FitConfig(
        preset=params.preset,
        features=_build_section(FeatureConfig, values),
        search=search,
        initial_search=SearchConfig(params.n_clusters, min_cluster_size=params.min_cluster_size)
        if refines
        else search,
        training=_build_section(TrainingConfig, values),
        trains_encoder=has_network or (has_epochs and not refines),
        refines=refines,
        use_all_rows=is_paper,
        outliers=params.outliers,
        explicit_fields=frozenset(user_params),
    )


def _build_section[T](section_type: type[T], values: dict[str, Any]) -> T:
    return section_type(**{x: values[x] for x in section_type.__annotations__ if x in values})


def _infer_affinity(params: Params, default: str) -> str:
    """Return the affinity that the explicit parameters require, or `default`."""
    required_by = {}
    if params.affinity in ("quadratic", "sharpened"):
        required_by[params.affinity] = "affinity"
    if params.route != "auto":
        required_by["quadratic" if params.route == "quadratic" else "sharpened"] = "route"
    if params.solver in ("direct", "tiled"):
        required_by["quadratic"] = "solver"
    if params.geometry == "whitened":
        required_by["sharpened"] = "geometry"
    if params.neighbors not in (None, "auto"):
        required_by["sharpened"] = "neighbors"
    if len(required_by) > 1:
        first, second = (f"{name}={getattr(params, name)}" for name in required_by.values())
        message = f"{first} and {second} belong to different affinities; remove one."
        raise make_parameter_error(required_by["sharpened"], message)
    return next(iter(required_by), default)
