"""The report of a satellite training run."""

from collections.abc import Sequence

import numpy as np

from vbd.report import plots
from vbd.report.page import Page
from vbd.report.satellite.explanation_plots import translate_input_name
from vbd.report.sections import Column, Section
from vbd.report.training_labels import build_metric_columns, translate_error_kind, translate_model_name
from vbd.report.translations import Translator
from vbd.satellite.evaluation.score_table import HeldOutEvaluation
from vbd.satellite.modeling.skill import Skill
from vbd.satellite.traps.catches import Catches

_MAX_ERROR_ROWS = 30


def build_training_report(
    model_uri: str | None,
    notes: Sequence[object],
    catches: Catches,
    evaluation: HeldOutEvaluation,
    final_losses: Sequence[float],
    explanation_plots: Sequence[bytes],
    translator: Translator,
) -> Page:
    """Build the report of the held-out metrics, components, baselines, curves, explanations and worst errors."""
    metric_titles = {"roc_auc": "ROC AUC", "auprc": "AUPRC", "f1": "F1"}
    statistics = _format_skill(evaluation.skill, translator) | {
        name: translator.format_number(evaluation.pooled_metrics[metric], 3)
        for metric, name in metric_titles.items()
        if metric in evaluation.pooled_metrics
    }
    statistics[translator("Catches")] = str(len(catches))
    if coverage := evaluation.summary_metrics.get("counts", {}).get("interval_coverage"):
        statistics[translator("Counts within the 90% interval")] = translator.format_percent(coverage) or ""
    metric_columns = [
        Column("held_out", translator("Catches"), "number", "minor"),
        *(Column(metric, metric_titles[metric], "number", digits=3) for metric in ("roc_auc", "auprc")),
        Column("accuracy", translator("Accuracy"), "number", "minor", digits=3),
        *build_metric_columns(translator),
        Column("specificity", translator("Specificity"), "number", "minor", digits=3),
        Column("tss", "TSS", "number", "minor", digits=3),
    ]
    curves = list(evaluation.plots)
    if final_losses:
        losses = {
            translate_model_name(name, translator): dict(enumerate(step_losses))
            for name, step_losses in (evaluation.losses_by_fold | {"final": final_losses}).items()
        }
        curves.append(plots.plot_losses(losses, translator("Training loss"), translator))
    group_sections = [
        Section(
            title,
            [Column("group", column_title), *metric_columns],
            [row | {"group": str(row["group"])} for row in evaluation.group_rows if row["by"] == kind],
        )
        for kind, title, column_title in (
            ("month", translator("Scores by month"), translator("Month")),
            ("region", translator("Scores by region"), translator("Region")),
        )
    ]
    error_columns = [
        Column("error", translator("Error"), is_filterable=True),
        Column("site", translator("Trap")),
        Column("date", translator("Date")),
        Column("probability", translator("Probability"), "number", digits=2),
    ]
    sections = [
        *_build_score_sections(evaluation, metric_columns, translator),
        Section(translator("Curves"), images=curves),
        Section(translator("Importance and response curves"), images=explanation_plots, is_wide=True),
        *group_sections,
        Section(translator("Worst errors"), error_columns, _list_worst_errors(catches, evaluation, translator)),
    ]
    return Page(translator("Training report"), model_uri, statistics, sections, notes)


def describe_imagery_gain(evaluation: HeldOutEvaluation, translator: Translator) -> list[str]:
    """Return a sentence on whether the imagery raises the held-out ROC AUC, or none if that was not measured."""
    interval = evaluation.summary_metrics["differences"].get("without_imagery", {}).get("roc_auc")
    if interval is None:
        return []
    bounds = _format_interval(interval, translator)
    if interval[0] > 0:
        return [translator("The imagery improves the model (gain in ROC AUC: {interval}).", interval=bounds)]
    return [translator("The imagery adds nothing measurable (gain in ROC AUC: {interval}).", interval=bounds)]


def _build_score_sections(
    evaluation: HeldOutEvaluation, metric_columns: Sequence[Column], translator: Translator
) -> list[Section]:
    """Return the tables of the folds, the components and the baselines."""
    metrics = evaluation.summary_metrics
    rows = {row["scored"]: row for row in evaluation.score_rows}

    def translate_name(name: str) -> str:
        input_name = translate_input_name(name, translator)
        return input_name if name in (*metrics["components"], "band_means") else translate_model_name(name, translator)

    component_rows = [
        rows.pop(name) | {"name": translate_name(name), "weight": metrics["weights"][name]}
        for name in metrics["components"]
    ]
    baseline_rows = [rows["model"] | {"name": translator("Model"), "gain": ""}]
    for name in metrics["baselines"]:
        interval = metrics["differences"][name].get("roc_auc")
        gain = _format_interval(interval, translator) if interval else ""
        baseline_rows.append(rows.pop(name) | {"name": translate_name(name), "gain": gain})
    columns = [Column("name", translator("Model")), *metric_columns]
    return [
        Section(
            translator("Scores on held-out data"),
            columns,
            [row | {"name": translate_name(name)} for name, row in rows.items()],
        ),
        Section(
            translator("Components"),
            [columns[0], Column("weight", translator("Weight"), "number", digits=2), *metric_columns],
            component_rows,
            hint=" ".join(describe_imagery_gain(evaluation, translator)),
        ),
        Section(
            translator("Baselines"),
            [*columns, Column("gain", translator("The model's gain in ROC AUC, 95% interval"))],
            baseline_rows,
            hint=translator("A useful model outperforms these baselines."),
        ),
    ]


def _format_interval(interval: Sequence[float], translator: Translator, digits: int = 3) -> str:
    lower, upper = (translator.format_number(bound, digits) for bound in interval)
    return translator("{lower} to {upper}", lower=lower, upper=upper)


def _format_skill(skill: Skill, translator: Translator) -> dict[str, str]:
    statistics = {translator("Predictive skill"): translator("Yes") if skill.is_above_chance else translator("No")}
    if skill.roc_auc is not None and skill.interval:
        statistics[translator("ROC AUC, 95% interval")] = _format_interval(skill.interval, translator, 2)
    return statistics


def _list_worst_errors(
    catches: Catches, evaluation: HeldOutEvaluation, translator: Translator
) -> list[dict[str, object]]:
    predictions = evaluation.predictions
    order = np.argsort(-abs(predictions.probability - predictions.is_present), kind="stable")
    error_indices = order[(predictions.is_predicted_present != predictions.is_present)[order]][:_MAX_ERROR_ROWS]
    misclassified_catches = catches[predictions.catch_index[error_indices]]
    rows = []
    for catch, probability in zip(
        misclassified_catches.to_rows(), predictions.probability[error_indices].tolist(), strict=True
    ):
        error_kind = translate_error_kind("miss" if catch["present"] else "false alarm", translator)
        rows.append(catch | {"error": error_kind, "probability": probability})
    return rows
