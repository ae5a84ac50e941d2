"""Algorithm 1: pretrain an auto-encoder, then alternate between it and the two factors."""

from collections.abc import Iterator

import torch
from torch import Tensor

from loomsc_core.compute.devices import fits_workspace
from loomsc_core.compute.linalg import compute_inner_products
from loomsc_core.factorization.updates import (
    Factors,
    initialize_basis,
    solve_procrustes,
    update_factors,
)
from loomsc_core.training.networks import AutoEncoder
from loomsc_core.training.operations import sum_squared_error
from loomsc_core.training.trainer import Trainer, make_divergence_error

BATCH_SIZE = 256  # Large enough for efficient matrix products.
# Eq. 17 weights a sample's factor term n times as much as its reconstruction, which shrinks every
# code. Minibatch training uses this weight instead of n.
_FACTOR_WEIGHT = 2


class Alternation:
    """Algorithm 1. An epoch is one exact step if `full_batch`, and else many minibatch steps."""

    def __init__(
        self, network: AutoEncoder | None, inputs: Tensor, width: int, trainer: Trainer
    ) -> None:
        self.network, self.inputs, self.width, self.trainer = network, inputs, width, trainer
        self.context, self.full_batch = trainer.context, trainer.config.full_batch
        self.tolerance = 0.0
        # The codes of the last `compute_latent`, per chunk, with their autograd graphs.
        self._cached_codes: list[Tensor] = []

    def train(self) -> tuple[Tensor, Factors]:
        """Run both phases, and return Z (n, latent_size) and the factors."""
        trainer, config = self.trainer, self.trainer.config
        cost = max(1, config.pretrain_epochs + 2 * config.joint_epochs)
        with self.context.enter_stage("pretraining", 0.9 * config.pretrain_epochs / cost):
            trainer.run_phase("pretrain", self.run_network_epoch)
        with self.context.enter_stage("training", 0.9):
            if trainer.factors is None:
                latent = self.compute_latent()
                basis = initialize_basis(latent, self.width, config.seeding, self.context)
                trainer.factors = Factors(basis, solve_procrustes(latent, basis))
                trainer.reset_optimizer()
            trainer.run_phase("joint", self.run_joint_epoch, self.tolerance)
            assert trainer.factors
            return self.compute_latent(), trainer.factors

    def run_joint_epoch(self, epoch: int) -> Tensor:
        """Update the network, then the factors (eqs. 18, 21, 22); return the terms of eq. 17."""
        assert self.trainer.factors
        losses = self.run_network_epoch(epoch)
        latent = self.compute_latent(keep_graph=self.full_batch)
        self.trainer.factors = update_factors(latent, self.trainer.factors.basis)
        return losses

    def run_network_epoch(self, epoch: int) -> Tensor:
        """Update the network with L and P fixed (eq. 18); return the two terms of eq. 17."""
        losses = self.inputs.new_zeros(2)
        if self.network is None:
            losses[1] = self.compute_factor_loss(self.inputs, slice(None))
            return losses
        for batch in self.iterate_batches(self.network, epoch):
            with torch.enable_grad():
                loss, terms = self.compute_batch_loss(self.network, batch)
                loss.backward()
            losses += terms.detach()
            if not self.full_batch:
                self.trainer.update_parameters()
        if self.full_batch:
            self.trainer.update_parameters()
        return losses

    def iterate_batches(self, network: AutoEncoder, epoch: int) -> Iterator[slice | Tensor]:
        """Yield the row indices of each batch of an epoch."""
        if self.full_batch:
            yield from self.context.iterate_chunks(len(self.inputs), network.activation_size)
            return
        rng = self.context.create_rng(f"epoch {epoch} {self.trainer.factors is None}")
        order = rng.permutation(len(self.inputs))
        for batch in self.context.to_tensor(order).tensor_split(-(-len(order) // BATCH_SIZE)):
            self.context.report_progress()
            yield batch

    def compute_batch_loss(
        self, network: AutoEncoder, batch: slice | Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the loss to minimize, and this batch's part of the two terms (eq. 19)."""
        inputs, n_rows = self.inputs[batch], len(self.inputs)
        codes = self._cached_codes.pop(0) if self._cached_codes else network.encode(inputs)
        error = network.compute_reconstruction_error(codes, inputs) / n_rows
        factor_loss = self.compute_factor_loss(codes, batch)
        weight = 1 if self.full_batch else _FACTOR_WEIGHT / n_rows
        return error + weight * factor_loss, torch.stack([error, factor_loss])

    def compute_factor_loss(self, codes: Tensor, batch: slice | Tensor) -> Tensor:
        """Return ‖Z − P Lᵀ‖² on the rows `batch`; zero while pretraining."""
        factors = self.trainer.factors
        if factors is None:
            return codes.new_zeros(())
        targets = compute_inner_products(factors.factor[batch], factors.basis)
        return sum_squared_error(codes, targets)

    def compute_latent(self, *, keep_graph: bool = False) -> Tensor:
        """Compute Z. With `keep_graph` and enough memory, the next step reuses this pass."""
        if self.network is None:
            return self.inputs
        keep_graph = keep_graph and fits_workspace(len(self.inputs) * self.network.activation_size)
        with torch.set_grad_enabled(keep_graph):
            chunks = self.context.iterate_chunks(len(self.inputs), self.network.activation_size)
            codes = [self.network.encode(self.inputs[chunk]) for chunk in chunks]
        self._cached_codes = codes if keep_graph else []
        latent = torch.cat(codes)
        if not latent.sum().isfinite():
            raise make_divergence_error()
        return latent
