"""A processed input: its geolocated tubes and its ground coverage, from sampled frames and detections."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import ClassVar, cast

import numpy as np
import shapely
from pyproj import Proj
from shapely.geometry.base import BaseGeometry

from vbd.arrays import BoolArray, FloatArray, IntArray
from vbd.drone.boxes import Boxes
from vbd.drone.camera.footage import Footage
from vbd.drone.camera.pinhole import Cameras, complex_to_xy, xy_to_complex
from vbd.drone.detection.model_card import EvaluationLevel, LinkerName
from vbd.drone.detection.resolution import WorkingResolution
from vbd.drone.geolocation.triangulation import HEIGHT_PRIOR_MEAN, triangulate_rays
from vbd.drone.media.frame_source import FrameSource
from vbd.drone.media.video import Video
from vbd.drone.odometry.frame_processing import SampledFrames
from vbd.drone.odometry.pose_estimation import CameraPoses, build_local_projection, estimate_poses
from vbd.drone.odometry.trajectory import Trajectory, get_sharp_frame_mask
from vbd.drone.tracking.parallax_matcher import ParallaxMatcher, estimate_full_boxes
from vbd.drone.tracking.shift_matcher import ShiftMatcher
from vbd.drone.tracking.tubes import Matcher, Tube, link_detections
from vbd.geo.geodesy import DEGREES_PER_M, split_at_antimeridian, unwrap_longitudes

ASSUMED_SCALE_NOTE = "was taken to have the scale of the training images"
_MIN_ODOMETRY_SCORE = 0.5
"""The minimum score of a detection that is used to estimate missing image motion."""
_RAY_ERROR_RAD = 0.006
_PITCH_ERROR_RAD = np.radians(1)
# Errors of a box center, as fractions of the box side.
_CENTER_ERROR = 0.1
_TRUNCATED_CENTER_ERROR = 0.3
_TRUNCATED_QUALITY_FACTOR = 0.1
"""Penalizes a truncated box in the selection of a tube's best detection."""
_COVERAGE_TOLERANCE_M = 0.25
_RELIABLE_SIDE_FRACTION = 0.88
"""The central part of a footprint, in which an object on a roof is still in view."""
_MAX_RELIABLE_HEADING_ERROR_RAD = 0.2
_MIN_VIEW_INTERVAL_S = 0.25
"""Frames that are closer in time have correlated misses, and count as one view."""


@dataclass(frozen=True)
class GeoPosition:
    """A position with standard deviations per axis. Nearby objects have `shared_error_m` in common."""

    lon: float
    lat: float
    independent_error_m: float
    shared_error_m: float


@dataclass(frozen=True, eq=False)
class GeolocatedTube:
    """A tube that passed both thresholds, with its position if known. Instances compare and hash by identity.

    `best_index` is the row of `survey.boxes` that shows the object best.
    """

    survey: "Survey"
    tube: Tube
    best_index: int
    position: GeoPosition | None

    @property
    def frames(self) -> IntArray:
        return self.survey.boxes.frame[self.tube.indices]

    @cached_property
    def attributes(self) -> FloatArray:
        return np.asarray(self.survey.boxes.attributes[self.tube.indices].mean(axis=0))


@dataclass(frozen=True, eq=False)
class Survey:
    """The measurements of one video, and the geometry derived from them. Subclasses cover photos and orthophotos.

    `boxes` are all stored detections, in frame order. A location counts as empty after `min_view_count` views.
    """

    min_view_count: ClassVar[int] = 3
    footage: Footage[FrameSource]
    sampled_frames: SampledFrames
    boxes: Boxes
    _matchers: dict[LinkerName, Matcher] = field(default_factory=dict, init=False, repr=False)

    @property
    def video(self) -> Video | None:
        """The source of the frames, unless they are still images."""
        return self.footage.source if isinstance(self.footage.source, Video) else None

    @property
    def threshold_level(self) -> EvaluationLevel:
        """The evaluation level whose tuned thresholds apply."""
        return "site" if self.georeference and self.georeference[0].is_geolocated.any() else "tube"

    @cached_property
    def cameras(self) -> Cameras:
        return self.footage.build_cameras()[self.sampled_frames.frame]

    @cached_property
    def trajectory(self) -> Trajectory:
        confident_boxes = self.boxes[self.boxes.score >= _MIN_ODOMETRY_SCORE]
        return Trajectory.from_sampled_frames(self.sampled_frames, self.cameras, confident_boxes)

    @cached_property
    def georeference(self) -> tuple[CameraPoses, Proj] | None:
        """The camera poses and the local projection of their coordinates, or None without telemetry."""
        telemetry = self.footage.telemetry
        if telemetry is None:
            return None
        times_s = self.footage.source.times_s[self.sampled_frames.frame]
        return estimate_poses(telemetry, times_s, self.cameras, self.trajectory), build_local_projection(telemetry)

    def get_video_footage(self) -> Footage[Video]:
        """Return `footage`, which must be that of a video."""
        assert self.video is not None
        return cast(Footage[Video], self.footage)

    def read_date(self) -> date | None:
        return self.footage.read_recording_date()

    def count_conditions(self, resolution: WorkingResolution) -> Iterator[tuple[str, int]]:
        """Yield the template of each note that can apply to this survey, and its number of occurrences, or 0."""
        yield self._count_unlocated_frames()
        if resolution.gsd_m and not np.isfinite(self.cameras.gsd_m).any():
            yield "was taken to be flown as high as the training videos; if it was not, give --gsd", 1

    def _count_unlocated_frames(self) -> tuple[str, int]:
        if self.georeference is None:
            return "has no flight log, so its sites have no position and a return pass repeats them", 1
        return (
            "has {} examined frames with no position, being on the ground, near the horizon or without a GPS fix",
            int((~self.georeference[0].is_geolocated).sum()),
        )

    def get_matcher(self, linker: LinkerName) -> Matcher:
        if linker not in self._matchers:
            self._matchers[linker] = (
                ShiftMatcher(self.boxes, self.sampled_frames, self.footage.source.size_wh, self.footage.lens)
                if linker == "paper"
                else ParallaxMatcher(self.boxes, self.sampled_frames, self.cameras, self.trajectory)
            )
        return self._matchers[linker]

    def build_tubes(self, tau: FloatArray | float, mu: FloatArray | float, linker: LinkerName) -> list[GeolocatedTube]:
        """Link the detections at confidence `tau` and consistency `mu`, and geolocate the tubes."""
        return list(map(self.geolocate_tube, link_detections(self.boxes, self.get_matcher(linker), tau, mu)))

    def build_low_confidence_tubes(
        self, assigned_tubes: Sequence[GeolocatedTube], min_score: FloatArray, linker: LinkerName
    ) -> list[GeolocatedTube]:
        """Link the detections outside `assigned_tubes` that reach their class's `min_score`, at any consistency."""
        boxes = replace(self.boxes, score=np.where(self.get_assigned_mask(assigned_tubes), -1, self.boxes.score))
        return list(map(self.geolocate_tube, link_detections(boxes, self.get_matcher(linker), min_score, 0.0)))

    def geolocate_tube(self, tube: Tube) -> GeolocatedTube:
        """Select the best detection of `tube`, and triangulate its position if any of its frames is geolocated."""
        boxes = self.boxes[tube.indices]
        sample_indices = np.searchsorted(self.sampled_frames.frame, boxes.frame)
        cameras = self.cameras[sample_indices]
        centers, sides, is_truncated = estimate_full_boxes(boxes, cameras)
        sharpness = self.sampled_frames.sharpness[sample_indices]
        quality = boxes.score * sharpness * np.where(is_truncated, _TRUNCATED_QUALITY_FACTOR, 1)
        best_index = int(tube.indices[np.argmax(quality)])
        if self.georeference is None or not self.georeference[0].is_geolocated[sample_indices].any():
            return GeolocatedTube(self, tube, best_index, None)

        poses = self.georeference[0][sample_indices]
        projection = self.georeference[1]
        ground_points = cameras.unproject_to_ground(centers)
        # An angular error moves a ground point by 1 / cos² of the ray's angle from the vertical.
        obliquity = 1 + abs(ground_points) ** 2
        center_error_rad = np.where(is_truncated, _TRUNCATED_CENTER_ERROR, _CENTER_ERROR) * sides / cameras.focal_px
        ray_error = np.hypot(_RAY_ERROR_RAD, center_error_rad) * obliquity
        slope_xy = complex_to_xy(poses.heading * ground_points)
        position_m, independent_error_m = triangulate_rays(poses, slope_xy, ray_error)

        # The effect of heading and pitch errors grows with the distance from the nadir.
        pitch_error = np.sin(cameras.tilt_rad) * _PITCH_ERROR_RAD * obliquity
        attitude_error = abs(ground_points) * poses.heading_error_rad + pitch_error
        shared_error_m = np.hypot(poses.position_error_m, poses.height_m * attitude_error)[poses.is_geolocated].mean()
        lon, lat = projection(position_m[0], position_m[1], inverse=True)
        return GeolocatedTube(self, tube, best_index, GeoPosition(lon, lat, independent_error_m, float(shared_error_m)))

    def get_assigned_mask(self, tubes: Sequence[GeolocatedTube]) -> BoolArray:
        """Return whether each detection belongs to one of `tubes`."""
        assigned_indices = np.concatenate([[], *(geolocated_tube.tube.indices for geolocated_tube in tubes)])
        return np.isin(np.arange(len(self.boxes)), assigned_indices)

    def get_visible_intervals(self, tube: Tube, linker: LinkerName) -> list[tuple[IntArray, FloatArray]]:
        """Return the sample indices and xyxy boxes of each uninterrupted interval in which the object is in view.

        A box is the detection where there is one, and otherwise the matcher's projection.
        """
        matcher = self.get_matcher(linker)
        sample_indices, xyxy, starts_interval = matcher.project_tube(tube.indices)
        detected_rows = matcher.sample_indices[tube.indices] - sample_indices[0]
        xyxy[detected_rows] = self.boxes.xyxy[tube.indices]
        xyxy = xyxy.clip(0, self.footage.source.size_wh * 2)
        interval_ids = np.cumsum(starts_interval)
        return [
            (sample_indices[interval_ids == interval_id], xyxy[interval_ids == interval_id])
            for interval_id in set(interval_ids[detected_rows].tolist())
        ]

    def is_in_frame_range(self, frames: IntArray) -> BoolArray:
        return np.asarray((self.sampled_frames.frame[0] <= frames) & (frames <= self.sampled_frames.frame[-1]))

    def project_to_best_frames(self, lon_lat: FloatArray, side_m: float) -> Boxes:
        """Return a box of `side_m` around each position, in the sampled frame in which it is most central.

        The score is 1 at the center of the frame, 0 on its edge and negative outside.
        """
        assert self.georeference is not None
        poses, projection = self.georeference
        positions_m = xy_to_complex(np.column_stack(projection(*lon_lat.T)))
        depth_m = (1 - HEIGHT_PRIOR_MEAN) * poses.height_m
        boxes = [Boxes.from_xyxy()]
        for position_m in positions_m:
            pixels = self.cameras.project_to_image((position_m - poses.position_m) / (poses.heading * depth_m))
            centrality = np.where(poses.is_geolocated, 1 - self.cameras.compute_center_offset(pixels), -np.inf)
            sample_index = int(centrality.argmax())
            half_diagonal = side_m / 2 * self.cameras.focal_px[sample_index] / depth_m[sample_index] * (1 + 1j)
            corners_xy = complex_to_xy(pixels[sample_index] + half_diagonal * np.array([-1, 1]))
            frame = self.sampled_frames.frame[sample_index]
            boxes.append(Boxes.from_xyxy(corners_xy, 0, centrality[sample_index], frame))
        return Boxes.concatenate(boxes)

    def interpolate_frames(self, frames: IntArray) -> "Survey":
        """Return a survey whose sampled frames include `frames`, with interpolated camera motion."""
        if np.isin(frames, self.sampled_frames.frame).all():
            return self
        return Survey(self.footage, self.trajectory.interpolate_motion(self.sampled_frames, frames), self.boxes)

    def compute_footprint_corners(self) -> FloatArray:
        """Return the (frames, 4, 2) longitudes and latitudes, clockwise from the top left. NaN if not geolocated."""
        if self.georeference is None:
            return np.full((len(self.sampled_frames), 4, 2), np.nan)
        poses, projection = self.georeference
        corners_m = (poses.position_m + poses.heading * poses.height_m * self.cameras.compute_ground_corners()).T
        lon_lat = np.stack(projection(corners_m.real, corners_m.imag, inverse=True), -1)
        return np.where(poses.is_geolocated[:, None, None], lon_lat, np.nan)

    def get_pixel_corners(self) -> FloatArray | None:
        """Return the footprints' corners in pixels, for an input that can be mapped without a georeference."""
        return None

    def can_observe(self, position: GeoPosition | None) -> bool:
        """Return True: the boundary of a flight's coverage is too uncertain to exclude a position."""
        return True

    def compute_flight_line(self) -> FloatArray:
        """Return the longitude and latitude of the drone in each geolocated frame."""
        if self.georeference is None:
            return np.zeros((0, 2))
        poses, projection = self.georeference
        position_m = poses.position_m[poses.is_geolocated]
        return np.column_stack(projection(position_m.real, position_m.imag, inverse=True))

    def compute_coverage(self) -> BaseGeometry:
        """Return the union of the footprints of the sharp, geolocated frames, in longitude and latitude."""
        corners = self._unwrap_corners()[get_sharp_frame_mask(self.sampled_frames)]
        footprints = shapely.polygons(corners[np.isfinite(corners[:, 0, 0])])
        return split_at_antimeridian(shapely.union_all(footprints).simplify(_COVERAGE_TOLERANCE_M * DEGREES_PER_M))

    def compute_reliable_footprints(self, max_gsd_m: float = np.inf) -> list[BaseGeometry]:
        """Return, per independent view, the area in which an object would have been visible, even on a roof."""
        if self.georeference is None:
            return []
        poses = self.georeference[0]
        is_reliable = (
            poses.is_geolocated
            & get_sharp_frame_mask(self.sampled_frames)
            & (poses.heading_error_rad < _MAX_RELIABLE_HEADING_ERROR_RAD)
            & ~(self.cameras.gsd_m > max_gsd_m)
        )
        times_s = self.footage.source.times_s[self.sampled_frames.frame[is_reliable]]
        _, view_indices = np.unique(times_s // _MIN_VIEW_INTERVAL_S, return_index=True)
        corners = self._unwrap_corners()[is_reliable][view_indices]
        centers = corners.mean(axis=1, keepdims=True)
        footprints = np.asarray(shapely.polygons(centers + _RELIABLE_SIDE_FRACTION * (corners - centers)))
        return [split_at_antimeridian(footprint) for footprint in footprints]

    def _unwrap_corners(self) -> FloatArray:
        """Return the footprint corners with longitudes that are continuous across the antimeridian."""
        corners = self.compute_footprint_corners()
        telemetry = self.footage.telemetry
        return corners if telemetry is None else unwrap_longitudes(corners, float(telemetry.lon[0]))
