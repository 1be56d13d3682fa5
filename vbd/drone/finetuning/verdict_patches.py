"""The pixels around each reviewed site, at a model's working resolution."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from upath import UPath

from vbd.drone.boxes import Boxes, RgbImage
from vbd.drone.data.orthophoto_windows import TrainingWindow
from vbd.drone.detection.rescoring import CONTEXT_PX
from vbd.drone.detection.resolution import ImageSpec, WorkingResolution
from vbd.drone.media.image_files import open_image_file
from vbd.drone.media.images import get_image_size, read_image, resample_image
from vbd.drone.media.orthophoto import Orthophoto
from vbd.drone.media.orthophoto_reader import PixelWindow, pad_window
from vbd.drone.media.video import open_video
from vbd.errors import InvalidFileError

BACKGROUND = -1
"""The label of a box that shows none of the model's classes."""


@dataclass(frozen=True)
class PatchRequest:
    """A box in one frame of a video, or in an image if `frame` is None. `gsd_m` is None if the scale is unknown."""

    frame: int | None
    box_xyxy: tuple[float, float, float, float]
    gsd_m: float | None


def read_patches(
    path: UPath, requests: Sequence[PatchRequest], resolution: WorkingResolution
) -> Iterator[tuple[RgbImage, Boxes]]:
    """Yield each request's patch, and its box in that patch. Raises `InvalidFileError` if `path` does not fit."""
    if requests[0].frame is not None:
        yield from _crop_video(path, requests, resolution)
        return
    image_file = open_image_file(path, requests[0].gsd_m)
    if isinstance(image_file, Orthophoto) and image_file.files[0].is_windowed:
        orthophoto = image_file.with_white_level()
        yield from (_crop_orthophoto(orthophoto, request, resolution) for request in requests)
        return
    image = read_image(path)
    spec = ImageSpec(str(path), "image", get_image_size(image), math.nan)
    yield from (_crop_image(image, request, spec, resolution) for request in requests)


def _crop_video(
    path: UPath, requests: Sequence[PatchRequest], resolution: WorkingResolution
) -> list[tuple[RgbImage, Boxes]]:
    """Decode each requested frame once, in the video's order."""
    video = open_video(path)
    frame_indices = sorted({request.frame or 0 for request in requests})
    if frame_indices[-1] >= video.frame_count:
        raise InvalidFileError(path, f"has no frame {frame_indices[-1]}, so it changed after the scan")
    spec = ImageSpec(str(path), "video", video.size_wh, math.nan)
    patches = {
        index: _crop_image(frame, request, spec, resolution)
        for frame_index, frame in video.read_frames(frame_indices)
        for index, request in enumerate(requests)
        if request.frame == frame_index
    }
    return [patches[index] for index in range(len(requests))]


def _crop_image(
    image: RgbImage, request: PatchRequest, spec: ImageSpec, resolution: WorkingResolution
) -> tuple[RgbImage, Boxes]:
    scale_factor = resolution.get_scale_factor(
        replace(spec, gsd_m=request.gsd_m or math.nan), is_tiled=bool(resolution.gsd_m)
    )
    left, top, right, bottom = _pad_box(request, scale_factor, spec)
    patch = resample_image(image[top:bottom, left:right], scale_factor)
    box = Boxes.from_xyxy(np.subtract(request.box_xyxy, [left, top] * 2))
    return patch, box.resize((right - left, bottom - top), get_image_size(patch))


def _crop_orthophoto(
    orthophoto: Orthophoto, request: PatchRequest, resolution: WorkingResolution
) -> tuple[RgbImage, Boxes]:
    spec = ImageSpec(str(orthophoto.path), "image", orthophoto.size_wh, min(orthophoto.pixel_m))
    scale_factor = resolution.get_scale_factor(spec, is_tiled=True)
    bounds = _pad_box(request, scale_factor, spec)
    window = TrainingWindow(orthophoto, scale_factor, bounds, bounds, None)
    pixels = window.read_pixels()
    if pixels is None:
        raise InvalidFileError(orthophoto.path, "has no data at a reviewed site, so it changed after the scan")
    return pixels[0], window.crop_boxes(Boxes.from_xyxy(request.box_xyxy))


def _pad_box(request: PatchRequest, scale_factor: float, spec: ImageSpec) -> PixelWindow:
    left, top, right, bottom = map(round, request.box_xyxy)
    if left >= spec.size_wh[0] or top >= spec.size_wh[1]:
        raise InvalidFileError(spec.name, "does not contain a reviewed site, so it changed after the scan")
    return pad_window((left, top, right, bottom), np.full(2, CONTEXT_PX / scale_factor), spec.size_wh)
