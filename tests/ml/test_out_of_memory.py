"""Out-of-memory recovery without a GPU: a hook raises `torch.OutOfMemoryError` when a layer's input is too large."""

import numpy as np
import pytest
import torch

from tests.satellite.modeling.test_network import CPU, make_model_config, make_toy_dataset
from vbd.drone.boxes import Boxes
from vbd.drone.detection.faster_rcnn import FasterRCNNWithAttributes
from vbd.drone.training import train_step as drone_train_step
from vbd.errors import VbdError
from vbd.ml.optimization import LearningRateSchedule
from vbd.satellite.data.batch_sampler import BatchSampler, BatchSamplerConfig
from vbd.satellite.modeling.network import TemporalResNet
from vbd.satellite.modeling.predictor import Predictor
from vbd.satellite.modeling.train_step import TrainStep, fit_input_bounds


def limit_memory(layer, fits_in_memory):
    """Make `layer` raise `torch.OutOfMemoryError` for an input that does not satisfy `fits_in_memory`."""

    def check_inputs(_, inputs):
        if not fits_in_memory(inputs[0]):
            raise torch.OutOfMemoryError

    layer.register_forward_pre_hook(check_inputs)


@pytest.mark.parametrize("image_count", [1, 5])
def test_micro_batched_features_match_full_batch(image_count):
    config = make_model_config(window_px=16)
    patch_spec = config.patch_spec
    side_px = patch_spec.patch_px + (6 * patch_spec.cell_px if image_count == 1 else 0)
    shape = (image_count, len(patch_spec.bands), side_px, side_px)
    pixels = np.random.default_rng(0).integers(1, 3000, shape, np.uint16)
    torch.manual_seed(0)
    network = TemporalResNet(config, CPU)
    fit_input_bounds(network, pixels)
    predictor = Predictor(config, network.state_dict(), CPU)
    expected_features = predictor.extract_window_features(pixels)
    limit_memory(predictor.network.body.layer1, lambda x: len(x) * x.shape[2] < 0.8 * image_count * side_px / 4)
    for actual, expected in zip(predictor.extract_window_features(pixels), expected_features, strict=True):
        np.testing.assert_allclose(actual, expected, atol=0.005)  # The halo is truncated, as at a block's border.
    assert expected_features[0].std(axis=(0, 1)).max() > 0.1
    assert predictor.micro_batcher.micro_batch_count > 1
    limit_memory(predictor.network.body.layer1, lambda _: False)
    with pytest.raises(VbdError, match="too little memory"):
        predictor.extract_window_features(pixels)


def test_micro_batched_satellite_step_matches_full_batch_with_frozen_batch_norm():
    config = make_model_config(window_px=16, context="none")
    examples, pixels = make_toy_dataset(config)
    batch = BatchSampler(examples, pixels.get, config.patch_spec, BatchSamplerConfig(7, 2, 5, 3, 0), CPU).build_batch(0)
    results = []
    for max_images in (100, 10):
        torch.manual_seed(0)
        network = TemporalResNet(config, CPU)
        train_step = TrainStep(network, LearningRateSchedule("sgd-fixed", 0.1, 1), 1)
        limit_memory(network.eval().body.layer1, lambda x, max_images=max_images: len(x) <= max_images)
        results.append((train_step.step(0, batch), network.body.conv1.weight.grad))
    assert train_step.micro_batcher.micro_batch_count >= 4
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-4)


def test_micro_batched_detector_step_uses_every_crop():
    network = FasterRCNNWithAttributes("resnet18-fpn", 1, CPU)
    train_step = drone_train_step.TrainStep(network, LearningRateSchedule("sgd", 0.002, 10))
    micro_batch_sizes = []

    def fits_in_memory(images):
        if len(images) <= 2:
            micro_batch_sizes.append(len(images))
            return True
        return False

    limit_memory(network.backbone, fits_in_memory)
    batch = drone_train_step.Batch(
        np.full((5, 64, 64, 3), 99, np.uint8), [Boxes.from_xyxy([(9, 9, 40, 40)], 0)] * 5, [np.array([False])] * 5
    )
    train_step.step(0, batch)
    micro_batch_sizes.clear()
    assert train_step.step(1, batch) > 0
    assert sum(micro_batch_sizes) == 5
