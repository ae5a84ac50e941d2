"""Explanations as plain data of bounded size. Every string is plain text, never markup."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

MAX_TOP_FEATURES = 10  # As many as a bar chart shows without scrolling.
MAX_CONDITIONS = 3  # A longer rule is no longer read at a glance.
MAX_NAME_LENGTH = 80  # Fits a legend entry or a spreadsheet cell.
MAX_VALUE_LENGTH = 200  # Of a column name or a category in a structured field.

type Value = bool | float | str
type Operator = Literal[">", "<=", "between", "=", "!=", "in", "is missing", "is not missing"]


class Quartiles[T](BaseModel):
    lower: T
    median: T
    upper: T


class _Feature(BaseModel):
    feature: str = Field(description="The column, keyword or gene.")
    description: str = Field(description="One line that compares the cluster with all rows.")
    score: float = Field(description="How distinctive the feature is, from 0 to 1.")


class NumericFeature(_Feature):
    """A numeric column, in its original units and without its missing values."""

    kind: Literal["numeric"] = "numeric"
    direction: Literal["high", "low", "middle"]
    cluster: Quartiles[float]
    overall: Quartiles[float]


class DatetimeFeature(_Feature):
    """A datetime column, with ISO 8601 values."""

    kind: Literal["datetime"] = "datetime"
    direction: Literal["high", "low", "middle"]
    cluster: Quartiles[str]
    overall: Quartiles[str]


class _ShareFeature(_Feature):
    cluster_share: float = Field(description="The fraction of the cluster's rows that have it.")
    overall_share: float = Field(description="The fraction of all rows that have it.")


class CategoryFeature(_ShareFeature):
    """A value of a categorical or boolean column, or a missing value in any column."""

    kind: Literal["category"] = "category"
    value: Value | None = Field(description="Null for a missing value.")


class KeywordFeature(_ShareFeature):
    """A word or phrase of a text column, in lower case."""

    kind: Literal["keyword"] = "keyword"
    column: str


class MarkerFeature(_ShareFeature):
    """A gene or term of a count matrix. A row has it if its count is positive."""

    kind: Literal["marker"] = "marker"
    log2_fold_change: float = Field(description="Of the normalized mean, against the other rows.")


type TopFeature = Annotated[
    NumericFeature | DatetimeFeature | CategoryFeature | KeywordFeature | MarkerFeature,
    Field(discriminator="kind"),
]


class Condition(BaseModel):
    """A test of one column. A missing value satisfies only `is missing`."""

    feature: str
    operator: Operator
    value: Value | list[Value] | None = Field(
        None, description="A list for `in`. For `between`, [a, b] means a < x <= b."
    )


class Rule(BaseModel):
    """A conjunction of conditions that approximates a cluster."""

    text: str
    conditions: list[Condition]
    precision: float = Field(description="The fraction of matching rows that are in the cluster.")
    recall: float = Field(description="The fraction of the cluster's rows that match.")
    sample_size: int | None = Field(
        None, description="Set when precision and recall are estimated from this many rows."
    )


class ClusterExplanation(BaseModel):
    label: int
    name: str = Field(description="Generated, and distinct among the clusters.")
    top_features: list[TopFeature] = Field([], description="Most distinctive first.")
    rule: Rule | None = Field(None, description="For tables, where a short rule exists.")
    sample_size: int | None = Field(
        None, description="Set when `top_features` are estimated from this many rows."
    )


class SampleEvidence(BaseModel):
    """A feature of one sample that favors its own cluster or its second-best cluster."""

    feature: str
    value: Value | None = Field(description="The sample's value; true for a keyword.")
    favors: Literal["own", "second"]
    strength: float = Field(description="An approximate log-likelihood ratio, above 0.")
    description: str
