"""The report of a drone training or tuning run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PureWindowsPath
from typing import Any

from vbd.drone.detection.model_card import (
    DEFAULT_MU,
    DEFAULT_TAU,
    EVALUATION_LEVELS,
    LINKED_LEVELS,
    DroneCard,
    Threshold,
)
from vbd.drone.evaluation.error_analysis import ErrorReport
from vbd.drone.evaluation.evaluator import Evaluator
from vbd.drone.evaluation.threshold_tuning import GridSearchResults
from vbd.drone.export.detections_file import FoldEvaluation
from vbd.ml.training_history import TrainingHistory
from vbd.report import plots
from vbd.report.page import Page
from vbd.report.sections import Column, Section, select_filled_columns
from vbd.report.training_labels import build_metric_columns, translate_error_kind, translate_level, translate_model_name
from vbd.report.translations import Translator

_MAX_LISTED_ERRORS = 12
_MAX_LISTED_SOURCES = 8


@dataclass
class TrainingReport:
    """The results that a job collects for its report.

    `histories` is keyed by model name and class name. The class name is empty for a network of all classes.
    """

    card: DroneCard
    histories: Mapping[tuple[str, str], TrainingHistory]
    metric_rows: Sequence[Mapping[str, Any]] = ()
    grid: GridSearchResults | None = None
    heat_maps: Sequence[bytes] = ()
    evaluator: Evaluator | None = None
    errors: ErrorReport = field(default_factory=lambda: ErrorReport([], []))
    folds: Sequence[FoldEvaluation] = ()

    def build_page(
        self, model_uri: str | None, summary_metrics: Mapping[str, Any], notes: Sequence[object], translator: Translator
    ) -> Page:
        level = next((level for level in reversed(EVALUATION_LEVELS) if summary_metrics.get(level)), "frame")
        statistics = {
            f"F1: {translator.translate_class(name)}, {translate_level(level, translator)}": translator.format_number(
                metrics["f1"], 3
            )
            for name, metrics in summary_metrics.get(level, {}).items()
        }
        held_out_rows, test_rows = (
            [row for row in self.metric_rows if row["data"] == split] for split in ("held_out", "test")
        )
        hint = translator("Each fold is scored at thresholds that the other folds chose.")
        pooled_rows = [row for row in held_out_rows if row["model"] == "all"]
        final_rows = [row for row in test_rows if row["model"] == "final"]
        fold_rows = [row for row in held_out_rows if row["model"] != "all"]
        fold_test_rows = [row for row in test_rows if row["model"] != "final"]
        sections = [
            _build_metrics_section(pooled_rows, translator("Scores on held-out data"), hint, translator),
            _build_metrics_section(final_rows, translator("Scores on the test data"), "", translator),
            self._build_errors_section(translator),
            self._build_folds_section(translator),
            self._build_baselines_section(translator),
            Section(translator("Thresholds"), images=self.heat_maps, is_wide=True),
            Section(translator("Curves"), images=self._plot_curves(translator)),
            _build_metrics_section(fold_rows, translator("Each fold, on its held-out data"), "", translator),
            _build_metrics_section(fold_test_rows, translator("Each fold, on the test data"), "", translator),
        ]
        if not self.metric_rows:
            notes = [*notes, "nothing was held out, so this model has no score"]
        return Page(translator("Training report"), model_uri, statistics, sections, notes)

    def _build_baselines_section(self, translator: Translator) -> Section:
        """Compare the mean F1 at two fixed thresholds with that at the thresholds tuned on the other folds."""
        grid = self.grid
        columns = _build_key_columns(translator)
        if grid is None:
            return Section("")
        rows = {
            (row["level"], row["label"]): {
                "label": translator.translate_class(row["label"]),
                "level": translate_level(row["level"], translator),
                "tuned": row["f1"],
            }
            for row in self.metric_rows
            if (row["data"], row["model"]) == ("held_out", "mean") and row["level"] in LINKED_LEVELS
        }
        for name, tau, mu in (
            (translator("Hardly filtered"), 0.5, 0.1),
            (translator("Not tuned"), DEFAULT_TAU, DEFAULT_MU),
        ):
            threshold = grid.find_nearest_threshold("tube", Threshold(tau=tau, mu=mu))
            title = f"{name} (τ {translator.format_number(threshold.tau)}; μ {translator.format_number(threshold.mu)})"
            columns.append(Column(name, title, "number", digits=3))
            for (level, label), row in rows.items():
                mean_f1 = grid.compute_mean(level, label, "f1")
                row[name] = float(mean_f1[grid.taus.index(threshold.tau), grid.mus.index(threshold.mu)])
        columns.append(Column("tuned", translator("Tuned"), "number", digits=3))
        return Section(
            translator("Baselines"),
            columns,
            list(rows.values())[::-1],
            hint=translator("Mean F1 over the folds, with and without tuning."),
        )

    def _plot_curves(self, translator: Translator) -> list[bytes]:
        images = []
        if self.evaluator and "frame" in self.evaluator.levels:
            matches = self.evaluator.match_predictions("frame", self.card.get_thresholds("frame"))
            curves = {
                f"{translator.translate_class(name)}, {translator('frame')}": plots.Curve(
                    *matches.compute_precision_recall_curve(index)
                )
                for index, name in enumerate(self.card.classes)
            }
            images.append(plots.plot_precision_recall(curves, translator))
        histories = {
            f"{translate_model_name(model, translator)} {label}": history
            for (model, label), history in self.histories.items()
        }
        training_losses = {name: dict(enumerate(history.losses)) for name, history in histories.items()}
        if training_losses:
            images.append(plots.plot_losses(training_losses, translator("Training loss"), translator))
        validation_losses = {
            name: history.validation_losses for name, history in histories.items() if history.validation_losses
        }
        if validation_losses:
            images.append(plots.plot_losses(validation_losses, translator("Validation loss"), translator))
        return images

    def _build_errors_section(self, translator: Translator) -> Section:
        """Show the galleries, which a tuning run lacks, and the worst errors of each kind at each level."""
        columns = [
            Column("error", translator("Error"), is_filterable=True),
            *_build_key_columns(translator),
            Column("score", translator("Confidence"), "number", "minor", digits=2),
            Column("source", translator("Source")),
            Column("frame", translator("frame").capitalize(), "number"),
        ]
        rows = [
            row
            | {
                "error": translate_error_kind(row["error"], translator),
                "label": translator.translate_class(row["label"]),
                "level": translate_level(row["level"], translator),
                "source": PureWindowsPath(row["source"]).name,
            }
            for row in self.errors.rows
            if row["number"] <= _MAX_LISTED_ERRORS
        ]
        hint = translator(
            "The worst of the errors that the first table counts. errors.csv lists all {count}.",
            count=translator.format_count(len(self.errors.rows)),
        )
        columns = select_filled_columns(columns, rows)
        return Section(translator("Worst errors"), columns, rows, self.errors.galleries, hint, is_wide=True)

    def _build_folds_section(self, translator: Translator) -> Section:
        rows = []
        for fold in self.folds:
            names: dict[str, None] = {}
            for record in fold.held_out_records:
                names |= dict.fromkeys(PureWindowsPath(path).name for path in record.image_paths or [record.source])
            suffix = f", \N{HORIZONTAL ELLIPSIS} ({len(names)})" if len(names) > _MAX_LISTED_SOURCES else ""
            rows.append(
                {
                    "model": translate_model_name(fold.name, translator),
                    "sources": ", ".join(list(names)[:_MAX_LISTED_SOURCES]) + suffix,
                    "box_count": sum(len(record.ground_truth.boxes) for record in fold.held_out_records),
                }
            )
        columns = [
            Column("model", translator("Model")),
            Column("sources", translator("Source")),
            Column("box_count", translator("Labelled boxes"), "number"),
        ]
        return Section(translator("What each fold held out"), columns, rows)


def _build_metrics_section(rows: Sequence[Mapping[str, Any]], title: str, hint: str, translator: Translator) -> Section:
    count_titles = {"tp": translator("Found"), "fp": translator("False alarms"), "fn": translator("Misses")}
    has_several_models = len({row["model"] for row in rows}) > 1
    columns = [
        *_build_key_columns(translator),
        *([Column("model", translator("Model"), is_filterable=True)] if has_several_models else []),
        *(
            Column(key, symbol, "number", "minor")
            for key, symbol in (("tau", "τ"), ("mu", "μ"))
            if any(key in row for row in rows)
        ),
        Column("ap50", "AP50", "number", "minor", digits=3),
        *(Column(key, name, "number", "minor", digits=1) for key, name in count_titles.items()),
        *build_metric_columns(translator),
    ]
    rows = sorted(rows, key=lambda row: -EVALUATION_LEVELS.index(row["level"]))
    localized_rows = [
        {
            **row,
            "label": translator.translate_class(row["label"]),
            "level": translate_level(row["level"], translator),
            "model": translate_model_name(row["model"], translator),
        }
        for row in rows
    ]
    top_level_rows = {row["label"]: row for row in reversed(rows) if row["model"] in ("all", "final")}
    paragraphs = [_describe_counts(top_level_rows[label], translator) for label in sorted(top_level_rows)]
    return Section(title, columns, localized_rows, hint=hint, paragraphs=paragraphs)


def _describe_counts(row: Mapping[str, Any], translator: Translator) -> str:
    """Put the counts of a row of `scores.csv` into words."""
    found_count, false_count, missed_count = (int(row[key]) for key in ("tp", "fp", "fn"))
    object_count = found_count + missed_count
    alarm_count = found_count + false_count
    return translator(
        "{label}, by {level}: the model finds {found} of {objects} objects{recall}, and {false} of its {alarms} alarms are false{false_fraction}.",  # noqa: E501
        label=translator.translate_class(row["label"]),
        level=translate_level(row["level"], translator),
        found=translator.format_count(found_count),
        objects=translator.format_count(object_count),
        recall=f" ({found_count / object_count:.0%})" if object_count else "",
        false=translator.format_count(false_count),
        alarms=translator.format_count(alarm_count),
        false_fraction=f" ({false_count / alarm_count:.0%})" if alarm_count else "",
    )


def _build_key_columns(translator: Translator) -> list[Column]:
    return [
        Column("label", translator("Object"), is_filterable=True),
        Column("level", translator("Level"), is_filterable=True),
    ]
