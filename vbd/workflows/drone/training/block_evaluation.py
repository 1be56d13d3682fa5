"""Evaluating the folds of spatial blocks, and calibrating the scores on their held-out detections."""

from collections.abc import Sequence

from vbd.drone.data.folds import TrainedFold, exclude_untrained_classes
from vbd.drone.data.training_images import ImageDetections, ResampledFiles
from vbd.drone.detection.model_card import DroneCard
from vbd.drone.detection.score_calibration import calibrate_scores
from vbd.drone.evaluation.calibration_fitting import fit_score_calibrations
from vbd.drone.evaluation.evaluator import EvaluationRecord
from vbd.drone.evaluation.match_result import MatchResult
from vbd.drone.export.detections_file import FoldEvaluation
from vbd.drone.training.image_evaluation import build_image_records, collect_image_results
from vbd.runtime.job import Job
from vbd.workflows.drone.inference.image_shards import plan_image_shards, read_image_detections
from vbd.workflows.drone.inference.runner import run_inference


def evaluate_blocks(
    job: Job, card: DroneCard, trained_folds: Sequence[TrainedFold], training_files: ResampledFiles
) -> tuple[list[FoldEvaluation], DroneCard]:
    """Return each fold's held-out records with calibrated scores, and `card` with that calibration."""
    files_by_fold = [trained.fold.select_held_out_files(training_files) for trained in trained_folds]
    requests = [
        (trained.scan_model, plan_image_shards(files))
        for trained, files in zip(trained_folds, files_by_fold, strict=True)
    ]
    results = run_inference(job, "validating", requests)
    detections_by_fold = [
        [(image, boxes) for image, boxes in read_image_detections(files, result_files) if trained.fold.holds_out(image)]
        for trained, files, result_files in zip(trained_folds, files_by_fold, results, strict=True)
    ]

    def build_records(trained: TrainedFold, detections: ImageDetections, card: DroneCard) -> list[EvaluationRecord]:
        calibrated = [(image, calibrate_scores(boxes, card.calibration_by_label)) for image, boxes in detections]
        records = build_image_records(collect_image_results(calibrated, card.classes), card.classes)
        return exclude_untrained_classes(list(records), trained.fold, training_files)

    with job.time_stage("marking"):
        pairs = list(zip(trained_folds, detections_by_fold, strict=True))
        matches = [record.frame_matches for pair in pairs for record in build_records(*pair, card)]
        all_matches = MatchResult.concatenate(dict(enumerate(filter(None, matches))))
        calibrations = fit_score_calibrations(all_matches.predictions, all_matches.match_indices >= 0, card.classes)
        card = card.model_copy(update={"score_calibration": calibrations})
        return [FoldEvaluation(pair[0].name, build_records(*pair, card), []) for pair in pairs], card
