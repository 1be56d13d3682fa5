"""Parsing of STAC items, in the variants of Earth Search, Planetary Computer and Copernicus."""

import os
import posixpath
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, Literal
from urllib.parse import urljoin, urlsplit
from urllib.request import url2pathname

import shapely
from shapely.errors import ShapelyError
from shapely.geometry import shape

from vbd.errors import Skipped
from vbd.satellite.bands import DN_PER_REFLECTANCE, parse_layer_name, select_finest_layers, sort_bands
from vbd.satellite.scenes.product import (
    Asset,
    Product,
    compute_product_rank,
    get_baseline_offset,
    parse_baseline,
    parse_level,
)

JsonObject = Mapping[str, Any]
_JPEG_2000_SUFFIX = "-jp2"
"""The suffix of Earth Search's asset keys for ESA's original files. Some items have no other assets."""
_OFFSET_APPLIED_PROPERTY = "earthsearch:boa_offset_applied"


def is_stac(document: object) -> bool:
    items = list_items(document)
    return bool(items) and isinstance(items[0], dict) and "assets" in items[0]


def list_items(document: object) -> list[Any]:
    """Return the items of a feature collection, a list or a single item."""
    items = document.get("features", [document]) if isinstance(document, dict) else document
    return items if isinstance(items, list) else []


def parse_items(items: Iterable[JsonObject], base_uri: str) -> tuple[list[Product], list[Skipped]]:
    """Return the products, and the items that were skipped.

    `base_uri` is the URI that the items came from. Items from a server may not name local files.
    """
    products = []
    skipped = []
    for item_number, item in enumerate(items, 1):
        try:
            products.append(_parse_item(item, base_uri))
        except (KeyError, TypeError, ValueError, AttributeError, IndexError, ShapelyError) as error:
            name = item.get("id") if isinstance(item, dict) else None
            reason = str(error) if type(error) is ValueError else f"is not a complete Sentinel-2 item ({error!r})"
            skipped.append(Skipped(str(name or f"item {item_number}"), reason))
    return products, skipped


def _parse_item(item: JsonObject, base_uri: str) -> Product:
    properties = item["properties"]
    name = str(properties.get("s2:product_uri") or item["id"]).removesuffix(".SAFE")
    layers = _select_layers(item["assets"]) or _select_layers(item["assets"], _JPEG_2000_SUFFIX)
    if not layers:
        raise ValueError("has no Sentinel-2 band among its assets")
    level_hints = [properties.get("s2:product_type"), properties.get("product:type"), name, item.get("collection")]
    level = parse_level(" ".join(map(str, level_hints)))
    if level is None:
        raise ValueError("does not say whether it is L1C or L2A")
    declared_baseline = properties.get("s2:processing_baseline") or properties.get("processing:version")
    baseline = float(declared_baseline) if declared_baseline else parse_baseline(name)
    first_band = layers[sort_bands(layers)[0]]
    declared_offset_dn, dn_per_reflectance = _parse_radiometry(first_band)
    offset_dn = get_baseline_offset(baseline) if declared_offset_dn is None else declared_offset_dn
    # Earth Search's older collection has shifted most of its COGs, yet still declares the offset.
    has_flag = _OFFSET_APPLIED_PROPERTY in properties and not first_band["href"].endswith(".jp2")
    if has_flag and (properties[_OFFSET_APPLIED_PROPERTY] or get_baseline_offset(baseline) != 0):
        offset_dn = 0 if properties[_OFFSET_APPLIED_PROPERTY] else None  # A false flag is often wrong.
    offset_source: Literal["certain", "provider", "doubtful"]
    if get_baseline_offset(baseline) == 0 == offset_dn:
        offset_source = "certain"
    elif has_flag or baseline is None:
        offset_source = "doubtful"
    else:
        offset_source = "provider"
    sensing_time = datetime.fromisoformat(properties["datetime"] or properties["start_datetime"])
    assets = {}
    for layer, asset in layers.items():
        # Earth Search's L1C items from before July 2023 name the L2A bucket.
        href = asset["href"].replace("s3://sentinel-s2-l2a/", f"s3://sentinel-s2-{level.lower()}/")
        uri = _resolve_href(href, item, base_uri)
        assets[layer] = Asset(uri, georeference=_parse_georeference({**properties, **asset}))
    return Product(
        name=name,
        sensing_date=(sensing_time.astimezone(UTC) if sensing_time.tzinfo else sensing_time).date(),
        level=level,
        version=f"{item.get('collection')}/{item['id']}",
        priority=compute_product_rank(baseline, name),
        footprint=shapely.make_valid(shape(item["geometry"])),
        assets=assets,
        offset_dn=offset_dn,
        offset_source=offset_source,
        dn_per_reflectance=dn_per_reflectance,
    )


def _select_layers(assets: JsonObject, suffix: str = "") -> dict[str, Any]:
    parsed = [(parse_layer_name(key.removesuffix(suffix)), asset) for key, asset in assets.items()]
    layers = select_finest_layers((layer, asset) for layer, asset in parsed if layer and not layer[0])
    return layers if sort_bands(layers) else {}


def _parse_radiometry(asset: JsonObject) -> tuple[int | None, float]:
    """Return the declared offset in DN, if any, and the DN of reflectance 1."""
    fields = {**asset, **(asset.get("raster:bands") or asset.get("bands") or [{}])[0]}
    scale = fields.get("raster:scale", fields.get("scale")) or 1
    dn_per_reflectance = round(1 / scale, 3) if 0 < scale < 1 else DN_PER_REFLECTANCE
    offset = fields.get("raster:offset", fields.get("offset"))
    return None if offset is None else round(offset * dn_per_reflectance), dn_per_reflectance


def _parse_georeference(properties: JsonObject) -> tuple[str, tuple[float, float, float, float]] | None:
    crs = properties.get("proj:code") or (properties.get("proj:epsg") and f"EPSG:{properties['proj:epsg']}")
    if not (crs and properties.get("proj:transform") and properties.get("proj:shape")):
        return None
    height, width = properties["proj:shape"]
    column_step_m, _, west, _, row_step_m, north, *_ = properties["proj:transform"]
    return crs, (west, north + height * row_step_m, west + width * column_step_m, north)


def _resolve_href(href: str, item: JsonObject, base_uri: str) -> str:
    if base_uri.startswith(("http://", "https://")):
        item_url = next((link["href"] for link in item.get("links", []) if link.get("rel") == "self"), base_uri)
        uri = urljoin(urljoin(base_uri, item_url), href)
    elif "://" in href:
        uri = url2pathname(href.removeprefix("file://")) if href.startswith("file://") else href
    else:
        scheme, separator, path = base_uri.rpartition("://")
        path_module = posixpath if separator else os.path
        uri = scheme + separator + path_module.normpath(path_module.join(path_module.dirname(path), href))
    is_remote = urlsplit(uri).scheme in ("http", "https", "s3")
    if not is_remote and ("://" in base_uri or not os.path.isabs(uri) or uri.startswith("/vsi")):
        raise ValueError("has an asset outside http(s):// and s3://; only a local STAC file may name local files")
    return uri
