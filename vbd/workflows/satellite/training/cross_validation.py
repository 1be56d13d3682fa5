"""Cross-validation of model variants: a Ray Train run per fold, then the held-out catches on Ray Data."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from upath import UPath

from vbd.arrays import FloatArray, IntArray
from vbd.io.hashing import compute_cache_key
from vbd.ml.optimization import LearningRateSchedule
from vbd.runtime.distributed.training import TrainingRunSpec, read_training_history
from vbd.runtime.job import Job
from vbd.satellite.data.batch_sampler import BatchSamplerConfig, TrainingCatches
from vbd.satellite.modeling.config import ModelConfig
from vbd.satellite.modeling.model_reference import ModelReference
from vbd.satellite.modeling.train_step import ClassifierTrainingConfig
from vbd.satellite.patch_spec import SLOT_COUNT
from vbd.workflows.satellite.inference.dataset_scoring import ScoringTask, score_catches
from vbd.workflows.satellite.settings import LearningSettings
from vbd.workflows.satellite.training.plan import ModelVariant, SatelliteTrainingPlan
from vbd.workflows.satellite.training.trainable import SatelliteTrainable

_TRAINING_VERSION = 2
"""Part of the cache key of every training. Increment it when the same inputs give different weights."""
_PAPER_SINGLE_HEAD_EPOCHS = 150
_PAPER_TEMPORAL_HEAD_EPOCHS = 120
_IDLE_WORKER_GB = 1.2
_BYTES_PER_PIXEL = 600
"""The memory that a training step needs for each input pixel."""


@dataclass(frozen=True)
class CrossValidationResult:
    """The outputs for one variant.

    `logits` has each catch's held-out logit, or NaN if no fold holds it out. `result_files` has the training result of
    each fold, followed by that of the final model if there is one.
    """

    logits: FloatArray
    result_files: list[UPath]

    def read_losses(self) -> list[list[float]]:
        """Return the training losses of each result."""
        return [read_training_history(path).losses for path in self.result_files]


def cross_validate(
    job: Job, plan: SatelliteTrainingPlan, variants: Sequence[ModelVariant], *, has_final_model: bool
) -> list[CrossValidationResult]:
    """Train each variant on each fold, and score the held-out catches. The final model trains on all catches."""
    settings = plan.settings
    training_sets = [fold.training_indices for fold in plan.folds]
    if has_final_model:
        training_sets.append(np.arange(len(plan.dataset.catches)))
    runs_per_variant = len(training_sets)
    workers_per_run = min(settings.fold_workers, settings.batch_size)
    memory_gb = max(_estimate_memory_gb(settings, variant.config, workers_per_run) for variant in variants)
    workers, concurrency = job.allocate_workers(len(variants) * runs_per_variant, workers_per_run, memory_gb)
    with job.time_stage("training"):
        weights_paths = [job.stage_file(variant.initial_weights) for variant in variants]
        run_specs = [
            _build_run_spec(plan, variant, weights_path, indices, workers.count)
            for variant, weights_path in zip(variants, weights_paths, strict=True)
            for indices in training_sets
        ]
        files = job.run_trainings(run_specs, workers, concurrency)
    files_by_variant = [files[start : start + runs_per_variant] for start in range(0, len(files), runs_per_variant)]
    tasks = [
        ScoringTask(
            ModelReference(variant.config, path, settings.precision), variant.store, fold.held_out_indices, index
        )
        for index, (variant, variant_files) in enumerate(zip(variants, files_by_variant, strict=True))
        for fold, path in zip(plan.folds, variant_files, strict=False)
    ]
    return list(map(CrossValidationResult, score_catches(job, plan.dataset, tasks), files_by_variant))


def _build_run_spec(
    plan: SatelliteTrainingPlan,
    variant: ModelVariant,
    initial_weights_path: UPath,
    indices: IntArray,
    worker_count: int,
) -> TrainingRunSpec:
    """Return the run that trains `variant` on the catches at `indices`."""
    settings = plan.settings
    catches = plan.dataset.catches[indices]
    series = plan.dataset.series[indices]
    position_index = np.unique(catches.lon + 1j * catches.lat, return_inverse=True)[1]
    order = np.lexsort([catches.day_ordinal, position_index])
    patch_keys = np.where(variant.config.get_view_mask(series.valid_fraction), series.patch_key, "")
    examples = TrainingCatches(patch_keys[order], position_index[order], catches.is_present[order])

    view_count = _get_view_count(settings, variant.config)
    sampler_config = BatchSamplerConfig(
        settings.batch_size, settings.run, view_count, settings.context_cells, settings.seed
    )
    paper_epochs = _PAPER_SINGLE_HEAD_EPOCHS if variant.config.head == "single" else _PAPER_TEMPORAL_HEAD_EPOCHS
    step_count = sampler_config.count_steps(len(indices), settings.epochs or paper_epochs)
    training_config = ClassifierTrainingConfig(
        model_config=variant.config,
        sampler_config=sampler_config,
        schedule=LearningRateSchedule(settings.optimizer, settings.learning_rate, step_count),
        dropout=settings.dropout,
        positive_weight=settings.positive_weight,
        precision=settings.precision,
    )
    key = compute_cache_key(
        _TRAINING_VERSION,
        training_config.to_dict(),
        worker_count,
        initial_weights_path.stem,
        examples.patch_keys,
        examples.position_index,
        examples.is_present,
    )
    build_trainable = partial(SatelliteTrainable, training_config, initial_weights_path, variant.store, examples)
    return TrainingRunSpec(build_trainable, step_count, key)


def _get_view_count(settings: LearningSettings, config: ModelConfig) -> int:
    """Return the number of views per catch in a training step. A head that compares views needs all of them."""
    return {"single": 1, "mean": settings.views}.get(config.head, SLOT_COUNT)


def _estimate_memory_gb(settings: LearningSettings, config: ModelConfig, worker_count: int) -> float:
    """Return the memory that each of a run's `worker_count` workers needs."""
    patch_spec = config.patch_spec
    side_px = min(patch_spec.window_px + 2 * settings.context_cells * patch_spec.cell_px, patch_spec.patch_px)
    image_count = settings.batch_size / worker_count * _get_view_count(settings, config)
    return _IDLE_WORKER_GB + image_count * side_px**2 * _BYTES_PER_PIXEL / 1e9
