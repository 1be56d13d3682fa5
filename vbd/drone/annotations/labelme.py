"""LabelMe: one JSON file per image. AnyLabeling and X-AnyLabeling write the same format."""

import math
from typing import Any

from upath import UPath

from vbd.drone.annotations.attributes import parse_attributes
from vbd.drone.annotations.structures import (
    EMPTY_XYXY,
    AnnotationSet,
    BoxAnnotation,
    Xyxy,
    compute_enclosing_box,
    filter_valid_boxes,
    parse_size,
)

_SHAPES_WITHOUT_AREA = ("point", "points", "line", "linestrip")


def parse_annotations(document: dict[str, Any], file: UPath) -> list[AnnotationSet]:
    """Return the set of the one image. Raises `ValueError` if the points of a shape are invalid."""
    boxes, dropped_count = filter_valid_boxes([_parse_shape(shape) for shape in document["shapes"]])
    size_wh = parse_size(document.get("imageWidth"), document.get("imageHeight"))
    name = str(document.get("imagePath") or file.stem)
    classes = frozenset(box.label for box in boxes)
    return [AnnotationSet(file, "labelme", name, size_wh, classes, boxes, dropped_count, has_own_file=True)]


def _parse_shape(shape: dict[str, Any]) -> BoxAnnotation:
    label = "" if shape["label"] is None else str(shape["label"]).strip()
    attributes = [*(shape.get("flags") or {}).items(), *(shape.get("attributes") or {}).items()]
    try:
        return BoxAnnotation(label, _compute_bounds(shape), attributes=parse_attributes(attributes))
    except (TypeError, ValueError) as error:
        raise ValueError(f"`points` of a {label!r} shape is {shape['points']!r:.80}; expected [x, y] pairs") from error


def _compute_bounds(shape: dict[str, Any]) -> Xyxy:
    """A rectangle's corners are in the order drawn. A circle is its center and one point on its edge."""
    points = [(float(x), float(y)) for x, y in shape["points"]]
    shape_type = str(shape.get("shape_type")).strip().lower()
    if shape_type in _SHAPES_WITHOUT_AREA or len(points) < 2:
        return EMPTY_XYXY
    if shape_type == "circle":
        x, y = points[0]
        radius = math.dist(points[0], points[1])
        return x - radius, y - radius, x + radius, y + radius
    return compute_enclosing_box([x for x, _ in points], [y for _, y in points])
