"""Encoding and reading the arrays of a shard's result file."""

from collections.abc import Sequence

import numpy as np
from upath import UPath

from vbd.drone.boxes import Boxes
from vbd.drone.media.site_photos import SitePhotos
from vbd.drone.odometry.frame_processing import SampledFrames
from vbd.errors import Skipped
from vbd.io.npz import ArrayDict, add_prefix, pack_blobs, read_arrays, unpack_blobs
from vbd.runtime.distributed.shards import INCOMPLETE_KEY


def encode_detections(boxes: Boxes, thumbnails: list[SitePhotos], previews: list[bytes]) -> ArrayDict:
    return (
        add_prefix("boxes/", boxes.get_columns())
        | add_prefix("pictures/", pack_blobs([photos.close for photos in thumbnails]))
        | add_prefix("surroundings/", pack_blobs([photos.wide for photos in thumbnails]))
        | add_prefix("previews/", pack_blobs(previews))
    )


def encode_read_errors(reasons: Sequence[str]) -> ArrayDict:
    """Encode one reason per image, empty if the image was read. Any error marks the shard as not reusable."""
    arrays: ArrayDict = {"faults/why": np.array(reasons)}
    if any(reasons):
        arrays[INCOMPLETE_KEY] = np.array(True)
    return arrays


def encode_file_errors(errors: Sequence[Skipped]) -> ArrayDict:
    """Like `encode_read_errors`, with the path of each file."""
    paths = np.array([error.input for error in errors])
    return encode_read_errors([error.reason for error in errors]) | {"unreadable/paths": paths}


def read_file_errors(shard_file: UPath) -> list[Skipped]:
    """Return the files that the shard could not read."""
    paths = read_arrays(shard_file, "unreadable/")["paths"].tolist()
    return [Skipped(path, reason) for path, reason in zip(paths, read_error_reasons(shard_file), strict=True) if reason]


def read_sampled_frames(shard_file: UPath) -> SampledFrames:
    return SampledFrames(**read_arrays(shard_file, "looks/"))


def read_boxes(shard_file: UPath) -> Boxes:
    return Boxes(**read_arrays(shard_file, "boxes/"))


def read_encoded_images(shard_file: UPath, kind: str = "pictures") -> list[bytes]:
    """Return the encoded images stored under the prefix `kind`."""
    return unpack_blobs(read_arrays(shard_file, f"{kind}/"))


def read_error_reasons(shard_file: UPath) -> list[str]:
    """Return one reason per image, empty if the image was read."""
    return list(map(str, read_arrays(shard_file, "faults/")["why"]))
