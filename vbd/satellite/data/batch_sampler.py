"""Training batches. Each depends only on its step and the seed, so a resumed training gets the same batches."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vbd.arrays import BoolArray, IntArray
from vbd.ml.device import Device
from vbd.satellite.patch_spec import PatchSpec, ReflectanceArray

_BOUNDS_PATCH_COUNT = 200
_STORAGE_DTYPE = torch.int16
"""torch can neither flip nor index uint16, so those operators get a signed view of the same bits."""


@dataclass(frozen=True)
class Batch:
    """Catches and their views. A view that several catches share is stored once.

    `pixels` is a uint16 tensor on the training device, of shape (views, bands, height, width). `view_indices` has shape
    (catches, slots) and indexes `pixels`, with -1 for an empty slot.
    """

    pixels: Tensor
    view_indices: IntArray
    is_present: BoolArray

    def __getitem__(self, catch_slice: slice) -> "Batch":
        """Select catches and keep only their views.

        A single view is duplicated, since batch normalization cannot train on one image of one cell.
        """
        view_indices = self.view_indices[catch_slice]
        used_indices = np.unique(view_indices[view_indices >= 0])
        pixels = self.pixels
        if not 1 < len(used_indices) == len(pixels):
            indices = np.resize(used_indices, max(len(used_indices), 2))
            pixels = pixels.view(_STORAGE_DTYPE)[indices.tolist()].view(torch.uint16)
        new_indices = np.where(view_indices >= 0, np.searchsorted(used_indices, view_indices), -1)
        return Batch(pixels, new_indices, self.is_present[catch_slice])


@dataclass(frozen=True)
class TrainingCatches:
    """Catches sorted by position and date. `patch_keys` has shape (catches, slots), with "" for an unused slot."""

    patch_keys: NDArray[np.str_]
    position_index: IntArray
    is_present: BoolArray


@dataclass(frozen=True)
class BatchSamplerConfig:
    """Batch sampling parameters.

    `consecutive_catch_count` consecutive catches of a position are sampled together, since they share most views.
    """

    batch_size: int
    consecutive_catch_count: int
    max_view_count: int
    context_cells: int
    seed: int

    def count_steps(self, example_count: int, epochs: float) -> int:
        return math.ceil(epochs * example_count / self.batch_size)


class BatchSampler:
    """Builds the shuffled and augmented batch of any training step.

    Decoded patches stay on `device`, up to a total of `cache_bytes`, and are augmented there.
    """

    def __init__(
        self,
        examples: TrainingCatches,
        read_patch: Callable[[str], ReflectanceArray],
        patch_spec: PatchSpec,
        config: BatchSamplerConfig,
        device: Device,
        cache_bytes: int = 0,
    ) -> None:
        self.examples = examples
        patch_bytes = len(patch_spec.bands) * patch_spec.patch_px**2 * _STORAGE_DTYPE.itemsize
        self.load_patch = lru_cache(cache_bytes // patch_bytes)(
            lambda key: device.copy_to_device(torch.from_numpy(read_patch(key)).view(_STORAGE_DTYPE))
        )
        self.patch_spec = patch_spec
        self.config = config
        self._get_epoch_order = lru_cache(2)(self._shuffle_catches)

    def sample_patch_keys(self) -> list[str]:
        """Return a random sample of the training patches, from which the input normalization bounds are computed."""
        patch_keys = _list_unique_keys(self.examples.patch_keys)
        return list(np.random.default_rng(self.config.seed).permutation(patch_keys)[:_BOUNDS_PATCH_COUNT])

    def build_batch(self, step: int, rank: int = 0, worker_count: int = 1) -> Batch:
        """Build the part of the batch of `step` that belongs to the worker `rank`."""
        batch_size = self.config.batch_size
        catch_count = len(self.examples.is_present)
        sample_indices = np.array_split(np.arange(step * batch_size, (step + 1) * batch_size), worker_count)[rank]
        catch_indices = np.array(
            [self._get_epoch_order(index // catch_count)[index % catch_count] for index in sample_indices]
        )
        generator = np.random.default_rng([self.config.seed, step, rank])
        patch_keys = self._drop_random_views(self.examples.patch_keys[catch_indices], generator)
        index_by_key = {key: index for index, key in enumerate(_list_unique_keys(patch_keys))}
        view_indices = np.array([[index_by_key.get(key, -1) for key in series] for series in patch_keys])
        # All views of a position get the same shift and orientation, which a head that compares them requires.
        positions = self.examples.position_index[catch_indices]
        draws_by_position = {
            position: generator.integers(1 << 30, size=3).tolist() for position in np.unique(positions)
        }
        position_by_key = dict(zip(patch_keys.ravel(), positions.repeat(patch_keys.shape[1]), strict=True))
        pixels = [
            self._augment_patch(self.load_patch(key), *draws_by_position[position_by_key[key]]) for key in index_by_key
        ]
        return Batch(torch.stack(pixels).view(torch.uint16), view_indices, self.examples.is_present[catch_indices])

    def _shuffle_catches(self, epoch: int) -> IntArray:
        """Shuffle runs of consecutive catches of a position. The run boundaries shift by one catch per epoch."""
        generator = np.random.default_rng([self.config.seed, epoch])
        position_index = self.examples.position_index
        offsets = np.arange(len(position_index)) - np.searchsorted(position_index, position_index)
        is_run_start = (offsets == 0) | ((offsets + epoch) % self.config.consecutive_catch_count == 0)
        starts = np.flatnonzero(is_run_start)
        runs = np.split(np.arange(len(position_index)), starts[1:])
        return np.concatenate([runs[index] for index in generator.permutation(len(runs))])

    def _drop_random_views(self, patch_keys: NDArray[np.str_], generator: np.random.Generator) -> NDArray[np.str_]:
        """Keep at most `max_view_count` random views per catch, to simulate cloud cover."""
        rank = (generator.random(patch_keys.shape) + (patch_keys == "")).argsort(axis=1).argsort(axis=1)
        return np.where(rank < self.config.max_view_count, patch_keys, "")

    def _augment_patch(self, patch: Tensor, row_draw: int, column_draw: int, orientation_draw: int) -> Tensor:
        """Shift by up to half a cell within the unused halo, then flip and rotate by a multiple of 90°."""
        patch_spec = self.patch_spec
        unused_halo_px = patch_spec.halo_px - min(self.config.context_cells * patch_spec.cell_px, patch_spec.halo_px)
        max_shift_px = min(unused_halo_px, patch_spec.cell_px // 2)
        top, left = (unused_halo_px - max_shift_px + draw % (2 * max_shift_px + 1) for draw in (row_draw, column_draw))
        side_px = patch_spec.patch_px - 2 * unused_halo_px
        crop = patch[:, top : top + side_px, left : left + side_px]
        return (crop.flip(1) if orientation_draw & 4 else crop).rot90(orientation_draw & 3, (1, 2))


def _list_unique_keys(patch_keys: NDArray[np.str_]) -> list[str]:
    """Return the non-empty keys in order of first use. Sorting would differ between copies of an archive."""
    return [key for key in dict.fromkeys(patch_keys.ravel().tolist()) if key]
