"""The worker that stores labeled frames and orthophoto windows at the working resolution."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from upath import UPath

from vbd.arrays import BoolArray
from vbd.drone.data.dataset import read_frames
from vbd.drone.data.orthophoto_windows import TrainingWindow
from vbd.drone.media.images import encode_jpeg, resample_image
from vbd.drone.media.video import Video
from vbd.errors import InvalidFileError, Skipped
from vbd.io.npz import ArrayDict, add_prefix, pack_blobs
from vbd.io.remote.remote_files import cache_remote_files
from vbd.runtime.distributed.resources import WorkerResources
from vbd.workflows.drone.inference.shard_files import (
    encode_file_errors,
    encode_read_errors,
    read_encoded_images,
)
from vbd.workflows.drone.inference.workers import ThreadPoolWorker


@dataclass(frozen=True)
class FrameSelection:
    """Frames of one video or image file, with a resampling factor by frame index."""

    media: Video | UPath
    scale_factors: dict[int, float]


ResamplingTask = list[FrameSelection] | tuple[TrainingWindow, ...]
_NO_ERROR = Skipped("", "")


class WindowResampler:
    """Stores orthophoto windows as JPEGs with validity masks, and delegates frames to a `FrameResampler`."""

    def __init__(self, workers: WorkerResources) -> None:
        self.frame_resampler = FrameResampler(workers)

    def __call__(self, task: ResamplingTask) -> ArrayDict:
        if isinstance(task, list):
            return self.frame_resampler(task)
        with cache_remote_files():
            jpegs, masks, errors = zip(*self.frame_resampler.executor.map(_encode_window, task), strict=True)
        return (
            add_prefix("pictures/", pack_blobs([jpeg for jpeg in jpegs if jpeg]))
            | add_prefix("masks/", pack_blobs(list(masks)))
            | encode_file_errors(errors)
        )


def read_masks(shard_file: UPath) -> Iterator[BoolArray | None]:
    """Yield the validity mask of each window of a task, or None if its image is not stored."""
    for png in read_encoded_images(shard_file, "masks"):
        yield np.asarray(cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE), bool) if png else None


def _encode_window(window: TrainingWindow) -> tuple[bytes, bytes, Skipped]:
    """Return the image as JPEG, the mask as PNG, and the read error. Each is empty if there is none."""
    try:
        pixels = window.read_pixels()
    except InvalidFileError as error:
        return b"", b"", error.skipped
    if pixels is None:
        return b"", b"", _NO_ERROR
    return encode_jpeg(pixels[0]), cv2.imencode(".png", pixels[1].astype(np.uint8))[1].tobytes(), _NO_ERROR


class FrameResampler(ThreadPoolWorker):
    """Stores labeled frames as JPEGs at the working resolution, so that training decodes no video."""

    def __call__(self, task: list[FrameSelection]) -> ArrayDict:
        """Return the JPEGs that could be read, and an error reason, empty on success, for each requested frame."""
        results = [
            result for frame_results in self.executor.map(self._resample_frames, task) for result in frame_results
        ]
        errors = encode_read_errors([reason for _, reason in results])
        return add_prefix("pictures/", pack_blobs([jpeg for jpeg, reason in results if not reason])) | errors

    @staticmethod
    def _resample_frames(selection: FrameSelection) -> list[tuple[bytes, str]]:
        try:
            images = read_frames(selection.media, list(selection.scale_factors))
            return [(encode_jpeg(resample_image(image, selection.scale_factors[frame])), "") for frame, image in images]
        except InvalidFileError as error:
            return [(b"", error.skipped.reason)] * len(selection.scale_factors)
