"""Format-independent annotations of one image or video."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from upath import UPath

from vbd.arrays import IntArray
from vbd.drone.annotations.attributes import UNKNOWN_ATTRIBUTES, AttributeValues
from vbd.drone.boxes import Boxes

Xyxy = tuple[float, float, float, float]
AnnotationFormat = Literal["cvat", "voc", "coco", "yolo", "labelme", "vector"]
EMPTY_XYXY: Xyxy = (0.0, 0.0, 0.0, 0.0)


class BoxAnnotation(NamedTuple):
    """One annotated box. `track_id` is None for a box that belongs to no track."""

    label: str
    xyxy: Xyxy
    frame: int = 0
    track_id: int | None = None
    attributes: AttributeValues = UNKNOWN_ATTRIBUTES
    is_keyframe: bool = True


@dataclass(frozen=True)
class AnnotationSet:
    """The annotations of one image or video.

    `classes` are the classes that were annotated, with or without a box here. `dropped_count` counts the shapes with no
    area or no class. `frame_indices` are the annotated frames of a video, and None for an image. `subset` and
    `has_own_file` help to match the set to its media file.
    """

    file: UPath
    format: AnnotationFormat
    media_name: str
    size_wh: tuple[int, int] | None
    classes: frozenset[str]
    boxes: tuple[BoxAnnotation, ...]
    dropped_count: int
    frame_indices: Sequence[int] | None = None
    subset: str = ""
    has_own_file: bool = False

    @property
    def is_normalized(self) -> bool:
        """Whether the boxes are fractions of the image's size, as YOLO's are until `resize` is called."""
        return self.format == "yolo" and self.size_wh is None

    def resize(self, size_wh: tuple[int, int]) -> "AnnotationSet":
        """Return these labels in the pixels of an image of `size_wh`. Without a stated size, nothing is scaled."""
        width, height = (1, 1) if self.is_normalized else self.size_wh or size_wh
        scale_x = size_wh[0] / width
        scale_y = size_wh[1] / height
        boxes = []
        for box in self.boxes:
            x1, y1, x2, y2 = box.xyxy
            boxes.append(box._replace(xyxy=(x1 * scale_x, y1 * scale_y, x2 * scale_x, y2 * scale_y)))
        return replace(self, size_wh=size_wh, boxes=tuple(boxes))

    def rename_classes(self, name_mapping: Mapping[str, str]) -> "AnnotationSet":
        boxes = tuple(box._replace(label=name_mapping[box.label]) for box in self.boxes)
        return replace(self, classes=frozenset(name_mapping[name] for name in self.classes), boxes=boxes)

    def to_boxes(self, classes: Sequence[str]) -> tuple[Boxes, IntArray]:
        """Return the boxes of `classes` in frame order, and the track id of each, or -1."""
        keys = [normalize_class_name(name) for name in classes]
        class_indices = {
            name: keys.index(normalize_class_name(name)) for name in self.classes if normalize_class_name(name) in keys
        }
        selected = sorted((box for box in self.boxes if box.label in class_indices), key=lambda box: box.frame)
        labels = [class_indices[box.label] for box in selected]
        frames = [box.frame for box in selected]
        boxes = Boxes.from_xyxy(
            [box.xyxy for box in selected], labels, 1.0, frames, [box.attributes for box in selected]
        )
        return boxes, np.array([-1 if box.track_id is None else box.track_id for box in selected], int)


def filter_valid_boxes(shapes: Sequence[BoxAnnotation]) -> tuple[tuple[BoxAnnotation, ...], int]:
    """Return the boxes that have a class and an area, and the number of boxes dropped."""
    valid_boxes = tuple(
        box
        for box in shapes
        if box.label and all(map(math.isfinite, box.xyxy)) and box.xyxy[2] > box.xyxy[0] and box.xyxy[3] > box.xyxy[1]
    )
    return valid_boxes, len(shapes) - len(valid_boxes)


def compute_enclosing_box(xs: Sequence[float], ys: Sequence[float]) -> Xyxy:
    return min(xs), min(ys), max(xs), max(ys)


def compute_rotated_bounds(xyxy: Xyxy, angle_deg: float) -> Xyxy:
    """Return the bounds of a box after it is rotated about its center."""
    if not angle_deg:
        return xyxy
    x1, y1, x2, y2 = xyxy
    cos = abs(math.cos(math.radians(angle_deg)))
    sin = abs(math.sin(math.radians(angle_deg)))
    half_width = ((x2 - x1) * cos + (y2 - y1) * sin) / 2
    half_height = ((x2 - x1) * sin + (y2 - y1) * cos) / 2
    center_x = (x1 + x2) / 2
    center_y = (y1 + y2) / 2
    return center_x - half_width, center_y - half_height, center_x + half_width, center_y + half_height


def parse_rotation(attributes: Mapping[Any, object]) -> float:
    """Return the angle in degrees that CVAT exports as the attribute `rotation`, or 0 if that is not a number."""
    try:
        return parse_number(str(attributes.get("rotation")))
    except ValueError:
        return 0.0


def parse_number(text: str | None) -> float:
    """Parse a number with a decimal point or comma. Raises `ValueError` if it is missing or invalid."""
    if text is None:
        raise ValueError("a coordinate is missing")
    return float(text.replace(",", "."))


def parse_size(width: str | float | None, height: str | float | None) -> tuple[int, int] | None:
    """Return the image size, or None if a side is missing or zero, as some tools write it."""
    size_wh = round(float(width or 0)), round(float(height or 0))
    return size_wh if min(size_wh) > 0 else None


def normalize_class_name(name: str) -> str:
    """Return a comparison key that ignores case, whitespace, underscores, apostrophes and hyphens."""
    return re.sub(r"[\s_'\N{RIGHT SINGLE QUOTATION MARK}-]", "", unicodedata.normalize("NFKC", name).casefold())


def merge_class_names(names: Iterable[str]) -> dict[str, str]:
    """Map each name to the canonical spelling of its class: the shortest in use, preferring lowercase.

    `Water Tank`, `water_tank` and `watertank` are one class.
    """
    spellings = sorted(names, key=lambda name: (len(name), not name.islower(), name))
    canonical_names = {normalize_class_name(name): name for name in reversed(spellings)}
    return {name: canonical_names[normalize_class_name(name)] for name in spellings}
