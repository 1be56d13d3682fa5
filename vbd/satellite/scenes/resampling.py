"""Resampling of a product's layer to a `UtmGrid`. A pixel's value does not depend on the window that is read."""

import math
from typing import Any

import cv2
import numpy as np
from affine import Affine
from numpy.typing import NDArray
from rasterio.enums import Resampling
from rasterio.io import DatasetReader
from rasterio.transform import from_bounds
from rasterio.windows import Window

from vbd.arrays import FloatArray, IntArray
from vbd.errors import InvalidFileError
from vbd.geo.crs import get_transformer
from vbd.geo.geodesy import METERS_PER_DEGREE
from vbd.geo.rasters import read_raster
from vbd.satellite.scenes.product import Asset
from vbd.satellite.utm_grid import FALSE_NORTHING_M, UtmGrid

LayerArray = NDArray[Any]
_NODE_SPACING_PX = 64
"""The spacing of exactly projected nodes. Linear interpolation between UTM zones errs by a few centimeters at it."""
_OVERVIEW_PX = 1100
_SAMPLE_FRACTION = 0.09
"""The fraction of each side that is sampled. It lies within the first of the 11 × 11 tiles of an ESA file."""
_DILATION_KERNEL = np.ones((3, 3), np.uint8)


def read_layer(asset: Asset, grid: UtmGrid, *, is_categorical: bool = False) -> LayerArray:
    """Read the raw values of `asset` on `grid`, with 0 for no data.

    Finer pixels are first reduced by an integer factor (averaged, unless `is_categorical`), and then resampled by
    nearest neighbor.
    """

    def read_pixels(raster: DatasetReader) -> LayerArray:
        crs, transform = _get_georeference(raster, asset)
        source_pixel_m = abs(transform.a) * (METERS_PER_DEGREE if raster.crs and raster.crs.is_geographic else 1)
        factor = max(min(int(grid.pixel_m / source_pixel_m + 0.1), *raster.shape), 1)
        columns, rows = _compute_source_indices(grid, crs, transform @ Affine.scale(factor))
        # A margin of one pixel reveals where the edge of a swath has darkened an average.
        left = max(int(columns.min()) - 1, 0)
        top = max(int(rows.min()) - 1, 0)
        right = min(int(columns.max()) + 2, raster.width // factor)
        bottom = min(int(rows.max()) + 2, raster.height // factor)
        if right <= left or bottom <= top:
            return np.zeros(grid.shape, raster.dtypes[0])
        pixels = _read_window(raster, asset, Window(left, top, right - left, bottom - top), factor, is_categorical)
        return _gather_pixels(pixels, rows - top, columns - left)

    return read_raster(asset.uri, read_pixels)


def read_overview(asset: Asset, side_px: int = _OVERVIEW_PX) -> LayerArray:
    """Read the whole file, downsampled to at most about `side_px` pixels per side."""
    return read_raster(asset.uri, lambda raster: _read_corner(raster, asset, 1, side_px))


def read_sample(asset: Asset, side_px: int) -> LayerArray:
    """Read like `read_overview`, but only the top left corner of a large file that would have to be fully decoded."""

    def read_pixels(raster: DatasetReader) -> LayerArray:
        # A JPEG 2000 file interleaves its overviews with the full resolution, tile by tile.
        has_fast_overview = max(raster.shape) <= _OVERVIEW_PX or (raster.driver == "GTiff" and raster.overviews(1))
        return _read_corner(raster, asset, 1 if has_fast_overview else _SAMPLE_FRACTION, side_px)

    return read_raster(asset.uri, read_pixels)


def _read_corner(raster: DatasetReader, asset: Asset, fraction: float, side_px: int) -> LayerArray:
    height, width = (math.ceil(side * fraction) for side in raster.shape)
    factor = min(math.ceil(max(height, width) / side_px), height, width)
    return _read_window(raster, asset, Window(0, 0, width // factor, height // factor), factor, False)


def _get_georeference(raster: DatasetReader, asset: Asset) -> tuple[str, Affine]:
    if raster.crs:
        return raster.crs.to_string(), raster.transform
    if asset.georeference is None:
        raise InvalidFileError(asset.uri, "has no georeference")
    return asset.georeference[0], from_bounds(*asset.georeference[1], raster.width, raster.height)


def _read_window(raster: DatasetReader, asset: Asset, window: Window, factor: int, is_categorical: bool) -> LayerArray:
    """Read `window`, which is in the pixel coordinates of the file downsampled by `factor`."""
    indexes = [index for index in asset.band_indexes if index <= raster.count]
    layers = raster.read(
        indexes,
        window=Window(*(factor * px for px in window.flatten())),
        out_shape=(len(indexes), window.height, window.width),
        resampling=Resampling.nearest if is_categorical else Resampling.average,
    )
    pixels: LayerArray = layers[0] if len(indexes) == 1 else layers.max(axis=0)
    if pixels.dtype.kind == "f":
        pixels[~np.isfinite(pixels)] = 0
    if is_categorical:
        return pixels
    if raster.nodata:
        pixels[pixels == raster.nodata] = 0
    elif raster.nodata is None and factor > 1 and not pixels.all():
        pixels[cv2.dilate((pixels == 0).view(np.uint8), _DILATION_KERNEL) > 0] = 0
    return pixels


def _compute_source_indices(grid: UtmGrid, crs: str, transform: Affine) -> tuple[IntArray, IntArray]:
    """Return the source column and row of each pixel of `grid`.

    Both are 1-D if the two grids are axis-aligned, and otherwise have the shape of `grid`.
    """
    columns = grid.column + np.arange(grid.width)
    rows = grid.row + np.arange(grid.height)
    false_northing_m = {grid.crs: 0, f"EPSG:{32700 + grid.zone}": FALSE_NORTHING_M}.get(crs)
    if false_northing_m is not None and transform.is_rectilinear and transform.a:
        source_columns = ((columns + 0.5) * grid.pixel_m - transform.c) / transform.a
        source_rows = (false_northing_m - (rows + 0.5) * grid.pixel_m - transform.f) / transform.e
        return np.floor(source_columns).astype(np.int32), np.floor(source_rows).astype(np.int32)
    nodes = [
        np.arange(indices[0] // _NODE_SPACING_PX, indices[-1] // _NODE_SPACING_PX + 2) * _NODE_SPACING_PX
        for indices in (columns, rows)
    ]
    x, y = np.meshgrid((nodes[0] + 0.5) * grid.pixel_m, -(nodes[1] + 0.5) * grid.pixel_m)
    source_columns, source_rows = ~transform @ get_transformer(grid.crs, crs).transform(x, y)
    offsets = rows - nodes[1][0], columns - nodes[0][0]
    return _interpolate_nodes(source_columns, *offsets), _interpolate_nodes(source_rows, *offsets)


def _interpolate_nodes(nodes: FloatArray, rows: IntArray, columns: IntArray) -> IntArray:
    """Interpolate `nodes` bilinearly in fixed point, which is exact and thus independent of the window."""
    fixed_nodes = np.rint(np.clip(np.nan_to_num(nodes, posinf=-1), -2e5, 2e5) * _NODE_SPACING_PX).astype(np.int32)
    node_rows, row_offsets = np.divmod(rows, _NODE_SPACING_PX)
    node_columns, column_offsets = np.divmod(columns, _NODE_SPACING_PX)
    increments = np.diff(fixed_nodes, axis=1)[:, node_columns] * column_offsets // _NODE_SPACING_PX
    row_values = (fixed_nodes[:, node_columns] + increments).astype(np.int32)
    result: IntArray = np.diff(row_values, axis=0)[node_rows]
    result *= row_offsets.astype(np.int32)[:, None]
    result //= _NODE_SPACING_PX
    result += row_values[node_rows]
    result //= _NODE_SPACING_PX
    return result


def _gather_pixels(pixels: LayerArray, rows: IntArray, columns: IntArray) -> LayerArray:
    """Index `pixels` by `rows` and `columns`, with 0 outside the array."""
    height, width = pixels.shape
    if rows.ndim == 1 and all(
        indices[0] >= 0 and indices[-1] < size and (np.diff(indices) == 1).all()
        for indices, size in ((rows, height), (columns, width))
    ):
        return pixels[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    padded = np.pad(pixels, 1)
    rows = rows.clip(-1, height) + 1
    columns = columns.clip(-1, width) + 1
    if rows.ndim == 1:
        return np.asarray(padded.take(columns, 1).take(rows, 0))
    return np.asarray(padded.ravel().take(rows * (width + 2) + columns))
