"""`vbd satellite train`: cross-validate the components, blend them, train on all catches, and register the model."""

from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from vbd.io.files import write_file
from vbd.io.paths import resolve_path
from vbd.io.tables import to_csv
from vbd.ml.model_card import build_model_files
from vbd.report.page import REPORT_FILENAME
from vbd.report.satellite.evaluation_plots import publish_plots
from vbd.report.satellite.explanation_plots import draw_explanation_plots
from vbd.report.satellite.training_report import build_training_report, describe_imagery_gain
from vbd.report.translations import ENGLISH, Translator
from vbd.runtime.job import Job, start_job
from vbd.runtime.summary import Summary
from vbd.satellite.covariates.inputs import CovariateSources, TabularInputs, read_training_inputs
from vbd.satellite.covariates.schema import TabularSchema
from vbd.satellite.data.dataset import Dataset
from vbd.satellite.evaluation.baselines import predict_baselines
from vbd.satellite.evaluation.blend_evaluation import compute_count_metrics
from vbd.satellite.evaluation.bootstrap import compute_intervals, resample_metrics
from vbd.satellite.evaluation.score_table import HeldOutEvaluation, format_folds_csv
from vbd.satellite.mapping.layer_blending import COUNT_LAYER_NAMES
from vbd.satellite.modeling.config import ModelConfig
from vbd.satellite.modeling.model_card import (
    SatelliteCard,
    compute_catch_spectra,
    fit_training_distribution,
    summarize_training_data,
)
from vbd.serving.satellite import ENTRY_SCRIPT, build_signature, build_version_tags
from vbd.workflows.job_request import build_job_request
from vbd.workflows.satellite.settings import SatelliteTrainSettings
from vbd.workflows.satellite.training.components import FittedModel, select_components, train_blend, train_network
from vbd.workflows.satellite.training.fold_evaluation import list_fold_notes, record_folds
from vbd.workflows.satellite.training.plan import SatelliteTrainingPlan

_OPTIONAL_FILES = ("precision_recall.png", "response_curves.csv", "response_curves.png")


def run(settings: SatelliteTrainSettings, start_time: float) -> Summary:
    """Write the model, its held-out predictions and its report. Weights and calibration use held-out logits."""
    dataset = Dataset.from_directory(resolve_path(settings.dataset))
    settings = settings.apply_recipe_defaults(dataset.metadata.recipe)
    components = select_components(settings, dataset.metadata.patch_spec.has_imagery)
    tree_components = [name for name in components if name != "imagery"]
    plan = SatelliteTrainingPlan(dataset, settings)
    translator = Translator(settings.language)
    variant = plan.build_variant(settings.inputs, settings.head, settings.weights) if "imagery" in components else None
    config = variant.config if variant else ModelConfig(replace(plan.patch_spec, bands=()), "all", "mean")
    tabular_data = read_training_inputs(CovariateSources(settings.covariate), config.patch_spec.cell_m, dataset.catches)

    request = build_job_request("satellite train", settings, start_time, plan.metric_prefix)
    with start_job(request, [dataset.directory], []) as job:
        job.run.log_inputs("training", {str(dataset.directory): dataset.fingerprint})
        job.run.log_tags(plan.get_tags())
        model = train_network(job, plan, settings, variant) if variant else None
        if tree_components:
            model = train_blend(job, plan, settings, tabular_data, tree_components, model)
        assert model
        with job.time_stage("recording"):
            evaluation = _record_evaluation(job, plan, settings, config, model, translator)
            explanation_plots = _record_explanations(job, model, translator)
        card = SatelliteCard(
            recipe=settings.recipe or dataset.metadata.recipe,
            species=dataset.metadata.species,
            config=config,
            calibration=model.calibration,
            training_distribution=fit_training_distribution(dataset, config),
            initial_weights=Path(settings.weights).name if variant else "",
            training_data=summarize_training_data(dataset),
            fold_strategy=settings.folds,
            held_out_metrics=evaluation.pooled_metrics,
            confidence_intervals={"roc_auc": evaluation.summary_metrics["intervals"]["roc_auc"]},
            caveats=list_fold_notes(plan),
            min_count=dataset.metadata.min_count,
            blend=model.blend,
        )
        job.summary.metrics = evaluation.summary_metrics | {"threshold": card.calibration.threshold}
        if not card.has_skill:
            job.summary.notes.append(
                f"the model has no skill: {card.describe_skill()}; the lower bound must exceed 0.5"
            )
        job.summary.notes += card.caveats + _list_covariate_notes(*tabular_data)
        job.run.log_tags(card.build_tags())
        model_files = build_model_files(card.model_dump(mode="json"), model.weights)
        job.staging_directory.stale_paths.extend(_OPTIONAL_FILES)
        job.publish_model(settings.name, model_files, ENTRY_SCRIPT, build_signature(card), build_version_tags(card))
        notes = [*job.summary.notes, *job.summary.skipped]
        final_losses = model.losses[-1] if model.losses else []
        page = build_training_report(
            job.summary.model, notes, dataset.catches, evaluation, final_losses, explanation_plots, translator
        )
        write_file(job.staging_directory / REPORT_FILENAME, page.render_html(translator))
        job.summary.notes += describe_imagery_gain(evaluation, ENGLISH)
    return job.summary


def _record_evaluation(
    job: Job,
    plan: SatelliteTrainingPlan,
    settings: SatelliteTrainSettings,
    config: ModelConfig,
    model: FittedModel,
    translator: Translator,
) -> HeldOutEvaluation:
    """Publish the held-out tables and plots, and add the weights, the counts and the imagery's gain to the metrics."""
    catches = plan.dataset.catches
    predictions = model.predictions
    spectra = compute_catch_spectra(plan.dataset, config) if config.patch_spec.has_imagery else None
    baselines = predict_baselines(catches, plan.folds, settings.seed, spectra, settings.min_sensitivity)
    columns = {f"probability_{name}": component.probability for name, component in model.components.items()}
    count_metrics = {}
    if model.counts and catches.count is not None:
        columns |= {"count": catches.count[predictions.catch_index]}
        columns |= zip(COUNT_LAYER_NAMES, model.counts, strict=True)
        count_metrics = compute_count_metrics(columns["count"], model.counts, predictions.fold_number)
    evaluation = record_folds(
        job.run, plan, predictions, model.losses, baselines, job.publish_file, translator, model.components, columns
    )
    write_file(job.staging_directory / "folds.csv", format_folds_csv(catches, plan.folds))
    metrics = evaluation.summary_metrics
    metrics["weights"] = dict(model.blend.blends[0].weights) if model.blend else {"imagery": 1.0}
    if count_metrics:
        metrics["counts"] = count_metrics
    if model.losses:
        job.run.log_curve("loss", model.losses[-1])
        reference = model.without_imagery or baselines["place_and_season"]
        site_index = plan.site_index[predictions.catch_index]
        resampled = (resample_metrics(series, site_index, settings.seed) for series in (predictions, reference))
        metrics["differences"]["without_imagery"] = compute_intervals(*resampled)
    return evaluation


def _record_explanations(job: Job, model: FittedModel, translator: Translator) -> list[bytes]:
    """Publish the importances and response curves, and return their plots."""
    rows = [asdict(entry) | {"importance": round(entry.importance, 4)} for entry in model.importances]
    job.publish_file("importance.csv", to_csv(["kind", "name", "importance"], rows))
    curve_rows = [
        {"name": curve.name, "value": float(f"{value:g}"), "probability": round(probability, 4)}
        for curve in model.response_curves
        for value, probability in zip(curve.values, curve.probabilities, strict=True)
    ]
    if curve_rows:
        job.publish_file("response_curves.csv", to_csv(list(curve_rows[0]), curve_rows))
    plots = draw_explanation_plots(model.importances, model.response_curves, translator)
    publish_plots(job.publish_file, plots)
    return list(plots.values())


def _list_covariate_notes(schema: TabularSchema, inputs: TabularInputs) -> list[str]:
    return [
        f"{count} of {len(inputs)} catches have no value of the covariate {covariate.name}"
        for covariate, columns in zip(schema.covariates, schema.list_feature_slices(), strict=True)
        if (count := np.isnan(inputs.covariates[:, columns]).all(axis=1).sum())
    ]
