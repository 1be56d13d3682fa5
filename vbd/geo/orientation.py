"""Conversion of a camera's 3D rotation to the yaw and pitch of a `Telemetry`."""

import math
from collections.abc import Sequence

import scipy  # It imports `spatial` on first use, which most inputs never reach.

from vbd.arrays import FloatArray


def convert_quaternion(quaternion_wxyz: Sequence[float]) -> tuple[float, float]:
    """Return the yaw and pitch in degrees of a camera's rotation to north-east-down axes."""
    rotation = scipy.spatial.transform.Rotation.from_quat([*quaternion_wxyz[1:], quaternion_wxyz[0]])
    return _compute_yaw_pitch(rotation.as_matrix())


def convert_euler_angles(yaw_pitch_roll_deg: Sequence[float], mount_pitch_deg: float) -> tuple[float, float]:
    """Return the camera's yaw and pitch in degrees from the intrinsic Z-Y-X angles of its body.

    `mount_pitch_deg` is the pitch of the camera relative to that body.
    """
    from_euler = scipy.spatial.transform.Rotation.from_euler
    rotation = from_euler("ZYX", yaw_pitch_roll_deg, degrees=True) * from_euler("Y", mount_pitch_deg, degrees=True)
    return _compute_yaw_pitch(rotation.as_matrix())


def _compute_yaw_pitch(rotation_matrix: FloatArray) -> tuple[float, float]:
    """Return yaw and pitch in degrees for a rotation from forward-right-down to north-east-down axes.

    For a nadir view, Euler yaw and roll share one axis, and cameras split the angle between them arbitrarily.
    The image's right axis gives the yaw without that singularity.
    """
    forward, right, _ = rotation_matrix.T
    yaw = math.atan2(-right[0], right[1])
    tilt = math.atan2(math.hypot(forward[0], forward[1]), forward[2])
    tilt = math.copysign(tilt, forward[0] * math.cos(yaw) + forward[1] * math.sin(yaw))
    return round(math.degrees(yaw), 6), round(math.degrees(tilt) - 90, 6)
