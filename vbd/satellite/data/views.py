"""View planning: the products that make up the five views of a location and date, oldest first."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from hashlib import sha256

import numpy as np
import shapely
from numpy.typing import NDArray

from vbd.arrays import FloatArray, IntArray
from vbd.errors import InputError
from vbd.satellite.patch_spec import MAX_READ_PIXEL_M, SLOT_COUNT, SLOT_DAYS, PatchSpec
from vbd.satellite.scenes.catalog import Catalog
from vbd.satellite.scenes.product import Product
from vbd.satellite.scenes.stac_search import SearchQuery
from vbd.satellite.utm_grid import UtmGrid, locate_patches

PIXEL_FORMAT_VERSION = 2
"""Hashed into every view's key. Increment it when the same products would give different pixels."""
_MAX_CLOSEST_PASS_DAYS = 15
_MAX_EARLIER_PASS_DAYS = 75
_SEARCH_CELL_DEG = 2
ProductsByDate = dict[date, list[Product]]


@dataclass(frozen=True)
class View:
    """The composite of `products` on `grid`, before any pixel is read."""

    grid: UtmGrid
    products: tuple[Product, ...]
    patch_spec: PatchSpec

    @cached_property
    def key(self) -> str:
        """A hash of everything that the pixels depend on. It names the stored patch."""
        parameters = PIXEL_FORMAT_VERSION, self.grid.to_tuple(), self.patch_spec.bands, self.patch_spec.clouds
        identities = sorted(repr(product.identity) for product in self.products)
        return sha256(repr([*parameters, *identities]).encode()).hexdigest()[:32]

    @property
    def days(self) -> tuple[date, ...]:
        return tuple(sorted({product.sensing_date for product in self.products}))

    def exclude_products(self, products: Iterable[Product]) -> "View":
        excluded = set(products)
        return View(self.grid, tuple(product for product in self.products if product not in excluded), self.patch_spec)


ViewPlan = list[list[View | None]]
"""The five views of each location and date. None is a slot with no pass."""


def get_view_keys(plan: ViewPlan) -> NDArray[np.str_]:
    """Return the keys, of shape (locations, slots), with "" for a slot with no pass."""
    return np.array([[view.key if view else "" for view in series] for series in plan])


def estimate_gigabytes(views: Iterable[View]) -> float:
    """Return the size of the uncompressed pixels that `views` read, cloud included."""
    value_count = 0
    for view in views:
        read_grid = view.grid.to_resolution(min(view.grid.pixel_m, MAX_READ_PIXEL_M))
        value_count += read_grid.width * read_grid.height * len(view.patch_spec.bands)
    return round(2 * value_count / 1e9, 3)  # A value has 2 bytes.


def get_slot_index(day: date) -> int:
    """Return the slot of `day`. Slots are fixed in the calendar, so all locations and scans share them."""
    return day.toordinal() // SLOT_DAYS


def get_pass_period(first_date: date, last_date: date, patch_spec: PatchSpec) -> tuple[date, date]:
    """Return the first and last day of the passes that a date from `first_date` to `last_date` may use."""
    if patch_spec.timing == "closest":
        return first_date - timedelta(_MAX_EARLIER_PASS_DAYS), last_date + timedelta(_MAX_CLOSEST_PASS_DAYS)
    return date.fromordinal(max((get_slot_index(first_date) - SLOT_COUNT + 1) * SLOT_DAYS, 1)), last_date


def compute_pass_period(day_ordinals: IntArray, patch_spec: PatchSpec) -> tuple[date, date]:
    """Return the `get_pass_period` of the range of `day_ordinals`."""
    return get_pass_period(date.fromordinal(day_ordinals.min()), date.fromordinal(day_ordinals.max()), patch_spec)


def build_search_queries(
    lon: FloatArray, lat: FloatArray, day_ordinals: IntArray, patch_spec: PatchSpec
) -> list[SearchQuery]:
    """Build a query per 2° cell and year, so that scattered locations do not search the area between them."""
    clusters = defaultdict(list)
    cells = zip(lon // _SEARCH_CELL_DEG, lat // _SEARCH_CELL_DEG, day_ordinals // 365, strict=True)
    for index, cell in enumerate(cells):
        clusters[cell].append(index)
    grids = locate_patches(lon, lat, patch_spec)
    queries = []
    for indices in clusters.values():
        footprints = [grid.get_search_footprint() for grid in {grids[index] for index in indices}]
        bounds = tuple(shapely.total_bounds(footprints).tolist())
        queries.append(SearchQuery(bounds, *compute_pass_period(day_ordinals[indices], patch_spec)))
    return queries


def select_pass_dates(pass_dates: Sequence[date], target_date: date, patch_spec: PatchSpec) -> list[tuple[date, ...]]:
    """Return, for each slot of `target_date`, the dates among the sorted `pass_dates` that its view uses."""
    first_date, last_date = get_pass_period(target_date, target_date, patch_spec)
    pass_dates = [day for day in pass_dates if first_date <= day <= last_date]
    if patch_spec.timing == "slots":
        return [
            tuple(day for day in pass_dates if get_slot_index(day) == get_slot_index(target_date) - slot_age)
            for slot_age in reversed(range(SLOT_COUNT))
        ]
    closest_date = min(pass_dates, key=lambda day: abs(day - target_date), default=None)
    if closest_date is None or abs(closest_date - target_date).days > _MAX_CLOSEST_PASS_DAYS:
        return [()] * SLOT_COUNT
    slot_dates: list[tuple[date, ...]] = [(day,) for day in pass_dates if day <= closest_date]
    return [()] * (SLOT_COUNT - len(slot_dates)) + slot_dates[-SLOT_COUNT:]


def list_passes_over_center(passes: ProductsByDate, center: shapely.Point) -> list[date]:
    """Return the dates whose products cover `center`. The paper counts a pass only if it covers the trap."""
    return [
        day for day, products in passes.items() if any(product.footprint.intersects(center) for product in products)
    ]


def plan_views(
    lon: FloatArray, lat: FloatArray, day_ordinals: IntArray, catalog: Catalog, patch_spec: PatchSpec
) -> ViewPlan:
    """Return the views of each location and date. Equal views are the same object."""
    indices_by_grid = defaultdict(list)
    for index, grid in enumerate(locate_patches(lon, lat, patch_spec)):
        indices_by_grid[grid].append(index)
    plan: ViewPlan = [[] for _ in day_ordinals]
    for grid, indices in indices_by_grid.items():
        passes = catalog.find_passes(grid.get_search_footprint())
        pass_dates = (
            list(passes) if patch_spec.timing == "slots" else list_passes_over_center(passes, grid.get_center())
        )
        views_by_dates: dict[tuple[date, ...], View | None] = {(): None}
        for index in indices:
            for slot_dates in select_pass_dates(pass_dates, date.fromordinal(day_ordinals[index]), patch_spec):
                if slot_dates not in views_by_dates:
                    views_by_dates[slot_dates] = View(
                        grid, tuple(product for day in slot_dates for product in passes[day]), patch_spec
                    )
                plan[index].append(views_by_dates[slot_dates])
    return plan


def require_imagery(plan: ViewPlan, lon: FloatArray, lat: FloatArray, day_ordinals: IntArray, catalog: Catalog) -> None:
    """Raise an `InputError` that gives the likely cause if `plan` has no view."""
    if any(view for series in plan for view in series):
        return
    locations = np.unique(np.column_stack([lon, lat]), axis=0)
    pass_dates = [day for location in locations for day in catalog.find_passes(shapely.Point(location))]
    date_range = f"{date.fromordinal(day_ordinals.min())} to {date.fromordinal(day_ordinals.max())}"
    if pass_dates:
        raise InputError(
            f"the table has dates from {date_range}, but its scenes are from {min(pass_dates)} to {max(pass_dates)}"
        )
    if any(catalog.find_passes(shapely.Point(location[::-1])) for location in locations):
        raise InputError("no scene covers the table's locations, but some would with latitude and longitude swapped")
    example = f"latitude {lat[0]:g}, longitude {lon[0]:g}"
    raise InputError(f"no {catalog.level} scene covers the table's locations, such as {example}, from {date_range}")
