"""Calibration of the network's logits to probabilities, and selection of a decision threshold."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from vbd.arrays import BoolArray, FloatArray
from vbd.ml.platt_scaling import fit_platt_scaling


@dataclass(frozen=True)
class PlattScaling:
    """The increasing map `sigmoid(slope * logit + intercept)`. Probabilities from `threshold` up predict presence."""

    slope: float
    intercept: float
    threshold: float

    def __call__(self, logits: FloatArray) -> FloatArray:
        return np.asarray(expit(self.slope * logits.astype(float) + self.intercept))

    @classmethod
    def fit(cls, logits: FloatArray, is_present: BoolArray, min_sensitivity: float | None = None) -> "PlattScaling":
        """Fit the slope and intercept by cross-entropy, then the threshold by `min_sensitivity`, or else by F1.

        Unless `is_present` has both classes, return the identity calibration with a threshold of 0.5.
        """
        if is_present.all() or not is_present.any():
            return cls(1.0, 0.0, 0.5)
        slope, intercept = fit_platt_scaling(logits, is_present)
        probability = cls(slope, intercept, 0)(logits)
        if min_sensitivity is not None:
            return cls(slope, intercept, find_sensitivity_threshold(probability, is_present, min_sensitivity))
        return cls(slope, intercept, find_best_f1_threshold(probability, is_present))


def find_best_f1_threshold(probability: FloatArray, is_present: BoolArray) -> float:
    """Return the threshold with the highest F1, halfway between the lowest accepted probability and the next lower."""
    candidates, candidate_index = np.unique(probability, return_inverse=True)
    true_positive_counts = np.bincount(candidate_index, is_present)[::-1].cumsum()[::-1]
    predicted_counts = np.bincount(candidate_index)[::-1].cumsum()[::-1]
    best_index = int((true_positive_counts / (predicted_counts + is_present.sum())).argmax())
    return float((candidates[best_index] + candidates[max(best_index - 1, 0)]) / 2)


def find_sensitivity_threshold(probability: FloatArray, is_present: BoolArray, min_sensitivity: float) -> float:
    """Return the highest threshold that accepts at least the fraction `min_sensitivity` of the positives."""
    descending = np.sort(probability[is_present])[::-1]
    return float(descending[math.ceil(round(min_sensitivity * len(descending), 9)) - 1])
