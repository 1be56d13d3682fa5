"""Rasters with no metadata file: a file per band, or all bands in one."""

import posixpath
from collections.abc import Mapping
from dataclasses import replace
from operator import attrgetter

from upath import UPath

from vbd.errors import InvalidFileError
from vbd.geo.rasters import read_raster
from vbd.satellite.bands import DN_PER_REFLECTANCE, SCL, ProcessingLevel, parse_layer_name, sort_bands
from vbd.satellite.scenes.product import (
    Asset,
    Product,
    compute_product_rank,
    get_baseline_offset,
    parse_baseline,
    parse_level,
    parse_sensing_date,
)
from vbd.satellite.utm_grid import build_bounds_footprint

_BROWSER_SUFFIX = "_(raw)"
_BROWSER_DN_PER_REFLECTANCE = 65_535
"""The scale of the 16-bit exports of EO Browser and Copernicus Browser, which have no offset."""


def read_band_stack(
    path: UPath, version: str, level: ProcessingLevel | None, band_order: tuple[str, ...]
) -> Product | None:
    """Read a multiband raster as a product, or return None if it has no Sentinel-2 band.

    `band_order` names the bands of a file that has no band descriptions.
    """
    names = read_raster(str(path), lambda raster: [description or "" for description in raster.descriptions])
    layers = [parse_layer_name(name) for name in names]
    uses_band_order = not any(layers) and len(band_order) == len(names)
    if uses_band_order:
        layers = [parse_layer_name(name) for name in band_order]
    assets = {layer[1]: Asset(str(path), (index,)) for index, layer in enumerate(layers, 1) if layer}
    if sort_bands(assets):
        product = read_standalone_product(path, path.stem, assets, version, level)
        return replace(product, uses_band_order=uses_band_order)
    if len(names) > 1 and parse_sensing_date(path.name):
        raise InvalidFileError(path, f"does not name its {len(names)} bands; list them in order with --band-order")
    return None


def read_standalone_product(
    path: UPath, name: str, assets: Mapping[str, Asset], version: str, level: ProcessingLevel | None
) -> Product:
    """Build a product, parsing its date, level and baseline from `name`, or else from the last parts of `path`.

    Raises `InvalidFileError` if the georeference, the date or the level is missing.
    """
    first_asset = assets[sort_bands(assets)[0]]
    crs, bounds, scales, offsets = read_raster(first_asset.uri, attrgetter("crs", "bounds", "scales", "offsets"))
    if crs is None:
        raise InvalidFileError(path, "has no georeference")
    scale = scales[first_asset.band_indexes[0] - 1]
    offset = offsets[first_asset.band_indexes[0] - 1]
    names = [name, *path.parts[:-4:-1]]
    sensing_date = next(filter(None, map(parse_sensing_date, names)), None)
    if sensing_date is None:
        raise InvalidFileError(path, "has no date in its name; add the day of the pass, such as 20180629")
    implied_level: ProcessingLevel | None = "L1C" if "B10" in assets else "L2A" if SCL in assets else None
    level = next(filter(None, map(parse_level, names)), None) or implied_level or level
    if level is None:
        raise InvalidFileError(path, "does not say whether it is L1C or L2A; put that in its name, or give --level")
    baseline = next(filter(None, map(parse_baseline, names)), None)
    has_scale = 0 < scale < 1
    offset_dn = round(offset / scale) if has_scale else round(offset) or get_baseline_offset(baseline)
    is_offset_known = get_baseline_offset(baseline) == 0 == offset_dn
    dn_per_reflectance = round(1 / scale, 3) if has_scale else DN_PER_REFLECTANCE
    if posixpath.splitext(first_asset.uri)[0].lower().endswith(_BROWSER_SUFFIX):
        offset_dn = 0
        is_offset_known = True
        dn_per_reflectance = _BROWSER_DN_PER_REFLECTANCE
    return Product(
        name=name,
        sensing_date=sensing_date,
        level=level,
        version=version,
        priority=compute_product_rank(baseline, name),
        footprint=build_bounds_footprint(crs.to_string(), bounds),
        assets=dict(assets),
        offset_dn=offset_dn,
        offset_source="told" if is_offset_known else "doubtful",
        dn_per_reflectance=dn_per_reflectance,
    )
