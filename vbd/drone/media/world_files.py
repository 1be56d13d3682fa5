"""Georeferencing from sidecar files: a world file, and a `.prj` or `.aux.xml` with the CRS."""

import html
import math
import re
from collections.abc import Iterable

from affine import Affine
from pyproj import CRS
from pyproj.exceptions import CRSError
from upath import UPath

from vbd.errors import InvalidFileError
from vbd.io.files import read_text

_SRS_ELEMENT = re.compile(r"<(?:SRS|WKT)\b[^<>]*>([^<]+)<")
"""GDAL writes `SRS` to an `.aux.xml`, and ArcGIS also `WKT`."""
_COEFFICIENT_COUNT = 6


def read_world_transform(image_path: UPath) -> Affine | None:
    """Return the transform from pixel corners to map coordinates, or None if the image has no world file.

    Raises `InvalidFileError` if the world file is invalid.
    """
    suffix = image_path.suffix.lower()
    path = _find_sidecar(image_path, [f"{suffix[:2]}{suffix[-1:]}w", f"{suffix}w", ".wld"])
    if path is None:
        return None
    values = read_text(path).replace("\x1a", "").split()
    if len(values) != _COEFFICIENT_COUNT:
        raise InvalidFileError(
            image_path, f"its world file {path.name} has {len(values)} values; expected 6, one per line"
        )
    coefficients = [_parse_coefficient(value) for value in values]
    for value, coefficient in zip(values, coefficients, strict=True):
        if not math.isfinite(coefficient):
            raise InvalidFileError(
                image_path, f"its world file {path.name} has {value[:30]!r}; expected a number such as -0.05"
            )
    a, d, b, e, c, f = coefficients
    # A world file locates the center of the top left pixel.
    transform = Affine(a, b, c, d, e, f) @ Affine.translation(-0.5, -0.5)
    if transform.is_degenerate:
        raise InvalidFileError(image_path, f"its world file {path.name} gives pixels no area; export it again")
    return transform


def read_sidecar_crs(image_path: UPath) -> str | None:
    """Return the WKT of the CRS in the image's `.prj` or `.aux.xml`, or None.

    Raises `InvalidFileError` if the CRS is invalid.
    """
    suffix = image_path.suffix
    if path := _find_sidecar(image_path, [".prj", f"{suffix}.prj"]):
        text = read_text(path)
    else:
        path = _find_sidecar(image_path, [f"{suffix}.aux.xml"])
        if path is None:
            return None
        match = _SRS_ELEMENT.search(read_text(path))
        if match is None:
            return None
        text = html.unescape(match[1])
    text = text.strip()
    try:
        # PROJ would interpret any other text as part of a CRS name, or as a pipeline that opens files.
        crs = CRS.from_epsg(text[5:]) if text.upper().startswith("EPSG:") else CRS.from_wkt(text)
    except CRSError:
        raise InvalidFileError(
            image_path, f"{path.name} holds no CRS; expected WKT, or a code such as EPSG:31983"
        ) from None
    return crs.to_wkt()


def _find_sidecar(image_path: UPath, suffixes: Iterable[str]) -> UPath | None:
    names = (image_path.stem + spelling for suffix in suffixes for spelling in (suffix, suffix.lower(), suffix.upper()))
    return next((path for path in map(image_path.with_name, dict.fromkeys(names)) if path.is_file()), None)


def _parse_coefficient(text: str) -> float:
    """Return NaN if `text` is not a number. Some programs write the decimal comma of their locale."""
    try:
        return float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return math.nan
