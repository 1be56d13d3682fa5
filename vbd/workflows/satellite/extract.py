"""`vbd satellite extract`: extract the patches of every catch on Ray Data, and store each once."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from vbd.arrays import BoolArray, FloatArray, StrArray
from vbd.errors import Skipped, build_no_input_error
from vbd.io.files import write_file
from vbd.io.hashing import compute_cache_key, fingerprint_file
from vbd.io.npz import read_arrays
from vbd.io.paths import list_stems, resolve_path
from vbd.runtime.distributed import resources
from vbd.runtime.distributed.shards import Shard
from vbd.runtime.job import Job, start_job
from vbd.runtime.summary import Summary
from vbd.satellite.bands import NO_SCENES
from vbd.satellite.data.dataset import Dataset, DatasetMetadata, PatchStore, ViewSeries, format_catches_csv
from vbd.satellite.data.views import (
    View,
    ViewPlan,
    build_search_queries,
    compute_pass_period,
    estimate_gigabytes,
    get_view_keys,
    plan_views,
    require_imagery,
)
from vbd.satellite.modeling.config import MIN_VALID_FRACTION
from vbd.satellite.patch_spec import PatchSpec
from vbd.satellite.scenes.sources import SceneCollection, find_scenes, parse_band_names
from vbd.satellite.traps.catches import Catches, TrapTable, read_traps
from vbd.satellite.traps.location_table import format_row_name
from vbd.workflows.job_request import build_job_request
from vbd.workflows.satellite.inference.workers import (
    PatchExtractionWorker,
    limit_workers_to_quota,
    read_unreadable_products,
)
from vbd.workflows.satellite.settings import ExtractSettings

_COMMAND = "satellite extract"


def run(settings: ExtractSettings, start_time: float) -> Summary:
    """Write a dataset of the catches. With imagery, those without a clear view are reported as skipped."""
    traps_path = resolve_path(settings.traps)
    traps = read_traps(traps_path, settings.build_table_format(), settings.species, settings.min_count)
    catches = traps.catches
    patch_spec, scenes, plan = _plan_extraction(settings, catches)
    store = PatchStore(resolve_path(settings.out), patch_spec, patch_spec)
    skipped = list(traps.skipped)
    notes = traps.caveats + traps.notes
    if scenes:
        skipped += scenes.list_skipped(*compute_pass_period(catches.day_ordinal, patch_spec))
        notes += scenes.list_notes(patch_spec)
    size_metrics = _estimate_size(plan, store)
    if settings.dry_run:
        summary = Summary(_COMMAND, str(store.directory), settings.model_dump(), "", "planned", None, skipped, notes)
        summary.metrics = _count_catches(catches) | size_metrics
        return summary

    with start_job(build_job_request(_COMMAND, settings, start_time), scenes.paths if scenes else [], skipped) as job:
        job.run.log_inputs("traps", {str(traps_path): fingerprint_file(traps_path)})
        job.summary.notes += notes
        series = ViewSeries.build_empty(len(catches))
        empty_reasons = None
        is_used = np.ones(len(catches), bool)
        incomplete_count = 0
        if scenes:
            series, empty_reasons = _extract_series(job, plan, store)
            is_used = _skip_catches_without_view(job, traps, traps_path.name, empty_reasons)
            incomplete_count = int((empty_reasons[is_used] != "").any(axis=1).sum())
        if incomplete_count:
            job.summary.notes.append(f"{incomplete_count} catches have empty slots; catches.csv says which, and why")
        metadata = DatasetMetadata(
            recipe=settings.recipe,
            patch_spec=patch_spec,
            species=settings.species,
            caveats=traps.caveats,
            min_count=settings.min_count,
        )
        dataset = Dataset(job.output_directory, metadata, catches[is_used], series[is_used])
        write_file(job.staging_directory / "catches.csv", format_catches_csv(catches, empty_reasons))
        for name, content in dataset.serialize_files().items():
            write_file(job.staging_directory / name, content)
        job.run.log_tags({"data": dataset.fingerprint})
        job.summary.metrics = _count_catches(dataset.catches) | size_metrics
        job.summary.metrics |= {"dropped": int((~is_used).sum()), "with_empty_slots": incomplete_count}
    return job.summary


def _plan_extraction(settings: ExtractSettings, catches: Catches) -> tuple[PatchSpec, SceneCollection | None, ViewPlan]:
    """Find the scenes and plan the views. Without imagery, a catch's window is its own cell."""
    # The level and bands are placeholders until the scenes are found.
    patch_spec = PatchSpec(
        level="L2A",
        bands=(),
        pixel_m=settings.pixel_m,
        window_px=settings.window_px,
        cell_px=settings.cell_px,
        context=settings.context,
        timing=settings.timing,
        clouds=settings.clouds,
    )
    if settings.scenes == NO_SCENES:
        return replace(patch_spec, window_px=settings.cell_px, context="real"), None, []
    lon_lat_day = (catches.lon, catches.lat, catches.day_ordinal)
    source = settings.build_scene_source(settings.scenes)
    build_queries = partial(build_search_queries, *lon_lat_day, patch_spec)
    scenes = find_scenes(source, build_queries, settings.level, parse_band_names(settings.bands))
    patch_spec = replace(patch_spec, level=scenes.catalog.level, bands=scenes.catalog.bands)
    plan = plan_views(*lon_lat_day, scenes.catalog, patch_spec)
    require_imagery(plan, *lon_lat_day, scenes.catalog)
    return patch_spec, scenes, plan


def _estimate_size(plan: ViewPlan, store: PatchStore) -> dict[str, float]:
    """Count the patches. `gigabytes` is an upper bound on the pixels to read, since patches may overlap."""
    views = {view for series in plan for view in series if view}
    existing_keys = list_stems(store.directory / "patches", ".tif")
    missing_views = [view for view in views if view.key not in existing_keys]
    return {"patches": len(views), "patches_read": len(missing_views), "gigabytes": estimate_gigabytes(missing_views)}


def _count_catches(catches: Catches) -> dict[str, float]:
    return {"catches": len(catches), "positive": int(catches.is_present.sum()), "sites": len(set(catches.site))}


def _skip_catches_without_view(job: Job, traps: TrapTable, file_name: str, empty_reasons: StrArray) -> BoolArray:
    """Record those catches as skipped, and return the mask of the others. Raise `InputError` if none remains."""
    has_view = np.asarray((empty_reasons == "").any(axis=1))
    for row_number, slot_reasons in zip(traps.catches.row_number[~has_view], empty_reasons[~has_view], strict=True):
        reasons = ", ".join(dict.fromkeys(slot_reasons))
        job.summary.skipped.append(
            Skipped(format_row_name(file_name, row_number), f"has no view of its ground: {reasons}")
        )
    if not has_view.any():
        raise build_no_input_error("catch", job.summary.skipped[len(traps.skipped) :])
    return has_view


def _extract_series(job: Job, plan: ViewPlan, store: PatchStore) -> tuple[ViewSeries, StrArray]:
    """Store the missing patches. Return every catch's series, and why each slot is empty ("" if it is not)."""
    views = list(dict.fromkeys(view for series in plan for view in series if view))
    existing_keys = list_stems(job.output_directory / "patches", ".tif")
    shards = _build_shards(views)
    for shard in shards:
        # A shard's stored result is reusable only while all its patches exist.
        if not all(view.key in existing_keys for view in shard.task):
            shard.get_result_path(job.work_directory / "extracting").unlink(missing_ok=True)
    products = {product for view in views for product in view.products}
    workers = limit_workers_to_quota(resources.plan_reader_workers(job.max_workers), products)
    results = job.run_shards("extracting", shards, partial(PatchExtractionWorker, store), workers)
    result_files = [path for _, path in results]
    job.summary.skipped += read_unreadable_products(result_files)

    stored_key_by_view: dict[str, str] = {}
    summary_by_view: dict[str, FloatArray] = {}
    for arrays in map(read_arrays, result_files):
        view_keys = arrays["asked"].tolist()
        stored_key_by_view |= zip(view_keys, arrays["made"].tolist(), strict=True)
        summary_by_view |= zip(view_keys, arrays["summaries"], strict=True)

    empty_summary = np.zeros(1 + len(store.stored_spec.bands))
    requested_keys = get_view_keys(plan)
    stored_keys = np.array([[stored_key_by_view.get(key, "") for key in row] for row in requested_keys])
    summaries = np.array([[summary_by_view.get(key, empty_summary) for key in row] for row in requested_keys])
    valid_fraction = summaries[..., 0]
    empty_reasons = np.select(
        [valid_fraction >= MIN_VALID_FRACTION, requested_keys == "", requested_keys != stored_keys],
        ["", "no pass", "unreadable scene"],
        default="cloud or no data" if store.stored_spec.clouds == "mask" else "no data",
    )
    patch_keys = np.where(valid_fraction > 0, stored_keys, "")
    return ViewSeries(patch_keys, valid_fraction, summaries[..., 1:].astype(np.float32)), empty_reasons


def _build_shards(views: Sequence[View]) -> list[Shard[list[View]]]:
    """Group `views` by their first product, so that only one worker downloads its files."""
    views_by_product = defaultdict(list)
    for view in views:
        views_by_product[view.days[0], view.products[0].name].append(view)
    shards = []
    for (_, product_name), shard_views in sorted(views_by_product.items()):
        key = compute_cache_key(sorted(view.key for view in shard_views))
        shards.append(Shard(product_name, f"{len(shard_views)} patches", key, shard_views))
    return shards
