"""A motion model with a parallax factor per object.

An object at height h under a camera at height H moves k = H / (H - h) times as far in the image as the ground does.
A *ray* is a detection's ground point in the axes of the trajectory. When the camera moves by `step`:

    ray_after = ray_before - k * step

k has a Gaussian prior, which the first and last detections of a tube update.
"""

from collections.abc import Sequence

import numpy as np

from vbd.arrays import BoolArray, FloatArray, IntArray
from vbd.drone.boxes import Boxes, ComplexPoints
from vbd.drone.camera.pinhole import Cameras, complex_to_xy, xy_to_complex
from vbd.drone.odometry.frame_processing import SampledFrames
from vbd.drone.odometry.trajectory import Trajectory, get_sharp_frame_mask
from vbd.drone.tracking.tubes import extend_interval, get_latest_detections

_MIN_VISIBLE_FRAMES = 3
"""The lower bound of a tube's visible frame count, so that a single detection does not confirm itself."""
_MAX_MISSED_FRAMES = 12
_PARALLAX_PRIOR_MEAN = 1.05
_PARALLAX_PRIOR_SIGMA = 0.13

# Errors of a measured step, as fractions of its length, and of a measured rotation, as a fraction of it.
_ALONG_TRACK_SIGMA = 0.04
_CROSS_TRACK_SIGMA = 0.015
_ROTATION_SIGMA = 0.01
_RAY_SIGMA = 0.002
"""In camera heights, whatever the size of the box."""

# Errors of a box, as fractions of its size.
_CENTER_SIGMA = 0.1
_SIZE_SIGMA = 0.18
_TRUNCATED_CENTER_SIGMA = 0.2
_TRUNCATED_SIZE_SIGMA = 0.35

# A box is truncated within this distance of the frame's edge: a fraction of its longer side, with a minimum.
_TRUNCATION_MARGIN_FRACTION = 0.08
_MIN_TRUNCATION_MARGIN_PX = 2

_OUT_OF_FRAME_MARGIN = 0.5
"""In half sides of a box beyond the frame's edge: three quarters of the object are then hidden."""
_MIN_ARC_EXCURSION = 0.1
"""In the same unit: how much farther out than both its ends an arc must reach to count as an exit."""
_INTERPOLATION_FRACTIONS = np.linspace(0, 1, 7)[1:-1, None]


class ParallaxMatcher:
    """A `Matcher` in which each object moves by its own multiple of the ground's step.

    The cost is a negative log-likelihood, so a tube with a precise prediction is preferred to an uncertain one.
    """

    max_cost = 20.0

    def __init__(self, boxes: Boxes, sampled_frames: SampledFrames, cameras: Cameras, trajectory: Trajectory) -> None:
        # Per sampled frame.
        self.cameras = cameras
        self.trajectory = trajectory
        self.is_usable = get_sharp_frame_mask(sampled_frames) & ~cameras.is_landed
        self.footprint_radius = abs(cameras.compute_ground_corners()).max(axis=0) * abs(trajectory.heading)
        self.path_length = np.concatenate([[0], np.cumsum(abs(np.diff(trajectory.position)))])

        # Per detection.
        self.sample_indices: IntArray = np.searchsorted(sampled_frames.frame, boxes.frame)
        box_cameras = cameras[self.sample_indices]
        heading = trajectory.heading[self.sample_indices]
        centers, sides, self.is_truncated = estimate_full_boxes(boxes, box_cameras)
        self.ray = heading * box_cameras.unproject_to_ground(centers)
        self.size = abs(heading * box_cameras.unproject_to_ground(centers + sides) - self.ray)
        center_sigma = self.size * np.where(self.is_truncated, _TRUNCATED_CENTER_SIGMA, _CENTER_SIGMA)
        self.variance = center_sigma**2 + (_RAY_SIGMA * abs(heading)) ** 2
        self.half_wh = np.where(self.is_truncated[:, None], sides[:, None], boxes.sizes_wh) / 2 * abs(heading)[:, None]
        self.camera_position = trajectory.position[self.sample_indices]

    def compute_cost(
        self, first_indices: IntArray, last_indices: IntArray, indices: IntArray, sample_index: int
    ) -> FloatArray:
        """Return the squared Mahalanobis distance in position and log size, plus the covariance's log-determinant."""
        parallax, parallax_variance = self._estimate_parallax(first_indices, last_indices)
        step = (self.trajectory.position[sample_index] - self.camera_position[last_indices])[:, None]
        residual = self.ray[indices] - self.ray[last_indices, None] + parallax[:, None] * step
        # The real part is now along the track, and the imaginary part across it.
        residual = residual * np.exp(-1j * np.angle(step))
        # An error in the measured rotation displaces a point in proportion to its distance from the nadir.
        rotation = self.trajectory.heading[sample_index] / self.trajectory.heading[self.sample_indices[last_indices]]
        rotation_sigma = _ROTATION_SIGMA * abs(self.ray[last_indices] * (1 - rotation))
        base_variance = (self.variance[last_indices] + rotation_sigma**2)[:, None] + self.variance[indices]
        along_variance = base_variance + (parallax_variance[:, None] + _ALONG_TRACK_SIGMA**2) * abs(step) ** 2
        cross_variance = base_variance + (_CROSS_TRACK_SIGMA * abs(step)) ** 2
        is_truncated = self.is_truncated[last_indices, None] | self.is_truncated[indices]
        size_residual = np.log(self.size[indices] / self.size[last_indices, None])
        size_residual /= np.where(is_truncated, _TRUNCATED_SIZE_SIGMA, _SIZE_SIGMA)
        squared_distance = residual.real**2 / along_variance + residual.imag**2 / cross_variance + size_residual**2
        cost: FloatArray = squared_distance + np.log(along_variance * cross_variance / base_variance**2)
        return cost

    def is_expired(self, last_indices: IntArray, sample_index: int) -> BoolArray:
        """Expire by distance flown or frames missed: an object may re-enter the frame while the drone rotates."""
        last_samples = self.sample_indices[last_indices]
        sample_gap = sample_index - last_samples
        distance = self.path_length[sample_index] - self.path_length[last_samples]
        is_far = distance > 2 * self.footprint_radius[sample_index]
        result: BoolArray = ((sample_gap > 1) & is_far) | (sample_gap > _MAX_MISSED_FRAMES)
        return result

    def count_visible_frames(self, tubes: Sequence[IntArray]) -> IntArray:
        counts = []
        for indices in tubes:
            sample_indices, _, _, is_inside = self._predict_positions(indices)
            is_visible = is_inside & self.is_usable[sample_indices]
            is_visible[self.sample_indices[indices] - sample_indices[0]] = True
            counts.append(is_visible.sum())
        return np.maximum(counts, min(_MIN_VISIBLE_FRAMES, len(self.trajectory)))

    def project_tube(self, indices: IntArray) -> tuple[IntArray, FloatArray, BoolArray]:
        sample_indices, latest_indices, ground_points, _ = self._predict_positions(indices)
        half_wh = self.half_wh[latest_indices] / abs(self.trajectory.heading[sample_indices, None])
        cameras = self.cameras[sample_indices[0] : sample_indices[-1] + 1]
        centers_xy = complex_to_xy(cameras.project_to_image(ground_points))
        frame_center_xy = complex_to_xy(cameras.center_px[0])

        def compute_overshoot(xy: FloatArray, half_sides: FloatArray) -> FloatArray:
            """Return the signed distance beyond the frame's edge, in half sides of the box."""
            return np.asarray(((abs(xy - frame_center_xy) - frame_center_xy) / half_sides).max(axis=-1))

        overshoot = compute_overshoot(centers_xy, half_wh)
        is_outside = overshoot > _OUT_OF_FRAME_MARGIN
        is_outside[self.sample_indices[indices] - sample_indices[0]] = False

        # While the drone rotates, the object follows an arc, and may leave the frame between two samples.
        arc_points = _interpolate_arcs(ground_points, self.trajectory.heading[sample_indices])
        arc_xy = complex_to_xy(cameras[1:].project_to_image(arc_points))
        arc_overshoot = compute_overshoot(arc_xy, half_wh[1:]).max(axis=0)
        endpoint_overshoot = np.maximum(overshoot[:-1], overshoot[1:])
        exits_on_arc = arc_overshoot > np.maximum(endpoint_overshoot + _MIN_ARC_EXCURSION, _OUT_OF_FRAME_MARGIN)

        starts_interval = np.append(False, exits_on_arc | is_outside[:-1] | is_outside[1:])
        return sample_indices, np.hstack([centers_xy - half_wh, centers_xy + half_wh]), starts_interval

    def _predict_positions(self, indices: IntArray) -> tuple[IntArray, IntArray, ComplexPoints, BoolArray]:
        """Predict a tube's object from its entry into the frame to its exit.

        Returns the sample indices and, for each, the latest detection, the ground point and whether it is in the frame.
        """
        parallax, _ = self._estimate_parallax(indices[:1], indices[-1:])
        end_samples = self.sample_indices[indices[[0, -1]]]
        path_range = self.path_length[end_samples] + 2 * self.footprint_radius[end_samples] * [-1, 1]
        samples = np.arange(*np.searchsorted(self.path_length, path_range))
        latest_indices = get_latest_detections(indices, self.sample_indices[indices], samples)
        cameras = self.cameras[samples[0] : samples[-1] + 1]
        step = self.trajectory.position[samples] - self.camera_position[latest_indices]
        ground_points = (self.ray[latest_indices] - parallax * step) / self.trajectory.heading[samples]
        is_inside = cameras.compute_center_offset(cameras.project_to_image(ground_points)) <= 1
        interval = extend_interval(is_inside, end_samples[0] - samples[0], end_samples[1] - samples[0])
        return samples[interval], latest_indices[interval], ground_points[interval], is_inside[interval]

    def _estimate_parallax(self, first_indices: IntArray, last_indices: IntArray) -> tuple[FloatArray, FloatArray]:
        """Return the posterior mean and variance of each tube's k, given `disparity = k * baseline + noise`."""
        baseline = self.camera_position[last_indices] - self.camera_position[first_indices]
        disparity = self.ray[first_indices] - self.ray[last_indices]
        detection_variance = self.variance[first_indices] + self.variance[last_indices]
        noise_variance = detection_variance + (_ALONG_TRACK_SIGMA * abs(baseline)) ** 2
        precision = 1 / _PARALLAX_PRIOR_SIGMA**2 + abs(baseline) ** 2 / noise_variance
        evidence = (disparity * np.conj(baseline)).real / noise_variance
        return (_PARALLAX_PRIOR_MEAN / _PARALLAX_PRIOR_SIGMA**2 + evidence) / precision, 1 / precision


def estimate_full_boxes(boxes: Boxes, cameras: Cameras) -> tuple[ComplexPoints, FloatArray, BoolArray]:
    """Return each object's center and mean side in pixels, and whether the frame's edge truncates its box.

    A truncated object is assumed to be square.
    """
    sizes_wh = boxes.sizes_wh
    long_sides = sizes_wh.max(axis=1, keepdims=True)
    margin_px = np.maximum(_TRUNCATION_MARGIN_FRACTION * long_sides, _MIN_TRUNCATION_MARGIN_PX)
    at_min_edge = boxes.xyxy[:, :2] < margin_px
    at_max_edge = boxes.xyxy[:, 2:] > 2 * complex_to_xy(cameras.center_px) - margin_px
    at_edge = at_min_edge | at_max_edge
    hidden_wh = (long_sides - sizes_wh) * at_edge
    centers_xy = boxes.centers_xy + hidden_wh / 2 * (at_max_edge.astype(float) - at_min_edge)
    return xy_to_complex(centers_xy), np.sqrt((sizes_wh + hidden_wh).prod(axis=1)), np.asarray(at_edge.any(axis=1))


def _interpolate_arcs(ground_points: ComplexPoints, heading: ComplexPoints) -> ComplexPoints:
    """Interpolate between consecutive ground points under uniform rotation. The shape is (fractions, steps)."""
    fractions = _INTERPOLATION_FRACTIONS
    log_rotation = np.log(heading[:-1] / heading[1:])
    chords = ground_points[:-1] * (1 - fractions) + ground_points[1:] * np.exp(-log_rotation) * fractions
    arcs: ComplexPoints = chords * np.exp(log_rotation * fractions)
    return arcs
