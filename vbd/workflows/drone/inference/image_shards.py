"""Inference shards for resampled images, and reading their detections."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from upath import UPath

from vbd.drone.data.training_images import ImageDetections, ResampledFiles
from vbd.runtime.distributed.shards import Shard
from vbd.workflows.drone.inference.shard_files import read_boxes


def plan_image_shards(resampled_files: ResampledFiles) -> list[Shard[UPath]]:
    """Return a shard per resampled file. Their keys do not include the model."""
    return [Shard(str(images[0].sample.path), "", file.stem, file) for file, images in resampled_files]


def read_image_detections(resampled_files: ResampledFiles, result_files: Sequence[UPath | None]) -> ImageDetections:
    """Return each image with its detections, in source pixels. The images of a failed shard are omitted."""
    image_detections = []
    for (_, images), file in zip(resampled_files, result_files, strict=True):
        if not file:
            continue
        boxes = read_boxes(file)
        for index, image in enumerate(images):
            source_size_wh = image.sample.image_specs[image.frame].size_wh
            image_boxes = boxes[boxes.frame == index].resize(image.size_wh, source_size_wh)
            image_detections.append((image, replace(image_boxes, frame=np.full(len(image_boxes), image.frame))))
    return image_detections
