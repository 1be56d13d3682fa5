"""Initial weights for training, with the first layer's filters matched to the input channels by band."""

import re

import torch
from torch import Tensor
from upath import UPath

from vbd.errors import InvalidFileError
from vbd.io.paths import resolve_path
from vbd.ml.device import Device
from vbd.ml.pretrained import IMAGENET_REPOSITORIES, WEIGHT_SUFFIXES, download_from_hub, read_state_dict
from vbd.satellite.bands import BANDS, RGB
from vbd.satellite.modeling.config import ModelConfig
from vbd.satellite.modeling.network import TemporalResNet

_BANDS_BY_COUNT = {
    3: RGB,
    10: tuple(band for band in BANDS if band not in ("B01", "B09", "B10")),
    12: tuple(band for band in BANDS if band != "B10"),
    13: BANDS,
}


def resolve_weights_file(weights_source: str) -> UPath:
    """Return the file for `imagenet`, a path or a Hugging Face id, downloading it if needed."""
    if weights_source == "imagenet":
        return download_from_hub(IMAGENET_REPOSITORIES["resnet18"])
    path = resolve_path(weights_source)
    if path.is_file():
        return path
    if (
        weights_source.count("/") == 1
        and not weights_source.startswith(("/", ".", "~"))
        and not weights_source.endswith(WEIGHT_SUFFIXES)
    ):
        return download_from_hub(weights_source)
    raise InvalidFileError(path, "does not exist; --weights takes imagenet, random, a file or a Hugging Face id")


def load_initial_weights(path: UPath, config: ModelConfig) -> dict[str, Tensor]:
    """Return the state dict of `TemporalResNet.body`, with the prefix `body.`, from the checkpoint at `path`.

    The ResNet-18 may be nested in a larger model, as in SSL4EO's checkpoints. Raise `InvalidFileError` if there is
    none, or if its number of input bands is unknown.
    """
    checkpoint = read_state_dict(path)
    # A MoCo checkpoint also holds the momentum encoder, encoder_k, which sorts before the trained encoder_q.
    stem_names = sorted(
        name for name in checkpoint if re.search(r"(?<!\d\.)conv1\.weight$", name) and checkpoint[name].shape[-1] == 7
    )
    prefix = stem_names[-1].removesuffix("conv1.weight") if stem_names else ""
    expected_tensors = TemporalResNet(config, Device.select_device()).body.state_dict()
    state_dict = {name: checkpoint[prefix + name] for name in expected_tensors if prefix + name in checkpoint}
    if stem_names:
        filters = state_dict["conv1.weight"]
        band_count = filters.shape[1]
        bands = _BANDS_BY_COUNT.get(band_count)
        if bands is None:
            raise InvalidFileError(
                path, f"was trained on {band_count} bands; expected RGB, or 10, 12 or 13 of Sentinel-2's"
            )
        state_dict["conv1.weight"] = _adapt_input_filters(filters.float(), bands, config.channel_names)
    for name, expected in expected_tensors.items():
        if name.endswith("num_batches_tracked"):
            continue
        if name not in state_dict or state_dict[name].shape != expected.shape:
            raise InvalidFileError(path, f"is not a ResNet-18: it has no {name} of that network's shape")
    return {f"body.{name}": tensor.contiguous() for name, tensor in state_dict.items()}


def _adapt_input_filters(filters: Tensor, pretrained_bands: tuple[str, ...], channel_names: tuple[str, ...]) -> Tensor:
    """Select each channel's filter by band, or else the mean filter, and rescale to keep the activations' magnitude."""
    channel_filters = [
        filters[:, pretrained_bands.index(name)] if name in pretrained_bands else filters.mean(1)
        for name in channel_names
    ]
    return torch.stack(channel_filters, 1) * len(pretrained_bands) / len(channel_names)
