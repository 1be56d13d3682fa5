"""The page of a detector's training, in a browser."""

import numpy as np
import pytest
from upath import UPath

from tests.helpers.pages import at_both_widths, open_page, read_table
from vbd.drone.boxes import Boxes
from vbd.drone.detection.model_card import DroneCard, Thresholds
from vbd.drone.evaluation.error_analysis import ErrorReport, ImageErrorSource
from vbd.drone.evaluation.error_ranking import build_error_rows, rank_scored_errors
from vbd.drone.evaluation.evaluator import EvaluationRecord, Evaluator, match_frame_detections
from vbd.drone.evaluation.ground_truth import GroundTruth
from vbd.drone.evaluation.score_table import ScoreTable
from vbd.drone.export.detections_file import FoldEvaluation
from vbd.report.drone.training_report import TrainingReport
from vbd.report.translations import ENGLISH


def make_fold(name, filename, false_score):
    """Return a fold of one image with three tires, found at 0.9, at 0.6 and not at all, and one false detection."""
    xyxy = np.array([(x, 0, x + 20, 20) for x in (0, 50, 100, 150)])
    ground_truth = GroundTruth(Boxes.from_xyxy(xyxy[:3]), np.full(3, -1), np.arange(1), np.ones(1, bool))
    detections = Boxes.from_xyxy(xyxy[[0, 1, 3]], score=[0.9, 0.6, false_score])
    matches = match_frame_detections(detections, ground_truth, np.arange(1))
    return FoldEvaluation(
        name, [EvaluationRecord("/data", ground_truth, matches, image_paths=[f"/data/{filename}"])], []
    )


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """The folds have different thresholds, so no single threshold reproduces the errors of the table."""
    card = DroneCard.read(UPath(__file__).parents[2] / "stored/drone-model").model_copy(update={"classes": ["tire"]})
    folds = [make_fold("fold 1", "north.jpg", 0.55), make_fold("fold 2", "south.jpg", 0.95)]
    evaluators = {fold.name: Evaluator(fold.held_out_records, card.classes, "parallax", 2.0) for fold in folds}
    score_table = ScoreTable()
    for (name, evaluator), tau in zip(evaluators.items(), (0.5, 0.7), strict=True):
        score_table.add_model("held_out", name, evaluator, {"frame": Thresholds(np.array([tau]), np.ones(1))})
    sources = [ImageErrorSource(fold.held_out_records[0].image_paths) for fold in folds]
    rows = [
        row
        for errors in rank_scored_errors("frame", "held_out", evaluators, score_table)
        for row in build_error_rows("frame", errors, card.classes, sources)
    ]
    training_report = TrainingReport(card, {}, score_table.to_rows(), errors=ErrorReport(rows, []), folds=folds)
    path = tmp_path_factory.mktemp("training") / "report.html"
    path.write_bytes(
        training_report.build_page(None, score_table.summarize_metrics(), [], ENGLISH).render_html(ENGLISH)
    )
    return path


@at_both_widths
def test_report_lists_the_errors_that_it_counts_and_what_each_fold_held_out(browser, report, viewport):
    with open_page(browser, report, viewport) as page:
        [scores] = read_table(page, "Scores on held-out data")
        assert (scores["Found"], scores["False alarms"], scores["Misses"]) == ("3", "2", "3")
        assert "the model finds 3 of 6 objects (50%), and 2 of its 5 alarms are false (40%)" in page.inner_text("body")
        assert [(row["Error"], row["Confidence"], row["Source"]) for row in read_table(page, "Worst errors")] == [
            ("False alarm", "0.95", "south.jpg"),
            ("False alarm", "0.55", "north.jpg"),
            ("Miss", "", "north.jpg"),
            ("Miss", "", "south.jpg"),
            ("Miss", "", "south.jpg"),
        ]
        assert [tuple(row.values()) for row in read_table(page, "What each fold held out")] == [
            ("fold 1", "north.jpg", "3"),
            ("fold 2", "south.jpg", "3"),
        ]
