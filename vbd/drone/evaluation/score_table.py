"""The metrics of each model by split, level and class, with statistics over the cross-validation folds."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from vbd.drone.boxes import ATTRIBUTE_NAMES
from vbd.drone.detection.model_card import EvaluationLevel, Threshold, Thresholds
from vbd.drone.evaluation.evaluator import Evaluator
from vbd.drone.evaluation.match_result import Metrics, has_ground_truth
from vbd.drone.evaluation.metrics import compute_detection_metrics
from vbd.drone.evaluation.threshold_tuning import GridSearchResults, TuningObjective
from vbd.io.tables import to_csv
from vbd.ml.fold_statistics import compute_fold_statistics

METRIC_NAMES = ("ap50", "tp", "fp", "fn", "precision", "recall", "f1")
_ATTRIBUTE_METRIC_NAMES = tuple(f"{attribute}_f1" for attribute in ATTRIBUTE_NAMES)


@dataclass(frozen=True)
class ScoreTable:
    """Thresholds and metrics, keyed by (split, level, class name) and then by model name.

    A split is `held_out` or `test`, and a model is a fold or `final`.
    """

    entries: defaultdict[tuple[str, EvaluationLevel, str], dict[str, tuple[Threshold, Metrics]]] = field(
        default_factory=lambda: defaultdict(dict)
    )

    def add_model(
        self, split: str, model_name: str, evaluator: Evaluator, thresholds: Mapping[EvaluationLevel, Thresholds]
    ) -> None:
        for level, metrics_by_class in evaluator.compute_metrics(thresholds).items():
            for class_name, metrics in metrics_by_class.items():
                threshold = thresholds[level].get_threshold(evaluator.classes.index(class_name), level)
                self.entries[split, level, class_name][model_name] = (threshold, metrics)

    def add_held_out_folds(
        self,
        grid: GridSearchResults,
        objective: TuningObjective,
        fold_names: Sequence[str],
        default_threshold: Threshold,
    ) -> None:
        """Add each fold at the threshold tuned on the other folds, or near `default_threshold` if there are none."""
        for level, class_name in grid.list_level_class_pairs():
            for fold_index, fold_name in enumerate(fold_names):
                if grid.list_folds(level, class_name) == [fold_index]:
                    threshold = grid.find_nearest_threshold(level, default_threshold)
                else:
                    threshold = grid.select_threshold(level, class_name, objective, excluded_fold=fold_index)
                metrics = grid.get_fold_metrics(threshold)[fold_index].get(level, {}).get(class_name)
                if metrics:
                    self.entries["held_out", level, class_name][fold_name] = (threshold, metrics)

    def summarize_metrics(self) -> dict[str, Any]:
        """Return, by level and class, the final model's test metrics, or else those of all held-out videos together.

        The mean and standard deviation over folds are under the name of each split.
        """
        has_test_split = any(split == "test" for split, _, _ in self.entries)
        summary: dict[str, Any] = {}
        for split, level, class_name, model, _, metrics in self._iter_rows():
            if model in ("mean", "std"):
                summary.setdefault(split, {}).setdefault(model, {}).setdefault(level, {})[class_name] = metrics
            elif model == ("final" if has_test_split else "all"):
                summary.setdefault(level, {})[class_name] = metrics
        return summary

    def get_model_metrics(self, model_name: str) -> dict[str, Any]:
        """Return the metrics and thresholds of one model, by split, level and class."""
        model_metrics: dict[str, Any] = {}
        for split, level, class_name, model, threshold, metrics in self._iter_rows():
            if model == model_name:
                model_metrics.setdefault(split, {}).setdefault(level, {})[class_name] = metrics | threshold
        return model_metrics

    def to_rows(self) -> list[dict[str, Any]]:
        return [
            {"data": split, "level": level, "label": class_name, "model": model} | threshold | metrics
            for split, level, class_name, model, threshold, metrics in self._iter_rows()
        ]

    def _iter_rows(self) -> Iterator[tuple[str, EvaluationLevel, str, str, dict[str, Any], Metrics]]:
        """Yield (split, level, class, model, threshold, metrics) for the folds, their statistics and then `final`."""
        for (split, level, class_name), results_by_model in self.entries.items():
            rows = {
                model: (threshold.model_dump(exclude_none=True), metrics)
                for model, (threshold, metrics) in results_by_model.items()
            }
            final_rows = {"final": rows.pop("final")} if "final" in rows else {}
            fold_metrics = [metrics for _, metrics in rows.values()]
            folds_with_objects = list(filter(has_ground_truth, fold_metrics))
            if folds_with_objects:
                statistics = compute_fold_statistics(folds_with_objects)
                if split == "held_out":
                    tp, fp, fn = (int(sum(metrics[key] for metrics in fold_metrics)) for key in ("tp", "fp", "fn"))
                    statistics["all"] = statistics["mean"] | compute_detection_metrics(tp, tp + fp, tp + fn)
                rows |= {statistic: ({}, metrics) for statistic, metrics in statistics.items()}
            for model, (threshold_values, metrics) in (rows | final_rows).items():
                yield split, level, class_name, model, threshold_values, metrics


def format_scores_csv(key_columns: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> bytes:
    """Return `rows` as CSV, with floats rounded to 6 decimals. An attribute has a column only if a row has it."""
    attribute_columns = [name for name in _ATTRIBUTE_METRIC_NAMES if any(name in row for row in rows)]
    columns = (*key_columns, "tau", "mu", *METRIC_NAMES, *attribute_columns)
    return to_csv(columns, [{column: _round_float(row.get(column)) for column in columns} for row in rows])


def _round_float(value: Any) -> Any:
    return round(value, 6) if isinstance(value, float) else value
