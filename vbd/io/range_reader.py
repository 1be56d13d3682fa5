"""Reading a large file by byte range, with few requests and little read-ahead."""

import io
import os
from abc import abstractmethod
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING

from upath import UPath

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_BLOCK_BYTES = 1 << 20
_MAX_REQUEST_BYTES = 16 << 20


def get_file_version(info: Mapping[str, object]) -> str:
    """Return the ETag or, without one, the modification time in an fsspec `info`."""
    return str(info.get("ETag") or info.get("mtime"))


class SeekableReader(io.RawIOBase):
    """A read position in a file. A subclass reads from `_position` and advances it."""

    _position = 0

    @abstractmethod
    def get_size(self) -> int: ...

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self.get_size())[whence]
        return self._position


class RangedFile(SeekableReader):
    """A file that fetches `expected_range` in large requests, and other bytes in blocks that the process caches.

    While `is_blank` is set, reads return zeros without any request.
    """

    def __init__(self, path: UPath) -> None:
        info = path.fs.info(path.path)
        self.path = path
        self.size = int(info["size"])
        self.version = get_file_version(info)
        self.expected_range = range(0)
        self.is_blank = False
        self._buffer_start = 0
        self._buffer = b""

    def get_size(self) -> int:
        return self.size

    def readinto(self, buffer: "WriteableBuffer") -> int:
        target = memoryview(buffer)
        position = self._position
        if not 0 <= position < self.size:
            return 0
        if self.is_blank:
            data = memoryview(bytes(min(len(target), self.size - position)))
        else:
            if not 0 <= position - self._buffer_start < len(self._buffer):
                self._buffer_start, self._buffer = self._fetch_range(position)
            data = memoryview(self._buffer)[position - self._buffer_start :][: len(target)]
        target[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _fetch_range(self, position: int) -> tuple[int, bytes]:
        if position in self.expected_range:
            stop = min(self.expected_range.stop, position + _MAX_REQUEST_BYTES)
            return position, self.path.fs.cat_file(self.path.path, position, stop)
        start = position - position % _BLOCK_BYTES
        return start, _read_block(self.path, self.version, start, min(start + _BLOCK_BYTES, self.size))


@lru_cache(16)
def _read_block(path: UPath, version: str, start: int, stop: int) -> bytes:
    """Cached, since a video is reopened for each frame and needs its index each time. `version` is a cache key."""
    return bytes(path.fs.cat_file(path.path, start, stop))
