"""Excel workbooks."""

import re
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import islice
from zipfile import ZipFile

from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetVisibleEnum

from loomsc_core.readers.assembly import assemble_table
from loomsc_core.readers.context import ReadContext
from loomsc_core.readers.dataset import Dataset
from loomsc_core.readers.errors import make_ambiguity_error, make_key_error, make_no_samples_error
from loomsc_core.readers.formats.members import Member
from loomsc_core.readers.messages import format_array
from loomsc_core.readers.tables.cells import Cell, is_number
from loomsc_core.readers.tables.grid import make_grid_table
from loomsc_core.readers.tables.names import normalize_name
from loomsc_core.readers.tables.rows import drop_blanks
from loomsc_core.readers.tables.table import Row

_BYTES_PER_CELL = 32
_MIN_TEXT_ROWS = 50  # A shorter table of text is likely to describe the columns of another sheet.
_FILLED_CELL = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]{1,9})([0-9]{1,12})["'][^<>/]*>""")


def read_xlsx(context: ReadContext, members: list[Member]) -> Dataset:
    """Read one sheet of an xlsx workbook as a table."""
    with ZipFile(context.path) as archive:  # calamine also reads the members that are ignored.
        context.check_memory_limit(sum(info.file_size for info in archive.infolist()))
        n_cells = sum(_count_sheet_cells(archive, name) for name in archive.namelist())
    context.check_memory_limit(_BYTES_PER_CELL * n_cells)
    with context.path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
        sheet = _select_sheet(context, workbook)
        context.reading.key = sheet.name
        return assemble_table(context, make_grid_table(context, _iter_rows(sheet), "row"))


def _count_sheet_cells(archive: ZipFile, name: str) -> int:
    """Return the area of a sheet's bounding box, which calamine allocates in full."""
    height = width = 0
    overlap = b""
    with archive.open(name) as stream:
        while block := stream.read(2**20):
            if matches := _FILLED_CELL.findall(overlap + block):
                letters, digits = {cell[0] for cell in matches}, {cell[1] for cell in matches}
                columns = (reduce(lambda n, c: 26 * n + c % 32, column, 0) for column in letters)
                height, width = max(height, *map(int, digits)), max(width, *columns)
            overlap = block[-256:]
    return height * width


def _iter_rows(sheet: CalamineSheet) -> Iterator[Row]:
    if sheet.start is not None:
        rows: Iterator[Sequence[Cell]] = sheet.iter_rows(preserve_errors=True)
        for number, cells in enumerate(rows, 1):
            yield number, [cell.value if type(cell) is CellError else cell for cell in cells]


def _select_sheet(context: ReadContext, workbook: CalamineWorkbook) -> CalamineSheet:
    """Return the sheet named by `key`, or the only visible one with a table."""
    load_sheet = partial(workbook.get_sheet_by_name, load_merged_cells=False)
    key = context.get_option("key")
    for name in workbook.sheet_names:
        if key and normalize_name(name) == normalize_name(key):
            return load_sheet(name)
    if context.options.key:
        raise make_key_error(key, workbook.sheet_names)
    visible = [m.name for m in workbook.sheets_metadata if m.visible == SheetVisibleEnum.Visible]
    sheets = [sheet for sheet in map(load_sheet, visible) if sheet.start is not None]
    if len(sheets) > 1:
        tables = [sheet for sheet in sheets if _has_table(sheet)]
        sheets = tables or sheets
    if not sheets:
        raise make_no_samples_error()
    if len(sheets) > 1:
        candidates = (format_array(sheet.name, (sheet.height, sheet.width)) for sheet in sheets)
        raise make_ambiguity_error("sheets of data", candidates)
    return sheets[0]


def _has_table(sheet: CalamineSheet) -> bool:
    """Whether a sheet has rows of numbers, or more rows of several cells than notes have."""
    rows = [drop_blanks(cells) for _, cells in islice(_iter_rows(sheet), 100)]
    has_numbers = sum(sum(map(is_number, cells)) > 1 for cells in rows) > 1
    return has_numbers or sum(len(cells) > 2 for cells in rows) >= _MIN_TEXT_ROWS
