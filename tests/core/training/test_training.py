import numpy as np
import pytest
import torch
from sklearn.datasets import make_moons

from benchmarks.plain import PlainAlgorithm
from loomsc_core import LoomSC
from loomsc_core.compute.linalg import normalize_rows
from loomsc_core.config import TrainingConfig, build_config
from loomsc_core.errors import LoomError
from loomsc_core.metrics import accuracy
from loomsc_core.monitor import Monitor
from loomsc_core.params import Params
from loomsc_core.training import alternation, networks, operations
from loomsc_core.training.history import compute_affinity_change
from loomsc_core.training.networks import build_auto_encoder
from loomsc_core.training.trainer import Trainer
from tests.core import reference
from tests.core.reference import make_orthonormal, to_numpy


@pytest.mark.parametrize(
    ("keeps_graphs", "precision"), [(True, "float32"), (False, "float32"), (True, "native")]
)
@pytest.mark.parametrize("shape", [(300, 2, 48, 48), (7000, 40)])
def test_chunked_steps_equal_full_batch_reference(
    context, shape, keeps_graphs, precision, monkeypatch
):
    if precision == "float32":
        for module in (networks, operations):
            monkeypatch.setattr(module, "select_training_dtype", lambda batch: torch.float32)
    monkeypatch.setattr(alternation, "fits_workspace", lambda numbers: keeps_graphs)
    inputs = normalize_rows(context.draw_normal("inputs", *shape).abs().flatten(1)).view(shape)
    network = build_auto_encoder(inputs, context)
    config = TrainingConfig(seeding="centroids", full_batch=True)
    alternating = alternation.Alternation(
        network, inputs, 8, Trainer(network.parameters, config, 2, context)
    )
    plain = PlainAlgorithm(network, inputs, alternating.train()[1])
    gradients, update = [], alternating.trainer.update_parameters

    def record_gradients():
        gradients[:] = [to_numpy(x.grad) for x in network.parameters]
        update()

    alternating.trainer.update_parameters = record_gradients
    assert len(list(alternating.iterate_batches(network, 1))) > 1 or context.device.type == "cuda"
    for epoch in (1, 2, 3):
        assert float(alternating.run_joint_epoch(epoch).sum()) == pytest.approx(plain.step(), 1e-3)
        for gradient, parameter in zip(gradients, plain.parameters, strict=True):
            assert np.linalg.norm(gradient - to_numpy(parameter.grad)) < 0.01 * np.linalg.norm(
                gradient
            )
    factor, expected = to_numpy(alternating.trainer.factors.factor), to_numpy(plain.factor)
    assert np.allclose(factor @ (factor.T @ expected), expected, atol=2e-3)


def test_paper_preset_matches_section_iv(context):
    config = build_config(Params(preset="paper"), is_image=True)
    search, training = config.search, config.training
    assert (config.features.encoder, search.width, search.affinity, training.seeding) == (
        "conv",
        380,
        "quadratic",
        "centroids",
    )
    assert (training.pretrain_epochs, training.joint_epochs, training.learning_rate) == (
        5000,
        5000,
        1e-3,
    )
    network = build_auto_encoder(context.draw_normal("images", 2, 1, 48, 48), context)
    assert [tuple(x.weight.shape) for x in network.encoder] == [
        (10, 1, 5, 5),
        (20, 10, 3, 3),
        (30, 20, 3, 3),
    ]
    assert network.encode(context.draw_normal("images", 2, 1, 48, 48)).shape == (2, 1080)


@pytest.mark.parametrize("shape", [(30, 9, 70), (30, 60, 50, 3), (30, 12, 12, 5), (30, 7)])
def test_paper_preset_accepts_any_shape_and_reduces_width(device, shape):
    samples = np.random.default_rng(0).random(shape)
    model = LoomSC(3, preset="paper", pretrain_epochs=2, joint_epochs=2, device=device).fit(samples)
    assert model.resolved_["width"] == 29
    assert np.allclose(model.factor_.T @ model.factor_, np.eye(29), atol=1e-3)
    assert set(model.labels_) == {0, 1, 2}


@pytest.mark.parametrize("seeding", ["samples", "centroids"])
def test_alternation_without_network_recovers_subspaces(device, seeding):
    samples, classes = reference.make_subspace_samples()
    rank = np.linalg.matrix_rank(samples, 1e-4)
    options = {"encoder": "none", "width": int(rank), "joint_epochs": 30, "seeding": seeding}
    model = LoomSC(4, preset="paper", device=device, **options).fit(samples)
    assert accuracy(classes, model.labels_) == 1
    assert (model.predict(samples) == model.labels_).all()


@pytest.mark.parametrize(
    "options",
    [
        {"encoder": "conv", "pretrain_epochs": 12, "joint_epochs": 3},
        {"encoder": "mlp", "pretrain_epochs": 12, "joint_epochs": 3},
        {"preset": "deep", "pretrain_epochs": 2, "joint_epochs": 3},
    ],
)
def test_resumed_training_equals_uninterrupted_training(device, options):
    class InterruptingMonitor(Monitor):
        state, epochs, final_epoch = None, 0, None

        def checkpoint_due(self):
            return True

        def save_checkpoint(self, state):
            self.state, self.epochs = state, self.epochs + 1
            if self.epochs == self.final_epoch:
                raise KeyboardInterrupt

        def load_checkpoint(self):
            return self.state

    images, classes = reference.make_striped_images()
    expected = LoomSC(3, device=device, **options).fit(images)
    curves = expected.explain().report.diagnostics.convergence
    assert (
        curves[options["pretrain_epochs"] - 1].reconstruction_loss < curves[0].reconstruction_loss
    )
    assert accuracy(classes, expected.labels_) > 0.9
    monitor = InterruptingMonitor()
    for monitor.final_epoch in (1, options["pretrain_epochs"] + 1):
        with pytest.raises(KeyboardInterrupt):
            LoomSC(3, device=device, **options).fit(images, monitor=monitor)
    resumed = LoomSC(3, device=device, **options).fit(images, monitor=monitor)
    assert monitor.epochs == len(curves)
    assert np.array_equal(resumed.labels_, expected.labels_)
    losses = [x.reconstruction_loss for x in resumed.explain().report.diagnostics.convergence]
    assert losses == pytest.approx([x.reconstruction_loss for x in curves], 1e-3)
    assert np.array_equal(LoomSC(**expected.resolved_).fit(images).labels_, expected.labels_)


def test_deep_stops_on_convergence_and_keeps_separated_clusters(device):
    samples, classes = make_moons(300, noise=0.05, random_state=0)
    model = LoomSC(2, preset="deep", device=device).fit(samples)
    assert model.resolved_["joint_epochs"] < 100
    assert accuracy(classes, model.labels_) == 1


def test_deep_does_not_train_on_exact_subspaces(device):
    model = LoomSC(4, preset="deep", device=device).fit(reference.make_subspace_samples()[0])
    assert (model.resolved_["affinity"], model.resolved_["joint_epochs"]) == ("quadratic", 0)


def test_max_seconds_ends_training_with_a_result(device):
    model = LoomSC(4, encoder="mlp", pretrain_epochs=10**6, max_seconds=0.5, device=device)
    model.fit(reference.make_subspace_samples()[0])
    assert model.resolved_["pretrain_epochs"] < 10**5
    assert "training_cut_short" in [notice.code for notice in model.warnings_]


def test_constant_codes_raise_latent_collapse(device, monkeypatch):
    monkeypatch.setattr(
        Trainer, "update_parameters", lambda self: [x.zero_() for x in self.parameters]
    )
    with pytest.raises(LoomError, match="same code"):
        LoomSC(2, encoder="mlp", pretrain_epochs=1, joint_epochs=0, device=device).fit(
            reference.make_subspace_samples()[0]
        )


@pytest.mark.parametrize(("n", "tolerance"), [(300, 1e-3), (6000, 0.1)])
def test_affinity_change_equals_dense_reference(context, n, tolerance):
    rng = np.random.default_rng(0)
    before = make_orthonormal(rng, n, 12)
    after = np.linalg.qr(before + 0.1 * make_orthonormal(rng, n, 12))[0]
    old_affinity, new_affinity = ((x @ x.T) ** 2 for x in (before, after))
    change = compute_affinity_change(
        context.to_tensor(before), torch.as_tensor(after, device=context.device)
    )
    assert change == pytest.approx(
        np.sqrt(((new_affinity - old_affinity) ** 2).sum() / (old_affinity**2).sum()), tolerance
    )
