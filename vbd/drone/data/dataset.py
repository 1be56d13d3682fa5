"""Training samples: annotations joined with the images and videos that they describe."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry
from upath import UPath

from vbd.arrays import BoolArray
from vbd.drone.annotations.reader import LABEL_SUFFIXES, read_all_annotations
from vbd.drone.annotations.structures import AnnotationSet, normalize_class_name
from vbd.drone.boxes import ATTRIBUTE_NAMES, Boxes, RgbImage, compute_areas
from vbd.drone.camera.footage import Footage, Overrides, load_footage
from vbd.drone.camera.labeled_images import open_labeled_image
from vbd.drone.data.media_matching import match_annotations_to_media
from vbd.drone.detection.resolution import ImageSpec
from vbd.drone.evaluation.frame_mosaic import normalize_video_name
from vbd.drone.evaluation.ground_truth import GroundTruth
from vbd.drone.media.images import read_image
from vbd.drone.media.orthophoto import Orthophoto
from vbd.drone.media.video import Video
from vbd.errors import InputError, InvalidFileError, Skipped

_MAX_OVERLAP_FRACTION = 0.001
"""Two checked areas with a common boundary overlap by a rounding error."""
_MAX_ASPECT_LOG_RATIO = 0.1
"""Cinema 4K and UHD differ by 7%; a rotated or cropped image differs by far more."""


@dataclass(frozen=True, eq=False)
class Sample:
    """A labeled image or video. Instances compare and hash by identity.

    `image_specs` has the size and resolution of each frame in use; an image has only frame 0. Those frames are the
    `strided_frames`, plus the `mosaic_frames` if the user listed a mosaic.

    An image with an `orthophoto` is read in windows, and `path` is its first file. Only its `checked_area`, in its
    pixel coordinates, is used; `unchecked_count` objects lie outside it. `layer_files` are the vector files that label
    it.
    """

    path: UPath
    annotations: AnnotationSet
    image_specs: dict[int, ImageSpec]
    footage: Footage | None = None
    strided_frames: tuple[int, ...] = (0,)
    mosaic_frames: tuple[int, ...] = ()
    orthophoto: Orthophoto | None = None
    checked_area: BaseGeometry | None = None
    unchecked_count: int = 0
    layer_files: tuple[UPath, ...] = ()
    photo_lon_lat: tuple[float, float] | None = None

    @property
    def media_files(self) -> list[UPath]:
        return [file.path for file in self.orthophoto.files] if self.orthophoto else [self.path]

    @property
    def files(self) -> list[UPath]:
        """The images, videos and label files."""
        return [*self.media_files, self.annotations.file, *self.layer_files]

    def shares_pixels(self, path: UPath, other: "Sample", other_path: UPath) -> bool:
        """Whether two samples use the same part of a file. `path` and `other_path` must have the same content."""
        first = self._get_used_area(path)
        second = other._get_used_area(other_path)
        return (first & second).area > _MAX_OVERLAP_FRACTION * min(first.area, second.area)

    def _get_used_area(self, path: UPath) -> BaseGeometry:
        """Return the part of one of `media_files` that is used, in coordinates from 0 to 1."""
        unit_square = shapely.box(0, 0, 1, 1)
        if self.orthophoto is None or self.checked_area is None:
            return unit_square
        file = next(file for file in self.orthophoto.files if file.path == path)
        return unit_square & shapely.transform(
            self.checked_area, lambda xy: file.to_file_pixels(xy) / np.array(file.size_wh, float)
        )

    @property
    def video(self) -> Video | None:
        return self.footage.source if self.footage else None

    def get_median_spec(self) -> ImageSpec:
        """Return the spec of the frame with the median ground sample distance."""
        return sorted(self.image_specs.values(), key=lambda spec: spec.gsd_m)[len(self.image_specs) // 2]

    def get_ground_truth_boxes(self, classes: Sequence[str]) -> Boxes:
        """Return the boxes of the frames in use, in source pixels."""
        return self.get_full_ground_truth(classes).select_frames(np.array(list(self.image_specs))).boxes

    def get_full_ground_truth(self, classes: Sequence[str]) -> GroundTruth:
        """Return the ground truth of every labeled frame in which the drone is airborne."""
        size_wh = self.get_median_spec().size_wh
        boxes, track_ids = self.annotations.to_boxes(classes)
        boxes = boxes.resize(self.annotations.size_wh or size_wh, size_wh)
        boxes = replace(boxes, xyxy=boxes.xyxy.clip(0, size_wh * 2).astype(np.float32))
        frames = np.array(_list_airborne_frames(self.annotations, self.footage) if self.footage else [0])
        has_area = compute_areas(boxes.xyxy) > 0
        ground_truth = GroundTruth(boxes[has_area], track_ids[has_area], frames, ~self.get_unlabeled_mask(classes))
        return ground_truth.select_frames(frames)

    def get_unlabeled_mask(self, classes: Sequence[str]) -> BoolArray:
        """Return, per class, whether the annotations omit it. A set with no classes is background for all."""
        labeled_classes = set(map(normalize_class_name, self.annotations.classes))
        return np.array(
            [bool(labeled_classes) and normalize_class_name(name) not in labeled_classes for name in classes]
        )


def read_frames(media: Video | UPath, frame_indices: Sequence[int]) -> Iterator[tuple[int, RgbImage]]:
    """Yield the index and pixels of each requested frame. An image file has only frame 0."""
    return media.read_frames(frame_indices) if isinstance(media, Video) else iter([(0, read_image(media))])


def load_samples(
    label_files: Sequence[UPath],
    media_paths: Sequence[UPath],
    overrides: Overrides,
    frame_step: int,
    mosaics: Mapping[str, Sequence[int]],
    gsd_by_path: Mapping[UPath, float],
) -> tuple[list[Sample], list[Skipped]]:
    """Match each annotation set to one of `media_paths`, and return the samples and the skipped files.

    Of a video, the labeled frames about `frame_step` apart are used. A file with no ground sample distance of its own
    takes that of the innermost matching key of `gsd_by_path`, or else `overrides.gsd_m`.
    """
    annotation_sets, skipped = read_all_annotations(
        [file for file in label_files if file.suffix.lower() in LABEL_SUFFIXES]
    )
    pairs, unmatched = match_annotations_to_media(annotation_sets, media_paths)
    video_paths = dict.fromkeys(path for annotations, path in pairs if annotations.frame_indices is not None)
    loaded_footage, unreadable = load_footage(list(video_paths), overrides)
    videos = {footage.source.path: footage for footage in loaded_footage}
    samples = []
    for annotations, path in pairs:
        roots = [root for root in gsd_by_path if is_within(path, root) or is_within(annotations.file, root)]
        gsd_m = gsd_by_path[max(roots, key=lambda root: len(str(root)))] if roots else overrides.gsd_m
        try:
            if annotations.frame_indices is None:
                samples.append(_build_image_sample(annotations, path, replace(overrides, gsd_m=gsd_m)))
            elif path in videos:
                samples.append(build_video_sample(annotations, replace(videos[path], gsd_m=gsd_m), frame_step, mosaics))
        except InvalidFileError as error:
            unmatched.append(error.skipped)
    return samples, skipped + unmatched + unreadable


def is_within(file: UPath, root: UPath) -> bool:
    """Whether `file` is `root`, or is inside that directory or zip."""
    root_name = root.as_posix().rstrip("/")
    return f"{file.as_posix()}/".startswith((f"{root_name}/", f"{root_name}!/"))


def build_orthophoto_sample(annotations: AnnotationSet, orthophoto: Orthophoto) -> Sample:
    spec = ImageSpec(str(orthophoto.path), "image", orthophoto.size_wh, min(orthophoto.pixel_m))
    return _validate_aspect_ratio(Sample(orthophoto.path, annotations, {0: spec}, orthophoto=orthophoto))


def _build_image_sample(annotations: AnnotationSet, path: UPath, overrides: Overrides) -> Sample:
    image = open_labeled_image(path, overrides)
    if image.orthophoto:
        return build_orthophoto_sample(annotations, image.orthophoto)
    spec = ImageSpec(str(path), "image", image.size_wh, image.gsd_m)
    return _validate_aspect_ratio(Sample(path, annotations, {0: spec}, photo_lon_lat=image.photo_lon_lat))


def build_video_sample(
    annotations: AnnotationSet, footage: Footage, frame_step: int, mosaics: Mapping[str, Sequence[int]]
) -> Sample:
    """Return the sample of a video's airborne labeled frames, subsampled by `frame_step`, and its mosaic frames.

    Raises `InvalidFileError` if the annotations do not fit the video, and `InputError` if `mosaics` lists a frame that
    is not usable.
    """
    video = footage.source
    gsd_m = footage.build_cameras().gsd_m
    last_frame = max((box.frame for box in annotations.boxes), default=0)
    if not video.is_truncated and last_frame > video.frame_count:
        raise InvalidFileError(
            annotations.file,
            f"labels frame {last_frame}, but {video.path.name} has {video.frame_count}; is it another cut?",
        )
    airborne_frames = _list_airborne_frames(annotations, footage)
    if not airborne_frames:
        raise InvalidFileError(
            annotations.file, f"labels no frame of {video.path.name} in which the drone is in the air"
        )
    mosaic_frames = tuple(mosaics.get(normalize_video_name(video.path.name), ()))
    if unusable_frames := set(mosaic_frames).difference(airborne_frames):
        raise InputError(
            f"--mosaic lists frame {min(unusable_frames)} of {video.path.name}, which is no labelled frame in the air"
        )
    strided_frames = subsample_frames(airborne_frames, frame_step)
    frames = sorted({*strided_frames, *mosaic_frames})
    image_specs = {frame: ImageSpec(str(video.path), "video", video.size_wh, float(gsd_m[frame])) for frame in frames}
    return _validate_aspect_ratio(
        Sample(video.path, annotations, image_specs, footage, tuple(strided_frames), mosaic_frames)
    )


def subsample_frames(frame_indices: Sequence[int], frame_step: int) -> list[int]:
    """Greedily select indices at least `frame_step` apart from the sorted `frame_indices`."""
    selected_frames: list[int] = []
    for frame in frame_indices:
        if not selected_frames or frame >= selected_frames[-1] + frame_step:
            selected_frames.append(frame)
    return selected_frames


def _list_airborne_frames(annotations: AnnotationSet, footage: Footage) -> list[int]:
    frame_count = footage.source.frame_count
    is_landed = footage.build_cameras().is_landed
    return [
        frame
        for frame in (annotations.frame_indices or ())[:frame_count]
        if 0 <= frame < frame_count and not is_landed[frame]
    ]


def _validate_aspect_ratio(sample: Sample) -> Sample:
    width, height = sample.get_median_spec().size_wh
    annotated_width, annotated_height = sample.annotations.size_wh or (width, height)
    if abs(math.log(annotated_width * height / (annotated_height * width))) > _MAX_ASPECT_LOG_RATIO:
        raise InvalidFileError(
            sample.annotations.file,
            f"was drawn on {annotated_width}x{annotated_height} px, but {sample.path.name} has {width}x{height}; "
            "the image was turned or cropped since",
        )
    return sample


def check_mosaic_videos(mosaics: dict[str, list[int]], samples: Sequence[Sample]) -> list[str]:
    """Return a note for each video that `mosaics` omits.

    Raises `InputError` if `mosaics` matches no video, or if one of its names matches several.
    """
    name_counts = Counter(
        normalize_video_name(path.name) for path in {sample.path for sample in samples if sample.video}
    )
    if mosaics and name_counts.keys().isdisjoint(mosaics):
        raise InputError(f"--mosaic names none of the labelled videos; its first is {next(iter(mosaics))!r}")
    if ambiguous_names := [name for name in mosaics if name_counts[name] > 1]:
        raise InputError(f"--mosaic names {ambiguous_names[0]!r}, which several videos are called; rename them")
    return [
        f"--mosaic has no frame of {name}, so its own was chosen"
        for name in name_counts
        if mosaics and name not in mosaics
    ]


def describe_checked_areas(samples: Sequence[Sample]) -> list[str]:
    """Return notes on objects outside the checked areas, and on orthophotos with no checked area."""
    notes = []
    if unchecked_count := sum(sample.unchecked_count for sample in samples):
        notes.append(f"{unchecked_count} objects lie outside the checked area of their set, and were not used in it")
    names = [
        sample.path.name for sample in samples if sample.annotations.format == "vector" and sample.checked_area is None
    ]
    if names:
        notes.append(
            f"{len(names)} orthophoto(s), such as {names[0]}, have no checked area, so all their unlabelled ground "
            "counts as background; if only a part was labelled, outline it in a layer named `checked`"
        )
    return notes


def select_classes(annotated_classes: Iterable[str], requested_classes: Sequence[str]) -> list[str]:
    """Return the annotated classes that are in `requested_classes`, or all of them if it is empty.

    Raises `InputError` if no class is annotated, or a requested one is not.
    """
    names_by_key = {normalize_class_name(name): name for name in sorted(annotated_classes)}
    if not names_by_key:
        raise InputError("the labels have no box on the frames in use; label some objects, or lower --frame-step")
    if missing := [name for name in requested_classes if normalize_class_name(name) not in names_by_key]:
        raise InputError(f"--classes names {missing[0]!r}, but the labels have only {', '.join(names_by_key.values())}")
    return [
        name
        for key, name in names_by_key.items()
        if not requested_classes or key in map(normalize_class_name, requested_classes)
    ]


def select_attributes(class_name: str, boxes: Boxes) -> tuple[list[str], list[str]]:
    """Return the attributes whose value varies among `boxes`, and a note for each constant one.

    CVAT exports an attribute that was never set with its default value everywhere, which gives no training signal.
    """
    values_by_attribute = {
        attribute: set(column[np.isfinite(column)])
        for attribute, column in zip(ATTRIBUTE_NAMES, boxes.attributes.T, strict=True)
    }
    notes = [
        f"every {class_name} has the same `{attribute}` in the labels, so it was not learnt"
        for attribute, values in values_by_attribute.items()
        if len(values) == 1
    ]
    return [attribute for attribute, values in values_by_attribute.items() if len(values) > 1], notes
