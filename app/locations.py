"""Locations in a bucket or on the file system, compared by whole path segments."""

import os
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Self
from urllib.parse import unquote


@dataclass(frozen=True)
class Location:
    """An absolute `path` in `bucket`, or on the file system if `bucket` is None."""

    bucket: str | None
    path: PurePosixPath

    @classmethod
    def parse(cls, url: str) -> Self:
        """Parse `s3://BUCKET/KEY`, `file:///PATH` or `/PATH`, or raise ValueError.

        Only a file URL is percent-decoded: S3 tools treat the key in an s3 URL as literal text.
        """
        bucket, path = None, url
        if url.startswith("s3://"):
            bucket, _, key = url.removeprefix("s3://").partition("/")
            path = f"/{key}"
        elif url.startswith("file://"):
            path = unquote(url.removeprefix("file://").removeprefix("localhost"))
        if bucket == "" or not path.startswith("/"):
            raise ValueError("must be s3://BUCKET/KEY, file:///PATH or an absolute path")
        if ".." in path.split("/") or any(character < " " for character in path):
            raise ValueError("must not contain '..' segments or control characters")
        return cls(bucket, PurePosixPath("/", path.lstrip("/")))

    @property
    def key(self) -> str:
        """The path without its leading slash."""
        return str(self.path).lstrip("/")

    def contains(self, other: "Location") -> bool:
        """Return whether `other` is this location or lies below it."""
        return self.bucket == other.bucket and other.path.is_relative_to(self.path)

    def resolve_links(self) -> "Location":
        """Return the location with its symbolic links resolved. It need not exist."""
        return self if self.bucket else Location(None, PurePosixPath(os.path.realpath(self.path)))
