"""Multi-view triangulation of an object's position by weighted linear least squares.

A camera at position p and height H sees the object along a ray that advances `slope` meters east and north per meter
of descent. An object at position x and height h gives two equations per view:

    x + h * slope = p + H * slope

A Gaussian prior on h keeps the system solvable without a baseline, as in a hover or a single view.
"""

import numpy as np

from vbd.arrays import FloatArray
from vbd.drone.camera.pinhole import complex_to_xy
from vbd.drone.odometry.pose_estimation import CameraPoses

HEIGHT_PRIOR_MEAN = 0.05
"""The expected height of an object, as a fraction of the flight height."""
_HEIGHT_PRIOR_SIGMA = 0.12
_MAX_INDEPENDENT_RAYS = 6
"""Neighboring frames have correlated errors, so any more rays have the total weight of this many."""


def triangulate_rays(poses: CameraPoses, slope_xy: FloatArray, ray_error: FloatArray) -> tuple[FloatArray, float]:
    """Return the intersection of N rays as (east, north), and its standard deviation along the major axis, in meters.

    `slope_xy` has shape (N, 2), and `ray_error` (N,) is its standard deviation. At least one pose must be geolocated;
    the others have zero weight.
    """
    flight_height_m = float(np.median(poses.height_m))
    correlation_factor = min(1.0, np.sqrt(_MAX_INDEPENDENT_RAYS / poses.is_geolocated.sum()))
    weight = poses.is_geolocated / (ray_error * poses.height_m) * correlation_factor

    # The unknowns are east, north and h.
    coefficients = np.concatenate([np.broadcast_to(np.eye(2), (len(poses), 2, 2)), slope_xy[..., None]], axis=2)
    ground_xy = complex_to_xy(poses.position_m) + poses.height_m[:, None] * slope_xy
    prior_row = [0, 0, 1 / (_HEIGHT_PRIOR_SIGMA * flight_height_m)]
    design_matrix = np.vstack([(coefficients * weight[:, None, None]).reshape(-1, 3), prior_row])
    rhs = np.append(ground_xy * weight[:, None], HEIGHT_PRIOR_MEAN / _HEIGHT_PRIOR_SIGMA)

    covariance = np.linalg.inv(design_matrix.T @ design_matrix)
    solution = covariance @ design_matrix.T @ rhs
    # Residuals larger than `ray_error` predicts inflate the covariance.
    variance_factor = max(1.0, float(np.mean((design_matrix @ solution - rhs) ** 2)))
    return solution[:2], float(np.sqrt(variance_factor * np.linalg.eigvalsh(covariance[:2, :2])[-1]))
