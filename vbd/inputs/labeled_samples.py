"""Loading the samples of a training's files, in every label format."""

from collections.abc import Mapping, Sequence

from upath import UPath

from vbd.drone.annotations.vector_names import is_checked_area_name
from vbd.drone.camera.footage import Overrides
from vbd.drone.data.dataset import Sample, load_samples
from vbd.drone.data.vector_samples import add_vector_labels
from vbd.drone.media.images import IMAGE_SUFFIXES
from vbd.errors import InvalidFileError, Skipped
from vbd.inputs.kinds import InputKind, detect_file_kind
from vbd.inputs.label_files import LabelFiles
from vbd.io.paths import resolve_path


def load_labeled_samples(
    files: LabelFiles,
    overrides: Overrides,
    frame_step: int,
    mosaics: Mapping[str, Sequence[int]],
    gsd_by_path: Mapping[UPath, float],
    class_field: str | None,
) -> tuple[list[Sample], list[Skipped]]:
    """Return the samples of every label format, and the files that could not be used."""
    samples, skipped = load_samples(files.labels, files.media, overrides, frame_step, mosaics, gsd_by_path)
    # A label file that was not given counts only for an image or a video that was.
    provided_files = set(files.provided_files)
    samples = [sample for sample in samples if not provided_files.isdisjoint(sample.files)]
    used_files = {file for sample in samples for file in sample.files}
    layers = [file for file in files.layers if file not in used_files and _is_layer_file(file)]
    if not layers:
        return samples, skipped
    images = [file for file in files.media if file.suffix.lower() in IMAGE_SUFFIXES and file not in used_files]
    images = [file for file in images if file in provided_files] or images
    samples, unused = add_vector_labels(samples, layers, images, class_field)
    elevation_models = {entry.input for entry in unused if _try_detect_kind(resolve_path(entry.input)) == "band"}
    return samples, skipped + [entry for entry in unused if entry.input not in elevation_models]


def _is_layer_file(path: UPath) -> bool:
    """A `.json` or a `.zip` can also hold labels of another format."""
    is_ambiguous = path.suffix.lower() in (".json", ".zip") and not is_checked_area_name(path.stem)
    return not is_ambiguous or _try_detect_kind(path) == "zones"


def _try_detect_kind(path: UPath) -> InputKind | None:
    """Return None for a damaged file, which its reader reports."""
    try:
        return detect_file_kind(path)
    except InvalidFileError:
        return None
