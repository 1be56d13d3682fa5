"""The raster grid of a map, and its division into blocks of cells."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from rasterio.features import geometry_mask
from shapely.geometry.base import BaseGeometry

from vbd.arrays import BoolArray, FloatArray, IntArray
from vbd.errors import InputError
from vbd.geo.crs import LONLAT_CRS, get_transformer
from vbd.geo.zones import reproject_geometry
from vbd.satellite.patch_spec import MAX_READ_PIXEL_M, PatchSpec
from vbd.satellite.utm_grid import MAX_LATITUDE_DEG, UtmGrid, get_utm_zone, get_zone_crs, project_to_utm

MAX_CELL_COUNT = 60_000_000
MAX_WIDTH_DEG = 50
_MAX_SPLIT_COST_RATIO = 0.9
"""A block is halved only if its halves cost at most this fraction of it."""


@dataclass(frozen=True)
class Block:
    """A rectangle of cells in one UTM zone. `cell_mask` marks the cells that the map needs."""

    cell_grid: UtmGrid
    cell_mask: BoolArray

    def get_image_grid(self, patch_spec: PatchSpec) -> UtmGrid:
        """Return the pixel grid that covers the patches of all the block's cells."""
        return self.cell_grid.to_resolution(patch_spec.pixel_m).pad(patch_spec.center_offset_px)


@dataclass(frozen=True)
class MapTiling:
    """A map's raster, and the blocks that supply its pixels.

    `grid` is in the UTM zone of the area's centroid, and a pixel outside that zone takes the nearest cell of its own
    zone. `pixel_cell_indices` has two parallel arrays per block: flat indices into the raster, and indices into the
    block's masked cells. `area_mask` marks the raster's pixels that belong to the area.
    """

    grid: UtmGrid
    blocks: list[Block]
    pixel_cell_indices: list[tuple[IntArray, IntArray]]
    area_mask: BoolArray


def compute_cell_centers(grid: UtmGrid, rows: IntArray, columns: IntArray) -> tuple[FloatArray, FloatArray]:
    """Return the longitude and latitude of the centers of the cells at `rows` and `columns`."""
    x = (grid.column + columns + 0.5) * grid.pixel_m
    y = -(grid.row + rows + 0.5) * grid.pixel_m
    return get_transformer(grid.crs, LONLAT_CRS).transform(x, y)


def rasterize_geometry(geometry: BaseGeometry, zone: int, cell_m: int) -> tuple[UtmGrid, BoolArray]:
    """Return the bounding grid of `geometry`, which is in degrees, and a mask of the cells whose center is inside.

    If there is no such cell, the mask has every cell that it touches. Raise `InputError` if the grid is too large.
    """
    projected = reproject_geometry(geometry, LONLAT_CRS, get_zone_crs(zone))
    west, south, east, north = np.array(projected.bounds) / cell_m
    column = int(np.floor(west))
    row = int(np.floor(-north))
    grid = UtmGrid(zone, cell_m, column, row, int(np.floor(east)) + 1 - column, int(np.floor(-south)) + 1 - row)
    if grid.width * grid.height > MAX_CELL_COUNT:
        raise InputError(f"the area spans over {MAX_CELL_COUNT:,} cells of {cell_m} m; scan it in parts")
    mask = geometry_mask([projected], grid.shape, grid.transform, invert=True)
    if not mask.any():
        mask = geometry_mask([projected], grid.shape, grid.transform, all_touched=True, invert=True)
    return grid, mask


def plan_tiling(area: BaseGeometry, patch_spec: PatchSpec, block_km: float) -> MapTiling:
    """Divide `area` into blocks with sides of at most `block_km`. Raise `InputError` if it is too large or polar."""
    west, south, east, north = area.bounds
    if east - west > MAX_WIDTH_DEG or max(-south, north) > MAX_LATITUDE_DEG:
        raise InputError(
            f"the area spans over {MAX_WIDTH_DEG} degrees or passes latitude {MAX_LATITUDE_DEG}; scan it in parts"
        )
    cell_m = patch_spec.cell_m
    grid, area_mask = rasterize_geometry(area, int(get_utm_zone(np.array([area.centroid.x]))[0]), cell_m)
    pixel_indices = np.flatnonzero(area_mask)
    zones, east_m, south_m = project_to_utm(*compute_cell_centers(grid, *np.divmod(pixel_indices, grid.width)))
    columns = (east_m // cell_m).astype(int)
    rows = (south_m // cell_m).astype(int)
    # At a finer resolution than `MAX_READ_PIXEL_M`, blocks shrink so that their images do not grow.
    max_side_cells = max(int(block_km * 1000 / cell_m * min(patch_spec.pixel_m / MAX_READ_PIXEL_M, 1)), 1)
    border_cells = patch_spec.patch_px // patch_spec.cell_px - 1
    tiling = MapTiling(grid, [], [], area_mask)
    for zone in np.unique(zones).tolist():
        zone_indices = np.flatnonzero(zones == zone)
        for indices in _split_cells(zone_indices, np.stack([rows, columns]), max_side_cells, border_cells):
            block, cell_indices = _build_block(zone, cell_m, rows[indices], columns[indices])
            tiling.blocks.append(block)
            tiling.pixel_cell_indices.append((pixel_indices[indices], cell_indices))
    return tiling


def _build_block(zone: int, cell_m: int, rows: IntArray, columns: IntArray) -> tuple[Block, IntArray]:
    """Return the smallest block with the cells at `rows` and `columns`, and their indices among its masked cells."""
    top = int(rows.min())
    left = int(columns.min())
    cell_grid = UtmGrid(zone, cell_m, left, top, int(columns.max()) + 1 - left, int(rows.max()) + 1 - top)
    flat_indices, cell_indices = np.unique((rows - top) * cell_grid.width + columns - left, return_inverse=True)
    cell_mask = np.zeros(cell_grid.shape, bool)
    cell_mask.flat[flat_indices] = True
    return Block(cell_grid, cell_mask), cell_indices


def _split_cells(
    indices: IntArray, cell_coordinates: IntArray, max_side_cells: int, border_cells: int
) -> Iterator[IntArray]:
    """Recursively partition `indices` into groups whose sides are at most `max_side_cells`.

    A group within that limit is still halved if that lowers the cost, which is the area of its bounding box with a
    border. `cell_coordinates` has the shape (2, cells).
    """

    def compute_cost(group: IntArray) -> int:
        return int(np.prod(np.ptp(cell_coordinates[:, group], axis=1) + 1 + border_cells))

    def split_along_axis(axis: int, group_count: int) -> list[IntArray]:
        coordinates = cell_coordinates[axis, indices]
        edges = np.linspace(coordinates.min(), coordinates.max() + 1, group_count + 1)
        groups = (indices[(coordinates >= start) & (coordinates < stop)] for start, stop in pairwise(edges))
        return [group for group in groups if len(group)]

    extent = np.ptp(cell_coordinates[:, indices], axis=1) + 1
    if extent.max() > max_side_cells:
        groups = split_along_axis(int(extent.argmax()), math.ceil(int(extent.max()) / max_side_cells))
    else:
        groups = min((split_along_axis(axis, 2) for axis in (0, 1)), key=lambda halves: sum(map(compute_cost, halves)))
        if sum(map(compute_cost, groups)) > _MAX_SPLIT_COST_RATIO * compute_cost(indices):
            yield indices
            return
    for group in groups:
        yield from _split_cells(group, cell_coordinates, max_side_cells, border_cells)
