"""A request body of known size that is produced in blocks, from any offset."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

BLOCK_BYTES = 2**20


@dataclass(frozen=True, slots=True)
class FileSegment:
    """The first `size` bytes of a file, which is opened only while they are sent."""

    path: Path
    size: int

    def __len__(self) -> int:
        return self.size


type Segment = bytes | memoryview | FileSegment


@dataclass(frozen=True)
class Content:
    """The concatenation of segments, from `offset` on. It can be iterated again for a retry."""

    size: int
    list_segments: Callable[[], Iterable[Segment]]
    on_sent: Callable[[float], None] | None = None
    offset: int = 0

    def __iter__(self) -> Iterator[bytes]:
        sent = self.offset
        for block in _join_small_blocks(self._read_blocks()):
            yield block
            sent += len(block)
            if self.on_sent:
                self.on_sent(sent / self.size)

    def _read_blocks(self) -> Iterator[bytes]:
        position = 0
        for segment in self.list_segments():
            start, position = max(0, self.offset - position), position + len(segment)
            if isinstance(segment, FileSegment):
                yield from _read_file(segment, start)
            else:
                for index in range(start, len(segment), BLOCK_BYTES):
                    yield bytes(segment[index : index + BLOCK_BYTES])


def _read_file(segment: FileSegment, start: int) -> Iterator[bytes]:
    if (remaining := segment.size - start) <= 0:
        return
    with segment.path.open("rb") as file:
        file.seek(start)
        while remaining:
            if not (block := file.read(min(remaining, BLOCK_BYTES))):
                raise OSError(f"{segment.path} was truncated during the upload.")
            remaining -= len(block)
            yield block


def _join_small_blocks(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Avoid one system call for each header and small file of an archive."""
    pending, size = [], 0
    for block in blocks:
        pending.append(block)
        if (size := size + len(block)) >= BLOCK_BYTES:
            yield b"".join(pending)
            pending, size = [], 0
    if size:
        yield b"".join(pending)
