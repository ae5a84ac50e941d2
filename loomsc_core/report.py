"""The report of a fit, as plain data of bounded size."""

from typing import Any, Literal

from pydantic import BaseModel, Field, computed_field

_COLOR_QUANTILE = 0.95  # A few strong cells must not compress the heat map's color range.


class Notice(BaseModel):
    """A warning or an error."""

    code: str = Field(description="Stable, and listed in the documentation.")
    message: str


class Scores(BaseModel):
    """Agreement with the dataset's own labels, as fractions."""

    acc: float
    nmi: float
    ari: float


class Epoch(BaseModel):
    phase: Literal["pretrain", "joint"]
    epoch: int
    reconstruction_loss: float
    factor_loss: float | None = None
    affinity_change: float | None = Field(
        None, description="‖A_t − A_{t−1}‖ / ‖A_{t−1}‖ in the Frobenius norm."
    )


class Heatmap(BaseModel):
    """The affinity with samples sorted by cluster; a cell is the mean over a block of samples."""

    matrix: list[list[float]]
    labels: list[int] = Field(description="The cluster of each row and column.")
    sample_size: int | None = Field(description="Set when drawn from a sample of this size.")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def color_max(self) -> float:
        """The affinity with the darkest color: the 0.95 quantile of positive off-diagonal cells."""
        rows = enumerate(self.matrix)
        cells = sorted(x for i, row in rows for j, x in enumerate(row) if x > 0 and i != j)
        return cells[int(_COLOR_QUANTILE * len(cells))] if cells else 1.0


class Snapshot(BaseModel):
    epoch: int
    heatmap: Heatmap


class Cluster(BaseModel):
    label: int
    size: int
    exemplars: list[int] = Field(description="Row numbers of the most typical members, from 0.")
    least_sure: list[int] = Field(description="Row numbers of the least confident members.")
    subspace_dimension: int = Field(description="How many directions its samples span.")
    connectivity: float = Field(
        description="The second-smallest eigenvalue of its own normalized Laplacian; 0 if disjoint."
    )
    conductance: float = Field(description="The fraction of its affinity that leaves it.")
    stability: float | None = Field(
        None, description="How far other candidates agree on its members, from 0 to 1."
    )


class Degrees(BaseModel):
    min: float
    median: float
    mean: float
    max: float
    zero_count: int


class Residuals(BaseModel):
    orthogonality: float = Field(description="‖PᵀP − I‖ in the Frobenius norm.")
    eigenpair: float = Field(description="The largest ‖Gv − νv‖ of the k leading eigenpairs.")
    eigenvector_orthogonality: float = Field(description="The largest entry of |VᵀV − I|.")


class Candidate(BaseModel):
    n_clusters: int
    score: float = Field(description="Relative to the chosen number, which scores 1.")


class ScoredCandidate(BaseModel):
    """A partition that the search compared."""

    route: str
    variant: str
    n_clusters: int
    score: float = Field(description="Of the selection criterion; higher is better.")
    agreement: float | None = Field(None, description="Mean ARI with the other candidates.")


class Merge(BaseModel):
    """Merge i creates the node with the number len(leaf_sizes) + i."""

    children: tuple[int, int]
    height: float
    size: int


class Hierarchy(BaseModel):
    """A binary tree whose leaves are small groups of samples."""

    levels: list[Candidate] = Field(description="Up to five numbers of clusters, best first.")
    leaf_sizes: list[int]
    leaf_labels: list[int] = Field(description="The cluster of each leaf in this result.")
    merges: list[Merge]


class Diagnostics(BaseModel):
    eigenvalues: list[float] = Field(description="Of the normalized affinity, descending, past k.")
    eigengap: float = Field(description="The k-th eigenvalue minus the next.")
    degrees: Degrees
    block_affinity: list[list[float]] = Field(description="Per pair, of the total affinity.")
    connectivity: list[float] = Field(description="Per cluster.")
    conductance: list[float] = Field(description="Per cluster.")
    residuals: Residuals
    convergence: list[Epoch]
    snapshots: list[Snapshot]
    timings: dict[str, float] = Field(description="Seconds per stage.")
    candidates: list[Candidate] = Field(
        description="With n_clusters=auto: the chosen number, then the runners-up."
    )
    sampled: dict[str, int] = Field(
        description="The diagnostics that come from a subsample, each with its size."
    )
    candidates_tried: list[ScoredCandidate] = Field([], description="The selected one first.")
    feature_weights: dict[str, float] | None = Field(
        None, description="By column name, or index from 0. A column with weight 0 had no say."
    )
    self_affinity_share: float | None = Field(
        None, description="The fraction of the affinity that joins samples to themselves."
    )
    scores: Scores | None = None


class Embedding(BaseModel):
    """Coordinates for a scatter plot."""

    indices: list[int] = Field(description="Row numbers, from 0.")
    x: list[float]
    y: list[float]
    labels: list[int]
    sample_size: int | None = Field(description="Set when drawn from a sample of this size.")


class Neighbor(BaseModel):
    index: int
    affinity: float
    label: int


class Summary(BaseModel):
    n_samples: int
    n_clusters: int
    cluster_sizes: list[int]
    n_outliers: int | None = Field(None, description="Samples with an outlier score above 1.")
    candidates: list[Candidate]
    scores: Scores | None = None


class Report(BaseModel):
    resolved: dict[str, Any]
    warnings: list[Notice]
    summary: Summary
    clusters: list[Cluster]
    diagnostics: Diagnostics
    heatmap: Heatmap
    embedding: Embedding
    hierarchy: Hierarchy
