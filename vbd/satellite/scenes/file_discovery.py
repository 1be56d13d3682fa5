"""Discovery of the products in a list of files."""

import json
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from hashlib import sha256

from upath import UPath

from vbd.errors import InvalidFileError, Skipped
from vbd.io.files import read_file_bytes
from vbd.satellite.bands import ProcessingLevel, parse_file_stem, select_finest_layers, sort_bands
from vbd.satellite.scenes.aws_tiles import TILE_INFO_FILE, read_aws_tile
from vbd.satellite.scenes.product import Asset, Product, parse_sensing_date
from vbd.satellite.scenes.safe import METADATA_PATTERN, read_safe_directory, read_safe_zip
from vbd.satellite.scenes.stac_items import is_stac, list_items, parse_items
from vbd.satellite.scenes.standalone_rasters import read_band_stack, read_standalone_product

RASTER_SUFFIXES = (".tif", ".tiff", ".jp2")
SCENE_SUFFIXES = (*RASTER_SUFFIXES, ".zip", ".json", ".geojson", ".xml")
_OPEN_CONCURRENCY = 8


def discover_products(
    files: list[UPath], level: ProcessingLevel | None, band_order: tuple[str, ...]
) -> tuple[list[Product], list[Skipped]]:
    """Return the products in `files`, and the files and items that were skipped.

    A file that belongs to a STAC item or a SAFE product is not read again as a standalone raster.
    """
    products: list[Product] = []
    skipped: list[Skipped] = []
    for file in files:
        if file.suffix.lower() in (".json", ".geojson") and file.name != TILE_INFO_FILE:
            stac_products, skipped_items = _read_stac_file(file, is_only_file=len(files) == 1)
            products += stac_products
            skipped += skipped_items
    stac_uris = {asset.uri for product in products for asset in product.assets.values()}
    readers = list(_iter_product_readers([file for file in files if str(file) not in stac_uris], level, band_order))

    def try_read(read: Callable[[], Product | None]) -> Product | Skipped | None:
        try:
            return read()
        except InvalidFileError as error:
            return error.skipped

    with ThreadPoolExecutor(_OPEN_CONCURRENCY) as executor:
        results = list(executor.map(try_read, readers))
    products += [result for result in results if isinstance(result, Product)]
    return products, skipped + [result for result in results if isinstance(result, Skipped)]


def _read_stac_file(file: UPath, is_only_file: bool) -> tuple[list[Product], list[Skipped]]:
    try:
        document = json.loads(read_file_bytes(file))
    except (ValueError, RecursionError):
        return [], [Skipped(str(file), "is not valid JSON")] if is_only_file else []
    products, skipped = parse_items(list_items(document), str(file)) if is_stac(document) else ([], [])
    for index, product in enumerate(products):
        local_files = [UPath(asset.uri) for asset in product.assets.values() if "://" not in asset.uri]
        products[index] = replace(product, version=product.version + _compute_files_version(local_files))
    return products, skipped


def _iter_product_readers(
    files: list[UPath], level: ProcessingLevel | None, band_order: tuple[str, ...]
) -> Iterator[Callable[[], Product | None]]:
    safe_metadata_paths = {str(file.parent): file for file in files if METADATA_PATTERN.search(file.name)}
    files_by_safe: dict[str, list[UPath]] = defaultdict(list)
    layers_by_product: dict[tuple[UPath, str], list[tuple[tuple[str, str, int], UPath]]] = defaultdict(list)
    for file in files:
        safe_directory = next((parent for parent in map(str, file.parents) if parent in safe_metadata_paths), None)
        if safe_directory:
            files_by_safe[safe_directory].append(file)
        elif file.suffix.lower() == ".zip":
            yield partial(read_safe_zip, file, _compute_files_version([file]))
        elif file.suffix.lower() not in RASTER_SUFFIXES:
            continue
        elif parsed_stem := parse_file_stem(file.stem):
            # ESA keeps the bands of one product in R10m, R20m and R60m.
            directory = file.parent.parent if file.parent.name in ("R10m", "R20m", "R60m") else file.parent
            layers_by_product[directory, parsed_stem[0]].append((parsed_stem, file))
        else:
            yield partial(read_band_stack, file, _compute_files_version([file]), level, band_order)
    for safe_directory, metadata_path in safe_metadata_paths.items():
        safe_files = files_by_safe[safe_directory]
        version = _compute_files_version(safe_files)
        yield partial(read_safe_directory, metadata_path, list(map(str, safe_files)), version)
    tile_infos = {file.parent: file for file in files if file.name == TILE_INFO_FILE}
    for (directory, prefix), layers in layers_by_product.items():
        files_by_layer = select_finest_layers(layers)
        if not sort_bands(files_by_layer):
            continue
        assets = {layer: Asset(str(file)) for layer, file in files_by_layer.items()}
        version = _compute_files_version(files_by_layer.values())
        if directory in tile_infos:
            yield partial(read_aws_tile, tile_infos[directory], assets, version, level)
        else:
            name = prefix if parse_sensing_date(prefix) else posixpath.join(directory.name, prefix).rstrip("/")
            yield partial(read_standalone_product, directory / prefix, name, assets, version, level)


def _compute_files_version(files: Iterable[UPath]) -> str:
    """Hash names, sizes and ETags or modification times. Hashing the contents would take longer than reading them."""
    digest = sha256()
    for file in sorted(files, key=str):
        try:
            info = file.fs.info(file.path)
        except OSError:
            continue
        digest.update(repr((file.name, info["size"], info.get("ETag") or info.get("mtime"))).encode())
    return digest.hexdigest()[:16]
