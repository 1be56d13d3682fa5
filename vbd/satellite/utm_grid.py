"""A fixed pixel lattice per UTM zone, and the position of patches on it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely
from affine import Affine
from numpy.typing import ArrayLike
from shapely.affinity import translate
from shapely.geometry.base import BaseGeometry

from vbd.arrays import FloatArray, IntArray
from vbd.geo.crs import LONLAT_CRS, get_transformer
from vbd.satellite.patch_spec import PatchSpec

MAX_LATITUDE_DEG = 84
FALSE_NORTHING_M = 10_000_000
_FOOTPRINT_MARGIN_M = 1000
"""Published footprints are approximate, so a product is read if its footprint is within this distance."""


def get_utm_zone(lon: FloatArray) -> IntArray:
    return np.asarray((lon + 180) // 6 % 60 + 1, int)


def get_zone_crs(zone: int) -> str:
    """Return the zone's northern CRS, used in both hemispheres: the southern one differs by a whole number of cells."""
    return f"EPSG:{32600 + zone}"


@dataclass(frozen=True, order=True)
class UtmGrid:
    """A rectangle of a zone's lattice. Columns count east from the zone's origin, and rows south from the equator."""

    zone: int
    pixel_m: int
    column: int
    row: int
    width: int
    height: int

    def to_tuple(self) -> tuple[int, int, int, int, int, int]:
        """Return the fields in the order that stored hashes depend on."""
        return self.zone, self.pixel_m, self.column, self.row, self.width, self.height

    @property
    def crs(self) -> str:
        return get_zone_crs(self.zone)

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def bounds(self) -> tuple[int, int, int, int]:
        """West, south, east and north, in meters."""
        west = self.column * self.pixel_m
        north = -self.row * self.pixel_m
        return west, north - self.height * self.pixel_m, west + self.width * self.pixel_m, north

    @property
    def transform(self) -> Affine:
        return Affine(self.pixel_m, 0, self.bounds[0], 0, -self.pixel_m, self.bounds[3])

    def pad(self, margin_px: int) -> "UtmGrid":
        return UtmGrid(
            self.zone,
            self.pixel_m,
            self.column - margin_px,
            self.row - margin_px,
            self.width + 2 * margin_px,
            self.height + 2 * margin_px,
        )

    def to_resolution(self, pixel_m: int) -> "UtmGrid":
        """Return the smallest grid with a resolution of `pixel_m` that contains this grid."""
        west, south, east, north = self.bounds
        column = west // pixel_m
        row = -north // pixel_m
        return UtmGrid(self.zone, pixel_m, column, row, -(-east // pixel_m) - column, -(south // pixel_m) - row)

    def crop(self, rows: slice, columns: slice) -> "UtmGrid":
        height = rows.stop - rows.start
        width = columns.stop - columns.start
        return replace(self, column=self.column + columns.start, row=self.row + rows.start, width=width, height=height)

    def get_slices(self, inner_grid: "UtmGrid") -> tuple[slice, slice]:
        """Return the row and column slices of `inner_grid` within this grid."""
        top = inner_grid.row - self.row
        left = inner_grid.column - self.column
        return slice(top, top + inner_grid.height), slice(left, left + inner_grid.width)

    @classmethod
    def from_union(cls, grids: Sequence["UtmGrid"]) -> "UtmGrid":
        """Return the bounding grid of `grids`, which must share a zone and a resolution."""
        column = min(grid.column for grid in grids)
        row = min(grid.row for grid in grids)
        right = max(grid.column + grid.width for grid in grids)
        bottom = max(grid.row + grid.height for grid in grids)
        return cls(grids[0].zone, grids[0].pixel_m, column, row, right - column, bottom - row)

    def get_center(self) -> shapely.Point:
        """Return the center in longitude and latitude."""
        west, south, east, north = self.bounds
        return shapely.Point(get_transformer(self.crs, LONLAT_CRS).transform((west + east) / 2, (south + north) / 2))

    def get_search_footprint(self) -> BaseGeometry:
        """Return the area, in longitude and latitude, that a product's footprint must intersect to be read."""
        west, south, east, north = self.bounds
        margin_m = _FOOTPRINT_MARGIN_M
        return build_bounds_footprint(self.crs, (west - margin_m, south - margin_m, east + margin_m, north + margin_m))

    def clip_to_footprint(self, footprint: BaseGeometry) -> "UtmGrid | None":
        """Return the subgrid in which a product with `footprint` may have pixels, or None if it is empty."""
        lon, lat = shapely.get_coordinates(footprint.intersection(self.get_search_footprint()).segmentize(0.05)).T
        if not len(lon):
            return None
        east, north = get_transformer(LONLAT_CRS, self.crs).transform(lon.tolist(), lat.tolist())

        def compute_slice(coordinates_m: ArrayLike, origin_px: int, size_px: int) -> slice:
            margin_m = 2 * _FOOTPRINT_MARGIN_M
            extent_m = np.array([np.min(coordinates_m) - margin_m, np.max(coordinates_m) + margin_m])
            start, stop = (extent_m // self.pixel_m - origin_px).clip(0, size_px)
            return slice(int(start), int(stop))

        rows = compute_slice(np.negative(north), self.row, self.height)
        columns = compute_slice(east, self.column, self.width)
        subgrid = self.crop(rows, columns)
        return subgrid if subgrid.width and subgrid.height else None


def build_bounds_footprint(crs: str, bounds: tuple[float, float, float, float]) -> BaseGeometry:
    """Project the corners and edge midpoints of `bounds` from `crs` to a footprint in longitude and latitude."""
    west, south, east, north = bounds
    xs = np.linspace(west, east, 3)
    ys = np.linspace(south, north, 3)
    ring = xs[[0, 1, 2, 2, 2, 1, 0, 0]], ys[[0, 0, 0, 1, 2, 2, 2, 1]]
    return build_footprint(*get_transformer(crs, LONLAT_CRS).transform(*ring))


def build_footprint(lon: FloatArray, lat: FloatArray) -> BaseGeometry:
    """Build a valid polygon from a ring, split in two if it crosses the antimeridian."""
    if np.ptp(lon) < 180:
        return shapely.make_valid(shapely.Polygon(np.column_stack([lon, lat])))
    unwrapped = shapely.make_valid(shapely.Polygon(np.column_stack([lon % 360, lat])))
    return unwrapped.union(translate(unwrapped, -360)).intersection(shapely.box(-180, -90, 180, 90))


def project_to_utm(lon: FloatArray, lat: FloatArray) -> tuple[IntArray, FloatArray, FloatArray]:
    """Return the UTM zone of each location, and its easting and southing (negated northing) in meters."""
    zones = get_utm_zone(lon)
    east = np.empty(len(lon))
    south = np.empty(len(lon))
    for zone in np.unique(zones):
        in_zone = zones == zone
        x, y = get_transformer(LONLAT_CRS, get_zone_crs(zone)).transform(lon[in_zone], lat[in_zone])
        east[in_zone] = x
        south[in_zone] = -y
    return zones, east, south


def snap_to_cells(lon: FloatArray, lat: FloatArray, cell_m: int) -> tuple[FloatArray, FloatArray]:
    """Return the longitude and latitude of the center of the cell that contains each location."""
    zones, *coordinates_m = project_to_utm(lon, lat)
    east_m, south_m = (np.array(coordinates_m) // cell_m + 0.5) * cell_m
    centers = np.empty((2, len(lon)))
    for zone in np.unique(zones):
        in_zone = zones == zone
        transformer = get_transformer(get_zone_crs(zone), LONLAT_CRS)
        centers[:, in_zone] = transformer.transform(east_m[in_zone], -south_m[in_zone])
    return centers[0], centers[1]


def locate_patches(lon: FloatArray, lat: FloatArray, patch_spec: PatchSpec) -> list[UtmGrid]:
    """Return the grid of the patch around each location.

    A patch with context is aligned to the cells, since a shift of a few pixels would change every feature.
    """
    zones, *coordinates_m = project_to_utm(lon, lat)
    step_px = patch_spec.cell_px if patch_spec.context == "real" else 1
    window_px = patch_spec.window_px
    exact_corners = np.array(coordinates_m) / patch_spec.pixel_m - window_px / 2
    corners = np.floor(exact_corners / step_px + 0.5).astype(int) * step_px
    return [
        UtmGrid(zone, patch_spec.pixel_m, column, row, window_px, window_px).pad(patch_spec.halo_px)
        for zone, column, row in zip(zones.tolist(), *corners.tolist(), strict=True)
    ]
