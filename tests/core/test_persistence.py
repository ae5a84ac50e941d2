import json
from dataclasses import fields

import numpy as np
import pytest
import safetensors.numpy
import torch
from safetensors import safe_open

from loomsc_core import LoomSC
from loomsc_core.errors import InputError
from loomsc_core.model.model import Model
from loomsc_core.model.steps import Step
from loomsc_core.persistence import load_model, save_model
from loomsc_core.preprocessing.columns import ColumnEncoder
from loomsc_core.step_types import STEP_TYPES
from loomsc_core.training.augmentation import RandomAffine


def test_invalid_or_newer_model_file_is_rejected(tmp_path):
    path = tmp_path / "model.safetensors"
    for content, message in [
        (b"\x80\x04pickle", "not a whole LoomSC model"),
        (safetensors.numpy.save({"x": np.ones(1)}), "not a whole LoomSC model"),
        (safetensors.numpy.save({"x": np.ones(1)}, {"loomsc_format": "3"}), "newer"),
    ]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            LoomSC.load(path)


# What model files hold. Entries and optional fields may be added, but none may change.
STORED_FIELDS = {
    "Table": "centre scale fill_threshold medians",
    "Columns": "encoders imputer weights",
    "Numeric": "columns scale centre fill_threshold log_indices log_origins log_units "
    "is_standardized margin",
    "Categorical": "columns levels frequencies",
    "Imputer": "mean low high precision",
    "Text": "columns embedder mean axes",
    "Sentences": "probe is_multilingual",
    "Tfidf": "projection",
    "Residuals": "quantum columns shares max_residual axes offset",
    "Terms": "columns weights power axes",
    "Image": "height width peak mode",
    "Filters": "bank",
    "Pretrained": "probe mean std",
    "UnitRows": "",
    "Shift": "centre",
    "Linear": "weight",
    "Waves": "frequencies phases",
    "Sphere": "",
    "Ripples": "frequencies phases",
    "Dense": "weight bias relu",
    "Conv": "weight bias flatten",
    "Spectral": "forms centres",
    "Radial": "prototypes weight bias signed",
    "Sketch": "centre axes",
    "Anchors": "centres clusters inverse_radii support typical_ratio outlier_ratio "
    "children heights groups",
}


def list_subclasses(base):
    return [x for child in base.__subclasses__() for x in (child, *list_subclasses(child))]


def test_step_types_cover_every_stored_step():
    assert set(STEP_TYPES) == set(STORED_FIELDS)
    assert set(STEP_TYPES.values()) == set(list_subclasses(Step)) - {RandomAffine, ColumnEncoder}


@pytest.mark.parametrize("kind", STORED_FIELDS)
def test_step_round_trips_under_its_stored_names(kind, tmp_path):
    step_type, path, tensor = STEP_TYPES[kind], tmp_path / "model", torch.ones(1)
    step = step_type(*(index * tensor for index, _ in enumerate(fields(step_type))))
    model = Model((1,), {}, [], [], step, 2 * tensor, 3 * tensor, 4 * tensor, ["column"])
    save_model(model, path)
    with safe_open(path, "np") as file:
        keys, layout = set(file.keys()), json.loads(file.metadata()["loomsc_model"])
    step_keys = {f"head.0.{name}" for name in STORED_FIELDS[kind].split()}
    assert keys == step_keys | {"latent_centres", "numbering", "feature_means"}
    assert (layout["head"][0]["kind"], layout["feature_names"]) == (kind, ["column"])
    assert load_model(path, torch.device("cpu")) == model
