"""Reading the pixels of a raster at longitudes and latitudes."""

from collections.abc import Iterator

import numpy as np
from pyproj import CRS
from rasterio.io import DatasetReader
from rasterio.windows import Window
from upath import UPath

from vbd.arrays import FloatArray, IntArray
from vbd.errors import InvalidFileError
from vbd.geo.crs import LONLAT_CRS, get_transformer
from vbd.geo.geodesy import unwrap_longitudes

_TILE_PX = 1024
MAX_VALUES_PER_READ = 1 << 24


class PointSampler:
    """Reads only the tiles that contain points. It locates the points once for each distinct grid."""

    def __init__(self, lon: FloatArray, lat: FloatArray) -> None:
        self._lon_lat = np.column_stack([lon, lat])
        self._tiles_by_grid: dict[object, list[tuple[Window, IntArray, IntArray, IntArray]]] = {}

    def read_bands(self, path: UPath, bands: list[int], raster: DatasetReader) -> FloatArray:
        """Return the scaled values, of shape (bands, points)."""
        grid = (raster.crs and raster.crs.to_wkt(), raster.transform, raster.shape)
        if grid not in self._tiles_by_grid:
            self._tiles_by_grid[grid] = list(self._iter_tiles(path, raster))
        values = np.full((len(bands), len(self._lon_lat)), np.nan, np.float32)
        for window, point_indices, rows, columns in self._tiles_by_grid[grid]:
            band_count = max(MAX_VALUES_PER_READ // (window.width * window.height), 1)
            for start in range(0, len(bands), band_count):
                pixels = raster.read(bands[start : start + band_count], window=window, masked=True)[:, rows, columns]
                values[start : start + band_count, point_indices] = pixels.astype(np.float32).filled(np.nan)
        scales, offsets = np.array([raster.scales, raster.offsets])[:, np.subtract(bands, 1), None]
        return np.where(np.isfinite(values), values * scales + offsets, np.nan)

    def _iter_tiles(self, path: UPath, raster: DatasetReader) -> Iterator[tuple[Window, IntArray, IntArray, IntArray]]:
        """Yield a window, the indices of its points, and their rows and columns within it."""
        center_x, center_y = raster.transform @ (raster.width / 2, raster.height / 2)
        is_in_degrees = abs(center_x) <= 360 and abs(center_y) <= 90
        if raster.transform.is_identity or not (raster.crs or is_in_degrees):
            raise InvalidFileError(path, "has no georeference; save it with its CRS")
        crs = raster.crs.to_wkt() if raster.crs else LONLAT_CRS
        xy = np.column_stack(get_transformer(LONLAT_CRS, crs).transform(*self._lon_lat.T))
        if CRS(crs).is_geographic:
            xy = unwrap_longitudes(xy, center_x)  # Climate grids often run from 0 to 360 degrees.
        columns, rows = np.floor(~raster.transform @ np.nan_to_num(xy.T, posinf=1e12, neginf=-1e12)).astype(int)
        inside = np.flatnonzero((rows >= 0) & (rows < raster.height) & (columns >= 0) & (columns < raster.width))
        tile_keys = rows[inside] // _TILE_PX * raster.width + columns[inside] // _TILE_PX
        for tile_key in np.unique(tile_keys):
            indices = inside[tile_keys == tile_key]
            top = int(rows[indices].min())
            left = int(columns[indices].min())
            window = Window(left, top, int(columns[indices].max()) + 1 - left, int(rows[indices].max()) + 1 - top)
            yield window, indices, rows[indices] - top, columns[indices] - left
