"""Expansion of a training's inputs to label files, images and videos."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from upath import UPath

from vbd.drone.annotations import yolo
from vbd.drone.annotations.reader import LABEL_FORMATS, LABEL_SUFFIXES
from vbd.drone.annotations.vector_names import VECTOR_SUFFIXES, is_checked_area_name
from vbd.drone.media.images import IMAGE_SUFFIXES
from vbd.drone.media.video import VIDEO_SUFFIXES
from vbd.errors import InvalidFileError, Skipped
from vbd.inputs.kinds import detect_file_kind
from vbd.io.archives import list_member_paths, open_archive
from vbd.io.paths import expand_input_paths, list_files, resolve_path

MEDIA_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES
_INPUT_SUFFIXES = LABEL_SUFFIXES | VECTOR_SUFFIXES | MEDIA_SUFFIXES
_SIBLING_DIRECTORIES = {"ann", "annotations", "avi", "images", "jpegimages", "labels", "videos"}
"""The directory names with which common dataset layouts separate images from their labels."""


@dataclass(frozen=True)
class LabelFiles:
    """The files of a training.

    `provided_files` are the files under the inputs. `labels` and `media` also include those in sibling directories.
    `layers` are the files that may be vector labels, each with its `|layername=` if it was given one.
    """

    provided_files: list[UPath]
    labels: list[UPath]
    media: list[UPath]
    layers: list[UPath]
    skipped: list[Skipped]


def find_label_files(inputs: Sequence[str]) -> LabelFiles:
    """Expand `inputs`, and add the media of their labels and the labels of their media from nearby directories."""
    from vbd.geo.polygon_files import split_layer_name  # It loads GDAL, which `vbd inspect` seldom needs.

    input_paths = list(map(resolve_path, inputs))
    named_layers = [path for path in input_paths if split_layer_name(path)[1] is not None]
    paths = [split_layer_name(path)[0] for path in input_paths]
    paths = [path.parent if yolo.is_dataset_config(path) else path for path in paths]
    provided_files, skipped = list_label_inputs(paths)
    nearby_files = [file for path in paths if path.exists() for file in list_nearby_files(path)]
    labels = [file for file in provided_files if file.suffix.lower() in LABEL_SUFFIXES]
    # A video always takes the label file of its name. Images do so only if no label file was provided.
    suffixes = VIDEO_SUFFIXES if labels else MEDIA_SUFFIXES
    stems = {file.stem.lower() for file in provided_files if file.suffix.lower() in suffixes}
    labels += [file for file in nearby_files if file.suffix.lower() in LABEL_SUFFIXES and file.stem.lower() in stems]
    media = [file for file in provided_files + nearby_files if file.suffix.lower() in MEDIA_SUFFIXES]
    selected_files = {split_layer_name(path)[0] for path in named_layers}
    layers = [
        file for file in _list_layer_files(provided_files, nearby_files) if file not in selected_files
    ] + named_layers
    return LabelFiles(provided_files, list(dict.fromkeys(labels)), list(dict.fromkeys(media)), layers, skipped)


def list_label_inputs(paths: Sequence[UPath]) -> tuple[list[UPath], list[Skipped]]:
    """Return the files under `paths`, with each zip of labels replaced by its members. A zipped shapefile stays.

    A zip inside a directory is ignored if it holds no labels, or if its label files are already extracted.
    """
    files, skipped = expand_input_paths(map(str, paths), _INPUT_SUFFIXES | {".zip"})
    archives = [file for file in files if file.suffix.lower() == ".zip"]
    non_archive_files = [file for file in files if file.suffix.lower() != ".zip"]
    members = []
    for archive in archives:
        try:
            kind = detect_file_kind(archive)
            if kind == "zones":
                members.append(archive)
            elif kind != "labels" and archive in paths:
                raise InvalidFileError(archive, f"holds no {LABEL_FORMATS} labels")
            elif kind == "labels" and (archive in paths or not _is_extracted(archive, non_archive_files)):
                members += _list_archive_members(archive)
        except InvalidFileError as error:
            skipped.append(error.skipped)
    return non_archive_files + members, skipped


def list_nearby_files(path: UPath) -> list[UPath]:
    """Return the files that may belong with `path`: those beside a file, and those in sibling directories."""
    directory = path if path.is_dir() else path.parent
    directories = [] if path.is_dir() else [directory]
    if directory.name.lower() in _SIBLING_DIRECTORIES:
        directories += _list_sibling_directories(directory)
    elif directory.parent.name.lower() in _SIBLING_DIRECTORIES:  # As `images/train` and `labels/train`.
        directories += [sibling / directory.name for sibling in _list_sibling_directories(directory.parent)]
    return [file for root in directories if root.is_dir() for file in list_files(root, _INPUT_SUFFIXES)]


def _list_layer_files(provided_files: Sequence[UPath], nearby_files: Sequence[UPath]) -> list[UPath]:
    """Return the provided layers and adjacent checked areas, or every adjacent layer if only images were provided."""
    suffixes = VECTOR_SUFFIXES | {".json", ".zip"}
    layers = [file for file in provided_files if file.suffix.lower() in suffixes]
    has_only_images = all(file.suffix.lower() in IMAGE_SUFFIXES for file in provided_files)
    directories = {file.parent for file in provided_files}
    layers += [
        file
        for file in nearby_files
        if file.suffix.lower() in suffixes
        and file.parent in directories
        and (has_only_images or is_checked_area_name(file.stem))
    ]
    return list(dict.fromkeys(layers))


def _list_sibling_directories(directory: UPath) -> list[UPath]:
    return [sibling for sibling in directory.parent.iterdir() if sibling.is_dir() and sibling != directory]


def _list_archive_members(path: UPath) -> list[UPath]:
    archive = open_archive(path)
    archive.check_members(archive.members)
    members = list_member_paths(path)
    video = next((member for member in members if member.suffix.lower() in VIDEO_SUFFIXES), None)
    if video:
        raise InvalidFileError(path, f"holds the video {video.name}, which cannot be decoded inside a zip; unzip it")
    return [member for member in members if member.suffix.lower() in LABEL_SUFFIXES | IMAGE_SUFFIXES]


def _is_extracted(path: UPath, files: Sequence[UPath]) -> bool:
    """Whether each label file of the zip is among `files`: in a directory of the zip's name, or with the same size."""
    files_by_name = defaultdict(list)
    for file in files:
        files_by_name[file.name].append(file)

    def is_copy(file: UPath, name: str, size: int) -> bool:
        file_path = file.as_posix()
        return file_path.endswith(f"/{path.stem}/{name}") or (
            file_path.endswith(f"/{name}") and file.stat().st_size == size
        )

    return all(
        any(is_copy(file, name, entry.file_size) for file in files_by_name[posixpath.basename(name)])
        for name, entry in open_archive(path).members.items()
        if posixpath.splitext(name)[1].lower() in LABEL_SUFFIXES
    )
