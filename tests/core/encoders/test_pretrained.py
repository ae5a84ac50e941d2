import json

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits, load_sample_images

from loomsc_core import LoomSC
from loomsc_core.encoders.pretrained import PretrainedEncoder, load_pretrained_encoder
from loomsc_core.errors import LoomError
from loomsc_core.metrics import accuracy
from loomsc_core.preprocessing.images import are_photographs
from tests.core import reference


def save_network(directory, seed):
    """A real, tiny vision model with random weights, so that no hub is needed."""
    import transformers

    config = transformers.Dinov2Config(
        hidden_size=32, num_hidden_layers=1, num_attention_heads=2, patch_size=56
    )
    with torch.device("cpu"), torch.random.fork_rng():
        torch.manual_seed(seed)
        transformers.Dinov2Model(config).save_pretrained(directory)
    return str(directory)


def test_configured_network_encodes_and_other_network_is_rejected(device, tmp_path, monkeypatch):
    classes = np.arange(45) % 3
    images = reference.make_striped_images(45, k=1)[0][..., None] * np.eye(3)[classes, None, None]
    monkeypatch.setenv("LOOMSC_PRETRAINED_MODEL", save_network(tmp_path / "first", 0))
    model = LoomSC(3, encoder="pretrained", device=device).fit(images)
    assert accuracy(classes, model.labels_) == 1
    model.save(tmp_path / "model")
    assert np.array_equal(LoomSC.load(tmp_path / "model", device).predict(images), model.labels_)
    monkeypatch.setenv("LOOMSC_PRETRAINED_MODEL", save_network(tmp_path / "second", 1))
    with pytest.raises(LoomError, match="another pretrained network"):
        model.predict(images)
    monkeypatch.setenv("LOOMSC_PRETRAINED_MODEL", str(tmp_path))
    with pytest.raises(LoomError, match="did not load"):
        model.predict(images)


def make_photographs():
    """Crops of two real photographs."""
    images = np.stack(load_sample_images().images)[:, ::4, ::4]
    corners = [(row, column) for row in range(0, 70, 20) for column in range(0, 120, 25)]
    return np.concatenate([images[:, y : y + 40, x : x + 40] for y, x in corners])


def test_only_natural_color_or_large_images_are_photographs():
    photographs, rng = make_photographs(), np.random.default_rng(0)
    drawings = (load_digits().images[:40, ..., None] > 8).repeat(8, 1).repeat(8, 2) * [99, 50, 200]
    stripes = reference.make_striped_images(side=32)[0][..., None] * [1, 0.5, 0.2]
    assert are_photographs(photographs)
    assert are_photographs(np.stack(load_sample_images().images)[..., 1])
    for images in (photographs[..., 1], drawings, rng.normal(drawings, 9), stripes):
        assert not are_photographs(images)


def test_photographs_are_embedded_by_default_and_once_per_cache(device, tmp_path, monkeypatch):
    monkeypatch.setenv("LOOMSC_PRETRAINED_MODEL", save_network(tmp_path, 0))
    images, cache = make_photographs(), {}
    expected = LoomSC(2, random_state=1, device=device).fit(images)
    assert expected.resolved_["encoder"] == "pretrained"
    LoomSC(3, device=device).fit(images, embedding_cache=cache)
    monkeypatch.delattr(PretrainedEncoder, "__call__")
    cached = LoomSC(**expected.resolved_).fit(images, embedding_cache=cache)
    assert np.array_equal(cached.labels_, expected.labels_)


def test_photographs_fall_back_to_filters_without_a_network(device, tmp_path, monkeypatch):
    monkeypatch.setenv("LOOMSC_PRETRAINED_MODEL", str(tmp_path))
    model = LoomSC(2, device=device).fit(make_photographs())
    assert model.resolved_["encoder"] == "filters"
    messages = {notice.code: notice.message for notice in model.warnings_}
    assert "LOOMSC_PRETRAINED_MODEL" in messages["pretrained_fallback"]


_TINY = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
_TINY_VISION = _TINY | {"intermediate_size": 32, "image_size": 32, "patch_size": 16}


@pytest.mark.parametrize("family", ["vit_classifier", "clip"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_features_equal_checkpoint_output(device, family, dtype, tmp_path, monkeypatch):
    import transformers

    with torch.device("cpu"):
        if family == "clip":
            config = transformers.CLIPConfig(text_config=_TINY, vision_config=_TINY_VISION)
            network = transformers.CLIPModel(config)
        else:
            network = transformers.ViTForImageClassification(transformers.ViTConfig(**_TINY_VISION))
        network.to(dtype).save_pretrained(tmp_path)
        preprocessor = {"image_mean": [0.5, 0.4, 0.3], "image_std": [0.2] * 3, "size": 32}
        (tmp_path / "preprocessor_config.json").write_text(json.dumps(preprocessor))
        images = torch.rand(4, 3, 32, 32)
        pixels = (images - torch.tensor([0.5, 0.4, 0.3])[:, None, None]) / 0.2
        network.float().eval()
        if family == "clip":
            expected = network.get_image_features(pixel_values=pixels).pooler_output
        else:
            expected = network.vit(pixels).last_hidden_state[:, 0]
    monkeypatch.setenv("LOOMSC_PRETRAINED_MODEL", str(tmp_path))
    step, side = load_pretrained_encoder(torch.device(device))
    assert side == 32
    assert torch.allclose(step(images.to(device)).cpu(), expected, atol=1e-2)
