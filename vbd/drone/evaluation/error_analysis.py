"""Image crops of false positives and false negatives, from videos, images and orthophotos."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from vbd.arrays import FloatArray
from vbd.drone.boxes import Boxes, RgbImage
from vbd.drone.camera.footage import Overrides
from vbd.drone.camera.labeled_images import open_labeled_image
from vbd.drone.evaluation.orthophoto_evaluation import read_orthophoto_crops
from vbd.drone.media.frame_source import FrameReference, FrameSource
from vbd.drone.media.images import read_image
from vbd.io.paths import resolve_path


@dataclass(frozen=True)
class ErrorReport:
    """The table of errors, and the encoded gallery images that show them."""

    rows: list[dict[str, Any]]
    galleries: list[bytes]


class ErrorSource(Protocol):
    """The input that a box of a `MatchResult` refers to."""

    def get_frame_reference(self, frame: int) -> FrameReference: ...

    def read_crops(self, boxes: Boxes) -> Iterator[tuple[int, RgbImage, FloatArray]]:
        """Yield the index of each box, an image around it, and the box in that image. Raises `InvalidFileError`."""


@dataclass(frozen=True)
class VideoErrorSource:
    """A video. Each frame that has a box is decoded once."""

    video: FrameSource

    def get_frame_reference(self, frame: int) -> FrameReference:
        return self.video.get_frame_reference(frame)

    def read_crops(self, boxes: Boxes) -> Iterator[tuple[int, RgbImage, FloatArray]]:
        for frame, image in self.video.read_frames(np.unique(boxes.frame).tolist()):
            for index in np.flatnonzero(boxes.frame == frame).tolist():
                yield index, image, boxes.xyxy[index]


@dataclass(frozen=True)
class ImageErrorSource:
    """Images by frame number. Of an orthophoto, only the windows around the boxes are read."""

    paths: Sequence[str]

    def get_frame_reference(self, frame: int) -> FrameReference:
        return FrameReference(resolve_path(self.paths[frame]), None, None)

    def read_crops(self, boxes: Boxes) -> Iterator[tuple[int, RgbImage, FloatArray]]:
        for frame in np.unique(boxes.frame).tolist():
            path = resolve_path(self.paths[frame])
            indices = np.flatnonzero(boxes.frame == frame).tolist()
            orthophoto = open_labeled_image(path, Overrides()).orthophoto
            if orthophoto:
                crops = read_orthophoto_crops(orthophoto, boxes[indices])
                yield from ((indices[row], crop, xyxy) for row, crop, xyxy in crops)
            else:
                image = read_image(path)
                yield from ((index, image, boxes.xyxy[index]) for index in indices)
