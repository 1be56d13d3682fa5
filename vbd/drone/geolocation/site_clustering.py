"""Clustering of geolocated tubes into one site per object, across passes, files and flights."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from vbd.arrays import FloatArray, IntArray
from vbd.drone.boxes import SAME_OBJECT_IOU, compute_pairwise_iou
from vbd.drone.geolocation.point_alignment import GATE_SIGMAS, RADIUS_95_SIGMAS, estimate_offset
from vbd.drone.geolocation.survey import GeolocatedTube, GeoPosition, Survey
from vbd.geo.geodesy import ecef_to_lonlat, lonlat_to_ecef

_PASS_DURATION_S = 15.0
"""Tubes in one time window of this length form a pass, and have a common GPS error."""
_GPS_DECORRELATION_TIME_S = 60
_MAX_DISTANCE_M = 25.0
_MAX_COINCIDENT_DISTANCE_M = 1.0
_UNALIGNED_VARIANCE_FRACTION = 0.25
"""The part of the shared variance that aligning two passes does not remove."""
_DISTANCE_COST_WEIGHT = 0.1
"""Among pairs with equal residuals, prefers the one that was nearer before the alignment."""


@dataclass(frozen=True)
class Site:
    """One object and its `tubes`, best first. `error_m` is a 95% radius. Without a flight log there is no position."""

    tubes: tuple[GeolocatedTube, ...]
    lon: float | None = None
    lat: float | None = None
    error_m: float | None = None

    @property
    def label(self) -> int:
        return self.tubes[0].tube.label

    @property
    def score(self) -> float:
        """The mean score of its detections."""
        tubes = [member.tube for member in self.tubes]
        return sum(tube.score * len(tube.indices) for tube in tubes) / self.detection_count

    @property
    def attributes(self) -> FloatArray:
        """The mean probability of each attribute over its detections."""
        total = sum(member.attributes * len(member.tube.indices) for member in self.tubes)
        return np.asarray(total / self.detection_count)

    @property
    def detection_count(self) -> int:
        return sum(len(member.tube.indices) for member in self.tubes)


def cluster_sites(tubes: Sequence[GeolocatedTube], gps_error_m: float) -> list[Site]:
    """Return the sites in order of first appearance in `tubes`. A tube without a position is a site by itself.

    `gps_error_m` is the 95% radius of the GPS receiver.
    """
    positioned_tubes = [tube for tube in tubes if tube.position]
    sites = [Site((tube,)) for tube in tubes if not tube.position]
    sites += SiteClusterer(positioned_tubes, gps_error_m).cluster_tubes(np.arange(len(positioned_tubes)))
    index_by_tube = {tube: index for index, tube in enumerate(tubes)}
    return sorted(sites, key=lambda site: min(index_by_tube[tube] for tube in site.tubes))


class SiteClusterer:
    """Single-linkage clustering with cannot-link constraints, of tubes that all have a position.

    GPS error shifts a whole pass, often by more than the gap between two tanks. So each two passes are first aligned
    by the pattern of their objects, and the cost of a pair of tubes is its residual after that alignment.
    """

    def __init__(self, tubes: Sequence[GeolocatedTube], gps_error_m: float) -> None:
        self.tubes = tubes
        self.gps_sigma_m = gps_error_m / RADIUS_95_SIGMAS
        positions: list[GeoPosition] = [tube.position for tube in tubes if tube.position]
        lon_lat = np.array([(position.lon, position.lat) for position in positions]).reshape(-1, 2)
        self.xyz = lonlat_to_ecef(lon_lat)
        self.independent_error_m = np.array([position.independent_error_m for position in positions], float)
        self.shared_error_m = np.array([position.shared_error_m for position in positions], float)
        index_by_survey: dict[Survey, int] = {}
        self.video_index = np.array([index_by_survey.setdefault(tube.survey, len(index_by_survey)) for tube in tubes])
        self.time_s = np.array([tube.survey.footage.source.times_s[tube.frames].mean() for tube in tubes])
        self.label = np.array([geolocated_tube.tube.label for geolocated_tube in tubes])
        self.frame_keys = [
            {(video_index, frame) for frame in tube.frames.tolist()}
            for video_index, tube in zip(self.video_index.tolist(), tubes, strict=True)
        ]

    def cluster_tubes(self, indices: IntArray) -> list[Site]:
        """Cluster the tubes at `indices`, merging pairs in order of increasing cost."""
        if not len(indices):
            return []
        clusters = {index: [index] for index in indices.tolist()}
        for _, index_a, index_b in sorted(self._find_candidate_pairs(indices)):
            cluster_a = clusters[index_a]
            cluster_b = clusters[index_b]
            if cluster_a is not cluster_b and all(self._can_merge(i, j) for i in cluster_a for j in cluster_b):
                merged = sorted(cluster_a + cluster_b)
                clusters |= dict.fromkeys(merged, merged)
        class_clusters = [cluster for index, cluster in clusters.items() if index == cluster[0]]
        return self._build_sites(self._merge_coincident_clusters(class_clusters))

    def _merge_coincident_clusters(self, clusters: list[list[int]]) -> list[list[int]]:
        """Join the clusters of different classes that are one object, which the detector classified in two ways."""
        centers = np.array([self.xyz[cluster].mean(axis=0) for cluster in clusters])
        pairs = [
            (i, j)
            for i, j in KDTree(centers).query_pairs(_MAX_COINCIDENT_DISTANCE_M)
            if self.label[clusters[i][0]] != self.label[clusters[j][0]]
            and not any(_have_distinct_boxes(self.tubes[a], self.tubes[b]) for a in clusters[i] for b in clusters[j])
        ]
        unmerged = set(range(len(clusters)))
        merged = []
        for i, j in sorted(pairs, key=lambda pair: np.linalg.norm(centers[pair[0]] - centers[pair[1]]).item()):
            if {i, j} <= unmerged:
                unmerged -= {i, j}
                merged.append(sorted(clusters[i] + clusters[j]))
        return sorted([*merged, *(clusters[index] for index in unmerged)])

    def _can_merge(self, index_a: int, index_b: int) -> bool:
        """Two tubes with a frame in common are two objects, as are two outside each other's coverage."""
        tube_a = self.tubes[index_a]
        tube_b = self.tubes[index_b]
        return (
            self.frame_keys[index_a].isdisjoint(self.frame_keys[index_b])
            and tube_a.survey.can_observe(tube_b.position)
            and tube_b.survey.can_observe(tube_a.position)
        )

    def _find_candidate_pairs(self, indices: IntArray) -> list[tuple[float, int, int]]:
        """Return the cost and the two indices of each mergeable pair of one class that passes the gate."""
        max_variance = (self.independent_error_m**2 + self.shared_error_m**2)[indices].max() + self.gps_sigma_m**2
        radius_m = min(GATE_SIGMAS * np.sqrt(2 * max_variance), _MAX_DISTANCE_M)
        neighbor_pairs = KDTree(self.xyz[indices]).query_pairs(radius_m, output_type="ndarray")
        pass_keys = list(zip(self.video_index.tolist(), (self.time_s // _PASS_DURATION_S).tolist(), strict=True))
        pairs_by_passes = defaultdict(list)
        for pair in sorted(indices[neighbor_pairs].tolist()):
            index_a, index_b = sorted(pair, key=pass_keys.__getitem__)
            if self.label[index_a] == self.label[index_b] and self._can_merge(index_a, index_b):
                pairs_by_passes[pass_keys[index_a], pass_keys[index_b]].append((index_a, index_b))
        candidates = []
        for pairs in pairs_by_passes.values():
            indices_a, indices_b = np.array(pairs).T
            costs = self._compute_aligned_cost(indices_a, indices_b)
            candidates += [
                (cost, index_a, index_b)
                for cost, (index_a, index_b) in zip(costs.tolist(), pairs, strict=True)
                if cost < GATE_SIGMAS**2
            ]
        return candidates

    def _compute_aligned_cost(self, indices_a: IntArray, indices_b: IntArray) -> FloatArray:
        """Return the cost of each pair between two passes: mainly its squared normalized residual after alignment."""
        displacements = self.xyz[indices_b] - self.xyz[indices_a]
        shared_variance = self.shared_error_m[indices_a] ** 2 + self.shared_error_m[indices_b] ** 2
        independent_variance = self.independent_error_m[indices_a] ** 2 + self.independent_error_m[indices_b] ** 2
        variance = independent_variance + _UNALIGNED_VARIANCE_FRACTION * shared_variance
        drift_fraction = 1.0
        if self.video_index[indices_a[0]] == self.video_index[indices_b[0]]:
            # Within one video, the receiver's error has had less time to drift.
            elapsed_s = abs(self.time_s[indices_a] - self.time_s[indices_b]).mean()
            drift_fraction = min(elapsed_s / _GPS_DECORRELATION_TIME_S, 1)
        offset_variance = 2 * drift_fraction * self.gps_sigma_m**2 + shared_variance.mean()
        offset = estimate_offset(displacements, indices_a, variance, offset_variance)
        squared_residual = ((displacements - offset) ** 2).sum(axis=1) / variance
        squared_distance = (displacements**2).sum(axis=1)
        cost: FloatArray = squared_residual + _DISTANCE_COST_WEIGHT * squared_distance / (offset_variance + variance)
        return cost

    def _build_sites(self, clusters: list[list[int]]) -> list[Site]:
        """Return a site per cluster, at the inverse-variance weighted mean of its positions."""
        indices = np.concatenate(clusters)
        sizes = list(map(len, clusters))
        starts = np.cumsum([0, *sizes[:-1]])
        variance = self.independent_error_m[indices] ** 2 + self.shared_error_m[indices] ** 2
        weights = 1 / variance / np.repeat(np.add.reduceat(1 / variance, starts), sizes)
        centers = np.add.reduceat(self.xyz[indices] * weights[:, None], starts)
        # Passes may have correlated errors, so more of them do not shrink the radius. Their scatter can widen it.
        squared_distance = ((self.xyz[indices] - np.repeat(centers, sizes, axis=0)) ** 2).sum(1)
        scatter_variance = np.add.reduceat(squared_distance * weights, starts) / 2
        site_variance = np.maximum(np.minimum.reduceat(variance, starts), scatter_variance)
        errors_m = RADIUS_95_SIGMAS * np.sqrt(site_variance + self.gps_sigma_m**2)
        lon_lat = ecef_to_lonlat(centers)
        return [
            Site(tuple(sorted((self.tubes[index] for index in cluster), key=_get_sort_key)), lon, lat, error_m)
            for cluster, (lon, lat), error_m in zip(clusters, lon_lat.tolist(), errors_m.tolist(), strict=True)
        ]


def _have_distinct_boxes(tube_a: GeolocatedTube, tube_b: GeolocatedTube) -> bool:
    """Whether some frame shows both tubes, with boxes that are not those of one object."""
    if tube_a.survey is not tube_b.survey:
        return False
    boxes_a, boxes_b = (tube.survey.boxes[tube.tube.indices] for tube in (tube_a, tube_b))
    iou = compute_pairwise_iou(boxes_a.xyxy, boxes_b.xyxy)
    return bool((iou[boxes_a.frame[:, None] == boxes_b.frame] < SAME_OBJECT_IOU).any())


def _get_sort_key(geolocated_tube: GeolocatedTube) -> float:
    """Sort by decreasing sum of detection scores."""
    return -geolocated_tube.tube.score * len(geolocated_tube.tube.indices)
