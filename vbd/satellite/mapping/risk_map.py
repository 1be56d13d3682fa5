"""The risk map, and its serialization as a Cloud-Optimized GeoTIFF (COG)."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Self

import numpy as np
from rasterio.io import MemoryFile

from vbd.arrays import BoolArray, FloatArray
from vbd.errors import check_keys
from vbd.satellite.mapping.features import LAYER_NAMES
from vbd.satellite.utm_grid import FALSE_NORTHING_M, UtmGrid

_UTM_NORTH_EPSG_BASE = 32600
_UTM_SOUTH_EPSG_BASE = 32700


@dataclass(frozen=True)
class PublicationMetadata:
    """The inputs of the publication gate other than the layers. They are stored in the TIFF tag `basis`."""

    area_key: str
    cell_count: int
    readable_fraction: float
    has_skill: bool

    def to_json(self) -> str:
        document = {
            "area_key": self.area_key,
            "cell_count": self.cell_count,
            "readable": self.readable_fraction,
            "has_skill": self.has_skill,
        }
        return json.dumps(document)

    @classmethod
    def from_json(cls, text: str) -> Self:
        document = json.loads(text)
        check_keys("the tag basis of risk.tif", document, ("area_key", "cell_count", "readable", "has_skill"))
        return cls(
            area_key=document["area_key"],
            cell_count=document["cell_count"],
            readable_fraction=document["readable"],
            has_skill=document["has_skill"],
        )


@dataclass(frozen=True)
class RiskMap:
    """The predictions for an area on one date.

    `layers` has the shape (layers, height, width), in the order of `layer_names`, which start with `LAYER_NAMES`.
    `model_key` is the `TrainedModel.key` of the model that made the map.
    """

    grid: UtmGrid
    layers: FloatArray
    day: date
    model_key: str
    metadata: PublicationMetadata | None = None
    layer_names: tuple[str, ...] = LAYER_NAMES

    def get_layer(self, name: str) -> FloatArray | None:
        return np.asarray(self.layers[self.layer_names.index(name)]) if name in self.layer_names else None

    @property
    def without_imagery_mask(self) -> BoolArray:
        """The cells that have a probability but no clear view, which the other components predicted."""
        return np.asarray(np.isfinite(self.probability) & np.isnan(self.age_days))

    @property
    def valid_cell_count(self) -> int:
        return int(np.isfinite(self.probability).sum())

    @property
    def age_days(self) -> FloatArray:
        return np.asarray(self.layers[LAYER_NAMES.index("age_days")])

    @property
    def imagery_date(self) -> date | None:
        """The date of the newest pass that any cell uses, or None if no cell uses imagery."""
        if np.isnan(self.age_days).all():
            return None
        return self.day - timedelta(int(np.nanmin(self.age_days)))

    @property
    def probability(self) -> FloatArray:
        return np.asarray(self.layers[0])

    @property
    def in_distribution_probability(self) -> FloatArray:
        """The probability, with NaN where the input is out of distribution."""
        return np.where(self.layers[LAYER_NAMES.index("unlike_training")] == 0, self.probability, np.nan)

    def compute_statistics(self, cell_count: int, threshold: float) -> dict[str, float]:
        """Return the summary statistics of an area of `cell_count` cells.

        The mean probability and the fraction from `threshold` up cover only in-distribution cells, and are omitted if
        there are none.
        """
        valid_count = self.valid_cell_count
        probabilities = self.in_distribution_probability[np.isfinite(self.in_distribution_probability)]
        statistics = {
            "share_not_seen": 1 - valid_count / cell_count,
            "share_unlike_training": (valid_count - probabilities.size) / cell_count,
        }
        if without_imagery_count := int(self.without_imagery_mask.sum()):
            statistics["share_without_imagery"] = without_imagery_count / cell_count
        if probabilities.size:
            statistics["mean_probability"] = float(probabilities.mean())
            statistics["share_above_threshold"] = float((probabilities >= threshold).mean())
        return {name: round(value, 4) for name, value in statistics.items()}

    def reindex_layer(self, target_grid: UtmGrid, layer: FloatArray) -> FloatArray:
        """Return `layer` on `target_grid`, which has this map's zone and pixel size, with NaN outside the map."""
        rows, columns = (np.arange(span.start, span.stop) for span in self.grid.get_slices(target_grid))
        is_inside = ((rows >= 0) & (rows < self.grid.height))[:, None] & (columns >= 0) & (columns < self.grid.width)
        values = layer[np.ix_(rows.clip(0, self.grid.height - 1), columns.clip(0, self.grid.width - 1))]
        return np.where(is_inside, values, np.nan)

    def to_cog(self, model_uri: str, threshold: float) -> bytes:
        tags = {"date": self.day, "model": model_uri, "model_key": self.model_key, "threshold": threshold}
        if self.metadata:
            tags["basis"] = self.metadata.to_json()
        return encode_cog(self.grid, dict(zip(self.layer_names, self.layers, strict=True)), tags)

    @classmethod
    def from_cog(cls, data: bytes) -> Self:
        with MemoryFile(data) as file, file.open(driver="GTiff") as cog:
            epsg_code = cog.crs.to_epsg()
            cell_m = round(cog.transform.a)
            false_northing_m = FALSE_NORTHING_M if epsg_code > _UTM_SOUTH_EPSG_BASE else 0
            north_m = cog.transform.f - false_northing_m
            column = round(cog.transform.c / cell_m)
            row = round(-north_m / cell_m)
            grid = UtmGrid(epsg_code % 100, cell_m, column, row, cog.width, cog.height)
            tags = cog.tags()
            metadata = PublicationMetadata.from_json(tags["basis"]) if "basis" in tags else None
            return cls(
                grid, cog.read(), date.fromisoformat(tags["date"]), tags["model_key"], metadata, cog.descriptions
            )


def encode_cog(grid: UtmGrid, layers: Mapping[str, FloatArray], tags: Mapping[str, object]) -> bytes:
    """Serialize named layers, in the northern or southern UTM CRS according to the center of `grid`."""
    is_southern = grid.row + grid.height / 2 > 0
    epsg_base = _UTM_SOUTH_EPSG_BASE if is_southern else _UTM_NORTH_EPSG_BASE
    false_northing_m = FALSE_NORTHING_M if is_southern else 0
    profile = {
        "dtype": "float32",
        "nodata": np.nan,
        "crs": f"EPSG:{epsg_base + grid.zone}",
        "transform": grid.transform.translation(0, false_northing_m) @ grid.transform,
        "compress": "deflate",
        "predictor": "yes",
        "overview_resampling": "nearest",
    }
    with MemoryFile() as file:
        with file.open("COG", grid.width, grid.height, len(layers), **profile) as cog:
            cog.descriptions = tuple(layers)
            cog.update_tags(**tags)
            cog.write(np.array(list(layers.values()), np.float32))
        return bytes(file.read())
