"""Random changes to the geometry and the colors of a training crop."""

import math
from dataclasses import replace

import cv2
import numpy as np

from vbd.arrays import FloatArray
from vbd.drone.boxes import Boxes, RgbImage, compute_areas
from vbd.drone.data.orthophoto_windows import MIN_VISIBLE_FRACTION
from vbd.drone.media.images import get_image_size

PADDING_COLOR = (124, 116, 104)
_MAX_LOG_ZOOM = 0.35
"""From 0.7 to 1.4, since the scale that a user states for an image is often an estimate."""
_MAX_HUE_SHIFT_RAD = 0.15


def sample_patch(
    image: RgbImage, boxes: Boxes, target_xyxy: FloatArray, size_wh: tuple[int, int], rng: np.random.Generator
) -> tuple[RgbImage, Boxes]:
    """Return a zoomed, flipped and rotated patch of `image` around `target_xyxy`, with the `boxes` that it shows."""
    zoom = math.exp(rng.uniform(-_MAX_LOG_ZOOM, _MAX_LOG_ZOOM))
    # Only flips and 90° rotations keep a box tight around an object of any shape.
    axes = rng.permutation(2)
    linear = zoom * np.eye(2)[axes] * rng.choice([-1, 1], 2)
    half_size = np.minimum(np.take(size_wh, axes) / zoom, get_image_size(image)) / 2
    # The patch contains the whole target if it can. Otherwise a small patch truncates most of the objects it shows.
    max_offset = np.maximum(half_size - (target_xyxy[2:] - target_xyxy[:2]) / 2, 0)
    center = (target_xyxy[:2] + target_xyxy[2:]) / 2 + rng.uniform(-1, 1, 2) * max_offset
    center = np.clip(center, half_size, get_image_size(image) - half_size)

    shift = np.divide(size_wh, 2) - linear @ center
    pixel_center_transform = np.column_stack([linear, shift + linear.sum(axis=1) / 2 - 0.5])
    patch = np.asarray(cv2.warpAffine(image, pixel_center_transform, size_wh, borderValue=PADDING_COLOR), np.uint8)
    unclipped = np.sort(boxes.xyxy.reshape(-1, 2, 2) @ linear.T + shift, axis=1).reshape(-1, 4)
    visible = unclipped.clip(0, size_wh * 2)
    is_visible = compute_areas(visible) > MIN_VISIBLE_FRACTION * compute_areas(unclipped)
    return patch, replace(boxes, xyxy=visible)[is_visible]


def add_nodata_border(image: RgbImage, rng: np.random.Generator) -> RgbImage:
    """Return a copy of `image` that is black beyond a random line, like the edge of an orthophoto.

    Video frames have no such edge, and a detector that has never seen one reports objects along it.
    """
    angle = rng.uniform(0, 2 * math.pi)
    y, x = np.indices(image.shape[:2]) - rng.uniform(0.2, 0.8, (2, 1, 1)) * np.reshape(image.shape[:2], (2, 1, 1))
    is_nodata = x * math.cos(angle) + y * math.sin(angle) > 0
    return np.where(is_nodata[..., None], np.uint8(0), image)


def augment_photometric(image: RgbImage, rng: np.random.Generator) -> RgbImage:
    """Apply random motion blur, saturation, hue, exposure, gamma and white balance."""
    if rng.random() < 0.2:
        blur_kernel = np.zeros((7, 7), np.float32)
        dx, dy = rng.integers(-3, 4, 2).tolist()
        cv2.line(blur_kernel, (3 - dx, 3 - dy), (3 + dx, 3 + dy), 1.0)
        image = np.asarray(cv2.filter2D(image, -1, blur_kernel / blur_kernel.sum()))
    # Hue is a rotation about the gray axis, and saturation is the distance from it.
    to_gray = np.full((3, 3), 1 / 3)
    rotation, _ = cv2.Rodrigues(np.full(3, rng.uniform(-_MAX_HUE_SHIFT_RAD, _MAX_HUE_SHIFT_RAD) / math.sqrt(3)))
    image = np.asarray(cv2.transform(image, to_gray + rng.uniform(0.65, 1.35) * (rotation - to_gray)))
    exposure = rng.uniform(0.3, 0.8) if rng.random() < 0.2 else rng.uniform(0.8, 1.25)
    lookup_table = (
        np.linspace(0, 1, 256)[:, None, None] ** rng.uniform(0.75, 1.3) * exposure * rng.uniform(0.95, 1.05, 3)
    )
    return np.asarray(cv2.LUT(image, (255 * lookup_table).round().clip(0, 255).astype(np.uint8)))
