"""Reading zip archives in place. Nothing is extracted, so a member's name can never address a file on disk."""

import io
import posixpath
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import IO, Any, Self

from charset_normalizer import from_bytes
from fsspec import AbstractFileSystem
from upath import UPath

from vbd.errors import InvalidFileError
from vbd.io.limits import MAX_FILE_BYTES
from vbd.io.range_reader import get_file_version

ZIP_SIGNATURE = b"PK"
_MEMBER_SEPARATOR = "!/"
_ENCRYPTED_FLAG = 0x1
_UTF8_FLAG = 0x800


class Archive:
    """An open zip. `members` maps each normalized name to its entry, without directories and hidden files."""

    def __init__(self, path: UPath, file: IO[bytes]) -> None:
        self.path = path
        with self._translate_errors():
            self._zip_file = zipfile.ZipFile(file)
        self.members = {
            name: entry
            for name, entry in _decode_names(self._zip_file.infolist())
            if not name.endswith("/") and not _is_hidden(name)
        }

    def check_members(self, names: Iterable[str]) -> None:
        """Raise `InvalidFileError` if the members' total size exceeds the limit, or one has an unsafe name."""
        total_bytes = 0
        for name in names:
            if not is_safe_name(name):
                raise InvalidFileError(
                    self.path, f"has a member with the unsafe path {name[:80]!r}; create the zip again"
                )
            total_bytes += self.members[name].file_size
        if total_bytes > MAX_FILE_BYTES:
            limit_mb = MAX_FILE_BYTES >> 20
            raise InvalidFileError(
                self.path,
                f"unpacks to {total_bytes >> 20} MB, over the limit of {limit_mb} MB; "
                f"unzip it, or split it into parts of at most {limit_mb} MB",
            )

    def read_member(self, name: str) -> bytes:
        """Decompress at most the size that the member declares."""
        self.check_members([name])
        entry = self.members[name]
        # Python bounds the output of deflate only, so a bzip2 or LZMA member could expand without limit.
        if entry.flag_bits & _ENCRYPTED_FLAG or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InvalidFileError(self.path, "is encrypted, or uses a compression method other than deflate; unzip it")
        with self._translate_errors(), self._zip_file.open(entry) as member:
            return member.read(entry.file_size)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, NotImplementedError) as error:
            raise InvalidFileError(self.path, f"is a damaged zip ({str(error)[:80]}); download it again") from error


class MemberPath(UPath):
    """`ARCHIVE.zip!/MEMBER`. It has the archive's protocol, and can be pickled for a worker."""

    __slots__ = ()

    def __new__(cls, *_: Any, **__: Any) -> Self:
        return object.__new__(cls)

    @classmethod
    def _fs_factory(cls, urlpath: str, protocol: str, storage_options: Any) -> Any:
        return _ArchiveFileSystem(storage_options["archive"], storage_options["version"])


def open_archive(path: UPath) -> Archive:
    """Open a zip on disk or in an object store. Raises `InvalidFileError` if it is damaged."""
    return _open_version(path, _get_version(path))


def list_member_paths(path: UPath) -> list[UPath]:
    """Return the members of the zip at `path`, sorted by name. Those with an unsafe name are omitted."""
    root = _get_root(path)
    return [root / name for name in sorted(open_archive(path).members) if is_safe_name(name)]


def resolve_member_path(path: UPath) -> UPath:
    """Return a readable path if `path` has the form `ARCHIVE.zip!/MEMBER`, and otherwise `path` itself."""
    for parent in path.parents:
        if not parent.name.lower().endswith(".zip!"):
            continue
        archive = parent.with_name(parent.name[:-1])
        if archive.is_file():
            return _get_root(archive).joinpath(*path.parts[len(parent.parts) :])
    return path


def is_safe_name(name: str) -> bool:
    """Whether a member's name is a plain relative path. `::` would be a chain of file systems to fsspec."""
    return not name.startswith("/") and ".." not in name.split("/") and "::" not in name


class _ArchiveFileSystem(AbstractFileSystem):  # type: ignore[misc]
    """A read-only view of one version of an archive. No path outside the archive exists in it."""

    cachable = False

    def __init__(self, archive: UPath, version: str) -> None:
        super().__init__()
        self._archive = _open_version(archive, version)
        self._version = version
        self._prefix = archive.path + _MEMBER_SEPARATOR

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        if entry := self._archive.members.get(path.removeprefix(self._prefix)):
            return {"name": path, "type": "file", "size": entry.file_size, "ETag": self._version}
        self.ls(path)  # Raises `FileNotFoundError` unless `path` is a directory.
        return {"name": path, "type": "directory", "size": 0}

    def ls(self, path: str, detail: bool = False, **_: Any) -> list[Any]:
        directory = path.rstrip("/") + "/"
        member_paths = (self._prefix + name for name in self._archive.members if is_safe_name(name))
        children = {
            directory + member_path[len(directory) :].partition("/")[0]
            for member_path in member_paths
            if member_path.startswith(directory)
        }
        if not children or not directory.startswith(self._prefix):
            raise FileNotFoundError(path)
        return [self.info(child) if detail else child for child in sorted(children)]

    def _open(self, path: str, mode: str = "rb", **_: Any) -> IO[bytes]:
        name = path.removeprefix(self._prefix)
        if mode != "rb" or name not in self._archive.members:
            raise FileNotFoundError(path)
        file = io.BytesIO(self._archive.read_member(name))
        vars(file)["size"] = self._archive.members[name].file_size  # fsspec's `cat_file` needs it for a range.
        return file


def _get_root(archive: UPath) -> UPath:
    return MemberPath(f"{archive}!", protocol=archive.protocol, archive=archive, version=_get_version(archive))


def _get_version(path: UPath) -> str:
    try:
        info = path.fs.info(path.path)
    except OSError as error:
        raise InvalidFileError(path, f"cannot be read ({error.strerror or error})") from error
    return f"{info['size']}-{get_file_version(info)}"


@lru_cache(8)
def _open_version(path: UPath, version: str) -> Archive:
    """Parse a zip's directory once per process. `version` is only part of the cache key."""
    try:
        return Archive(path, path.open("rb"))
    except OSError as error:
        raise InvalidFileError(path, f"cannot be read ({error.strerror or error})") from error


def _decode_names(entries: Iterable[zipfile.ZipInfo]) -> Iterator[tuple[str, zipfile.ZipInfo]]:
    """Yield each entry with its decoded, normalized name.

    Without the UTF-8 flag, macOS writes UTF-8 and Windows its OEM code page. PowerShell writes backslashes.
    """
    for entry in entries:
        name = entry.filename
        if not (entry.flag_bits & _UTF8_FLAG or name.isascii()):
            name = str(from_bytes(name.encode("cp437", "replace"), cp_isolation=["utf_8", "cp850"]).best() or name)
        name = name.replace("\\", "/")
        yield (name if name.endswith("/") else posixpath.normpath(name)), entry


def _is_hidden(name: str) -> bool:
    return any(part.startswith((".", "__MACOSX")) and part != ".." for part in name.split("/"))
