"""`vbd satellite scan`: run the network over the blocks of an area on Ray Data, and write the risk maps."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Any

import numpy as np
from upath import UPath

from vbd.arrays import FloatArray
from vbd.errors import InputError, InvalidFileError, Skipped, StorageError, VbdError, build_no_input_error
from vbd.geo.zones import read_zones
from vbd.io.hashing import compute_cache_key
from vbd.io.npz import prune_array_files
from vbd.io.paths import resolve_path
from vbd.runtime.distributed.shards import Shard
from vbd.runtime.job import Job, start_job
from vbd.runtime.output_directory import check_output_directory
from vbd.runtime.summary import Summary
from vbd.satellite.covariates.inputs import CovariateSources
from vbd.satellite.mapping.block_plan import BlockPlan
from vbd.satellite.mapping.feature_store import FeatureStore
from vbd.satellite.mapping.layer_blending import LayerBlender
from vbd.satellite.mapping.map_directory import MapDirectory
from vbd.satellite.mapping.map_plan import MapPlan, assemble_maps
from vbd.satellite.mapping.publication import PublicationResult, require_skill
from vbd.satellite.mapping.zonal_statistics import ZonalStatistics
from vbd.satellite.modeling.trained_model import TrainedModel
from vbd.satellite.traps.attributes import Attributes
from vbd.satellite.traps.catches import Catches
from vbd.satellite.traps.location_table import LocationTable
from vbd.workflows.job_request import build_job_request
from vbd.workflows.satellite.inference.map_outputs import MapWriter
from vbd.workflows.satellite.inference.map_plan import plan_map, plan_map_without_imagery
from vbd.workflows.satellite.inference.map_publishing import publish_maps
from vbd.workflows.satellite.inference.map_worker import BlockScanWorker
from vbd.workflows.satellite.inference.model_loading import (
    fetch_trained_model,
    read_history,
    record_model,
    select_scenes,
    stage_model,
)
from vbd.workflows.satellite.inference.workers import limit_workers_to_quota, read_unreadable_products
from vbd.workflows.satellite.settings import MapSettings

_COMMAND = "satellite scan"


@dataclass(frozen=True)
class _ScanInputs:
    """A scan's validated inputs. `existing_traps` has longitudes and latitudes."""

    model: TrainedModel
    blender: LayerBlender
    plan: MapPlan
    existing_traps: tuple[FloatArray, FloatArray]
    skipped: list[Skipped]
    notes: list[str]


def run(settings: MapSettings, start_time: float) -> Summary:
    """Map each date, and publish the maps that pass the gate. With `dry_run`, only report the scan's size."""
    directory = MapDirectory(resolve_path(settings.out))
    check_output_directory(directory.path, _COMMAND)
    settings_key = compute_cache_key(settings.model_dump(include={"area", "date", "step_days", "scenes", "model"}))
    inputs = _plan_scan(settings, directory, settings_key)
    model = inputs.model
    plan = inputs.plan
    zonal_statistics = _build_zonal_statistics(settings, plan)
    store = FeatureStore.from_model(directory.path, model.card, model.weights, settings.precision)
    size_metrics = plan.estimate_size(store)
    skipped = inputs.skipped + plan.list_skipped(plan.dates[0], plan.dates[-1])
    if settings.dry_run:
        summary = Summary(_COMMAND, str(directory.path), settings.model_dump(), "", "planned", model.uri, skipped)
        summary.metrics = size_metrics
        summary.shards["total"] = sum(bool(block_plan.views) for block_plan in plan.block_plans)
        return summary

    scene_paths = plan.scenes.paths if plan.scenes else []
    with start_job(build_job_request(_COMMAND, settings, start_time), scene_paths, skipped) as job:
        record_model(job, model)
        initial_notes = inputs.blender.list_notes()
        job.summary.notes += inputs.notes + initial_notes
        directory.write_pending(settings_key, model, plan.dates)
        try:
            result_files, unreadable_products = _scan_blocks(job, settings, model, plan, store)
            with job.time_stage("writing"):
                writer = MapWriter(
                    job, settings, model, inputs.blender.skill, plan.tiling, zonal_statistics, inputs.existing_traps
                )
                risk_maps = assemble_maps(plan, model, inputs.blender, result_files, unreadable_products)
                publication = publish_maps(risk_maps, writer)
        except StorageError:
            raise
        except VbdError:
            directory.remove_pending()  # The scan failed and was not killed, so the next one must not resume its dates.
            raise
        job.summary.notes += inputs.blender.list_notes()[len(initial_notes) :]
        _record_metrics(job, model, size_metrics, publication)
        retained_results = [path for path in result_files if path]
        job.post_commit_callbacks.append(partial(prune_array_files, job.work_directory / "scanning", retained_results))
        if publication.is_new_latest and plan.scenes:
            retained_features = [
                path for block_plan in plan.block_plans for path in store.get_retained_files(block_plan)
            ]
            job.post_commit_callbacks.append(partial(prune_array_files, store.directory, retained_features))
        job.post_commit_callbacks.append(directory.remove_pending)
    return job.summary


def _plan_scan(settings: MapSettings, directory: MapDirectory, settings_key: str) -> _ScanInputs:
    """Validate the inputs and plan the scan. A pending scan is resumed if it can still be finished."""
    pending_scan = directory.read_pending(settings_key)
    if pending_scan:
        model, dates = pending_scan
        with suppress(InputError):
            inputs = _read_inputs(settings, model, dates, None)
            inputs.notes.insert(0, f"resumed the scan of {dates[-1]}, with the model that it began with")
            return inputs
    latest_map = directory.read_latest_map()
    return _read_inputs(settings, fetch_trained_model(settings.model), None, latest_map.day if latest_map else None)


def _read_inputs(
    settings: MapSettings, model: TrainedModel, dates: list[date] | None, published_day: date | None
) -> _ScanInputs:
    notes = require_skill(model.card, settings.allow_unskilled)
    has_scenes = select_scenes(settings, model.card) is not None
    sources = CovariateSources(settings.covariate)
    existing_traps, history, skipped, trap_notes = _read_existing_traps(settings, model)
    blender = LayerBlender(model, sources, history, has_scenes=has_scenes, allow_unskilled=settings.allow_unskilled)
    blender.check_inputs(Attributes(), np.empty(0, int))  # Before the search for scenes, which may take minutes.
    patch_spec = model.card.config.patch_spec
    if has_scenes:
        plan = plan_map(settings, patch_spec, dates, published_day)
    else:
        plan = plan_map_without_imagery(settings, patch_spec, dates, sources.find_newest_date())
    blender.check_inputs(Attributes(), np.array([day.toordinal() for day in plan.dates]))
    notes += trap_notes + (plan.scenes.list_notes(patch_spec) if plan.scenes else [])
    return _ScanInputs(model, blender, plan, existing_traps, skipped, notes)


def _scan_blocks(
    job: Job, settings: MapSettings, model: TrainedModel, plan: MapPlan, store: FeatureStore
) -> tuple[list[UPath | None], list[Skipped]]:
    """Return each block's result file or None, and the unreadable products. Raise `VbdError` if all are unreadable."""
    if plan.scenes is None:
        return [None] * len(plan.block_plans), []
    store.write_format_version()
    shards = {
        index: _build_shard(settings.area, block_plan, model, store)
        for index, block_plan in enumerate(plan.block_plans)
        if block_plan.views
    }
    build_worker = partial(BlockScanWorker, stage_model(job, model, settings.precision), model.card, store)
    workers = limit_workers_to_quota(job.workers, plan.products)
    results = job.run_shards("scanning", list(shards.values()), build_worker, workers)
    file_by_key = {shard.key: path for shard, path in results}
    unreadable_products = read_unreadable_products(file_by_key.values())
    job.summary.skipped += unreadable_products
    if {entry.input for entry in unreadable_products} >= {product.name for product in plan.products}:
        raise VbdError(f"no scene could be read; {build_no_input_error('scene', unreadable_products)}")
    result_files = [
        file_by_key.get(shards[index].key) if index in shards else None for index in range(len(plan.block_plans))
    ]
    return result_files, unreadable_products


def _build_shard(area_name: str, block_plan: BlockPlan, model: TrainedModel, store: FeatureStore) -> Shard[BlockPlan]:
    lon, lat = block_plan.block.cell_grid.get_center().coords[0]
    key = compute_cache_key(
        model.key,
        [path.stem for path in store.list_files(block_plan)],
        list(map(str, block_plan.dates)),
        block_plan.view_indices,
        block_plan.pass_pattern_index,
    )
    return Shard(area_name, f"the block around longitude {lon:.2f}, latitude {lat:.2f}", key, block_plan)


def _record_metrics(
    job: Job, model: TrainedModel, size_metrics: dict[str, Any], publication: PublicationResult
) -> None:
    risk_map = publication.reported_map
    assert risk_map.metadata
    statistics = risk_map.compute_statistics(size_metrics["cells"], model.card.calibration.threshold)
    readable_fraction = risk_map.metadata.readable_fraction
    job.summary.metrics = size_metrics | {"readable": readable_fraction} | statistics | publication.metrics
    if statistics["share_unlike_training"] > 0.5:
        job.summary.notes.append(
            "most of this land, or this season, is unlike the training data; the model extrapolates there"
        )
    if model.card.has_imagery and "share_without_imagery" in statistics:
        job.summary.notes.append(
            f"{statistics['share_without_imagery']:.1%} of the map has no clear view, and is estimated without imagery"
        )
    job.run.log_tags({"date": str(risk_map.day)})
    zones_path = job.staging_directory / str(risk_map.day) / "zones.csv"
    if zones_path.exists():
        job.run.log_file("zones.csv", zones_path.read_bytes())


def _build_zonal_statistics(settings: MapSettings, plan: MapPlan) -> ZonalStatistics | None:
    if settings.zones is None:
        return None
    zones = read_zones(resolve_path(settings.zones), settings.zone_name)
    zonal_statistics = ZonalStatistics(zones, plan.area, plan.tiling.grid)
    if not zonal_statistics.zones:
        raise InvalidFileError(settings.zones, "has no zone in the area")
    return zonal_statistics


def _read_existing_traps(
    settings: MapSettings, model: TrainedModel
) -> tuple[tuple[FloatArray, FloatArray], Catches | None, list[Skipped], list[str]]:
    """Return the longitudes and latitudes in `settings.traps`, its catches, its skipped rows, and notes.

    A table without dates is valid, and gives no catches.
    """
    notes = []
    if settings.traps is None:
        if settings.column or settings.date_order:
            notes.append("--column and --date-order have no effect without --traps")
        return (np.empty(0), np.empty(0)), None, [], notes
    table = LocationTable(resolve_path(settings.traps), settings.build_table_format(), has_dates=False)
    valid_indices = table.get_valid_indices()
    positions = table.lon[valid_indices], table.lat[valid_indices]
    has_dates = any(table.find_column(role) is not None for role in ("date", "month"))
    if not has_dates:
        notes += ["--traps has no dates, so it gives no recent catches"] if model.card.uses_recent_catches else []
    elif history := read_history(settings, model.card):
        return positions, history.catches, history.skipped, history.notes
    return positions, None, table.list_skipped(), notes + table.list_notes()
