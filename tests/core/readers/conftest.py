from itertools import count

import numpy as np
import pandas as pd
import pytest

from loomsc_core.errors import InputError
from loomsc_core.readers import Layout, Limits, ReadOptions, read
from loomsc_core.readers.formats import delimited
from loomsc_core.samples import TypedTable


@pytest.fixture
def create_path(tmp_path):
    numbers = count()
    return lambda suffix="": tmp_path / f"file{next(numbers)}{suffix}"


@pytest.fixture
def read_dataset(create_path):
    """Read text, bytes, an array, or whatever a function writes to the path that it is given."""

    def read_dataset(content, *, like=None, limits=None, filename=None, **options):
        path, directory = create_path(), create_path()
        if isinstance(content, np.ndarray):
            with path.open("wb") as file:
                np.save(file, content)
        elif isinstance(content, dict):
            with path.open("wb") as file:
                np.savez_compressed(file, **content)
        elif callable(content):
            content(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        directory.mkdir()
        try:
            dataset = read(
                path,
                folder=directory,
                filename=filename,
                options=ReadOptions.parse(options),
                limits=Limits(**limits or {}),
                like=like,
            )
        except InputError as error:
            assert not list(directory.iterdir())
            assert str(path.parent) not in str(error)
            raise
        assert {file.name for file in directory.iterdir()} <= {"samples.npy"}
        if isinstance(dataset.samples, TypedTable):
            assert dataset.samples.values.dtype in (np.float32, np.float64)
            assert dataset.layout.columns == [column.name for column in dataset.samples.columns]
        if isinstance(dataset.samples, np.ndarray):
            assert dataset.samples.flags.c_contiguous
            assert dataset.samples.dtype in (np.uint8, np.float32, np.float64)
        return dataset

    return read_dataset


@pytest.fixture
def get_read_error(read_dataset):
    """Return the code and message of the error that reading raises."""

    def get_read_error(content, **options):
        with pytest.raises(InputError) as caught:
            read_dataset(content, **options)
        return f"{caught.value.code}: {caught.value}"

    return get_read_error


@pytest.fixture
def get_warning_codes():
    return lambda dataset: [warning.code for warning in dataset.warnings]


@pytest.fixture
def values():
    return (np.random.default_rng(0).normal(size=(30, 3)) * [1, 10, 3000]).round(2)


@pytest.fixture
def frame(values):
    return pd.DataFrame(values, columns=["a", "b", "c"])


@pytest.fixture
def labeled_frame(frame):
    frame = frame.assign(label=["émeu", "ñandú", "kiwi"] * 10)
    frame.insert(0, "id", [f"Größe {i:03}" for i in range(30)])
    return frame


@pytest.fixture
def images():
    """Smooth images, so that a wrong pixel order is detectable."""
    noise = np.random.default_rng(0).normal(size=(12, 10, 14, 3))
    smooth = noise.cumsum(axis=1).cumsum(axis=2)
    return np.interp(smooth, (smooth.min(), smooth.max()), (0, 255)).astype(np.uint8)


@pytest.fixture
def directory(create_path):
    path = create_path()
    path.mkdir()
    return path


@pytest.fixture(params=["one block", "many blocks"])
def block_size(request, monkeypatch):
    if request.param == "many blocks":
        monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 100)


@pytest.fixture
def read_layout(read_dataset):
    def read_layout(content, **options):
        return Layout.model_validate_json(read_dataset(content, **options).layout.model_dump_json())

    return read_layout


@pytest.fixture
def customers(values):
    table = pd.DataFrame(
        {
            "customer_no": np.arange(30) ** 2 + 1000,
            "income": values[:, 2],
            "plan": ["Free", "Family plan", None] * 10,
            "active": [True, False] * 15,
            "zip": ["02134", "94110"] * 15,
            "seen": pd.date_range("2023-12-20 12:00", periods=30),
            "notes": [f'Parcel {i} is "lost",\nso I want my money back.' for i in range(30)],
        }
    )
    table.loc[2, "income"] = np.nan
    return table
