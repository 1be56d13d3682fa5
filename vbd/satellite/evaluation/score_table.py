"""The results of a cross-validation or an evaluation, and their CSV tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np

from vbd.arrays import FloatArray
from vbd.io.tables import rows_to_csv, to_csv
from vbd.satellite.data.dataset import format_number
from vbd.satellite.evaluation.metrics import METRIC_NAMES, Predictions
from vbd.satellite.evaluation.splits import Fold
from vbd.satellite.modeling.skill import Skill
from vbd.satellite.traps.catches import Catches


@dataclass(frozen=True)
class HeldOutEvaluation:
    """The evaluation of one model variant on all folds.

    `pooled_metrics` covers all held-out predictions together. `summary_metrics` adds the statistics over folds, the
    baselines and the skill. `score_rows` are the rows of `scores.csv`, and `group_rows` those of
    `scores_by_group.csv`.
    """

    pooled_metrics: dict[str, float]
    skill: Skill
    summary_metrics: dict[str, Any]
    score_rows: list[dict[str, Any]]
    group_rows: list[dict[str, Any]]
    predictions: Predictions
    losses_by_fold: dict[str, list[float]]
    plots: list[bytes]


def format_predictions_csv(
    catches: Catches,
    predictions: Predictions,
    *,
    has_fold_column: bool = False,
    extra_columns: Mapping[str, FloatArray] | None = None,
) -> bytes:
    """Return a CSV file with a row for each prediction. `catches` are those of the whole dataset."""
    columns: dict[str, list[Any]] = {
        "probability": predictions.probability.tolist(),
        "predicted": predictions.is_predicted_present.astype(int).tolist(),
    }
    if has_fold_column:
        columns["fold"] = predictions.fold_number.tolist()
    columns |= {name: list(map(format_number, values.tolist())) for name, values in (extra_columns or {}).items()}
    rows = [
        catch | {name: column[index] for name, column in columns.items()}
        for index, catch in enumerate(catches[predictions.catch_index].to_rows())
    ]
    return to_csv(list(rows[0]), rows)


def format_folds_csv(catches: Catches, folds: Sequence[Fold]) -> bytes:
    """Return a CSV file with a row for each catch, and its use in each fold: training, held_out or excluded."""
    uses = np.full((len(catches), len(folds)), "excluded", object)
    for index, fold in enumerate(folds):
        uses[fold.training_indices, index] = "training"
        uses[fold.held_out_indices, index] = "held_out"
    header = ["row", *(f"fold_{number}" for number in range(1, len(folds) + 1))]
    return rows_to_csv([header, *([number, *row] for number, row in zip(catches.row_number, uses, strict=True))])


def build_group_rows(catches: Catches, predictions: Predictions) -> list[dict[str, Any]]:
    """Return the scores of each calendar month and each region."""
    scored = catches[predictions.catch_index]
    months = np.array([date.fromordinal(day).month for day in scored.day_ordinal.tolist()])
    labels = []
    metrics = []
    for kind, values in (("month", months), ("region", scored.region)):
        for value in filter(None, np.unique(values).tolist()):
            group = predictions[values == value]
            labels.append({"by": kind, "group": value, "held_out": len(group), "positive": int(group.is_present.sum())})
            metrics.append(group.compute_metrics())
    return build_score_rows(labels, metrics)


def build_score_rows(labels: list[dict[str, Any]], metrics: Sequence[Mapping[str, float]]) -> list[dict[str, Any]]:
    """Join each row's label columns with its rounded metrics. An undefined metric is blank."""
    return [
        label | {name: round(row[name], 4) if name in row else "" for name in METRIC_NAMES}
        for label, row in zip(labels, metrics, strict=True)
    ]


def format_scores_csv(rows: Sequence[dict[str, Any]]) -> bytes:
    return to_csv(list(rows[0]), rows)
