import numpy as np
import pytest

from loomsc_core.samples import ColumnSchema, TypedTable


@pytest.fixture
def build_table():
    """Return a function from `name=(column_type, cells)` to a table; None is a missing value."""

    def build(**columns):
        values, dictionaries = [], {}
        for name, (column_type, cells) in columns.items():
            if column_type in ("categorical", "text"):
                dictionary = sorted({cell for cell in cells if cell is not None})
                codes = {cell: code for code, cell in enumerate(dictionary)}
                dictionaries[name] = np.array(dictionary, object)
                cells = [codes.get(cell) for cell in cells]
            values.append(np.array(cells, float))
        schemas = tuple(ColumnSchema(name=name, type=item[0]) for name, item in columns.items())
        return TypedTable(np.column_stack(values), schemas, dictionaries)

    return build


@pytest.fixture
def customers(build_table):
    """Return a table and labels with gaps. `region` and `noise` are independent of the labels."""
    rng = np.random.default_rng(0)
    segments = rng.choice(3, 900, p=[0.6, 0.3, 0.1])
    table = build_table(
        income=("numeric", rng.lognormal(np.log([2e4, 2e4, 2e5])[segments], 0.2).round()),
        plan=("categorical", np.array(["free", "family", "free"])[segments].tolist()),
        signup=(
            "datetime",
            rng.integers(0, 300, 900) + np.array([19_000, 18_000, 18_000])[segments],
        ),
        region=("categorical", rng.choice(["north", "south"], 900).tolist()),
        noise=("numeric", rng.normal(size=900)),
    )
    return table, np.array([0, 4, 7])[segments]
