"""A training or test set: its samples, its unused files, and the fingerprints of the others."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from upath import UPath

from vbd.drone.annotations.reader import LABEL_FORMATS
from vbd.drone.annotations.vector_names import VECTOR_SUFFIXES
from vbd.drone.camera.footage import Footage, Overrides
from vbd.drone.data.dataset import Sample
from vbd.drone.media.video import VIDEO_SUFFIXES
from vbd.errors import Skipped, build_no_input_error
from vbd.inputs.label_files import find_label_files
from vbd.inputs.labeled_samples import load_labeled_samples
from vbd.io.hashing import compute_cache_key, fingerprint_file
from vbd.io.paths import resolve_path


@dataclass(frozen=True)
class LabeledDataset:
    """The samples of a training or test set. `digests` has the fingerprint of every media, label and log file."""

    samples: list[Sample]
    skipped: list[Skipped]
    digests: dict[UPath, str]

    @classmethod
    def from_inputs(
        cls,
        inputs: Sequence[str],
        overrides: Overrides,
        frame_step: int,
        mosaics: dict[str, list[int]],
        gsd_by_path: Mapping[UPath, float] | None = None,
        class_field: str | None = None,
    ) -> "LabeledDataset":
        """Load the samples in `inputs`, and list the files that are not used. Raises `InputError` if there is none."""
        files = find_label_files(inputs)
        provided_videos = [file for file in files.provided_files if file.suffix.lower() in VIDEO_SUFFIXES]
        samples, unreadable = load_labeled_samples(
            files, overrides, frame_step, mosaics, gsd_by_path or {}, class_field
        )
        skipped = files.skipped + unreadable
        used_files = {file for sample in samples for file in sample.files}
        reported_paths = set(map(str, used_files)) | {entry.input for entry in skipped}
        skipped += [
            Skipped(str(path), "has no usable labels of its name")
            for path in provided_videos
            if str(path) not in reported_paths
        ]
        # A directory of other labels may hold unrelated layers, such as a flight plan.
        required_files = set(map(resolve_path, inputs) if samples else files.provided_files)
        skipped += [
            Skipped(str(file), "labels no image; give its GeoTIFF too, or add a world file to the image")
            for file in files.layers
            if file.suffix.lower() in VECTOR_SUFFIXES and file in required_files and str(file) not in reported_paths
        ]
        if not samples:
            raise build_no_input_error(f"{LABEL_FORMATS} labels in {', '.join(inputs)}", skipped)
        used_files |= {sample.footage.log_path for sample in samples if sample.footage and sample.footage.log_path}
        return cls(samples, skipped, {path: fingerprint_file(path) for path in sorted(used_files, key=str)})

    @property
    def videos(self) -> dict[UPath, Footage]:
        return {sample.path: sample.footage for sample in self.samples if sample.footage}

    def compute_lineage(self) -> dict[str, str]:
        """Return a fingerprint per video, and per directory of other files: a run cannot list a million images."""
        videos = self.videos
        groups: dict[str, list[str]] = {}
        for path, digest in self.digests.items():
            groups.setdefault(str(path if path in videos else path.parent), []).append(digest)
        return {
            name: digests[0] if len(digests) == 1 else compute_cache_key(digests) for name, digests in groups.items()
        }

    def count_boxes_per_class(self) -> Counter[str]:
        return Counter(
            box.label for sample in self.samples for box in sample.annotations.boxes if box.frame in sample.image_specs
        )
