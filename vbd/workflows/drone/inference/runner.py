"""Running models on image and video shards, as one stage on Ray Data."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from upath import UPath

from vbd.drone.camera.distortion import Lens
from vbd.drone.camera.footage import Overrides
from vbd.drone.detection.model_card import DEFAULT_OVERLAP, DroneCard
from vbd.drone.detection.model_reference import ModelReference
from vbd.io.hashing import compute_cache_key
from vbd.io.paths import resolve_path
from vbd.ml.precision import Precision
from vbd.runtime.distributed.shards import Shard
from vbd.runtime.job import Job
from vbd.workflows.drone.inference.video_shards import FrameSamplingConfig
from vbd.workflows.drone.inference.workers import FORMAT_VERSION, DetectionWorker
from vbd.workflows.drone.settings import FlightSettings


def build_overrides(settings: FlightSettings) -> Overrides:
    log = settings.log and resolve_path(settings.log)
    lens = settings.lens and Lens.from_file(resolve_path(settings.lens))
    return Overrides(log or None, settings.log_start, settings.gsd, settings.pitch, settings.focal_mm, lens or None)


def build_sampling_config(
    settings: FlightSettings, recipe: str, tuned_overlap: float | None = None
) -> FrameSamplingConfig:
    """Return the frame sampling of `recipe`. `tuned_overlap` applies if `settings` has no overlap."""
    overlap = 1.0 if recipe == "paper" else settings.overlap or tuned_overlap or DEFAULT_OVERLAP
    return FrameSamplingConfig(overlap, recipe == "paper", settings.shard_seconds)


def stage_detector(job: Job, card: DroneCard, weights: bytes, precision: Precision) -> ModelReference:
    """Make `weights` readable by the job's workers, and return a reference to the model."""
    return ModelReference(card, {"": job.stage_weights(weights)}, precision)


def run_inference(
    job: Job, stage: str, requests: Sequence[tuple[ModelReference | None, Sequence[Shard[Any]]]]
) -> list[list[UPath | None]]:
    """Return, per request, each shard's result file, or None if it failed. Without a model, only motion is measured."""
    shards_by_request = [
        [
            replace(
                shard,
                key=compute_cache_key(FORMAT_VERSION, model and model.cache_key, shard.key),
                task=(model, shard.task),
            )
            for shard in shards
        ]
        for model, shards in requests
    ]
    workers = job.workers if any(model for model, _ in requests) else replace(job.workers, use_gpu=False)
    shards = [shard for shards in shards_by_request for shard in shards]
    files = (
        {shard.key: file for shard, file in job.run_shards(stage, shards, DetectionWorker, workers)} if shards else {}
    )
    return [[files.get(shard.key) for shard in shards] for shards in shards_by_request]
