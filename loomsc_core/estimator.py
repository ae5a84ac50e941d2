"""LoomSC as a scikit-learn estimator."""

import functools
import inspect
from collections.abc import Callable
from math import prod
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from loomsc_core.compute import devices
from loomsc_core.compute.context import FitContext
from loomsc_core.diagnostics import explain
from loomsc_core.diagnostics.hierarchy import describe_hierarchy
from loomsc_core.embedding_cache import EmbeddingCache
from loomsc_core.errors import InputError
from loomsc_core.explanations import ClusterExplanation, explain_clusters
from loomsc_core.fit_result import FitResult
from loomsc_core.inputs import align_samples, convert_samples
from loomsc_core.model.model import Model
from loomsc_core.monitor import Monitor
from loomsc_core.params import Params, make_unknown_name_error
from loomsc_core.persistence import load_model, save_model
from loomsc_core.pipeline import fit_samples
from loomsc_core.readers.frames import convert_frame, is_frame
from loomsc_core.recut import recut_fit
from loomsc_core.report import Hierarchy
from loomsc_core.result import Prediction, Result
from loomsc_core.samples import Array, ColumnSchema, Samples
from loomsc_core.sampling.deduplication import compute_row_keys


def _suggest_keywords[**Arguments](
    function: Callable[Arguments, None],
) -> Callable[Arguments, None]:
    """Reject an unknown keyword with an `InputError` that suggests the closest known one."""
    known_names = list(inspect.signature(function).parameters)

    @functools.wraps(function)
    def check_keywords(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        for name in kwargs.keys() - known_names:
            raise make_unknown_name_error(name, known_names, "parameter")
        function(*args, **kwargs)

    return check_keywords


class LoomSC(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Subspace clustering through thin factors (Mrabah et al., arXiv:2610.10266).

    The parameters are those of `loomsc_core.params.Params`, with `random_state` for `seed`.

    Attributes
    ----------
    labels_, confidence_ : (n,) arrays in the order of X. Clusters are numbered by descending size.
    second_labels_, outlier_scores_ : (n,) arrays. A score above 1 marks an outlier.
    hierarchy_ : The merge tree, and its best levels.
    n_clusters_ : The number of clusters.
    factor_ : (n, m) array, the orthonormal sample factor P.
    eigenvalues_ : (k,) array, the normalized affinity's leading eigenvalues, descending.
    resolved_ : The parameters as used. Passing them to `LoomSC` repeats the fit.
    warnings_ : Warnings of the fit. `explain` adds those of the diagnostics.
    """

    @_suggest_keywords
    def __init__(
        self,
        n_clusters: int | str = "auto",
        *,
        preset: str = "auto",
        random_state: int | np.random.RandomState | None = 0,
        encoder: str | None = None,
        width: int | str | None = None,
        affinity: str | None = None,
        route: str = "auto",
        outliers: str = "assign",
        min_cluster_size: int | str = "auto",
        scaling: str | None = None,
        geometry: str | None = None,
        neighbors: int | str | None = None,
        solver: str = "auto",
        seeding: str | None = None,
        pretrain_epochs: int | None = None,
        joint_epochs: int | None = None,
        learning_rate: float | None = None,
        device: str = "auto",
        max_seconds: float | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.preset = preset
        self.random_state = random_state
        self.encoder = encoder
        self.width = width
        self.affinity = affinity
        self.route = route
        self.outliers = outliers
        self.min_cluster_size = min_cluster_size
        self.scaling = scaling
        self.geometry = geometry
        self.neighbors = neighbors
        self.solver = solver
        self.seeding = seeding
        self.pretrain_epochs = pretrain_epochs
        self.joint_epochs = joint_epochs
        self.learning_rate = learning_rate
        self.device = device
        self.max_seconds = max_seconds

    @classmethod
    def from_params(cls, params: Params) -> Self:
        """Create an estimator from validated parameters."""
        return cls(**_rename_seed(params.model_dump()))

    def fit(
        self,
        X: Any,
        y: None = None,
        *,
        monitor: Monitor | None = None,
        embedding_cache: EmbeddingCache | None = None,
    ) -> Self:
        """Cluster the samples.

        Parameters
        ----------
        X : Any of shape (n, d), (n, h, w) or (n, h, w, c)
            Dense or sparse rows, in which NaN is missing; a pandas, Polars or Arrow table; a list
            of strings or records; or images.
        y : None
            Ignored.
        monitor : Monitor | None
            Receives progress and checkpoints.
        embedding_cache : EmbeddingCache | None
            Keeps the output of pretrained networks for later fits of the same data.

        Returns
        -------
        Self
            The fitted estimator.
        """
        user_params = self.get_params()
        seed = user_params.pop("random_state") or 0
        if isinstance(seed, np.random.RandomState):
            seed = int(seed.randint(2**32, dtype=np.uint32))
        params = Params.parse(user_params | {"seed": seed})
        samples, names = convert_frame(X) if is_frame(X) else (convert_samples(X), None)
        return self._set_fit(fit_samples(samples, params, monitor, names, embedding_cache))

    def recut(self, n_clusters: int) -> Self:
        """Return a new fitted estimator at another level of `hierarchy_`, without refitting."""
        estimator = type(self)(**self.get_params() | {"n_clusters": n_clusters})
        return estimator._set_fit(recut_fit(self._get_fit(), n_clusters))

    @property
    def hierarchy_(self) -> Hierarchy:
        """The merge tree, and its best `levels`."""
        return describe_hierarchy(self._get_fit())

    @property
    def factor_(self) -> Array:
        """P, built on each access. Copies of a row share its weight, which keeps PᵀP = I."""
        fit = self._get_fit()
        factor = fit.row_index.expand(fit.factor)
        factor /= np.sqrt(fit.row_index.copy_counts, dtype=np.float32)[fit.row_index.position, None]
        return factor

    def predict(self, X: Any) -> Array:
        """Assign samples to the fitted clusters.

        Parameters
        ----------
        X : Any of shape (n, ...)
            Samples of the shape that was fitted.

        Returns
        -------
        Array of shape (n,)
            Labels.
        """
        return self.predict_with_confidence(X)[0]

    def predict_with_confidence(self, X: Any) -> tuple[Array, Array]:
        """Assign samples to the fitted clusters, with a confidence.

        Parameters
        ----------
        X : Any of shape (n, ...)
            Samples of the shape that was fitted.

        Returns
        -------
        labels : Array of shape (n,)
            Cluster numbers.
        confidence : Array of shape (n,)
            From 0 to 1.
        """
        return self.predict_details(X)[:2]

    def predict_details(self, X: Any) -> Prediction:
        """Return the `labels`, `confidence`, `second_labels` and `outlier_scores` of samples."""
        check_is_fitted(self)
        samples = self._convert_input(X)
        context = FitContext(self._model.numbering.device)
        # Rejects infinity, and NaN where the model cannot impute it.
        compute_row_keys(samples, context, allows_missing=self._model.allows_missing)
        predict = functools.partial(self._model.predict, samples, context)
        return devices.run_with_oom_retry(predict, context.device)

    @property
    def feature_means_(self) -> Array | None:
        """The training data's mean per feature; None for a model file of release 0.1."""
        means = self._model.feature_means
        return None if means is None else means.numpy(force=True)

    @property
    def feature_weights_(self) -> Array | None:
        """The weight of each input column, from 0 to 1; None unless the input is a table."""
        return self._model.feature_weights

    def explain(self, truth: ArrayLike | None = None) -> Result:
        """Compute the diagnostics of the affinity that gave the labels.

        Parameters
        ----------
        truth : ArrayLike | None of shape (n,)
            True classes, used only for ACC, NMI and ARI; −1 is not scored.

        Returns
        -------
        Result
            The report, and neighbor queries.
        """
        return explain(self._get_fit(), truth)

    def describe_clusters(self, X: Any) -> list[ClusterExplanation]:
        """Name each cluster, and find its most distinctive features and its rule.

        Parameters
        ----------
        X : Any of shape (n, ...)
            The training samples, which the estimator does not keep, or any others.

        Returns
        -------
        list of ClusterExplanation
            Of each cluster that has members in `X`.
        """
        model, samples = self._model, self._convert_input(X)
        labels = self.predict(X)
        names, weights = model.feature_names, model.name_feature_weights()
        return explain_clusters(
            samples, labels, feature_names=names, feature_weights=weights, resolved=model.resolved
        )

    def save(self, path: str | Path) -> None:
        """Write what `predict` needs.

        Parameters
        ----------
        path : str | Path
            The safetensors file.
        """
        check_is_fitted(self)
        save_model(self._model, Path(path))

    @classmethod
    def load(cls, path: str | Path, device: str = "auto") -> Self:
        """Read a model file.

        Parameters
        ----------
        path : str | Path
            The safetensors file.
        device : str
            "auto", "cpu", "cuda" or "cuda:N".

        Returns
        -------
        Self
            An estimator that predicts. It holds no training rows, so no `labels_` or `factor_`.
        """
        model = load_model(Path(path), devices.resolve_device(device))
        estimator = cls(**_rename_seed(model.resolved | {"device": device}))
        estimator._fit = None
        estimator._set_model(model)
        return estimator

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        return tags

    def _set_fit(self, fit: FitResult) -> Self:
        self._fit: FitResult | None = fit
        self._set_model(fit.model)
        prediction = fit.build_prediction()
        self.labels_, self.confidence_, self.second_labels_, self.outlier_scores_ = prediction
        self.eigenvalues_ = fit.eigenpairs.values[: self.n_clusters_].numpy(force=True)
        self.warnings_ = fit.log.warnings
        return self

    def _set_model(self, model: Model) -> None:
        self._model = model
        self.resolved_ = _rename_seed(model.resolved)
        self.n_clusters_ = len(model.numbering)
        self.n_features_in_ = prod(model.sample_shape)
        self.__dict__.pop("feature_names_in_", None)
        if model.feature_names is not None:
            self.feature_names_in_ = np.array(model.feature_names, object)

    def _convert_input(self, X: Any) -> Samples:
        """Match a frame's columns by name; with numbers alone, scikit-learn's check comes first."""
        model, names = self._model, self._model.feature_names
        if not model.columns and len(getattr(X, "columns", ())) == self.n_features_in_:
            try:
                validate_data(self, X, reset=False, skip_check_array=True, ensure_2d=False)
            except ValueError as error:
                raise InputError("wrong_columns", str(error)) from error
        if is_frame(X) and names:
            columns = model.columns or [ColumnSchema(name=name, type="numeric") for name in names]
            return align_samples(convert_frame(X, columns)[0], model)
        return align_samples(convert_samples(X), model)

    def _get_fit(self) -> FitResult:
        check_is_fitted(self)
        if self._fit is None:
            raise AttributeError("A loaded model holds no training rows; fit it first.")
        return self._fit


def _rename_seed(values: dict[str, Any]) -> dict[str, Any]:
    return {"random_state" if name == "seed" else name: value for name, value in values.items()}
