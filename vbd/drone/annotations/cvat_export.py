"""Writing CVAT XML 1.1."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from vbd.drone.annotations.cvat import BOX_EDGE_NAMES
from vbd.drone.annotations.structures import BoxAnnotation
from vbd.drone.boxes import ATTRIBUTE_NAMES


def build_video_xml(
    name: str,
    size_wh: tuple[int, int],
    frame_count: int,
    classes: Iterable[str],
    tracks: Iterable[Sequence[BoxAnnotation]],
) -> bytes:
    """Return a "CVAT for video" document. Each track is in frame order, and is `outside` on frames without a box."""
    tracks = list(tracks)
    root, task = _build_document(name, frame_count, "interpolation", classes, [boxes[0] for boxes in tracks])
    _append_children(SubElement(task, "original_size"), width=size_wh[0], height=size_wh[1])
    _append_children(root[1], source=name)
    for boxes in tracks:
        track = SubElement(root, "track", id=str(boxes[0].track_id), label=boxes[0].label)
        for box, next_box in zip_longest(boxes, boxes[1:]):
            _append_box(track, box, frame=box.frame, outside=0, keyframe=int(box.is_keyframe))
            if box.frame + 1 < (next_box.frame if next_box else frame_count):
                _append_box(track, box, frame=box.frame + 1, outside=1, keyframe=1)
    return _serialize_xml(root)


def build_images_xml(
    name: str, classes: Iterable[str], images_by_name: Mapping[str, tuple[tuple[int, int], Sequence[BoxAnnotation]]]
) -> bytes:
    """Return a "CVAT for images" document. `images_by_name` gives the size and boxes of each image."""
    all_boxes = [box for _, boxes in images_by_name.values() for box in boxes]
    root, _ = _build_document(name, len(images_by_name), "annotation", classes, all_boxes)
    for index, (image_name, ((width, height), boxes)) in enumerate(images_by_name.items()):
        image = SubElement(root, "image", id=str(index), name=image_name, width=str(width), height=str(height))
        for box in boxes:
            _append_box(image, box, label=box.label)
    return _serialize_xml(root)


def _build_document(
    name: str, frame_count: int, mode: str, classes: Iterable[str], boxes: Sequence[BoxAnnotation]
) -> tuple[Element, Element]:
    """Return the root and task elements. Each class declares the attributes that any of its `boxes` has."""
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    task = SubElement(SubElement(root, "meta"), "task")
    _append_children(
        task, name=name, size=frame_count, mode=mode, start_frame=0, stop_frame=frame_count - 1, frame_filter=""
    )
    labels = SubElement(task, "labels")
    annotated_pairs = {
        (box.label, attribute_name) for box in boxes for attribute_name in _get_annotated_attributes(box)
    }
    for class_name in classes:
        label = SubElement(labels, "label")
        _append_children(label, name=class_name)
        attributes = SubElement(label, "attributes")
        for attribute_name in ATTRIBUTE_NAMES:
            if (class_name, attribute_name) in annotated_pairs:
                checkbox = {"mutable": False, "input_type": "checkbox", "default_value": "false", "values": "false"}
                _append_children(SubElement(attributes, "attribute"), name=attribute_name, **checkbox)
    return root, task


def _append_box(parent: Element, box: BoxAnnotation, **xml_attributes: object) -> None:
    edges = {edge: f"{value:.2f}" for edge, value in zip(BOX_EDGE_NAMES, box.xyxy, strict=True)}
    shape = SubElement(parent, "box", edges | {key: str(value) for key, value in xml_attributes.items()}, occluded="0")
    for name, value in _get_annotated_attributes(box).items():
        SubElement(shape, "attribute", name=name).text = str(value).lower()


def _get_annotated_attributes(box: BoxAnnotation) -> dict[str, bool]:
    return {name: value for name, value in zip(ATTRIBUTE_NAMES, box.attributes, strict=True) if value is not None}


def _append_children(parent: Element, **children: object) -> None:
    for tag, value in children.items():
        SubElement(parent, tag).text = str(value)


def _serialize_xml(root: Element) -> bytes:
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))
