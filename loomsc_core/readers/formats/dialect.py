"""The separator, padding and quoting of delimited text, and its row-by-row parser."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice, pairwise

from loomsc_core.errors import InputError
from loomsc_core.readers.tables.cells import is_number, is_text
from loomsc_core.readers.tables.table import Row

_SEPARATORS = ",;\t| "  # The earlier one wins a tie.
NO_SEPARATOR = "\x1f"  # Stands for the separator of one column of text, which may hold any other.
_MIN_REGULAR_SHARE = 0.8  # Of the lines, which a separator splits into equally many cells.
_MIN_WORD_ROWS = 10  # Fewer phrases may have equally many words by chance.
_MIN_ALIGNED_ROWS = 4
_ALIGNMENT = re.compile(r"\s{2,}|\t")
_MAX_HEAD_LINES, _MAX_HEAD_CHARACTERS = 600, 2**15
_SAMPLE_LINES = 40  # The last lines of the head, which lie below any titles.
_QUOTED = re.compile(r'(?<![^\s,;|])"((?:[^"]|"")*+)"?')


@dataclass
class Dialect:
    """How a file separates and quotes its cells."""

    separator: str
    is_padded: bool  # Spaces beside a separator belong to it, not to the cell.
    is_aligned: bool = False  # Runs of spaces separate cells that hold single spaces.
    gaps: Sequence[range] = ()  # Between aligned columns, if even one space may separate them.
    literal_lines: set[int] = field(default_factory=set)  # Where a quote was read as text.

    @cached_property
    def partly_quoted(self) -> re.Pattern[str]:
        """The pattern of a cell that continues after its closing quote."""
        separator, padding = re.escape(self.separator), "" if self.separator == " " else " *"
        return re.compile(rf'"(?<![^{separator}\n]")(?:[^"\n]++|"")*+"{padding}[^{separator}\s]')

    def normalize_spaces(self, line: str) -> str:
        """Replace the whitespace that aligns the cells of a line by one separator."""
        if not self.is_aligned:
            return _collapse_spaces(line)
        line = line.rstrip()
        padded = line.ljust(self.gaps[-1].stop) if self.gaps else line
        cuts = [padded.find(" ", gap.start, gap.stop) for gap in self.gaps]
        if not (cuts and line) or -1 in cuts:
            return _split_aligned(line)
        return "\t".join(line[i:j].strip() for i, j in pairwise([0, *cuts, len(line)])) + "\n"

    def read_record(self, lines: Iterable[str]) -> list[str]:
        return next(csv.reader(lines, delimiter=self.separator, skipinitialspace=self.is_padded))

    def parse_rows(self, lines: Iterable[str], first_line: int) -> Iterator[Row]:
        """Yield each record with the number of its first line, counted from `first_line`."""
        separator, width = self.separator, None
        lines = map(self.normalize_spaces, lines) if separator == " " or self.is_aligned else lines
        numbered = enumerate(pairwise(chain(lines, [""])), first_line)
        for number, (line, next_line) in numbered:
            text = line.removesuffix("\n")
            cells = raw_cells = text.split(separator) if text.strip(" ") else []
            if '"' in line:
                cells = self.read_record([f"{text}\n"])
                has_row_width = separator == " " or width in (None, len(raw_cells))
                if not cells[-1].endswith("\n"):
                    if len(cells) == len(raw_cells) and self.partly_quoted.search(line):
                        pairs = zip(raw_cells, cells, strict=True)
                        cells = [raw if self.partly_quoted.match(raw) else c for raw, c in pairs]
                elif has_row_width and has_literal_quote(line, next_line, separator):
                    cells = raw_cells
                    self.literal_lines.add(number)
                else:  # If the quote never closes, the sentinel line ends up inside its cell.
                    cells = self.read_record(chain([line], (pair[0] for _, pair in numbered), "\0"))
                    if cells[-1].endswith("\0"):
                        message = f"Line {number:,} opens a quote that never closes."
                        raise InputError("unclosed_quote", f"{message} Close or remove it.")
            width = len(cells) or width
            yield number, list(map(str.strip, cells) if self.is_padded else cells)


def _split_aligned(line: str) -> str:
    return _ALIGNMENT.sub("\t", line.strip()) + "\n"


def _collapse_spaces(line: str) -> str:
    return " ".join(line.split()) + "\n"


def has_literal_quote(line: str, next_line: str, separator: str) -> bool:
    """Whether a line with an unclosed quote is a whole row, as the next line is."""
    cells, next_cells = (text.rstrip("\n").split(separator) for text in (line, next_line))
    if next_line.strip() and (len(cells) != len(next_cells) or '"[' in line):
        return False  # NumPy wraps a long vector over lines that may have equal widths.
    numeric = [position for position, cell in enumerate(cells) if is_number(cell)]
    if not next_line.strip():
        return bool(numeric) and '"' in "".join(cells[: numeric[-1]])
    return 2 * sum(not is_text(next_cells[p].strip('"')) for p in numeric) > len(numeric)


def detect_dialect(lines: Iterator[str]) -> Dialect:
    """Detect the separator and padding of delimited text.

    Parameters
    ----------
    lines : Iterator[str]
        The file's lines, of which only the first are consumed.

    Returns
    -------
    Dialect
        For lines of one column, the separator is a comma for numbers and NO_SEPARATOR for text.
    """
    head, size, is_in_quotes = [], 0, False
    for line, next_line in islice(pairwise(chain(filter(str.strip, lines), [""])), _MAX_HEAD_LINES):
        separators = _SEPARATORS if line.count('"') % 2 and not is_in_quotes else ""
        is_literal = any(has_literal_quote(line, next_line, mark) for mark in separators)
        head.append(line.replace('"', "'") if is_literal else line)
        size, is_in_quotes = size + len(line), is_in_quotes != head[-1].count('"') % 2
        if size > _MAX_HEAD_CHARACTERS and len(head) >= 4:
            break
    # Quoted prose or a quoted vector is one cell, whichever separators it contains.
    text = _QUOTED.sub(lambda match: match[0] if is_number(match[1]) else '"text"', "".join(head))
    head = text.rstrip("\n").split("\n")
    sample = head[-_SAMPLE_LINES:]
    regular = [mark for mark in _SEPARATORS if _is_regular(sample, mark)]
    if regular in ([], [" "]) and len({*_count_cells(sample[len(sample) // 3 :], " ")}) > 1:
        gaps = [] if '"' in text or "\t" in text else _find_gaps(head)
        if gaps or (not regular and _is_regular(list(map(_split_aligned, sample)), "\t")):
            return Dialect("\t", is_padded=False, is_aligned=True, gaps=gaps)
    words = re.split(r"[,;|\s]+", " ".join(sample).strip())
    if 2 * sum(map(is_text, words)) >= len(words) or regular == [" "]:  # Digits are weak evidence.
        mark = _detect_text_separator(head, regular)
    else:
        mark = _detect_separator(sample, excludes_space=bool(regular) and " " not in regular)
    return Dialect(mark, 2 * text.count(f"{mark} ") > text.count(mark) or f'{mark} "' in text)


def _find_gaps(lines: list[str]) -> list[range]:
    """Return the spans that are blank in every line, if the lines are padded to fixed widths."""
    if len(lines) < _MIN_ALIGNED_ROWS or 2 * sum("  " in line for line in lines) < len(lines):
        return []
    width = max(map(len, lines))
    padded = [line.ljust(width) for line in lines]
    profile = "".join(
        "x" if any(map(str.strip, marks)) else " " for marks in zip(*padded, strict=True)
    )
    fields = [slice(*match.span()) for match in re.finditer("x+", profile)]
    columns = [[line[span].strip() for line in padded] for span in fields]
    if any("  " in cell for column in columns for cell in column):
        return []  # A title spans several columns.
    gaps = []
    for (left, right), pair in zip(pairwise(fields), pairwise(columns), strict=True):
        are_words = all(any(map(is_text, column[1:])) for column in pair)
        is_inside_cell = (
            are_words and right.start - left.stop == 1 and not (pair[0][0] and pair[1][0])
        )
        if not is_inside_cell:  # Unlike the space in New York.
            gaps.append(range(left.stop, right.start))
    return gaps


def _count_cells(lines: list[str], separator: str) -> list[int]:
    lines = list(map(_collapse_spaces, lines)) if separator == " " else lines
    return [line.count(separator) + 1 for line in lines]


def _is_regular(lines: list[str], separator: str) -> bool:
    """Whether most lines, or all but the titles, have the same number of cells, and several."""
    counts = _count_cells(lines, separator)
    width, line_count = Counter(counts[len(counts) // 3 :]).most_common(1)[0]
    return width > 1 and line_count >= _MIN_REGULAR_SHARE * (len(counts) - len(counts) // 3)


def _is_space_separated(lines: list[str]) -> bool:
    """Whether lines with equally many words are the rows of a table, and not phrases."""
    rows = [line.split() for line in lines[-_SAMPLE_LINES:]]
    number_count = sum(sum(map(is_number, row)) for row in rows)
    has_header = len(lines[0].split()) > 1
    if any(map(_ALIGNMENT.search, lines)) or 2 * number_count > sum(map(len, rows)):
        return True
    if has_header and 2 * number_count >= len(rows):
        return True
    return (
        len(lines) >= _MIN_WORD_ROWS and len(rows[0]) > 2 and len({*_count_cells(lines, " ")}) == 1
    )


def _detect_text_separator(lines: list[str], regular: list[str]) -> str:
    """Return the separator of lines that are mostly words, given those that split them evenly."""
    sample = lines[-_SAMPLE_LINES:]

    def score_mark(mark: str) -> tuple[int, int, bool, int]:
        # Unlike the comma of "Doe, Jane" or 1,5, a separator is in the header too.
        width, line_count = Counter(_count_cells(lines, mark)).most_common(1)[0]
        return line_count, _score_separator(sample, mark)[0], mark == "\t", width

    if marks := [mark for mark in regular if mark != " "]:
        return marks[0] if len(marks) == 1 else max(marks, key=score_mark)
    if regular and _is_space_separated(lines):
        return " "
    for mark in _SEPARATORS[:-1]:  # A table with ragged rows has short cells, unlike prose.
        has_short_cells = sum(_count_cells(sample, " ")) <= 2 * sum(_count_cells(sample, mark))
        is_in_most_lines = 2 * sum(mark in line for line in sample) > len(sample)
        has_names = mark in lines[0] and len(lines[0].split()) <= 2 * len(lines[0].split(mark))
        if is_in_most_lines and (has_short_cells or has_names):
            return mark
    return NO_SEPARATOR


def _detect_separator(lines: list[str], excludes_space: bool) -> str:
    """Return the separator that puts the most digits into numeric cells of equally long rows."""
    line_counts = {mark: sum(mark in line for line in lines) for mark in _SEPARATORS}
    candidates = [
        mark for mark in _SEPARATORS if line_counts[mark] and not (excludes_space and mark == " ")
    ]
    if len(candidates) <= 1 and candidates != [" "]:
        return next(iter(candidates), ",")
    n_digits, n_text_cells = {}, {}
    for mark in candidates:
        n_digits[mark], n_text_cells[mark] = _score_separator(lines, mark)
    best = max(candidates, key=lambda mark: (n_digits[mark] * (mark != " "), line_counts[mark]))
    # Spaces also split numbers from text such as "Item 12", so they must leave fewer text cells.
    has_more_digits = n_digits.get(" ", 0) > n_digits[best]
    if has_more_digits and (n_text_cells[" "] < n_text_cells[best] or not n_digits[best]):
        return " "
    return best if n_digits[best] or line_counts[best] > len(lines) / 2 else ","


def _score_separator(lines: Iterable[str], separator: str) -> tuple[int, int]:
    """Count the digits in numeric cells of the modal row width, and text cells in data lines."""
    digit_counts: Counter[int] = Counter()
    n_text_cells = 0
    for line in lines:
        text = _collapse_spaces(line) if separator == " " else line
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
        n_text_cells += sum(map(is_text, cells)) if re.search(r"\d", line) else 0
        if len(cells) > 1:
            digit_counts[len(cells)] += len(re.sub(r"\D+", "", "".join(filter(is_number, cells))))
    return max(digit_counts.values(), default=0), n_text_cells
