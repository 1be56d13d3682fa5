"""CVAT XML 1.1, for video and for images, from a job, a task or a project."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import zip_longest
from xml.etree.ElementTree import Element

from upath import UPath

from vbd.drone.annotations.attributes import AttributeValues, parse_attributes
from vbd.drone.annotations.structures import (
    EMPTY_XYXY,
    AnnotationSet,
    BoxAnnotation,
    Xyxy,
    compute_enclosing_box,
    compute_rotated_bounds,
    filter_valid_boxes,
    parse_number,
    parse_size,
)

BOX_EDGE_NAMES = ("xtl", "ytl", "xbr", "ybr")
_MAX_FRAME_COUNT = 10_000_000
_MAX_BOX_COUNT = 5_000_000
_MAX_TRACK_GAP_FRAMES = 100_000


def parse_annotations(root: Element, file: UPath) -> list[AnnotationSet]:
    """Return one set per image or video. Raises `ValueError` if tracks do not fit their task or exceed a limit."""
    declared_names = [label.text or "" for label in root.iterfind("meta/*/labels/label/name")]
    used_names = [element.get("label", "") for element in (*root.iterfind("track"), *root.iterfind("image/*"))]
    classes = frozenset(name.strip() for name in declared_names + used_names) - {""}
    if images := root.findall("image"):
        return [
            AnnotationSet(
                file,
                "cvat",
                image.attrib["name"],
                parse_size(image.get("width"), image.get("height")),
                classes,
                *filter_valid_boxes([_parse_shape(shape) for shape in image if shape.tag != "tag"]),
                subset=image.get("subset", ""),
            )
            for image in images
        ]
    return list(_parse_videos(root, file, classes))


def _parse_videos(root: Element, file: UPath, classes: frozenset[str]) -> Iterator[AnnotationSet]:
    tasks = root.findall("meta/project/tasks/task") or root.findall("meta/task") or root.findall("meta/job")
    tracks = list(enumerate(root.iterfind("track")))
    track_task_ids = {track.get("task_id") for _, track in tracks}
    if len(tasks) > 1 and not track_task_ids <= {task.findtext("id") for task in tasks}:
        raise ValueError("its tracks do not identify their video; export each task separately")
    if sum(_count_visible_frames(track) for _, track in tracks) > _MAX_BOX_COUNT:
        raise ValueError(f"its tracks span over the limit of {_MAX_BOX_COUNT:,} boxes; export each task separately")
    offsets_by_subset: Counter[str] = Counter()
    for task in tasks or [Element("task")]:
        step_match = re.search(r"step\s*=\s*(\d+)", task.findtext("frame_filter", ""))
        step = int(step_match[1]) if step_match else 1
        start = int(task.findtext("start_frame") or 0)
        frames = range(start, min(int(task.findtext("stop_frame") or _MAX_FRAME_COUNT), _MAX_FRAME_COUNT) + 1, step)
        task_tracks = [
            (track_id, track)
            for track_id, track in tracks
            if len(tasks) <= 1 or track.get("task_id") == task.findtext("id")
        ]
        subset = task.findtext("subset", "").strip()
        boxes = [
            box
            for track_id, track in task_tracks
            for box in _parse_track(track, track_id, offsets_by_subset[subset], step)
        ]
        invalid_box = next((box for box in boxes if box.frame not in frames), None)
        if invalid_box:
            raise ValueError(
                f"frame {invalid_box.frame} is not among the frames of its task ({start} to {frames.stop - 1}, "
                f"step {step}); export each task separately"
            )
        original_size = task.find("original_size")
        if original_size is None:
            original_size = root.find("meta/original_size")
        yield AnnotationSet(
            file,
            "cvat",
            task.findtext("source") or root.findtext("meta/source") or task.findtext("name") or file.stem,
            None
            if original_size is None
            else parse_size(original_size.findtext("width"), original_size.findtext("height")),
            classes,
            *filter_valid_boxes(boxes),
            frame_indices=frames,
            subset=subset,
            has_own_file=len(tasks) <= 1,
        )
        # In a project, each task's frame numbers continue from the previous tasks of the same subset.
        offsets_by_subset[subset] += start + step * int(task.findtext("size") or 0)


def _iter_visible_intervals(track: Element) -> Iterator[tuple[int, int, Element, Element]]:
    """Yield, for each visible shape, its frame, the number of frames to the next shape, itself and the next shape."""
    shapes = [(int(shape.attrib["frame"]), shape) for shape in track if "frame" in shape.attrib]
    shapes.sort(key=lambda pair: pair[0])
    for (frame, shape), following in zip_longest(shapes, shapes[1:]):
        if shape.get("outside", "0").lower() not in ("1", "true"):
            next_frame, next_shape = following or (frame + 1, shape)
            yield frame, next_frame - frame, shape, next_shape


def _count_visible_frames(track: Element) -> int:
    return sum(gap for _, gap, _, _ in _iter_visible_intervals(track))


def _parse_track(track: Element, track_id: int, frame_offset: int, frame_step: int) -> Iterator[BoxAnnotation]:
    label = track.get("label", "").strip()
    track_attributes = _parse_attribute_elements(track)
    for frame, gap, shape, next_shape in _iter_visible_intervals(track):
        start_xyxy = _compute_bounds(shape)
        end_xyxy = _compute_bounds(next_shape)
        if gap > _MAX_TRACK_GAP_FRAMES:
            raise ValueError(f"a track has no box for {gap} frames after frame {frame}")
        attributes = tuple(
            shape_value if shape_value is not None else track_value
            for shape_value, track_value in zip(_parse_attribute_elements(shape), track_attributes, strict=True)
        )
        # CVAT interpolates linearly between keyframes; most exports already list those frames.
        for offset in range(0, gap, frame_step):
            x1, y1, x2, y2 = (
                start + (end - start) * offset / gap for start, end in zip(start_xyxy, end_xyxy, strict=True)
            )
            yield BoxAnnotation(label, (x1, y1, x2, y2), frame + offset - frame_offset, track_id, attributes)


def _parse_shape(shape: Element) -> BoxAnnotation:
    return BoxAnnotation(
        shape.get("label", "").strip(), _compute_bounds(shape), attributes=_parse_attribute_elements(shape)
    )


def _parse_attribute_elements(parent: Element) -> AttributeValues:
    return parse_attributes((element.get("name"), element.text) for element in parent.findall("attribute"))


def _compute_bounds(shape: Element) -> Xyxy:
    def read_numbers(*names: str) -> list[float]:
        return [parse_number(shape.get(name)) for name in names]

    angle_deg = parse_number(shape.get("rotation", "0"))
    match shape.tag:
        case "box":
            x1, y1, x2, y2 = read_numbers(*BOX_EDGE_NAMES)
            return compute_rotated_bounds(compute_enclosing_box((x1, x2), (y1, y2)), angle_deg)
        case "ellipse":
            x, y, rx, ry = read_numbers("cx", "cy", "rx", "ry")
            cos = math.cos(math.radians(angle_deg))
            sin = math.sin(math.radians(angle_deg))
            half_width = math.hypot(rx * cos, ry * sin)
            half_height = math.hypot(rx * sin, ry * cos)
            return x - half_width, y - half_height, x + half_width, y + half_height
        case "polygon":
            values = [float(value) for value in re.split("[,;]", shape.attrib["points"])]
            return compute_enclosing_box(values[::2], values[1::2])
        case "mask":
            left, top, width, height = read_numbers("left", "top", "width", "height")
            return left, top, left + width, top + height
        case _:
            return EMPTY_XYXY
