"""The output files of an evaluation: error tables and galleries, grid search results and metrics."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from vbd.arrays import FloatArray, IntArray
from vbd.drone.boxes import Boxes, RgbImage
from vbd.drone.detection.model_card import EVALUATION_LEVELS, LINKED_LEVELS, DroneCard, EvaluationLevel, get_linker_name
from vbd.drone.evaluation.error_analysis import ErrorReport, ErrorSource, ImageErrorSource, VideoErrorSource
from vbd.drone.evaluation.error_ranking import (
    ERROR_COLUMNS,
    RankedErrors,
    build_error_rows,
    rank_errors,
    rank_scored_errors,
)
from vbd.drone.evaluation.evaluator import EvaluationRecord, Evaluator
from vbd.drone.evaluation.match_result import MatchResult
from vbd.drone.evaluation.score_table import METRIC_NAMES, ScoreTable, format_scores_csv
from vbd.drone.evaluation.threshold_tuning import GridSearchResults, TuningObjective
from vbd.drone.export.detections_file import TrainingResults
from vbd.errors import InvalidFileError
from vbd.io.files import write_file
from vbd.io.tables import to_csv
from vbd.report.drone.evaluation_plots import ErrorCrop, HeatMap, format_error_caption, plot_error_crops, plot_heat_maps
from vbd.report.training_labels import translate_level
from vbd.report.translations import ENGLISH, Translator
from vbd.runtime.job import Job

ERROR_GALLERY_FILES = {"false alarm": "false_alarms.png", "miss": "misses.png"}
_DEFAULT_GALLERY_SIZE = 24


def write_errors(
    job: Job,
    level: EvaluationLevel,
    matches: MatchResult,
    tau: FloatArray,
    evaluator: Evaluator,
    gallery_size: int = _DEFAULT_GALLERY_SIZE,
    translator: Translator = ENGLISH,
) -> ErrorReport:
    """Write the error table and galleries for the records of `evaluator`."""
    sources = [_get_error_source(record) for record in evaluator.records]
    return write_source_errors(job, level, matches, tau, evaluator.classes, sources, gallery_size, translator)


def write_source_errors(
    job: Job,
    level: EvaluationLevel,
    matches: MatchResult,
    tau: FloatArray,
    classes: Sequence[str],
    sources: Sequence[ErrorSource],
    gallery_size: int = _DEFAULT_GALLERY_SIZE,
    translator: Translator = ENGLISH,
) -> ErrorReport:
    """Write all errors to `errors.csv`, and a gallery of the first `gallery_size` errors of each kind."""
    return _write_ranked_errors(
        job, {level: rank_errors(level, matches, tau)}, classes, sources, gallery_size, translator
    )


def write_training_errors(
    job: Job,
    results: TrainingResults,
    score_table: ScoreTable,
    card: DroneCard,
    gallery_size: int,
    translator: Translator,
) -> ErrorReport:
    """Write the errors that `score_table` counts at each level, on the held-out data or else on the test data.

    Held-out errors are preferred, so that inspecting them does not leak the test data into later decisions.
    """
    records_by_model = {fold.name: fold.held_out_records for fold in results.folds if fold.held_out_records}
    split = "held_out" if records_by_model else "test"
    evaluators = {
        name: Evaluator(records, card.classes, get_linker_name(card.recipe), results.gps_error_m)
        for name, records in (records_by_model or {results.final.name: results.final.test_records}).items()
    }
    errors = {level: rank_scored_errors(level, split, evaluators, score_table) for level in reversed(EVALUATION_LEVELS)}
    sources = [_get_error_source(record) for evaluator in evaluators.values() for record in evaluator.records]
    return _write_ranked_errors(job, errors, card.classes, sources, gallery_size, translator)


def _get_error_source(record: EvaluationRecord) -> ErrorSource:
    return VideoErrorSource(record.survey.footage.source) if record.survey else ImageErrorSource(record.image_paths)


def _write_ranked_errors(
    job: Job,
    errors_by_level: Mapping[EvaluationLevel, Sequence[RankedErrors]],
    classes: Sequence[str],
    sources: Sequence[ErrorSource],
    gallery_size: int,
    translator: Translator,
) -> ErrorReport:
    """Write the table, and for each kind of error a gallery of the first level that has one."""
    titles = {"false alarm": translator("False alarms"), "miss": translator("Misses")}
    report = ErrorReport([], [])
    drawn_kinds = set()
    for level, errors in ((level, errors) for level, kinds in errors_by_level.items() for errors in kinds):
        rows = build_error_rows(level, errors, classes, sources)
        report.rows.extend(rows)
        if not rows or errors.kind in drawn_kinds:
            continue
        drawn_kinds.add(errors.kind)
        images = _read_crops(job, sources, errors.source_indices[:gallery_size], errors.boxes[:gallery_size])
        crops = {
            rank: ErrorCrop.from_frame(image, xyxy, format_error_caption(rows[rank], translator))
            for rank, image, xyxy in images
        }
        if not crops:
            continue
        title = translator(
            "{errors}: the worst {shown} of {count}", errors=titles[errors.kind], shown=len(crops), count=len(rows)
        )
        gallery = plot_error_crops(
            [crops[rank] for rank in sorted(crops)], f"{title} ({translate_level(level, translator)})"
        )
        report.galleries.append(gallery)
        # Not published: the user's images must not reach MLflow.
        write_file(job.staging_directory / ERROR_GALLERY_FILES[errors.kind], gallery)
    job.publish_file("errors.csv", to_csv(ERROR_COLUMNS, report.rows))
    return report


def publish_grid_search(
    job: Job, grid: GridSearchResults, objective: TuningObjective, card: DroneCard, translator: Translator
) -> list[bytes]:
    """Publish the mean metrics over the folds, and return their heat map as a list of at most one PNG.

    The axes and colors are the same in every run.
    """
    rows = []
    heat_maps = []
    for level, name in grid.list_level_class_pairs():
        means = {metric: grid.compute_mean(level, name, metric) for metric in ("precision", "recall", "f1")}
        means["f_beta"] = grid.compute_mean(level, name, objective)
        selected = card.thresholds[level][name]
        mus: list[float | None] = [*grid.mus] if level in LINKED_LEVELS else [None]
        rows += [
            {"level": level, "label": name, "tau": tau, "mu": mu, "folds": len(grid.list_folds(level, name))}
            | {metric: round(float(values[row, column]), 6) for metric, values in means.items()}
            | {"chosen": (tau, mu) == (selected.tau, selected.mu)}
            for row, tau in enumerate(grid.taus)
            for column, mu in enumerate(mus)
        ]
        selected_cell = grid.taus.index(selected.tau), mus.index(selected.mu)
        heat_maps.append(
            HeatMap(
                translator.translate_class(name),
                translate_level(level, translator),
                grid.taus,
                mus,
                means["f_beta"][:, : len(mus)],
                selected_cell,
            )
        )
    if not rows:
        return []
    job.publish_file("grid.csv", to_csv(list(rows[0]), rows))
    job.run.log_table("grid.json", rows)
    png = plot_heat_maps(
        heat_maps,
        translator(
            "Mean F{beta} on held-out data; the frame marks the choice", beta=translator.format_number(objective.beta)
        ),
    )
    job.publish_file("grid.png", png)
    return [png]


def publish_score_table(job: Job, score_table: ScoreTable) -> None:
    """Publish `scores.csv`, and `test_scores.csv` if the final model has frame-level test metrics."""
    rows = score_table.to_rows()
    job.publish_file("scores.csv", format_scores_csv(("data", "level", "label", "model"), rows))
    final_rows = [row for row in rows if (row["level"], row["model"]) == ("frame", "final")]
    if final_rows:
        job.publish_file("test_scores.csv", to_csv(("label", *METRIC_NAMES), final_rows))


def _read_crops(
    job: Job, sources: Sequence[ErrorSource], source_indices: IntArray, boxes: Boxes
) -> Iterator[tuple[int, RgbImage, FloatArray]]:
    """Yield `ErrorSource.read_crops` for all sources. An unreadable source adds a note to the job's summary."""
    for source_index in np.unique(source_indices).tolist():
        box_indices = np.flatnonzero(source_indices == source_index)
        try:
            for index, image, xyxy in sources[source_index].read_crops(boxes[box_indices]):
                yield int(box_indices[index]), image, xyxy
        except InvalidFileError as error:
            note = f"some errors have no picture: {error}"
            if note not in job.summary.notes:
                job.summary.notes.append(note)
