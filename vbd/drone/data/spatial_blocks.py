"""Cross-validation folds for images and orthophotos: contiguous blocks of ground with equal numbers of objects."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.spatial import KDTree
from upath import UPath

from vbd.arrays import FloatArray, IntArray
from vbd.drone.data.folds import Fold
from vbd.drone.data.training_images import TrainingImage
from vbd.geo.geodesy import lonlat_to_ecef

_DEFAULT_PHOTO_RADIUS_M = 50.0


def split_blocks(images: Sequence[TrainingImage], digests: Mapping[UPath, str], fold_count: int) -> list[Fold]:
    """Return up to `fold_count` folds of `images`, none of which is a video frame.

    Datasets that label different classes are split separately, so that each fold can learn every class. Images with a
    position are cut into strips across their longest extent, and the others into runs of file names. Copies of a file
    are in one fold, and a fold does not train on a photo that may overlap one that it holds out.
    """
    images = sorted(images, key=lambda image: str(image.sample.path))
    xyz = lonlat_to_ecef(np.array([_locate_image(image) for image in images]).reshape(-1, 2))
    is_located = np.isfinite(xyz[:, 0])
    groups = defaultdict(list)
    for index, image in enumerate(images):
        groups[image.unlabeled_mask.tobytes(), is_located[index]].append(index)
    fold_indices = np.zeros(len(images), int)
    for (_, has_positions), group in groups.items():
        indices = np.array(group)[_order_along_longest_axis(xyz[group])] if has_positions else np.array(group)
        fold_indices[indices] = _cut_equal_runs(np.array([len(images[index].boxes) for index in indices]), fold_count)
    first_copies: dict[object, int] = {}
    for index, image in enumerate(images):
        content = digests[image.sample.path], image.window and image.window.tile
        fold_indices[index] = first_copies.setdefault(content, fold_indices[index])

    neighbors = _find_overlapping_photos(images, xyz)
    folds = []
    for fold_index in np.unique(fold_indices):
        held_out = np.flatnonzero(fold_indices == fold_index).tolist()
        overlapping = {neighbor for index in held_out for neighbor in neighbors.get(index, ())}
        folds.append(
            Fold(
                frozenset(images[index].split_key for index in held_out),
                frozenset(images[index].split_key for index in overlapping),
            )
        )
    return folds


def _locate_image(image: TrainingImage) -> FloatArray:
    """Return the longitude and latitude of the center, or NaN."""
    if image.window:
        return image.window.orthophoto.pixels_to_lonlat(np.reshape(image.window.tile, (2, 2)).mean(axis=0))
    return np.array(image.sample.photo_lon_lat or (np.nan, np.nan))


def _order_along_longest_axis(xyz: FloatArray) -> IntArray:
    offsets = xyz - xyz.mean(axis=0)
    axis = np.linalg.eigh(offsets.T @ offsets).eigenvectors[:, -1]
    return np.argsort(offsets @ axis * np.sign(axis[abs(axis).argmax()]), kind="stable")


def _cut_equal_runs(object_counts: IntArray, run_count: int) -> IntArray:
    """Return the run of each image. Images without objects have a small weight, which divides them too."""
    weights = object_counts + 1e-3
    return np.asarray((np.cumsum(weights) - weights / 2) / weights.sum() * run_count).astype(int)


def _find_overlapping_photos(images: Sequence[TrainingImage], xyz: FloatArray) -> dict[int, list[int]]:
    """Return, for each geotagged photo, the photos that are within twice the radius of its footprint."""
    indices = np.flatnonzero([image.sample.photo_lon_lat is not None for image in images])
    specs = [images[index].sample.image_specs[0] for index in indices.tolist()]
    radii_m = np.nan_to_num([np.hypot(*spec.size_wh) * spec.gsd_m / 2 for spec in specs], nan=_DEFAULT_PHOTO_RADIUS_M)
    neighbors = KDTree(xyz[indices]).query_ball_point(xyz[indices], 2 * radii_m)
    return {int(index): indices[found].tolist() for index, found in zip(indices, neighbors, strict=True)}
