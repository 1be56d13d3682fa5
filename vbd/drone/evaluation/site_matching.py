"""Matching of predicted sites to ground-truth sites, over several videos."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from vbd.arrays import FloatArray, IntArray
from vbd.drone.boxes import Boxes
from vbd.drone.evaluation.ground_truth import GroundTruth, GroundTruthSites
from vbd.drone.evaluation.match_result import MatchResult
from vbd.drone.evaluation.metrics import MAX_MATCH_DISTANCE_M, UNMATCHED_COST
from vbd.drone.geolocation.site_clustering import Site, cluster_sites
from vbd.drone.geolocation.survey import GeolocatedTube, Survey
from vbd.geo.geodesy import lonlat_to_ecef

SITE_SIDE_M = 3.0
"""The side of the box that is drawn around a surveyed point."""


@dataclass(frozen=True)
class EvaluationSites:
    """Sites, each with its best box, the index of that box's video, and its point or polygon `geometry`."""

    boxes: Boxes
    lon_lat: FloatArray
    video_index: IntArray
    geometry: NDArray[np.object_]

    @classmethod
    def from_sites(cls, sites: Sequence[Site], video_index_by_tube: Mapping[GeolocatedTube, int]) -> Self:
        lon_lat = np.array([(site.lon, site.lat) for site in sites], float).reshape(-1, 2)
        video_index = np.array([video_index_by_tube[site.tubes[0]] for site in sites], int)
        return cls(get_representative_boxes(sites), lon_lat, video_index, np.asarray(shapely.points(lon_lat)))

    @classmethod
    def from_tracks(cls, videos: Mapping[int, tuple[Survey, GroundTruth]], gps_error_m: float) -> Self:
        """Geolocate and cluster the labeled tracks. The score of a site is its number of labeled boxes."""
        video_index_by_tube = {
            tube: video_index
            for video_index, (survey, ground_truth) in videos.items()
            for tube in ground_truth.geolocate_tracks(survey)
        }
        sites = cluster_sites([tube for tube in video_index_by_tube if tube.position], gps_error_m)
        result = cls.from_sites(sites, video_index_by_tube)
        frame_counts = [sum(member.tube.visible_frame_count for member in site.tubes) for site in sites]
        return replace(result, boxes=replace(result.boxes, score=np.array(frame_counts, np.float32)))

    @classmethod
    def from_reference_sites(cls, reference_sites: GroundTruthSites, surveys: Mapping[int, Survey]) -> Self:
        """Project surveyed sites into their most central frames. Drop those in no frame or of an unknown class."""
        views = [survey.project_to_best_frames(reference_sites.lon_lat, SITE_SIDE_M) for survey in surveys.values()]
        best_views = np.argmax([view.score for view in views], axis=0)
        box_indices = best_views * len(reference_sites) + np.arange(len(reference_sites))
        boxes = replace(Boxes.concatenate(views)[box_indices], label=reference_sites.label)
        keep_mask = (boxes.score >= 0) & (reference_sites.label >= 0)
        return cls(
            boxes[keep_mask],
            reference_sites.lon_lat[keep_mask],
            np.array(list(surveys))[best_views][keep_mask],
            reference_sites.geometry[keep_mask],
        )

    def match_ground_truth(self, ground_truth: "EvaluationSites") -> MatchResult:
        """Match these sites to `ground_truth` one to one, within each class."""
        match_indices = np.full(len(self.boxes), -1)
        for label in np.unique(ground_truth.boxes.label):
            prediction_indices = np.flatnonzero(self.boxes.label == label)
            ground_truth_indices = np.flatnonzero(ground_truth.boxes.label == label)
            rows, columns = _match_sites(
                self.lon_lat[prediction_indices],
                ground_truth.lon_lat[ground_truth_indices],
                ground_truth.geometry[ground_truth_indices],
            )
            match_indices[prediction_indices[rows]] = ground_truth_indices[columns]
        return MatchResult(self.boxes, ground_truth.boxes, match_indices, self.video_index, ground_truth.video_index)


def get_representative_boxes(sites: Sequence[Site]) -> Boxes:
    """Return the best detection of each site, with the site's label, score and attributes."""
    best_tubes = [site.tubes[0] for site in sites]
    return Boxes.from_xyxy(
        [tube.survey.boxes.xyxy[tube.best_index] for tube in best_tubes],
        [site.label for site in sites],
        [site.score for site in sites],
        [tube.survey.boxes.frame[tube.best_index] for tube in best_tubes],
        [site.attributes for site in sites],
    )


def _match_sites(
    lon_lat: FloatArray, ground_truth_lon_lat: FloatArray, ground_truth_geometries: NDArray[np.object_]
) -> tuple[IntArray, IntArray]:
    """Return the indices of the maximum-cardinality bipartite matching with the least total distance.

    A site may match a ground-truth site if it is within `MAX_MATCH_DISTANCE_M` of its center, or inside its polygon.
    """
    xyz = lonlat_to_ecef(lon_lat)
    target_xyz = lonlat_to_ecef(ground_truth_lon_lat)
    near_pairs = KDTree(xyz).sparse_distance_matrix(KDTree(target_xyz), MAX_MATCH_DISTANCE_M, output_type="ndarray")
    inside_pairs = shapely.STRtree(ground_truth_geometries).query(np.asarray(shapely.points(lon_lat)), "within")
    rows, columns = np.unique(np.hstack([[near_pairs["i"], near_pairs["j"]], inside_pairs]), axis=1)
    # Each site also gets a dummy column that means unmatched. Costs are offset by 1, since the solver ignores zeros.
    site_indices = np.arange(len(xyz))
    costs = np.append(1 + np.linalg.norm(xyz[rows] - target_xyz[columns], axis=1), np.full(len(xyz), UNMATCHED_COST))
    entries = (np.append(rows, site_indices), np.append(columns, len(target_xyz) + site_indices))
    graph = coo_array((costs, entries), shape=(len(xyz), len(target_xyz) + len(xyz)))
    rows, columns = min_weight_full_bipartite_matching(graph.tocsr())
    is_matched = columns < len(target_xyz)
    return rows[is_matched], columns[is_matched]
