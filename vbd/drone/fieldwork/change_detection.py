"""Classify the change of each site between two surveys. A missed detection does not count as a removal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely
from scipy.spatial import KDTree
from shapely.geometry.base import BaseGeometry

from vbd.arrays import BoolArray, FloatArray, IntArray
from vbd.drone.annotations.structures import normalize_class_name
from vbd.drone.detection.model_card import DroneCard, LinkerName
from vbd.drone.fieldwork.site_record import ChangeType
from vbd.drone.geolocation.point_alignment import GATE_SIGMAS, RADIUS_95_SIGMAS, EcefPoints, estimate_offset
from vbd.drone.geolocation.survey import GeolocatedTube, Survey
from vbd.drone.tracking.assignment import match_greedily
from vbd.geo.geodesy import ecef_to_lonlat

_MAX_DISTANCE_M = 15.0
_NEIGHBOR_COUNT = 12
_NEIGHBORHOOD_RADIUS_M = 300.0
_MIN_OFFSET_SIGMA_M = 2.5
"""The minimum standard deviation of the GPS offset between two surveys."""
_MIN_POSITION_SIGMA_M = 0.7
"""The minimum standard deviation of a site's position after that offset is subtracted."""
_SAME_POSITION_RADIUS_M = 1.5
_ALIGNED_RADIUS_M = 2.5
_UNALIGNED_RADIUS_M = 7.0
_LOW_CONFIDENCE_FRACTION = 0.25
"""A fraction of the model's τ. Below it, a small model has false positives on most roofs."""
_MAX_GSD_RATIO = 2.0
"""A GSD above this multiple of the model's working GSD may not resolve an object."""


@dataclass(frozen=True)
class SearchEvidence:
    """The evidence for the absence of an object: where a scan searched, and its detections below the threshold.

    A position counts as searched if the `view_weights` of the `view_footprints` that contain it sum to at least 1.
    """

    classes: Sequence[str]
    coverage: BaseGeometry
    view_footprints: Sequence[BaseGeometry]
    view_weights: FloatArray
    low_confidence: EcefPoints

    @classmethod
    def from_surveys(
        cls, tubes_by_survey: Mapping[Survey, list[GeolocatedTube]], card: DroneCard, linker: LinkerName
    ) -> "SearchEvidence":
        class_names = list(map(normalize_class_name, card.classes))
        max_gsd_m = _MAX_GSD_RATIO * (card.working_resolution.gsd_m or np.inf)
        views = [
            (footprint, 1 / survey.min_view_count)
            for survey in tubes_by_survey
            for footprint in survey.compute_reliable_footprints(max_gsd_m)
        ]
        low_confidence_rows = [
            (
                class_names[tube.tube.label],
                tube.position.lon,
                tube.position.lat,
                RADIUS_95_SIGMAS * tube.position.independent_error_m,
            )
            for survey, accepted_tubes in tubes_by_survey.items()
            for tube in survey.build_low_confidence_tubes(
                accepted_tubes, _LOW_CONFIDENCE_FRACTION * card.get_thresholds("site").tau, linker
            )
            if tube.position
        ]
        coverage = shapely.union_all([survey.compute_coverage() for survey in tubes_by_survey])
        footprints = [footprint for footprint, _ in views]
        weights = np.array([weight for _, weight in views])
        return cls(class_names, coverage, footprints, weights, EcefPoints.from_rows(low_confidence_rows))


def detect_changes(
    before: EcefPoints, after: EcefPoints, evidence: SearchEvidence
) -> tuple[list[ChangeType], dict[int, int], EcefPoints]:
    """Classify each site of `before`.

    Return the changes, the index into `after` by the index of each site that remains, and `before` shifted by the
    local GPS offset of the later survey.
    """
    offsets = _estimate_local_offsets(before, after)
    aligned = replace(before, xyz=before.xyz + offsets)
    before_indices, after_indices, distances_m = aligned.find_pairs(after, _MAX_DISTANCE_M)
    in_gate = distances_m**2 < GATE_SIGMAS**2 * _compute_pair_variance(before[before_indices], after[after_indices])
    matches = match_greedily(before_indices[in_gate], after_indices[in_gate], distances_m[in_gate])
    is_matched = np.isin(np.arange(len(before)), list(matches))
    unmatched_after = after[~np.isin(np.arange(len(after)), list(matches.values()))]

    # Where few matched sites constrain the offset, the aligned position is less accurate.
    support = KDTree(before.xyz[is_matched]).query_ball_point(before.xyz, _NEIGHBORHOOD_RADIUS_M, return_length=True)
    base_radius_m = np.where(support >= 3, _ALIGNED_RADIUS_M, _UNALIGNED_RADIUS_M)
    radius_m = base_radius_m + (RADIUS_95_SIGMAS * before.error_m - 3).clip(0) / 2
    is_ambiguous = _has_neighbor_within(aligned, after, np.full(len(before), _SAME_POSITION_RADIUS_M))
    is_ambiguous |= _has_neighbor_within(aligned, unmatched_after, radius_m)
    site_indices, tube_indices, distances_m = aligned.find_pairs(evidence.low_confidence, _MAX_DISTANCE_M)
    is_near = distances_m < np.hypot(radius_m[site_indices], evidence.low_confidence.error_m[tube_indices])
    is_ambiguous[site_indices[is_near]] = True

    points = np.asarray(shapely.points(ecef_to_lonlat(aligned.xyz)))
    view_indices, point_indices = shapely.STRtree(points).query(np.array(evidence.view_footprints, object), "contains")
    total_weights = np.bincount(point_indices, evidence.view_weights[view_indices], len(before))
    is_searched = (total_weights > 0.999) & np.isin(before.label, evidence.classes)
    shapely.prepare(evidence.coverage)
    conditions = [is_matched, ~shapely.contains(evidence.coverage, points), is_searched & ~is_ambiguous]
    changes = np.select(conditions, ["remains", "not_flown", "gone"], "unconfirmed").tolist()
    return changes, matches, aligned


def _estimate_local_offsets(before: EcefPoints, after: EcefPoints) -> FloatArray:
    """Estimate each site's (3,) GPS offset from its nearest neighbors, since each flight has its own error."""
    offsets = np.zeros_like(before.xyz)
    before_indices, after_indices, _ = before.find_pairs(after, _MAX_DISTANCE_M)
    if not len(before_indices):
        return offsets
    displacements = after.xyz[after_indices] - before.xyz[before_indices]
    variance = _compute_pair_variance(before[before_indices], after[after_indices])
    drift_variance = np.maximum(
        before.error_m[before_indices] ** 2 + after.error_m[after_indices] ** 2, _MIN_OFFSET_SIGMA_M**2
    )
    paired_sites, starts = np.unique(before_indices, return_index=True)
    pairs_by_site: list[IntArray] = np.split(np.arange(len(before_indices)), starts[1:])
    _, neighbor_indices = KDTree(before.xyz[paired_sites]).query(
        before.xyz, _NEIGHBOR_COUNT, distance_upper_bound=_NEIGHBORHOOD_RADIUS_M
    )
    for site_index, neighbors in enumerate(np.asarray(neighbor_indices).tolist()):
        neighbor_pairs = [pairs_by_site[neighbor] for neighbor in neighbors if neighbor < len(paired_sites)]
        if neighbor_pairs:
            pairs = np.concatenate(neighbor_pairs)
            offset = estimate_offset(
                displacements[pairs], before_indices[pairs], variance[pairs], float(drift_variance[pairs].mean())
            )
            inliers = pairs[((displacements[pairs] - offset) ** 2).sum(axis=1) < 4 * variance[pairs]]
            offsets[site_index] = np.median(displacements[inliers], axis=0) if len(inliers) else offset
    return offsets


def _compute_pair_variance(before: EcefPoints, after: EcefPoints) -> FloatArray:
    """Return the variance of a pair after alignment, which removes the error that a site shares with its neighbors."""
    return np.maximum((before.error_m**2 + after.error_m**2) / 4, _MIN_POSITION_SIGMA_M**2)


def _has_neighbor_within(points: EcefPoints, other_points: EcefPoints, radius_m: FloatArray) -> BoolArray:
    indices, _, distances_m = points.find_pairs(other_points, _MAX_DISTANCE_M, same_class=False)
    return np.isin(np.arange(len(points)), indices[distances_m < radius_m[indices]])
