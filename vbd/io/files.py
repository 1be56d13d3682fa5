"""Size-limited reads and atomic writes, for local disks and object stores."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import TypeVar
from uuid import uuid4

from charset_normalizer import from_bytes
from upath import UPath

from vbd.errors import InvalidFileError, StorageError
from vbd.io.limits import MAX_FILE_BYTES
from vbd.io.paths import is_local

Item = TypeVar("Item")
Result = TypeVar("Result")
TEMPORARY_SUFFIX = ".part"
_REQUEST_CONCURRENCY = 16


def map_concurrently(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Apply a file operation to each item in a thread pool, which hides the latency of an object store."""
    with ThreadPoolExecutor(_REQUEST_CONCURRENCY) as executor:
        return list(executor.map(function, items))


def write_file(path: UPath, data: bytes) -> None:
    """Write `data` atomically. Raises `StorageError`.

    A local file is written under a temporary name and renamed. An upload to an object store is already atomic.
    """
    with translate_write_errors(path):
        if not is_local(path):
            path.fs.pipe_file(path.path, data)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = path.with_name(f".{uuid4().hex}{TEMPORARY_SUFFIX}")
        try:
            with temporary_path.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            os.replace(temporary_path.path, path.path)
        except BaseException:
            temporary_path.unlink(missing_ok=True)
            raise


def write_files(files: Mapping[UPath, bytes]) -> None:
    map_concurrently(lambda path: write_file(path, files[path]), files)


def move_files(targets: Mapping[UPath, UPath]) -> None:
    """Atomically replace each target with its source, the key in `targets`. An object store keeps the sources."""

    def move_file(source: UPath) -> None:
        target = targets[source]
        with translate_write_errors(target):
            if is_local(target):
                target.parent.mkdir(parents=True, exist_ok=True)
                os.replace(source.path, target.path)
            else:
                target.fs.cp_file(source.path, target.path)

    map_concurrently(move_file, targets)


@contextmanager
def translate_write_errors(path: UPath) -> Iterator[None]:
    """Convert an `OSError` to a `StorageError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise StorageError(f"{path}: cannot be written ({error.strerror or error})") from error


def write_json(path: UPath, value: object) -> None:
    write_file(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False).encode())


def remove_path(path: UPath) -> None:
    """Remove a file or a directory tree, if it exists."""
    if path.exists():
        path.fs.rm(path.path, recursive=True)


def read_optional_files(directory: UPath, names: Sequence[str]) -> dict[str, bytes]:
    """Read the relative paths `names` concurrently, and return the content of those that exist."""
    root = directory.path
    filesystem = directory.fs
    contents = {}

    # A path object, a task or a thread per file would take longer than reading a small local file.
    batch_count = 1 if is_local(directory) else _REQUEST_CONCURRENCY

    def read_batch(start: int) -> None:
        for name in names[start::batch_count]:
            with suppress(FileNotFoundError):
                contents[name] = filesystem.cat_file(f"{root}/{name}")

    map_concurrently(read_batch, range(batch_count))
    return contents


def read_file_bytes(path: UPath) -> bytes:
    """Read a file that is parsed in memory, such as a log, labels or settings.

    Raises `InvalidFileError` if it is unreadable or exceeds `MAX_FILE_BYTES`.
    """
    try:
        size = path.stat().st_size
        if size > MAX_FILE_BYTES:
            raise InvalidFileError(path, f"has {size >> 20} MB, over the limit of {MAX_FILE_BYTES >> 20} MB; split it")
        return path.read_bytes()
    except OSError as error:
        raise InvalidFileError(path, f"cannot be read ({error.strerror or error})") from error


def read_text(path: UPath) -> str:
    """Read a text file whose format does not declare its encoding."""
    return decode_text(read_file_bytes(path))


def decode_text(data: bytes) -> str:
    """Decode `data` as UTF-8, UTF-16 or Windows-1252. Return an empty string if none of them fits."""
    return str(from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"]).best() or "")
