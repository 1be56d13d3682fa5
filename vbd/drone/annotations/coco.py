"""COCO: one JSON file for a set of images."""

from typing import Any

from upath import UPath

from vbd.drone.annotations.attributes import parse_attributes
from vbd.drone.annotations.structures import (
    AnnotationSet,
    BoxAnnotation,
    compute_rotated_bounds,
    filter_valid_boxes,
    parse_rotation,
    parse_size,
)


def parse_annotations(document: dict[str, Any], file: UPath) -> list[AnnotationSet]:
    """Return one set per image. Raises `ValueError` if an annotation refers to an unlisted image or category."""
    class_names = {str(category["id"]): str(category["name"] or "").strip() for category in document["categories"]}
    boxes_by_image: dict[str, list[BoxAnnotation]] = {str(image["id"]): [] for image in document["images"]}
    for annotation in document["annotations"]:
        image_id = str(annotation["image_id"])
        category_id = str(annotation["category_id"])
        if image_id not in boxes_by_image or category_id not in class_names:
            raise ValueError(f"image {image_id} or category {category_id} is not listed")
        x, y, width, height = map(float, annotation["bbox"] or [0] * 4)
        # A crowd box contains many objects, so it is not a training example. The empty label drops it.
        is_crowd = str(annotation.get("iscrowd")).lower() in ("1", "1.0", "true")
        label = "" if is_crowd else class_names[category_id]
        attributes = annotation["attributes"] if isinstance(annotation.get("attributes"), dict) else {}
        # With a segmentation, `bbox` already encloses the rotated shape.
        angle_deg = 0.0 if annotation.get("segmentation") else parse_rotation(attributes)
        xyxy = compute_rotated_bounds((x, y, x + width, y + height), angle_deg)
        boxes_by_image[image_id].append(BoxAnnotation(label, xyxy, attributes=parse_attributes(attributes.items())))
    return [
        AnnotationSet(
            file,
            "coco",
            str(image["file_name"]),
            parse_size(image.get("width"), image.get("height")),
            frozenset(class_names.values()) - {""},
            *filter_valid_boxes(boxes_by_image[str(image["id"])]),
            subset=file.stem.rpartition("_")[2],
        )
        for image in document["images"]
    ]
