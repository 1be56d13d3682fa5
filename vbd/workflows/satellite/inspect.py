"""The descriptions that `vbd inspect` gives of trap tables and scenes."""

from collections import defaultdict
from dataclasses import asdict
from datetime import date, timedelta
from typing import Any

from upath import UPath

from vbd.errors import InputError, build_no_input_error
from vbd.satellite.bands import sort_bands
from vbd.satellite.inspection import describe_catches, describe_product, parse_point, read_point_reflectance
from vbd.satellite.scenes.catalog import deduplicate_products
from vbd.satellite.scenes.sources import apply_scene_options, read_stored_products
from vbd.satellite.scenes.stac_search import SearchQuery, resolve_api_url, search_api
from vbd.satellite.traps.catches import read_traps
from vbd.workflows.satellite.settings import InspectSettings

_MAX_OPENED_PRODUCTS = 40
"""With more products than this, or with remote products, pixels are read only for `--at`."""
_RECENT_DAYS = 15


def describe_traps(path: UPath, settings: InspectSettings) -> dict[str, Any]:
    """Describe the catches, detected columns and skipped rows of the trap table at `path`."""
    table = read_traps(path, settings.build_table_format(), settings.species)
    return {
        "kind": "traps",
        **describe_catches(table.catches),
        "columns": table.column_by_role,
        "notes": table.caveats + table.notes,
        "skipped": [asdict(entry) for entry in table.skipped],
    }


def describe_scenes(settings: InspectSettings) -> dict[str, Any]:
    """Describe each pass at `settings.path`. A STAC API is searched for recent passes, and requires `settings.at`."""
    point = parse_point(settings.at) if settings.at else None
    api_url = resolve_api_url(settings.path)
    if api_url:
        if point is None:
            raise InputError("a STAC API has global coverage; give --at LON,LAT to list a position's recent passes")
        query = SearchQuery(point.bounds, date.today() - timedelta(_RECENT_DAYS), date.today())
        candidates, skipped = search_api(api_url, [query], settings.level or "L2A")
    else:
        candidates, skipped = read_stored_products(settings.path, settings.level, settings.band_order)
    candidates, notes = apply_scene_options(candidates, settings.build_scene_source(settings.path))
    products = deduplicate_products(candidates)
    products_by_pass = defaultdict(list)
    for product in products:
        products_by_pass[product.sensing_date, product.level].append(product)

    reads_pixels = len(products) <= _MAX_OPENED_PRODUCTS
    descriptions = []
    for (day, level), pass_products in sorted(products_by_pass.items()):
        description: dict[str, Any] = {
            "date": str(day),
            "level": level,
            "bands": list(sort_bands(band for product in pass_products for band in product.bands)),
            "products": {product.name: describe_product(product, reads_pixels, skipped) for product in pass_products},
        }
        if point:
            description["reflectance"] = read_point_reflectance(pass_products, point, skipped)
        descriptions.append(description)
    if point and skipped and not any(description["reflectance"] for description in descriptions):
        raise build_no_input_error("scene", skipped)
    skipped_entries = [asdict(entry) for entry in dict.fromkeys(skipped)]
    return {"kind": "scenes", "passes": descriptions, "notes": notes, "skipped": skipped_entries}
