"""A rough estimate of a job's run time, which decides whether it is small."""

from loomsc_core.config import build_config
from loomsc_core.params import Params
from loomsc_core.validation import DatasetStatistics, compute_landmark_limit

# Approximate seconds on two CPU cores; `python -m benchmarks features` times the same jobs. The
# queue forecast rescales the result by the run times that it observes.
_BASE_SECONDS = 0.3
_LANDMARK_SECONDS, _SAMPLE_SECONDS, _BYTE_SECONDS = 2e-4, 2e-5, 2e-9
_EPOCH_SECONDS = 5e-3
_VECTOR_EPOCH_SECONDS, _IMAGE_EPOCH_SECONDS = 2e-5, 8e-5  # Per landmark.
_PRETRAINED_IMAGE_SECONDS = 0.08
_PRETRAINED_TEXT_SECONDS = 0.01  # An assumption: a short text has fewer tokens than an image.
# For gray and color shapes: from this size, `encoder=auto` may choose the pretrained network.
_MIN_PHOTOGRAPH_VALUES = {2: 200 * 200, 3: 24 * 24 * 3}


def estimate_seconds(statistics: DatasetStatistics, params: Params) -> float:
    """Return the order of magnitude of a job's run time on two CPU cores."""
    config = build_config(params, is_image=statistics.is_image)
    n_samples, training = statistics.n_samples, config.training
    landmark_limit = compute_landmark_limit(n_samples, statistics.n_bytes // 4)
    n_landmarks = n_samples if config.use_all_rows else min(n_samples, landmark_limit)
    seconds = _BASE_SECONDS + n_landmarks * _LANDMARK_SECONDS
    seconds += n_samples * _SAMPLE_SECONDS + statistics.n_bytes * _BYTE_SECONDS
    encoder, shape = config.features.encoder, statistics.sample_shape
    may_be_photographs = (
        statistics.is_image and statistics.n_features >= _MIN_PHOTOGRAPH_VALUES[len(shape)]
    )
    if "text" in statistics.column_types and encoder != "tfidf":
        seconds += n_samples * _PRETRAINED_TEXT_SECONDS
    elif encoder == "pretrained" or (encoder == "auto" and may_be_photographs):
        seconds += n_samples * _PRETRAINED_IMAGE_SECONDS
    landmark_seconds = _IMAGE_EPOCH_SECONDS if statistics.is_image else _VECTOR_EPOCH_SECONDS
    epoch_count = training.pretrain_epochs + training.joint_epochs
    training_seconds = epoch_count * (_EPOCH_SECONDS + n_landmarks * landmark_seconds)
    return seconds + min(training_seconds, training.max_seconds or training_seconds)
