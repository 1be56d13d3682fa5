"""DJI's `djmd` timed metadata track: one protobuf message per frame.

DJI publishes no schema for most models. Field numbers and units are those of ExifTool's tag tables,
https://exiftool.org/TagNames/DJI.html.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from vbd.drone.telemetry.flight_log import DEFAULT_FOCAL_MM, Telemetry
from vbd.drone.telemetry.protobuf import Message

_PROTOCOL_NAME = re.compile(rb"dvtm_([\w-]{1,40})\.proto")


@dataclass(frozen=True)
class _Schema:
    """Paths of field numbers to the nested messages of one model. None marks an undocumented message."""

    position: tuple[int, ...] = (3, 3, 4, 1)
    height: tuple[int, ...] | None = (3, 3, 5)
    gimbal: tuple[int, ...] | None = (3, 4, 3)
    zoom: tuple[int, ...] | None = None
    is_always_degrees: bool = False


_SCHEMAS = {
    "Air3": _Schema(),
    "Air3s": _Schema(),
    "AVATA2": _Schema(position=(3, 4, 4, 1), height=(3, 4, 5), gimbal=None),
    "dji_neo": _Schema(position=(3, 4, 4, 1), height=None, gimbal=None),
    "Lito_X1": _Schema(is_always_degrees=True),
    "Mavic4": _Schema(gimbal=None, is_always_degrees=True),
    "Mini4_Pro": _Schema(),
    "Mini5Pro": _Schema(height=None, gimbal=None, is_always_degrees=True),
    "NEO2": _Schema(position=(3, 4, 4, 1), height=None, gimbal=None, is_always_degrees=True),
    "pm320": _Schema(zoom=(3, 2, 6)),  # Matrice 30
    "wa345e": _Schema(),  # Matrice 4E
    "wm260": _Schema(),  # Mavic 3 Cine
    "wm261": _Schema(),  # Mavic 3 Pro
    "wm265e": _Schema(zoom=(3, 2, 6)),  # Mavic 3
}


def is_dji_metadata(first_sample: bytes) -> bool:
    """Return whether the first sample of a track names a DJI protocol."""
    return _PROTOCOL_NAME.search(first_sample) is not None


def parse_dji_metadata(samples: Sequence[tuple[float, bytes]]) -> Telemetry:
    """Parse (time in seconds, message) pairs. Raises `ValueError` if the first names an unsupported protocol."""
    match = _PROTOCOL_NAME.search(samples[0][1])
    protocol = match[1].decode() if match else ""
    if protocol not in _SCHEMAS:
        raise ValueError(
            f"has a DJI djmd telemetry track in the unsupported protocol dvtm_{protocol}; turn on Video Subtitles "
            "in the DJI app and copy the .SRT file too, or export the flight from Airdata as CSV and give --log"
        )
    return Telemetry.from_rows(
        [(time_s, *_parse_sample(Message(data), _SCHEMAS[protocol])) for time_s, data in samples]
    )


def _parse_sample(sample: Message, schema: _Schema) -> tuple[float, ...]:
    position, height, gimbal, zoom = (
        sample.get_message(*path) if path else Message(None)
        for path in (schema.position, schema.height, schema.gimbal, schema.zoom)
    )
    lon = position.get_number(3)
    lat = position.get_number(2)
    if not schema.is_always_degrees and position.get_number(1) == 0:
        lon = math.degrees(lon)
        lat = math.degrees(lat)
    pitch_deg, roll_deg, yaw_deg = (gimbal.get_number(field_number) / 10 for field_number in (1, 2, 3))
    if pitch_deg == roll_deg == yaw_deg == 0:
        pitch_deg = yaw_deg = math.nan
    if abs(roll_deg) > 90:
        yaw_deg += 180
    return lon, lat, height.get_number(1) / 1000, yaw_deg, pitch_deg, DEFAULT_FOCAL_MM * zoom.get_number(1)
