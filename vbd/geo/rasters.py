"""The one read path for rasters on disk, on the web and in object stores. A failed read is always an exception.

GDAL never opens a connection: it would remember a failed request, and some of its drivers return zeros for one. It
gets a remote file's bytes from `vbd.io.remote.remote_files`.
"""

import io
import os
import shutil
import tempfile
import threading
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import rasterio
from rasterio.abc import MultiByteRangeResourceContainer
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader
from rasterio.session import DummySession

from vbd.errors import InvalidFileError
from vbd.io.remote.remote_files import RemoteFile, RemoteFileReader, open_remote_file
from vbd.redaction import redact_url_secrets, summarize_exception

Result = TypeVar("Result")
DEFAULT_MAX_SIDE_PX = 200_000
_GDAL_OPTIONS = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "GDAL_CACHEMAX": 128 << 20,
    "GDAL_NUM_THREADS": 1,  # An error in one of GDAL's own decoding threads leaves zeros and is not reported.
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,  # Otherwise the rest of a truncated JPEG is gray.
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": False,  # That decoder does not report a truncated file.
}
_JPEG_2000_DRIVER = "JP2OpenJPEG"
_DRIVERS_BY_SIGNATURE = {b"II": "GTiff", b"MM": "GTiff", b"\xff\xd8": "JPEG", b"\x89P": "PNG"}
_DRIVERS = [*dict.fromkeys(_DRIVERS_BY_SIGNATURE.values()), _JPEG_2000_DRIVER]
"""Other formats, such as VRT, can reference any file."""
_VIRTUAL_NAME = "raster"
_opener_lock = threading.Lock()
"""rasterio adds and removes a GDAL file system for each opener, and GDAL's list of those is not thread-safe."""

warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


def read_raster(
    uri: str, read_function: Callable[[DatasetReader], Result], max_side_px: int = DEFAULT_MAX_SIDE_PX
) -> Result:
    """Open the raster at `uri` and return the result of `read_function`. `A.zip!/B` is the member B of an archive.

    Raises `InvalidFileError` if the file is unreadable or exceeds `max_side_px`, and `StorageError` if its server
    remains unavailable.
    """
    file, _, member = uri.partition(".zip!/")
    file = f"{file}.zip" if member else uri
    if "://" not in file and not os.path.exists(file):
        raise InvalidFileError(uri, "is missing, so the product has no pixels for this band")
    try:
        with rasterio.Env(session=DummySession(), **_GDAL_OPTIONS), _open_raster(file, member) as raster:
            if max(raster.shape) > max_side_px:
                raise InvalidFileError(redact_url_secrets(uri), f"is over the limit of {max_side_px:,} pixels a side")
            return read_function(raster)
    except (RasterioError, OSError, zipfile.BadZipFile, zlib.error) as error:
        raise InvalidFileError(
            redact_url_secrets(uri), f"cannot be read ({summarize_exception(error.__cause__ or error)})"
        ) from None


@contextmanager
def _open_raster(file: str, member: str) -> Iterator[DatasetReader]:
    if "://" not in file:
        with DatasetReader(f"/vsizip/{{{file}}}/{member}" if member else file, driver=_DRIVERS) as raster:
            yield raster
    elif member:
        with tempfile.TemporaryDirectory() as directory:
            extracted_path = os.path.join(directory, _VIRTUAL_NAME)
            _extract_member(open_remote_file(file), member, extracted_path)
            with _open_raster(extracted_path, "") as raster:
                yield raster
    else:
        with _open_remote_raster(open_remote_file(file)) as raster:
            yield raster


def _extract_member(file: RemoteFile, member: str, destination: str) -> None:
    with zipfile.ZipFile(RemoteFileReader(file)) as archive:
        if member not in archive.namelist():
            raise FileNotFoundError("it is not in the archive")
        with archive.open(member) as source, open(destination, "wb") as target:
            shutil.copyfileobj(source, target, 16 << 20)


@contextmanager
def _open_remote_raster(file: RemoteFile) -> Iterator[DatasetReader]:
    driver = _DRIVERS_BY_SIGNATURE.get(file.read_range(0, 2), _JPEG_2000_DRIVER)
    opener = _Opener(file)
    try:
        with _opener_lock:
            raster = rasterio.open(_VIRTUAL_NAME, driver=driver, opener=opener)
        try:
            yield raster
        finally:
            with _opener_lock:
                raster.close()
    finally:
        # A failed read takes precedence over whatever GDAL returned or raised afterwards.
        if opener.errors:
            raise opener.errors[0] from None


class _GuardedReader(RemoteFileReader):
    """An exception cannot pass through GDAL, so it is appended to `errors` and GDAL sees the end of the file."""

    def __init__(self, file: RemoteFile, errors: list[BaseException]) -> None:
        super().__init__(file)
        self.errors = errors

    def read_range(self, start: int, length: int) -> bytes:
        try:
            return b"" if self.errors else super().read_range(start, length)
        except BaseException as error:
            self.errors.append(error)
            return b""


class _Opener(MultiByteRangeResourceContainer):  # type: ignore[misc]
    """A file system for GDAL that holds one file."""

    def __init__(self, file: RemoteFile) -> None:
        self.file = file
        self.errors: list[BaseException] = []

    def open(self, path: str, mode: str = "r", **_: object) -> io.RawIOBase:
        self.size(path)
        return _GuardedReader(self.file, self.errors)

    def size(self, path: str) -> int:
        if not self.isfile(path):
            raise FileNotFoundError(path)
        return self.file.get_size()

    def isfile(self, path: str) -> bool:
        return path == _VIRTUAL_NAME

    def isdir(self, path: str) -> bool:
        return False

    def ls(self, path: str) -> list[str]:
        return [_VIRTUAL_NAME]

    def mtime(self, path: str) -> int:
        return 0

    def rm(self, path: str) -> None:
        raise PermissionError(path)
