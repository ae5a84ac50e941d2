def test_ambiguous_comma_raises_ambiguous_number(read_dataset, get_read_error):
    content = "a\tb\n1,234\t5\n7,250\t6\n"
    assert get_read_error(content).startswith("ambiguous_number")
    assert read_dataset(content, decimal=",").samples[0, 0] == 1.234
    assert read_dataset(content, decimal=".").samples[0, 0] == 1234


def test_ambiguous_point_with_semicolons_requires_decimal(read_dataset, get_read_error):
    content = "a;b\n1.234;5\n987;12.500\n"
    assert "'1.234'" in get_read_error(content)
    assert read_dataset(content, decimal=",").samples.tolist() == [[1234, 5], [987, 12500]]


def test_points_among_short_integers_raise_ambiguous_number(read_dataset, get_read_error):
    assert get_read_error("1.234\t5\n" * 5 + "987\t6\n").startswith("ambiguous_number")
    assert read_dataset("1.234\t5\n" * 5 + "987.000\t6\n").samples[0, 0] == 1.234


def test_booleans_convert_to_numbers(read_dataset):
    assert read_dataset("a,b\n1.5,True\n2.5,False\n").samples.values.tolist() == [
        [1.5, 1],
        [2.5, 0],
    ]
