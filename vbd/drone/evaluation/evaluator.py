"""Evaluation of a model on labeled videos at four levels: frames, the mosaic, tubes and sites."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from upath import UPath

from vbd.arrays import BoolArray, FloatArray, IntArray
from vbd.drone.boxes import Boxes
from vbd.drone.detection.model_card import EVALUATION_LEVELS, LINKED_LEVELS, EvaluationLevel, LinkerName, Thresholds
from vbd.drone.evaluation.frame_mosaic import FrameMosaic
from vbd.drone.evaluation.ground_truth import GroundTruth, GroundTruthSites
from vbd.drone.evaluation.match_result import MatchResult, Metrics
from vbd.drone.evaluation.site_matching import EvaluationSites
from vbd.drone.evaluation.tube_matching import GroundTruthTubes, TubeOverlaps
from vbd.drone.geolocation.site_clustering import SiteClusterer, cluster_sites
from vbd.drone.geolocation.survey import GeolocatedTube, Survey
from vbd.io.tables import rows_to_csv

MetricsByLevel = dict[EvaluationLevel, dict[str, Metrics]]
"""Metrics by level, then by class name."""


@dataclass(frozen=True, eq=False)
class EvaluationRecord:
    """One model's predictions and the ground truth for one video, or for still images, which have no `survey`.

    Nothing in it depends on τ or μ. `image_paths` is indexed by frame number.
    """

    source: str
    ground_truth: GroundTruth
    frame_matches: MatchResult | None
    mosaic_matches: MatchResult | None = None
    survey: Survey | None = None
    mosaic_frames: Sequence[int] = ()
    image_paths: Sequence[str] = ()


@dataclass(frozen=True)
class FrameDetections:
    """The `detections` of a video, and the `frames` on which the model ran."""

    frames: IntArray
    detections: Boxes


class Evaluator:
    """Computes metrics over several records together, so that an object in several of their videos is one site.

    Ground-truth sites are derived from the labeled tracks and the flight logs, unless `reference_sites` are given.
    """

    def __init__(
        self,
        records: Sequence[EvaluationRecord],
        classes: Sequence[str],
        linker: LinkerName,
        gps_error_m: float,
        reference_sites: GroundTruthSites | None = None,
    ) -> None:
        self.records = records
        self.classes = classes
        self.linker = linker
        self.gps_error_m = gps_error_m
        self.has_reference_sites = reference_sites is not None
        self.ground_truth_tubes = {
            index: GroundTruthTubes(record.survey, record.ground_truth)
            for index, record in enumerate(records)
            if record.survey
        }
        site_videos = {
            index: (video.survey, video.ground_truth)
            for index, video in self.ground_truth_tubes.items()
            if video.survey.georeference and (self.has_reference_sites or video.ground_truth.has_tracks)
        }
        self.record_indices: dict[EvaluationLevel, list[int]] = {
            "frame": [index for index, record in enumerate(records) if record.frame_matches],
            "mosaic": [index for index, record in enumerate(records) if record.mosaic_matches],
            "tube": [index for index, video in self.ground_truth_tubes.items() if video.ground_truth.has_tracks],
            "site": list(site_videos),
        }
        if reference_sites:
            surveys = {index: survey for index, (survey, _) in site_videos.items()}
            self.ground_truth_sites = EvaluationSites.from_reference_sites(reference_sites, surveys)
        else:
            self.ground_truth_sites = EvaluationSites.from_tracks(site_videos, gps_error_m)

    @property
    def levels(self) -> list[EvaluationLevel]:
        """The levels at which at least one record can be evaluated."""
        return [level for level in EVALUATION_LEVELS if self.record_indices[level]]

    def match_predictions(self, level: EvaluationLevel, thresholds: Thresholds) -> MatchResult:
        """Return the matches of all records at `level`. Only tubes and sites depend on `thresholds`."""
        if level not in LINKED_LEVELS:
            matches_by_index = {}
            for index in self.record_indices[level]:
                record = self.records[index]
                matches = record.frame_matches if level == "frame" else record.mosaic_matches
                assert matches is not None
                matches_by_index[index] = matches
            return MatchResult.concatenate(matches_by_index)
        return LinkedTubes(self, thresholds.tau, thresholds.mu, [level]).match_predictions(level, thresholds.mu)

    def compute_class_metrics(
        self, level: EvaluationLevel, matches: MatchResult, tau: FloatArray
    ) -> dict[str, Metrics]:
        """Return the metrics of each labeled class. Tubes and sites were already thresholded at `tau` when linked."""
        is_labeled = np.any([self.get_labeled_class_mask(index, level) for index in self.record_indices[level]], axis=0)
        min_scores = np.zeros_like(tau) if level in LINKED_LEVELS else tau
        return {
            name: matches.compute_metrics(label, float(min_scores[label]))
            for label, name in enumerate(self.classes)
            if is_labeled[label]
        }

    def compute_metrics(self, thresholds: Mapping[EvaluationLevel, Thresholds]) -> MetricsByLevel:
        metrics = {}
        for level in self.levels:
            matches = self.match_predictions(level, thresholds[level])
            metrics[level] = self.compute_class_metrics(level, matches, thresholds[level].tau)
        return metrics

    def sweep_mu(self, tau: float, mus: Sequence[float]) -> list[MetricsByLevel]:
        """Return the metrics at each of `mus`, linking the detections only once."""
        taus = np.full(len(self.classes), tau)
        ones = np.ones(len(self.classes))
        linked_levels = [level for level in self.levels if level in LINKED_LEVELS]
        linked_tubes = LinkedTubes(self, taus, ones * min(mus), linked_levels)
        unlinked_metrics = {
            level: self.compute_class_metrics(level, self.match_predictions(level, Thresholds(taus, ones)), taus)
            for level in self.levels
            if level not in linked_levels
        }
        results = []
        for mu in mus:
            linked_metrics = {
                level: self.compute_class_metrics(level, linked_tubes.match_predictions(level, ones * mu), taus)
                for level in linked_levels
            }
            results.append(unlinked_metrics | linked_metrics)
        return results

    def get_labeled_class_mask(self, record_index: int, level: EvaluationLevel) -> BoolArray:
        if level == "site" and self.has_reference_sites:
            return np.isin(np.arange(len(self.classes)), self.ground_truth_sites.boxes.label)
        return self.records[record_index].ground_truth.labeled_class_mask


class LinkedTubes:
    """The tubes of an evaluator's videos, linked at one τ per class, and valid for any μ of at least `min_mu`."""

    def __init__(
        self, evaluator: Evaluator, tau: FloatArray, min_mu: FloatArray, levels: Sequence[EvaluationLevel]
    ) -> None:
        self.evaluator = evaluator
        self.tube_overlaps: dict[int, TubeOverlaps] = {}
        self.video_index_by_tube: dict[GeolocatedTube, int] = {}
        for index in sorted({index for level in levels for index in evaluator.record_indices[level]}):
            video = evaluator.ground_truth_tubes[index]
            tubes = video.survey.build_tubes(tau, min_mu, evaluator.linker)
            if video.ground_truth.has_tracks:
                self.tube_overlaps[index] = video.compute_overlaps(tubes, evaluator.linker)
            if "site" in levels and index in evaluator.record_indices["site"]:
                evaluated_tubes = tubes if evaluator.has_reference_sites else self.tube_overlaps[index].tubes
                self.video_index_by_tube |= {tube: index for tube in evaluated_tubes if tube.position}
        self.geolocated_tubes = list(self.video_index_by_tube)
        self.clusterer = SiteClusterer(self.geolocated_tubes, evaluator.gps_error_m)
        self.cached_site_matches: tuple[bytes, MatchResult] | None = None

    def match_predictions(self, level: EvaluationLevel, mu: FloatArray) -> MatchResult:
        """Match the tubes that reach `mu`, or their sites, to the ground truth."""
        if level == "tube":
            return MatchResult.concatenate(
                {index: overlaps.match_predictions(mu) for index, overlaps in self.tube_overlaps.items()}
            )
        tubes = [geolocated_tube.tube for geolocated_tube in self.geolocated_tubes]
        keep_indices = np.flatnonzero([tube.consistency >= mu[tube.label] for tube in tubes])
        # Consecutive values of μ often keep the same tubes.
        cache_key = keep_indices.tobytes()
        if self.cached_site_matches is None or self.cached_site_matches[0] != cache_key:
            sites = EvaluationSites.from_sites(self.clusterer.cluster_tubes(keep_indices), self.video_index_by_tube)
            self.cached_site_matches = (cache_key, sites.match_ground_truth(self.evaluator.ground_truth_sites))
        return self.cached_site_matches[1]


def evaluate_video(
    survey: Survey,
    ground_truth: GroundTruth,
    frame_detections: FrameDetections,
    mosaic_detections: FrameDetections,
    listed_frames: Sequence[int],
    gps_error_m: float,
) -> EvaluationRecord:
    """Match the detections of one video at the frame and mosaic levels.

    The mosaic is `listed_frames`, with all their boxes, or else is selected from the frames of `mosaic_detections`.
    """
    is_in_range = survey.is_in_frame_range(ground_truth.labeled_frames)
    ground_truth = ground_truth.select_frames(ground_truth.labeled_frames[is_in_range])
    evaluated_frames = np.intersect1d(frame_detections.frames, ground_truth.labeled_frames)
    candidate_frames = np.intersect1d(mosaic_detections.frames, ground_truth.labeled_frames)
    record = EvaluationRecord(str(survey.footage.source.path), ground_truth, None, survey=survey)
    if len(evaluated_frames):
        matches = match_frame_detections(frame_detections.detections, ground_truth, evaluated_frames)
        record = replace(record, frame_matches=matches)
    if listed_frames:
        mosaic_frames = np.intersect1d(candidate_frames, listed_frames)
        matches = match_frame_detections(mosaic_detections.detections, ground_truth, mosaic_frames)
        return replace(record, mosaic_matches=matches, mosaic_frames=mosaic_frames.tolist())
    if not len(candidate_frames):
        return record
    mosaic = FrameMosaic.from_candidates(survey, candidate_frames)
    matches = match_mosaic_detections(mosaic_detections.detections, ground_truth, survey, mosaic, gps_error_m)
    return replace(record, mosaic_matches=matches, mosaic_frames=mosaic.frames.tolist())


def match_frame_detections(detections: Boxes, ground_truth: GroundTruth, frames: IntArray) -> MatchResult:
    """Match the detections of the labeled classes in `frames`."""
    keep_mask = np.isin(detections.frame, frames) & ground_truth.labeled_class_mask[detections.label]
    return MatchResult.from_frame_boxes(detections[keep_mask], ground_truth.select_frames(frames).boxes)


def match_mosaic_detections(
    detections: Boxes, ground_truth: GroundTruth, survey: Survey, mosaic: FrameMosaic, gps_error_m: float
) -> MatchResult:
    """Match the detections in the overlapping frames of `mosaic`, counting each object and false positive once.

    Each counts in the frame in which it is most central.
    """
    matches = match_frame_detections(detections, ground_truth, mosaic.frames)
    prediction_mask = mosaic.get_ownership_mask(matches.predictions)
    if not ground_truth.has_tracks:
        return matches.select_subset(prediction_mask, mosaic.get_ownership_mask(matches.ground_truth))
    sites = cluster_sites(ground_truth.geolocate_tracks(survey), gps_error_m)
    site_index_by_track = {
        ground_truth.track_ids[tube.best_index]: index for index, site in enumerate(sites) for tube in site.tubes
    }
    track_ids = ground_truth.select_frames(mosaic.frames).track_ids
    object_ids = np.array([site_index_by_track[track_id] for track_id in track_ids], int)
    return matches.select_subset(prediction_mask, mosaic.get_most_central_mask(matches.ground_truth, object_ids))


def format_mosaic_csv(records: Sequence[EvaluationRecord]) -> bytes:
    """Return the mosaic frames of `records` in the CSV format that `--mosaic` reads."""
    rows = dict.fromkeys((UPath(record.source).name, frame) for record in records for frame in record.mosaic_frames)
    return rows_to_csv([("video", "frame"), *rows])
