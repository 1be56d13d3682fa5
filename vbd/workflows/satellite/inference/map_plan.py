"""Planning a scan from its settings, before any pixel is read."""

from datetime import UTC, date, datetime, timedelta

import shapely
from shapely.geometry.base import BaseGeometry

from vbd.errors import InputError
from vbd.geo.zones import parse_bbox, read_zones
from vbd.io.paths import resolve_path
from vbd.satellite.data.views import get_pass_period
from vbd.satellite.mapping.block_plan import plan_block, plan_empty_block
from vbd.satellite.mapping.map_plan import MapPlan, build_map_queries, parse_map_dates
from vbd.satellite.mapping.tiling import plan_tiling
from vbd.satellite.patch_spec import PatchSpec
from vbd.satellite.scenes.sources import find_compatible_scenes
from vbd.workflows.satellite.settings import MapSettings

_LATEST_SEARCH_DAYS = 30
"""How far back a STAC API is searched for the latest pass."""


def plan_map(
    settings: MapSettings, patch_spec: PatchSpec, dates: list[date] | None, published_day: date | None = None
) -> MapPlan:
    """Find the scenes of the area, and plan each block. Raise `InputError` if no scene serves the dates.

    `dates`, from a resumed scan, override `settings.date`. The search for `latest` extends back to `published_day`
    if that is over `_LATEST_SEARCH_DAYS` ago.
    """
    assert settings.scenes
    area = _read_area(settings.area)
    dates = dates or parse_map_dates(settings.date, settings.step_days)
    tiling = plan_tiling(area, patch_spec, settings.block_km)
    if dates:
        search_period = get_pass_period(dates[0], dates[-1], patch_spec)
    else:
        today = datetime.now(UTC).date()
        search_start = min(today - timedelta(_LATEST_SEARCH_DAYS), published_day or today)
        search_period = get_pass_period(search_start, today, patch_spec)
    source = settings.build_scene_source(settings.scenes)
    scenes = find_compatible_scenes(source, lambda: build_map_queries(tiling, patch_spec, *search_period), patch_spec)
    pass_dates = list(scenes.catalog.find_passes(area))
    if not pass_dates:
        period_text = f" from {search_period[0]} to {search_period[1]}" if dates else ""
        raise InputError(f"no {patch_spec.level} scene covers the area{period_text}")

    dates = dates or pass_dates[-1:]
    first_date, last_date = get_pass_period(dates[0], dates[-1], patch_spec)
    is_latest = settings.date == "latest"
    if is_latest and dates[-1] not in pass_dates:
        raise InputError(f"the pass of {dates[-1]} is no longer among the scenes")
    block_plans = [plan_block(block, dates, scenes.catalog, patch_spec) for block in tiling.blocks]
    if not any(block_plan.views for block_plan in block_plans):
        raise InputError(
            f"the area has no pass from {first_date} to {last_date}; "
            f"its scenes are from {pass_dates[0]} to {pass_dates[-1]}"
        )
    return MapPlan(area, dates, tiling, block_plans, scenes, patch_spec, is_latest)


def plan_map_without_imagery(
    settings: MapSettings, patch_spec: PatchSpec, dates: list[date] | None, newest_date: date | None
) -> MapPlan:
    """Plan a scan that reads no scenes. `latest` is today, or `newest_date` of the covariates if that is earlier."""
    area = _read_area(settings.area)
    today = datetime.now(UTC).date()
    dates = dates or parse_map_dates(settings.date, settings.step_days) or [min(newest_date or today, today)]
    tiling = plan_tiling(area, patch_spec, settings.block_km)
    block_plans = [plan_empty_block(block, dates) for block in tiling.blocks]
    return MapPlan(area, dates, tiling, block_plans, None, patch_spec, settings.date == "latest")


def _read_area(text: str) -> BaseGeometry:
    return parse_bbox(text) or shapely.union_all([zone.shape for zone in read_zones(resolve_path(text))])
