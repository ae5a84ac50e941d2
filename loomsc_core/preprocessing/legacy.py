"""Steps that only model files of format 1 contain."""

from dataclasses import dataclass

import torch
from torch import Tensor

from loomsc_core.compute.devices import to_device
from loomsc_core.model.steps import Step
from loomsc_core.samples import Samples, densify_rows


@dataclass
class ColumnScaler(Step):
    """Flatten samples to (n, d), replace fill values, center and scale."""

    center: Tensor | None
    scale: Tensor
    fill_threshold: float | None = None  # A larger magnitude is replaced by the column's median.
    medians: Tensor | None = None

    def __call__(self, rows: Samples) -> Tensor:
        values = to_device(densify_rows(rows).reshape(rows.shape[0], -1), self.scale.device)
        if self.fill_threshold and self.medians is not None:
            threshold = min(self.fill_threshold, torch.finfo(values.dtype).max)
            values = torch.where(values.abs() > threshold, self.medians.to(values.dtype), values)
        if self.center is not None:
            values = values.double() - self.center
        return (values / self.scale.to(values.dtype)).float()
