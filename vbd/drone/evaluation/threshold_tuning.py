"""Grid search for the confidence threshold τ and the consistency threshold μ over cross-validation folds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import distance_transform_edt

from vbd.arrays import FloatArray, IntArray
from vbd.drone.detection.model_card import (
    DEFAULT_MU,
    DEFAULT_TAU,
    EVALUATION_LEVELS,
    LINKED_LEVELS,
    DroneCard,
    EvaluationLevel,
    Threshold,
)
from vbd.drone.evaluation.evaluator import MetricsByLevel
from vbd.drone.evaluation.match_result import Metrics, has_ground_truth

TAU_GRID = (0.05, *(tenths / 10 for tenths in range(1, 10)), 0.99)
MU_GRID = tuple(tenths / 10 for tenths in range(1, 10))
_TOLERANCE = 1e-9


@dataclass(frozen=True)
class TuningObjective:
    """Maximize the mean F-beta over the grid points whose mean recall reaches `min_recall`."""

    beta: float = 1.0
    min_recall: float = 0.0

    def compute_f_beta(self, metrics: Metrics) -> float:
        weighted_tp = (1 + self.beta**2) * metrics["tp"]
        return weighted_tp / (weighted_tp + self.beta**2 * metrics["fn"] + metrics["fp"])


@dataclass(frozen=True)
class GridSearchResults:
    """The metrics at each grid point, as `fold_metrics[tau_index][mu_index][fold_index]`."""

    taus: Sequence[float]
    mus: Sequence[float]
    fold_metrics: Sequence[Sequence[Sequence[MetricsByLevel]]]

    def list_level_class_pairs(self) -> list[tuple[EvaluationLevel, str]]:
        """List the levels and classes for which some fold has a ground-truth object."""
        folds = self.fold_metrics[0][0]
        class_names = sorted({name for fold in folds for class_metrics in fold.values() for name in class_metrics})
        return [(level, name) for level in EVALUATION_LEVELS for name in class_names if self.list_folds(level, name)]

    def list_folds(self, level: EvaluationLevel, class_name: str) -> list[int]:
        """List the folds with an object of the class. In the others, recall is undefined and F1 is always 0."""
        return [
            index
            for index, fold in enumerate(self.fold_metrics[0][0])
            if class_name in fold.get(level, {}) and has_ground_truth(fold[level][class_name])
        ]

    def compute_mean(
        self, level: EvaluationLevel, class_name: str, metric: str | TuningObjective, excluded_fold: int | None = None
    ) -> FloatArray:
        """Return the mean of a named metric or an objective over `list_folds`, with shape (taus, mus)."""

        def get_value(metrics: Metrics) -> float:
            return metrics[metric] if isinstance(metric, str) else metric.compute_f_beta(metrics)

        folds = [fold for fold in self.list_folds(level, class_name) if fold != excluded_fold]
        return np.array(
            [
                [np.mean([get_value(point[fold][level][class_name]) for fold in folds]) for point in row]
                for row in self.fold_metrics
            ]
        )

    def select_threshold(
        self, level: EvaluationLevel, class_name: str, objective: TuningObjective, excluded_fold: int | None = None
    ) -> Threshold:
        """Return the grid point that maximizes `objective` on all folds but `excluded_fold`.

        If no point reaches `min_recall`, those with the highest recall are eligible. With few objects many points tie.
        Ties go to the fewest false positives in all folds, then to the point farthest from a worse one, which is the
        most likely to generalize, and then to the point nearest to the default thresholds.
        """
        f_beta = self.compute_mean(level, class_name, objective, excluded_fold)
        recall = self.compute_mean(level, class_name, "recall", excluded_fold)
        false_positives = self._count_false_positives(level, class_name, excluded_fold)
        is_eligible = recall >= min(objective.min_recall, recall.max()) - _TOLERANCE
        is_best = is_eligible & (f_beta >= f_beta[is_eligible].max() - _TOLERANCE)
        is_best &= false_positives == false_positives[is_best].min()
        margin = np.asarray(distance_transform_edt(np.pad(is_best, 1)))[1:-1, 1:-1]
        distance_to_default = np.hypot.outer(np.subtract(self.taus, DEFAULT_TAU), np.subtract(self.mus, DEFAULT_MU))
        best_index = np.lexsort([-distance_to_default.ravel(), margin.ravel()])[-1]
        tau_index, mu_index = divmod(int(best_index), len(self.mus))
        return self._get_threshold(level, tau_index, mu_index)

    def find_nearest_threshold(self, level: EvaluationLevel, requested_threshold: Threshold) -> Threshold:
        tau_index = int(abs(np.subtract(self.taus, requested_threshold.tau)).argmin())
        mu_index = int(abs(np.subtract(self.mus, requested_threshold.mu or 0)).argmin())
        return self._get_threshold(level, tau_index, mu_index)

    def get_fold_metrics(self, threshold: Threshold) -> Sequence[MetricsByLevel]:
        """Return the metrics of each fold at `threshold`, which must be a grid point."""
        tau_index = self.taus.index(threshold.tau)
        mu_index = 0 if threshold.mu is None else self.mus.index(threshold.mu)
        return self.fold_metrics[tau_index][mu_index]

    def _count_false_positives(self, level: EvaluationLevel, class_name: str, excluded_fold: int | None) -> IntArray:
        """Return the total at each grid point, including the folds that have no object of the class."""
        folds = [
            index
            for index, fold in enumerate(self.fold_metrics[0][0])
            if index != excluded_fold and class_name in fold.get(level, {})
        ]
        return np.array(
            [
                [sum(point[fold][level][class_name]["fp"] for fold in folds) for point in row]
                for row in self.fold_metrics
            ]
        )

    def _get_threshold(self, level: EvaluationLevel, tau_index: int, mu_index: int) -> Threshold:
        return Threshold(tau=self.taus[tau_index], mu=self.mus[mu_index] if level in LINKED_LEVELS else None)


def select_thresholds(
    grid: GridSearchResults, objective: TuningObjective, notes: list[str]
) -> dict[EvaluationLevel, dict[str, Threshold]]:
    """Return the best threshold by level and class. Appends to `notes` where `min_recall` is unreachable."""
    thresholds: dict[EvaluationLevel, dict[str, Threshold]] = {}
    for level, name in grid.list_level_class_pairs():
        thresholds.setdefault(level, {})[name] = grid.select_threshold(level, name, objective)
        if level not in LINKED_LEVELS:
            continue
        max_recall = grid.compute_mean(level, name, "recall").max()
        if max_recall < objective.min_recall - _TOLERANCE:
            notes.append(
                f"no threshold gives {name} a {level} recall of {objective.min_recall:g}; the best is {max_recall:.2f}"
            )
    return thresholds


def describe_untuned_classes(card: DroneCard) -> list[str]:
    return [
        f"no held-out data has a {name} to tune on, so its scans use τ {card.tau:g} and μ {card.mu:g}"
        for name in card.classes
        if not any(name in thresholds for thresholds in card.thresholds.values())
    ]
