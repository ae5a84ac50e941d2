from numpy.testing import assert_array_equal

from tests.core.readers.builders import make_xlsx, to_rows


def test_multiple_sheets_require_key(read_dataset, get_read_error, frame, values):
    workbook = make_xlsx(spring=to_rows(frame), autumn=to_rows(-frame))
    assert "'spring' (31×3), 'autumn' (31×3)" in get_read_error(workbook)
    assert_array_equal(read_dataset(workbook, key="Autumn").samples, -values)
    assert get_read_error(workbook, key="winter").startswith("unknown_key")
