"""Compositing: the tiles of a pass are mosaicked, and each pixel comes from the newest pass in which it is clear."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from itertools import groupby

import cv2
import numpy as np
from numpy.typing import NDArray

from vbd.arrays import BoolArray
from vbd.errors import InvalidFileError, Skipped
from vbd.io.remote.remote_files import cache_remote_files
from vbd.satellite.patch_spec import MAX_READ_PIXEL_M, PatchSpec, ReflectanceArray
from vbd.satellite.scenes.cloud_mask import read_cloud_masks
from vbd.satellite.scenes.product import Product
from vbd.satellite.scenes.radiometry import resolve_scaling
from vbd.satellite.scenes.resampling import read_layer
from vbd.satellite.utm_grid import UtmGrid

_READ_EXECUTOR = ThreadPoolExecutor(max(6, os.cpu_count() or 1))
"""Bands are read concurrently, since remote reads are bound by latency, and local ones by decompression."""


@dataclass(frozen=True)
class Composite:
    """A composited image. `day_ordinal` has the sensing date of each pixel, and 0 for an invalid pixel."""

    pixels: ReflectanceArray
    day_ordinal: NDArray[np.int32]
    unreadable_products: dict[Product, Skipped]


@cache_remote_files()
def build_composite(products: Iterable[Product], grid: UtmGrid, patch_spec: PatchSpec) -> Composite:
    """Composite `products` on `grid`. A product that cannot be read is omitted and listed in the result."""
    fine_grid = grid.to_resolution(min(grid.pixel_m, MAX_READ_PIXEL_M))
    pixels = np.zeros((len(patch_spec.bands), *fine_grid.shape), np.uint16)
    composite = Composite(pixels, np.zeros(fine_grid.shape, np.int32), {})
    sorted_products = _sort_by_priority(products, grid.zone, patch_spec.bands)
    for _, day_products in groupby(sorted_products, lambda product: product.sensing_date):
        # Within a day, the first product with data decides a pixel, so an older version cannot unmask its cloud.
        pending_mask = composite.day_ordinal == 0
        for product in day_products:
            try:
                _composite_product(product, fine_grid, patch_spec, composite, pending_mask)
            except InvalidFileError as error:
                reason = error.skipped.reason if error.skipped.input == product.name else str(error)
                composite.unreadable_products[product] = Skipped(product.name, reason)
    factor = grid.pixel_m // fine_grid.pixel_m
    if factor == 1:
        return composite
    row_maxima = composite.day_ordinal.reshape(grid.height, factor, -1).max(axis=1)
    newest_ordinals = row_maxima.reshape(*grid.shape, factor).max(axis=2)
    pixels = downsample_valid_pixels(composite.pixels, factor)
    return Composite(pixels, newest_ordinals * (pixels[0] > 0), composite.unreadable_products)


def downsample_valid_pixels(pixels: ReflectanceArray, factor: int) -> ReflectanceArray:
    """Average the valid pixels in blocks of `factor` × `factor`. A block is valid if at least half of it is."""
    if factor == 1:
        return pixels
    size = pixels.shape[2] // factor, pixels.shape[1] // factor
    valid_fraction = cv2.resize((pixels[0] > 0).astype(np.float32), size, interpolation=cv2.INTER_AREA)
    means = np.stack([cv2.resize(band, size, interpolation=cv2.INTER_AREA) for band in pixels])
    return np.asarray(np.rint(means / valid_fraction.clip(0.5)).clip(1, 65535) * (valid_fraction >= 0.5), np.uint16)


def _sort_by_priority(products: Iterable[Product], zone: int, bands: tuple[str, ...]) -> list[Product]:
    """Sort products newest first.

    Within a day, prefer complete products, then tiles of `zone`, which need no resampling, then the best version.
    """

    def get_sort_key(product: Product) -> tuple[date, bool, bool, tuple[float, str], bool, str]:
        is_complete = not product.list_missing_bands(bands)
        is_in_zone = f"_T{zone:02}" in product.name
        return (
            product.sensing_date,
            is_complete,
            is_in_zone,
            product.priority,
            product.offset_source != "doubtful",
            product.version,
        )

    return sorted(products, key=get_sort_key, reverse=True)


def _composite_product(
    product: Product, grid: UtmGrid, patch_spec: PatchSpec, composite: Composite, pending_mask: BoolArray
) -> None:
    """Update `composite` and `pending_mask` in place, reading only the rectangle that `product` can contribute to."""
    product_grid = grid.clip_to_footprint(product.footprint)
    if product_grid is None:
        return
    pending_window = _get_bounding_slices(pending_mask[grid.get_slices(product_grid)])
    if pending_window is None:
        return
    product_grid = product_grid.crop(*pending_window)
    is_pending = pending_mask[grid.get_slices(product_grid)]
    cloudy, clear = read_cloud_masks(product, product_grid) if patch_spec.clouds == "mask" else (np.False_, np.True_)
    fill_mask = is_pending & clear
    if fill_window := _get_bounding_slices(fill_mask):
        fill_grid = product_grid.crop(*fill_window)
        output_window = grid.get_slices(fill_grid)
        targets = dict(zip(patch_spec.bands, composite.pixels[:, *output_window], strict=True))
        is_filled = _composite_bands(product, fill_grid, targets, fill_mask[fill_window])
        np.copyto(composite.day_ordinal[output_window], product.sensing_date.toordinal(), where=is_filled)
        is_pending[fill_window] &= ~is_filled
    is_pending &= ~cloudy


def _composite_bands(
    product: Product, grid: UtmGrid, targets: dict[str, ReflectanceArray], fill_mask: BoolArray
) -> BoolArray:
    """Fill the pixels of `fill_mask` that are valid in every band, and return their mask. On error, fill none."""
    if missing_bands := product.list_missing_bands(tuple(targets)):
        raise InvalidFileError(product.name, f"has no band {', '.join(missing_bands)}")
    scaling = resolve_scaling(product)
    is_incomplete = np.zeros(grid.shape, bool)

    def copy_band(band: str) -> None:
        layer = scaling(read_layer(product.assets[band], grid))
        cv2.copyTo(layer, fill_mask.view(np.uint8), targets[band])
        if not layer.all():
            np.copyto(is_incomplete, True, where=layer == 0)

    futures = [_READ_EXECUTOR.submit(copy_band, band) for band in targets]
    errors = [future.exception() for future in futures]  # Waits for every band before any rollback.
    error = next(filter(None, errors), None)
    rollback_mask = fill_mask if error else fill_mask & is_incomplete
    if rollback_mask.any():
        for target in targets.values():
            target *= ~rollback_mask
    if error:
        raise error
    return fill_mask & ~rollback_mask


def _get_bounding_slices(mask: BoolArray) -> tuple[slice, slice] | None:
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    return (slice(top, top + height), slice(left, left + width)) if width else None
