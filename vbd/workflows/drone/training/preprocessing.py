"""Resampling labeled data to the working resolution on Ray Data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from upath import UPath

from vbd.drone.data.dataset import Sample
from vbd.drone.data.training_images import (
    ResampledFiles,
    TrainingImage,
    apply_validity_masks,
    plan_training_images,
)
from vbd.drone.detection.resolution import WorkingResolution
from vbd.errors import Skipped
from vbd.inputs.labeled_dataset import LabeledDataset
from vbd.io.hashing import compute_cache_key
from vbd.runtime.distributed.shards import Shard
from vbd.runtime.job import Job
from vbd.workflows.drone.inference.shard_files import read_error_reasons, read_file_errors
from vbd.workflows.drone.inference.workers import FORMAT_VERSION
from vbd.workflows.drone.training.resampling import FrameSelection, ResamplingTask, WindowResampler, read_masks

_IMAGES_PER_SHARD = 64
_WINDOWS_PER_SHARD = 16
_WINDOW_VERSION = 1
"""Part of a window shard's key. Increment it when the same files would give other pixels."""
PlannedShard = tuple[Shard[ResamplingTask], list[TrainingImage]]


def plan_resampling_shards(
    dataset: LabeledDataset, resolution: WorkingResolution, classes: Sequence[str]
) -> list[PlannedShard]:
    """Return shards for a `WindowResampler`, each with the images it will store. Keys do not depend on boxes."""
    images = [image for sample in dataset.samples for image in plan_training_images(sample, resolution, classes)]
    planned_shards = []
    for _, group in groupby(images, _get_shard_group):
        group_images = list(group)
        shard_size = _WINDOWS_PER_SHARD if group_images[0].window else _IMAGES_PER_SHARD
        for start in range(0, len(group_images), shard_size):
            shard_images = group_images[start : start + shard_size]
            planned_shards.append(
                _plan_window_shard(shard_images, dataset.digests)
                if shard_images[0].window
                else _plan_frame_shard(shard_images, resolution, dataset.digests)
            )
    return planned_shards


def _plan_window_shard(images: list[TrainingImage], digests: Mapping[UPath, str]) -> PlannedShard:
    windows = tuple(image.window for image in images if image.window)
    orthophotos = {id(window.orthophoto): window.orthophoto for window in windows}.values()
    key = compute_cache_key(
        _WINDOW_VERSION,
        [
            (
                orthophoto.pixel_m,
                orthophoto.white_level,
                [(digests[file.path], file.window) for file in orthophoto.files],
            )
            for orthophoto in orthophotos
        ],
        [
            (
                digests[window.orthophoto.path],
                window.bounds,
                window.scale_factor,
                window.checked_area and window.checked_area.wkb_hex,
            )
            for window in windows
        ],
    )
    description = "{} windows from x {}, y {}".format(len(windows), *windows[0].tile)
    return Shard(str(windows[0].orthophoto.path), description, key, windows), images


def _plan_frame_shard(
    images: list[TrainingImage], resolution: WorkingResolution, digests: Mapping[UPath, str]
) -> PlannedShard:
    task = []
    for _, group in groupby(images, _get_decoding_group):
        group_images = list(group)
        sample = group_images[0].sample
        scale_factors = {
            image.frame: resolution.get_scale_factor(sample.image_specs[image.frame]) for image in group_images
        }
        task.append(FrameSelection(sample.video or sample.path, scale_factors))
    first = images[0]
    last = images[-1]
    key = compute_cache_key(
        FORMAT_VERSION, [(digests[image.sample.path], image.frame, image.size_wh) for image in images]
    )
    if first.sample.video:
        return Shard(str(first.sample.path), f"frames {first.frame} to {last.frame}", key, task), images
    description = f"{first.sample.path.name} to {last.sample.path.name}"
    return Shard(str(first.sample.path.parent), description, key, task), images


def resample_images(job: Job, plans: Sequence[list[PlannedShard]]) -> list[ResampledFiles]:
    """Run several results of `plan_resampling_shards` as one stage. Unreadable images are listed as skipped."""
    shards = [shard for plan in plans for shard, _ in plan]
    results = job.run_shards("resampling", shards, WindowResampler, replace(job.workers, use_gpu=False))
    files = {shard.key: file for shard, file in results}

    def read_result(key: str, images: list[TrainingImage]) -> tuple[UPath, list[TrainingImage]]:
        if images[0].window:
            errors = {error.input: error for error in read_file_errors(files[key])}
            job.summary.skipped += errors.values()
            return files[key], apply_validity_masks(images, read_masks(files[key]))
        images_with_reasons = list(zip(images, read_error_reasons(files[key]), strict=True))
        job.summary.skipped += dict.fromkeys(
            Skipped(str(image.sample.path), reason) for image, reason in images_with_reasons if reason
        )
        return files[key], [image for image, reason in images_with_reasons if not reason]

    files_by_plan = [[read_result(shard.key, images) for shard, images in plan if shard.key in files] for plan in plans]
    return [[(file, images) for file, images in plan_files if images] for plan_files in files_by_plan]


def _get_shard_group(image: TrainingImage) -> tuple[UPath, bool]:
    """A shard holds frames of one video, or either the images or the windows of one directory."""
    sample = image.sample
    return sample.path if sample.video else sample.path.parent, image.window is None


def _get_decoding_group(image: TrainingImage) -> tuple[Sample, int | None]:
    """Frames of one sample that follow the same keyframe are decoded in one pass."""
    video = image.sample.video
    return image.sample, video.find_keyframe_index(image.frame) if video else None
