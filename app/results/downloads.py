"""The file names of downloads."""

import re
import unicodedata
from pathlib import PurePosixPath
from urllib.parse import quote

from app.db.models import Task

_MAX_STEM_LENGTH = 50  # With 4 bytes per character, a name stays within 255 bytes.
_ID_LENGTH = 8  # The end of an id is random.


def build_attachment_header(task: Task, suffix: str) -> dict[str, str]:
    """Return the Content-Disposition (RFC 6266) of a file such as customers-8e1a7c55-labels.csv.

    Parameters
    ----------
    task : Task
        Its name, or else its file's, and the end of its id start the file name.
    suffix : str
        The rest of the file name, in ASCII.
    """
    title = task.name or PurePosixPath(task.filename or "").stem
    ascii_title = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode()

    def build_name(text: str) -> str:
        # Combining marks are part of words in many scripts, but do not match \w.
        kept = (x if unicodedata.category(x)[0] in "LMN" or x == "_" else " " for x in text)
        stem = re.sub(" +", "-", "".join(kept).strip()[:_MAX_STEM_LENGTH].strip()) or task.kind
        return f"{stem}-{task.id[-_ID_LENGTH:]}-{suffix}"

    name, ascii_name = build_name(title), build_name(ascii_title)
    extended = "" if name == ascii_name else f"; filename*=UTF-8''{quote(name)}"
    return {"Content-Disposition": f'attachment; filename="{ascii_name}"{extended}'}
