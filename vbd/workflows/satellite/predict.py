"""`vbd satellite predict`: the probability at each position and date of a table."""

from dataclasses import replace
from functools import partial

import numpy as np

from vbd.arrays import FloatArray, IntArray
from vbd.errors import build_no_input_error
from vbd.io.hashing import compute_cache_key, fingerprint_file
from vbd.io.npz import read_arrays
from vbd.io.paths import resolve_path
from vbd.runtime.distributed.shards import Shard
from vbd.runtime.job import Job, start_job
from vbd.runtime.summary import Summary
from vbd.satellite.data.views import (
    ViewPlan,
    build_search_queries,
    compute_pass_period,
    get_view_keys,
    plan_views,
    require_imagery,
)
from vbd.satellite.mapping.feature_store import SCORING_VERSION
from vbd.satellite.mapping.features import LAYER_NAMES
from vbd.satellite.mapping.layer_blending import LayerBlender
from vbd.satellite.mapping.point_prediction import format_point_predictions_csv, partition_rows
from vbd.satellite.mapping.publication import require_skill
from vbd.satellite.modeling.trained_model import TrainedModel
from vbd.satellite.scenes.sources import find_compatible_scenes
from vbd.satellite.traps.attributes import Locations
from vbd.satellite.traps.location_table import LocationTable
from vbd.workflows.job_request import build_job_request
from vbd.workflows.satellite.inference.model_loading import (
    build_blender,
    fetch_trained_model,
    record_model,
    select_scenes,
    stage_model,
)
from vbd.workflows.satellite.inference.workers import (
    SceneScoringWorker,
    limit_workers_to_quota,
    read_unreadable_products,
)
from vbd.workflows.satellite.settings import PredictSettings

_CATCH_ROLES = ("count", "presence", "species", "site", "region", "fold")


def run(settings: PredictSettings, start_time: float) -> Summary:
    """Write `predictions.csv`. Rows that are invalid or have no prediction are also reported as skipped."""
    model = fetch_trained_model(settings.model)
    notes = require_skill(model.card, settings.allow_unskilled)
    scenes_uri = select_scenes(settings, model.card)
    table = _read_sites(settings)
    valid_indices = table.get_valid_indices()
    skipped_rows = table.list_skipped()
    if not len(valid_indices):
        raise build_no_input_error("place", skipped_rows)
    locations = Locations.from_table(table)
    blender, skipped, history_notes = build_blender(
        settings, model, locations, has_scenes=bool(scenes_uri), allow_unskilled=settings.allow_unskilled
    )
    notes += history_notes + table.list_notes()
    plan: ViewPlan = []
    scene_paths = []
    if scenes_uri:
        patch_spec = model.card.config.patch_spec
        lon_lat_day = (locations.lon, locations.lat, locations.day_ordinal)
        source = settings.build_scene_source(scenes_uri)
        scenes = find_compatible_scenes(source, partial(build_search_queries, *lon_lat_day, patch_spec), patch_spec)
        plan = plan_views(*lon_lat_day, scenes.catalog, patch_spec)
        require_imagery(plan, *lon_lat_day, scenes.catalog)
        skipped += scenes.list_skipped(*compute_pass_period(locations.day_ordinal, patch_spec))
        notes += scenes.list_notes(patch_spec)
        scene_paths = scenes.paths

    request = build_job_request("satellite predict", settings, start_time)
    with start_job(request, scene_paths, skipped_rows + skipped) as job:
        record_model(job, model)
        job.run.log_inputs("sites", {str(table.path): fingerprint_file(table.path)})
        imagery_layers: FloatArray = np.full((len(LAYER_NAMES), len(locations)), np.nan)
        if plan:
            imagery_layers = _predict_layers(job, settings, model, plan, locations.day_ordinal)
        layers = np.full((len(blender.layer_names), len(table.rows)), np.nan)
        layers[:, valid_indices] = blender.blend_layers(imagery_layers, locations)
        unscored_rows = [
            table.build_skipped(index, _describe_failure(blender, has_view))
            for index, has_view in zip(valid_indices, np.isfinite(imagery_layers[0]), strict=True)
            if np.isnan(layers[0, index])
        ]
        if len(unscored_rows) == len(valid_indices):
            raise build_no_input_error("place", job.summary.skipped[len(skipped_rows) :] + unscored_rows)
        job.summary.skipped += unscored_rows
        job.publish_file("predictions.csv", format_point_predictions_csv(table, blender.layer_names, layers))
        job.summary.notes += notes + blender.list_notes()
        outlier_count = int(np.nansum(layers[LAYER_NAMES.index("unlike_training")]))
        if outlier_count:
            job.summary.notes.append(f"{outlier_count} rows are unlike the training data; the model extrapolates there")
        without_imagery_count = int((layers[LAYER_NAMES.index("clear_views")] == 0).sum())
        if plan and without_imagery_count:
            job.summary.notes.append(
                f"{without_imagery_count} rows have no clear view, and are estimated without imagery"
            )
        job.summary.metrics = {
            "rows": len(table.rows),
            "scored": len(valid_indices) - len(unscored_rows),
            "unlike_training": outlier_count,
        }
    return job.summary


def _read_sites(settings: PredictSettings) -> LocationTable:
    """With --traps, the values of --column that only a trap table has do not apply to --sites."""
    table_format = settings.build_table_format()
    if settings.traps:
        overrides = {role: name for role, name in table_format.column_overrides.items() if role not in _CATCH_ROLES}
        table_format = replace(table_format, column_overrides=overrides)
    return LocationTable(resolve_path(settings.sites), table_format)


def _describe_failure(blender: LayerBlender, has_view: bool) -> str:
    if not has_view and not blender.predicts_without_imagery:
        return "has no clear view up to its date"
    return f"has no value of the covariate {' or '.join(blender.missing_counts)}"


def _predict_layers(
    job: Job, settings: PredictSettings, model: TrainedModel, plan: ViewPlan, day_ordinals: IntArray
) -> FloatArray:
    """Return the layers, of shape (layers, rows of `plan`), with NaN for a row with no view or in a failed shard."""
    partitions = partition_rows(plan)
    shards = []
    for indices in partitions:
        shard_plan = [plan[index] for index in indices]
        shard_days = day_ordinals[indices]
        key = compute_cache_key(
            SCORING_VERSION, model.key, settings.precision, get_view_keys(shard_plan).tolist(), shard_days.tolist()
        )
        shards.append(Shard(resolve_path(settings.sites).name, f"{len(indices)} rows", key, (shard_plan, shard_days)))
    products = {product for series in plan for view in series if view for product in view.products}
    build_worker = partial(SceneScoringWorker, stage_model(job, model, settings.precision), model.card)
    results = job.run_shards("predicting", shards, build_worker, limit_workers_to_quota(job.workers, products))
    file_by_key = {shard.key: path for shard, path in results}
    job.summary.skipped += read_unreadable_products(file_by_key.values())
    layers = np.full((len(LAYER_NAMES), len(plan)), np.nan)
    for shard, indices in zip(shards, partitions, strict=True):
        if shard.key in file_by_key:
            layers[:, indices] = read_arrays(file_by_key[shard.key])["layers"]
    return layers
