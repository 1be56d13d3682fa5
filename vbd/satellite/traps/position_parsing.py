"""Latitude and longitude: parsing angles, and detecting rows in which the two are swapped."""

import math
import re
from typing import Literal

import numpy as np

from vbd.arrays import BoolArray, FloatArray
from vbd.satellite.traps.value_parsing import parse_number, strip_accents

Axis = Literal["latitude", "longitude"]

# L is leste (east). O is ovest, oeste or ouest (west).
_HEMISPHERE_SIGNS = {"latitude": {"N": 1, "S": -1}, "longitude": {"E": 1, "L": 1, "W": -1, "O": -1}}
_NEGATIVE_HEMISPHERE_WORDS = {
    "latitude": {"s", "south", "sud", "sul", "sur"},
    "longitude": {"w", "o", "west", "ovest", "oeste", "ouest"},
}
_POSITIVE_HEMISPHERE_WORDS = {"north", "nord", "norte", "east", "est", "este", "leste", "negative"}
_ANGLE_PATTERN = re.compile(
    r"""
    (?P<prefix>[NSEWOL]?) \s* (?P<sign>[-+]?) (?P<degrees>\d+(?:\.\d+)?)
    (?: (?:\s*[°o:]\s*|\s+) (?P<minutes>\d\d?(?:\.\d+)?)
        (?: (?:\s*[':]\s*|\s+) (?P<seconds>\d\d?(?:\.\d+)?) (?:\s*["']+)? | (?:\s*')? )
      | (?:\s*[°o])? )
    \s* (?P<suffix>[NSEWOL]?)
    """,
    re.VERBOSE,
)
_MAX_ANGLE_LENGTH = 60
_EARTH_RADIUS_KM = 6371
_MIN_OUTLIER_DISTANCE_KM = 1000
_OUTLIER_DISTANCE_RATIO = 3


def has_negative_hemisphere(column_name: str, axis: Axis) -> bool:
    """Return whether a column name declares south or west, as `Latitude (°S)` does and `Latitude (N/S)` does not."""
    words = set(re.findall("[a-z0-9]+", strip_accents(column_name.replace("º", " ")).lower()))
    negative_words = words & _NEGATIVE_HEMISPHERE_WORDS[axis]
    other_letters = {word for word in words - negative_words if len(word) == 1 and word not in "xy0123456789"}
    return bool(negative_words) and not other_letters and not words & _POSITIVE_HEMISPHERE_WORDS


def parse_angle(cell: str, axis: Axis, is_negative_by_default: bool = False) -> float:
    """Parse decimal degrees, or degrees, minutes and seconds such as `43°18'05"N` and `N44 49.350`.

    `is_negative_by_default` applies to a cell with no hemisphere letter. Return NaN for an invalid angle, which
    includes one with a letter of the other axis.
    """
    value = parse_number(cell)
    if not math.isnan(value):
        return -abs(value) if is_negative_by_default else value
    match = _ANGLE_PATTERN.fullmatch(cell.replace(",", ".")) if len(cell) <= _MAX_ANGLE_LENGTH else None
    if match is None:
        return math.nan
    parts = [part for part in match.group("degrees", "minutes", "seconds") if part]
    if any("." in part for part in parts[:-1]) or any(float(part) > 60 for part in parts[1:]):
        return math.nan
    value = sum(float(part) / 60**index for index, part in enumerate(parts))
    hemisphere = match["prefix"] + match["suffix"]
    if hemisphere and hemisphere not in _HEMISPHERE_SIGNS[axis]:
        return math.nan
    is_negative = _HEMISPHERE_SIGNS[axis][hemisphere] < 0 if hemisphere else is_negative_by_default
    return -value if is_negative or match["sign"] == "-" else value


def find_swapped_positions(lon: FloatArray, lat: FloatArray) -> BoolArray:
    """Mark the outliers that swapping latitude and longitude would move close to the median position."""
    if not len(lon):
        return np.zeros(0, bool)
    points_km = _compute_cartesian_km(lon, lat)
    median_km = np.median(points_km, axis=0)
    distance_km = np.linalg.norm(points_km - median_km, axis=1)
    swapped_distance_km = np.linalg.norm(_compute_cartesian_km(lat, lon) - median_km, axis=1)
    is_outlier = distance_km > max(_MIN_OUTLIER_DISTANCE_KM, _OUTLIER_DISTANCE_RATIO * float(np.median(distance_km)))
    return np.asarray(is_outlier & (abs(lon) <= 90) & (swapped_distance_km * _OUTLIER_DISTANCE_RATIO < distance_km))


def _compute_cartesian_km(lon: FloatArray, lat: FloatArray) -> FloatArray:
    """Return points on a sphere, of shape (N, 3), so that distances are continuous across the antimeridian."""
    lon_rad = np.radians(lon)
    lat_rad = np.radians(lat)
    unit_vectors = [np.cos(lat_rad) * np.cos(lon_rad), np.cos(lat_rad) * np.sin(lon_rad), np.sin(lat_rad)]
    return np.asarray(_EARTH_RADIUS_KM * np.column_stack(unit_vectors))
