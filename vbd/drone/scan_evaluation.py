"""Evaluation of a finished scan: records from its stored detections, and notes on what cannot be evaluated."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
from upath import UPath

from vbd.drone.boxes import Boxes
from vbd.drone.data.dataset import Sample, subsample_frames
from vbd.drone.data.training_images import ImageDetections
from vbd.drone.evaluation.evaluator import EvaluationRecord, Evaluator, FrameDetections, evaluate_video
from vbd.drone.evaluation.ground_truth import GroundTruth, GroundTruthSites
from vbd.drone.evaluation.orthophoto_evaluation import SiteTable, read_site_table
from vbd.drone.export import detections_file
from vbd.drone.fieldwork.review.reviewed_sites import read_reviewed_sites, read_site_records
from vbd.drone.geolocation.survey import Survey
from vbd.drone.training.image_evaluation import collect_frame_detections
from vbd.io.paths import resolve_path


def build_scan_records(
    scan_index: detections_file.ScanIndex,
    survey: Survey,
    samples: Sequence[Sample],
    image_detections: ImageDetections,
    frame_step: int,
) -> list[EvaluationRecord]:
    """Return a record per labeled sample of the video of `survey`, or one without ground truth if there is none.

    `image_detections` supplies the listed mosaic frames that the scan did not sample.
    """
    path = survey.footage.source.path
    classes = scan_index.card.classes
    records = []
    for sample in samples:
        if sample.path != path:
            continue
        ground_truth = sample.get_full_ground_truth(classes)
        labeled_frames = np.intersect1d(survey.sampled_frames.frame, ground_truth.labeled_frames)
        frames = np.array(subsample_frames(labeled_frames.tolist(), frame_step), int)
        extra_detections = collect_frame_detections(
            [(image, boxes) for image, boxes in image_detections if image.sample.annotations is sample.annotations]
        )
        candidate_frames = frames
        if sample.mosaic_frames:
            candidate_frames = np.union1d(survey.sampled_frames.frame, extra_detections.frames)
        record = evaluate_video(
            survey,
            ground_truth,
            FrameDetections(frames, survey.boxes),
            FrameDetections(candidate_frames, Boxes.concatenate([survey.boxes, extra_detections.detections])),
            sample.mosaic_frames,
            scan_index.gps_error_m,
        )
        records.append(record)
    if records:
        return records
    no_labels = GroundTruth(Boxes.from_xyxy(), np.zeros(0, int), np.zeros(0, int), np.zeros(len(classes), bool))
    return [EvaluationRecord(str(path), no_labels, None, survey=survey)]


def describe_excluded_sites(ground_truth_sites: GroundTruthSites, included_count: int) -> list[str]:
    """Return a note for each reason that ground-truth sites were excluded: an unknown class, or no coverage."""
    total_count = len(ground_truth_sites)
    unknown_class_count = int((ground_truth_sites.label < 0).sum())
    count_by_reason = {
        "have a label that is no class of the model": unknown_class_count,
        "lie outside the flown ground": total_count - unknown_class_count - included_count,
    }
    return [
        f"{count} of the {total_count} true sites {reason}, and do not count"
        for reason, count in count_by_reason.items()
        if count
    ]


def list_evaluation_notes(evaluator: Evaluator, ground_truth_sites: GroundTruthSites | None) -> list[str]:
    """List the excluded sites, and the labeled videos whose tubes or frames cannot be evaluated."""
    notes = []
    if ground_truth_sites:
        notes += describe_excluded_sites(ground_truth_sites, len(evaluator.ground_truth_sites.boxes))
    for record in evaluator.records:
        name = resolve_path(record.source).name
        if len(record.ground_truth.labeled_frames) and not record.ground_truth.has_tracks:
            notes.append(f"the labels of {name} have no tracks, so its tubes are not scored; export CVAT for video")
        if len(record.ground_truth.labeled_frames) and not record.frame_matches:
            notes.append(f"no examined frame of {name} is labelled; scan with --overlap 1 to score its frames")
    return notes


def read_predicted_sites(scan_directory: UPath, classes: Sequence[str]) -> SiteTable:
    """Return the sites as the model reported them. After a review, `sites.geojson` has the reviewer's instead."""
    if not read_reviewed_sites(scan_directory):
        return read_site_table(scan_directory, classes)
    records = (record for record in read_site_records(scan_directory) if record.origin == "detected")
    return SiteTable.from_rows((asdict(record) | {"label": record.predicted_label} for record in records), classes)
