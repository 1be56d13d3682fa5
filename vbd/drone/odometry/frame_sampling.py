"""Adaptive selection of the frames to process.

Base frames depend only on the video, and the frames added between two base frames only on those two.
The selection is therefore independent of how the video is sharded.
"""

import math
from itertools import pairwise

import numpy as np

from vbd.drone.camera.pinhole import Cameras
from vbd.drone.media.video import Video
from vbd.drone.odometry.registration import SimilarityTransform

MIN_SHARPNESS_RATIO = 0.75
"""A frame is blurred when its sharpness is below this fraction of its neighbor's."""
_BASE_FRAME_INTERVAL_S = 1.0
_MIN_KEYFRAME_INTERVAL_S = 0.7 * _BASE_FRAME_INTERVAL_S
_MAX_ROTATION_STEP_RAD = np.pi / 4


def select_base_frames(video: Video) -> list[int]:
    """Select about one frame per second, and the last. Keyframes are preferred, since they decode independently."""
    keyframes = [0]
    for keyframe in video.keyframes.tolist():
        if (
            keyframes[-1] < keyframe < video.frame_count
            and video.times_s[keyframe] - video.times_s[keyframes[-1]] >= _MIN_KEYFRAME_INTERVAL_S
        ):
            keyframes.append(keyframe)
    base_frames = {*keyframes, video.frame_count - 1}
    for start, stop in pairwise(sorted(base_frames)):
        part_count = round((video.times_s[stop] - video.times_s[start]) / _BASE_FRAME_INTERVAL_S)
        base_frames.update(_subdivide_interval(start, stop, part_count))
    return sorted(base_frames)


def select_overlap_frames(
    start: int, stop: int, transform: SimilarityTransform, camera: Cameras, overlap: float
) -> list[int]:
    """Select frames between `start` and `stop` so that neighbors overlap by `overlap` and rotate by at most 45°."""
    center_px = camera.center_px
    moved_center = transform.rotation_scale * camera.unproject_to_ground(center_px) + transform.translation
    shift_px = (camera.project_to_image(moved_center) - center_px)[0]
    shift_fraction = max(abs(shift_px.real / center_px[0].real), abs(shift_px.imag / center_px[0].imag)) / 2
    rotation_steps = abs(np.angle(transform.rotation_scale)) / _MAX_ROTATION_STEP_RAD
    return _subdivide_interval(start, stop, math.ceil(max(shift_fraction / (1 - overlap), rotation_steps)))


def select_retry_frames(start: int, stop: int) -> list[int]:
    """Select frames between two that failed to register, because they are too far apart or one is blurred."""
    return _subdivide_interval(start, stop, 3)


def select_replacement_frames(blurred_frame: int, stop: int) -> list[int]:
    """Select a frame soon after `blurred_frame`: camera shake is brief, and an early frame is cheapest to decode."""
    return _subdivide_interval(blurred_frame, stop, 4)[:1]


def _subdivide_interval(start: int, stop: int, part_count: int) -> list[int]:
    """Return the interior frames that divide the interval into at most `part_count` equal parts."""
    part_count = min(part_count, stop - start)
    return [start + (stop - start) * part // part_count for part in range(1, part_count)]
