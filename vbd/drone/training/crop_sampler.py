"""Training batches: crops that are assembled from patches of objects, hard negatives and random ground."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, product
from threading import Lock

import numpy as np
from cachetools import LRUCache, cached

from vbd.arrays import BoolArray, FloatArray
from vbd.drone.boxes import Boxes, RgbImage
from vbd.drone.media.images import decode_jpeg, get_image_size
from vbd.drone.training.augmentation import PADDING_COLOR, add_nodata_border, augment_photometric, sample_patch
from vbd.drone.training.example import Example
from vbd.drone.training.hard_negatives import find_hard_negatives
from vbd.drone.training.train_step import Batch

_OBJECT_FRACTION = 0.5
_HARD_NEGATIVE_FRACTION = 0.3
"""The fractions of the patches that target an object and a hard negative. The rest are at random positions."""
_HARD_NEGATIVE_RADIUS_PX = 12
_NODATA_FRACTION = 0.15
"""Of the patches without objects, the fraction that gets a nodata border."""
_SPLIT_PROBABILITY = 0.8
"""The probability that a crop is divided along each axis, if it is large enough for two patches."""
_MIN_PATCH_PX = 40
_CACHE_BYTES = 1 << 28


class CropSampler:
    """Samples batches of augmented crops.

    A crop is a grid of up to four patches from different images, so a step sees several times as many objects as in
    one contiguous crop. A batch depends only on its seed, so a resumed training sees the same crops as an uninterrupted
    one. Without `crop_px`, batches hold full images that are only flipped horizontally, as in the paper. Decoded images
    are cached up to a total of `cache_bytes`.
    """

    def __init__(
        self, examples: Sequence[Example], crop_px: int | None, batch_size: int, cache_bytes: int = _CACHE_BYTES
    ) -> None:
        self.examples = examples
        self.crop_px = crop_px
        self.batch_size = batch_size
        self.decode_cached = cached(LRUCache(cache_bytes, lambda image: image.nbytes), lock=Lock())(decode_jpeg)
        all_boxes = Boxes.from_images([example.boxes for example in examples])
        self.objects_by_class = [all_boxes[all_boxes.label == label] for label in np.unique(all_boxes.label)]
        self.negatives_by_class = find_hard_negatives(examples) if crop_px else []

    def sample_batch(self, seed: Sequence[int]) -> Batch:
        """Return `batch_size` crops, padded at the right and bottom to a common size."""
        rng = np.random.default_rng(seed)
        crops = [
            self._sample_crop(rng, self.crop_px) if self.crop_px else self._sample_full_image(rng)
            for _ in range(self.batch_size)
        ]
        images, boxes, unlabeled_masks = zip(*crops, strict=True)
        pixels = np.full((len(images), *np.max([image.shape for image in images], axis=0)), PADDING_COLOR, np.uint8)
        for padded, image in zip(pixels, images, strict=True):
            padded[: image.shape[0], : image.shape[1]] = image
        return Batch(pixels, list(boxes), list(unlabeled_masks))

    def _sample_full_image(self, rng: np.random.Generator) -> tuple[RgbImage, Boxes, BoolArray]:
        example = self.examples[int(rng.integers(len(self.examples)))]
        image = self.decode_cached(example.jpeg)
        boxes = example.boxes
        if rng.random() < 0.5:
            mirrored = boxes.xyxy[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [image.shape[1], 0] * 2
            image = image[:, ::-1]
            boxes = replace(boxes, xyxy=mirrored)
        return image, boxes, example.unlabeled_mask

    def _sample_crop(self, rng: np.random.Generator, crop_px: int) -> tuple[RgbImage, Boxes, BoolArray]:
        crop = np.empty((crop_px, crop_px, 3), np.uint8)
        boxes_by_patch = []
        unlabeled_mask = None
        for (left, right), (top, bottom) in product(_sample_spans(rng, crop_px), _sample_spans(rng, crop_px)):
            example, target_xyxy = self._sample_target(rng)
            # The loss has one mask for a crop, so its patches must label the same classes.
            while unlabeled_mask is not None and (example.unlabeled_mask != unlabeled_mask).any():
                example, target_xyxy = self._sample_target(rng)
            unlabeled_mask = example.unlabeled_mask
            image = self.decode_cached(example.jpeg)
            patch, boxes = sample_patch(image, example.boxes, target_xyxy, (right - left, bottom - top), rng)
            if not len(boxes) and rng.random() < _NODATA_FRACTION:
                patch = add_nodata_border(patch, rng)
            crop[top:bottom, left:right] = augment_photometric(patch, rng)
            boxes_by_patch.append(replace(boxes, xyxy=boxes.xyxy + np.tile([left, top], 2)))
        return crop, Boxes.concatenate(boxes_by_patch), example.unlabeled_mask

    def _sample_target(self, rng: np.random.Generator) -> tuple[Example, FloatArray]:
        """Return an example and the box that a patch of it must show. Rare and common classes are equally frequent."""
        choice = rng.random()
        if choice < _OBJECT_FRACTION and self.objects_by_class:
            objects = self.objects_by_class[rng.integers(len(self.objects_by_class))]
            index = rng.integers(len(objects))
            return self.examples[objects.frame[index]], objects.xyxy[index]
        if choice < _OBJECT_FRACTION + _HARD_NEGATIVE_FRACTION and self.negatives_by_class:
            negatives = self.negatives_by_class[rng.integers(len(self.negatives_by_class))]
            index = rng.integers(len(negatives.positions_xy))
            xy = negatives.positions_xy[index]
            target_xyxy = np.concatenate([xy - _HARD_NEGATIVE_RADIUS_PX, xy + _HARD_NEGATIVE_RADIUS_PX])
            return self.examples[negatives.example_indices[index]], target_xyxy
        while True:
            example = self.examples[int(rng.integers(len(self.examples)))]
            position = rng.uniform(0, 1, 2)
            mask = example.valid_mask
            if mask is None or mask[tuple((position[::-1] * mask.shape).astype(int))]:
                return example, np.tile(position * get_image_size(self.decode_cached(example.jpeg)), 2)


def _sample_spans(rng: np.random.Generator, crop_px: int) -> list[tuple[int, int]]:
    """Return the start and stop of the one or two patches along an axis."""
    if crop_px < 2 * _MIN_PATCH_PX or rng.random() >= _SPLIT_PROBABILITY:
        return [(0, crop_px)]
    return list(pairwise([0, int(rng.integers(_MIN_PATCH_PX, crop_px - _MIN_PATCH_PX + 1)), crop_px]))
