"""Splitting a video into shards, and gathering their results into surveys."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from upath import UPath

from vbd.drone.boxes import Boxes
from vbd.drone.camera.footage import Footage
from vbd.drone.detection.resolution import ImageSpec, WorkingResolution
from vbd.drone.geolocation.survey import Survey
from vbd.drone.odometry import frame_sampling
from vbd.drone.odometry.frame_processing import SampledFrames, VideoSegment
from vbd.io.hashing import compute_cache_key
from vbd.runtime.distributed.shards import Shard
from vbd.workflows.drone.inference.shard_files import read_boxes, read_sampled_frames
from vbd.workflows.drone.inference.thumbnail_index import ThumbnailIndex, list_image_locations


@dataclass(frozen=True)
class FrameSamplingConfig:
    """How a video's frames are sampled. `use_phase_correlation` also measures the motion of the paper's linker."""

    overlap: float
    use_phase_correlation: bool
    shard_seconds: float


def plan_video_shards(
    footage: Footage, digest: str, resolution: WorkingResolution, sampling_config: FrameSamplingConfig
) -> list[Shard[VideoSegment]]:
    """Split a video into shards of about `shard_seconds`. Their keys do not include the model."""
    video = footage.source
    cameras = footage.build_cameras()
    unique_gsds_m, gsd_indices = np.unique(cameras.gsd_m, return_inverse=True)
    scale_factors = np.array(
        [
            resolution.get_scale_factor(ImageSpec(str(video.path), "video", video.size_wh, gsd_m))
            for gsd_m in unique_gsds_m
        ]
    )
    base_frames = frame_sampling.select_base_frames(video)
    full_segment = VideoSegment(
        video,
        base_frames,
        cameras,
        scale_factors[gsd_indices],
        sampling_config.overlap,
        sampling_config.use_phase_correlation,
    )
    base_frames_per_shard = math.ceil(
        (len(base_frames) - 1) / math.ceil(video.duration_s / sampling_config.shard_seconds)
    )
    key = compute_cache_key(
        digest,
        sampling_config.overlap,
        sampling_config.use_phase_correlation,
        footage.lens and footage.lens.model_dump(),
    )
    return [
        Shard(
            str(video.path),
            f"frames {segment.frames[0]} to {segment.frames[-1]}",
            compute_cache_key(
                key,
                segment.base_frames,
                segment.scale_factors,
                segment.cameras.focal_px,
                segment.cameras.tilt_rad,
                segment.cameras.is_landed,
            ),
            segment,
        )
        for segment in full_segment.split(base_frames_per_shard or 1)
    ]


def gather_video_surveys(footage: Footage, result_files: Sequence[UPath | None]) -> dict[Survey, ThumbnailIndex]:
    """Return a survey per contiguous run of completed shards: the motion across a failed shard is unknown."""
    runs: list[list[UPath]] = [[]]
    for file in result_files:
        if file:
            runs[-1].append(file)
        else:
            runs.append([])
    surveys = {}
    for run in filter(None, runs):
        sampled_frames = list(map(read_sampled_frames, run))
        boxes = list(map(read_boxes, run))
        thumbnail_index = ThumbnailIndex(
            list_image_locations(run, map(len, boxes)), list_image_locations(run, map(len, sampled_frames))
        )
        surveys[Survey(footage, SampledFrames.concatenate(sampled_frames), Boxes.concatenate(boxes))] = thumbnail_index
    return surveys
