"""Held-out predictions, their calibration and their metrics."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from vbd.arrays import ArrayTable, BoolArray, FloatArray, IntArray
from vbd.satellite.evaluation.ranking import WithinFoldRanking
from vbd.satellite.evaluation.splits import Fold
from vbd.satellite.modeling.platt_scaling import PlattScaling

METRIC_NAMES = ("accuracy", "precision", "recall", "f1", "auprc", "roc_auc", "brier", "specificity", "tss")


@dataclass(frozen=True)
class Predictions(ArrayTable):
    """One prediction per catch. `catch_index` is its index in the dataset, and `fold_number` counts from 1."""

    is_present: BoolArray
    probability: FloatArray
    is_predicted_present: BoolArray
    catch_index: IntArray
    fold_number: IntArray

    @classmethod
    def from_probability(
        cls,
        is_present: BoolArray,
        probability: FloatArray,
        threshold: float,
        catch_index: IntArray,
        fold_number: int = 1,
    ) -> "Predictions":
        """Build the predictions of one model, which are one fold."""
        fold_numbers = np.full(len(is_present), fold_number)
        return cls(is_present, probability, probability >= threshold, catch_index, fold_numbers)

    def rank_within_folds(self) -> WithinFoldRanking:
        return WithinFoldRanking(self.is_present, self.probability, self.fold_number)

    def compute_metrics(self) -> dict[str, float]:
        """Return the metrics in `METRIC_NAMES`.

        AUPRC and ROC AUC compare catches only within a fold, and are omitted if no fold has both classes.
        """
        metric_values: dict[str, FloatArray | float] = {**compute_pooled_metrics(self.stack_outcomes().sum(axis=0))}
        ranking = self.rank_within_folds()
        if ranking.two_class_folds:
            metric_values["auprc"] = ranking.compute_precision_recall().area
            metric_values["roc_auc"] = ranking.compute_roc_auc()
        return {name: float(metric_values[name]) for name in METRIC_NAMES if name in metric_values}

    def stack_outcomes(self) -> FloatArray:
        """Return, per catch, the indicators of TP, FP, FN and TN, and the squared error."""
        actual = self.is_present
        predicted = self.is_predicted_present
        indicators = [actual & predicted, ~actual & predicted, actual & ~predicted, ~actual & ~predicted]
        return np.column_stack([*indicators, (self.probability - actual) ** 2])


def compute_pooled_metrics(outcome_sums: FloatArray) -> dict[str, FloatArray]:
    """Return the metrics that pool all folds, from sums of `stack_outcomes` on the last axis. 0 / 0 is 0."""
    true_positives, false_positives, false_negatives, true_negatives, squared_error = outcome_sums.T

    def divide(numerator: FloatArray, denominator: FloatArray) -> FloatArray:
        return np.asarray(numerator / np.where(denominator > 0, denominator, 1))

    total = true_positives + false_positives + false_negatives + true_negatives
    recall = divide(true_positives, true_positives + false_negatives)
    specificity = divide(true_negatives, true_negatives + false_positives)
    return {
        "accuracy": divide(true_positives + true_negatives, total),
        "precision": divide(true_positives, true_positives + false_positives),
        "recall": recall,
        "f1": divide(2 * true_positives, 2 * true_positives + false_positives + false_negatives),
        "brier": divide(squared_error, total),
        "specificity": specificity,
        "tss": recall + specificity - 1,
    }


def cross_predict(
    is_present: BoolArray, folds: Sequence[Fold], predict_fold: Callable[[IntArray, IntArray], tuple[FloatArray, float]]
) -> Predictions:
    """Return predictions for the catches that a fold holds out, in dataset order.

    `predict_fold` takes the indices to calibrate on and those to predict, and returns probabilities and a threshold.
    It calibrates on the fold's own training catches that another fold holds out, so never on a later period.
    """
    all_held_out_indices = np.concatenate([fold.held_out_indices for fold in folds])
    fold_predictions = []
    for fold_number, fold in enumerate(folds, 1):
        indices = fold.held_out_indices
        probability, threshold = predict_fold(np.intersect1d(fold.training_indices, all_held_out_indices), indices)
        fold_predictions.append(
            Predictions.from_probability(is_present[indices], probability, threshold, indices, fold_number)
        )
    return Predictions.concatenate(fold_predictions)[np.argsort(all_held_out_indices)]


def cross_calibrate_logits(
    logits: FloatArray, is_present: BoolArray, folds: Sequence[Fold], min_sensitivity: float | None = None
) -> Predictions:
    """Apply `cross_predict` with Platt scaling. The `logits` of catches that no fold holds out are ignored."""

    def predict_fold(calibration_indices: IntArray, indices: IntArray) -> tuple[FloatArray, float]:
        calibration = PlattScaling.fit(logits[calibration_indices], is_present[calibration_indices], min_sensitivity)
        return calibration(logits[indices]), calibration.threshold

    return cross_predict(is_present, folds, predict_fold)
