"""Camera poses of geotagged photos, and photo sequences."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from typing import Any, Self

import numpy as np
from PIL import ExifTags
from upath import UPath

from vbd.arrays import FloatArray
from vbd.drone.boxes import RgbImage
from vbd.drone.media.date_parsing import find_date
from vbd.drone.media.frame_source import FrameReference
from vbd.drone.media.images import read_image, read_image_header
from vbd.drone.media.xmp import parse_xmp_pose

_FRAME_INTERVAL_S = 2.0
"""Nominal time between the images of a sequence. EXIF times have a resolution of 1 s, and may repeat."""
_YAW_OFFSET_DEG_BY_ORIENTATION = {3: 180, 6: -90, 8: 90}
"""Offset from the camera's yaw to that of the displayed image, by EXIF orientation."""
_FOCAL_FACTOR_4_3 = 36 / 34.6
"""A 35 mm equivalent is matched on the diagonal, and a 4:3 sensor is narrower than film."""


@dataclass(frozen=True)
class Photo:
    """A geotagged photo. `telemetry_row` has the columns of `Telemetry` after `time_s`, with NaN if missing."""

    path: UPath
    size_wh: tuple[int, int]
    camera_id: str
    capture_time: str
    telemetry_row: tuple[float, float, float, float, float, float]


@dataclass(frozen=True)
class ImageSequence:
    """A `FrameSource` of image files. `path` is their directory, or the image if there is only one."""

    path: UPath
    image_paths: Sequence[UPath]
    size_wh: tuple[int, int]
    times_s: FloatArray

    @classmethod
    def from_paths(cls, path: UPath, image_paths: Sequence[UPath], size_wh: tuple[int, int]) -> Self:
        return cls(path, image_paths, size_wh, np.arange(len(image_paths)) * _FRAME_INTERVAL_S)

    @property
    def frame_count(self) -> int:
        return len(self.image_paths)

    def slice_frames(self, frame_slice: slice) -> Self:
        """Return a subsequence that keeps its frame times."""
        return replace(self, image_paths=self.image_paths[frame_slice], times_s=self.times_s[frame_slice])

    def read_creation_date(self) -> date | None:
        return find_date(str(read_image_header(self.image_paths[0]).exif.get(ExifTags.Base.DateTimeOriginal)))

    def get_frame_reference(self, frame_index: int) -> FrameReference:
        return FrameReference(self.image_paths[frame_index], None, None)

    def read_frames(self, frame_indices: Sequence[int]) -> Iterator[tuple[int, RgbImage]]:
        return ((index, read_image(self.image_paths[index])) for index in frame_indices)


def read_photo(path: UPath) -> Photo | None:
    """Read the pose from EXIF and XMP. Return None without a GPS position. Raises `InvalidFileError`."""
    header = read_image_header(path)
    gps = header.gps
    exif = header.exif
    lon = _parse_gps_degrees(gps.get(ExifTags.GPS.GPSLongitude), gps.get(ExifTags.GPS.GPSLongitudeRef))
    lat = _parse_gps_degrees(gps.get(ExifTags.GPS.GPSLatitude), gps.get(ExifTags.GPS.GPSLatitudeRef))
    if not (abs(lon) <= 180 and abs(lat) <= 90 and (lon or lat)):
        return None
    height_m, yaw_deg, pitch_deg = parse_xmp_pose(header.xmp)
    yaw_deg += _YAW_OFFSET_DEG_BY_ORIENTATION.get(exif.get(ExifTags.Base.Orientation, 1), 0)
    focal_mm = exif.get(ExifTags.Base.FocalLengthIn35mmFilm)
    focal_mm = float(focal_mm) if isinstance(focal_mm, int) and 5 <= focal_mm <= 2000 else math.nan
    if abs(max(header.size_wh) / min(header.size_wh) - 1.5) > 0.02:
        focal_mm *= _FOCAL_FACTOR_4_3
    camera_id = f"{exif.get(ExifTags.Base.Model)} {exif.get(ExifTags.Base.BodySerialNumber)}"
    capture_time = str(exif.get(ExifTags.Base.DateTimeOriginal, ""))
    return Photo(path, header.size_wh, camera_id, capture_time, (lon, lat, height_m, yaw_deg, pitch_deg, focal_mm))


def parse_capture_times(photos: Sequence[Photo]) -> FloatArray:
    """Return the EXIF times in seconds, or evenly spaced times if any photo lacks a valid one."""
    try:
        times = [
            datetime.strptime(photo.capture_time[:19], "%Y:%m:%d %H:%M:%S").replace(tzinfo=UTC) for photo in photos
        ]
    except ValueError:
        return np.arange(len(photos)) * _FRAME_INTERVAL_S
    return np.array([time.timestamp() for time in times])


def _parse_gps_degrees(dms: Any, hemisphere: object) -> float:
    """Convert degrees, minutes and seconds to signed degrees. Return NaN if they or the hemisphere are missing."""
    sign = {"N": 1, "E": 1, "S": -1, "W": -1}.get(str(hemisphere)[:1].upper(), math.nan)
    try:
        return sign * sum(float(part) / 60**power for power, part in enumerate(dms))
    except (TypeError, ValueError):
        return math.nan
