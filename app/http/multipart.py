"""A streaming parser for multipart/form-data with one file."""

from typing import BinaryIO

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from app.errors import ServiceError
from app.http.json_bodies import MAX_FIELD_BYTES

MAX_FIELD_COUNT = 1000


class MultipartForm:
    """Writes the part named `file` to disk, and collects the other parts as fields.

    Starlette's parser would spool the file to the system's temporary directory.

    Parameters
    ----------
    boundary : bytes | None
        The boundary from the Content-Type header.
    file : BinaryIO
        The destination of the uploaded file.
    """

    def __init__(self, boundary: bytes | None, file: BinaryIO) -> None:
        self.has_file = False
        self.filename: str | None = None
        self._file = file
        self._parts: list[tuple[str, bytearray]] = []
        self._headers = bytearray()
        self._value: bytearray | None = None  # None during the file part.
        self._form_bytes = 0
        self._is_complete = False
        if not boundary or len(boundary) > 200:
            raise _make_malformed_error("its Content-Type has no valid boundary")
        self._parser = MultipartParser(
            boundary,
            {
                "on_header_field": self._handle_header,
                "on_header_value": self._handle_header,
                "on_header_end": lambda: self._append(self._headers, b"\n"),
                "on_headers_finished": self._begin_part,
                "on_part_data": self._handle_data,
                "on_end": self._mark_complete,
            },
        )

    def write(self, data: bytes) -> None:
        """Parse the next chunk of the body."""
        try:
            self._parser.write(data)
        except FormParserError as error:
            raise _make_malformed_error("its parts do not follow the format") from error

    def finish(self) -> list[tuple[str, str]]:
        """Return the fields. Raise if the body is truncated, as the file would be incomplete."""
        if not self._is_complete:
            raise _make_malformed_error("it ends before its closing boundary")
        return [(name, value.decode(errors="replace")) for name, value in self._parts]

    def _begin_part(self) -> None:
        prefix = b"content-disposition"
        lines = [bytes(line) for line in self._headers.split(b"\n")]
        self._headers.clear()
        disposition = next((line for line in lines if line.lower().startswith(prefix)), b"")
        _, options = parse_options_header(disposition[len(prefix) :])
        name = options.get(b"name", b"").decode(errors="replace")
        filename = options.get(b"filename", b"").decode(errors="replace")
        if name == "file" and not self.has_file:
            self.has_file, self.filename, self._value = True, filename, None
        elif name == "file" or filename:
            message = "Send one file, in the field 'file'. Put several images into a zip."
            raise ServiceError("invalid_request", message, name[:60])
        elif len(self._parts) == MAX_FIELD_COUNT:
            raise _make_malformed_error(f"it has more than {MAX_FIELD_COUNT} fields")
        else:
            self._value = bytearray()
            self._parts.append((name, self._value))

    def _handle_header(self, data: bytes, start: int, end: int) -> None:
        self._append(self._headers, data[start:end])

    def _handle_data(self, data: bytes, start: int, end: int) -> None:
        if self._value is None:
            self._file.write(memoryview(data)[start:end])
        else:
            self._append(self._value, data[start:end])

    def _append(self, buffer: bytearray, data: bytes) -> None:
        self._form_bytes += len(data)
        if self._form_bytes > MAX_FIELD_BYTES:
            message = f"The form's fields, excluding 'file', exceed {MAX_FIELD_BYTES:,} bytes."
            raise ServiceError("request_too_large", message)
        buffer.extend(data)

    def _mark_complete(self) -> None:
        self._is_complete = True


def _make_malformed_error(reason: str) -> ServiceError:
    return ServiceError("bad_request", f"The multipart body cannot be read: {reason}.")
