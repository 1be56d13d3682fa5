"""Camera poses from the flight log and the image motion, fused in a linear pose graph.

Each sampled frame i has two complex unknowns: its position p[i] in meters, and its scaled heading s[i], which is the
unit heading times the height. Both enter every constraint linearly, so this is sparse weighted least squares:

    GPS:          p[i] = gps[i]
    translation:  p[i + 1] - p[i] = step[i] * s[i]
    rotation:     s[i + 1] = rotation[i] * height_ratio[i] * s[i]

`step` is the image motion in camera heights. `rotation` and `height_ratio` come from the log, or else from the images.
"""

from dataclasses import dataclass

import numpy as np
from pyproj import Proj
from scipy import sparse
from scipy.sparse.linalg import spsolve

from vbd.arrays import ArrayTable, BoolArray, FloatArray
from vbd.drone.boxes import ComplexPoints
from vbd.drone.camera.pinhole import DEFAULT_HEIGHT_M, MIN_AIRBORNE_HEIGHT_M, Cameras, xy_to_complex
from vbd.drone.odometry.trajectory import Trajectory
from vbd.drone.telemetry.flight_log import Telemetry

MAX_FIX_GAP_S = 5.0
"""A frame that is farther in time from a GPS fix is not geolocated."""

# Measurement errors, as standard deviations.
_GPS_JITTER_M = 0.2
_RELATIVE_STEP_ERROR = 0.06
"""As a fraction of the step length: the matched keypoints may be on roofs or on the ground."""
_ABSOLUTE_STEP_ERROR = 0.002
"""In camera heights."""
_ROTATION_ERROR_RAD = 0.005
_COMPASS_ERROR_RAD = np.radians(2)
_GPS_GAP_ERROR_M_PER_S = 5
"""Growth of the error of an interpolated GPS position in a gap of the log."""
_POSE_GAP_ERROR_M_PER_S = 0.5
"""Growth of the error of a solved position in such a gap."""

# Weights that keep the pose graph solvable where a measurement is missing.
_UNMEASURED_STEP_WEIGHT = 1e-3
_UNMEASURED_ROTATION_WEIGHT = 2.0
_REGULARIZATION_WEIGHT = 1e-5

# The heading that the GPS track implies.
_MIN_TRACK_LENGTH = 0.1
"""In camera heights. A shorter track does not determine the heading."""
_UNKNOWN_HEADING_ERROR_RAD = 1e3
_MAX_RELIABLE_HEADING_ERROR_RAD = 0.1
_MAX_REPORTED_HEADING_ERROR_RAD = 1.0
_SMOOTHED_VARIANCE_FRACTION = 0.25
"""The part of the GPS variance that remains when a reliable track averages a few seconds of fixes."""

# The logged yaw may disagree with the image rotation by this fraction of the total rotation, plus the tolerance.
_MAX_YAW_DISAGREEMENT_FRACTION = 0.7
_YAW_TOLERANCE_RAD = np.radians(30)


@dataclass(frozen=True)
class CameraPoses(ArrayTable):
    """A pose per sampled frame. The ground point z is at `position_m + heading * height_m * z`, as east + i·north.

    The errors are standard deviations, and exclude the GPS receiver's own. A pose is valid only where `is_geolocated`.
    """

    position_m: ComplexPoints
    heading: ComplexPoints
    height_m: FloatArray
    position_error_m: FloatArray
    heading_error_rad: FloatArray
    is_geolocated: BoolArray


def build_local_projection(telemetry: Telemetry) -> Proj:
    """Return the azimuthal equidistant projection to meters east and north of the first GPS fix."""
    return Proj(proj="aeqd", lon_0=telemetry.lon[0], lat_0=telemetry.lat[0], ellps="WGS84")


def estimate_poses(telemetry: Telemetry, times_s: FloatArray, cameras: Cameras, trajectory: Trajectory) -> CameraPoses:
    """Solve the pose graph for the frames at `times_s`, and correct the logged yaw and height with the result."""
    fixes = telemetry.interpolate(times_s)
    gps_positions = xy_to_complex(np.column_stack(build_local_projection(telemetry)(fixes.lon, fixes.lat)))
    time_to_fix_s = telemetry.get_time_to_nearest_fix(times_s)
    # Rounding to a step q is uniform noise with a standard deviation of q / sqrt(12).
    gps_error_m = np.hypot(telemetry.quantization_m / np.sqrt(12), _GPS_JITTER_M)
    fix_interval_s = float(np.median(np.diff(telemetry.time_s))) if len(telemetry) > 1 else 1.0
    sample_interval_s = np.gradient(times_s) if len(times_s) > 1 else np.ones(1)
    gap_s = (time_to_fix_s - fix_interval_s).clip(0)
    # Frames between two fixes have correlated errors, so their total weight is at most that of one fix.
    fix_fraction = np.minimum(sample_interval_s / max(fix_interval_s, 1.0), 1)
    gps_weight = np.sqrt(fix_fraction) / np.hypot(gps_error_m, _GPS_GAP_ERROR_M_PER_S * gap_s)

    logged_heading = np.exp(-1j * np.radians(fixes.yaw_deg))
    if not _is_yaw_consistent(logged_heading, trajectory):
        logged_heading = logged_heading * np.nan
    has_logged_heading = bool(np.isfinite(logged_heading).all())
    height_m = np.maximum(cameras.height_m, MIN_AIRBORNE_HEIGHT_M)
    position, scaled_heading = _solve_pose_graph(gps_positions, gps_weight, trajectory, logged_heading, height_m)

    track_error_rad = _estimate_track_errors(position, gps_weight, trajectory, has_logged_heading)
    path_length_m = np.append(0, np.cumsum(abs(np.diff(position))))
    motion_weight = np.gradient(path_length_m) if len(trajectory) > 1 else np.ones(1)
    is_reliable = (track_error_rad < _MAX_RELIABLE_HEADING_ERROR_RAD) & (motion_weight > 0)

    heading = np.exp(1j * np.angle(scaled_heading))
    heading_error_rad = np.hypot(track_error_rad, 3 * _ROTATION_ERROR_RAD)
    if has_logged_heading:
        heading, error_rad = _correct_compass_bias(logged_heading, heading, motion_weight, track_error_rad[0])
        heading_error_rad = np.full(len(trajectory), error_rad)
    if np.isnan(height_m).any():
        fallback_height_m = np.nan_to_num(cameras.gsd_m * cameras.focal_px, nan=DEFAULT_HEIGHT_M)
        height_m = np.where(is_reliable, abs(scaled_heading), fallback_height_m)
    elif is_reliable.any():
        # An unknown focal length, or ground below the take-off point, scales every offset by the same factor.
        height_ratio = abs(scaled_heading) / height_m
        height_m = height_m * np.average(height_ratio[is_reliable], weights=motion_weight[is_reliable])

    # Any residual beyond the GPS quantization is error too.
    is_near_fix = time_to_fix_s <= MAX_FIX_GAP_S
    residual_variance = np.mean(abs(position - gps_positions)[is_near_fix] ** 2) / 2 if is_near_fix.any() else 0.0
    excess_variance = max(residual_variance - gps_error_m**2, 0)
    quantization_variance = gps_error_m**2 * np.where(is_reliable, _SMOOTHED_VARIANCE_FRACTION, 1.0)
    position_error_m = np.sqrt(quantization_variance + excess_variance + (_POSE_GAP_ERROR_M_PER_S * gap_s) ** 2)
    heading_error_rad = np.minimum(heading_error_rad, _MAX_REPORTED_HEADING_ERROR_RAD)
    is_geolocated = is_near_fix & ~cameras.is_near_horizon & ~cameras.is_landed
    return CameraPoses(position, heading, height_m, position_error_m, heading_error_rad, is_geolocated)


def _solve_pose_graph(
    gps_positions: ComplexPoints,
    gps_weight: FloatArray,
    trajectory: Trajectory,
    logged_heading: ComplexPoints,
    height_m: FloatArray,
) -> tuple[ComplexPoints, ComplexPoints]:
    """Return the positions p and the scaled headings s of the module docstring, from the normal equations."""
    pose_count = len(gps_positions)
    is_measured = trajectory.is_measured[:-1]
    step = np.diff(trajectory.position) / trajectory.heading[:-1]
    heading_change = trajectory.heading[1:] / trajectory.heading[:-1]
    if np.isfinite(logged_heading).all():
        rotation = logged_heading[1:] * np.conj(logged_heading[:-1])
    else:
        rotation = heading_change / abs(heading_change)
    height_ratio = height_m[1:] / height_m[:-1] if np.isfinite(height_m).all() else abs(heading_change)

    scale_m = np.nan_to_num(height_m[:-1], nan=DEFAULT_HEIGHT_M)
    step_error_m = scale_m * (_RELATIVE_STEP_ERROR * abs(step) + _ABSOLUTE_STEP_ERROR)
    step_weight = np.where(is_measured, 1 / step_error_m, _UNMEASURED_STEP_WEIGHT)
    has_rotation = is_measured | np.isfinite(logged_heading[1:])
    rotation_weight = np.where(has_rotation, 1 / _ROTATION_ERROR_RAD, _UNMEASURED_ROTATION_WEIGHT) / scale_m

    # Row i of these matrices selects pose i and pose i + 1.
    current = sparse.eye_array(pose_count - 1, pose_count, k=0)
    following = sparse.eye_array(pose_count - 1, pose_count, k=1)
    diagonal = sparse.diags_array
    # The block columns are p and s. The block rows are GPS, translation, rotation and Tikhonov regularization.
    design_matrix = sparse.block_array(
        [
            [diagonal(gps_weight), None],
            [diagonal(step_weight) @ (following - current), -diagonal(step_weight * step) @ current],
            [None, diagonal(rotation_weight) @ (following - diagonal(rotation * height_ratio) @ current)],
            [None, _REGULARIZATION_WEIGHT * sparse.eye_array(pose_count)],
        ],
        format="csc",
    )
    rhs = np.concatenate([gps_weight * gps_positions, np.zeros(design_matrix.shape[0] - pose_count)])
    adjoint = design_matrix.conj().T
    solution = np.asarray(spsolve((adjoint @ design_matrix).tocsc(), adjoint @ rhs))
    return solution[:pose_count], solution[pose_count:]


def _is_yaw_consistent(logged_heading: ComplexPoints, trajectory: Trajectory) -> bool:
    """Compare the logged yaw with the image rotation. Some logs hold a constant, or the yaw relative to the drone."""
    is_measured = trajectory.is_measured[:-1]
    logged_rotation = logged_heading[1:] * np.conj(logged_heading[:-1])
    disagreement_rad = abs(np.angle(logged_rotation * trajectory.heading[:-1] / trajectory.heading[1:]))
    total_rotation_rad = abs(np.angle(trajectory.heading[1:] / trajectory.heading[:-1]))[is_measured].sum()
    max_disagreement_rad = _MAX_YAW_DISAGREEMENT_FRACTION * total_rotation_rad + _YAW_TOLERANCE_RAD
    return bool(disagreement_rad[is_measured].sum() <= max_disagreement_rad)


def _estimate_track_errors(
    position: ComplexPoints, gps_weight: FloatArray, trajectory: Trajectory, has_logged_heading: bool
) -> FloatArray:
    """Return, per pose, the error in radians of the heading that the GPS track implies.

    The track constrains the heading only within a run of poses that known rotations connect, and only as far as the
    drone moved while the images were registered.
    """
    is_measured = trajectory.is_measured[:-1]
    run_ids = np.zeros(len(trajectory), int) if has_logged_heading else np.cumsum(np.append(0, ~is_measured))
    step_lengths = abs(np.diff(trajectory.position) / trajectory.heading[:-1]) * is_measured
    run_lengths = np.bincount(run_ids, np.append(step_lengths, 0))
    run_errors = [
        _estimate_heading_error(position[run_ids == run_id], gps_weight[run_ids == run_id], run_lengths[run_id])
        for run_id in range(run_ids[-1] + 1)
    ]
    errors_rad: FloatArray = np.array(run_errors)[run_ids]
    return errors_rad


def _estimate_heading_error(position: ComplexPoints, weight: FloatArray, distance_in_heights: float) -> float:
    """Return the standard error of a rotation fitted to weighted points: 1 / sqrt(Σ (weight * radius)²)."""
    information = np.sum((weight * abs(position - np.average(position, weights=weight**2))) ** 2)
    if distance_in_heights > _MIN_TRACK_LENGTH:
        return float(1 / np.sqrt(information + 1e-9))
    return _UNKNOWN_HEADING_ERROR_RAD


def _correct_compass_bias(
    logged_heading: ComplexPoints, track_heading: ComplexPoints, weight: FloatArray, track_error_rad: float
) -> tuple[ComplexPoints, float]:
    """Return the logged heading, rotated by its mean offset from `track_heading` if significant, and its error."""
    bias_rad = np.angle(np.sum(weight * track_heading / logged_heading))
    is_biased = abs(bias_rad) > max(3 * track_error_rad, _COMPASS_ERROR_RAD / 2)
    error_rad = np.hypot(track_error_rad, _COMPASS_ERROR_RAD / 2) if is_biased else _COMPASS_ERROR_RAD
    return logged_heading * np.exp(1j * bias_rad * is_biased), error_rad
