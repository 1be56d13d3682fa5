"""Export tubes as CVAT annotations for manual correction, in descending order of uncertainty."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from upath import UPath

from vbd.drone.annotations.cvat_export import build_images_xml, build_video_xml
from vbd.drone.annotations.structures import BoxAnnotation
from vbd.drone.detection.model_card import LinkerName
from vbd.drone.geolocation.survey import GeolocatedTube, Survey
from vbd.drone.media.video import Video
from vbd.io.file_names import decode_file_name
from vbd.io.hashing import compute_cache_key
from vbd.io.tables import rows_to_csv

_KEYFRAME_INTERVAL_S = 0.4
"""An annotation tool interpolates linearly between keyframes, and each keyframe is one more box to correct."""


@dataclass(frozen=True)
class TrackAnnotation:
    """The boxes of one tube. `uncertainty` is in [0, 1], and each box's `track_id` is the track's rank by it."""

    geolocated_tube: GeolocatedTube
    uncertainty: float
    boxes: list[BoxAnnotation]


@dataclass(frozen=True)
class InputTracks:
    """The tracks of one video, photo directory or orthophoto. `name` is unique among the inputs."""

    name: str
    surveys: Sequence[Survey]
    tracks: Sequence[TrackAnnotation]

    @property
    def video(self) -> Video | None:
        return self.surveys[0].video

    def to_cvat_xml(self, classes: Sequence[str]) -> bytes:
        if video := self.video:
            name = decode_file_name(video.path.name)
            track_boxes = [track.boxes for track in self.tracks]
            return build_video_xml(name, video.size_wh, video.frame_count, classes, track_boxes)
        boxes: defaultdict[str, list[BoxAnnotation]] = defaultdict(list)
        for track in self.tracks:
            for box in track.boxes:
                boxes[track.geolocated_tube.survey.footage.source.get_frame_reference(box.frame).path.name].append(box)
        sizes = {
            sequence.get_frame_reference(frame).path.name: sequence.size_wh
            for sequence in (survey.footage.source for survey in self.surveys)
            for frame in range(sequence.frame_count)
        }
        images = {decode_file_name(name): (sizes[name], boxes[name]) for name in [*boxes, *sizes]}
        return build_images_xml(self.name, classes, images)


def build_track_annotations(
    tubes: Sequence[GeolocatedTube], classes: Sequence[str], linker: LinkerName
) -> list[TrackAnnotation]:
    """Return one track per tube, in descending order of uncertainty.

    In a video, a track spans every frame in which its object is visible: a frame without the box would train the object
    as background.
    """
    surveys = dict.fromkeys(tube.survey for tube in tubes)
    dense_surveys = {
        survey: survey.interpolate_frames(np.arange(survey.sampled_frames.frame[0], survey.sampled_frames.frame[-1]))
        for survey in surveys
    }
    tracks = []
    for track_id, tube in enumerate(sorted(tubes, key=_compute_uncertainty, reverse=True)):
        class_name = classes[tube.tube.label]
        attributes = tuple(None if np.isnan(value) else value >= 0.5 for value in tube.attributes.tolist())
        if tube.survey.video is None:
            frame_boxes = _iter_detected_boxes(tube)
        else:
            frame_boxes = _iter_interpolated_boxes(tube, dense_surveys[tube.survey], linker)
        boxes = [
            BoxAnnotation(class_name, (x1, y1, x2, y2), frame, track_id, attributes, is_keyframe)
            for frame, (x1, y1, x2, y2), is_keyframe in frame_boxes
        ]
        tracks.append(TrackAnnotation(tube, _compute_uncertainty(tube), boxes))
    return tracks


def group_tracks_by_input(
    tubes_by_survey: Mapping[Survey, list[GeolocatedTube]], classes: Sequence[str], linker: LinkerName
) -> list[InputTracks]:
    """Return the tracks of each input. Names that collide, ignoring case, get a hash of the path as a suffix."""
    surveys_by_path: defaultdict[UPath, list[Survey]] = defaultdict(list)
    for survey in tubes_by_survey:
        surveys_by_path[survey.footage.source.path].append(survey)
    stems = {path: decode_file_name(path.stem) for path in surveys_by_path}
    stem_counts = Counter(stem.lower() for stem in stems.values())
    input_tracks = []
    for path, surveys in surveys_by_path.items():
        name = stems[path]
        if stem_counts[name.lower()] != 1:
            name = f"{name}-{compute_cache_key(str(path))[:6]}"
        tubes = [tube for survey in surveys for tube in tubes_by_survey[survey]]
        input_tracks.append(InputTracks(name, surveys, build_track_annotations(tubes, classes, linker)))
    return input_tracks


def format_uncertainty_csv(inputs: Sequence[InputTracks], site_id_by_tube: Mapping[GeolocatedTube, int]) -> bytes:
    """Return a CSV row per track, most uncertain first."""
    rows = []
    for input_tracks in inputs:
        file_name = f"{input_tracks.name}.xml"
        for index, track in enumerate(input_tracks.tracks):
            tube = track.geolocated_tube
            reference = tube.survey.footage.source.get_frame_reference(int(tube.survey.boxes.frame[tube.best_index]))
            track_id = None if reference.frame is None else index
            fields = site_id_by_tube[tube], track.boxes[0].label, decode_file_name(reference.path), reference.frame
            rows.append((round(track.uncertainty, 3), file_name, track_id, *fields))
    header = "doubt", "file", "track", "id", "label", "source", "frame"
    return rows_to_csv([header, *sorted(rows, key=lambda row: -row[0])])


def _compute_uncertainty(geolocated_tube: GeolocatedTube) -> float:
    return 1 - geolocated_tube.tube.score * geolocated_tube.tube.consistency


def _iter_detected_boxes(geolocated_tube: GeolocatedTube) -> Iterator[tuple[int, list[float], bool]]:
    boxes = geolocated_tube.survey.boxes[geolocated_tube.tube.indices]
    return ((frame, xyxy, True) for frame, xyxy in zip(boxes.frame.tolist(), boxes.xyxy.tolist(), strict=True))


def _iter_interpolated_boxes(
    geolocated_tube: GeolocatedTube, dense_survey: Survey, linker: LinkerName
) -> Iterator[tuple[int, list[float], bool]]:
    """Yield (frame, xyxy, is_keyframe) for each frame in which the object is visible."""
    video = dense_survey.footage.source
    intervals = dense_survey.get_visible_intervals(geolocated_tube.tube, linker)
    for sample_indices, xyxy in sorted(intervals, key=lambda interval: interval[0][0]):
        frames = dense_survey.sampled_frames.frame[sample_indices]
        unclipped_indices = np.flatnonzero(((xyxy > 0) & (xyxy < video.size_wh * 2)).all(axis=1))
        endpoints = np.array([0, len(frames) - 1, *unclipped_indices[:1], *unclipped_indices[-1:]])
        knots = np.union1d(endpoints, np.flatnonzero(np.isin(frames, geolocated_tube.survey.sampled_frames.frame)))
        _, first_in_period = np.unique(video.times_s[frames[knots]] // _KEYFRAME_INTERVAL_S, return_index=True)
        keyframe_indices = {*endpoints, *knots[first_in_period]}
        edges = np.column_stack([np.interp(frames, frames[knots], edge) for edge in xyxy[knots].T])
        for index, (frame, box) in enumerate(zip(frames.tolist(), edges.tolist(), strict=True)):
            yield frame, box, index in keyframe_indices
