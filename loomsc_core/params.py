"""The parameters of a fit, declared once for HTTP, the command line and Python."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from loomsc_core.errors import InputError, suggestion

MAX_CLUSTERS = 1000
MAX_WIDTH = 2000
MAX_NEIGHBORS = 200
MAX_EPOCHS = 1_000_000

# Common names of these parameters in other libraries.
_SYNONYMS = {"k": "n_clusters", "m": "width", "lr": "learning_rate"}
_SYNONYMS |= {"random_state": "seed", "seed": "random_state"}


def _reject_booleans(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


_NUMBER = BeforeValidator(_reject_booleans)
Auto = Literal["auto"]
Epochs = Annotated[int, Field(ge=0, le=MAX_EPOCHS), _NUMBER]


class Params(BaseModel):
    """A value left as None comes from the preset."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    n_clusters: Annotated[int, Field(ge=1, le=MAX_CLUSTERS), _NUMBER] | Auto = Field(
        "auto", description=f"The number of clusters: 1 to {MAX_CLUSTERS}, or auto."
    )
    preset: Literal["auto", "deep", "paper"] = Field(
        "auto", description="Where the defaults come from: auto, deep or paper."
    )
    seed: Annotated[int, Field(ge=0, lt=2**32), _NUMBER] = Field(
        0, description="The random seed: an integer from 0 to 4294967295."
    )
    encoder: Literal["auto", "none", "filters", "conv", "mlp", "pretrained", "tfidf"] | None = (
        Field(
            None,
            description="The features: auto, none, filters, conv, mlp, pretrained or tfidf.",
        )
    )
    width: Annotated[int, Field(ge=1, le=MAX_WIDTH), _NUMBER] | Auto | None = Field(
        None, description=f"The factor width m: 1 to {MAX_WIDTH}, or auto."
    )
    affinity: Literal["auto", "quadratic", "sharpened"] | None = Field(
        None, description="How factors become an affinity: auto, quadratic or sharpened."
    )
    route: Literal["auto", "quadratic", "graph", "diffusion", "mixture", "density"] = Field(
        "auto", description="The method: auto, quadratic, graph, diffusion, mixture or density."
    )
    outliers: Literal["assign", "separate"] = Field(
        "assign", description="What outliers get: assign, a cluster; or separate, the label -1."
    )
    min_cluster_size: Annotated[int, Field(ge=1), _NUMBER] | Auto = Field(
        "auto", description="The fewest samples in a cluster: 1 or more, or auto."
    )
    scaling: Literal["auto", "none", "standard", "counts"] | None = Field(
        None, description="How a table's columns are weighed: auto, none, standard or counts."
    )
    geometry: Literal["auto", "subspace", "whitened", "affine"] | None = Field(
        None, description="How features become factors: auto, subspace, whitened or affine."
    )
    neighbors: Annotated[int, Field(ge=1, le=MAX_NEIGHBORS), _NUMBER] | Auto | None = Field(
        None, description=f"Coefficients that sharpening keeps: 1 to {MAX_NEIGHBORS}, or auto."
    )
    solver: Literal["auto", "direct", "implicit", "tiled"] = Field(
        "auto", description="The exact eigensolver: auto, direct, implicit or tiled."
    )
    seeding: Literal["samples", "centroids"] | None = Field(
        None, description="How L starts: from k-means++ samples, or from k-means centroids."
    )
    pretrain_epochs: Epochs | None = Field(
        None, description=f"Epochs of auto-encoder pretraining: 0 to {MAX_EPOCHS}."
    )
    joint_epochs: Epochs | None = Field(
        None, description=f"Epochs of joint training: 0 to {MAX_EPOCHS}."
    )
    learning_rate: Annotated[float, Field(gt=0, le=1), _NUMBER] | None = Field(
        None, description="Adam's step size: above 0, at most 1."
    )
    device: str = Field(
        "auto",
        pattern=r"^(auto|cpu|cuda(:[0-9]{1,2})?)$",
        description="Where to compute: auto, cpu, cuda or cuda:N.",
    )
    max_seconds: Annotated[float, Field(gt=0), _NUMBER] | None = Field(
        None, description="Training stops after this many seconds: above 0."
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate typed or textual values from any interface; see `parse_model`."""
        return parse_model(cls, values, "parameter")


def parse_model[T: BaseModel](model_type: type[T], values: Mapping[str, Any], noun: str) -> T:
    """Validate values against a pydantic model, with error messages for users.

    Raises `InputError` with the code `unknown_{noun}` or `invalid_{noun}`.

    Parameters
    ----------
    model_type : type[T]
        Model whose field descriptions state the accepted values.
    values : Mapping[str, Any]
        Typed or textual values, by field name.
    noun : str
        What a field is called: "parameter" or "option".

    Returns
    -------
    T
        The validated model.
    """
    try:
        return model_type.model_validate(dict(values))
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
    if (model_field := model_type.model_fields.get(name)) is None:
        raise make_unknown_name_error(name, model_type.model_fields, noun)
    message = f"{name} cannot be {values[name]!r:.60}. {model_field.description}"
    raise InputError(f"invalid_{noun}", message, name)


def make_unknown_name_error(name: str, known_names: Collection[str], noun: str) -> InputError:
    """Return the `unknown_{noun}` error for `name`, with the closest known name as a hint."""
    hint = suggestion(_SYNONYMS[name] if _SYNONYMS.get(name) in known_names else name, known_names)
    return InputError(f"unknown_{noun}", f"Unknown {noun} {name!r}.{hint}", name)
