"""Remote files read by byte range. Only complete responses are cached."""

import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import groupby
from urllib.parse import urlsplit

from vbd.errors import StorageError
from vbd.io.range_reader import SeekableReader
from vbd.io.remote.endpoints import Quota

_BLOCK_BYTES = 16 << 10
_QUOTA_BLOCK_BYTES = 2 << 20
"""For servers with a request quota. A JPEG 2000 decoder reads the header of every tile before the requested one."""
_MAX_REQUEST_BYTES = 16 << 20
_MAX_CACHED_FILES = 64

_scope_thread_ids: list[int] = []
"""The thread of each open `cache_remote_files` block."""


class RemoteFile:
    """A sparse local copy of the file at `url`, which threads may share.

    Methods raise `OSError` if this file cannot be read, and `StorageError` if its server is down.
    """

    def __init__(self, url: str) -> None:
        self.url = url
        self._block_bytes = _QUOTA_BLOCK_BYTES if find_quota(url) else _BLOCK_BYTES
        self._cached_blocks: set[int] = set()
        self._size_and_etag: tuple[int, str] | None = None
        self._lock = threading.Lock()
        self._copy = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._copy.close)

    def get_size(self) -> int:
        with self._lock:
            if self._size_and_etag is None:
                self._download(0, self._block_bytes)
            assert self._size_and_etag
            return self._size_and_etag[0]

    def read_range(self, start: int, length: int) -> bytes:
        """Return `length` bytes from `start`, or fewer at the end of the file. Only uncached blocks are downloaded."""
        stop = min(start + length, self.get_size())
        if stop <= start:
            return b""
        block_bytes = self._block_bytes
        with self._lock:
            blocks = range(start // block_bytes, (stop - 1) // block_bytes + 1)
            for is_cached, group in groupby(blocks, self._cached_blocks.__contains__):
                if is_cached:
                    continue
                run = list(group)
                run_stop = (run[-1] + 1) * block_bytes
                for position in range(run[0] * block_bytes, run_stop, _MAX_REQUEST_BYTES):
                    self._download(position, min(position + _MAX_REQUEST_BYTES, run_stop))
            self._copy.seek(start)
            return self._copy.read(stop - start)

    def _download(self, start: int, stop: int) -> None:
        data, data_start, size, etag = _request_range(self.url, start, stop)
        if self._size_and_etag not in (None, (size, etag)):
            raise OSError("it changed while it was being read")
        data_stop = data_start + len(data)
        if data_start > start or data_start % self._block_bytes or data_stop not in (min(stop, size), size):
            raise OSError(f"the server sent bytes {data_start} to {data_stop} for a request of {start} to {stop}")
        try:
            self._copy.seek(data_start)
            self._copy.write(data)
            self._copy.flush()
        except OSError as error:
            raise StorageError(f"{tempfile.gettempdir()}: cannot be written ({error.strerror})") from error
        self._size_and_etag = size, etag
        self._cached_blocks.update(range(data_start // self._block_bytes, (data_stop - 1) // self._block_bytes + 1))


class RemoteFileReader(SeekableReader):
    """One read position in a `RemoteFile`."""

    def __init__(self, file: RemoteFile) -> None:
        self.file = file

    def get_size(self) -> int:
        return self.file.get_size()

    def read(self, size: int = -1) -> bytes:
        data = self.read_range(self._position, size if size >= 0 else self.file.get_size())
        self._position += len(data)
        return data

    def read_range(self, start: int, length: int) -> bytes:
        return self.file.read_range(start, length)

    def get_byte_ranges(self, offsets: Sequence[int], sizes: Sequence[int]) -> list[bytes]:
        """rasterio calls this with the merged ranges of all the tiles in a window."""
        return list(map(self.read_range, offsets, sizes))


def find_quota(url: str) -> Quota | None:
    """Return the quota of the provider that serves `url`, if it has one."""
    if not url.startswith("s3://"):
        return None
    from vbd.io.remote.s3 import get_quota

    return get_quota(url)


def open_remote_file(url: str) -> RemoteFile:
    """Return the shared instance for `url` inside `cache_remote_files`, and otherwise a new one."""
    return _get_cached_file(url) if _scope_thread_ids else RemoteFile(url)


@contextmanager
def cache_remote_files() -> Iterator[None]:
    """In this block, every thread of the process downloads each byte of a file at most once.

    The cache is cleared when a thread's outermost block ends, so that it stays small even if shards always overlap.
    """
    thread_id = threading.get_ident()
    _scope_thread_ids.append(thread_id)
    try:
        yield
    finally:
        _scope_thread_ids.remove(thread_id)
        if thread_id not in _scope_thread_ids:
            _get_cached_file.cache_clear()


_get_cached_file = lru_cache(_MAX_CACHED_FILES)(RemoteFile)


def _request_range(url: str, start: int, stop: int) -> tuple[bytes, int, int, str]:
    """Return the body, its offset in the file, the file's size and its ETag. A server may send the entire file."""
    byte_range = f"bytes={start}-{stop - 1}"
    # Each client takes a fraction of a second to import, which a local file should not cost.
    if urlsplit(url).scheme == "s3":
        from vbd.io.remote.s3 import get_object_range

        data, headers = get_object_range(url, byte_range)
    else:
        from vbd.io.remote.http_client import get_session, sign_url

        response = get_session().get(sign_url(url), headers={"Range": byte_range, "Accept-Encoding": "identity"})
        if not response.ok:
            raise OSError(f"HTTP {response.status_code}")
        data = response.content
        headers = dict(response.headers.lower_items())
    positions, _, size = headers.get("content-range", f"0-/{len(data)}").removeprefix("bytes ").partition("/")
    try:
        return data, int(positions.partition("-")[0]), int(size), headers.get("etag", "")
    except ValueError:
        raise OSError(f"the server sent the Content-Range {headers['content-range']!r}") from None
