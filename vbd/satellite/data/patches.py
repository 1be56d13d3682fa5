"""Extraction of patches from scenes, and their GeoTIFF encoding."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import rasterio
from rasterio.io import MemoryFile

from vbd.arrays import FloatArray
from vbd.errors import Skipped
from vbd.io.remote.remote_files import cache_remote_files
from vbd.satellite.bands import DN_PER_REFLECTANCE
from vbd.satellite.data.views import View
from vbd.satellite.patch_spec import MAX_READ_PIXEL_M, PatchSpec, ReflectanceArray
from vbd.satellite.scenes.composite import build_composite
from vbd.satellite.scenes.product import Product
from vbd.satellite.utm_grid import UtmGrid

_NEIGHBORHOOD_PX = 2048
"""The side of a neighborhood, in pixels of 20 m or finer. It bounds the size of one composite."""


@dataclass(frozen=True)
class Patch:
    """The pixels of a view. `newest_day_ordinal` is the date of the newest valid pixel in the window, or 0."""

    view: View
    pixels: ReflectanceArray
    newest_day_ordinal: int
    unreadable_products: dict[Product, Skipped]


def get_neighborhood_key(grid: UtmGrid) -> tuple[int, int, int]:
    """Return the zone, column and row of the neighborhood that contains the top left corner of `grid`."""
    side_m = _NEIGHBORHOOD_PX * min(grid.pixel_m, MAX_READ_PIXEL_M)
    return grid.zone, grid.column * grid.pixel_m // side_m, grid.row * grid.pixel_m // side_m


def extract_patches(views: Iterable[View]) -> Iterator[Patch]:
    """Yield the patch of each distinct view. Nearby patches are cropped from one composite, to read pixels once."""
    groups = defaultdict(list)
    for view in dict.fromkeys(views):
        groups[view.days, get_neighborhood_key(view.grid)].append(view)
    with cache_remote_files():
        yield from _extract_patch_groups(groups[key] for key in sorted(groups))


def summarize_patch(pixels: ReflectanceArray, patch_spec: PatchSpec) -> FloatArray:
    """Return the valid fraction of the window, followed by the mean reflectance of its valid pixels in each band."""
    window = patch_spec.crop_window(pixels)
    valid_count = np.count_nonzero(window[0])
    return np.array([valid_count / window[0].size, *window.sum(axis=(1, 2)) / max(valid_count, 1) / DN_PER_REFLECTANCE])


def encode_patch(pixels: ReflectanceArray, view: View) -> bytes:
    """Encode `pixels` as a compressed GeoTIFF, with the georeference, bands and product names of `view`."""
    grid = view.grid
    georeference = {"crs": grid.crs, "transform": grid.transform}
    creation_options = {
        "compress": "zstd",
        "zstd_level": 1,
        "predictor": 2,
        "interleave": "band",
        "blockysize": grid.height,
    }
    with MemoryFile() as file:
        with file.open(
            "GTiff", grid.width, grid.height, len(pixels), dtype="uint16", nodata=0, **georeference, **creation_options
        ) as tiff:
            tiff.descriptions = view.patch_spec.bands
            tiff.scales = [1 / DN_PER_REFLECTANCE] * len(pixels)
            tiff.update_tags(products=" ".join(product.name for product in view.products))
            tiff.write(pixels)
        return bytes(file.read())


def decode_patch(data: bytes, band_indexes: list[int] | None = None) -> ReflectanceArray:
    """Decode the bands `band_indexes` (1-based; all by default) of a GeoTIFF from `encode_patch`."""
    # Looking up the CRS takes longer than decompressing a small patch.
    with rasterio.Env(GDAL_GEOREF_SOURCES="NONE"), MemoryFile(data) as file, file.open(driver="GTiff") as tiff:
        return np.asarray(tiff.read(band_indexes))


def _extract_patch_groups(groups: Iterable[list[View]]) -> Iterator[Patch]:
    for group in groups:
        union = UtmGrid.from_union([view.grid for view in group])
        is_dense = union.width * union.height <= 2 * sum(view.grid.width * view.grid.height for view in group)
        subgroups = [group] if is_dense else [[view] for view in group]
        for views in subgroups:
            grid = UtmGrid.from_union([view.grid for view in views])
            products = {product for view in views for product in view.products}
            composite = build_composite(products, grid, views[0].patch_spec)
            for view in views:
                unreadable_products = {
                    product: skipped
                    for product, skipped in composite.unreadable_products.items()
                    if product in view.products
                }
                window = grid.get_slices(view.grid.pad(-view.patch_spec.halo_px))
                pixels = composite.pixels[:, *grid.get_slices(view.grid)]
                yield Patch(view, pixels, int(composite.day_ordinal[window].max()), unreadable_products)
