"""The model file: safetensors with JSON metadata, so that loading one runs no code."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import torch
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open
from torch import Tensor

from loomsc_core.errors import InputError
from loomsc_core.model.model import Model
from loomsc_core.model.steps import Step
from loomsc_core.samples import ColumnSchema
from loomsc_core.step_types import STEP_TYPES

FORMAT_VERSION = 2  # Adds nested steps, typed columns, missing values and anchors to format 1.
STORED_FIELD_NAMES = {"center": "centre", "centroids": "centres"}  # Where the attribute differs.


def save_model(model: Model, path: Path) -> None:
    """Write a model file.

    Parameters
    ----------
    model : Model
        The fitted model.
    path : Path
        The safetensors file.
    """
    tensors = {"latent_centres": model.latent_centroids, "numbering": model.numbering}
    if model.feature_means is not None:
        tensors["feature_means"] = model.feature_means
    names = ("sample_shape", "resolved", "feature_names", "allows_missing")
    layout = {name: getattr(model, name) for name in names}
    layout["columns"] = model.columns and [column.model_dump() for column in model.columns]
    chains = {"encoder": model.encoder, "projection": model.projection, "head": [model.head]}
    chains["anchors"] = [model.sketch, model.anchors] if model.sketch and model.anchors else []
    layout |= {name: _dump_steps(name, chain, tensors) for name, chain in chains.items()}
    arrays = {name: tensor.contiguous().numpy(force=True) for name, tensor in tensors.items()}
    metadata = {"loomsc_format": str(FORMAT_VERSION), "loomsc_model": json.dumps(layout)}
    # safetensors' own writer renames over the path, which would replace a link or a device.
    path.write_bytes(safetensors.numpy.save(arrays, metadata))


def load_model(path: Path, device: torch.device) -> Model:
    """Read a model file.

    Raises `InputError` with the code `invalid_model` or `model_too_new`.

    Parameters
    ----------
    path : Path
        The safetensors file.
    device : torch.device
        Device on which to compute.

    Returns
    -------
    Model
        The model, on `device`.
    """
    try:
        with safe_open(path, "np") as file:
            metadata, keys = file.metadata() or {}, file.keys()
            arrays = {key: np.array(file.get_tensor(key)) for key in keys}
        tensors = {key: torch.as_tensor(array, device=device) for key, array in arrays.items()}
        if int(metadata["loomsc_format"]) > FORMAT_VERSION:
            message = "This model was saved by a newer LoomSC; upgrade to open it."
            raise InputError("model_too_new", message)
        layout = json.loads(metadata["loomsc_model"])
        encoder, projection, (head,) = (
            _load_steps(name, layout[name], tensors) for name in ("encoder", "projection", "head")
        )
        anchor_steps = _load_steps("anchors", layout.get("anchors", []), tensors)
        shape, resolved = tuple(layout["sample_shape"]), layout["resolved"]
        centroids, numbering = tensors["latent_centres"], tensors["numbering"]
        columns = tuple(ColumnSchema(**column) for column in layout.get("columns") or ()) or None
    except (SafetensorError, KeyError, TypeError, json.JSONDecodeError, ValidationError) as error:
        raise InputError("invalid_model", "This file is not a whole LoomSC model.") from error
    return Model(
        shape,
        resolved,
        encoder,
        projection,
        head,
        centroids,
        numbering,
        tensors.get("feature_means"),
        layout.get("feature_names"),
        columns,
        layout.get("allows_missing", False),
        *anchor_steps,
    )


def _dump_steps(path: str, steps: Any, tensors: dict[str, Tensor]) -> Any:
    """Return the layout of a step or a list of steps, and add their tensors to `tensors`."""
    if isinstance(steps, list):
        return [_dump_steps(f"{path}.{index}", step, tensors) for index, step in enumerate(steps)]
    kind = next(kind for kind, step_type in STEP_TYPES.items() if step_type is type(steps))
    entry: dict[str, Any] = {"kind": kind, "values": {}}
    for field in fields(steps):
        key, value = STORED_FIELD_NAMES.get(field.name, field.name), getattr(steps, field.name)
        if isinstance(value, Tensor):
            tensors[f"{path}.{key}"] = value
        elif isinstance(value[0] if isinstance(value, list) and value else value, Step):
            entry.setdefault("steps", {})[key] = _dump_steps(f"{path}.{key}", value, tensors)
        else:
            entry["values"][key] = value
    return entry


def _load_steps(path: str, layout: Any, tensors: dict[str, Tensor]) -> Any:
    """Invert `_dump_steps`."""
    if isinstance(layout, list):
        return [_load_steps(f"{path}.{index}", x, tensors) for index, x in enumerate(layout)]
    stored = dict(layout["values"])
    for name, tensor in tensors.items():
        parent, _, key = name.rpartition(".")
        if parent == path:
            stored[key] = tensor
    for key, nested in layout.get("steps", {}).items():
        stored[key] = _load_steps(f"{path}.{key}", nested, tensors)
    attributes = {key: attribute for attribute, key in STORED_FIELD_NAMES.items()}
    return STEP_TYPES[layout["kind"]](**{attributes.get(key, key): x for key, x in stored.items()})
