"""Crop sampling, hard negatives and augmentation."""

import tracemalloc

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from vbd.drone.boxes import Boxes
from vbd.drone.media.images import encode_jpeg
from vbd.drone.training.augmentation import augment_photometric, sample_patch
from vbd.drone.training.crop_sampler import CropSampler
from vbd.drone.training.example import Example
from vbd.drone.training.hard_negatives import find_hard_negatives

IMAGE = np.zeros((150, 220, 3), np.uint8)
IMAGE[40:60, 90:134, 2] = 255
EXAMPLES = [Example(encode_jpeg(IMAGE), Boxes.from_xyxy([(90, 40, 134, 60)]), np.array([False]))]


def find_extent(mask):
    ys, xs = np.nonzero(mask)
    return [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]


@given(st.integers(0, 1000), st.integers(40, 130), st.integers(40, 130))
def test_patch_box_aligns_with_its_object(seed, width, height):
    boxes = EXAMPLES[0].boxes
    patch, patch_boxes = sample_patch(IMAGE, boxes, boxes.xyxy[0], (width, height), np.random.default_rng(seed))
    assert patch.shape == (height, width, 3)
    np.testing.assert_allclose(
        find_extent(patch[..., 2].astype(int) - patch[..., 0] > 127), patch_boxes.xyxy[0], atol=1
    )


@given(st.integers(0, 1000), st.sampled_from([None, 64, 128]))
def test_boxes_of_a_batch_are_filled_by_their_objects(seed, crop_px):
    batch = CropSampler(EXAMPLES, crop_px, 4).sample_batch([seed])
    for pixels, boxes in zip(batch.pixels_nhwc, batch.boxes, strict=True):
        is_blue = pixels[..., 2].astype(int) - pixels[..., 0] > 20
        for left, top, right, bottom in boxes.xyxy.round().astype(int):
            assert is_blue[top:bottom, left:right].mean() > 0.85


def test_targeted_crop_contains_entire_object():
    # In an image this large, a crop at a random position almost never shows the object.
    example = Example(
        encode_jpeg(np.zeros((1500, 1500, 3), np.uint8)), Boxes.from_xyxy([(700, 700, 730, 730)]), np.array([False])
    )
    boxes = Boxes.concatenate(CropSampler([example], 64, 200).sample_batch([0]).boxes)
    is_truncated = ((boxes.xyxy <= 0) | (boxes.xyxy >= 64)).any(axis=1)
    assert 80 < len(boxes) < 120
    assert is_truncated.sum() <= 1


def test_only_patches_without_objects_get_a_nodata_border():
    white = encode_jpeg(np.full((300, 300, 3), 255, np.uint8))
    example = Example(white, Boxes.from_xyxy([(140, 140, 160, 160)]), np.array([False]))
    batch = CropSampler([example], 64, 400).sample_batch([0])
    has_nodata = (batch.pixels_nhwc == 0).any(axis=(1, 2, 3))
    has_object = np.array([len(boxes) > 0 for boxes in batch.boxes])
    assert not has_nodata[has_object].any()
    assert 0.08 < has_nodata[~has_object].mean() < 0.25


def test_patches_of_a_crop_label_the_same_classes():
    examples = [
        Example(EXAMPLES[0].jpeg, Boxes.from_xyxy([(90, 40, 134, 60)], label), np.arange(2) != label)
        for label in (0, 1)
    ]
    batch = CropSampler(examples, 128, 40).sample_batch([0])
    assert max(map(len, batch.boxes)) > 2
    for boxes, unlabeled_mask in zip(batch.boxes, batch.unlabeled_masks, strict=True):
        assert not unlabeled_mask[boxes.label].any()


def test_hard_negatives_have_the_color_of_the_objects_and_come_from_images_that_label_them():
    image = np.full((400, 400, 3), 120, np.uint8)
    image[40:72, 40:72] = image[300:332, 200:232] = (30, 100, 220)
    image[300:332, 40:72] = (220, 30, 30)
    labeled = Example(encode_jpeg(image), Boxes.from_xyxy([(40, 40, 72, 72)]), np.array([False]))
    unlabeled = Example(labeled.jpeg, Boxes.from_xyxy(), np.array([True]))
    [negatives] = find_hard_negatives([unlabeled, labeled])
    assert set(negatives.example_indices) == {1}
    assert (abs(negatives.positions_xy - [216, 316]) <= 16).all()


def test_cache_is_bounded_in_bytes_after_small_first_image():
    images = [np.zeros((8, 8, 3), np.uint8), *(np.full((600, 600, 3), 8 * level, np.uint8) for level in range(30))]
    examples = [Example(encode_jpeg(image), Boxes.from_xyxy([(1, 1, 6, 6)]), np.array([False])) for image in images]
    sampler = CropSampler(examples, 32, 100, cache_bytes=4_000_000)
    tracemalloc.start()
    sampler.sample_batch([0])
    retained_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    # Three of the 1.08 MB images fit.
    assert 3_200_000 < retained_bytes < 4_300_000


def test_seed_determines_batch():
    first, repeated, different = (
        CropSampler(EXAMPLES, 96, 4).sample_batch([0, step]).pixels_nhwc for step in (5, 5, 6)
    )
    assert (first == repeated).all()
    assert (first != different).any()


def test_some_crops_are_dark_and_some_blurred():
    rng = np.random.default_rng(0)
    crops = [augment_photometric(IMAGE, rng)[..., 2] for _ in range(100)]
    assert 0 < sum(crop.max() < 128 for crop in crops) < 30
    assert 0 < sum(len(np.unique(crop)) > 2 for crop in crops) < 40
