"""The interface that videos and image sequences share."""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import NamedTuple, Protocol

from upath import UPath

from vbd.arrays import FloatArray
from vbd.drone.boxes import RgbImage


class FrameReference(NamedTuple):
    """The location of a frame, for display to the user. `frame` and `time_s` are None for a photo."""

    path: UPath
    frame: int | None
    time_s: float | None


class FrameSource(Protocol):
    """Frames of one size, numbered from 0. `times_s` has the time of each."""

    @property
    def path(self) -> UPath: ...

    @property
    def size_wh(self) -> tuple[int, int]: ...

    @property
    def times_s(self) -> FloatArray: ...

    @property
    def frame_count(self) -> int: ...

    def get_frame_reference(self, frame_index: int) -> FrameReference: ...

    def read_frames(self, frame_indices: Sequence[int]) -> Iterator[tuple[int, RgbImage]]:
        """Yield the index and RGB image of each of the ascending `frame_indices`. Raises `InvalidFileError`."""

    def read_creation_date(self) -> date | None:
        """Return the date in the file's metadata, if it has one. Raises `InvalidFileError`."""
