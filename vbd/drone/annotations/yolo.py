"""YOLO: one text file per image, with coordinates as fractions of its size, and a file that names the classes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import yaml
from upath import UPath

from vbd.drone.annotations.structures import (
    AnnotationSet,
    BoxAnnotation,
    Xyxy,
    compute_enclosing_box,
    filter_valid_boxes,
    parse_number,
)
from vbd.errors import InvalidFileError
from vbd.io.files import read_text

CONFIG_SUFFIXES = (".yaml", ".yml")
_DEFAULT_CONFIG_NAME = "data.yaml"
_CLASS_LIST_NAME = re.compile(r"(classes|labels)\.txt|.*\.(names|labels)", re.IGNORECASE)
_SPLIT_LIST_NAME = re.compile(r"(train|val|valid|test)\.txt", re.IGNORECASE)
_ROW_PATTERN = re.compile(r"\s*\d+(\.0*)?(\s+[-+]?[\d.,][\d.,eE+-]*){4,}\s*(#.*)?")
_NAMES_KEY = re.compile(r"""(^|[{,])\s*["']?names["']?[ \t]*:""", re.MULTILINE)
_SEARCH_DEPTH = 3
"""The class names of `labels/train/a.txt` and of `train/labels/a.txt` are in the third parent directory."""
_MAX_CONFIG_BYTES = 1 << 20
_MAX_SNIFFED_CHARACTERS = 1 << 16
_COORDINATE_RANGE = (-1.0, 2.0)
"""The corners of an oriented box can lie outside the image. Values beyond this range are pixels."""


@dataclass(frozen=True)
class ClassNames:
    """The classes of a dataset, by index. With `has_keypoints`, the values after a box are not a polygon."""

    file: UPath
    names: Mapping[int, str]
    has_keypoints: bool = False


class ClassNameFinder:
    """Finds the class names that apply to a label file, and searches each directory once."""

    def __init__(self) -> None:
        self._names_by_directory: dict[UPath, ClassNames | InvalidFileError | None] = {}

    def find_names(self, label_file: UPath) -> ClassNames | None:
        """Return the names in the nearest parent directory. Raises `InvalidFileError` if their file is invalid."""
        for directory in list(label_file.parents)[:_SEARCH_DEPTH]:
            if directory not in self._names_by_directory:
                try:
                    self._names_by_directory[directory] = _read_directory_names(directory)
                except InvalidFileError as error:
                    self._names_by_directory[directory] = error
            result = self._names_by_directory[directory]
            if isinstance(result, InvalidFileError):
                raise result.with_traceback(None)
            if result:
                return result
        return None


def is_label_text(text: str, file: UPath) -> bool:
    """Whether a `.txt` file has YOLO rows. Inside `labels/`, a damaged row counts too, so that it is reported."""
    if _CLASS_LIST_NAME.fullmatch(file.name):
        return False
    is_in_labels_directory = "labels" in (part.lower() for part in file.parts[-3:-1])
    has_row = any(map(_ROW_PATTERN.fullmatch, text[:_MAX_SNIFFED_CHARACTERS].splitlines()))
    return has_row or (is_in_labels_directory and text.lstrip()[:1].isdigit())


def is_dataset_config(file: UPath) -> bool:
    """Whether `file` is a YAML file with `names`, such as `data.yaml`."""
    if file.suffix.lower() not in CONFIG_SUFFIXES or not file.is_file() or file.stat().st_size > _MAX_CONFIG_BYTES:
        return False
    return bool(_NAMES_KEY.search(read_text(file)))


def parse_annotations(text: str, file: UPath, finder: ClassNameFinder) -> list[AnnotationSet] | None:
    """Return None for a text file of another kind. An empty file in a dataset is an image with no objects."""
    is_empty = not text.strip() and not _SPLIT_LIST_NAME.fullmatch(file.name)
    if not (is_empty or is_label_text(text, file)):
        return None
    class_names = finder.find_names(file)
    if class_names is None:
        if is_empty:
            return None
        raise InvalidFileError(
            file.parent, "has YOLO labels but no class names; add the dataset's data.yaml or classes.txt"
        )
    shapes = []
    for line_number, line in enumerate(text.splitlines(), 1):
        if fields := line.partition("#")[0].split():
            try:
                shapes.append(_parse_row(fields, class_names))
            except ValueError as error:
                raise ValueError(f"line {line_number}: {str(error)[:300]}") from error
    classes = frozenset(class_names.names.values()) - {""}
    boxes, dropped_count = filter_valid_boxes(shapes)
    subset = file.parent.name
    return [
        AnnotationSet(file, "yolo", file.stem, None, classes, boxes, dropped_count, subset=subset, has_own_file=True)
    ]


def _parse_row(fields: list[str], class_names: ClassNames) -> BoxAnnotation:
    class_index, *values = map(parse_number, fields)
    if not class_index.is_integer() or int(class_index) not in class_names.names:
        raise ValueError(f"class {fields[0]} is not among the {len(class_names.names)} in {class_names.file.name}")
    if len(values) < 4:
        raise ValueError(f"expected a class and at least 4 coordinates, found {len(values)}")
    # An odd value at the end is a confidence or a track id.
    coordinate_count = 4 if class_names.has_keypoints else len(values) // 2 * 2
    return BoxAnnotation(class_names.names[int(class_index)], _compute_bounds(values[:coordinate_count]))


def _compute_bounds(coordinates: list[float]) -> Xyxy:
    """Four coordinates are a box's center and size. More are the vertices of a polygon or an oriented box."""
    for value in coordinates:
        if not _COORDINATE_RANGE[0] <= value <= _COORDINATE_RANGE[1]:
            raise ValueError(f"coordinate {value:g} is not a fraction of the image size; YOLO uses 0 to 1")
    if len(coordinates) > 4:
        return compute_enclosing_box(coordinates[::2], coordinates[1::2])
    x, y, width, height = coordinates
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def _read_directory_names(directory: UPath) -> ClassNames | None:
    try:
        files = sorted((file for file in directory.iterdir() if not file.name.startswith(".")), key=str)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return None
    configs = [file for file in files if file.name.lower() == _DEFAULT_CONFIG_NAME]
    candidates = [_read_config(file) for file in configs or filter(is_dataset_config, files)]
    candidates = candidates or [_read_class_list(file) for file in files if _CLASS_LIST_NAME.fullmatch(file.name)]
    for candidate in candidates[1:]:
        if candidate.names != candidates[0].names:
            raise InvalidFileError(
                candidate.file, f"names other classes than {candidates[0].file.name}; remove one of the two"
            )
    return candidates[0] if candidates else None


def _read_class_list(file: UPath) -> ClassNames:
    lines = read_text(file).strip().splitlines()
    if not lines:
        raise InvalidFileError(file, "is empty; expected one class name per line")
    return ClassNames(file, {index: line.strip() for index, line in enumerate(lines)})


def _read_config(file: UPath) -> ClassNames:
    if file.stat().st_size > _MAX_CONFIG_BYTES:
        raise InvalidFileError(file, f"is over the limit of {_MAX_CONFIG_BYTES >> 20} MB for a dataset's configuration")
    try:
        # BaseLoader builds only strings, lists and mappings, so a class named `no` or `010` keeps its name.
        document = yaml.load(read_text(file), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise InvalidFileError(file, f"is not valid YAML ({' '.join(str(error).split())[:200]})") from error
    entries = document.get("names") if isinstance(document, dict) else None
    if isinstance(entries, list):
        entries = {str(index): name for index, name in enumerate(entries)}
    if not isinstance(entries, dict) or not all(
        re.fullmatch(r"\s*[0-9]{1,9}\s*", index) and isinstance(name, str) for index, name in entries.items()
    ):
        raise InvalidFileError(
            file, "has no valid `names`; expected a list of class names, or a mapping from index to name"
        )
    return ClassNames(file, {int(index): name.strip() for index, name in entries.items()}, "kpt_shape" in document)
