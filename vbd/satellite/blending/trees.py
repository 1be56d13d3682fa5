"""Ensembles of gradient-boosted trees, whose members each leave out a partition of the sites."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from vbd.arrays import FloatArray, IntArray
from vbd.satellite.modeling.blend import MEMBER_COUNT

if TYPE_CHECKING:
    from lightgbm import Booster

_MAX_ROUND_COUNT = 200
_MIN_ROUND_COUNT = 60
"""With few sites, their differences in prevalence dominate the validation loss, which then stops after a few trees.

Those rank the catches badly. More trees are overconfident, which the blend's calibration corrects.
"""
_MAX_ROWS_PER_TREE = 20_000
_MIN_PARALLEL_ROW_COUNT = 20_000
_MIN_ROW_COUNT = 2 * MEMBER_COUNT
_PARAMETERS: dict[str, Any] = {
    "learning_rate": 0.08,
    "num_leaves": 12,
    "feature_fraction_bynode": 0.3,
    "extra_trees": True,  # Random thresholds give smooth responses, which transfer better to new sites.
    "lambda_l2": 5,
    "max_bin": 63,
    "bagging_freq": 1,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "verbosity": -1,
}


@dataclass(frozen=True)
class TreeEnsemble:
    """The members in LightGBM's text format. An ensemble without members predicts 0."""

    model_texts: tuple[str, ...]

    @classmethod
    def fit(
        cls,
        objective: Literal["binary", "regression"],
        features: FloatArray,
        targets: FloatArray,
        partition: IntArray,
        is_increasing: list[bool],
        seed: int,
    ) -> Self:
        """Fit a member without each partition, for the number of rounds with the lowest loss on the omitted ones.

        The response to each feature marked in `is_increasing` is constrained not to decrease.
        """
        import lightgbm  # A local import, since it takes seconds and a model of imagery alone does not need it.

        if len(targets) < _MIN_ROW_COUNT:
            return cls(())
        if len(np.unique(partition)) < MEMBER_COUNT:
            partition = np.arange(len(targets)) % MEMBER_COUNT
        folds = [
            (np.flatnonzero(partition != index), np.flatnonzero(partition == index)) for index in range(MEMBER_COUNT)
        ]
        parameters = _PARAMETERS | {
            "objective": objective,
            "seed": seed,
            "min_data_in_leaf": int(np.clip(len(targets) // 25, 2, 20)),
            "bagging_fraction": min(0.8, _MAX_ROWS_PER_TREE / len(targets)),
            "monotone_constraints": list(map(int, is_increasing)),
        }
        result: dict[str, Any] = lightgbm.cv(
            parameters,
            lightgbm.Dataset(features, targets),
            _MAX_ROUND_COUNT,
            folds=folds,
            callbacks=[lightgbm.early_stopping(_MIN_ROUND_COUNT, verbose=False)],
            return_cvbooster=True,
        )
        members = result["cvbooster"]
        round_count = max(members.best_iteration, _MIN_ROUND_COUNT)
        return cls(tuple(booster.model_to_string(round_count) for booster in members.boosters))

    def predict_members(self, features: FloatArray) -> FloatArray:
        """Return the raw scores, of shape (rows, members)."""
        scores = np.zeros((len(features), MEMBER_COUNT))
        thread_count = 1 if len(features) < _MIN_PARALLEL_ROW_COUNT else 0  # 0 selects every core.
        for index, booster in enumerate(self._boosters if len(features) else []):
            scores[:, index] = np.asarray(booster.predict(features, raw_score=True, num_threads=thread_count))
        return scores

    @cached_property
    def _boosters(self) -> list["Booster"]:
        import lightgbm

        return [lightgbm.Booster(model_str=text) for text in self.model_texts]


def assign_partitions(groups: IntArray, seed: int) -> IntArray:
    """Deal the distinct `groups` at random into `MEMBER_COUNT` partitions, and return the partition of each row."""
    distinct_groups, group_index = np.unique(groups, return_inverse=True)
    return np.random.default_rng(seed).permutation(len(distinct_groups))[group_index] % MEMBER_COUNT
