"""The camera pose in a photo's XMP packet, in the conventions of DJI, Skydio, Parrot and Autel."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from vbd.geo.orientation import convert_euler_angles

# Cameras write attributes, and photo editors rewrite them as elements. Many packets are not well-formed XML.
_PROPERTY_PATTERN = re.compile(
    r"([\w-]{1,40}):(\w{1,40})\s{0,9}(?:=\s{0,9}[\"']|>)\s{0,99}"
    r"([-+]?\d{1,12}(?:\.\d{1,20})?(?:[eE][-+]?\d\d?)?)(?:/([1-9]\d{0,11}))?\s{0,99}[\"'<]",
    re.ASCII,
)
_SKYDIO_ORIENTATION = re.compile(r":CameraOrientationNED\b(.{0,999}?)(?:/>|</[\w-]+:CameraOrientationNED)", re.DOTALL)
_ANGLE_PROPERTIES = (
    # The name pattern of yaw, pitch and roll, and the camera's pitch when all three are zero.
    ("Gimbal{}Degree", 0),  # DJI, and recent Autel firmware
    ("CameraOrientationNED/{}", 0),  # Skydio
    ("Camera{}Degree", 0),  # Parrot
    ("Camera:{}", -90),  # The Pix4D schema, which older Autel firmware writes
)


class XmpPose(NamedTuple):
    """A camera pose in the conventions of `Telemetry`, with NaN for values that the packet lacks."""

    height_m: float
    yaw_deg: float
    pitch_deg: float


def parse_xmp_pose(packet: bytes) -> XmpPose:
    """Return the relative height, yaw and pitch. The aircraft's yaw is used if the camera's is missing."""
    text = packet.decode(errors="replace")
    properties = _parse_properties(text)
    if match := _SKYDIO_ORIENTATION.search(text):
        properties |= {f"CameraOrientationNED/{name}": value for name, value in _parse_properties(match[1]).items()}
    height_m = properties.get("RelativeAltitude", math.nan)
    if math.isnan(height_m) and "drone-parrot:" in text:
        height_m = properties.get("AboveGroundAltitude", math.nan)
    yaw_deg, pitch_deg = _get_camera_angles(properties)
    if math.isnan(yaw_deg):
        yaw_deg = properties.get("FlightYawDegree", math.nan)
    return XmpPose(height_m if abs(height_m) < 1e5 else math.nan, yaw_deg, pitch_deg)


def _parse_properties(text: str) -> dict[str, float]:
    """Return each numeric property under both `name` and `prefix:name`."""
    properties = {}
    for prefix, name, numerator, denominator in _PROPERTY_PATTERN.findall(text):
        properties[name] = properties[f"{prefix}:{name}"] = float(numerator) / float(denominator or 1)
    return properties


def _get_camera_angles(properties: Mapping[str, float]) -> tuple[float, float]:
    """Return the yaw and pitch of the first convention that is present."""
    for pattern, mount_pitch_deg in _ANGLE_PROPERTIES:
        yaw, pitch, roll = (properties.get(pattern.format(axis), math.nan) for axis in ("Yaw", "Pitch", "Roll"))
        # Drones that do not report their gimbal, such as the DJI Mini 2, write zero for all three angles.
        if yaw == pitch == roll == 0 or (math.isnan(yaw) and math.isnan(pitch)):
            continue
        if math.isnan(yaw) or math.isnan(pitch):
            return yaw, pitch + mount_pitch_deg
        return convert_euler_angles([yaw, pitch, 0 if math.isnan(roll) else roll], mount_pitch_deg)
    return math.nan, math.nan
