"""Surveys of still photos: each heading is checked against the GPS track, and objects are linked as in a video."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import ClassVar

import numpy as np
import shapely
from pyproj import Proj

from vbd.arrays import BoolArray, FloatArray
from vbd.drone.boxes import Boxes, ComplexPoints
from vbd.drone.camera.footage import Footage
from vbd.drone.camera.pinhole import DEFAULT_HEIGHT_M, MIN_AIRBORNE_HEIGHT_M, Cameras, xy_to_complex
from vbd.drone.detection.model_card import EvaluationLevel, LinkerName
from vbd.drone.detection.resolution import WorkingResolution
from vbd.drone.geolocation.site_clustering import cluster_sites
from vbd.drone.geolocation.survey import ASSUMED_SCALE_NOTE, GeolocatedTube, Survey
from vbd.drone.media.photos import ImageSequence
from vbd.drone.odometry.frame_processing import SampledFrames
from vbd.drone.odometry.pose_estimation import CameraPoses, build_local_projection
from vbd.drone.odometry.registration import Keypoints, estimate_transform
from vbd.drone.odometry.trajectory import Trajectory

_FIX_ERROR_M = 0.7
"""Relative error between photos a few seconds apart, which have most of the receiver's error in common."""
_NEIGHBOR_COUNT = 3
_MIN_BASELINE = 0.02
"""In camera heights. Less image motion does not determine a heading."""
_COMPASS_ERROR_RAD = np.radians(3)
_REGISTRATION_ERROR_RAD = 0.03
_MAX_HEADING_ERROR_RAD = 0.4
_UNKNOWN_HEADING_ERROR_RAD = 1.0
_SAME_HEADING_TOLERANCE = 0.5
"""The distance between two unit headings, about 29°."""
# A recorded value is rejected when it is this many standard deviations from the estimate of the GPS track.
_YAW_GATE_SIGMAS = 3
_HEIGHT_GATE_SIGMAS = 4


@dataclass(frozen=True, eq=False)
class PhotoSurvey(Survey):
    """A run of photos, each registered to the next. `is_yaw_corrected` marks those whose recorded yaw was wrong."""

    min_view_count: ClassVar[int] = 2
    poses: CameraPoses
    projection: Proj
    is_yaw_corrected: BoolArray

    @cached_property
    def georeference(self) -> tuple[CameraPoses, Proj]:
        return self.poses, self.projection

    @property
    def threshold_level(self) -> EvaluationLevel:
        return "site"

    def count_conditions(self, resolution: WorkingResolution) -> Iterator[tuple[str, int]]:
        assert self.footage.telemetry is not None
        yield self._count_unlocated_frames()
        yield "has {} photos whose recorded yaw was wrong, and was corrected", int(self.is_yaw_corrected.sum())
        yield (
            "has {} photos with no yaw and no overlap to find it by, so their positions are imprecise",
            int((self.poses.heading_error_rad >= _UNKNOWN_HEADING_ERROR_RAD).sum()),
        )
        yield (
            "has {} photos with no recorded pitch, taken to look straight down; if they do not, give --pitch",
            int(np.isnan(self.footage.telemetry.pitch_deg).sum()),
        )
        yield ASSUMED_SCALE_NOTE, int(not resolution.gsd_m)

    def build_tubes(self, tau: FloatArray | float, mu: FloatArray | float, linker: LinkerName) -> list[GeolocatedTube]:
        """Ignore `mu`: one run is too short to measure consistency, so `filter_by_consistency` uses all runs."""
        return super().build_tubes(tau, 0.0, "parallax")

    def build_low_confidence_tubes(
        self, assigned_tubes: Sequence[GeolocatedTube], min_score: FloatArray, linker: LinkerName
    ) -> list[GeolocatedTube]:
        return super().build_low_confidence_tubes(assigned_tubes, min_score, "parallax")


def build_photo_surveys(
    footage: Footage[ImageSequence], keypoints: Sequence[Keypoints | None], boxes: Boxes
) -> dict[range, PhotoSurvey]:
    """Return a survey per run of registered photos, keyed by its frames in the image sequence.

    An unreadable photo has None for its `keypoints`, and is in no survey.
    """
    sequence = footage.source
    telemetry = footage.telemetry
    cameras = footage.build_cameras()
    assert telemetry is not None
    projection = build_local_projection(telemetry)
    gps_positions = xy_to_complex(np.column_stack(projection(telemetry.lon, telemetry.lat)))
    transforms = [
        estimate_transform(before, after) if before and after else None
        for before, after in pairwise([*keypoints, None])
    ]
    sharpness = [photo_keypoints.sharpness if photo_keypoints else 0 for photo_keypoints in keypoints]
    sampled_frames = SampledFrames.from_transforms(range(len(gps_positions)), sharpness, transforms)
    run_stops = np.flatnonzero(np.isnan(sampled_frames.translation)) + 1
    runs = [slice(start, stop) for start, stop in pairwise([0, *run_stops.tolist()])]

    estimates = []
    for run in runs:
        trajectory = Trajectory.from_sampled_frames(sampled_frames[run], cameras[run], Boxes.from_xyxy())
        estimates.append(_estimate_heading_from_gps(gps_positions[run], trajectory))
    scaled_heading, angle_error = (np.concatenate(column) for column in zip(*estimates, strict=True))
    logged_heading = np.exp(-1j * np.radians(telemetry.yaw_deg))
    poses, is_yaw_corrected = _build_poses(gps_positions, logged_heading, scaled_heading, angle_error, cameras)

    surveys = {}
    for run in runs:
        if not keypoints[run.start]:
            continue
        run_boxes = boxes[slice(*np.searchsorted(boxes.frame, [run.start, run.stop]))]
        surveys[range(run.start, run.stop)] = PhotoSurvey(
            replace(footage, source=sequence.slice_frames(run), telemetry=telemetry[run]),
            replace(sampled_frames[run], frame=sampled_frames.frame[run] - run.start),
            replace(run_boxes, frame=run_boxes.frame - run.start),
            poses[run],
            projection,
            is_yaw_corrected[run],
        )
    return surveys


def filter_by_consistency(
    tubes_by_survey: dict[Survey, list[GeolocatedTube]], mu: FloatArray, gps_error_m: float
) -> dict[Survey, list[GeolocatedTube]]:
    """Keep the tubes of the sites that are detected in at least a fraction `mu` of the photos that show them."""
    footprints = [footprint for survey in tubes_by_survey for footprint in survey.compute_reliable_footprints()]
    tree = shapely.STRtree(footprints)
    consistent_tubes: set[GeolocatedTube] = set()
    for site in cluster_sites([tube for tubes in tubes_by_survey.values() for tube in tubes], gps_error_m):
        view_count = site.tubes[0].tube.visible_frame_count
        if site.lon is not None and site.lat is not None:
            view_count = len(tree.query(shapely.Point(site.lon, site.lat), "within"))
        if site.detection_count >= mu[site.label] * view_count:
            consistent_tubes.update(site.tubes)
    return {survey: [tube for tube in tubes if tube in consistent_tubes] for survey, tubes in tubes_by_survey.items()}


def _estimate_heading_from_gps(
    gps_positions: ComplexPoints, trajectory: Trajectory
) -> tuple[ComplexPoints, FloatArray]:
    """Return each photo's scaled heading (heading times height), and the error of its angle, or inf if unknown.

    This is a Procrustes fit of `gps_offsets = scaled_heading * image_offsets` over the neighboring photos.
    """
    scaled_heading = np.zeros(len(gps_positions), complex)
    angle_error = np.full(len(gps_positions), np.inf)
    for index in range(len(gps_positions)):
        window = slice(max(index - _NEIGHBOR_COUNT, 0), index + _NEIGHBOR_COUNT + 1)
        image_offsets = (trajectory.position[window] - trajectory.position[window].mean()) / trajectory.heading[index]
        gps_offsets = gps_positions[window] - gps_positions[window].mean()
        if np.linalg.norm(image_offsets) > _MIN_BASELINE and gps_offsets.any():
            scaled_heading[index] = np.vdot(image_offsets, gps_offsets) / np.vdot(image_offsets, image_offsets)
            # A fix that contradicts the image motion must not override the recorded yaw and height of its neighbors.
            residual_m = np.sqrt(np.mean(abs(gps_offsets - scaled_heading[index] * image_offsets) ** 2))
            gps_angle_error = max(_FIX_ERROR_M, residual_m) / np.linalg.norm(gps_offsets)
            angle_error[index] = np.hypot(gps_angle_error, _REGISTRATION_ERROR_RAD)
    return scaled_heading, angle_error


def _build_poses(
    gps_positions: ComplexPoints,
    logged_heading: ComplexPoints,
    scaled_heading: ComplexPoints,
    angle_error: FloatArray,
    cameras: Cameras,
) -> tuple[CameraPoses, BoolArray]:
    """Return the poses, and which recorded yaws were corrected.

    A recorded yaw or height is used unless the GPS track contradicts it. A wrong yaw is often off by exactly 180°.
    """
    has_estimate = angle_error < _MAX_HEADING_ERROR_RAD
    yaw_difference = abs(np.angle(scaled_heading * np.conj(logged_heading)))
    is_confirmed = has_estimate & (yaw_difference < _YAW_GATE_SIGMAS * angle_error)
    is_reversed = has_estimate & (np.pi - yaw_difference < _YAW_GATE_SIGMAS * angle_error)
    for index in np.flatnonzero(~has_estimate):
        # Copy the result of the nearest photo that has an estimate and a similar recorded heading.
        is_similar = abs(logged_heading - logged_heading[index]) < _SAME_HEADING_TOLERANCE
        similar_indices = np.flatnonzero(has_estimate & is_similar)
        if len(similar_indices):
            is_reversed[index] = is_reversed[similar_indices[abs(similar_indices - index).argmin()]]
    use_estimate = has_estimate & ~is_confirmed & ~is_reversed
    compass_heading = np.where(is_reversed, -logged_heading, logged_heading)
    heading = np.where(use_estimate, np.exp(1j * np.angle(scaled_heading)), compass_heading)
    compass_error_rad = np.where(np.isnan(heading), _UNKNOWN_HEADING_ERROR_RAD, _COMPASS_ERROR_RAD)

    logged_height_m = np.where(
        np.isnan(cameras.height_m), cameras.gsd_m * cameras.focal_px, cameras.height_m.clip(MIN_AIRBORNE_HEIGHT_M)
    )
    # The ground may lie well above or below the take-off point. A NaN height also fails the comparison.
    height_difference = abs(abs(scaled_heading) / logged_height_m - 1)
    is_height_rejected = has_estimate & ~(height_difference < _HEIGHT_GATE_SIGMAS * angle_error)
    height_m = np.where(is_height_rejected, abs(scaled_heading), np.nan_to_num(logged_height_m, nan=DEFAULT_HEIGHT_M))
    poses = CameraPoses(
        position_m=gps_positions,
        heading=np.nan_to_num(heading, nan=1),
        height_m=height_m,
        position_error_m=np.full(len(gps_positions), _FIX_ERROR_M),
        heading_error_rad=np.where(use_estimate, angle_error, compass_error_rad),
        is_geolocated=~cameras.is_near_horizon & ~cameras.is_landed,
    )
    return poses, (use_estimate | is_reversed) & np.isfinite(logged_heading)
