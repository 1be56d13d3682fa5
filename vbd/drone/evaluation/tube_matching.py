"""Matching of predicted tubes to ground-truth tubes, in one video."""

from dataclasses import dataclass, replace

import numpy as np

from vbd.arrays import FloatArray, IntArray
from vbd.drone.boxes import Boxes
from vbd.drone.detection.model_card import LinkerName
from vbd.drone.evaluation.ground_truth import GroundTruth
from vbd.drone.evaluation.match_result import MatchResult
from vbd.drone.evaluation.metrics import TubeBoxes, compute_tube_iou, match_tubes
from vbd.drone.evaluation.site_matching import get_representative_boxes
from vbd.drone.geolocation.site_clustering import Site
from vbd.drone.geolocation.survey import GeolocatedTube, Survey


@dataclass(frozen=True)
class TubeOverlaps:
    """The overlaps between the predicted and ground-truth tubes of one video, independent of μ.

    `predictions` and `consistency` have a row per visible interval of `tubes`, as `ground_truth` has of its tracks.
    `pairs` holds the prediction indices, ground-truth indices and STT-IoU of the intersecting same-class pairs.
    """

    tubes: list[GeolocatedTube]
    consistency: FloatArray
    predictions: Boxes
    ground_truth: Boxes
    pairs: tuple[IntArray, IntArray, FloatArray]

    def match_predictions(self, mu: FloatArray) -> MatchResult:
        keep_mask = self.consistency >= mu[self.predictions.label]
        rows, columns, tube_iou = self.pairs
        match_indices = match_tubes(rows, columns, tube_iou * keep_mask[rows], len(keep_mask))
        return MatchResult.from_match_indices(self.predictions[keep_mask], self.ground_truth, match_indices[keep_mask])


class GroundTruthTubes:
    """The ground-truth tubes of one video, on the sampled frames that the labels cover.

    A tube in none of those frames is a false negative.
    """

    def __init__(self, survey: Survey, ground_truth: GroundTruth) -> None:
        self.survey = survey
        self.ground_truth = ground_truth
        if ground_truth.has_tracks:
            self.is_evaluated = ground_truth.get_covered_frame_mask(survey.sampled_frames.frame)
            self.tube_boxes = ground_truth.interpolate_tube_boxes(
                survey.sampled_frames.frame[self.is_evaluated], survey.footage.source.size_wh
            )
            tubes = ground_truth.get_visible_intervals()
            boxes = ground_truth.boxes[[ground_truth.select_representative_row(indices) for indices in tubes]]
            self.representative_boxes = replace(boxes, score=np.array(list(map(len, tubes)), np.float32))

    def compute_overlaps(self, tubes: list[GeolocatedTube], linker: LinkerName) -> TubeOverlaps:
        """Compare the `tubes` of labeled classes that have a detection in an evaluated frame. Requires tracks."""
        detection_samples = self.survey.get_matcher(linker).sample_indices
        evaluated_tubes = [
            geolocated_tube
            for geolocated_tube in tubes
            if self.ground_truth.labeled_class_mask[geolocated_tube.tube.label]
            and self.is_evaluated[detection_samples[geolocated_tube.tube.indices]].any()
        ]
        # These lists have an element per visible interval.
        tube_indices = []
        interval_samples = []
        interval_xyxy = []
        for tube_index, geolocated_tube in enumerate(evaluated_tubes):
            for sample_indices, xyxy in self.survey.get_visible_intervals(geolocated_tube.tube, linker):
                if self.is_evaluated[sample_indices].any():
                    tube_indices.append(tube_index)
                    interval_samples.append(sample_indices)
                    interval_xyxy.append(xyxy)
        box_samples = np.concatenate([detection_samples[:0], *interval_samples])
        predicted_boxes = TubeBoxes(
            np.vstack([np.zeros((0, 4)), *interval_xyxy]),
            self.survey.sampled_frames.frame[box_samples],
            np.arange(len(tube_indices)).repeat(list(map(len, interval_samples))),
        )
        rows, columns, tube_iou = compute_tube_iou(predicted_boxes[self.is_evaluated[box_samples]], self.tube_boxes)
        predictions = get_representative_boxes([Site((tube,)) for tube in evaluated_tubes])[tube_indices]
        consistency = np.array([geolocated_tube.tube.consistency for geolocated_tube in evaluated_tubes])[tube_indices]
        same_class = predictions.label[rows] == self.representative_boxes.label[columns]
        pairs = (rows[same_class], columns[same_class], tube_iou[same_class])
        return TubeOverlaps(evaluated_tubes, consistency, predictions, self.representative_boxes, pairs)
