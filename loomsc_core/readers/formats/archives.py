"""Zip files, tar files and directories. Members are never extracted under their own names."""

import io
import os
import re
import tarfile
from functools import partial
from itertools import filterfalse
from pathlib import Path, PurePosixPath
from typing import IO
from zipfile import ZipFile

from loomsc_core.errors import InputError
from loomsc_core.readers.context import ReadContext
from loomsc_core.readers.dataset import Dataset
from loomsc_core.readers.decoding import decode_names
from loomsc_core.readers.errors import (
    make_ambiguity_error,
    make_format_error,
    make_no_samples_error,
    make_pickle_error,
)
from loomsc_core.readers.formats.members import DATA_SUFFIXES, IMAGE_SUFFIXES, Member
from loomsc_core.readers.formats.registry import ARCHIVE_FORMATS, import_predicate, import_reader
from loomsc_core.readers.messages import format_value

_ENCRYPTED_FLAG, _UTF8_FLAG = 0x1, 0x800
_IGNORED_PATH = re.compile(r"(^|/)(__MACOSX/|\.|(Thumbs\.db|desktop\.ini)$)", re.IGNORECASE)


class _TarStream(tarfile.ExFileObject):
    def fileno(self) -> int:
        # The inherited method raises AttributeError, which Pillow does not handle.
        raise io.UnsupportedOperation("fileno")


def _open_binary(path: Path) -> IO[bytes]:
    return path.open("rb")


def _normalize_path(name: str) -> str:
    path = PurePosixPath(name.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts:
        message = f"The archive's member {format_value(name)} points outside the archive."
        raise InputError("unsafe_path", f"{message} Create the archive with relative paths.")
    return str(path)


def read_zip(context: ReadContext) -> Dataset | None:
    """Read a zip file, or extract its data file to `context.path` and return None."""
    with ZipFile(context.path) as archive:
        infos = archive.infolist()
        context.check_member_count(len(infos))
        context.check_decoded_size(sum(info.file_size for info in infos))
        if any(info.flag_bits & _ENCRYPTED_FLAG for info in infos):
            raise make_format_error("a zip protected by a password. Create it without one")
        members = []
        for info in infos:
            if not (info.is_dir() or _IGNORED_PATH.search(name := _normalize_path(info.filename))):
                is_unicode = info.flag_bits & _UTF8_FLAG or info.filename != info.orig_filename
                raw_name = None if is_unicode else info.filename.encode("cp437")
                members.append(Member(name, partial(archive.open, info), raw_name))
        return _read_members(context, members)


def read_tar(context: ReadContext) -> Dataset | None:
    """Read a tar file, or extract its data file to `context.path` and return None."""
    with context.path.open("rb") as file, tarfile.TarFile(fileobj=file, encoding="utf-8") as tar:
        members, links, n_bytes = [], [], 0
        for n_members, info in enumerate(tar, 1):
            n_bytes += info.size
            context.check_member_count(n_members)
            context.check_decoded_size(n_bytes)
            raw_name = info.name.encode(errors="surrogateescape")
            name = _normalize_path(raw_name.decode(errors="replace"))
            if info.isdir() or _IGNORED_PATH.search(name):
                continue
            if info.isfile():
                members.append(Member(name, partial(_TarStream, tar, info), raw_name))
            else:
                links.append(name)
        file.seek(tar.offset)
        if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError  # tarfile treats a truncated or corrupt header as the end.
        context.warn("files_skipped", "Links were skipped: {}.", map(format_value, links))
        return _read_members(context, members)


def read_directory(context: ReadContext) -> Dataset | None:
    """Read a directory as an archive of its files, which are sorted by path."""

    def raise_error(error: OSError) -> None:
        raise error  # By default, the walk skips a directory that it cannot list.

    members, links, context.file_size = [], [], 1
    for directory, subdirectories, filenames in context.path.walk(on_error=raise_error):
        prefix = directory.relative_to(context.path)
        subdirectories[:] = [d for d in subdirectories if not _IGNORED_PATH.search(f"{d}/")]
        for filename in filterfalse(_IGNORED_PATH.search, filenames):
            raw_name, path = os.fsencode((prefix / filename).as_posix()), directory / filename
            name = raw_name.decode(errors="replace")
            if not path.is_file():  # A link to a directory, a broken link or a special file.
                links.append(name)
                continue
            members.append(Member(name, partial(_open_binary, path), raw_name))
            context.file_size += path.stat().st_size
            context.check_member_count(len(members))
    context.warn("files_skipped", "Links were skipped: {}.", map(format_value, sorted(links)))
    return _read_members(context, sorted(members, key=lambda member: member.name))


def _decode_member_names(context: ReadContext, members: list[Member]) -> None:
    legacy_encoding = "cp437" if context.reading.format == "zip" else "cp1252"
    names = decode_names(context, [member.raw_name or b"" for member in members], legacy_encoding)
    for member, name in zip(members, names, strict=True):
        member.name = _normalize_path(name)


def _read_members(context: ReadContext, members: list[Member]) -> Dataset | None:
    """Read the samples of an archive, or extract its only data file and return None."""
    if not (paths := {member.name for member in members}):
        raise make_no_samples_error()
    for name, (matches, target) in ARCHIVE_FORMATS.items():
        if matches(context.reading.format, paths):
            context.reading.format = name
            return import_reader(target)(context, members)
    if paths & {"[Content_Types].xml", "META-INF/manifest.xml"}:
        raise make_format_error("an office document other than xlsx. Save it as xlsx or CSV")
    if context.reading.format == "zip" and any(path.endswith("/data.pkl") for path in paths):
        raise make_pickle_error()  # As torch.save writes.
    key = context.options.key
    files = [member for member in members if member.suffix in DATA_SUFFIXES]
    selected = [file for file in files if key in (file.name, file.name.rpartition("/")[2])]
    n_images = sum(member.suffix in IMAGE_SUFFIXES for member in members)
    max_illustrations = 0 if context.reference_layout else 1  # Images that accompany a data file.
    if selected:
        context.override_option("key", None)
    elif import_predicate("documents:has_documents")(context, members):
        _decode_member_names(context, [member for member in members if member.raw_name])
        return import_reader("documents:read_documents")(context, members)
    elif not files or n_images > max_illustrations:
        if not context.options.id_column:
            _decode_member_names(context, [member for member in members if member.raw_name])
        return import_reader("images:read_images")(context, members)
    files = selected or [file for file in files if "readme" not in file.name.lower()] or files
    if len(files) > 1:
        raise make_ambiguity_error("data files", (format_value(file.name) for file in files))
    if context.reading.format != "directory":
        context.reading.compression = context.reading.format
    with files[0].open() as stream:
        context.path, context.filename = context.extract_stream(stream), files[0].name
    return None
