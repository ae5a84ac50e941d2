import gzip
import subprocess
import sys

import numpy as np
import pytest


@pytest.mark.parametrize(
    ("content", "code"),
    [
        ("", "no_samples"),
        ("\n \n", "no_samples"),
        ("a,b,c\n", "no_samples"),
        ("id,label\nx,Oslo\ny,Bern\n", "no_features"),
        ("<!DOCTYPE html><p>1,2</p>", "unsupported_format"),
        (np.random.default_rng(0).bytes(5000), "unsupported_format"),
        (gzip.compress(b"1,2\n" * 500)[:-12], "broken_file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_file_without_table_raises_specific_code(get_read_error, content, code):
    assert get_read_error(content).startswith(code)


def test_readers_import_excludes_format_libraries():
    code = "import sys, loomsc_core.readers; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"pyarrow", "scipy", "h5py", "PIL", "torch", "pandas"}.isdisjoint(loaded)
