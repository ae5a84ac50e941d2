"""Algorithm 1's joint step as printed: the speed baseline, and the tests' reference."""

import torch
import torch.nn.functional as F
from torch import Tensor

from loomsc_core.factorization.updates import Factors
from loomsc_core.training.networks import AutoEncoder


class PlainAlgorithm:
    def __init__(self, network: AutoEncoder, inputs: Tensor, factors: Factors) -> None:
        self.parameters = [x.detach().clone().requires_grad_() for x in network.parameters]
        layers = list(zip(self.parameters[::2], self.parameters[1::2], strict=True))
        self.encoder, self.decoder = layers[: len(layers) // 2], layers[len(layers) // 2 :]
        self.optimizer = torch.optim.Adam(self.parameters, 1e-3, foreach=True)
        self.inputs, self.basis, self.factor = inputs, factors.basis, factors.factor

    def encode(self) -> Tensor:
        x = self.inputs
        if x.ndim == 2:
            return F.linear(F.linear(x, *self.encoder[0]).relu(), *self.encoder[1])
        for weight, bias in self.encoder:
            x = F.conv2d(x, weight, bias, 2, weight.shape[-1] // 2).relu()
        return x.permute(0, 2, 3, 1).flatten(1)

    def decode(self, z: Tensor) -> Tensor:
        if self.inputs.ndim == 2:
            return F.linear(F.linear(z, *self.decoder[0]).relu(), *self.decoder[1])
        x = z.view(-1, 6, 6, 30).permute(0, 3, 1, 2).contiguous()
        for weight, bias in self.decoder[:-1]:
            x = F.conv_transpose2d(x, weight, bias, 2, 1, 1).relu()
        return F.conv_transpose2d(x, *self.decoder[-1], 2, 2, 1)

    def step(self) -> float:
        """Lines 8 to 12. Returns eq. 17 before the update."""
        self.optimizer.zero_grad()
        with torch.enable_grad():
            z = self.encode()
            loss = (self.inputs - self.decode(z)).square().sum() / len(z)
            loss = loss + (z - self.factor @ self.basis.T).square().sum()
            loss.backward()
        with torch.device("cpu"), torch.no_grad():
            self.optimizer.step()
            z = self.encode()
            left, _, right = torch.linalg.svd(z @ self.basis, full_matrices=False)
            self.factor = left @ right
            self.basis = z.T @ self.factor
        return float(loss.detach())
