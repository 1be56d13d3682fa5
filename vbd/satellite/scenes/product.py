"""The provider-independent description of a Sentinel-2 product, and parsers for product names."""

import re
from dataclasses import dataclass, field
from datetime import date
from typing import Literal

from shapely.geometry.base import BaseGeometry

from vbd.satellite.bands import ProcessingLevel, sort_bands

OFFSET_DN = -1000
_FIRST_BASELINE_WITH_OFFSET = 4.0
_DATE_PATTERN = re.compile(r"(?<!\d)(20\d\d)[-_]?(0[1-9]|1[0-2])[-_]?([0-3]\d)(?!\d)")


@dataclass(frozen=True)
class Asset:
    """One layer of a raster file. `georeference` is the CRS and the bounds, for a file that has none."""

    uri: str
    band_indexes: tuple[int, ...] = (1,)
    georeference: tuple[str, tuple[float, float, float, float]] | None = None


@dataclass(frozen=True)
class Product:
    """A Sentinel-2 product. Reflectance is (DN + `offset_dn`) / `dn_per_reflectance`.

    Attributes:
        version: Changes when the pixels change.
        priority: Of two products of one day, the one with the higher value is preferred.
        offset_source: The reliability of `offset_dn`. The pixels may correct a `provider` or `doubtful` offset. They
            can only refute one that is `certain` or `told`. These values are hashed into `View.key`.
    """

    name: str
    sensing_date: date
    level: ProcessingLevel
    version: str
    priority: tuple[float, str] = field(compare=False)
    footprint: BaseGeometry = field(compare=False)
    assets: dict[str, Asset] = field(compare=False)
    offset_dn: int | None = None
    offset_source: Literal["certain", "told", "provider", "doubtful"] = "doubtful"
    dn_per_reflectance: float = 10_000
    uses_band_order: bool = False
    layer_indexes: tuple[tuple[str, tuple[int, ...]], ...] = field(init=False)

    def __post_init__(self) -> None:
        layer_indexes = tuple(sorted((layer, asset.band_indexes) for layer, asset in self.assets.items()))
        object.__setattr__(self, "layer_indexes", layer_indexes)

    @property
    def bands(self) -> tuple[str, ...]:
        return sort_bands(self.assets)

    @property
    def identity(self) -> list[object]:
        """The values that its pixels depend on. The names of stored patches and features hash their `repr`."""
        radiometry = [self.level, self.offset_dn, self.offset_source, self.dn_per_reflectance]
        return [self.name, str(self.sensing_date), self.version, self.layer_indexes, *radiometry]

    def list_missing_bands(self, bands: tuple[str, ...]) -> list[str]:
        return [band for band in bands if band not in self.assets]


def get_baseline_offset(baseline: float | None) -> int | None:
    """Return the offset in DN of an unmodified product of this processing baseline, or None if that is unknown."""
    if baseline is None:
        return None
    return OFFSET_DN if baseline >= _FIRST_BASELINE_WITH_OFFSET else 0


def parse_baseline(name: str) -> float | None:
    """Parse the processing baseline in a product name: `_N0214` is 2.14."""
    match = re.search(r"_N(\d{4})(?![\dA-Z])", name.upper())
    return int(match[1]) / 100 if match else None


def parse_level(name: str) -> ProcessingLevel | None:
    match = re.search(r"(?:L|MSI)(1C|2A)", name.upper())
    if match is None:
        return None
    return "L1C" if match[1] == "1C" else "L2A"


def parse_sensing_date(name: str) -> date | None:
    """Parse the first date in a product name. The processing date comes after it."""
    match = _DATE_PATTERN.search(name)
    try:
        return date(*map(int, match.groups())) if match else None
    except ValueError:
        return None


def compute_product_rank(baseline: float | None, name: str) -> tuple[float, str]:
    """Return a `Product.priority` that orders by baseline, then by processing time."""
    return baseline or 0.0, "".join(re.findall(r"\d{8}T\d{6}", name)[1:]) + name
