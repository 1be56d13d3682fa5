"""Inference with the satellite network. Held-out scores, point predictions and maps all use it."""

from collections.abc import Iterable, Mapping
from itertools import islice

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vbd.arrays import BoolArray, FloatArray, IntArray
from vbd.ml.device import Device
from vbd.ml.layer_fusion import fuse_resnet_layers
from vbd.ml.out_of_memory import MicroBatcher
from vbd.ml.utilization import NETWORK_STOPWATCH
from vbd.satellite.modeling.config import MIN_VALID_FRACTION, ModelConfig
from vbd.satellite.modeling.network import TemporalResNet
from vbd.satellite.patch_spec import ReflectanceArray

_MIN_BATCH_PIXEL_COUNT = 1 << 18


class Predictor:
    """A `TemporalResNet` with fused layers, which takes and returns NumPy arrays."""

    def __init__(self, config: ModelConfig, state_dict: Mapping[str, Tensor], device: Device) -> None:
        self.config = config
        self.network = TemporalResNet(config, device).eval().requires_grad_(False)
        self.network.load_state_dict(state_dict)
        fuse_resnet_layers(self.network.body)
        self.network.body.to(device.dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.feature_count = self.network.classifier.in_features
        batch_pixel_count = max(device.batch_pixel_count, _MIN_BATCH_PIXEL_COUNT)
        self.batch_size = max(batch_pixel_count // config.patch_spec.patch_px**2, 1)
        self.micro_batcher = MicroBatcher()

    @NETWORK_STOPWATCH.measure()
    @torch.inference_mode()
    def extract_window_features(self, images: NDArray[np.uint16]) -> tuple[FloatArray, FloatArray]:
        """Encode every window inside the halo of `images`, of shape (images, bands, height, width).

        Return the features, of shape (images, rows, columns, features), and the valid fractions, of shape (images,
        rows, columns). If memory runs out, a batch is split by image, and a single image by row of windows.
        """
        patch_spec = self.config.patch_spec
        is_batch = len(images) > 1
        overlap_px = patch_spec.patch_px - patch_spec.cell_px

        def encode_micro_batch(items: slice) -> tuple[FloatArray, FloatArray]:
            rows = slice(items.start * patch_spec.cell_px, items.stop * patch_spec.cell_px + overlap_px)
            pixels = torch.from_numpy(images[items] if is_batch else images[:, :, rows])
            features, valid_fraction = self.network.extract_window_features(pixels, patch_spec.halo_px)
            self.network.device.check_finite(features)
            return features.movedim(1, -1).cpu().numpy(), valid_fraction.cpu().numpy()

        item_count = len(images) if is_batch else (images.shape[2] - overlap_px) // patch_spec.cell_px
        outputs = self.micro_batcher.run_in_micro_batches(
            item_count, lambda slices: list(map(encode_micro_batch, slices))
        )
        features, valid_fractions = zip(*outputs, strict=True)
        split_axis = 0 if is_batch else 1
        return np.concatenate(features, split_axis), np.concatenate(valid_fractions, split_axis)

    @NETWORK_STOPWATCH.measure()
    @torch.inference_mode()
    def aggregate_views(
        self, features: FloatArray, valid_fraction: FloatArray, center_is_valid: BoolArray
    ) -> tuple[FloatArray, IntArray]:
        """Return each position's logit and number of clear views. The arguments' first axes are (positions, slots).

        A logit is undefined where the number is 0. It is 0 unless some view has a valid center cell, so that no risk
        is reported for unobserved ground.
        """
        view_weights = valid_fraction * self.config.get_view_mask(valid_fraction)
        device = self.network.device.torch_device
        inputs = (torch.from_numpy(array).to(device).float() for array in (features, view_weights))
        logits = self.network.aggregate_views(*inputs).cpu().numpy()
        clear_view_counts = (valid_fraction >= MIN_VALID_FRACTION).sum(axis=1) * center_is_valid.any(axis=1)
        return logits, clear_view_counts

    def score_patches(
        self, patch_keys: NDArray[np.str_], patches: Iterable[tuple[str, ReflectanceArray]]
    ) -> tuple[FloatArray, IntArray]:
        """Return each position's logit and number of clear views.

        `patch_keys` has the shape (positions, slots), and `patches` yields (key, pixels). A key that it does not
        yield is an empty slot.
        """
        patch_spec = self.config.patch_spec
        features = np.zeros((*patch_keys.shape, self.feature_count), np.float32)
        valid_fraction = np.zeros(patch_keys.shape, np.float32)
        center_is_valid = np.zeros(patch_keys.shape, bool)
        nonempty_patches = ((key, pixels) for key, pixels in patches if patch_spec.crop_window(pixels)[0].any())
        while batch := dict(islice(nonempty_patches, self.batch_size)):
            batch_features, batch_fractions = self.extract_window_features(np.stack(list(batch.values())))
            for key, patch_features, patch_fraction in zip(batch, batch_features, batch_fractions, strict=True):
                slot_mask = patch_keys == key
                features[slot_mask] = patch_features[0, 0]
                valid_fraction[slot_mask] = patch_fraction[0, 0]
                center_is_valid[slot_mask] = patch_spec.get_center_valid_mask(batch[key]).item()
        return self.aggregate_views(features, valid_fraction, center_is_valid)
