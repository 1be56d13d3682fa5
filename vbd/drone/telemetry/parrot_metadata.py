"""Parrot's timed metadata track: format v3 of the Anafi, and the protobuf format of the Anafi Ai.

The formats are specified at https://developer.parrot.com/docs/pdraw/metadata.html and in Parrot's `vmeta.proto`.
"""

import math
import struct
from collections.abc import Sequence

from vbd.drone.telemetry.flight_log import Telemetry
from vbd.drone.telemetry.protobuf import Message
from vbd.geo.orientation import convert_quaternion

_V3_ID = b"P3"
_V3_RECORD = struct.Struct(">4x3i28x4h8xH")
"""Fixed point: ground distance (16 fractional bits), latitude and longitude (22), view quaternion (14), FOV (8)."""
_HALF_FILM_WIDTH_MM = 18.0


def is_parrot_metadata(first_sample: bytes) -> bool:
    """Return whether the first sample of a track is a v3 record, or a protobuf message with a view quaternion."""
    if first_sample.startswith(_V3_ID):
        return True
    return _is_unit_quaternion(_get_view_quaternion(Message(first_sample)))


def parse_parrot_metadata(samples: Sequence[tuple[float, bytes]]) -> Telemetry:
    """Parse (time in seconds, record) pairs. Raises `ValueError` if none has a GPS fix."""
    return Telemetry.from_rows([(time_s, *_parse_sample(data)) for time_s, data in samples])


def _parse_sample(data: bytes) -> tuple[float, ...]:
    if data.startswith(_V3_ID) and len(data) >= _V3_RECORD.size:
        height_m, lat, lon, *quaternion, fov_deg = _V3_RECORD.unpack_from(data)
        view = _convert_view([value / 2**14 for value in quaternion], math.radians(fov_deg / 2**8))
        return lon / 2**22, lat / 2**22, height_m / 2**16, *view
    sample = Message(data)
    drone = sample.get_message(1)
    location = drone.get_message(2)
    view = _convert_view(_get_view_quaternion(sample), sample.get_message(2).get_number(8))
    return location.get_number(2), location.get_number(1), drone.get_number(3), *view


def _get_view_quaternion(sample: Message) -> list[float]:
    quaternion = sample.get_message(2, 3)
    return [quaternion.get_number(field_number) for field_number in (1, 2, 3, 4)]


def _is_unit_quaternion(quaternion: Sequence[float]) -> bool:
    return abs(math.hypot(*quaternion) - 1) < 0.01


def _convert_view(quaternion_wxyz: Sequence[float], horizontal_fov_rad: float) -> tuple[float, float, float]:
    """Return yaw, pitch and the 35 mm equivalent focal length, with NaN for invalid values."""
    yaw_deg = pitch_deg = focal_mm = math.nan
    if _is_unit_quaternion(quaternion_wxyz):
        yaw_deg, pitch_deg = convert_quaternion(quaternion_wxyz)
    if 1e-3 < horizontal_fov_rad < math.pi:
        focal_mm = _HALF_FILM_WIDTH_MM / math.tan(horizontal_fov_rad / 2)
    return yaw_deg, pitch_deg, focal_mm
