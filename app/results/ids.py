"""Random access to the sample ids in a stored JSON list, with bounded memory."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import orjson

type Ids = list[str] | list[int]

_BLOCK_BYTES = 2**16  # One lookup parses about this much; the index has one entry per block.
_CACHED_INDEX_COUNT = 64


def parse_integer_id(text: str) -> int | None:
    """Return the integer that `text` spells, or None."""
    return int(text) if re.fullmatch(r"-?[0-9]{1,18}", text) else None


@dataclass(frozen=True)
class _BlockIndex:
    """Block i lies between the delimiters at `offsets[i]` and `offsets[i + 1]`."""

    first_rows: list[int]
    offsets: list[int]

    def find_block(self, row: int) -> int:
        return bisect_right(self.first_rows, row) - 1


@dataclass(frozen=True)
class IdFile:
    """An immutable file that holds a JSON list of `row_count` strings or integers."""

    path: Path
    row_count: int

    def has_strings(self) -> bool:
        """Return whether the ids are strings rather than integers."""
        with self.path.open("rb") as file:
            return file.read(2) == b'["'

    def read_range(self, rows: range) -> Ids:
        """Return the ids of consecutive rows."""
        ids: list[Any] = []
        if len(rows) == self.row_count:  # A whole download needs no index.
            ids = orjson.loads(self.path.read_bytes())
        elif rows:
            for first_row, block in self.iterate_blocks(rows.start):
                ids += block[max(0, rows.start - first_row) : rows.stop - first_row]
                if len(ids) == len(rows):
                    break
        return ids

    def read_rows(self, rows: Sequence[int]) -> list[Any]:
        """Return the ids of arbitrary rows, in the order of `rows`."""
        if not all(0 <= row < self.row_count for row in rows):
            raise IndexError(f"rows must be in range({self.row_count}).")
        index = _build_index(self.path)
        id_by_row: dict[int, Any] = {}
        for block_number, block_rows in groupby(sorted(rows), index.find_block):
            block, first_row = self._read_block(index, block_number), index.first_rows[block_number]
            id_by_row |= {row: block[row - first_row] for row in block_rows}
        return [id_by_row[row] for row in rows]

    def find_rows(self, sample_id: str) -> list[int]:
        """Return the rows whose id, as text, is `sample_id`."""
        value = sample_id if self.has_strings() else parse_integer_id(sample_id)
        return [
            first_row + offset
            for first_row, block in self.iterate_blocks()
            if value in block
            for offset, candidate in enumerate(block)
            if candidate == value
        ]

    def iterate_blocks(self, start_row: int = 0) -> Iterator[tuple[int, Ids]]:
        """Yield each block's first row and ids, from the block that holds `start_row`."""
        index = _build_index(self.path)
        for block_number in range(index.find_block(start_row), len(index.first_rows)):
            yield index.first_rows[block_number], self._read_block(index, block_number)

    def _read_block(self, index: _BlockIndex, block_number: int) -> Ids:
        start, stop = index.offsets[block_number : block_number + 2]
        with self.path.open("rb") as file:
            file.seek(start + 1)
            ids: Ids = orjson.loads(b"[%b]" % file.read(stop - start - 1))
        return ids


@lru_cache(maxsize=_CACHED_INDEX_COUNT)
def _build_index(path: Path) -> _BlockIndex:
    """Scan the file once for commas outside strings, and record the last one of each chunk."""
    first_rows, offsets = [0], [0]
    chunk_offset = quote_count = 0
    with path.open("rb") as file:
        while chunk := file.read(_BLOCK_BYTES):
            # Mask escape sequences, keeping their length, so that every quote left is a delimiter.
            chunk = chunk.replace(b"\\\\", b"__")
            if chunk.endswith(b"\\"):
                chunk += file.read(1)
            codes = np.frombuffer(chunk.replace(b'\\"', b"__"), np.uint8)
            quotes, commas = (np.flatnonzero(codes == code) for code in b'",')
            separators = commas[(quote_count + np.searchsorted(quotes, commas)) % 2 == 0]
            if separators.size:
                first_rows.append(first_rows[-1] + separators.size)
                offsets.append(chunk_offset + int(separators[-1]))
            chunk_offset += len(chunk)
            quote_count += quotes.size
    return _BlockIndex(first_rows, [*offsets, chunk_offset - 1])
