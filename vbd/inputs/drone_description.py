"""The output of `vbd inspect` for videos, images, flight logs, lenses and labels."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from upath import UPath

from vbd.drone.annotations import yolo
from vbd.drone.annotations.reader import LABEL_FORMATS, LABEL_SUFFIXES, read_all_annotations
from vbd.drone.annotations.structures import AnnotationSet
from vbd.drone.annotations.vector_names import VECTOR_SUFFIXES
from vbd.drone.boxes import ATTRIBUTE_NAMES
from vbd.drone.camera.distortion import Lens
from vbd.drone.camera.footage import Footage, Overrides, load_footage
from vbd.drone.data.media_matching import match_annotations_to_media
from vbd.drone.media.images import IMAGE_SUFFIXES
from vbd.drone.media.video import VIDEO_SUFFIXES
from vbd.drone.telemetry.flight_log import Telemetry
from vbd.drone.telemetry.reader import read_flight_log
from vbd.errors import InvalidFileError, Skipped, build_no_input_error
from vbd.inputs.kinds import InputKind, detect_file_kind
from vbd.inputs.label_files import MEDIA_SUFFIXES, find_label_files, list_label_inputs, list_nearby_files
from vbd.io.paths import list_files

_SAMPLE_BOX_COUNT = 50


def describe_input(path: UPath, kind: InputKind) -> dict[str, Any]:
    """Describe a file or a directory of the detected `kind`."""
    if kind == "labels":
        return _describe_labels(path)
    if kind == "lens":
        return {"kind": "lens", **Lens.from_file(path).model_dump(mode="json")}
    if kind == "flight_log":
        log = read_flight_log(path)
        if log is None:
            raise InvalidFileError(path, "holds no flight log")
        return {"kind": "flight_log", **_describe_telemetry(log.telemetry), "recordings_s": log.recordings_s}
    if kind == "video":
        return _describe_videos(path) if path.is_dir() else _describe_video(path)
    if not path.is_dir():
        return _describe_image(path)
    try:
        sources, skipped = _read_vector_labels(path)
    except InvalidFileError as error:  # Such as the zones of a scan.
        description = _describe_images(path)
        return description | {"notes": [*description["notes"], f"not usable as labels: {error}"]}
    if not sources:
        return _describe_images(path)
    return _summarize_labels([annotations for annotations, _ in sources], sources, skipped)


def _read_vector_labels(directory: UPath) -> tuple[list[tuple[AnnotationSet, str]], list[Skipped]]:
    """Return the boxes that vector layers give each orthophoto file, as a training reads them."""
    files = find_label_files([str(directory)])
    if not files.layers:
        return [], []
    from vbd.drone.data.orthophoto_windows import convert_to_file_pixels
    from vbd.inputs.labeled_samples import load_labeled_samples

    samples, skipped = load_labeled_samples(files, Overrides(), 1, {}, {}, None)
    sources = []
    for sample in samples:
        if sample.orthophoto and sample.annotations.format == "vector":
            boxes = sample.annotations.boxes
            file_indices, xyxy = convert_to_file_pixels(sample.orthophoto, np.array([box.xyxy for box in boxes]))
            for file_index, file in enumerate(sample.media_files):
                box_indices = np.flatnonzero(file_indices == file_index)
                file_boxes = tuple(boxes[index]._replace(xyxy=tuple(xyxy[index].tolist())) for index in box_indices)
                dropped_count = 0 if file_index else sample.annotations.dropped_count
                annotations = replace(sample.annotations, boxes=file_boxes, dropped_count=dropped_count)
                sources.append((annotations, str(file).removeprefix(f"{directory}/")))
    return sources, skipped


def _describe_image(path: UPath) -> dict[str, Any]:
    from vbd.drone.media.image_files import open_image_file
    from vbd.drone.media.photos import Photo

    image = open_image_file(path)
    size = {"width": image.size_wh[0], "height": image.size_wh[1]}
    if isinstance(image, Photo):
        first_fix = _describe_telemetry(Telemetry(*np.array([[0, *image.telemetry_row]]).T))["first"]
        return {"kind": "photo", **size, **{name: value for name, value in first_fix.items() if name != "time_s"}}
    if not image.crs:
        return {"kind": "picture", **size}
    corners = image.pixels_to_lonlat(np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * image.size_wh).round(7)
    bounds = [*corners.min(axis=0).tolist(), *corners.max(axis=0).tolist()]
    hectares = round(image.measure_valid_hectares(), 4)
    return {"kind": "orthophoto", **size, "gsd_m": round(max(image.pixel_m), 4), "bounds": bounds, "hectares": hectares}


def _describe_images(directory: UPath) -> dict[str, Any]:
    """Single bands, such as those of a multispectral photo or an elevation model, are not counted as images."""
    images: list[UPath] = []
    bands: list[UPath] = []
    skipped = []
    for file in list_files(directory, IMAGE_SUFFIXES):
        try:
            (bands if detect_file_kind(file) == "band" else images).append(file)
        except InvalidFileError as error:
            skipped.append(error.skipped)
    for file in images or bands:
        try:
            first_image = {"file": str(file), **_describe_image(file)}
        except InvalidFileError as error:
            skipped.append(error.skipped)
            continue
        return {
            "kind": "pictures",
            "count": len(images),
            "first": first_image,
            "notes": [f"{len(bands)} rasters are not color images, such as {bands[0].name}"] if bands else [],
            "skipped": _describe_skipped(skipped),
        }
    raise build_no_input_error(f"image in {directory}", skipped)


def _describe_videos(directory: UPath) -> dict[str, Any]:
    videos = list_files(directory, VIDEO_SUFFIXES)
    footages, skipped = load_footage(videos, Overrides())
    descriptions = {str(footage.source.path): _describe_footage(footage) for footage in footages}
    return {"kind": "videos", "videos": descriptions, "skipped": _describe_skipped(skipped)}


def _describe_video(path: UPath) -> dict[str, Any]:
    footages, skipped = load_footage([path], Overrides())
    if not footages:
        raise build_no_input_error("video", skipped)
    return {"kind": "video", **_describe_footage(footages[0]), "skipped": _describe_skipped(skipped)}


def _describe_footage(footage: Footage) -> dict[str, Any]:
    video = footage.source
    flight_log = None
    if footage.telemetry:
        flight_log = {"file": str(footage.log_path), **_describe_telemetry(footage.telemetry)}
    return {
        "frames": video.frame_count,
        "width": video.size_wh[0],
        "height": video.size_wh[1],
        "fps": round(video.fps, 3),
        "seconds": round(video.duration_s, 2),
        "keyframes": len(video.keyframes),
        "flight_log": flight_log,
    }


def _describe_skipped(skipped: Sequence[Skipped]) -> list[dict[str, str]]:
    return [{"input": entry.input, "reason": entry.reason} for entry in skipped]


def _describe_telemetry(telemetry: Telemetry) -> dict[str, Any]:
    first_fix = {
        "time_s": telemetry.time_s[0],
        "lon": telemetry.lon[0],
        "lat": telemetry.lat[0],
        "height_above_takeoff_m": telemetry.height_above_takeoff_m[0],
        "yaw_deg": telemetry.yaw_deg[0],
        "pitch_deg": telemetry.pitch_deg[0],
        "focal_mm": telemetry.focal_mm[0],
    }
    rounded_fix = {key: None if math.isnan(value) else round(float(value), 8) for key, value in first_fix.items()}
    return {
        "fixes": len(telemetry),
        "seconds": round(float(telemetry.time_s[-1] - telemetry.time_s[0]), 2),
        "first": rounded_fix,
        "bounds": [float(bound(column)) for bound in (min, max) for column in (telemetry.lon, telemetry.lat)],
    }


def _describe_labels(path: UPath) -> dict[str, Any]:
    """A label file is described alone, unless it is YOLO's, whose pixel coordinates depend on the image."""
    path = path.parent if yolo.is_dataset_config(path) else path
    is_single_file = path.is_file() and path.suffix.lower() != ".zip"
    files, skipped = list_label_inputs([path])
    annotation_sets, unreadable = read_all_annotations(
        [file for file in files if file.suffix.lower() in LABEL_SUFFIXES]
    )
    skipped += unreadable
    if not annotation_sets:
        raise build_no_input_error(f"{LABEL_FORMATS} labels in {path}", skipped)
    if path.is_dir() or (is_single_file and annotation_sets[0].is_normalized):
        files += list_nearby_files(path)
    media = [file for file in files if file.suffix.lower() in MEDIA_SUFFIXES]
    pairs, unmatched = match_annotations_to_media(annotation_sets, media) if media else ([], [])
    skipped += unmatched
    directory_prefix = f"{path if path.is_dir() else path.parent}/"
    sources = [(annotations, str(file).removeprefix(directory_prefix)) for annotations, file in pairs]
    if path.is_dir() and any(file.suffix.lower() in VECTOR_SUFFIXES for file in files):
        vector_sources, unused = _read_vector_labels(path)
        annotation_sets += [annotations for annotations, _ in vector_sources]
        sources += vector_sources
        skipped = list(dict.fromkeys(skipped + unused))
    return _summarize_labels(annotation_sets, sources, skipped)


def _summarize_labels(
    annotation_sets: Sequence[AnnotationSet], sources: Sequence[tuple[AnnotationSet, str]], skipped: Sequence[Skipped]
) -> dict[str, Any]:
    box_counts = Counter(box.label for annotations in annotation_sets for box in annotations.boxes)
    tracks = {
        (set_index, box.label, box.track_id)
        for set_index, annotations in enumerate(annotation_sets)
        for box in annotations.boxes
        if box.track_id is not None
    }
    attribute_counts = {name: _count_attribute_values(annotation_sets, name) for name in sorted(box_counts)}
    return {
        "kind": "labels",
        "images": sum(annotations.frame_indices is None for annotations in annotation_sets),
        "videos": sum(annotations.frame_indices is not None for annotations in annotation_sets),
        "boxes": box_counts.total(),
        "tracks": len({(set_index, track_id) for set_index, _, track_id in tracks}),
        "classes": dict(sorted(box_counts.items())),
        "objects": dict(sorted(Counter(label for _, label, _ in tracks).items())),
        "states": {name: counts for name, counts in attribute_counts.items() if counts},
        "dropped": sum(annotations.dropped_count for annotations in annotation_sets),
        "sample": _sample_boxes(sources or [(annotations, annotations.media_name) for annotations in annotation_sets]),
        "skipped": _describe_skipped(skipped),
    }


def _sample_boxes(sources: Sequence[tuple[AnnotationSet, str]]) -> list[dict[str, Any]]:
    """Return the first boxes. `xyxy` is None for YOLO labels without their image."""
    boxes = (
        {
            "source": source,
            "frame": box.frame,
            "label": box.label,
            "xyxy": None if annotations.is_normalized else [round(value, 2) for value in box.xyxy],
        }
        for annotations, source in sources
        for box in annotations.boxes
    )
    return list(islice(boxes, _SAMPLE_BOX_COUNT))


def _count_attribute_values(annotation_sets: Sequence[AnnotationSet], class_name: str) -> dict[str, dict[str, int]]:
    """Count the true and false values of each attribute that is labeled on the boxes of `class_name`."""
    counts = Counter(
        pair
        for annotations in annotation_sets
        for box in annotations.boxes
        if box.label == class_name
        for pair in zip(ATTRIBUTE_NAMES, box.attributes, strict=True)
    )
    counts_by_attribute = {name: {"yes": counts[name, True], "no": counts[name, False]} for name in ATTRIBUTE_NAMES}
    return {name: value_counts for name, value_counts in counts_by_attribute.items() if any(value_counts.values())}
