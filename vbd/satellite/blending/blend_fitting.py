"""Fitting a blend to held-out component scores (stacking)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from vbd.arrays import BoolArray, FloatArray, IntArray
from vbd.satellite.bands import Component
from vbd.satellite.modeling.blend import MEMBER_COUNT, Blend, ComponentScores
from vbd.satellite.modeling.count_model import CountModel
from vbd.satellite.modeling.platt_scaling import PlattScaling

_MIN_LOG_LIKELIHOOD_GAIN = 2.0
"""A likelihood-ratio test at about the 5% level."""
_MIN_GAIN_PER_CATCH = 0.001
"""On a large table, a significant gain can still be negligible."""
_PRIOR_SITE_COUNT = 10
"""Catches of a site are not independent, so fitted weights are shrunk toward equal ones, worth this many sites."""
_MIN_SHRUNK_WEIGHT = 0.1


@dataclass(frozen=True)
class HeldOutScores:
    """Catches with the scores of models that did not train on them. `count` is None for a table without counts."""

    scores: ComponentScores
    is_present: BoolArray
    count: FloatArray | None
    effort: FloatArray
    site_index: IntArray

    def __getitem__(self, indices: IntArray) -> "HeldOutScores":
        count = None if self.count is None else self.count[indices]
        return HeldOutScores(
            self.scores[indices], self.is_present[indices], count, self.effort[indices], self.site_index[indices]
        )


def fit_blend(held_out: HeldOutScores, components: Sequence[Component], min_sensitivity: float | None) -> Blend:
    """Fit the weights, the calibration and the count model. Without both classes, the weights are equal."""
    logits = held_out.scores.stack_logits(components)
    shrinkage = _PRIOR_SITE_COUNT / (_PRIOR_SITE_COUNT + len(np.unique(held_out.site_index)))
    weights = _fit_weights(logits, held_out.is_present, shrinkage)
    calibration = PlattScaling.fit(logits @ weights, held_out.is_present, min_sensitivity)
    blend = Blend(weights=dict(zip(components, weights.tolist(), strict=True)), calibration=calibration)
    if held_out.count is None:
        return blend
    predictors = blend.stack_count_predictors(held_out.scores)
    counts = CountModel.fit(predictors, held_out.effort, held_out.count, held_out.is_present, shrinkage)
    return blend.model_copy(update={"counts": counts})


def fit_replicates(blend: Blend, held_out: HeldOutScores, seed: int) -> list[list[float]]:
    """Refit the coefficients of `blend` once per member, with a Bayesian bootstrap of the sites."""
    logits = held_out.scores.stack_logits(blend.weighted_components)
    site_index = held_out.site_index
    site_weights = np.random.default_rng(seed).exponential(size=(MEMBER_COUNT, site_index.max() + 1))
    return [_fit_logistic(logits, held_out.is_present, weights[site_index])[0].tolist() for weights in site_weights]


def _fit_weights(logits: FloatArray, is_present: BoolArray, shrinkage: float) -> FloatArray:
    """Return weights with a sum of 1.

    Backward elimination removes the components that add nothing to the others. The result is mixed, by the fraction
    `shrinkage`, with equal weights for all components that are informative alone.
    """
    component_count = logits.shape[1]
    if component_count == 1 or is_present.all() or not is_present.any():
        return np.full(component_count, 1 / component_count)
    min_gain = max(_MIN_LOG_LIKELIHOOD_GAIN, _MIN_GAIN_PER_CATCH * len(logits))

    @cache
    def fit_columns(*columns: int) -> tuple[FloatArray, float]:
        return _fit_logistic(logits[:, list(columns)], is_present, np.ones(len(logits)))

    def compute_loss(columns: Sequence[int]) -> float:
        return fit_columns(*columns)[1]

    selected = list(range(component_count))
    while len(selected) > 1:
        best_subset = min(combinations(selected, len(selected) - 1), key=compute_loss)
        if compute_loss(best_subset) - compute_loss(selected) >= min_gain:
            break
        selected = list(best_subset)
    fitted = np.zeros(component_count)
    fitted[selected] = fit_columns(*selected)[0][:-1] if len(selected) > 1 else 1
    is_informative = np.array(
        [compute_loss([]) - compute_loss([column]) >= min_gain for column in range(component_count)]
    )
    is_informative[selected] = True
    weights = (1 - shrinkage) * fitted / fitted.sum() + shrinkage * is_informative / is_informative.sum()
    weights[(fitted == 0) & (weights < _MIN_SHRUNK_WEIGHT)] = 0
    return np.asarray(weights / weights.sum())


def _fit_logistic(logits: FloatArray, is_present: BoolArray, sample_weights: FloatArray) -> tuple[FloatArray, float]:
    """Return non-negative coefficients followed by an intercept, and the loss, which has a weak ridge penalty."""
    column_count = logits.shape[1]
    design_matrix = np.column_stack([logits, np.ones(len(logits))])
    penalties = np.append(0.1 * logits.var(axis=0), 0.01)

    def compute_loss_and_gradient(parameters: FloatArray) -> tuple[float, FloatArray]:
        scores = design_matrix @ parameters
        loss = sample_weights @ (np.logaddexp(0, scores) - is_present * scores) + penalties @ parameters**2 / 2
        return float(loss), (sample_weights * (expit(scores) - is_present)) @ design_matrix + penalties * parameters

    initial = np.append(np.full(column_count, 0.5), 0)
    solution = minimize(
        compute_loss_and_gradient, initial, jac=True, bounds=[(0, None)] * column_count + [(None, None)]
    )
    return solution.x, float(solution.fun)
