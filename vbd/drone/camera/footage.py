"""Videos and photo sequences, paired with their telemetry."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import lru_cache
from hashlib import sha256
from itertools import compress
from typing import Generic

import numpy as np
from typing_extensions import TypeVar
from upath import UPath

from vbd.drone.camera.distortion import Lens
from vbd.drone.camera.pinhole import Cameras
from vbd.drone.media.date_parsing import find_date
from vbd.drone.media.frame_source import FrameSource
from vbd.drone.media.photos import ImageSequence, Photo, parse_capture_times
from vbd.drone.media.video import Video, open_video, read_creation_timestamp
from vbd.drone.telemetry.flight_log import FlightLog, Telemetry
from vbd.drone.telemetry.reader import LOG_SUFFIXES, read_flight_log
from vbd.errors import InputError, InvalidFileError, Skipped
from vbd.geo.gps_outliers import find_outliers

Source_co = TypeVar("Source_co", bound=FrameSource, covariant=True, default=Video)
_LOG_PREFIX_BYTES = 1 << 14
_FIRST_PLAUSIBLE_YEAR = 2010
"""A camera whose clock was never set records 1970, 1980 or 2000."""
_GPS_OUTLIER_REASON = (
    "its GPS fix is too far from those of the photos taken before and after it, so it was not searched; "
    "correct the fix or remove the photo"
)


@dataclass(frozen=True)
class Footage(Generic[Source_co]):
    """Frames with `telemetry` on their clock. `gsd_m` is the user's value, used where the log has no height.

    Without a type argument, `source` is a `Video`.
    """

    source: Source_co
    telemetry: Telemetry | None = None
    log_path: UPath | None = None
    gsd_m: float | None = None
    lens: Lens | None = None

    def build_cameras(self) -> Cameras:
        """Return one camera per frame."""
        return Cameras.from_telemetry(self.telemetry, self.source.times_s, self.source.size_wh, self.gsd_m, self.lens)

    def read_recording_date(self) -> date | None:
        """Return the date in the flight log, or else in the metadata of `source`, or None without a plausible one."""
        day = None
        with suppress(InvalidFileError):
            if self.log_path and self.log_path != self.source.path:
                with self.log_path.open("rb") as file:
                    day = find_date(file.read(_LOG_PREFIX_BYTES).decode("latin-1"))
            day = day or self.source.read_creation_date()
        return day if day and day.year >= _FIRST_PLAUSIBLE_YEAR else None


@dataclass(frozen=True)
class Overrides:
    """User settings that replace or supplement the flight logs."""

    log_path: UPath | None = None
    log_start_s: float | None = None
    gsd_m: float | None = None
    pitch_deg: float | None = None
    focal_mm: float | None = None
    lens: Lens | None = None


def load_footage(
    paths: Sequence[UPath], overrides: Overrides, *, is_log_expected: bool = False
) -> tuple[list[Footage], list[Skipped]]:
    """Open videos and align each with its flight log. Return the footage and the problems found.

    An invalid video is omitted, and a video with an invalid log is kept without telemetry. Both are reported. With
    `is_log_expected`, a video without any log is also reported, unless that is intended: `overrides.gsd_m` is set, and
    no video in its directory has a log.

    Raises `InputError` if an override that applies to one video is given with several.
    """
    if overrides.log_start_s is not None and len(paths) > 1:
        raise InputError("--log-start applies to a single video; give one video at a time")
    footage: dict[UPath, Footage] = {}
    skipped = []
    paths_without_log = []
    videos_by_log: defaultdict[object, list[tuple[Video, UPath, FlightLog]]] = defaultdict(list)
    read_cached_log = lru_cache(1)(read_flight_log)
    logs_by_directory = {directory: _group_logs_by_stem(directory) for directory in {path.parent for path in paths}}
    for path in sorted(paths, key=lambda path: (path.name.lower(), str(path))):
        try:
            video = open_video(path)
            footage[path] = Footage(video, gsd_m=overrides.gsd_m, lens=scale_lens(video, overrides.lens))
        except InvalidFileError as error:
            skipped.append(error.skipped)
            continue
        if video.is_truncated:
            skipped.append(Skipped(str(path), f"is truncated; only its first {video.frame_count} frames were used"))
        failures = []
        candidate_paths = (
            [overrides.log_path] if overrides.log_path else [*logs_by_directory[path.parent][path.stem.lower()], path]
        )
        for log_path in candidate_paths:
            try:
                log = read_cached_log(log_path)
            except InvalidFileError as error:
                failures.append(error.skipped)
                continue
            if not log:
                continue
            if overrides.log_path and log.recordings_s is None and len(paths) > 1:
                raise InputError(
                    f"--log {overrides.log_path} is the track of a single video, but {len(paths)} videos were given; "
                    "put each log beside its video under the same name, and omit --log"
                )
            # Copies of one CSV log, named after each video, are aligned together.
            log_key = sha256(log.telemetry.lon.tobytes()).digest() if log.recordings_s else path
            videos_by_log[log_key].append((video, log_path, log))
            break
        else:
            skipped += failures
            if not failures:
                paths_without_log.append(path)

    if is_log_expected:
        logged_directories = {video.path.parent for group in videos_by_log.values() for video, _, _ in group}
        skipped += [
            _describe_missing_log(path, overrides.gsd_m)
            for path in paths_without_log
            if overrides.gsd_m is None or path.parent in logged_directories
        ]

    for group in videos_by_log.values():
        videos, log_paths, logs = zip(*group, strict=True)
        try:
            starts_s = _find_start_times(logs[0], videos) if overrides.log_start_s is None else [overrides.log_start_s]
        except ValueError as error:
            skipped += [Skipped(str(log_path), str(error)) for log_path in dict.fromkeys(log_paths)]
            continue
        for video, log_path, start_s in zip(videos, log_paths, starts_s, strict=True):
            telemetry = apply_overrides(logs[0].align_telemetry(start_s), overrides)
            footage[video.path] = replace(footage[video.path], telemetry=telemetry, log_path=log_path)
    return [footage[path] for path in paths if path in footage], skipped


def scale_lens(video: FrameSource, lens: Lens | None) -> Lens | None:
    """Return `lens` at the video's resolution. Raises `InvalidFileError` if their aspect ratios differ."""
    try:
        return lens and lens.scale_to_size(video.size_wh)
    except ValueError as error:
        raise InvalidFileError(video.path, f"{error}; calibrate in the mode that you fly in") from error


def apply_overrides(telemetry: Telemetry, overrides: Overrides) -> Telemetry:
    """Replace the logged pitch and focal length with those that `overrides` sets."""
    values = {"pitch_deg": overrides.pitch_deg, "focal_mm": overrides.focal_mm}
    columns = {name: np.full(len(telemetry), value) for name, value in values.items() if value is not None}
    return replace(telemetry, **columns)


def build_photo_footage(
    photos: Sequence[Photo], overrides: Overrides
) -> tuple[list[Footage[ImageSequence]], list[Skipped]]:
    """Return one `Footage` per directory, camera and image size, in capture order. GPS outliers are skipped."""
    groups = defaultdict(list)
    for photo in sorted(photos, key=lambda photo: (photo.capture_time, photo.path.name)):
        groups[photo.path.parent, photo.camera_id, photo.size_wh].append(photo)
    footage = []
    skipped = []
    for (directory, _, size_wh), group in groups.items():
        lon, lat = np.array([photo.telemetry_row[:2] for photo in group]).T
        is_outlier = find_outliers(parse_capture_times(group), lon, lat)
        skipped += [Skipped(str(photo.path), _GPS_OUTLIER_REASON) for photo in compress(group, is_outlier)]
        inliers = list(compress(group, ~is_outlier))
        if not inliers:
            continue
        sequence = ImageSequence.from_paths(directory, [photo.path for photo in inliers], size_wh)
        columns = np.array([photo.telemetry_row for photo in inliers]).T
        telemetry = apply_overrides(Telemetry(sequence.times_s, *columns), overrides)
        try:
            lens = scale_lens(sequence, overrides.lens)
            footage.append(Footage(sequence, telemetry, None, overrides.gsd_m, lens))
        except InvalidFileError as error:
            skipped.append(error.skipped)
    return footage, skipped


def _find_start_times(log: FlightLog, videos: Sequence[Video]) -> list[float]:
    """Return the start of each video on the log's clock. Raises `ValueError` if it is unknown or ambiguous."""
    if log.start_timestamp_s is None:
        return log.find_start_times([video.duration_s for video in videos])
    return [log.convert_timestamp(read_creation_timestamp(video.path)) for video in videos]


def _describe_missing_log(path: UPath, gsd_m: float | None) -> Skipped:
    alternative = "give --gsd METRES if it has none" if gsd_m is None else "scan it separately if it has none"
    return Skipped(
        str(path),
        "has no flight log, so its sites have no position; "
        f"copy its {' or '.join(LOG_SUFFIXES)} file beside it, or {alternative}",
    )


def _group_logs_by_stem(directory: UPath) -> defaultdict[str, list[UPath]]:
    logs_by_stem = defaultdict(list)
    files = sorted(directory.iterdir()) if directory.is_dir() else []
    for suffix in LOG_SUFFIXES:
        for file in files:
            if file.suffix.lower() == suffix:
                logs_by_stem[file.stem.lower()].append(file)
    return logs_by_stem
