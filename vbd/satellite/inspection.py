"""Descriptions of datasets, catches and products for `vbd inspect`."""

from collections import Counter
from datetime import date
from typing import Any

import numpy as np
import shapely
from upath import UPath

from vbd.errors import InputError, InvalidFileError, Skipped
from vbd.satellite.bands import DN_PER_REFLECTANCE, sort_bands
from vbd.satellite.patch_spec import PatchSpec
from vbd.satellite.scenes.cloud_mask import get_cloud_mask_source
from vbd.satellite.scenes.composite import build_composite
from vbd.satellite.scenes.product import Product
from vbd.satellite.scenes.radiometry import resolve_scaling
from vbd.satellite.scenes.resampling import read_overview
from vbd.satellite.traps.catches import Catches
from vbd.satellite.traps.value_parsing import parse_number
from vbd.satellite.utm_grid import MAX_LATITUDE_DEG, UtmGrid, locate_patches


def describe_dataset(path: UPath) -> dict[str, Any]:
    """Return the metadata and the catch statistics of the dataset in the directory `path`."""
    from vbd.satellite.data.dataset import Dataset

    dataset = Dataset.from_directory(path)
    return {"kind": "dataset", **dataset.metadata.model_dump(mode="json"), **describe_catches(dataset.catches)}


def describe_catches(catches: Catches) -> dict[str, Any]:
    """Return counts, the date range and the bounds (west, south, east, north) of `catches`."""
    return {
        "catches": len(catches),
        "sites": len(set(catches.site)),
        "positive": int(catches.is_present.sum()),
        "first_date": str(date.fromordinal(catches.day_ordinal.min())),
        "last_date": str(date.fromordinal(catches.day_ordinal.max())),
        "bounds": [float(bound(column)) for bound in (min, max) for column in (catches.lon, catches.lat)],
        "regions": dict(sorted(Counter(filter(None, catches.region.tolist())).items())),
    }


def parse_point(text: str) -> shapely.Point:
    """Parse the `LON,LAT` value of `--at`. Raises `InputError` if it is malformed or out of range."""
    parts = [parse_number(part) for part in text.split(",")]
    if len(parts) != 2 or not (abs(parts[0]) <= 180 and abs(parts[1]) <= MAX_LATITUDE_DEG):
        raise InputError(f"--at is {text!r}; expected LON,LAT in degrees, such as 12.49,41.89")
    return shapely.Point(parts)


def describe_product(product: Product, use_pixels: bool, skipped: list[Skipped]) -> dict[str, Any]:
    """Return the offset, the cloud mask source and the bounds of `product`.

    With `use_pixels` and a local B04, also resolve the offset from the pixels and report the median reflectance. A read
    error is appended to `skipped`.
    """
    description = {
        "offset": product.offset_dn,
        "clouds": get_cloud_mask_source(product),
        "bounds": np.round(product.footprint.bounds, 5).tolist(),
    }
    red_asset = product.assets.get("B04")
    if use_pixels and red_asset and "://" not in red_asset.uri:
        try:
            scaling = resolve_scaling(product)
            values = scaling(read_overview(red_asset))
            median = float(np.median(values[values > 0])) / DN_PER_REFLECTANCE if values.any() else None
            description |= {"offset": scaling.offset_dn, "median_b04": median}
        except InvalidFileError as error:
            skipped.append(error.skipped)
    return description


def read_point_reflectance(products: list[Product], point: shapely.Point, skipped: list[Skipped]) -> dict[str, float]:
    """Return the reflectance by band of the 10 m pixel at `point`, without cloud masking.

    Bands with no data are omitted. Unreadable products are appended to `skipped`.
    """
    reflectance_by_band = {}
    for band in sort_bands(band for product in products for band in product.bands):
        patch_spec = PatchSpec(products[0].level, (band,), 10, 1, 1, "none", "closest", "keep")
        grid: UtmGrid = locate_patches(np.array([point.x]), np.array([point.y]), patch_spec)[0]
        candidates = [
            product
            for product in products
            if band in product.assets and product.footprint.intersects(grid.get_search_footprint())
        ]
        composite = build_composite(candidates, grid, patch_spec)
        skipped += composite.unreadable_products.values()
        if composite.pixels.any():
            reflectance_by_band[band] = composite.pixels.item() / DN_PER_REFLECTANCE
    return reflectance_by_band
