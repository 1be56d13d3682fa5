"""Pascal VOC: one XML file per image."""

from xml.etree.ElementTree import Element

from upath import UPath

from vbd.drone.annotations.attributes import parse_attributes
from vbd.drone.annotations.structures import (
    AnnotationSet,
    BoxAnnotation,
    compute_enclosing_box,
    compute_rotated_bounds,
    filter_valid_boxes,
    parse_number,
    parse_rotation,
    parse_size,
)


def parse_annotations(root: Element, file: UPath) -> list[AnnotationSet]:
    """Return the set of the one image. Raises `ValueError` if a coordinate is missing or invalid."""
    shapes = []
    for element in root.findall("object"):
        xs, ys = ([parse_number(element.findtext(f"bndbox/{axis}{end}")) for end in ("min", "max")] for axis in "xy")
        attributes = [
            (attribute.findtext("name"), attribute.findtext("value"))
            for attribute in element.findall("attributes/attribute")
        ]
        xyxy = compute_rotated_bounds(compute_enclosing_box(xs, ys), parse_rotation(dict(attributes)))
        label = element.findtext("name", "").strip()
        shapes.append(BoxAnnotation(label, xyxy, attributes=parse_attributes(attributes)))
    boxes, dropped_count = filter_valid_boxes(shapes)
    size_wh = parse_size(root.findtext("size/width"), root.findtext("size/height"))
    name = root.findtext("filename", "").strip() or file.stem
    classes = frozenset(box.label for box in boxes)
    return [AnnotationSet(file, "voc", name, size_wh, classes, boxes, dropped_count, has_own_file=True)]
