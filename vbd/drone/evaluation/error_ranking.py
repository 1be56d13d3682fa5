"""Ranking false positives and false negatives by severity."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from vbd.arrays import BoolArray, FloatArray, IntArray
from vbd.drone.boxes import Boxes
from vbd.drone.detection.model_card import LINKED_LEVELS, EvaluationLevel, Threshold, Thresholds
from vbd.drone.evaluation.error_analysis import ErrorSource
from vbd.drone.evaluation.evaluator import Evaluator
from vbd.drone.evaluation.match_result import MatchResult
from vbd.drone.evaluation.score_table import ScoreTable

ERROR_COLUMNS = ("level", "error", "number", "label", "score", "source", "frame", "xtl", "ytl", "xbr", "ybr")

ErrorKind = Literal["false alarm", "miss"]


@dataclass(frozen=True)
class RankedErrors:
    """The errors of one kind, most severe first. `source_indices` has the index of each box's input."""

    kind: ErrorKind
    boxes: Boxes
    source_indices: IntArray


def rank_errors(level: EvaluationLevel, matches: MatchResult, tau: FloatArray) -> tuple[RankedErrors, RankedErrors]:
    """Return the false positives by descending confidence, and the false negatives with the easiest first.

    `tau` has a confidence threshold per class. It is not applied to tubes or sites, which were linked at it.
    """
    predictions = matches.predictions
    is_positive = (predictions.score >= tau[predictions.label]) | (level in LINKED_LEVELS)
    is_false_positive = is_positive & (matches.match_indices < 0)
    is_false_negative = ~np.isin(np.arange(len(matches.ground_truth)), matches.match_indices[is_positive])
    return (
        _sort_errors("false alarm", predictions, matches.prediction_video_index, is_false_positive),
        _sort_errors("miss", matches.ground_truth, matches.ground_truth_video_index, is_false_negative),
    )


def rank_scored_errors(
    level: EvaluationLevel, split: str, evaluators: Mapping[str, Evaluator], score_table: ScoreTable
) -> list[RankedErrors]:
    """Return the errors of each kind that `score_table` counts at `level`, for the evaluators by model name.

    Each model is matched at its own thresholds in the table. The source indices count through all evaluators' records.
    """
    errors_by_model = []
    source_offset = 0
    for model_name, evaluator in evaluators.items():
        entries = [score_table.entries.get((split, level, name), {}).get(model_name) for name in evaluator.classes]
        if any(entries):
            thresholds = [entry[0] if entry else Threshold(tau=1) for entry in entries]
            tau = np.array([threshold.tau for threshold in thresholds])
            mu = np.array([threshold.mu or 0 for threshold in thresholds])
            is_scored = np.array([entry is not None for entry in entries])
            errors_by_model += [
                _sort_errors(
                    errors.kind, errors.boxes, errors.source_indices + source_offset, is_scored[errors.boxes.label]
                )
                for errors in rank_errors(level, evaluator.match_predictions(level, Thresholds(tau, mu)), tau)
            ]
        source_offset += len(evaluator.records)
    merged_errors = []
    for kind in dict.fromkeys(errors.kind for errors in errors_by_model):
        parts = [errors for errors in errors_by_model if errors.kind == kind]
        boxes = Boxes.concatenate([part.boxes for part in parts])
        source_indices = np.concatenate([part.source_indices for part in parts])
        merged_errors.append(_sort_errors(kind, boxes, source_indices, np.ones(len(boxes), bool)))
    return merged_errors


def build_error_rows(
    level: EvaluationLevel, errors: RankedErrors, classes: Sequence[str], sources: Sequence[ErrorSource]
) -> list[dict[str, Any]]:
    """Return a row with `ERROR_COLUMNS` for each error, numbered from 1. Only false positives have a score."""
    boxes = errors.boxes
    rows = []
    for index, source_index in enumerate(errors.source_indices):
        reference = sources[source_index].get_frame_reference(int(boxes.frame[index]))
        score = round(float(boxes.score[index]), 3) if errors.kind == "false alarm" else ""
        cells = level, errors.kind, index + 1, classes[boxes.label[index]], score, str(reference.path), reference.frame
        edges = [None if math.isnan(edge) else round(edge, 1) for edge in boxes.xyxy[index].tolist()]
        rows.append(dict(zip(ERROR_COLUMNS, (*cells, *edges), strict=True)))
    return rows


def _sort_errors(kind: ErrorKind, boxes: Boxes, source_indices: IntArray, is_error: BoolArray) -> RankedErrors:
    order = np.flatnonzero(is_error)[np.argsort(-boxes.score[is_error], kind="stable")]
    return RankedErrors(kind, boxes[order], source_indices[order])
