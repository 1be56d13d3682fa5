"""A hurdle model of counts: the probability of presence, and the distribution of the count on each side of it."""

from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import nnls
from scipy.special import ndtri

from vbd.arrays import BoolArray, FloatArray
from vbd.io.schema import StoredModel

INTERVAL_PROBABILITY = 0.9
_QUANTILE_LEVELS = np.linspace(0.01, 0.99, 50)
_MIN_POSITIVE_COUNT = 20


class CountPrediction(NamedTuple):
    """The expected count, and the bounds of its interval."""

    expected: FloatArray
    low: FloatArray
    high: FloatArray


class CountModel(StoredModel):
    """Given presence, `log(count / effort)` is linear in the predictors, plus an empirical residual.

    The first predictor is the calibrated logit, and the others are components' log rates. `mean_factor` converts the
    exponential of the prediction to a mean. `absent_quantiles` describes the counts below `--min-count`.
    """

    coefficients: list[float]
    intercept: float = 0
    residual_quantiles: tuple[float, ...] = tuple(ndtri(_QUANTILE_LEVELS).tolist())
    mean_factor: float = float(np.exp(0.5))
    absent_quantiles: tuple[float, ...] = (0.0,) * len(_QUANTILE_LEVELS)

    @classmethod
    def fit(
        cls, predictors: FloatArray, effort: FloatArray, count: FloatArray, is_present: BoolArray, shrinkage: float
    ) -> Self:
        """Fit to held-out `predictors`, of shape (catches, predictors). With few counts, residuals are N(0, 1).

        The coefficients are shrunk, by the fraction `shrinkage`, toward the mean of the components' log rates.
        """
        prior = np.array([0, *np.ones(predictors.shape[1] - 1) / max(predictors.shape[1] - 1, 1)])
        is_counted = is_present & np.isfinite(count)
        if is_counted.sum() < _MIN_POSITIVE_COUNT:
            return cls(coefficients=prior.tolist())
        predictors = predictors[is_counted]
        log_rate = np.log(count[is_counted] / effort[is_counted])
        # The identity rows are a ridge penalty, which bounds the coefficient of an almost constant predictor.
        design_matrix = np.vstack([predictors - predictors.mean(axis=0), np.eye(len(prior))])
        unshrunk, _ = nnls(design_matrix, np.concatenate([log_rate - log_rate.mean(), prior]))
        coefficients = (1 - shrinkage) * unshrunk + shrinkage * prior
        intercept = float((log_rate - predictors @ coefficients).mean())
        fitted = predictors @ coefficients + intercept
        absent_counts = count[~is_present] if not is_present.all() else np.zeros(1)
        return cls(
            coefficients=coefficients.tolist(),
            intercept=intercept,
            residual_quantiles=np.quantile(log_rate - fitted, _QUANTILE_LEVELS).tolist(),
            mean_factor=float(np.exp(log_rate).sum() / np.exp(fitted).sum()),
            absent_quantiles=np.quantile(absent_counts, _QUANTILE_LEVELS).tolist(),
        )

    def predict_counts(self, probability: FloatArray, predictors: FloatArray, effort: FloatArray) -> CountPrediction:
        """Return the mean and the central 90% interval. One that starts at 0 ends at the 90th percentile instead."""
        scale = effort * np.exp(predictors @ self.coefficients + self.intercept)
        absence = (1 - probability).clip(1e-9, 1 - 1e-9)

        def compute_quantile(level: FloatArray | float) -> FloatArray:
            residual = np.interp((level - absence) / (1 - absence), _QUANTILE_LEVELS, self.residual_quantiles)
            absent_count = np.interp(level / absence, _QUANTILE_LEVELS, self.absent_quantiles)
            return np.asarray(np.where(level <= absence, absent_count, np.maximum(scale * np.exp(residual), 1)).round())

        tail = (1 - INTERVAL_PROBABILITY) / 2
        low = compute_quantile(tail)
        high = compute_quantile(np.where(low > 0, 1 - tail, INTERVAL_PROBABILITY))
        expected = probability * scale * self.mean_factor + absence * np.mean(self.absent_quantiles)
        return CountPrediction(expected, low, np.maximum(low, high))
