"""`vbd satellite evaluate`: score a model on held-out catches, with its own calibration and threshold."""

import numpy as np

from vbd.errors import InputError
from vbd.io.paths import resolve_path
from vbd.report.satellite.evaluation_plots import draw_evaluation_plots, publish_plots
from vbd.runtime.job import start_job
from vbd.runtime.summary import Summary
from vbd.satellite.data.dataset import Dataset
from vbd.satellite.evaluation.blend_evaluation import compute_count_metrics
from vbd.satellite.evaluation.metrics import Predictions
from vbd.satellite.evaluation.score_table import build_score_rows, format_predictions_csv, format_scores_csv
from vbd.satellite.mapping.features import LAYER_NAMES
from vbd.satellite.mapping.layer_blending import COUNT_LAYER_NAMES
from vbd.satellite.modeling.count_model import CountPrediction
from vbd.satellite.modeling.model_card import describe_exclusion
from vbd.satellite.traps.taxon_matching import match_taxon_names
from vbd.workflows.job_request import build_job_request
from vbd.workflows.satellite.inference.dataset_scoring import ScoringTask, score_catches
from vbd.workflows.satellite.inference.model_loading import (
    build_blender,
    fetch_trained_model,
    record_model,
    stage_model,
)
from vbd.workflows.satellite.settings import EvaluateSettings


def run(settings: EvaluateSettings, start_time: float) -> Summary:
    """Score the catches that the model did not train on. Raise `InputError` for none, or for another species."""
    dataset = Dataset.from_directory(resolve_path(settings.dataset))
    model = fetch_trained_model(settings.model)
    card = model.card
    catches = dataset.catches
    store = dataset.get_patch_store(card.config.patch_spec) if card.has_imagery else None
    if dataset.metadata.min_count != card.min_count:
        raise InputError(
            f"the model has --min-count {card.min_count}, but the dataset has {dataset.metadata.min_count}"
        )
    dataset_species = dataset.metadata.species
    if card.species and dataset_species and match_taxon_names(dataset_species, card.species) == "other":
        raise InputError(f"the model is of {card.species}, but the dataset is of {dataset_species}")
    is_excluded = card.training_data.match_catches(catches)
    exclusion_reason = describe_exclusion(card.training_data)
    if is_excluded.all():
        raise InputError(
            f"all {len(catches)} catches of {dataset.directory} are excluded: {exclusion_reason}; "
            "evaluate on other catches, or see the training's held_out.csv"
        )
    indices = np.flatnonzero(~is_excluded)
    locations = catches[indices].locations
    blender, skipped, notes = build_blender(settings, model, locations, has_scenes=True, allow_unskilled=True)

    request = build_job_request("satellite evaluate", settings, start_time)
    with start_job(request, [dataset.directory], skipped) as job:
        record_model(job, model)
        job.run.log_inputs("testing", {str(dataset.directory): dataset.fingerprint})
        job.run.log_tags({"data": dataset.fingerprint})
        imagery_layers = np.full((len(LAYER_NAMES), len(indices)), np.nan)
        if store:
            task = ScoringTask(stage_model(job, model, settings.precision), store, indices)
            imagery_layers[0] = card.calibration(score_catches(job, dataset, [task])[0, indices])
        blended = blender.blend_layers(imagery_layers, locations)
        is_scored = np.isfinite(blended[0])
        if not is_scored.any():
            raise InputError(f"no catch has all the covariates; {'; '.join(blender.list_notes())}")
        layers = dict(zip(blender.layer_names, blended[:, is_scored].astype(float), strict=True))
        indices = indices[is_scored]
        predictions = Predictions.from_probability(
            catches.is_present[indices], layers["probability"], card.calibration.threshold, indices
        )
        metrics = predictions.compute_metrics()
        excluded_count = int(is_excluded.sum())
        job.summary.metrics = metrics | {"catches": len(indices), "excluded_catches": excluded_count}
        count_columns = {name: layers[name] for name in COUNT_LAYER_NAMES if name in layers}
        if count_columns and catches.count is not None:
            counts = CountPrediction(*count_columns.values())
            job.summary.metrics["counts"] = compute_count_metrics(
                catches.count[indices], counts, predictions.fold_number
            )
            count_columns["count"] = catches.count[indices]
        job.staging_directory.stale_paths.append("precision_recall.png")
        job.publish_file("predictions.csv", format_predictions_csv(catches, predictions, extra_columns=count_columns))
        job.publish_file("scores.csv", format_scores_csv(build_score_rows([{"catches": len(indices)}], [metrics])))
        publish_plots(job.publish_file, draw_evaluation_plots(predictions, {}))
        if excluded_count:
            job.summary.notes.append(f"{excluded_count} of {len(catches)} catches are excluded: {exclusion_reason}")
        in_period_count = card.training_data.match_period(catches)[indices].sum()
        if in_period_count:
            job.summary.notes.append(
                f"{in_period_count} scored catches date from the model's training period; if they are training "
                "catches with edited coordinates or dates, the scores are optimistically biased"
            )
        job.summary.notes += notes + blender.list_notes()
    return job.summary
