from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import expit
from torchvision.models import resnet18

from tests.helpers.scenes import make_patch_spec
from vbd.errors import InvalidFileError
from vbd.ml.device import Device
from vbd.ml.optimization import LearningRateSchedule
from vbd.satellite.bands import BANDS, get_input_bands
from vbd.satellite.data.batch_sampler import BatchSampler, BatchSamplerConfig, TrainingCatches
from vbd.satellite.modeling.config import ModelConfig
from vbd.satellite.modeling.network import TemporalResNet
from vbd.satellite.modeling.predictor import Predictor
from vbd.satellite.modeling.pretrained import load_initial_weights
from vbd.satellite.modeling.train_step import TrainStep, fit_input_bounds

CPU = Device.select_device(precision="float32")
HEADS = ["single", "mean", "attention", "conv"]


def make_model_config(inputs="all", head="mean", **overrides):
    return ModelConfig(make_patch_spec(**{"bands": get_input_bands(inputs, BANDS)} | overrides), inputs, head)


def make_toy_dataset(config, catch_count=16):
    """Return catches and their pixels by patch key.

    Positives have twice the red reflectance. Each position has two catches, which share four of their five views.
    """
    generator = np.random.default_rng(0)
    side_px = config.patch_spec.patch_px
    position_index = np.arange(catch_count) // 2
    patch_keys = np.array(
        [[f"{position_index[index]} {index % 2 + slot}" for slot in range(5)] for index in range(catch_count)]
    )
    band_gains = np.array([2 if band == "B04" else 1 for band in config.patch_spec.bands])[:, None, None]
    pixels = {}
    for key in np.unique(patch_keys):
        label = int(key.split()[0]) % 2
        noise = generator.integers(800, 1200, (len(band_gains), side_px, side_px))
        pixels[key] = (noise * band_gains**label).astype(np.uint16)
    used_keys = np.where(config.get_view_mask(np.ones(patch_keys.shape)), patch_keys, "")
    return TrainingCatches(used_keys, position_index, position_index % 2 == 1), pixels


def train_network(config, examples, pixels, step_count, optimizer="adamw", batch_size=8, device=CPU):
    """Return the trained network and the loss of each step."""
    torch.manual_seed(0)
    network = TemporalResNet(config, device, 0.2)
    sampler = BatchSampler(examples, pixels.get, config.patch_spec, BatchSamplerConfig(batch_size, 2, 5, 3, 0), device)
    fit_input_bounds(network, map(pixels.get, sampler.sample_patch_keys()))
    train_step = TrainStep(network, LearningRateSchedule(optimizer, 2e-3, step_count), 1)
    return network, [float(train_step.step(step, sampler.build_batch(step))) for step in range(step_count)]


@pytest.mark.parametrize(
    ("inputs", "head"),
    [*((inputs, "single") for inputs in ("rgb", "indices", "b4-b8a-b11")), *(("all", head) for head in HEADS)],
)
def test_every_input_and_head_learns(inputs, head):
    config = make_model_config(inputs, head, window_px=16, context="none")
    examples, pixels = make_toy_dataset(config)
    network, _ = train_network(config, examples, pixels, 20)
    logits, _ = Predictor(config, network.state_dict(), CPU).score_patches(examples.patch_keys, pixels.items())
    assert logits[examples.is_present].min() > logits[~examples.is_present].max() + 1


@pytest.mark.parametrize(("context", "head", "optimizer"), [("real", "mean", "adamw"), ("none", "conv", "sgd-fixed")])
@pytest.mark.slow
def test_full_size_network_reduces_its_loss(context, head, optimizer):
    config = make_model_config("all", head, window_px=224, cell_px=32, context=context)
    examples, pixels = make_toy_dataset(config, 2)
    network, losses = train_network(config, examples, pixels, 3, optimizer, batch_size=1)
    assert losses[-1] < losses[0]
    assert network.classifier.in_features == 512


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_reduced_precision_learns_and_agrees_with_float32(dtype):
    config = make_model_config("rgb", window_px=16, context="none")
    reduced_device = Device(torch.device("cpu"), dtype)
    examples, pixels = make_toy_dataset(config, 4)
    network, losses = train_network(config, examples, pixels, 10, batch_size=4, device=reduced_device)
    float32_logits, reduced_logits = (
        Predictor(config, network.state_dict(), device).score_patches(examples.patch_keys, pixels.items())[0]
        for device in (CPU, reduced_device)
    )
    assert losses[-1] < losses[0] / 2
    assert abs(expit(float32_logits) - expit(reduced_logits)).max() < 0.02


def test_input_bounds_are_percentiles_of_valid_pixels():
    config = make_model_config(bands=("B04",), window_px=16, context="none")
    patch = np.concatenate([np.arange(1, 101), np.zeros(156)]).astype(np.uint16).reshape(1, 16, 16)
    network = TemporalResNet(config, CPU)
    fit_input_bounds(network, [patch])
    assert network.bounds.ravel().tolist() == pytest.approx([2.98, 98.02])


@pytest.mark.parametrize("head", HEADS)
def test_empty_slot_does_not_affect_the_logit(head):
    config = make_model_config(head=head)
    predictor = Predictor(config, TemporalResNet(config, CPU).state_dict(), CPU)
    features = np.random.default_rng(0).normal(size=(1, 5, 128)).repeat(3, axis=0)
    features[1, [1, 4]] = 99
    features[2, 3] = 99
    valid_fraction = np.tile([1, 0, 0.6, 0.9, 0.05], (3, 1))
    logits, clear_view_counts = predictor.aggregate_views(features, valid_fraction, np.eye(3, 5, 3, bool))
    assert logits[0] == pytest.approx(logits[1])
    assert logits[2] != pytest.approx(logits[1])
    assert clear_view_counts.tolist() == [3, 3, 0]


@pytest.mark.parametrize("cell_px", [8, 32])
def test_window_of_a_large_image_has_the_features_of_its_patch(cell_px):
    config = make_model_config("rgb", window_px=3 * cell_px, cell_px=cell_px)
    predictor = Predictor(config, TemporalResNet(config, CPU).state_dict(), CPU)
    predictor.network.bounds[1] = 3000
    side_px = config.patch_spec.patch_px
    shape = (1, 3, 700 // cell_px * cell_px, side_px + 2 * cell_px)
    image = np.random.default_rng(0).integers(0, 3000, shape, np.uint16)
    patch = image[..., 5 * cell_px :, cell_px:][..., :side_px, :side_px]
    image_features, image_fraction = predictor.extract_window_features(image)
    patch_features, patch_fraction = predictor.extract_window_features(patch)
    assert image_features[0, 5, 1] == pytest.approx(patch_features[0, 0, 0], abs=2e-3 * float(patch_features.max()))
    assert image_fraction[0, 5, 1] == patch_fraction.item()


def test_epoch_has_every_catch_once_and_batches_are_split_among_workers():
    config = make_model_config(window_px=8, bands=("B04",))
    examples, pixels = make_toy_dataset(config)
    sampler_config = BatchSamplerConfig(8, 2, 5, 1, 0)
    sampler = BatchSampler(
        replace(examples, is_present=np.arange(16)), pixels.get, config.patch_spec, sampler_config, CPU
    )
    batches = [sampler.build_batch(step, rank, 3) for step in (0, 1) for rank in range(3)]
    assert sorted(np.concatenate([batch.is_present for batch in batches])) == list(range(16))
    assert sampler.build_batch(0).pixels.shape == (4 * 6, 1, 24, 24)

    two_examples = TrainingCatches(*(column[:2] for column in vars(examples).values()))
    small_sampler = BatchSampler(two_examples, pixels.get, config.patch_spec, sampler_config, CPU)
    assert [len(small_sampler.build_batch(0, rank, 4).is_present) for rank in range(4)] == [2] * 4


def test_first_layer_filters_are_matched_by_band(tmp_directory):
    rgb_weights = resnet18().state_dict()
    torch.save(rgb_weights, tmp_directory / "rgb.pth")
    state_dict = load_initial_weights(tmp_directory / "rgb.pth", make_model_config(bands=("B02", "B04", "B11")))
    red, _, blue = rgb_weights["conv1.weight"].unbind(1)
    expected_filters = torch.stack([blue, red, rgb_weights["conv1.weight"].mean(1)], 1)
    assert torch.allclose(state_dict["body.conv1.weight"], expected_filters)

    sentinel_weights = rgb_weights | {"conv1.weight": torch.arange(13.0)[None, :, None, None].repeat(64, 1, 7, 7)}
    encoders = {
        f"module.encoder_{role}.{name}": tensor
        for role, weights in (("q", sentinel_weights), ("k", rgb_weights))
        for name, tensor in weights.items()
    }
    torch.save({"epoch": 99, "state_dict": encoders}, tmp_directory / "moco.pth")
    filters = load_initial_weights(tmp_directory / "moco.pth", make_model_config("b4-b8a-b11"))["body.conv1.weight"]
    assert (filters[0, :, 0, 0] * 3 / 13).tolist() == pytest.approx([3, 8, 11])

    torch.save({"conv1.weight": rgb_weights["conv1.weight"]}, tmp_directory / "part.pth")
    with pytest.raises(InvalidFileError, match="not a ResNet-18"):
        load_initial_weights(tmp_directory / "part.pth", make_model_config())
