"""Loading the ground truth that a scan is evaluated against."""

from collections.abc import Sequence

from upath import UPath

from vbd.drone.annotations.reader import LABEL_SUFFIXES, read_all_annotations
from vbd.drone.data.dataset import Sample, build_video_sample
from vbd.drone.data.media_matching import match_nearest_annotations
from vbd.drone.geolocation.survey import Survey
from vbd.errors import InvalidFileError, Skipped, build_no_input_error
from vbd.geo.polygon_files import split_layer_name
from vbd.inputs.kinds import detect_file_kind
from vbd.io.paths import expand_input_paths, resolve_path


def is_vector_layer(path: UPath) -> bool:
    """Return whether `path` is a vector layer. Pixel labels share some suffixes, so the content decides."""
    file, layer_name = split_layer_name(path)
    if layer_name is not None or file.suffix.lower() == ".geojson":
        return True
    try:
        return file.is_file() and detect_file_kind(file) == "zones"
    except InvalidFileError:
        return False  # The annotation reader reports it as skipped.


def load_ground_truth_samples(
    label_paths: Sequence[str], surveys: Sequence[Survey], mosaics: dict[str, list[int]], classes: Sequence[str]
) -> tuple[list[Sample], list[Skipped]]:
    """Return a sample for each scanned video that has labels, and the skipped inputs.

    Labels of videos that were not scanned are ignored. Raises `InputError` if `label_paths` gives no usable sample.
    """
    if not label_paths:
        return [], []
    footage_by_path = {survey.footage.source.path: survey.get_video_footage() for survey in surveys}
    files, skipped = expand_input_paths(label_paths, LABEL_SUFFIXES)
    annotation_sets, unreadable = read_all_annotations(files)
    pairs, ambiguous = match_nearest_annotations(annotation_sets, list(footage_by_path))
    skipped = skipped + unreadable + ambiguous
    samples = []
    for annotations, path in pairs:
        try:
            # The scan determines which frames are evaluated, so the frame step spans the entire video.
            sample = build_video_sample(
                annotations, footage_by_path[path], footage_by_path[path].source.frame_count, mosaics
            )
            if sample.get_unlabeled_mask(classes).all():
                raise InvalidFileError(annotations.file, f"labels none of the model's classes ({', '.join(classes)})")
            samples.append(sample)
        except InvalidFileError as error:
            skipped.append(error.skipped)
    ambiguous_paths = {resolve_path(entry.input) for entry in ambiguous}
    unlabeled = footage_by_path.keys() - {path for _, path in pairs} - ambiguous_paths
    skipped += [
        Skipped(str(path), "has no labels of its name in --truth") for path in footage_by_path if path in unlabeled
    ]
    if not samples:
        raise build_no_input_error("labels of the scanned videos", skipped)
    return samples, skipped
