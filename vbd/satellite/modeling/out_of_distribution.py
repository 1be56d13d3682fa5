"""Detection of spectra and seasons that lie outside a model's training data."""

from dataclasses import dataclass, field
from datetime import date

import numpy as np

from vbd.arrays import BoolArray, FloatArray, IntArray

_REFLECTANCE_NOISE_STD = 0.005
"""The variation of reflectance between passes over unchanged ground. It regularizes the covariance."""
_INLIER_PERCENTILE = 99.5
_RADIUS_FACTOR = 1.5
_SEASON_TOLERANCE_DAYS = 21
_DAYS_PER_YEAR = 366


@dataclass(frozen=True)
class TrainingDistribution:
    """A Mahalanobis ellipsoid around the mean spectra of the training windows, and the catches' days of the year."""

    center: list[float] = field(metadata={"alias": "centre"})
    whitening_matrix: list[list[float]] = field(metadata={"alias": "whitening"})
    radius: float
    days_of_year: list[int]

    @classmethod
    def from_spectra(cls, spectra: FloatArray, day_ordinals: IntArray) -> "TrainingDistribution":
        """Fit the distribution to `spectra`, of shape (catches, bands). Without bands, it has only the days."""
        days_of_year = sorted({_get_day_of_year(day) for day in np.unique(day_ordinals)})
        if not spectra.shape[1]:
            return cls([], [], 0, days_of_year)
        center = spectra.mean(axis=0)
        covariance = np.atleast_2d(np.cov(spectra.T, ddof=0)) + _REFLECTANCE_NOISE_STD**2 * np.eye(len(center))
        whitening = np.linalg.cholesky(np.linalg.inv(covariance))
        inlier_distance = np.percentile(np.linalg.norm((spectra - center) @ whitening, axis=1), _INLIER_PERCENTILE)
        radius = _RADIUS_FACTOR * max(float(inlier_distance), np.sqrt(len(center)))
        return cls(center.tolist(), whitening.tolist(), radius, days_of_year)

    def is_out_of_distribution(self, spectra: FloatArray, day: date) -> BoolArray:
        """Return which `spectra` lie outside the ellipsoid. If `day` is out of season, all of them are flagged."""
        distance = np.linalg.norm((spectra - self.center) @ np.array(self.whitening_matrix), axis=-1)
        return np.asarray((distance > self.radius) | self.is_out_of_season(day))

    def is_out_of_season(self, day: date) -> bool:
        offset_days = abs(np.array(self.days_of_year) - _get_day_of_year(day.toordinal()))
        return bool(np.minimum(offset_days, _DAYS_PER_YEAR - offset_days).min() > _SEASON_TOLERANCE_DAYS)


def compute_mean_spectra(reflectance: FloatArray, weights: FloatArray) -> FloatArray:
    """Average `reflectance`, of shape (positions, slots, bands), over slots. `weights` is (positions, slots)."""
    return np.asarray((reflectance * weights[..., None]).sum(axis=1) / weights.sum(axis=1, keepdims=True).clip(1e-6))


def _get_day_of_year(ordinal: int) -> int:
    return date.fromordinal(ordinal).timetuple().tm_yday
