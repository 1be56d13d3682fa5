"""Platt scaling: the increasing map `sigmoid(slope * logit + intercept)` from a model's logits to probabilities."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from vbd.arrays import BoolArray, FloatArray

_MIN_SLOPE = 1e-3
"""An uninformative model gets a flat calibration, never an inverted one."""


def fit_platt_scaling(
    logits: FloatArray, is_positive: BoolArray, fixed_slope: float | None = None
) -> tuple[float, float]:
    """Return the slope and intercept that minimize cross-entropy, or the identity unless both outcomes occur."""
    if is_positive.all() or not is_positive.any():
        return 1.0, 0.0
    # Platt's soft targets keep a small, perfectly separated sample from giving probabilities of 0 and 1.
    positive_count = is_positive.sum()
    negative_count = (~is_positive).sum()
    targets = np.where(is_positive, (positive_count + 1) / (positive_count + 2), 1 / (negative_count + 2))
    design_matrix = np.column_stack([logits, np.ones(len(logits))])

    def compute_loss_and_gradient(coefficients: FloatArray) -> tuple[float, FloatArray]:
        scaled_logits = design_matrix @ coefficients
        loss = float((np.logaddexp(0, scaled_logits) - targets * scaled_logits).sum())
        return loss, (expit(scaled_logits) - targets) @ design_matrix

    slope_bounds = (fixed_slope or _MIN_SLOPE, fixed_slope)
    solution = minimize(compute_loss_and_gradient, [1.0, 0.0], jac=True, bounds=[slope_bounds, (None, None)])
    slope, intercept = solution.x.tolist()
    return slope, intercept
