"""Checks that a sample of a product's pixels is plausible as the reflectance of land, water or cloud."""

from collections.abc import Mapping

import numpy as np

from vbd.arrays import FloatArray

ReflectanceSample = Mapping[str, FloatArray]
"""The valid pixels of each band, in any order."""

_MIN_REFLECTANCE = -0.02
_NEGATIVE_FRACTION_LIMITS = {"B01": 0.5, "B02": 0.25, "B03": 0.25, "B04": 0.05, "B05": 0.05}
"""Atmospheric correction can take dark ground below zero, and more so at shorter wavelengths."""
_INFRARED_NEGATIVE_FRACTION_LIMIT = 0.02
_DECLARED_NEGATIVE_FRACTION_LIMIT = 0.5
_BRIGHT_PERCENTILE = 90
_MAX_REFLECTANCE = 2.0
"""Snow and cloud that face a low sun exceed 1."""
_MAX_SWIR_REFLECTANCE = 1.2
"""Water and ice absorb B11 and B12, and the brightest sand reflects 0.8."""
_MAX_NIR_RED_DIFFERENCE = 0.9
_MIN_BRIGHTEST_REFLECTANCE = 0.008
"""Open water reflects more than this in blue or green."""


def find_implausibility(reflectance: ReflectanceSample, *, is_declared: bool) -> str | None:
    """Return a clause that describes why `reflectance` is implausible, or None.

    If the offset `is_declared`, it is accepted unless more than half of a band is negative.
    """
    return find_negative_band(reflectance, is_declared=is_declared) or _find_wrong_scale(reflectance)


def find_negative_band(reflectance: ReflectanceSample, *, is_declared: bool) -> str | None:
    """Describe the first band with too many negative values, a sign of an offset applied twice, or return None."""
    for band, values in reflectance.items():
        limit = _NEGATIVE_FRACTION_LIMITS.get(band, _INFRARED_NEGATIVE_FRACTION_LIMIT)
        fraction = (values < _MIN_REFLECTANCE).mean()
        if fraction > (_DECLARED_NEGATIVE_FRACTION_LIMIT if is_declared else limit):
            return f"{fraction:.0%} of {band} is below {_MIN_REFLECTANCE}"
    return None


def _find_wrong_scale(reflectance: ReflectanceSample) -> str | None:
    percentiles = {band: float(np.percentile(values, _BRIGHT_PERCENTILE)) for band, values in reflectance.items()}
    for band, value in percentiles.items():
        if value > (_MAX_SWIR_REFLECTANCE if band in ("B11", "B12") else _MAX_REFLECTANCE):
            return f"{band} reaches {value:.2f}"
    for band in ("B08", "B8A"):
        if {band, "B04"} <= percentiles.keys() and percentiles[band] - percentiles["B04"] > _MAX_NIR_RED_DIFFERENCE:
            return f"{band} exceeds B04 by {percentiles[band] - percentiles['B04']:.2f}"
    if {"B02", "B03"} <= percentiles.keys() and max(percentiles.values()) < _MIN_BRIGHTEST_REFLECTANCE:
        return f"no band reaches {_MIN_BRIGHTEST_REFLECTANCE}"
    return None
