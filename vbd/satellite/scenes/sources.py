"""Load Sentinel-2 products from a directory, a file or a STAC API, and apply the user's radiometric overrides."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date

from upath import UPath

from vbd.errors import InputError, InvalidFileError, Skipped, build_no_input_error
from vbd.io.paths import list_files, resolve_path
from vbd.satellite.bands import DN_PER_REFLECTANCE, ProcessingLevel, parse_layer_name, sort_bands
from vbd.satellite.patch_spec import PatchSpec
from vbd.satellite.scenes.catalog import Catalog
from vbd.satellite.scenes.file_discovery import SCENE_SUFFIXES, discover_products
from vbd.satellite.scenes.product import Product, parse_sensing_date
from vbd.satellite.scenes.stac_search import API_URLS, SearchQuery, resolve_api_url, search_api


@dataclass(frozen=True)
class SceneSource:
    """`uri` is a directory, a STAC file or API, or the name of a known API. The other fields override its metadata."""

    uri: str
    offset: int | None = None
    scale: float | None = None
    band_order: Sequence[str] = ()


@dataclass(frozen=True)
class SceneCollection:
    """A catalog, with the files and items that gave no product. Every node must be able to read `paths`."""

    catalog: Catalog
    skipped: list[Skipped]
    paths: list[UPath]
    notes: list[str]

    def list_skipped(self, first_date: date, last_date: date) -> list[Skipped]:
        """Return the skipped inputs whose name has a date in this period, or no date."""

        def parse_day(name: str) -> date:
            return next(filter(None, map(parse_sensing_date, reversed(name.split("/")))), first_date)

        return [entry for entry in self.skipped if first_date <= parse_day(entry.input) <= last_date]

    def list_notes(self, patch_spec: PatchSpec) -> list[str]:
        return self.notes + (self.catalog.list_cloud_notes() if patch_spec.clouds == "mask" else [])


def parse_band_names(names: Sequence[str]) -> tuple[str, ...]:
    """Return the canonical bands in order of wavelength. Raises `InputError` for an unknown name."""
    layers = [parse_layer_name(name) for name in names]
    if unknown := [name for name, layer in zip(names, layers, strict=True) if not (layer and sort_bands([layer[1]]))]:
        raise InputError(f"--bands names {unknown[0]!r}, which is not a band of Sentinel-2")
    return sort_bands(layer[1] for layer in layers if layer)


def read_stored_products(
    uri: str, level: ProcessingLevel | None = None, band_order: Sequence[str] = ()
) -> tuple[list[Product], list[Skipped]]:
    """Read the products in a directory or file. `level` and `band_order` apply to files that do not state them."""
    path = resolve_path(uri)
    if not path.exists():
        raise InvalidFileError(
            path, f"does not exist; scenes are a directory, a STAC file or API, or {', '.join(API_URLS)}"
        )
    files = list_files(path, SCENE_SUFFIXES) if path.is_dir() else [path]
    products, skipped = discover_products(files, level, tuple(band_order))
    if not products:
        raise build_no_input_error(f"Sentinel-2 scene in {path}", skipped)
    return products, skipped


def apply_scene_options(products: Sequence[Product], source: SceneSource) -> tuple[list[Product], list[str]]:
    """Return `products` with the `offset` and `scale` of `source`, and a note for each override without effect."""

    def apply_overrides(product: Product) -> Product:
        if source.scale is not None:
            product = replace(product, dn_per_reflectance=source.scale)
            if source.scale != DN_PER_REFLECTANCE:  # ESA's offset is in ESA's scale.
                return replace(product, offset_dn=source.offset or 0, offset_source="told")
        if source.offset is not None and product.offset_source == "doubtful":
            return replace(product, offset_dn=source.offset, offset_source="told")
        return product

    updated = list(map(apply_overrides, products))
    notes = []
    if source.offset is not None and updated == list(products):
        notes.append(f"--offset {source.offset} has no effect: every scene states its own offset")
    if source.band_order and not any(product.uses_band_order for product in products):
        notes.append("--band-order has no effect: every scene names its own bands")
    return updated, notes


def find_scenes(
    source: SceneSource,
    build_queries: Callable[[], Sequence[SearchQuery]],
    level: ProcessingLevel | None,
    bands: tuple[str, ...] | None,
) -> SceneCollection:
    """Build the catalog of `source`. `build_queries` is called only if the source is a STAC API."""
    if api_url := resolve_api_url(source.uri):
        products, skipped = search_api(api_url, build_queries(), level or "L2A")
        paths = []
    else:
        products, skipped = read_stored_products(source.uri, level, source.band_order)
        paths = [resolve_path(source.uri)]
    products, notes = apply_scene_options(products, source)
    return SceneCollection(Catalog(products, level, bands), skipped, paths, notes)


def find_compatible_scenes(
    source: SceneSource, build_queries: Callable[[], Sequence[SearchQuery]], patch_spec: PatchSpec
) -> SceneCollection:
    """Find scenes with the level and bands of `patch_spec`. Raises `InputError` if the scenes lack them."""
    return find_scenes(source, build_queries, patch_spec.level, patch_spec.bands)
