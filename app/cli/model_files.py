"""Model files, read with their training record."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from app.results.files import OUTLIER_LABEL, OUTLIER_NAME, make_default_explanation
from app.results.training_records import TrainingRecord, load_record
from app.settings import load_settings
from loomsc_core import readers
from loomsc_core.result import Prediction

if TYPE_CHECKING:
    from loomsc_core.model.model import Model


@dataclass(frozen=True)
class ModelFile:
    """A loaded model. `record` is empty in files of `LoomSC.save` and of release 0.1."""

    model: "Model"
    record: TrainingRecord
    layout: readers.Layout

    @property
    def labels(self) -> list[int]:
        return sorted(self.model.numbering.tolist())

    @property
    def names(self) -> dict[int, str]:
        """The name of every label, OUTLIER_LABEL included."""
        defaults = {label: make_default_explanation(label).name for label in self.labels}
        return defaults | self.record.names | {OUTLIER_LABEL: OUTLIER_NAME}

    def predict_file(
        self, path: Path, options: readers.ReadOptions, scratch: Path
    ) -> tuple[readers.Dataset, Prediction]:
        """Read `path` like the training file, with temporary files in `scratch`, and label it."""
        from loomsc_core.inference import apply_model

        dataset = readers.read(
            path, folder=scratch, options=options, limits=load_settings(), like=self.layout
        )
        missing = options.missing or self.layout.missing
        return dataset, apply_model(self.model, dataset.samples, missing)


def load_model_file(path: Path, device: str) -> ModelFile:
    """Open any model file, whether from the command line, a server or `LoomSC.save`."""
    from loomsc_core.compute.devices import resolve_device
    from loomsc_core.persistence import load_model

    model = load_model(path, resolve_device(device))
    record = load_record(path)
    is_typed = any(column.type != "numeric" for column in model.columns or ())
    layout = record.layout or readers.Layout(
        sample_shape=model.sample_shape,
        dtype="uint8" if len(model.sample_shape) > 1 else "float32",
        columns=model.feature_names,
        column_schemas=list(model.columns or ()) if is_typed else None,
        header=True if model.feature_names else None,
        missing="auto" if model.allows_missing else None,
    )
    return ModelFile(model, record, layout)
