"""`.vbd-manifest.json`: the SHA-256 of each result file that vbd wrote to an output directory."""

import hashlib
import json
from collections.abc import Iterable
from typing import Annotated, Self

from pydantic import BaseModel, StringConstraints
from upath import UPath

from vbd.errors import check_format_version
from vbd.io.files import map_concurrently, write_file
from vbd.io.paths import is_local

MANIFEST_FILENAME = ".vbd-manifest.json"
_FORMAT_VERSION = 1
_RelativePath = Annotated[str, StringConstraints(pattern=r"^([^/.][^/]*/)*[^/]+$")]


class Manifest(BaseModel):
    """The digests of the files in an output directory.

    `digests` maps each relative path to its digest after the last finished replacement. The other fields describe
    unfinished replacements: `pending_digests` has the content that they may have written to a path, and `backups` maps
    each path that they copied to the path of the copy.
    """

    format_version: int = _FORMAT_VERSION
    digests: dict[_RelativePath, str] = {}
    pending_digests: dict[_RelativePath, list[str]] = {}
    backups: dict[str, str] = {}

    @classmethod
    def read(cls, directory: UPath) -> Self:
        """A missing or damaged manifest reads as empty, so that every file counts as the user's."""
        path = directory / MANIFEST_FILENAME
        try:
            document = json.loads(path.read_bytes())
            check_format_version(path, "manifest", document["format_version"], _FORMAT_VERSION)
            return cls.model_validate(document)
        except (FileNotFoundError, ValueError, LookupError, TypeError):
            return cls()

    def write(self, directory: UPath) -> None:
        write_file(directory / MANIFEST_FILENAME, self.model_dump_json().encode())

    def has_digest(self, name: str, digest: str) -> bool:
        """Return whether `digest` is the finished or a pending digest of the relative path `name`."""
        return digest == self.digests.get(name) or digest in self.pending_digests.get(name, ())


def is_pending(directory: UPath, name: str, data: bytes) -> bool:
    """Whether `data`, the content of the file `name`, is from an interrupted replacement, so others may be older."""
    manifest = Manifest.read(directory)
    digest = _hash_bytes(data)
    return manifest.has_digest(name, digest) and digest != manifest.digests.get(name)


def hash_files(directory: UPath, names: Iterable[str]) -> dict[str, str]:
    """Return the digest of each of the relative paths `names` that is a file."""

    def hash_file(name: str) -> tuple[str, str | None]:
        path = directory / name
        try:
            if not is_local(path):
                return name, _hash_bytes(path.fs.cat_file(path.path))  # `open` reads a prefix as an empty file.
            with open(path.path, "rb") as file:
                return name, hashlib.file_digest(file, "sha256").hexdigest()
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
            return name, None

    return {name: digest for name, digest in map_concurrently(hash_file, names) if digest}


def _hash_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
