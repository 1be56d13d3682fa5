"""ESA's SAFE products, as directories or zip archives."""

import posixpath
import re
import zipfile
from collections.abc import Mapping
from datetime import date

import numpy as np
from defusedxml import DefusedXmlException, ElementTree
from upath import UPath

from vbd.errors import InvalidFileError
from vbd.io.files import read_file_bytes
from vbd.satellite.bands import CLOUD_MASK, parse_layer_name, select_finest_layers
from vbd.satellite.scenes.product import Asset, Product, compute_product_rank, get_baseline_offset, parse_level
from vbd.satellite.utm_grid import build_footprint

METADATA_PATTERN = re.compile(r"(^|/)MTD_MSIL(1C|2A)\.xml$", re.IGNORECASE)
_MAX_METADATA_BYTES = 8 << 20
_CLOUD_AND_CIRRUS_INDEXES = (1, 2)


def read_safe_directory(metadata_path: UPath, file_uris: list[str], version: str) -> Product:
    """Read a SAFE directory. `file_uris` lists all of its files."""
    return _parse_product(
        metadata_path.parent, read_file_bytes(metadata_path), {file: file for file in file_uris}, version
    )


def read_safe_zip(path: UPath, version: str) -> Product | None:
    """Read a zipped SAFE product. Return None if the archive has no product metadata."""
    try:
        with path.open("rb") as file, zipfile.ZipFile(file) as archive:
            names = [name for name in archive.namelist() if "/._" not in name]
            metadata_name = next(filter(METADATA_PATTERN.search, names), None)
            if metadata_name is None:
                return None
            with archive.open(metadata_name) as member:
                xml = member.read(_MAX_METADATA_BYTES)
    except (zipfile.BadZipFile, OSError, EOFError) as error:
        raise InvalidFileError(path, "is not a complete zip file; download it again") from error
    return _parse_product(path, xml, {name: f"{path}!/{name}" for name in names}, version)


def _parse_product(path: UPath, xml: bytes, uris_by_name: Mapping[str, str], version: str) -> Product:
    try:
        root = ElementTree.fromstring(xml)
        values: dict[str, list[str]] = {}
        for element in root.iter():
            values.setdefault(element.tag.rpartition("}")[2], []).append((element.text or "").strip())
        baseline = float(values["PROCESSING_BASELINE"][0])
        offsets = values.get("BOA_ADD_OFFSET") or values.get("RADIO_ADD_OFFSET")
        scale = values.get("BOA_QUANTIFICATION_VALUE") or values.get("QUANTIFICATION_VALUE") or ["10000"]
        lat, lon = np.array(values["EXT_POS_LIST"][0].split(), float).reshape(-1, 2).T
        name = (values.get("PRODUCT_URI") or [path.stem])[0].removesuffix(".SAFE")
        # A file that is listed but missing still gets a URI, so that the read error names it.
        listed_uris = {f"{file}.jp2": f"{path}/{file}.jp2" for file in values.get("IMAGE_FILE", []) if ".." not in file}
        return Product(
            name=name,
            sensing_date=date.fromisoformat(values["PRODUCT_START_TIME"][0][:10]),
            level=parse_level(values["PRODUCT_TYPE"][0]) or "L2A",
            version=version,
            priority=compute_product_rank(baseline, name),
            footprint=build_footprint(lon, lat),
            assets=_build_assets(listed_uris) | _build_assets(uris_by_name),
            offset_dn=round(float(offsets[0])) if offsets else get_baseline_offset(baseline),
            offset_source="certain",
            dn_per_reflectance=float(scale[0]),
        )
    except (SyntaxError, DefusedXmlException, KeyError, ValueError) as error:
        raise InvalidFileError(path, f"has damaged product metadata ({error!r}); download it again") from error


def _build_assets(uris_by_name: Mapping[str, str]) -> dict[str, Asset]:
    image_names = [name for name in uris_by_name if "IMG_DATA/" in name and name.lower().endswith((".jp2", ".tif"))]
    assets = select_finest_layers(
        (layer, Asset(uris_by_name[name]))
        for name in image_names
        if (layer := parse_layer_name(posixpath.splitext(name)[0]))
    )
    if mask_name := next((name for name in uris_by_name if name.endswith("MSK_CLASSI_B00.jp2")), None):
        assets[CLOUD_MASK] = Asset(uris_by_name[mask_name], _CLOUD_AND_CIRRUS_INDEXES)
    return assets
