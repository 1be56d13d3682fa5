"""Fine-tuning batches: an augmented crop around each of several reviewed boxes."""

from collections.abc import Sequence

import numpy as np

from vbd.drone.media.images import decode_jpeg
from vbd.drone.training.augmentation import augment_photometric, sample_patch
from vbd.drone.training.example import Example
from vbd.drone.training.train_step import Batch

_CROP_PX = 96
_BATCH_SIZE = 6


def sample_verdict_batch(examples: Sequence[Example], seed: Sequence[int]) -> Batch:
    """Return crops of random `examples`, each of which has one box. The batch depends only on `seed`."""
    rng = np.random.default_rng(seed)
    selected = [examples[index] for index in rng.integers(len(examples), size=_BATCH_SIZE)]
    # The crop must show enough of its box even at the largest zoom.
    largest_side_px = max(float(example.boxes.sizes_wh.max()) for example in selected)
    crop_px = max(_CROP_PX, 32 * int(np.ceil(largest_side_px / 32)))
    patches = [
        sample_patch(decode_jpeg(example.jpeg), example.boxes, example.boxes.xyxy[0], (crop_px, crop_px), rng)
        for example in selected
    ]
    pixels = np.stack([augment_photometric(patch, rng) for patch, _ in patches])
    return Batch(pixels, [boxes for _, boxes in patches], [example.unlabeled_mask for example in selected])
