"""A static or dated raster in any CRS, sampled at points: a file, a directory of dated files, or a cube."""

import re
from calendar import monthrange
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
from rasterio.io import DatasetReader
from upath import UPath

from vbd.arrays import FloatArray, IntArray
from vbd.errors import InvalidFileError
from vbd.geo.point_sampling import MAX_VALUES_PER_READ, PointSampler
from vbd.geo.raster_cubes import Cube, is_cube
from vbd.geo.rasters import read_raster
from vbd.io.paths import list_files, resolve_path

_SUFFIXES = (".tif", ".tiff", ".nc", ".nc4")
_DATE_PATTERN = re.compile(r"(?<!\d)((?:19|20)\d\d)[-_.]?(0[1-9]|1[0-2])(?:[-_.]?([0-3]\d))?(?!\d)")
_MIN_MONTH_DAYS = 28
_MIN_YEAR_DAYS = 365

RasterReader = Callable[[Callable[[DatasetReader], Any]], Any]


@dataclass(frozen=True)
class _Layer:
    path: UPath
    read: RasterReader
    band: int
    day: date | None


class RasterSeries:
    """The layers of one variable, in order of date.

    Attributes:
        end_ordinals: The last day that each layer describes, or None for a static raster. That is the layer's date,
            or the end of its month or year in a monthly or yearly series.
        step_days: The median interval between layers.
    """

    def __init__(self, source: str, default_variable: str) -> None:
        """Open `PATH` or `PATH|variable=NAME` without reading pixels. Raises `InvalidFileError`."""
        location, _, variable = source.partition("|variable=")
        self.path = resolve_path(location)
        if not self.path.exists():
            raise InvalidFileError(self.path, "does not exist")
        is_directory = self.path.is_dir() and not is_cube(self.path)
        paths = list_files(self.path, _SUFFIXES) if is_directory else [self.path]
        if not paths:
            raise InvalidFileError(self.path, f"holds no {', '.join(_SUFFIXES)} file")
        layers = [
            layer for path in paths for layer in _list_layers(path, variable or None, default_variable, is_directory)
        ]
        self._layers = sorted(layers, key=lambda layer: layer.day or date.min)
        self.end_ordinals: IntArray | None = None
        self.step_days = 1
        if len(layers) > 1 or layers[0].day:
            self.end_ordinals, self.step_days = _compute_periods(self._layers)

    def sample_layers(self, indices: Sequence[int], lon: FloatArray, lat: FloatArray) -> Iterator[FloatArray]:
        """Yield, for each layer of `indices`, the pixel that contains each point, or NaN if there is no valid one."""
        sampler = PointSampler(lon, lat)
        max_band_count = max(MAX_VALUES_PER_READ // max(len(lon), 1), 1)
        for _, group in groupby((self._layers[index] for index in indices), key=lambda layer: layer.read):
            layers = list(group)
            for start in range(0, len(layers), max_band_count):
                bands = [layer.band for layer in layers[start : start + max_band_count]]
                yield from layers[0].read(partial(sampler.read_bands, layers[0].path, bands))


def _list_layers(path: UPath, variable: str | None, default_variable: str, is_in_directory: bool) -> list[_Layer]:
    """Return a file's layers. Only a file in a directory is dated by its name."""
    name_day = _parse_date(path.stem) if is_in_directory else None
    read: RasterReader
    days: Sequence[date | None]
    if is_cube(path):
        cube = Cube(path, variable, default_variable)
        read = cube.read
        days = cube.read_dates() or [name_day] * read(lambda raster: raster.count)
    else:
        read = partial(read_raster, str(path))
        days = (
            [name_day] if name_day else [_parse_date(text or "") for text in read(lambda raster: raster.descriptions)]
        )
    return [_Layer(path, read, band, day) for band, day in enumerate(days, 1)]


def _parse_date(text: str) -> date | None:
    """Return the last YYYY-MM-DD or YYYYMMDD in `text`. A YYYY-MM gives the last day of that month."""
    matches = _DATE_PATTERN.findall(text)
    if not matches:
        return None
    year, month = map(int, matches[-1][:2])
    last_day = monthrange(year, month)[1]
    day = int(matches[-1][2] or last_day)
    return date(year, month, day) if 1 <= day <= last_day else None


def _compute_periods(layers: list[_Layer]) -> tuple[IntArray, int]:
    """Return the last day of each layer's period, and the median step. Raise unless the dates are distinct."""
    days: list[date] = []
    for layer in layers:
        if layer.day is None:
            raise InvalidFileError(
                layer.path, "is one of several layers, but has no date such as 2024-06-21 in its name or its bands"
            )
        if days and days[-1] == layer.day:
            raise InvalidFileError(layer.path, f"has a second layer for {layer.day}; give at most one layer a day")
        days.append(layer.day)
    step_days = int(np.median(np.diff([day.toordinal() for day in days]))) if len(days) > 1 else 1
    # A monthly mean is usually dated at the start of its month, when it is not yet known.
    if step_days >= _MIN_YEAR_DAYS:
        days = [date(day.year, 12, 31) for day in days]
    elif step_days >= _MIN_MONTH_DAYS:
        days = [day.replace(day=monthrange(day.year, day.month)[1]) for day in days]
    return np.array([day.toordinal() for day in days]), step_days
