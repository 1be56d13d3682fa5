"""Means of a dated raster over windows before each date. A layer is used only from the day after its period ends."""

from collections.abc import Sequence
from datetime import date

import numpy as np

from vbd.arrays import FloatArray, IntArray
from vbd.errors import InvalidFileError
from vbd.geo.raster_series import RasterSeries

_MIN_LATENCY_DAYS = 5
"""Reanalyses such as ERA5 are published five days late."""


def get_max_age_days(step_days: int) -> int:
    """Return the number of days after its period for which a layer stands in for a missing successor."""
    return step_days + max(step_days // 2, _MIN_LATENCY_DAYS)


def compute_lagged_means(
    raster: RasterSeries,
    lon: FloatArray,
    lat: FloatArray,
    day_ordinals: IntArray,
    lag_windows: Sequence[tuple[int, int]],
    step_days: int,
) -> FloatArray:
    """Return the means, of shape (points, windows), with NaN for a window without a valid value.

    The value of a day is that of the newest layer that had ended by then. A static raster has it on every day.
    """
    positions, position_index = np.unique(lon + 1j * lat, return_inverse=True)
    if raster.end_ordinals is None:
        (values,) = raster.sample_layers([0], positions.real, positions.imag)
        return np.repeat(values[position_index, None], len(lag_windows), axis=1)
    starts = raster.end_ordinals
    stops = np.minimum(starts + get_max_age_days(step_days), np.append(starts[1:], np.iinfo(int).max))
    order = np.argsort(day_ordinals, kind="stable")
    sorted_days = day_ordinals[order]
    position_index = position_index[order]
    first_lags, last_lags = np.array(lag_windows).T
    # A layer covers the days from its start to before its stop, so it affects a contiguous range of sorted points.
    first_rows = np.searchsorted(sorted_days, starts[:, None] + first_lags)
    last_rows = np.searchsorted(sorted_days, stops[:, None] + last_lags)
    layer_indices = np.flatnonzero((last_rows > first_rows).any(axis=1)).tolist()
    sums, day_counts = np.zeros((2, len(lag_windows), len(order)))
    layers = raster.sample_layers(layer_indices, positions.real, positions.imag)
    for index, layer in zip(layer_indices, layers, strict=True):
        for window, (first_lag, last_lag) in enumerate(lag_windows):
            rows = slice(first_rows[index, window], last_rows[index, window])
            days = sorted_days[rows]
            values = layer[position_index[rows]]
            overlap = np.minimum(stops[index], days - first_lag + 1) - np.maximum(starts[index], days - last_lag)
            sums[window, rows] += overlap * np.nan_to_num(values)
            day_counts[window, rows] += overlap * ~np.isnan(values)
    means = np.empty((len(order), len(lag_windows)))
    means[order] = (sums / np.where(day_counts > 0, day_counts, np.nan)).T
    return means


def require_current_layers(raster: RasterSeries, name: str, day_ordinals: IntArray, step_days: int) -> None:
    """Raise `InvalidFileError` if the newest layer before one of `day_ordinals` is missing or stale."""
    if raster.end_ordinals is None:
        return
    max_age_days = get_max_age_days(step_days)
    for day in np.unique(day_ordinals).tolist():
        earlier = raster.end_ordinals[raster.end_ordinals < day]
        if not len(earlier):
            first_date = date.fromordinal(raster.end_ordinals[0])
            reason = f"has no layer of the covariate {name} before {date.fromordinal(day)}; it starts on {first_date}"
            raise InvalidFileError(raster.path, reason)
        if day - earlier[-1] > max_age_days:
            raise InvalidFileError(
                raster.path,
                f"is stale for {date.fromordinal(day)}: the newest earlier layer of the covariate {name} is of "
                f"{date.fromordinal(earlier[-1])}, and may be at most {max_age_days} days old",
            )
