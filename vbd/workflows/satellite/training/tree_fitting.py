"""Fitting the tree components on the network's folds, with a shard per fold.

A shard is keyed apart from the network's training, so another covariate does not train the network again.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from upath import UPath

from vbd.arrays import IntArray
from vbd.errors import VbdError
from vbd.io.hashing import compute_cache_key
from vbd.io.npz import ArrayDict, add_prefix, read_arrays, serialize_arrays
from vbd.runtime.distributed.resources import WorkerResources, plan_workers
from vbd.runtime.distributed.shards import Shard
from vbd.runtime.job import Job
from vbd.satellite.bands import Component
from vbd.satellite.blending.tabular_model import LabeledInputs, TabularModel
from vbd.satellite.covariates.schema import TabularSchema
from vbd.satellite.evaluation.splits import TEMPORAL_KINDS
from vbd.satellite.modeling.blend import MEMBER_COUNT, ComponentScores
from vbd.workflows.satellite.training.plan import SatelliteTrainingPlan

_FITTING_VERSION = 2
"""Part of the cache key of every shard. Increment it when the same inputs give different trees."""


@dataclass(frozen=True)
class _FittingTask:
    """`data_path` has the catches and, for each fold, the indices `N/training`, `N/held_out` and `N/history`."""

    data_path: UPath
    fold_index: int
    schema: TabularSchema
    components: Sequence[Component]
    seed: int


class _TreeFittingWorker:
    def __init__(self, resources: WorkerResources) -> None:
        self.thread_count = max(resources.cpus, 1)

    def __call__(self, task: _FittingTask) -> ArrayDict:
        """Return the model's arrays, and its scores of the held-out catches."""
        arrays = read_arrays(task.data_path, "data/")
        indices = read_arrays(task.data_path, f"{task.fold_index}/")
        catches = LabeledInputs.from_arrays(arrays)
        training = indices["training"]
        model = TabularModel.fit(
            task.schema, catches[training], arrays["groups"][training], task.components, task.seed, self.thread_count
        )
        result = add_prefix("model/", model.to_arrays())
        if len(indices["held_out"]):
            scores = model.score_inputs(catches.inputs[indices["held_out"]], catches[indices["history"]])
            for name in task.components:
                result |= {f"logits/{name}": scores.logits[name], f"log_rates/{name}": scores.log_rates[name]}
        return result


def fit_trees(
    job: Job,
    plan: SatelliteTrainingPlan,
    schema: TabularSchema,
    catches: LabeledInputs,
    components: Sequence[Component],
) -> tuple[ComponentScores, TabularModel]:
    """Return the held-out scores, with NaN for a catch that no fold holds out, and the model of all catches.

    A held-out catch's history is the fold's training catches. In folds forward in time, it is every earlier catch.
    """
    all_indices = np.arange(len(catches.inputs))
    is_temporal = plan.settings.folds in TEMPORAL_KINDS
    splits: list[tuple[IntArray, IntArray]] = [(fold.training_indices, fold.held_out_indices) for fold in plan.folds]
    splits.append((all_indices, all_indices[:0]))
    arrays = add_prefix("data/", catches.to_arrays() | {"groups": plan.group_index})
    for index, (training, held_out) in enumerate(splits):
        history = all_indices if is_temporal else training
        arrays |= add_prefix(f"{index}/", {"training": training, "held_out": held_out, "history": history})
    data_path = job.stage_file(serialize_arrays(arrays))
    seed = plan.settings.seed
    key_parts = _FITTING_VERSION, data_path.stem, schema.model_dump(mode="json"), components, seed
    shards = [
        Shard(
            str(plan.dataset.directory),
            f"the trees of {len(training)} catches",
            compute_cache_key(*key_parts, index),
            _FittingTask(data_path, index, schema, components, seed),
        )
        for index, (training, _) in enumerate(splits)
    ]
    results = job.run_shards("boosting", shards, _TreeFittingWorker, plan_workers("cpu", job.max_workers))
    if len(results) < len(shards):
        raise VbdError(job.summary.skipped[-1])
    scores = ComponentScores(
        {name: np.full((len(all_indices), MEMBER_COUNT), np.nan) for name in components},
        {name: np.full(len(all_indices), np.nan) for name in components},
    )
    for fold, (_, path) in zip(plan.folds, results, strict=False):
        for name in components:
            scores.logits[name][fold.held_out_indices] = read_arrays(path, "logits/")[name]
            scores.log_rates[name][fold.held_out_indices] = read_arrays(path, "log_rates/")[name]
    return scores, TabularModel.from_arrays(read_arrays(results[-1][1], "model/"))
