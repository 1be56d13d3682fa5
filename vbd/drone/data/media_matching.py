"""Matching annotation sets to the images and videos that they describe."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, takewhile
from pathlib import PureWindowsPath
from unicodedata import normalize

from upath import UPath

from vbd.drone.annotations.structures import AnnotationSet
from vbd.drone.camera.footage import Overrides
from vbd.drone.media.images import IMAGE_SUFFIXES
from vbd.drone.media.video import VIDEO_SUFFIXES
from vbd.errors import InvalidFileError, Skipped

_MAX_ASPECT_LOG_RATIO = 0.1
"""Labels whose aspect ratios differ by more were not drawn on the same image."""


def match_annotations_to_media(
    annotation_sets: Sequence[AnnotationSet], media_paths: Sequence[UPath]
) -> tuple[list[tuple[AnnotationSet, UPath]], list[Skipped]]:
    """Pair annotations with media files by name, and return the pairs and the skipped files.

    An image is opened only if its size is needed: for YOLO's normalized coordinates, or to merge two label files.
    """
    paths_by_stem = defaultdict(list)
    for path in media_paths:
        paths_by_stem[_normalize_name(path.stem)].append(path)
    pairs = []
    skipped = []
    for annotations in _group_frames_into_videos(annotation_sets, paths_by_stem):
        try:
            path = _find_media_file(annotations, paths_by_stem)
            pairs.append(
                (annotations.resize(_read_image_size(path)) if annotations.is_normalized else annotations, path)
            )
        except InvalidFileError as error:
            skipped.append(error.skipped)
    merged_pairs, duplicates = _merge_pairs(pairs)
    return merged_pairs, skipped + duplicates


def match_nearest_annotations(
    annotation_sets: Sequence[AnnotationSet], video_paths: Sequence[UPath]
) -> tuple[list[tuple[AnnotationSet, UPath]], list[Skipped]]:
    """Pair each video with the annotations of its name that are nearest in the directory tree.

    `annotation_sets` may also describe other videos. Drones reuse file names, so a name alone is ambiguous.
    """
    sets_by_file = defaultdict(list)
    for annotations in annotation_sets:
        sets_by_file[annotations.file].append(annotations)
    candidates_by_path = defaultdict(list)
    for file_sets in sets_by_file.values():
        for annotations, path in match_annotations_to_media(file_sets, video_paths)[0]:
            candidates_by_path[path].append((count_common_prefix(path.parts, annotations.file.parts), annotations))
    pairs = []
    skipped = []
    for path, candidates in candidates_by_path.items():
        max_depth = max(depth for depth, _ in candidates)
        nearest = [annotations for depth, annotations in candidates if depth == max_depth]
        conflicts = [
            (first.file, second.file)
            for first, second in combinations(nearest, 2)
            if first.classes & second.classes and first.file.parent != second.file.parent
        ]
        if conflicts:
            first_file, second_file = conflicts[0]
            reason = f"could be labelled by {first_file} or by {second_file}; give only its own"
            skipped.append(Skipped(str(path), reason))
        else:
            pairs += [(annotations, path) for annotations in nearest]
    merged_pairs, duplicates = _merge_pairs(pairs)
    return merged_pairs, skipped + duplicates


def _merge_pairs(
    pairs: Sequence[tuple[AnnotationSet, UPath]],
) -> tuple[list[tuple[AnnotationSet, UPath]], list[Skipped]]:
    """Merge the files that label the same frames of one image or video into one sample.

    Each class is taken from the first file that has boxes of it. A later file with boxes of that class is listed.
    """
    groups: defaultdict[tuple[UPath, object], list[AnnotationSet]] = defaultdict(list)
    for annotations, path in pairs:
        groups[path, annotations.frame_indices].append(annotations)
    merged_pairs: list[tuple[AnnotationSet, UPath]] = []
    skipped: list[Skipped] = []
    for (path, _), remaining in groups.items():
        try:
            remaining = _fill_image_sizes(remaining, path) if len(remaining) > 1 else remaining
        except InvalidFileError as error:
            skipped.append(error.skipped)
            continue
        while remaining:
            compatible = [annotations for annotations in remaining if _has_same_aspect_ratio(annotations, remaining[0])]
            remaining = [
                annotations for annotations in remaining if not _has_same_aspect_ratio(annotations, remaining[0])
            ]
            merged, duplicates = _merge_annotation_sets(compatible, path)
            merged_pairs.append((merged, path))
            skipped += duplicates
    return merged_pairs, skipped


def _read_image_size(path: UPath) -> tuple[int, int]:
    from vbd.drone.camera.labeled_images import open_labeled_image  # It loads GDAL, which `vbd inspect` seldom needs.

    return open_labeled_image(path, Overrides()).size_wh


def _fill_image_sizes(annotation_sets: Sequence[AnnotationSet], path: UPath) -> list[AnnotationSet]:
    return [
        annotations
        if annotations.size_wh or annotations.frame_indices is not None
        else annotations.resize(_read_image_size(path))
        for annotations in annotation_sets
    ]


def _has_same_aspect_ratio(first: AnnotationSet, second: AnnotationSet) -> bool:
    if first.size_wh is None or second.size_wh is None:
        return first.size_wh == second.size_wh
    cross_products = first.size_wh[0] * second.size_wh[1], first.size_wh[1] * second.size_wh[0]
    return abs(math.log(cross_products[0]) - math.log(cross_products[1])) <= _MAX_ASPECT_LOG_RATIO


def _merge_annotation_sets(
    annotation_sets: Sequence[AnnotationSet], path: UPath
) -> tuple[AnnotationSet, list[Skipped]]:
    merged = annotation_sets[0]
    files_by_label = {box.label: merged.file for box in merged.boxes}
    skipped = []
    for annotations in annotation_sets[1:]:
        labels = {box.label for box in annotations.boxes}
        for label in sorted(labels & files_by_label.keys()):
            reason = f"its {label!r} boxes on {path.name} are not used: {files_by_label[label]} also has some"
            skipped.append(Skipped(str(annotations.file), f"{reason}; remove one of the two files"))
        track_offset = 1 + max((box.track_id or 0 for box in merged.boxes), default=0)
        added_boxes = tuple(
            box if box.track_id is None else box._replace(track_id=box.track_id + track_offset)
            for box in (annotations.resize(merged.size_wh) if merged.size_wh else annotations).boxes
            if box.label not in files_by_label
        )
        files_by_label = dict.fromkeys(labels, annotations.file) | files_by_label
        merged = replace(
            merged,
            classes=merged.classes | annotations.classes,
            boxes=merged.boxes + added_boxes,
            dropped_count=merged.dropped_count + annotations.dropped_count,
        )
    return merged, skipped


def _group_frames_into_videos(
    annotation_sets: Sequence[AnnotationSet], paths_by_stem: dict[str, list[UPath]]
) -> Iterator[AnnotationSet]:
    """A video task exported as "CVAT for images" names frames that were never saved as files."""
    sets_by_file = defaultdict(list)
    for annotations in annotation_sets:
        sets_by_file[annotations.file].append(annotations)
    for group in sets_by_file.values():
        name_matches = [
            re.fullmatch(r"frame_(\d{1,7})(\.png)?", annotations.media_name.lower()) for annotations in group
        ]
        frames = [int(match[1]) for match in name_matches if match]
        if len(frames) < len(group) or f"frame_{frames[0]:06}" in paths_by_stem or group[0].has_own_file:
            yield from group
        else:
            boxes = tuple(
                box._replace(frame=frame)
                for frame, frame_annotations in zip(frames, group, strict=True)
                for box in frame_annotations.boxes
            )
            dropped_count = sum(annotations.dropped_count for annotations in group)
            yield replace(
                group[0],
                media_name=group[0].file.stem,
                boxes=boxes,
                dropped_count=dropped_count,
                frame_indices=tuple(sorted(frames)),
            )


def _find_media_file(annotations: AnnotationSet, paths_by_stem: dict[str, list[UPath]]) -> UPath:
    """Return the media file with the annotations' name that is nearest to them in the directory tree."""
    media_path = PureWindowsPath(annotations.media_name)
    stems = [media_path.stem, media_path.name]
    if annotations.has_own_file:
        # An image and its label file are often renamed together, while the name inside the file stays the same.
        stems.insert(0, annotations.file.stem)
    suffixes = IMAGE_SUFFIXES if annotations.frame_indices is None else VIDEO_SUFFIXES

    def compute_proximity(path: UPath) -> tuple[int, int, bool, bool]:
        parts = [_normalize_name(part) for part in path.parts]
        return (
            count_common_prefix(path.parts, annotations.file.parts),
            count_common_prefix(parts[::-1], [_normalize_name(part) for part in media_path.parts[::-1]]),
            _normalize_name(annotations.subset) in parts[-4:],
            path.parent == annotations.file.parent,
        )

    for stem in stems:
        candidates = sorted(
            (path for path in paths_by_stem.get(_normalize_name(stem), []) if path.suffix.lower() in suffixes),
            key=compute_proximity,
        )
        if len(candidates) > 1 and compute_proximity(candidates[-1]) == compute_proximity(candidates[-2]):
            raise InvalidFileError(
                annotations.file, f"{annotations.media_name} could be {candidates[-1]} or {candidates[-2]}; rename one"
            )
        if candidates:
            return candidates[-1]
    raise InvalidFileError(
        annotations.file,
        f"{annotations.media_name} was not found; put it in the input directory, beside its labels",
    )


def count_common_prefix(first_parts: Sequence[str], second_parts: Sequence[str]) -> int:
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(first_parts, second_parts, strict=False))))


def _normalize_name(name: str) -> str:
    return normalize("NFC", name).casefold()
