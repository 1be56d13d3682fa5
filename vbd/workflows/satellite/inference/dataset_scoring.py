"""Scoring a dataset's catches on Ray Data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vbd.arrays import FloatArray, IntArray
from vbd.errors import VbdError
from vbd.io.hashing import compute_cache_key
from vbd.io.npz import read_arrays
from vbd.runtime.distributed.shards import Shard
from vbd.runtime.job import Job
from vbd.satellite.data.dataset import Dataset, PatchStore
from vbd.satellite.mapping.feature_store import SCORING_VERSION
from vbd.satellite.modeling.model_reference import ModelReference
from vbd.workflows.satellite.inference.workers import DatasetScoringWorker

_CATCHES_PER_SHARD = 256


@dataclass(frozen=True)
class ScoringTask:
    """One model and the indices of the catches that it scores. Tasks with one `output_index` fill one row of logits."""

    model: ModelReference
    store: PatchStore
    indices: IntArray
    output_index: int = 0


def score_catches(job: Job, dataset: Dataset, tasks: Sequence[ScoringTask]) -> FloatArray:
    """Return logits of shape (outputs, catches), with NaN where no task scores a catch.

    The last task must have the highest `output_index`. Raise `VbdError` if any shard fails.
    """
    catches = dataset.catches
    shards = []
    destinations = []
    for task in tasks:
        model = task.model
        # Sorting by position and date puts catches that share patches in the same shard.
        order = np.lexsort([column[task.indices] for column in (catches.day_ordinal, catches.lat, catches.lon)])
        shard_count = math.ceil(len(order) / _CATCHES_PER_SHARD)
        for indices in np.array_split(task.indices[order], shard_count):
            patch_keys = dataset.series.patch_key[indices]
            key = compute_cache_key(
                SCORING_VERSION, model.weights_path.stem, model.config.to_dict(), model.precision, patch_keys
            )
            shards.append(
                Shard(str(dataset.directory), f"{len(indices)} catches", key, (model, task.store, patch_keys))
            )
            destinations.append((task.output_index, indices))
    results = job.run_shards("scoring", shards, DatasetScoringWorker)
    if len(results) < len(shards):
        raise VbdError(job.summary.skipped[-1])
    logits = np.full((tasks[-1].output_index + 1, len(catches)), np.nan)
    for (output_index, indices), (_, path) in zip(destinations, results, strict=True):
        logits[output_index, indices] = read_arrays(path)["logits"]
    return logits
