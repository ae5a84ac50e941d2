import numpy as np

from loomsc_core.config import build_config
from loomsc_core.encoders.registry import encode_landmarks
from loomsc_core.params import Params
from loomsc_core.samples import ColumnSchema, TypedTable
from loomsc_core.sampling.landmarks import Landmarks


def make_table(columns, text_names=()):
    """Build a `TypedTable` from arrays by name; None is a missing string."""
    values, schemas, dictionaries = [], [], {}
    for name, column in columns.items():
        column = np.asarray(column)
        column_type = "boolean" if column.dtype == bool else "numeric"
        if column.dtype.kind in "OU":
            column_type = "text" if name in text_names else "categorical"
            strings = sorted({x for x in column.tolist() if x is not None})
            indices = {string: index for index, string in enumerate(strings)}
            dictionaries[name] = np.array(strings, np.dtypes.StringDType())
            column = [indices.get(x, np.nan) for x in column.tolist()]
        values.append(np.asarray(column, float))
        schemas.append(ColumnSchema(name=name, type=column_type))
    return TypedTable(np.stack(values, 1), tuple(schemas), dictionaries)


def make_customers(rng, row_count=600):
    """Return the columns and the segments; the last three columns are independent of them."""
    segments = np.arange(row_count) % 4
    plans = np.where(rng.random(row_count) < 0.9, segments, rng.integers(4, size=row_count))
    columns = {
        "age": rng.normal(np.array([25, 40, 65, 45])[segments], 4).round(),
        "income": rng.lognormal(np.log([2e4, 6e4, 3e4, 15e4])[segments], 0.2),
        "visits": rng.poisson(np.array([15, 4, 2, 9])[segments]),
        "plan": np.array(["free", "basic", "family", "business"], object)[plans],
        "region": rng.choice(["north", "south", "east"], row_count),
        "newsletter": rng.random(row_count) < 0.5,
        "store": rng.integers(40, size=row_count).astype(str),
    }
    return columns, segments


def compute_features(samples, context, embedding_cache=None, **params):
    """Encode the samples with every row as a landmark, in the input order."""
    row_count = samples.shape[0]
    landmarks = Landmarks(samples, np.arange(row_count), context.to_tensor(np.ones(row_count)))
    config = build_config(Params(**params), is_image=samples.ndim > 2)
    return encode_landmarks(landmarks, config, context, 0.1, embedding_cache)
