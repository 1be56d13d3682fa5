"""Georeferencing and tiling of orthophotos, and of any other image without a camera pose."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
import shapely
from affine import Affine
from pyproj.exceptions import ProjError
from rasterio.io import DatasetReader
from upath import UPath

from vbd.arrays import BoolArray, FloatArray
from vbd.drone.boxes import RgbImage
from vbd.drone.media.images import read_image_header
from vbd.drone.media.orthophoto_reader import MAX_RASTER_SIDE_PX, MosaicReader, OrthophotoFile, PixelWindow
from vbd.drone.media.world_files import read_sidecar_crs, read_world_transform
from vbd.errors import InvalidFileError
from vbd.geo.crs import LONLAT_CRS, get_transformer
from vbd.geo.geodesy import compute_hectares, lonlat_to_ecef, unwrap_longitudes
from vbd.geo.rasters import read_raster

RASTER_SUFFIXES = frozenset({".jp2", ".tif", ".tiff"})
_WORLD_FILE_IMAGE_SUFFIXES = frozenset({".jpeg", ".jpg", ".png"})
TILE_PX = 1024
"""Tile side at the model's resolution. The tile grid is fixed, so results do not depend on the sharding."""
_MAX_TILE_COUNT = 1_000_000
_MAX_OVERSAMPLING = 3
"""Pixels are read at up to this many times the model's resolution, which is enough for the crops."""
_AREA_ESTIMATE_SIDE_PX = 4096
_DEFAULT_PIXEL_M = 0.05
"""Pixel size assumed to distinguish nodata from shadows and roofs in an image of unknown scale."""

WindowReader = Callable[[PixelWindow], tuple[RgbImage, BoolArray] | None]
"""Returns a window, resampled to square ground pixels, and its validity mask. Returns None if no pixel is valid."""


@dataclass(frozen=True)
class Orthophoto:
    """One file, or a mosaic of several. Without a `crs` there is no position.

    `pixel_m` is the ground width and height of a pixel, or NaN. `white_level` is the stored value that is read as 255,
    or None for 16-bit files until `with_white_level` estimates it.
    """

    files: tuple[OrthophotoFile, ...]
    size_wh: tuple[int, int]
    pixel_m: tuple[float, float]
    crs: str | None = None
    transform: Affine | None = None
    white_level: int | None = 255

    @property
    def path(self) -> UPath:
        """The path of the first file."""
        return self.files[0].path

    @property
    def pixel_aspect_scale(self) -> FloatArray:
        """The x and y scale factors that make pixels square, at the finer of the two resolutions."""
        return np.nan_to_num(np.divide(self.pixel_m, min(self.pixel_m)), nan=1)

    def pixels_to_lonlat(self, xy: FloatArray) -> FloatArray:
        """Convert pixel coordinates of shape (..., 2) to longitude and latitude, or to NaN without a georeference."""
        if not (self.crs and self.transform):
            return xy * np.nan
        x, y = np.moveaxis(np.asarray(xy, float), -1, 0)
        return np.stack(get_transformer(self.crs, LONLAT_CRS).transform(*self.transform @ (x, y)), axis=-1)

    def lonlat_to_pixels(self, lon_lat: FloatArray) -> FloatArray:
        """Convert longitude and latitude of shape (N, 2) to pixel coordinates."""
        assert self.crs and self.transform
        return np.column_stack(~self.transform @ get_transformer(LONLAT_CRS, self.crs).transform(*lon_lat.T))

    def plan_tile_groups(self, scale_factor: float, tiles_per_side: int) -> list[list[PixelWindow]]:
        """Return the tile windows, in square groups of up to `tiles_per_side` tiles per side.

        Raises `InvalidFileError` if there are too many tiles at `scale_factor`.
        """
        tile_counts = np.ceil(self.size_wh * self.pixel_aspect_scale * scale_factor / TILE_PX).astype(int).tolist()
        if math.prod(tile_counts) > _MAX_TILE_COUNT:
            raise InvalidFileError(
                self.path, f"makes over {_MAX_TILE_COUNT:,} tiles at the model's resolution; split it"
            )
        x_edges, y_edges = (
            np.linspace(0, side, count + 1).astype(int).tolist()
            for side, count in zip(self.size_wh, tile_counts, strict=True)
        )
        column_groups, row_groups = (
            [range(count)[start : start + tiles_per_side] for start in range(0, count, tiles_per_side)]
            for count in tile_counts
        )
        return [
            [
                (x_edges[column], y_edges[row], x_edges[column + 1], y_edges[row + 1])
                for row, column in product(rows, columns)
            ]
            for rows, columns in product(row_groups, column_groups)
        ]

    def build_window_reader(self, scale_factor: float, version: str = "") -> WindowReader:
        """Return a thread-safe reader for a model that resizes this image by `scale_factor`.

        An image that cannot be read by windows is cached in memory if `version` identifies its content.
        """
        scale_xy = self.pixel_aspect_scale * min(1, _MAX_OVERSAMPLING * scale_factor)
        return partial(self.with_white_level().open_reader(version).read_window, scale_xy=scale_xy)

    def open_reader(self, version: str = "") -> MosaicReader:
        pixel_m = np.nan_to_num(self.pixel_m, nan=_DEFAULT_PIXEL_M)
        return MosaicReader(self.files, self.size_wh, pixel_m, self.white_level, version)

    def index_footprints(self) -> shapely.STRtree:
        """Return a spatial index of `files`, in the mosaic's pixels."""
        return shapely.STRtree([shapely.box(*file.window) for file in self.files])

    def with_white_level(self) -> "Orthophoto":
        """Return this orthophoto with one 8-bit stretch for all its files."""
        return self if self.white_level else replace(self, white_level=self.open_reader().estimate_white_level())

    def measure_valid_hectares(self) -> float:
        """Return the area of valid ground, from a copy of reduced resolution."""
        scale_factor = min(1, _AREA_ESTIMATE_SIDE_PX / max(self.size_wh))
        reader = self.with_white_level().open_reader()
        pixel_count = 0.0
        for ((left, top, right, bottom),) in self.plan_tile_groups(scale_factor, 1):
            result = reader.read_window((left, top, right, bottom), self.pixel_aspect_scale * scale_factor)
            if result:
                _, valid_mask = result
                pixel_count += valid_mask.mean() * (right - left) * (bottom - top)
        corners = self.pixels_to_lonlat(np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * self.size_wh)
        footprint = shapely.Polygon(unwrap_longitudes(corners, corners[0, 0]))
        return compute_hectares(footprint) * pixel_count / math.prod(self.size_wh)

    def get_file_orthophoto(self, file: OrthophotoFile) -> "Orthophoto":
        """Return one of `files` as an orthophoto in its own pixels, with the mosaic's stretch."""
        left, top, right, bottom = file.window
        width, height = file.size_wh
        to_mosaic = Affine((right - left) / width, 0, left, 0, (bottom - top) / height, top)
        return replace(
            self,
            files=(replace(file, window=(0, 0, width, height)),),
            size_wh=file.size_wh,
            transform=self.transform and self.transform @ to_mosaic,
        )


def open_orthophoto(path: UPath, gsd_m: float | None = None) -> Orthophoto:
    """Open one file from its header and sidecars. `gsd_m` is used only if it has no georeference.

    Raises `InvalidFileError` if its bands or its georeference are invalid.
    """
    pixel_m = (gsd_m or math.nan,) * 2
    suffix = path.suffix.lower()
    if suffix in RASTER_SUFFIXES or (suffix in _WORLD_FILE_IMAGE_SUFFIXES and read_world_transform(path)):
        orthophoto = read_raster(str(path), partial(_describe_raster, path, pixel_m), MAX_RASTER_SIDE_PX)
        return _resolve_georeference(orthophoto)
    size_wh = read_image_header(path).size_wh
    return Orthophoto((OrthophotoFile(path, size_wh, (0, 0, *size_wh), is_windowed=False),), size_wh, pixel_m)


def _describe_raster(path: UPath, pixel_m: tuple[float, float], raster: DatasetReader) -> Orthophoto:
    dtype = raster.dtypes[0]
    if raster.count < 3 or dtype not in ("uint8", "uint16"):
        raise InvalidFileError(
            path, f"has {raster.count} bands of {dtype}; export red, green and blue with 8 or 16 bits each"
        )
    size_wh = raster.width, raster.height
    return Orthophoto(
        (OrthophotoFile(path, size_wh, (0, 0, *size_wh), dtype),),
        size_wh,
        pixel_m,
        raster.crs.to_wkt() if raster.crs else None,
        None if raster.transform.is_identity else raster.transform,
        255 if dtype == "uint8" else None,
    )


def _resolve_georeference(orthophoto: Orthophoto) -> Orthophoto:
    """Complete the file's own georeference from its sidecars, and measure its pixels on the ground."""
    path = orthophoto.path
    transform = orthophoto.transform or read_world_transform(path)
    if transform is None:
        return replace(orthophoto, crs=None)
    crs = orthophoto.crs or read_sidecar_crs(path)
    if crs is None:
        raise InvalidFileError(path, f"has map coordinates but no CRS; export it with one, or add {path.stem}.prj")
    orthophoto = replace(orthophoto, crs=crs, transform=transform)
    try:
        with np.errstate(all="ignore"):
            points_xy = np.divide(orthophoto.size_wh, 2) + np.array([[0, 0], [1, 0], [0, 1]])
            center, *neighbors = lonlat_to_ecef(orthophoto.pixels_to_lonlat(points_xy))
    except ProjError as error:
        raise InvalidFileError(path, "has a local CRS, which is not georeferenced; export it in UTM") from error
    width_m, height_m = (math.dist(neighbor, center) for neighbor in neighbors)
    # The pixel size must be finite and positive, with an aspect ratio below 10.
    if not (0 < width_m < 10 * height_m < 100 * width_m < math.inf):
        raise InvalidFileError(path, "has coordinates that do not fit its CRS; export it again")
    return replace(orthophoto, pixel_m=(width_m, width_m if abs(height_m / width_m - 1) < 0.02 else height_m))
