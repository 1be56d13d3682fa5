"""Outlier detection for the GPS fixes of flight logs and of photo sequences."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vbd.arrays import BoolArray, FloatArray
from vbd.geo.geodesy import lonlat_to_ecef

_POSITION_WINDOW = 5
_STEP_WINDOW = 9
_TOLERANCE_STEPS = 3
_MIN_TOLERANCE_M = 25.0
"""Above the 16 m diagonal step of coordinates that are rounded to four decimals."""
_MAX_TOLERANCE_M = 500.0
_MAX_DETOUR_SPEED_M_S = 15.0


def find_outliers(time_s: FloatArray, lon: FloatArray, lat: FloatArray) -> BoolArray:
    """Return a mask of the fixes, given in time order, that are off the track and unreachable in the elapsed time.

    A fix is off the track if its distance from the rolling median exceeds several local step lengths, as in a Hampel
    filter. The speed test keeps a real detour, such as a manually taken photo of a distant roof.
    """
    fix_count = len(time_s)
    if fix_count < _POSITION_WINDOW:
        return np.zeros(fix_count, bool)
    xyz = lonlat_to_ecef(np.column_stack([lon, lat]))
    deviation_m = np.linalg.norm(xyz - _compute_rolling_median(xyz, _POSITION_WINDOW), axis=1)
    step_m = _compute_rolling_median(np.linalg.norm(np.diff(xyz, axis=0), axis=1), _STEP_WINDOW)
    tolerance_m = (_TOLERANCE_STEPS * np.append(step_m, step_m[-1])).clip(_MIN_TOLERANCE_M, _MAX_TOLERANCE_M)
    off_track = deviation_m > tolerance_m

    indices = np.arange(fix_count)
    on_track_indices = indices[~off_track]
    if len(on_track_indices):
        next_indices = np.searchsorted(on_track_indices, indices)
        reference_indices = on_track_indices.take([next_indices - 1, next_indices], mode="clip")
    else:
        reference_indices = indices.take([indices - 1, indices + 1], mode="clip")
    distance_m = np.linalg.norm(xyz[reference_indices] - xyz, axis=2)
    unreachable = distance_m > _MAX_DETOUR_SPEED_M_S * abs(time_s[reference_indices] - time_s)
    return np.asarray(off_track & unreachable.any(axis=0))


def _compute_rolling_median(values: FloatArray, window_size: int) -> FloatArray:
    """Return the lower median along axis 0. At both ends, the window is shifted to stay inside the array."""
    window_size = min(window_size, len(values))
    medians = np.quantile(sliding_window_view(values, window_size, axis=0), 0.5, axis=-1, method="lower")
    return np.asarray(medians.take(np.arange(len(values)) - window_size // 2, axis=0, mode="clip"))
