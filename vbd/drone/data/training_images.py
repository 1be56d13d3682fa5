"""The frames and orthophoto windows of each sample, at the working resolution."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from upath import UPath

from vbd.arrays import BoolArray
from vbd.drone.boxes import Boxes
from vbd.drone.camera.labeled_images import MAX_UNTILED_SIDE_PX
from vbd.drone.data.dataset import Sample
from vbd.drone.data.orthophoto_windows import TrainingWindow, plan_windows, select_visible_boxes
from vbd.drone.detection.resolution import WorkingResolution
from vbd.drone.media.images import compute_resampled_size
from vbd.drone.media.orthophoto import Orthophoto
from vbd.drone.media.orthophoto_reader import PixelWindow
from vbd.io.hashing import compute_cache_key

_MASK_STEP_PX = 8
"""The cell size of a downsampled validity mask."""
SplitKey = tuple[UPath, PixelWindow | None]
"""What cross-validation keeps together: a video, an image, or one tile of an orthophoto."""


@dataclass(frozen=True)
class TrainingImage:
    """One frame or `window` for training or evaluation. `boxes` are at the working resolution, `size_wh`.

    For a window, `sample.image_specs` has the window's size, and `valid_mask` is its downsampled validity mask if it
    has any invalid pixel.
    """

    sample: Sample
    frame: int
    size_wh: tuple[int, int]
    boxes: Boxes
    unlabeled_mask: BoolArray
    window: TrainingWindow | None = None
    valid_mask: BoolArray | None = None

    @property
    def split_key(self) -> SplitKey:
        return self.sample.path, self.window.tile if self.window else None


ResampledFiles = list[tuple[UPath, list[TrainingImage]]]
"""The shard files of the resampling stage, each with the images that it stores."""
TrainingExamples = list[tuple[UPath, dict[int, tuple[Boxes, BoolArray, BoolArray | None]]]]
"""Resampled shard files, each with the fields of an `Example` after `jpeg`, by the index of the image in the file."""
ImageDetections = list[tuple[TrainingImage, Boxes]]
"""Images with a model's detections, in the pixel coordinates and frame indices of the source file."""


def hash_examples(examples: TrainingExamples) -> str:
    """Return a cache key of the selected images and their labels."""
    arrays = [
        array
        for _, labels_by_index in examples
        for boxes, unlabeled_mask, _ in labels_by_index.values()
        for array in (boxes.xyxy, boxes.label, boxes.attributes, unlabeled_mask)
    ]
    return compute_cache_key([(file.stem, list(labels_by_index)) for file, labels_by_index in examples], *arrays)


def apply_validity_masks(images: Sequence[TrainingImage], masks: Iterable[BoolArray | None]) -> list[TrainingImage]:
    """Return the windows that have valid pixels, without their boxes on nodata."""
    return [
        image
        if mask.all()
        else replace(image, boxes=select_visible_boxes(image.boxes, mask), valid_mask=_downsample_mask(mask))
        for image, mask in zip(images, masks, strict=True)
        if mask is not None
    ]


def _downsample_mask(mask: BoolArray) -> BoolArray:
    """A cell is set if any of its pixels is, so a mask never becomes empty."""
    row_starts, column_starts = (np.arange(0, side, _MASK_STEP_PX) for side in mask.shape)
    return np.asarray(np.logical_or.reduceat(np.logical_or.reduceat(mask, row_starts), column_starts, axis=1))


def _plan_window_images(
    sample: Sample, orthophoto: Orthophoto, resolution: WorkingResolution, classes: Sequence[str]
) -> Iterator[TrainingImage]:
    spec = sample.image_specs[0]
    ground_truth = sample.get_ground_truth_boxes(classes)
    unlabeled_mask = sample.get_unlabeled_mask(classes)
    orthophoto = orthophoto.with_white_level()
    if resolution.long_side_px and not resolution.gsd_m and max(orthophoto.size_wh) <= MAX_UNTILED_SIDE_PX:
        bounds = (0, 0, *orthophoto.size_wh)
        windows = [TrainingWindow(orthophoto, resolution.get_scale_factor(spec), bounds, bounds, sample.checked_area)]
    else:
        windows = plan_windows(
            orthophoto, resolution.get_scale_factor(spec, is_tiled=True), ground_truth, sample.checked_area
        )
    for window in windows:
        window_sample = replace(sample, image_specs={0: replace(spec, size_wh=window.source_size_wh)})
        yield TrainingImage(window_sample, 0, window.size_wh, window.crop_boxes(ground_truth), unlabeled_mask, window)


def plan_training_images(
    sample: Sample, resolution: WorkingResolution, classes: Sequence[str]
) -> Iterator[TrainingImage]:
    """Yield the frames or orthophoto windows of `sample`, with their boxes at the working resolution."""
    if sample.orthophoto:
        yield from _plan_window_images(sample, sample.orthophoto, resolution, classes)
        return
    ground_truth = sample.get_ground_truth_boxes(classes)
    unlabeled_mask = sample.get_unlabeled_mask(classes)
    for frame, spec in sample.image_specs.items():
        size_wh = compute_resampled_size(spec.size_wh, resolution.get_scale_factor(spec))
        yield TrainingImage(
            sample,
            frame,
            size_wh,
            ground_truth[ground_truth.frame == frame].resize(spec.size_wh, size_wh),
            unlabeled_mask,
        )
