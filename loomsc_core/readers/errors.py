"""Constructors of the errors that several formats raise."""

from collections.abc import Iterable, Sequence

from loomsc_core.errors import InputError, suggestion
from loomsc_core.readers.messages import format_cell, format_list, format_value, format_values


def make_no_samples_error() -> InputError:
    return InputError("no_samples", "The file holds no samples. Check that it was saved whole.")


def make_pickle_error() -> InputError:
    return InputError(
        "pickle_refused",
        "The file holds pickled Python objects, which are never loaded, since loading can run "
        "code. Save the numbers with numpy.save(path, numpy.asarray(X, dtype='float32')).",
    )


def make_format_error(description: str) -> InputError:
    return InputError("unsupported_format", f"The file is {description}.")


def make_key_error(key: str, keys: Sequence[str], content: str | None = None) -> InputError:
    message = f"The file holds no {format_value(key)}.{suggestion(key, keys)}"
    return InputError("unknown_key", f"{message} It holds {content or format_values(keys)}.", "key")


def make_ambiguity_error(noun: str, candidates: Iterable[str], option: str = "key") -> InputError:
    message = f"The file holds several {noun}: {format_list(candidates, 20)}."
    return InputError("ambiguous_array", f"{message} Select one with {option}.", option)


def make_vector_error(noun: str, number: int, name: str, length: int, expected: int) -> InputError:
    return InputError(
        "ragged_row",
        f"{format_cell(noun, number, name)} holds {length:,} values where the first vector holds "
        f"{expected:,}. Give every vector the same length.",
    )
