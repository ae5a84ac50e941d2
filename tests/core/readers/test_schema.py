import pytest

from loomsc_core.errors import InputError
from loomsc_core.readers import ReadOptions


@pytest.mark.parametrize("shape", ["32x24", "32,24", "32 X 24", "(32, 24)", "32×24", [32, 24]])
def test_image_shape_notations_parse_equally(shape):
    assert ReadOptions.parse({"image_shape": shape}).image_shape == (32, 24)


def test_text_options_parse_to_typed_values():
    typed_values = {"columns": "a, b", "ignore_columns": '["x,y"]', "label_column": 0, "key": ""}
    assert ReadOptions.parse(typed_values) == ReadOptions(
        columns=("a", "b"), ignore_columns=("x,y",), label_column="0"
    )


@pytest.mark.parametrize(
    ("name", "value", "code", "hint"),
    [
        ("image_shape", "32", "invalid_option", "32x32"),
        ("image_shape", "0x4", "invalid_option", "32x32"),
        ("missing", "drop", "invalid_option", "mean"),
        ("label_col", "y", "unknown_option", "Did you mean 'label_column'?"),
    ],
)
def test_invalid_option_error_names_field(name, value, code, hint):
    with pytest.raises(InputError) as caught:
        ReadOptions.parse({name: value})
    assert (caught.value.code, caught.value.field) == (code, name)
    assert hint in caught.value.message
