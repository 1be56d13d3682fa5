"""The `.npz` files in `detections/`: the stored keys of a `Survey` and of an `EvaluationRecord`."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from upath import UPath

from vbd.drone.boxes import Boxes
from vbd.drone.camera.distortion import Lens
from vbd.drone.camera.footage import Footage
from vbd.drone.evaluation.evaluator import EvaluationRecord
from vbd.drone.evaluation.ground_truth import GroundTruth
from vbd.drone.evaluation.match_result import MatchResult
from vbd.drone.geolocation.survey import Survey
from vbd.drone.media.video import Video
from vbd.drone.odometry.frame_processing import SampledFrames
from vbd.drone.telemetry.flight_log import Telemetry
from vbd.errors import InvalidFileError, check_keys
from vbd.io.npz import read_arrays, write_arrays
from vbd.io.paths import resolve_path

_METADATA_KEY = "about"
_ARRAY_PREFIX = "arrays/"
_DecodedT = TypeVar("_DecodedT")


def _flatten_tree(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return the leaves of nested dictionaries, by their keys joined with "/"."""
    leaves = {}
    for key, value in tree.items():
        if isinstance(value, dict):
            leaves.update(_flatten_tree(value, f"{prefix}{key}/"))
        else:
            leaves[prefix + key] = value
    return leaves


def write_field_tree(file: UPath, tree: Mapping[str, Any]) -> None:
    """Store each array of `tree` under its key path, and the tree itself as JSON with null for each array."""

    def encode_array_as_null(value: object) -> None:
        if not isinstance(value, np.ndarray):
            raise TypeError(f"{file}: cannot store a value of type {type(value).__name__}")

    arrays = {key: value for key, value in _flatten_tree(tree, _ARRAY_PREFIX).items() if isinstance(value, np.ndarray)}
    arrays[_METADATA_KEY] = np.array(json.dumps(tree, default=encode_array_as_null))
    write_arrays(file, arrays)


@dataclass(frozen=True)
class ArraySection:
    """The subtree of a file under `prefix`. Reading a key removes it from `leaves`, which all sections share."""

    file: UPath
    leaves: dict[str, Any]
    prefix: str = ""

    def pop_value(self, key: str) -> Any:
        check_keys(self.file, self.leaves, required=[self.prefix + key], optional=self.leaves)
        return self.leaves.pop(self.prefix + key)

    def pop_array(self, key: str) -> NDArray[Any]:
        array = self.pop_value(key)
        if not isinstance(array, np.ndarray):
            raise InvalidFileError(self.file, f"does not match its format: missing array {self.prefix + key!r}")
        return array

    def get_section(self, key: str) -> "ArraySection":
        return ArraySection(self.file, self.leaves, f"{self.prefix}{key}/")

    def decode_optional(self, key: str, decode: Callable[["ArraySection"], _DecodedT]) -> _DecodedT | None:
        """Decode the subtree at `key`, or return None if it is null."""
        if self.prefix + key in self.leaves and self.leaves[self.prefix + key] is None:
            self.pop_value(key)
            return None
        return decode(self.get_section(key))


def read_field_tree(file: UPath, decode: Callable[[ArraySection], _DecodedT]) -> _DecodedT:
    """Decode a file of `write_field_tree`. Raises `InvalidFileError` for a missing key or one that is not read."""
    arrays = read_arrays(file)
    check_keys(file, arrays, required=[_METADATA_KEY], optional=arrays)
    leaves = _flatten_tree(dict(json.loads(str(arrays.pop(_METADATA_KEY)))))
    leaves.update({key.removeprefix(_ARRAY_PREFIX): array for key, array in arrays.items()})
    decoded = decode(ArraySection(file, leaves))
    check_keys(file, leaves, required=())
    return decoded


def encode_record(record: EvaluationRecord) -> dict[str, Any]:
    return {
        "source": record.source,
        "truth": _encode_ground_truth(record.ground_truth),
        "frame": None if record.frame_matches is None else _encode_matches(record.frame_matches),
        "mosaic": None if record.mosaic_matches is None else _encode_matches(record.mosaic_matches),
        "survey": None if record.survey is None else encode_survey(record.survey),
        "mosaic_frames": record.mosaic_frames,
        "stills": record.image_paths,
    }


def decode_record(section: ArraySection) -> EvaluationRecord:
    return EvaluationRecord(
        source=section.pop_value("source"),
        ground_truth=_decode_ground_truth(section.get_section("truth")),
        frame_matches=section.decode_optional("frame", _decode_matches),
        mosaic_matches=section.decode_optional("mosaic", _decode_matches),
        survey=section.decode_optional("survey", decode_survey),
        mosaic_frames=section.pop_value("mosaic_frames"),
        image_paths=section.pop_value("stills"),
    )


def _encode_ground_truth(ground_truth: GroundTruth) -> dict[str, Any]:
    return {
        "boxes": _encode_boxes(ground_truth.boxes),
        "track": ground_truth.track_ids,
        "frames": ground_truth.labeled_frames,
        "labelled": ground_truth.labeled_class_mask,
    }


def _decode_ground_truth(section: ArraySection) -> GroundTruth:
    return GroundTruth(
        boxes=_decode_boxes(section.get_section("boxes")),
        track_ids=section.pop_array("track"),
        labeled_frames=section.pop_array("frames"),
        labeled_class_mask=section.pop_array("labelled"),
    )


def _encode_matches(matches: MatchResult) -> dict[str, Any]:
    return {
        "found": _encode_boxes(matches.predictions),
        "truth": _encode_boxes(matches.ground_truth),
        "match": matches.match_indices,
        "found_in": matches.prediction_video_index,
        "truth_in": matches.ground_truth_video_index,
    }


def _decode_matches(section: ArraySection) -> MatchResult:
    return MatchResult(
        predictions=_decode_boxes(section.get_section("found")),
        ground_truth=_decode_boxes(section.get_section("truth")),
        match_indices=section.pop_array("match"),
        prediction_video_index=section.pop_array("found_in"),
        ground_truth_video_index=section.pop_array("truth_in"),
    )


def encode_survey(survey: Survey) -> dict[str, Any]:
    return {
        "views_needed": survey.min_view_count,
        "footage": _encode_footage(survey.get_video_footage()),
        "looks": _encode_sampled_frames(survey.sampled_frames),
        "boxes": _encode_boxes(survey.boxes),
    }


def decode_survey(section: ArraySection) -> Survey:
    section.pop_value("views_needed")  # Format 1 stores this class constant.
    return Survey(
        footage=_decode_footage(section.get_section("footage")),
        sampled_frames=_decode_sampled_frames(section.get_section("looks")),
        boxes=_decode_boxes(section.get_section("boxes")),
    )


def _encode_footage(footage: Footage) -> dict[str, Any]:
    return {
        "video": _encode_video(footage.source),
        "flight": None if footage.telemetry is None else _encode_telemetry(footage.telemetry),
        "log_path": None if footage.log_path is None else str(footage.log_path),
        "gsd_m": footage.gsd_m,
        "lens": None if footage.lens is None else _encode_lens(footage.lens),
    }


def _decode_footage(section: ArraySection) -> Footage:
    log_path = section.pop_value("log_path")
    return Footage(
        source=_decode_video(section.get_section("video")),
        telemetry=section.decode_optional("flight", _decode_telemetry),
        log_path=None if log_path is None else resolve_path(log_path),
        gsd_m=section.pop_value("gsd_m"),
        lens=section.decode_optional("lens", _decode_lens),
    )


def _encode_video(video: Video) -> dict[str, Any]:
    return {
        "path": str(video.path),
        "size_wh": video.size_wh,
        "quarter_turns": video.quarter_turns,
        "times_s": video.times_s,
        "keyframes": video.keyframes,
        "key_stamps": video.keyframe_dts,
        "reorder_depth": video.reorder_depth,
        "is_mp4": video.is_mp4,
        "cut_short": video.is_truncated,
    }


def _decode_video(section: ArraySection) -> Video:
    return Video(
        path=resolve_path(section.pop_value("path")),
        size_wh=tuple(section.pop_value("size_wh")),
        quarter_turns=section.pop_value("quarter_turns"),
        times_s=section.pop_array("times_s"),
        keyframes=section.pop_array("keyframes"),
        keyframe_dts=section.pop_array("key_stamps"),
        reorder_depth=section.pop_value("reorder_depth"),
        is_mp4=section.pop_value("is_mp4"),
        is_truncated=section.pop_value("cut_short"),
    )


def _encode_telemetry(telemetry: Telemetry) -> dict[str, Any]:
    return {
        "time_s": telemetry.time_s,
        "lon": telemetry.lon,
        "lat": telemetry.lat,
        "height_above_takeoff_m": telemetry.height_above_takeoff_m,
        "yaw_deg": telemetry.yaw_deg,
        "pitch_deg": telemetry.pitch_deg,
        "focal_mm": telemetry.focal_mm,
    }


def _decode_telemetry(section: ArraySection) -> Telemetry:
    return Telemetry(
        time_s=section.pop_array("time_s"),
        lon=section.pop_array("lon"),
        lat=section.pop_array("lat"),
        height_above_takeoff_m=section.pop_array("height_above_takeoff_m"),
        yaw_deg=section.pop_array("yaw_deg"),
        pitch_deg=section.pop_array("pitch_deg"),
        focal_mm=section.pop_array("focal_mm"),
    )


def _encode_lens(lens: Lens) -> dict[str, Any]:
    return {
        "image_size": lens.image_size_wh,
        "camera_matrix": lens.camera_matrix,
        "dist": lens.distortion_coefficients,
    }


def _decode_lens(section: ArraySection) -> Lens:
    return Lens(
        image_size_wh=section.pop_value("image_size"),
        camera_matrix=section.pop_value("camera_matrix"),
        distortion_coefficients=section.pop_value("dist"),
    )


def _encode_sampled_frames(sampled_frames: SampledFrames) -> dict[str, Any]:
    return {
        "frame": sampled_frames.frame,
        "sharpness": sampled_frames.sharpness,
        "turn": sampled_frames.rotation_scale,
        "shift": sampled_frames.translation,
        "phase_shift_px": sampled_frames.phase_shift_px,
    }


def _decode_sampled_frames(section: ArraySection) -> SampledFrames:
    return SampledFrames(
        frame=section.pop_array("frame"),
        sharpness=section.pop_array("sharpness"),
        rotation_scale=section.pop_array("turn"),
        translation=section.pop_array("shift"),
        phase_shift_px=section.pop_array("phase_shift_px"),
    )


def _encode_boxes(boxes: Boxes) -> dict[str, Any]:
    return {
        "xyxy": boxes.xyxy,
        "label": boxes.label,
        "score": boxes.score,
        "frame": boxes.frame,
        "states": boxes.attributes,
    }


def _decode_boxes(section: ArraySection) -> Boxes:
    return Boxes(
        xyxy=section.pop_array("xyxy"),
        label=section.pop_array("label"),
        score=section.pop_array("score"),
        frame=section.pop_array("frame"),
        attributes=section.pop_array("states"),
    )
