"""Read a set of text files as samples of one text column."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

from loomsc_core.errors import InputError
from loomsc_core.readers.assembly import assemble_table
from loomsc_core.readers.context import ReadContext, is_disabled
from loomsc_core.readers.dataset import Dataset
from loomsc_core.readers.decoding import find_byte_order_mark, resolve_encoding
from loomsc_core.readers.formats import prose
from loomsc_core.readers.formats.lines import TEXT_COLUMN, get_text_column
from loomsc_core.readers.formats.members import (
    DATA_SUFFIXES,
    IMAGE_SUFFIXES,
    Member,
    get_directory_labels,
)
from loomsc_core.readers.messages import format_value
from loomsc_core.readers.tables.cells import Cell
from loomsc_core.readers.tables.table import Batch, Columns, Row, Selection, Table, convert_rows

_SUFFIXES = {"", ".txt", ".text", ".md", ".markdown", ".mdx", ".rst", ".adoc", ".org", ".tex"}
_SUFFIXES |= {".eml"}
_METADATA_STEMS = {"readme", "license", "licence", "copying"}  # At the top, they describe the rest.
_MIN_DOCUMENT_RATIO = 10  # Documents for each table or image; fewer are notes about those.
_SAMPLED_MEMBERS, _SAMPLED_BYTES = 20, 4096
_BATCH_CHARACTERS = 2**24
_PATH_COLUMN, _LABEL_COLUMN = "path", "label"


def _list_documents(members: list[Member]) -> list[Member]:
    top_depth = min(member.name.count("/") for member in members)

    def is_document(member: Member) -> bool:
        stem = member.name.rpartition("/")[2].partition(".")[0].lower()
        is_metadata = stem in _METADATA_STEMS and member.name.count("/") == top_depth
        return not is_metadata and (member.suffix in _SUFFIXES or member.suffix[1:].isdecimal())

    return list(filter(is_document, members))


def _is_binary(content: bytes) -> bool:
    return b"\0" in content[:_SAMPLED_BYTES] and not find_byte_order_mark(content)


def _holds_data(member: Member) -> bool:
    with member.open() as stream:
        content = stream.read(_SAMPLED_BYTES)
    text = content.decode(find_byte_order_mark(content) or "utf-8", "replace")
    return _is_binary(content) or prose.is_numeric([text])


def has_documents(context: ReadContext, members: list[Member]) -> bool:
    """Whether an archive's samples are its text files, and not its images or one data file."""
    documents = _list_documents(members)
    if layout := context.reference_layout:
        if not get_text_column(context):
            return False
        min_count = 1 if layout.id_column == _PATH_COLUMN else 2
    else:
        min_count = 2
    sample = documents[:_SAMPLED_MEMBERS]
    n_data = sum(map(_holds_data, sample))
    if len(documents) < min_count or (not layout and 2 * n_data >= len(sample)):
        return False
    suffixes = [member.suffix for member in members if member.suffix not in _SUFFIXES]
    n_data += sum(suffix in DATA_SUFFIXES for suffix in suffixes)
    n_images = sum(suffix in IMAGE_SUFFIXES for suffix in suffixes)
    has_few_images = 2 * n_images <= len(documents)  # Photographs may each have a caption.
    return has_few_images and len(documents) >= _MIN_DOCUMENT_RATIO * n_data


def read_documents(context: ReadContext, members: list[Member]) -> Dataset:
    """Read each text file as one sample.

    Parameters
    ----------
    context : ReadContext
        The file, options and limits. Receives the reading and warnings.
    members : list[Member]
        The files. Those that are empty or not text are skipped with a warning.

    Returns
    -------
    Dataset
        A `TypedTable` with one text column. Paths are the ids, and directories the labels.
    """
    reason = "the archive holds documents"
    context.reject_options("columns", "ignore_columns", "key", "transpose", reason=reason)
    documents = _list_documents(members)
    labels = get_directory_labels([member.name for member in documents])
    annotations = {"id_column": _PATH_COLUMN, "label_column": _LABEL_COLUMN if labels else None}
    for option, column in annotations.items():
        if not is_disabled(getattr(context.options, option)):
            context.reject_options(option, reason="for an archive it can only be none")
            context.override_option(option, column)
    text_column = get_text_column(context) or TEXT_COLUMN
    context.override_option("columns", (text_column,))
    context.override_option("column_types", {text_column: "text"})
    skipped = set(members).difference(documents)

    def iter_rows() -> Iterator[Row]:
        for index, member in enumerate(documents):
            if not (text := _read_document(context, member)).strip():
                skipped.add(member)
                continue
            label: list[Cell] = [labels[index]] if labels else []
            yield index + 1, [text, member.name, *label]

    column_names = [text_column, _PATH_COLUMN, *([_LABEL_COLUMN] if labels else [])]
    columns = Columns(column_names, ["text"] * len(column_names), lambda _: ())
    table = Table(columns, "document", partial(_iter_batches, context, iter_rows()))
    dataset = assemble_table(context, table)
    skipped_names = (format_value(member.name) for member in members if member in skipped)
    context.warn("files_skipped", "Skipped, as empty or not text: {}.", skipped_names)
    return dataset


def _iter_batches(
    context: ReadContext, rows: Iterator[Row], selection: Selection
) -> Iterator[Batch]:
    """Bound each batch by its characters, since a document may be a book."""
    for first in rows:
        batch, n_characters = [], 0
        for row in chain([first], rows):
            batch.append(row)
            if (n_characters := n_characters + len(str(row[1][0]))) > _BATCH_CHARACTERS:
                break
        yield convert_rows(context, batch, selection)


def _read_document(context: ReadContext, member: Member) -> str:
    """Return a file's text with Unix line endings, or an empty string if it is binary."""
    with member.open() as stream:
        content = b""
        while block := stream.read(max(_BATCH_CHARACTERS, len(content))):
            content += block
            context.check_memory_limit(len(content))
    if _is_binary(content) and not context.options.encoding:
        return ""
    # Files differ in their encoding, and one warning stands for all.
    has_warning = any(warning.code == "encoding_guessed" for warning in context.warnings)
    document_context = replace(context, warnings=[]) if has_warning else context
    try:
        encoding = resolve_encoding(document_context, lambda: [content])
    except InputError as error:
        message = f"In {format_value(member.name)}: {error}"
        raise InputError(error.code, message, "encoding") from error
    return content.decode(encoding).removeprefix("\ufeff").replace("\r\n", "\n")
