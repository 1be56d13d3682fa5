"""Sentinel-2 bands, and parsers for the names that providers give them."""

import re
from collections.abc import Iterable
from typing import Literal, TypeVar

SourceT = TypeVar("SourceT")
ProcessingLevel = Literal["L1C", "L2A"]
InputSet = Literal["all", "rgb", "indices", "b4-b8a-b11"]
HeadType = Literal["single", "mean", "attention", "conv"]
Component = Literal["imagery", "covariates", "recent_catches"]

_COMMON_NAMES = {
    "B01": "coastal",
    "B02": "blue",
    "B03": "green",
    "B04": "red",
    "B05": "rededge1",
    "B06": "rededge2",
    "B07": "rededge3",
    "B08": "nir",
    "B8A": "nir08",
    "B09": "nir09",
    "B10": "cirrus",
    "B11": "swir16",
    "B12": "swir22",
}
BANDS = tuple(_COMMON_NAMES)
"""Band names, in order of wavelength."""
RGB = ("B04", "B03", "B02")
NO_SCENES = "none"
"""The value of `--scenes` that selects no imagery."""
SCL = "SCL"
CLOUD_MASK = "CLOUD_MASK"
DN_PER_REFLECTANCE = 10_000

_LAYER_BY_ALIAS = (
    {common.upper(): band for band, common in _COMMON_NAMES.items()}
    | {spelling: band for band in BANDS for spelling in (band, band.replace("B0", "B"))}
    | {"B08A": "B8A", "SCL": SCL, "CLOUD_MASK": CLOUD_MASK, "CLOUDMASK": CLOUD_MASK, "CLM": CLOUD_MASK}
)
_SUFFIX_PATTERN = re.compile(rf"(?:^|[_. -])({'|'.join(_LAYER_BY_ALIAS)})(?:[_-](\d\d)M)?(?:_\(RAW\))?$")
_INFIX_PATTERN = re.compile(r"(?<=[_. -])(B0[1-9]|B1[0-2]|B8A|SCL)(?:[_-]([126]0)M)?[_. -](?=20\d\d)")


def parse_layer_name(name: str) -> tuple[str, str, int] | None:
    """Parse a name that ends in a band or mask, such as `T32_B02_10m`, `b2` or `blue`.

    Return the prefix, the canonical layer name and the resolution in meters (0 if absent), or None for no match.
    """
    match = _SUFFIX_PATTERN.search(name.strip().upper())
    return (name[: match.start()], _LAYER_BY_ALIAS[match[1]], int(match[2] or 0)) if match else None


def parse_file_stem(stem: str) -> tuple[str, str, int] | None:
    """Parse like `parse_layer_name`, but also accept a band before the date, as in `20LMR_B02_2022-07-16`."""
    if layer := parse_layer_name(stem):
        return layer
    match = _INFIX_PATTERN.search(stem.upper())
    if not match:
        return None
    return stem[: match.start()] + stem[match.end() :], match[1], int(match[2] or 0)


def select_finest_layers(candidates: Iterable[tuple[tuple[str, str, int], SourceT]]) -> dict[str, SourceT]:
    """Return the finest source of each layer, given pairs of a `parse_layer_name` result and its source."""
    return {layer: source for (_, layer, _), source in sorted(candidates, key=lambda pair: -pair[0][2])}


def sort_bands(layers: Iterable[str]) -> tuple[str, ...]:
    """Return the distinct bands among `layers` in order of wavelength, without masks."""
    layer_names = set(layers)
    return tuple(band for band in BANDS if band in layer_names)


def get_input_bands(inputs: InputSet, available_bands: tuple[str, ...]) -> tuple[str, ...]:
    """Return the bands that a model with the input set `inputs` reads."""
    if inputs == "all":
        return available_bands
    return RGB if inputs == "rgb" else ("B04", "B8A", "B11")
