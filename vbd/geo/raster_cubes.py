"""NetCDF and Zarr cubes, as GDAL presents them: a raster with a band per time step."""

import re
import tempfile
import weakref
from collections.abc import Callable
from datetime import date, datetime, timedelta
from typing import TypeVar

from rasterio.errors import RasterioError
from rasterio.io import DatasetReader
from upath import UPath

from vbd.errors import InvalidFileError
from vbd.io.paths import is_local
from vbd.redaction import summarize_exception

Result = TypeVar("Result")
_NETCDF_SUFFIXES = (".nc", ".nc4")
_ZARR_MARKERS = (".zgroup", ".zarray", "zarr.json")
_TIME_UNIT_PATTERN = re.compile(
    r"(day|hour|minute|second)s? since (\d+)-(\d+)-(\d+)(?:[ T](\d+):(\d+))?", re.IGNORECASE
)
_GREGORIAN_CALENDARS = ("standard", "gregorian", "proleptic_gregorian")
_GREGORIAN_START = datetime(1582, 10, 15)


def is_cube(path: UPath) -> bool:
    return path.suffix.lower() in _NETCDF_SUFFIXES or any((path / name).is_file() for name in _ZARR_MARKERS)


class Cube:
    """One variable of a cube. A remote cube is copied to a temporary directory, so GDAL opens no connection."""

    def __init__(self, path: UPath, variable: str | None, default_variable: str) -> None:
        """Select `variable`, or else the only gridded one, or else `default_variable`. Raises `InvalidFileError`."""
        self.path = path
        self._driver = "netCDF" if path.suffix.lower() in _NETCDF_SUFFIXES else "Zarr"
        self._gdal_name = path.path
        if not is_local(path):
            directory = tempfile.TemporaryDirectory()
            weakref.finalize(self, directory.cleanup)
            self._gdal_name = f"{directory.name}/cube{path.suffix}"
            path.fs.get(path.path, self._gdal_name, recursive=True)
        names = self.read(self._list_variables)
        selected = variable or (next(iter(names)) if len(names) == 1 else default_variable)
        if selected not in names:
            raise InvalidFileError(
                path, f"has the variables {', '.join(names) or 'none'}; select one with 'PATH|variable=NAME'"
            )
        self._gdal_name = names[selected]

    def read(self, read_function: Callable[[DatasetReader], Result]) -> Result:
        """Open the variable and return the result of `read_function`. Raises `InvalidFileError`."""
        try:
            with DatasetReader(self._gdal_name, driver=[self._driver]) as raster:
                return read_function(raster)
        except RasterioError as error:
            raise InvalidFileError(self.path, f"cannot be read ({summarize_exception(error)})") from None

    def read_dates(self) -> list[date] | None:
        """Return the date of each band, or None if there is no time dimension."""
        return self.read(self._parse_band_dates)

    def _list_variables(self, raster: DatasetReader) -> dict[str, str]:
        """Return GDAL's name for each variable that is on a grid, which excludes coordinates and their bounds."""
        gdal_names = [name for key, name in raster.tags(ns="SUBDATASETS").items() if key.endswith("_NAME")]
        if not gdal_names:
            return {raster.tags(1).get("NETCDF_VARNAME", self.path.stem): self._gdal_name}
        names = {}
        for gdal_name in gdal_names:
            with DatasetReader(gdal_name, driver=[self._driver]) as variable:
                if min(variable.shape) > 1 and not gdal_name.endswith(("bnds", "bounds")):
                    names[gdal_name.rpartition(":")[2].lstrip("/")] = gdal_name
        return names

    def _parse_band_dates(self, raster: DatasetReader) -> list[date] | None:
        tags = raster.tags() | raster.tags(1)
        for key, text in tags.items():
            dimension = re.fullmatch(r"(.+)#units|DIM_(.+)_UNIT", key)
            unit = _TIME_UNIT_PATTERN.match(text)
            if not dimension or not unit:
                continue
            value_key = f"NETCDF_DIM_{dimension[1]}" if dimension[1] else f"DIM_{dimension[2]}_VALUE"
            if value_key not in tags:
                continue
            year, month, day, hour, minute = (int(part or 0) for part in unit.groups()[1:])
            origin = datetime(year, month, day, hour, minute)
            calendar = tags.get(f"{dimension[1]}#calendar", "standard").lower()
            if calendar not in _GREGORIAN_CALENDARS or origin < _GREGORIAN_START:
                raise InvalidFileError(
                    self.path, f"has times in {text!r}, calendar {calendar}; expected Gregorian dates"
                )
            offsets = (float(raster.tags(band)[value_key]) for band in raster.indexes)
            return [(origin + timedelta(**{f"{unit[1].lower()}s": offset})).date() for offset in offsets]
        return None
