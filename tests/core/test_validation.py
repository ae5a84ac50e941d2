import subprocess
import sys

import numpy as np
import pytest

from loomsc_core import LoomSC
from loomsc_core.errors import InputError
from loomsc_core.params import Params, parse_model
from tests.core import reference


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_cluster": 3}, "Did you mean 'n_clusters'"),
        ({"n_clusters": 0}, "n_clusters cannot be 0"),
        ({"n_clusters": True}, "n_clusters cannot be True"),
        ({"n_clusters": 4, "width": 3}, "at least n_clusters"),
        ({"width": 300}, "maximum of 299 for 300 samples"),
        (
            {"width": 61, "affinity": "quadratic", "encoder": "none"},
            "maximum of 60 for 60 features",
        ),
        ({"encoder": "filters"}, "needs images"),
        ({"encoder": "tfidf"}, "needs a text column"),
        ({"encoder": "none", "pretrain_epochs": 5}, "no network"),
        ({"affinity": "sharpened", "solver": "direct"}, "different affinities"),
        ({"width": 200, "solver": "direct"}, "maximum of 120 for solver=direct"),
        ({"device": "cuda:99"}, "no device"),
    ],
)
def test_invalid_parameters_are_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        LoomSC(**options).fit(reference.make_subspace_samples()[0])


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([[[1, 2]], [[3, np.nan]]], "Row 1, column 1 .* NaN"),
        ([[1, 2], [-np.inf, 4]], "Row 1, column 0 .* infinity"),
        ([[1, 2], [3]], "inhomogeneous"),
        ([["a", "b"]], "strings"),
        (np.ones(5), "2D"),
        (np.ones((2,) * 5), "shaped"),
        (np.ones((0, 3)), "0 sample"),
    ],
)
def test_invalid_data_is_rejected(samples, message):
    with pytest.raises(InputError, match=message):
        LoomSC(1).fit(samples)


@pytest.mark.parametrize(("shape", "dtype"), [((3000, 3000), "f4"), ((500, 20_000), "f8")])
def test_memory_estimate_covers_peak_of_wide_table(shape, dtype):
    program = f"""
import numpy as np
from benchmarks.common import track_extra_memory
from loomsc_core import LoomSC, validation
from loomsc_core.params import Params
X = np.random.default_rng(0).random({shape}, "{dtype}")
with track_extra_memory() as peak:
    LoomSC(3, device="cpu").fit(X).explain()
estimate = validation.estimate_memory(validation.compute_statistics(X), Params(n_clusters=3))
print(1e9 * peak[0] / estimate)
"""
    assert 0.3 < float(subprocess.check_output([sys.executable, "-c", program])) < 1.2


@pytest.mark.parametrize("noun", ["parameter", "option"])
@pytest.mark.parametrize(
    ("name", "prefix", "message"),
    [("width", "invalid", "width cannot be 'x'"), ("k", "unknown", "Did you mean 'n_clusters'")],
)
def test_parse_model_error_has_code_of_noun_and_names_field(noun, name, prefix, message):
    with pytest.raises(InputError, match=message) as raised:
        parse_model(Params, {name: "x"}, noun)
    assert (raised.value.code, raised.value.field) == (f"{prefix}_{noun}", name)
