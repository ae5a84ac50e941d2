"""Random distortions of images, for contrastive training."""

from dataclasses import dataclass

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from loomsc_core.model.steps import Step

_AFFINE_RANGES = np.array([[0.15, 0.2, 0.15], [0.05, 0.15, 0.15]])  # Small enough to keep a class.
_MAX_ROTATION = 0.2  # Radians.


@dataclass
class RandomAffine(Step):
    """Rotate, scale and shift each image slightly. No model stores this step."""

    rng: np.random.Generator

    def __call__(self, images: Tensor) -> Tensor:
        matrices = np.eye(2, 3) + self.rng.uniform(-1, 1, (len(images), 2, 3)) * _AFFINE_RANGES
        angles = self.rng.uniform(-_MAX_ROTATION, _MAX_ROTATION, len(images))
        matrices[:, 0, 1] -= angles
        matrices[:, 1, 0] += angles
        grid = F.affine_grid(images.new_tensor(matrices), list(images.shape), align_corners=False)
        return F.grid_sample(images, grid, padding_mode="border", align_corners=False)
