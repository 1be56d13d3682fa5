"""Splitting a photo sequence into shards, and gathering their results into surveys."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np
from upath import UPath

from vbd.arrays import FloatArray
from vbd.drone.boxes import Boxes
from vbd.drone.camera.footage import Footage
from vbd.drone.camera.pinhole import Cameras
from vbd.drone.detection.resolution import ImageSpec, WorkingResolution
from vbd.drone.geolocation.photo_survey import build_photo_surveys
from vbd.drone.geolocation.survey import Survey
from vbd.drone.media.images import read_image
from vbd.drone.media.photos import ImageSequence
from vbd.drone.odometry.frame_processing import DetectFunction, FrameResult
from vbd.drone.odometry.registration import Keypoints
from vbd.errors import InvalidFileError, Skipped
from vbd.io.hashing import compute_cache_key
from vbd.io.npz import ArrayDict, add_prefix, read_arrays
from vbd.runtime.distributed.shards import Shard
from vbd.workflows.drone.inference.shard_files import (
    encode_detections,
    encode_read_errors,
    read_boxes,
    read_error_reasons,
)
from vbd.workflows.drone.inference.thumbnail_index import ImageLocation, ThumbnailIndex
from vbd.workflows.drone.inference.workers import ImageTask

_PHOTOS_PER_SHARD = 16
_EMPTY_FRAME_RESULT = FrameResult(
    Keypoints(np.zeros(0, complex), np.zeros((0, 32), np.uint8), 0, 0), Boxes.from_xyxy(), [], b""
)


@dataclass(frozen=True)
class PhotoBatchTask(ImageTask):
    """Detection and keypoint extraction for consecutive photos. An unreadable photo does not affect the others."""

    photos: Sequence[UPath]
    cameras: Cameras
    scale_factors: FloatArray

    def process_images(self, detect: DetectFunction, executor: Executor) -> ArrayDict:
        def process_photo(index: int) -> tuple[FrameResult, str]:
            try:
                image = read_image(self.photos[index])
            except InvalidFileError as error:
                return _EMPTY_FRAME_RESULT, error.skipped.reason
            scale_factor = float(self.scale_factors[index])
            return FrameResult.from_image(image, index, self.cameras[[index]], scale_factor, detect), ""

        results, reasons = zip(*executor.map(process_photo, range(len(self.photos))), strict=True)
        boxes = Boxes.concatenate([result.boxes for result in results])
        thumbnails = [thumbnail for result in results for thumbnail in result.thumbnails]
        arrays = encode_detections(boxes, thumbnails, [result.preview for result in results]) | encode_read_errors(
            reasons
        )
        for index, result in enumerate(results):
            arrays |= add_prefix(f"landmarks/{index}/", vars(result.keypoints))
        return arrays


def plan_photo_shards(
    footage: Footage[ImageSequence], metadata_hashes: dict[str, str], resolution: WorkingResolution
) -> list[Shard[PhotoBatchTask]]:
    """Split a photo sequence into shards. `metadata_hashes` identifies each file, by path."""
    sequence = footage.source
    cameras = footage.build_cameras()
    shards = []
    specs = [ImageSpec(str(sequence.path), "image", sequence.size_wh, gsd_m) for gsd_m in cameras.gsd_m.tolist()]
    scale_factors = np.array(list(map(resolution.get_scale_factor, specs)))
    lens = footage.lens and footage.lens.model_dump()
    for start in range(0, sequence.frame_count, _PHOTOS_PER_SHARD):
        indices = slice(start, start + _PHOTOS_PER_SHARD)
        batch = PhotoBatchTask(sequence.image_paths[indices], cameras[indices], scale_factors[indices])
        batch_cameras = cameras[indices]
        key = compute_cache_key(
            [metadata_hashes[str(path)] for path in batch.photos],
            lens,
            batch.scale_factors,
            batch_cameras.focal_px,
            batch_cameras.tilt_rad,
            batch_cameras.is_landed,
        )
        shards.append(Shard(str(sequence.path), f"{batch.photos[0].name} to {batch.photos[-1].name}", key, batch))
    return shards


def gather_photo_surveys(
    footage: Footage[ImageSequence], skipped: list[Skipped], result_files: Sequence[UPath | None]
) -> dict[Survey, ThumbnailIndex]:
    """Return the surveys of a photo sequence, and add the photos that could not be read to `skipped`."""
    keypoints: list[Keypoints | None] = [None] * footage.source.frame_count
    shard_boxes = [Boxes.from_xyxy()]
    previews = dict[int, ImageLocation]()
    thumbnails: list[ImageLocation] = []
    for shard_index, file in enumerate(result_files):
        if not file:
            continue
        start = _PHOTOS_PER_SHARD * shard_index
        boxes = read_boxes(file)
        keypoint_arrays = read_arrays(file, "landmarks/")
        shard_boxes.append(replace(boxes, frame=boxes.frame + start))
        thumbnails += [(file, index) for index in range(len(boxes))]
        for index, reason in enumerate(read_error_reasons(file)):
            if reason:
                skipped.append(Skipped(str(footage.source.get_frame_reference(start + index).path), reason))
                continue
            points, descriptors, pixel_size, sharpness = (
                keypoint_arrays[f"{index}/{name}"] for name in vars(_EMPTY_FRAME_RESULT.keypoints)
            )
            keypoints[start + index] = Keypoints(points, descriptors, float(pixel_size), float(sharpness))
            previews[start + index] = file, index
    boxes = Boxes.concatenate(shard_boxes)
    return {
        survey: ThumbnailIndex(
            thumbnails[slice(*np.searchsorted(boxes.frame, [frames.start, frames.stop]))],
            [previews[frame] for frame in frames],
        )
        for frames, survey in build_photo_surveys(footage, keypoints, boxes).items()
    }
