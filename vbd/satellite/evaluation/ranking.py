"""Ranking metrics that compare catches only within a fold.

Each fold has its own model and calibration, so probabilities from different folds are not on one scale.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from sklearn.metrics import precision_recall_curve

from vbd.arrays import BoolArray, FloatArray, IntArray


class PrecisionRecallCurve(NamedTuple):
    """`precision[i]` holds from `recall[i - 1]` to `recall[i]`. `prevalence` is a constant predictor's area."""

    recall: FloatArray
    precision: FloatArray
    prevalence: float

    @property
    def area(self) -> float:
        return float(np.diff(self.recall) @ self.precision[1:])


class WithinFoldRanking:
    """The order of the catches by `probability` in each fold. Only folds with both classes contribute."""

    def __init__(self, is_present: BoolArray, probability: FloatArray, fold_numbers: IntArray) -> None:
        self._is_present = is_present
        self._probability = probability
        fold_indices = [np.flatnonzero(fold_numbers == number) for number in np.unique(fold_numbers)]
        self.two_class_folds = [indices for indices in fold_indices if 0 < is_present[indices].sum() < len(indices)]
        self._ranks = [np.unique(probability[indices], return_inverse=True)[1] for indices in self.two_class_folds]

    @cached_property
    def _sorted_folds(self) -> list[tuple[IntArray, IntArray, IntArray, IntArray]]:
        """Each fold's positives and negatives by probability, and the negatives below and not above each positive."""
        folds: list[tuple[IntArray, IntArray, IntArray, IntArray]] = []
        for indices in self.two_class_folds:
            order = indices[self._probability[indices].argsort()]
            positives = order[self._is_present[order]]
            negatives = order[~self._is_present[order]]
            find_positions = self._probability[negatives].searchsorted
            scores = self._probability[positives]
            folds.append((positives, negatives, find_positions(scores, "left"), find_positions(scores, "right")))
        return folds

    def compute_roc_auc(self, weights: FloatArray | IntArray | None = None) -> float:
        """Return the fraction of same-fold (positive, negative) pairs that are concordant.

        A tie counts as half. `weights` is the multiplicity of each catch. The result is 0.5 if there is no pair.
        """
        if weights is None:
            weights = np.ones(len(self._is_present))
        concordant_count = 0.0
        pair_count = 0.0
        for positives, negatives, lower_counts, lower_or_tied_counts in self._sorted_folds:
            positive_weights = weights[positives]
            cumulative_weights = np.append(0, weights[negatives].cumsum())
            beaten_weights = cumulative_weights[lower_counts] + cumulative_weights[lower_or_tied_counts]
            concordant_count += float(positive_weights @ beaten_weights) / 2
            pair_count += float(positive_weights.sum() * cumulative_weights[-1])
        return concordant_count / pair_count if pair_count else 0.5

    def compute_resampled_scores(self, site_index: IntArray, site_weights: FloatArray) -> dict[str, FloatArray]:
        """Return the ROC AUC and AUPRC for each column of `site_weights`, of shape (sites, resamples).

        A score is NaN for a resample in which no fold has both classes.
        """
        concordant_counts, pair_counts, precision_sums, catch_counts = np.zeros((4, site_weights.shape[1]))
        for indices, ranks in zip(self.two_class_folds, self._ranks, strict=True):
            shape = (ranks.max() + 1, len(site_weights))
            positives, negatives = (
                csr_array((mask * 1.0, (ranks.max() - ranks, site_index[indices])), shape) @ site_weights
                for mask in (self._is_present[indices], ~self._is_present[indices])
            )
            true_positives = positives.cumsum(axis=0)
            false_positives = negatives.cumsum(axis=0)
            fold_pair_counts = true_positives[-1] * false_positives[-1]
            concordant_counts += (negatives * (true_positives - positives / 2)).sum(axis=0)
            pair_counts += fold_pair_counts
            precision = true_positives / (true_positives + false_positives).clip(1e-9)
            sizes = (true_positives[-1] + false_positives[-1]) * (fold_pair_counts > 0)
            precision_sums += sizes * (positives * precision).sum(axis=0) / true_positives[-1].clip(1e-9)
            catch_counts += sizes
        undefined = np.where(pair_counts > 0, 0, np.nan)
        return {
            "auprc": precision_sums / (catch_counts + undefined),
            "roc_auc": concordant_counts / (pair_counts + undefined),
        }

    def compute_precision_recall(self) -> PrecisionRecallCurve:
        """Return the folds' mean precision at each recall, weighted by fold size.

        Its area is the same weighted mean of the folds' average precision. `two_class_folds` must not be empty.
        """
        curves = []
        for indices in self.two_class_folds:
            precision, recall, _ = precision_recall_curve(self._is_present[indices], self._probability[indices])
            curves.append((recall[::-1], precision[::-1]))
        all_recalls = np.unique(np.concatenate([recall for recall, _ in curves]))
        precisions = [precision[np.searchsorted(recall, all_recalls)] for recall, precision in curves]
        mean_precision = np.average(precisions, axis=0, weights=[len(indices) for indices in self.two_class_folds])
        prevalence = self._is_present[np.concatenate(self.two_class_folds)].mean()
        return PrecisionRecallCurve(all_recalls, mean_precision, float(prevalence))
