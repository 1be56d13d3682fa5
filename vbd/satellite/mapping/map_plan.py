"""The plan of a scan, and the assembly of its blocks' results into risk maps."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from typing import Any

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry
from upath import UPath

from vbd.errors import InputError, Skipped
from vbd.io.hashing import compute_cache_key
from vbd.io.npz import read_arrays
from vbd.io.paths import list_stems
from vbd.satellite.data.views import estimate_gigabytes, get_pass_period
from vbd.satellite.mapping.block_plan import BlockPlan
from vbd.satellite.mapping.feature_store import FeatureStore
from vbd.satellite.mapping.features import LAYER_NAMES
from vbd.satellite.mapping.layer_blending import LayerBlender
from vbd.satellite.mapping.risk_map import PublicationMetadata, RiskMap
from vbd.satellite.mapping.tiling import MapTiling, compute_cell_centers
from vbd.satellite.modeling.trained_model import TrainedModel
from vbd.satellite.patch_spec import PatchSpec
from vbd.satellite.scenes.product import Product
from vbd.satellite.scenes.sources import SceneCollection
from vbd.satellite.scenes.stac_search import SearchQuery
from vbd.satellite.traps.attributes import Locations

MAX_DATE_COUNT = 400
_QUERY_STRIP_M = 300_000


@dataclass(frozen=True)
class MapPlan:
    """The dates, blocks and scenes of a scan.

    `block_plans` is parallel to `tiling.blocks`. `is_latest` is true if the date is that of the newest pass. `scenes`
    is None for a scan without imagery.
    """

    area: BaseGeometry
    dates: list[date]
    tiling: MapTiling
    block_plans: list[BlockPlan]
    scenes: SceneCollection | None
    patch_spec: PatchSpec
    is_latest: bool

    def list_skipped(self, first_date: date, last_date: date) -> list[Skipped]:
        """Return the skipped scene files and STAC items that the maps from `first_date` to `last_date` might need."""
        if self.scenes is None:
            return []
        start, end = get_pass_period(first_date, last_date, self.patch_spec)
        return self.scenes.list_skipped(start, date.max if self.is_latest else end)  # The newest pass may be damaged.

    @property
    def products(self) -> set[Product]:
        return {product for plan in self.block_plans for view in plan.views for product in view.products}

    def estimate_size(self, store: FeatureStore) -> dict[str, Any]:
        """Return the scan's size. `gigabytes` counts the uncompressed pixels of uncached views, cloud included."""
        cached_stems = list_stems(store.directory, ".npz")
        view_paths = [
            pair for plan in self.block_plans for pair in zip(plan.views, store.list_files(plan), strict=True)
        ]
        uncached_views = [view for view, path in view_paths if path.stem not in cached_stems]
        return {
            "dates": len(self.dates),
            "cells": sum(len(pixel_indices) for pixel_indices, _ in self.tiling.pixel_cell_indices),
            "passes": len({product.sensing_date for product in self.products}),
            "products": len(self.products),
            "views": len(view_paths),
            "views_read": len(uncached_views),
            "gigabytes": estimate_gigabytes(uncached_views),
        }

    def compute_readable_fraction(self, date_index: int, unreadable_products: list[Skipped]) -> float:
        """Return the readable fraction of one date's imagery, by area. A skipped scene counts with the mean area."""
        day = self.dates[date_index]
        skipped_count = len(self.list_skipped(day, day))
        views = [
            plan.views[index]
            for plan in self.block_plans
            for index in np.unique(plan.view_indices[date_index])
            if index >= 0
        ]
        areas = {product: self._product_areas[product] for view in views for product in view.products}
        if not areas:
            return float(not skipped_count)
        unreadable_names = {entry.input for entry in unreadable_products}
        unreadable_area = sum(area for product, area in areas.items() if product.name in unreadable_names)
        return (1 - unreadable_area / sum(areas.values())) * len(areas) / (len(areas) + skipped_count)

    @cached_property
    def _product_areas(self) -> dict[Product, float]:
        """The overlap of each product with the map's area, in square degrees. It is never 0."""
        simplified = self.area.simplify(0.01)
        return {product: product.footprint.intersection(simplified).area + 1e-9 for product in self.products}


def parse_map_dates(text: str, step_days: int) -> list[date]:
    """Return the dates that `--date` specifies, or an empty list for `latest`. Raise `InputError` if it is invalid."""
    if text == "latest":
        return []
    try:
        endpoints = [date.fromisoformat(part.strip()) for part in text.replace("..", "/").split("/", 1)]
    except ValueError:
        raise InputError(f"--date is {text!r}; expected YYYY-MM-DD, latest, or FIRST/LAST") from None
    date_count = (endpoints[-1] - endpoints[0]).days // step_days + 1
    if not 1 <= date_count <= MAX_DATE_COUNT:
        raise InputError(f"--date {text} must run forward, over at most {MAX_DATE_COUNT} maps; see --step-days")
    return [endpoints[0] + timedelta(step_days * index) for index in range(date_count)]


def build_map_queries(tiling: MapTiling, patch_spec: PatchSpec, first_date: date, last_date: date) -> list[SearchQuery]:
    """Return a query per east-west strip of each UTM zone. For an elongated area, one box would be mostly outside."""
    footprints_by_strip: dict[tuple[int, int], list[BaseGeometry]] = {}
    for block in tiling.blocks:
        image_grid = block.get_image_grid(patch_spec)
        strip = (image_grid.zone, image_grid.bounds[3] // _QUERY_STRIP_M)
        footprints_by_strip.setdefault(strip, []).append(image_grid.get_search_footprint())
    return [
        SearchQuery(tuple(shapely.total_bounds(footprints).tolist()), first_date, last_date)
        for footprints in footprints_by_strip.values()
    ]


def assemble_maps(
    plan: MapPlan,
    model: TrainedModel,
    blender: LayerBlender,
    result_files: list[UPath | None],
    unreadable_products: list[Skipped],
) -> Iterator[RiskMap]:
    """Yield the risk map of each date in `plan`.

    `result_files` has each block's result, or None for a block that failed or has no view. The cells of a failed
    block count as unreadable.
    """
    tiling = plan.tiling
    cell_count = int(tiling.area_mask.sum())
    blocks = list(zip(plan.block_plans, result_files, tiling.pixel_cell_indices, strict=True))
    failed_count = sum(
        len(pixel_indices) for block_plan, path, (pixel_indices, _) in blocks if block_plan.views and not path
    )
    area_key = compute_cache_key(tiling.grid.to_tuple(), tiling.area_mask)
    area_indices = np.flatnonzero(tiling.area_mask)
    lon, lat = compute_cell_centers(tiling.grid, *np.nonzero(tiling.area_mask))
    for date_index, day in enumerate(plan.dates):
        imagery_layers = np.full((len(LAYER_NAMES), tiling.area_mask.size), np.nan, np.float32)
        for _, path, (pixel_indices, cell_indices) in blocks:
            if path:
                imagery_layers[:, pixel_indices] = read_arrays(path, f"{day}/")["layers"][:, cell_indices]
        layers = np.full((len(blender.layer_names), tiling.area_mask.size), np.nan, np.float32)
        locations = Locations(lon, lat, np.full(cell_count, day.toordinal()))
        layers[:, area_indices] = blender.blend_layers(imagery_layers[:, area_indices], locations)
        scanned_fraction = 1 - failed_count / cell_count
        readable_fraction = scanned_fraction * plan.compute_readable_fraction(date_index, unreadable_products)
        metadata = PublicationMetadata(area_key, cell_count, round(readable_fraction, 4), blender.skill.is_above_chance)
        yield RiskMap(
            tiling.grid, layers.reshape(-1, *tiling.grid.shape), day, model.key, metadata, blender.layer_names
        )
