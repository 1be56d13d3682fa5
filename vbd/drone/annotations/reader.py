"""Reading annotation files of any supported format, as one `AnnotationSet` per image or video."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import ParseError

from defusedxml import DefusedXmlException, ElementTree
from upath import UPath

from vbd.drone.annotations import coco, cvat, labelme, voc, yolo
from vbd.drone.annotations.structures import AnnotationFormat, AnnotationSet, merge_class_names
from vbd.errors import InvalidFileError, Skipped
from vbd.io.archives import list_member_paths, open_archive
from vbd.io.files import decode_text, read_file_bytes

LABEL_SUFFIXES = frozenset({".json", ".txt", ".xml"})
LABEL_FORMATS = "CVAT, Pascal VOC, COCO, YOLO or LabelMe"
_FORMAT_BY_XML_TAG: dict[str, AnnotationFormat] = {"annotations": "cvat", "annotation": "voc"}
_FORMAT_BY_JSON_KEY: dict[str, AnnotationFormat] = {"images": "coco", "shapes": "labelme"}
"""Keyed by the name of the list that each format has at its top level."""
_PARSERS: dict[AnnotationFormat, Callable[[Any, UPath], list[AnnotationSet]]] = {
    "cvat": cvat.parse_annotations,
    "voc": voc.parse_annotations,
    "coco": coco.parse_annotations,
    "labelme": labelme.parse_annotations,
}
_FORMATS_WITHOUT_CLASS_LIST = ("voc", "labelme")


def parse_document(path: UPath) -> object:
    """Return the value of a JSON file, or the root element of an `.xml` file. Raises `InvalidFileError`."""
    data = read_file_bytes(path).lstrip()
    try:
        return ElementTree.fromstring(data) if path.suffix.lower() == ".xml" else json.loads(data)
    except DefusedXmlException as error:
        raise InvalidFileError(path, "defines XML entities, which no labelling tool writes; export it again") from error
    except (ParseError, ValueError, LookupError, RecursionError) as error:
        raise InvalidFileError(path, f"is not well-formed ({error}); export it again, as UTF-8") from error


def detect_annotation_format(document: object) -> AnnotationFormat | None:
    """Return the format of a result of `parse_document`, or None if it contains no annotations."""
    if isinstance(document, dict):
        for key, annotation_format in _FORMAT_BY_JSON_KEY.items():
            if isinstance(document.get(key), list):
                return annotation_format
        return None
    return _FORMAT_BY_XML_TAG.get(getattr(document, "tag", ""))


def read_annotations(path: UPath, finder: yolo.ClassNameFinder | None = None) -> list[AnnotationSet] | None:
    """Read one annotation file, or return None for a file of another kind. Raises `InvalidFileError`.

    `finder` caches YOLO's class names.
    """
    try:
        if path.suffix.lower() == ".txt":
            return yolo.parse_annotations(decode_text(read_file_bytes(path)), path, finder or yolo.ClassNameFinder())
        document = parse_document(path)
        annotation_format = detect_annotation_format(document)
        return _PARSERS[annotation_format](document, path) if annotation_format else None
    except KeyError as error:
        raise InvalidFileError(path, f"has a label without {error}; export it again") from error
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise InvalidFileError(path, f"has a label that cannot be read: {error}") from error


def read_all_annotations(paths: Sequence[UPath]) -> tuple[list[AnnotationSet], list[Skipped]]:
    """Read files and zip archives, with one spelling for each class. Also return the files that were skipped."""
    annotation_sets: list[AnnotationSet] = []
    skipped = []
    finder = yolo.ClassNameFinder()
    pending = list(reversed(paths))
    while pending:
        path = pending.pop()
        try:
            if path.suffix.lower() == ".zip":
                pending += reversed(_list_archived_labels(path))
            else:
                annotation_sets += read_annotations(path, finder) or []
        except InvalidFileError as error:
            skipped.append(error.skipped)
    annotation_sets = _propagate_directory_classes(annotation_sets)
    name_mapping = merge_class_names({name for annotations in annotation_sets for name in annotations.classes})
    return [annotations.rename_classes(name_mapping) for annotations in annotation_sets], list(dict.fromkeys(skipped))


def _list_archived_labels(path: UPath) -> list[UPath]:
    archive = open_archive(path)
    archive.check_members(archive.members)
    return [member for member in list_member_paths(path) if member.suffix.lower() in LABEL_SUFFIXES]


def _propagate_directory_classes(annotation_sets: Sequence[AnnotationSet]) -> list[AnnotationSet]:
    """For formats without a class list, give each set all classes that appear in its directory."""
    classes_by_directory: defaultdict[UPath, set[str]] = defaultdict(set)
    for annotations in annotation_sets:
        if annotations.format in _FORMATS_WITHOUT_CLASS_LIST:
            classes_by_directory[annotations.file.parent].update(annotations.classes)
    return [
        replace(annotations, classes=frozenset(classes_by_directory[annotations.file.parent]))
        if annotations.format in _FORMATS_WITHOUT_CLASS_LIST
        else annotations
        for annotations in annotation_sets
    ]
