"""The two training stages: an encoder from its inputs, and a network on top of a view."""

from dataclasses import dataclass, replace

import torch

from loomsc_core.compute.context import FitContext
from loomsc_core.compute.linalg import compute_cross_products, compute_gram
from loomsc_core.config import NETWORK_ENCODERS, FitConfig, SearchConfig
from loomsc_core.encoders.base import Features, encode_samples
from loomsc_core.errors import LoomError
from loomsc_core.factorization.views import View
from loomsc_core.model.steps import Linear, Shift, Step, apply_steps
from loomsc_core.sampling.landmarks import Landmarks
from loomsc_core.training.alternation import Alternation
from loomsc_core.training.augmentation import RandomAffine
from loomsc_core.training.contrastive import ContrastiveAlternation
from loomsc_core.training.networks import build_auto_encoder
from loomsc_core.training.trainer import Trainer
from loomsc_core.validation import validate_width

_DEFAULT_WIDTH = 40  # Twice a typical k, for training before k is known.
_N_AUGMENTED_COPIES = 8  # Encoded once, as filtering each batch would dominate training.
_MAX_PROJECTION_ERROR = 0.05  # Relative error of P as a linear map of Z; above it, predict drifts.


@dataclass(frozen=True, slots=True)
class TrainedFeatures(Features):
    """Latent codes Z, with the factor P of Algorithm 1 and the completed epochs per phase."""

    view: View
    epochs: dict[str, int]


def train_encoder(
    features: Features, search: SearchConfig, config: FitConfig, context: FitContext
) -> TrainedFeatures:
    """Run Algorithm 1 up to its spectral stage. Without a network, only the factors are trained.

    Parameters
    ----------
    features : Features
        The network's inputs.
    search : SearchConfig
        Determines the factor width.
    config : FitConfig
        Gives the training settings.
    context : FitContext
        Device, random streams and progress reporting.

    Returns
    -------
    TrainedFeatures
        The codes of the landmarks.
    """
    inputs, encoder = features.values, features.variant.encoder
    network = build_auto_encoder(inputs, context) if encoder in NETWORK_ENCODERS else None
    is_centered = encoder == "mlp" and not features.variant.normalize_rows
    steps: list[Step] = [Shift(inputs.mean(0))] if is_centered else []
    max_width = max(1, min(len(inputs) - 1, network.latent_size if network else inputs.shape[1]))
    width = _choose_width(search, config, max_width)
    parameters = network.parameters if network else []
    trainer = Trainer(parameters, config.training, search.n_clusters, context)
    alternation = Alternation(network, apply_steps(steps, inputs), width, trainer)
    return _run_training(alternation, features, steps, search)


def train_contrastive(
    landmarks: Landmarks,
    features: Features,
    view: View,
    search: SearchConfig,
    config: FitConfig,
    context: FitContext,
) -> TrainedFeatures:
    """Train a network on the factor rows of an initial clustering.

    Parameters
    ----------
    landmarks : Landmarks
        Samples on which the model is fitted; images are augmented.
    features : Features
        Features Z of the landmarks.
    view : View
        Factor rows of the landmarks.
    search : SearchConfig
        Gives the number of clusters and the factor width.
    config : FitConfig
        Gives the training settings.
    context : FitContext
        Device, random streams and progress reporting.

    Returns
    -------
    TrainedFeatures
        The codes of the landmarks.
    """
    augmented = []
    if features.is_spatial:
        with context.enter_stage("augmenting", 0.1):
            resizer, *encoder = features.steps
            steps = [resizer, RandomAffine(context.create_rng("warps")), *encoder, *view.steps]
            for _ in range(_N_AUGMENTED_COPIES):
                augmented.append(encode_samples(steps, landmarks.samples, context))
    width, k = _choose_width(search, config, len(view.rows) - 1), search.min_clusters
    alternation = ContrastiveAlternation(view, augmented, width, k, config.training, context)
    features = replace(features, is_spatial=False)  # Contrastive codes form clouds.
    return _run_training(alternation, features, view.steps + alternation.input_steps, search)


def _run_training(
    alternation: Alternation, source: Features, input_steps: list[Step], search: SearchConfig
) -> TrainedFeatures:
    latent, factors = alternation.train()
    network, trainer, factor = alternation.network, alternation.trainer, factors.factor
    if network and len(latent) > 1 and not (latent != latent[0]).any():
        message = "Training gave every sample the same code. Lower learning_rate or the epochs."
        raise LoomError("latent_collapse", message, "learning_rate")
    for parameter in trainer.parameters:
        parameter.requires_grad_(False)
    # P is a linear map of Z, which gives a new sample its factor row.
    inverse = torch.linalg.pinv(compute_gram(latent.double()), hermitian=True, rtol=1e-13)
    weight = inverse @ compute_cross_products(latent.double(), factor.double())
    projection = Linear(weight.T.float().contiguous())
    error = (projection(latent) - factor).norm() / factor.norm()
    if search.affinity == "quadratic" and error > _MAX_PROJECTION_ERROR:
        trainer.context.warn(
            "predict_unreliable",
            f"The codes span fewer directions than width={factor.shape[1]}, so part of the factor "
            "is arbitrary and predict cannot reproduce it. Use a smaller width.",
        )
    steps = source.steps + input_steps + (network.encoder if network else [])
    view = View("subspace", [projection], factor)
    return TrainedFeatures(
        latent, source.density, steps, source.variant, source.is_spatial, view, trainer.epochs
    )


def _choose_width(search: SearchConfig, config: FitConfig, max_width: int) -> int:
    """Return the width to train. Only the quadratic affinity reuses the trained factors."""
    if search.affinity != "quadratic" or search.width == "auto":
        width = _DEFAULT_WIDTH if search.n_clusters == "auto" else 2 * search.n_clusters
        return min(width, max_width)
    if "width" in config.explicit_fields:
        validate_width(search.width, max_width, "these features")
    return min(max(search.width, search.min_clusters), max_width)
