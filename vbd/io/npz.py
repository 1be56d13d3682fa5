"""Reading and writing named arrays as `.npz` files, without pickling."""

import io
from collections.abc import Collection, Mapping
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.typing import NDArray
from upath import UPath

from vbd.errors import InvalidFileError
from vbd.io.files import write_file
from vbd.io.paths import list_stems

ArrayDict = dict[str, NDArray[Any]]
_ZIP_ERRORS = BadZipFile, EOFError, ValueError, NotImplementedError


class DamagedArraysError(InvalidFileError, ValueError):
    """A file of stored arrays is truncated or corrupt."""


def prune_array_files(directory: UPath, retained_files: Collection[UPath]) -> None:
    """Remove the `.npz` files of `directory` that are not in `retained_files`."""
    for stem in list_stems(directory, ".npz") - {file.stem for file in retained_files}:
        (directory / f"{stem}.npz").unlink()


def serialize_arrays(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    """Return the content of an `.npz` file. Equal arrays always give equal bytes."""
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def write_arrays(path: UPath, arrays: Mapping[str, NDArray[Any]]) -> None:
    write_file(path, serialize_arrays(arrays))


def read_arrays(path: UPath, prefix: str = "") -> ArrayDict:
    """Read only the arrays whose names start with `prefix`, and strip it. Raises `DamagedArraysError`."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as npz_file:
            return select_by_prefix(prefix, npz_file)
    except _ZIP_ERRORS as error:
        raise DamagedArraysError(path, "is damaged; delete it, and run the job that wrote it again") from error


def has_intact_arrays(path: UPath) -> bool:
    """Whether the file is a complete archive of arrays whose checksums match."""
    with path.open("rb") as file:
        try:
            with ZipFile(file) as archive:
                return archive.testzip() is None
        except (*_ZIP_ERRORS, OSError, RuntimeError):  # A corrupt offset or flag raises the last two.
            return False


def read_npz_weights(path: UPath) -> bytes:
    """Return the serialized weights in a training result, or in a model that is staged for workers."""
    return read_arrays(path, "weights")[""].tobytes()


def select_by_prefix(prefix: str, arrays: Mapping[str, NDArray[Any]]) -> ArrayDict:
    """Return the arrays whose names start with `prefix`, with the prefix stripped."""
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}


def add_prefix(prefix: str, arrays: ArrayDict) -> ArrayDict:
    return {prefix + name: array for name, array in arrays.items()}


def pack_blobs(blobs: list[bytes]) -> ArrayDict:
    """Pack byte strings into the arrays `bytes`, their concatenation, and `ends`, their N + 1 offsets."""
    return {"bytes": np.frombuffer(b"".join(blobs), np.uint8), "ends": np.cumsum([0, *map(len, blobs)])}


def unpack_blobs(packed: ArrayDict) -> list[bytes]:
    """Invert `pack_blobs`."""
    return [part.tobytes() for part in np.split(packed["bytes"], packed["ends"])[1:-1]]
