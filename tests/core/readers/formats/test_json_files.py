import json

import pytest
from numpy.testing import assert_array_equal


@pytest.mark.parametrize(
    "form",
    [
        json.dumps,
        lambda to_rows: "\n".join(map(json.dumps, to_rows)),
        lambda to_rows: json.dumps({"data": to_rows, "names": ["a", "b", "c"]}),
        lambda to_rows: json.dumps({f"word{i}": row for i, row in enumerate(to_rows)}),
        lambda to_rows: json.dumps({"data": [{"embedding": row, "tokens": 3} for row in to_rows]}),
    ],
)
def test_json_array_layouts_give_equal_samples(read_dataset, values, form):
    assert_array_equal(read_dataset(form(values.tolist())).samples, values)


@pytest.mark.parametrize("wrap", [list, lambda texts: {"samples": texts}])
def test_list_of_strings_is_a_text_column(read_dataset, read_layout, wrap):
    content = json.dumps(wrap(["Late again", "Broken"]))
    assert read_dataset(content).samples.dictionaries["text"].tolist() == ["Broken", "Late again"]
    like = read_layout('[{"review": "It came two weeks late"}, {"review": "It broke on day one"}]')
    assert read_dataset(content, like=like).samples.columns == tuple(like.column_schemas)
