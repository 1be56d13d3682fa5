"""The metrics of a cross-validation, with a child run in MLflow for each fold."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from vbd.arrays import FloatArray
from vbd.ml.fold_statistics import compute_fold_statistics
from vbd.report.satellite.evaluation_plots import PublishCallback, draw_evaluation_plots, publish_plots
from vbd.report.translations import ENGLISH, Translator
from vbd.runtime.mlflow_tracking import MlflowRun
from vbd.satellite.evaluation.bootstrap import compute_intervals, resample_metrics
from vbd.satellite.evaluation.metrics import Predictions
from vbd.satellite.evaluation.score_table import (
    HeldOutEvaluation,
    build_group_rows,
    build_score_rows,
    format_predictions_csv,
    format_scores_csv,
)
from vbd.satellite.evaluation.skill_estimation import estimate_skill
from vbd.satellite.evaluation.spatial_blocks import assign_blocks
from vbd.satellite.evaluation.splits import measure_distances_km
from vbd.workflows.satellite.training.plan import SatelliteTrainingPlan


def record_folds(
    parent_run: MlflowRun,
    plan: SatelliteTrainingPlan,
    predictions: Predictions,
    losses: Sequence[list[float]],
    baselines: Mapping[str, Predictions],
    publish: PublishCallback,
    translator: Translator = ENGLISH,
    components: Mapping[str, Predictions] | None = None,
    extra_columns: Mapping[str, FloatArray] | None = None,
) -> HeldOutEvaluation:
    """Evaluate the held-out `predictions`, log each fold, and pass the pooled tables and plots to `publish`.

    `losses` starts with the network's losses in each fold, and is empty without a network. `extra_columns` are added
    to `held_out.csv`.
    """
    catches = plan.dataset.catches
    losses_by_fold = {f"fold {number}": values for number, values in enumerate(losses[: len(plan.folds)], 1)}
    fold_metrics = []
    labels = []
    for number, fold in enumerate(plan.folds, 1):
        name = f"fold {number}"
        fold_predictions = predictions[predictions.fold_number == number]
        fold_metrics.append(fold_predictions.compute_metrics())
        label = {"scored": name, "trained_on": len(fold.training_indices), "held_out": len(fold.held_out_indices)}
        labels.append(label)
        with parent_run.start_child_run(name) as run:
            run.log_tags(plan.get_tags())
            run.log_settings(label)
            run.log_metrics(fold_metrics[-1], plan.metric_prefix + "fold/")
            if losses_by_fold:
                run.log_curve("loss", losses_by_fold[name])
            run.log_file("held_out.csv", format_predictions_csv(catches, fold_predictions))
            publish_plots(run.log_file, draw_evaluation_plots(fold_predictions, {}))

    pooled_metrics = predictions.compute_metrics()
    fold_statistics = compute_fold_statistics(fold_metrics, "fold_")
    baseline_metrics = {name: baseline.compute_metrics() for name, baseline in baselines.items()}
    component_metrics = {name: component.compute_metrics() for name, component in (components or {}).items()}
    overall_metrics = {"model": pooled_metrics, **fold_statistics, **baseline_metrics, **component_metrics}
    labels += [{"scored": name, "trained_on": "", "held_out": len(predictions)} for name in overall_metrics]
    publish(
        "held_out.csv", format_predictions_csv(catches, predictions, has_fold_column=True, extra_columns=extra_columns)
    )
    score_rows = build_score_rows(labels, [*fold_metrics, *overall_metrics.values()])
    publish("scores.csv", format_scores_csv(score_rows))
    group_rows = build_group_rows(catches, predictions)
    publish("scores_by_group.csv", format_scores_csv(group_rows))
    plotted_baselines = {translator("place and season"): baselines["place_and_season"]}
    plots = draw_evaluation_plots(predictions, plotted_baselines, translator)
    publish_plots(publish, plots)

    site_index = plan.site_index[predictions.catch_index]
    seed = plan.settings.seed
    skill = estimate_skill(predictions.rank_within_folds(), predictions.is_present, site_index, seed)
    resampled = resample_metrics(predictions, site_index, seed)
    summary_metrics = {
        **pooled_metrics,
        **fold_statistics,
        "baselines": baseline_metrics,
        "components": component_metrics,
        "has_skill": skill.is_above_chance,
        "intervals": compute_intervals(resampled) | {"roc_auc": list(skill.interval or ())},
        "differences": {
            name: compute_intervals(resampled, resample_metrics(baseline, site_index, seed))
            for name, baseline in baselines.items()
        },
        "folds": compute_split_statistics(plan),
    }
    return HeldOutEvaluation(
        pooled_metrics,
        skill,
        summary_metrics,
        score_rows,
        group_rows,
        predictions,
        losses_by_fold,
        list(plots.values()),
    )


def compute_split_statistics(plan: SatelliteTrainingPlan) -> dict[str, Any]:
    """Return the number of folds, the distance from held-out to training sites, and the blocks' size and number."""
    catches = plan.dataset.catches
    distances_km = measure_distances_km(catches, plan.folds)
    statistics: dict[str, Any] = {
        "count": len(plan.folds),
        "held_out_catches": sum(len(fold.held_out_indices) for fold in plan.folds),
        "min_distance_km": round(float(distances_km.min()), 1),
        "median_distance_km": round(float(np.median(distances_km)), 1),
    }
    if plan.settings.folds == "blocks":
        statistics["block_km"] = plan.block_km
        statistics["block_count"] = int(assign_blocks(catches.lon, catches.lat, plan.block_km).max()) + 1
    return statistics


def list_fold_notes(plan: SatelliteTrainingPlan) -> list[str]:
    """Return the caveats of the dataset and of its split, for the summary and the model card."""
    metadata = plan.dataset.metadata
    catches = plan.dataset.catches
    notes = list(metadata.caveats)
    if (
        plan.settings.recipe != metadata.recipe
        and plan.patch_spec == metadata.patch_spec
        and metadata.patch_spec.has_imagery
    ):
        notes.append(
            f"the dataset was extracted as {metadata.recipe}, which decides the views and the size of the network"
        )
    if plan.settings.folds == "paper":
        notes.append("--folds paper puts a farm in both training and test, so these scores are optimistically biased")
    statistics = compute_split_statistics(plan)
    if "block_km" in statistics:
        notes.append(
            f"the folds hold out {statistics['block_count']} blocks of {statistics['block_km']:g} km; the distance "
            f"from a held-out site to the nearest training site is at least {statistics['min_distance_km']:g} km, "
            f"with a median of {statistics['median_distance_km']:g} km"
        )
    elif plan.settings.block_km is not None:
        notes.append(f"--block-km has no effect with --folds {plan.settings.folds}")
    unscored_count = len(catches) - statistics["held_out_catches"]
    if unscored_count:
        cause = {"year": "precede the first held-out year", "forward": "precede the first held-out period"}.get(
            plan.settings.folds, "have no fold"
        )
        notes.append(f"{unscored_count} catches {cause}, so they have no held-out prediction")
    if plan.settings.folds == "column":
        site_index = plan.site_index
        if any(
            np.isin(site_index[fold.held_out_indices], site_index[fold.training_indices]).any() for fold in plan.folds
        ):
            notes.append(
                "the fold column puts a site in both training and test, so the scores overstate skill elsewhere"
            )
    elif len(plan.folds) < plan.settings.fold_count:
        notes.append(f"the data can be split into only {len(plan.folds)} folds")
    single_class_count = sum(len(set(catches.is_present[fold.held_out_indices])) < 2 for fold in plan.folds)
    if single_class_count:
        notes.append(f"{single_class_count} folds hold only one class, so they have no AUPRC or ROC AUC of their own")
    return notes
