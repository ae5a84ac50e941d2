"""Text encodings: the `encoding` option, a byte-order mark, UTF-8, or Western European text."""

import codecs
import re
from collections.abc import Callable, Iterable
from itertools import filterfalse, islice

from loomsc_core.errors import InputError
from loomsc_core.readers.context import ReadContext
from loomsc_core.readers.messages import format_value

_BYTE_ORDER_MARKS = {  # UTF-32 precedes UTF-16, whose little-endian mark is a prefix of its own.
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
    "utf-8": (codecs.BOM_UTF8,),
}
# Statistical detectors misjudge tables, which have few words. Other encodings, decoded as cp1252,
# give character sequences that Western European words do not have.
_NON_ASCII_WORD = re.compile(r"(?<![A-Za-z])[A-Za-z]*+[^\0-\x7f][^\0-@\[-`{-\x7f]*")
_PUNCTUATION = re.compile("[\xa0«»“”„‘’–—…€]")
_IMPLAUSIBLE = re.compile(
    r"[^\0-\x7f]{3}|(?<![A-Za-z])[^\0-\x7f]{2}(?![A-Za-z])|[ƒ‚†‡ˆ‹›˜¤¦¨¬¯¸¶Ÿ\u0370-\u03ff\u2200-\u25ff]"
    r"|[¹³¼½¾£¥§][^\0-\x7f]|[a-z][¹³¼¾±¿][a-z]"
)
_MISREAD_UTF8 = re.compile("[ÂÃÄÅâ](?:(?<!â)[\xa1-\xbfŸ]|(?<=â)€)")
_MAX_IMPLAUSIBLE_FRACTION = 0.1  # Of distinct non-ASCII words; allows for rare symbols.
_MAX_SAMPLED_WORDS = 10_000


def resolve_encoding(
    context: ReadContext, read_blocks: Callable[[], Iterable[bytes]], legacy: str = "cp1252"
) -> str:
    """Return the encoding that decodes all of a byte stream.

    A byte-order mark or the `encoding` option decides. Otherwise the candidates are UTF-8, the
    reference layout's encoding and `legacy`, in that order.

    Parameters
    ----------
    context : ReadContext
        The file, options and limits. Receives the reading and warnings.
    read_blocks : Callable[[], Iterable[bytes]]
        Returns the stream's blocks from its start, on every call.
    legacy : str
        The encoding of Western European text that is not UTF-8.

    Returns
    -------
    str
        A codec name.

    Raises
    ------
    InputError
        If the stream is invalid in its declared encoding, or its encoding is uncertain.
    """
    declared = find_byte_order_mark(next(iter(read_blocks()), b"")) or context.options.encoding
    candidates = [declared] if declared else ["utf-8", context.get_reference("encoding")]
    errors = []
    for encoding in filter(None, candidates):
        if not (error := _locate_invalid_byte(read_blocks(), encoding)):
            return encoding
        errors.append(f"{error} is not valid {encoding}")
    if not declared and (word := _find_western_word(read_blocks(), legacy)):
        message = f"Text that is not UTF-8 was decoded as {legacy}, as in {format_value(word)}."
        context.warn("encoding_guessed", f"{message} If that is wrong, pass encoding.")
        return legacy
    raise InputError(
        "unknown_encoding",
        f"The text cannot be decoded with certainty: {errors[0]}. Save it as UTF-8, or pass "
        "encoding, as in encoding=shift_jis, gbk, cp1251 or cp1252.",
        "encoding",
    )


def find_byte_order_mark(prefix: bytes) -> str | None:
    """Return the encoding whose byte-order mark starts `prefix`, if any."""
    return next((name for name, bom in _BYTE_ORDER_MARKS.items() if prefix.startswith(bom)), None)


def decode_names(context: ReadContext, names: list[bytes], legacy: str = "cp1252") -> list[str]:
    """Decode the names that a binary format stores as bytes, all with one encoding."""
    text = b"\n".join(names)
    encoding = resolve_encoding(context, lambda: [text], legacy)
    return [name.decode(encoding) for name in names]


def _locate_invalid_byte(blocks: Iterable[bytes], encoding: str) -> str | None:
    line_number = 1
    try:
        for text in codecs.iterdecode(blocks, encoding):
            line_number += text.count("\n")
    except UnicodeDecodeError as error:
        line_number += error.object[: error.start].decode(error.encoding, "ignore").count("\n")
        return f"byte 0x{error.object[error.start]:02X} in line {line_number:,}"
    except UnicodeError:  # Before Python 3.13, for UTF-16 without a byte-order mark.
        return "line 1"
    return None


def _find_western_word(blocks: Iterable[bytes], encoding: str) -> str | None:
    """Return the first non-ASCII word, or None if the text is implausible in `encoding`."""
    sample: list[str] = []
    try:
        for text in filterfalse(str.isascii, codecs.iterdecode(blocks, encoding)):
            if _MISREAD_UTF8.search(text):
                return None
            if len(sample) < _MAX_SAMPLED_WORDS:
                lines = islice(filterfalse(str.isascii, text.split("\n")), _MAX_SAMPLED_WORDS)
                sample += _NON_ASCII_WORD.findall("\n".join(lines))
    except UnicodeDecodeError:
        return None
    words = set(sample)
    n_implausible = sum(bool(_IMPLAUSIBLE.search(_PUNCTUATION.sub(" ", word))) for word in words)
    return sample[0] if n_implausible <= _MAX_IMPLAUSIBLE_FRACTION * len(words) else None
