"""Download and load the initial weights for training."""

import os
from pathlib import Path

import torch
from torch import Tensor, nn
from torchvision.models.detection import FasterRCNN_ResNet50_FPN_Weights
from upath import UPath

from vbd.drone.detection.faster_rcnn import Architecture, FasterRCNNWithAttributes
from vbd.errors import InputError, InvalidFileError
from vbd.ml.device import Device
from vbd.ml.pretrained import IMAGENET_REPOSITORIES, download_from_hub, read_state_dict, translate_download_errors

_COCO_URL: str = FasterRCNN_ResNet50_FPN_Weights.COCO_V1.url


def download_initial_weights(name: str, architecture: Architecture) -> UPath:
    """Return the cached file of the `coco` or `imagenet` weights, downloading it if necessary.

    Raises `InputError` if the download fails, or if `architecture` has no such weights.
    """
    if name == "coco" and architecture != "resnet50-fpn":
        raise InputError(f"there are no COCO weights for {architecture}; use --weights imagenet")
    if name == "imagenet":
        return download_from_hub(IMAGENET_REPOSITORIES[architecture.removesuffix("-fpn")])
    file = Path(torch.hub.get_dir(), "checkpoints", os.path.basename(_COCO_URL))
    if not file.exists():
        with translate_download_errors(_COCO_URL):
            file.parent.mkdir(parents=True, exist_ok=True)
            torch.hub.download_url_to_file(_COCO_URL, str(file), file.stem.split("-")[-1], progress=False)
    return UPath(file)


def load_initial_weights(file: UPath, architecture: Architecture) -> dict[str, Tensor]:
    """Return the tensors of `file` under the network's names, except those that depend on the classes.

    `file` holds a complete detector or only a ResNet. Raises `InvalidFileError` if it does not match `architecture`.
    """
    source_state_dict = read_state_dict(file)
    is_detector = any(name.startswith("backbone.") for name in source_state_dict)
    prefix = "" if is_detector else "backbone.body."
    class_layers = (".box_predictor.", ".cls_logits.") if architecture == "resnet18-fpn" else (".box_predictor.",)

    def is_transferable(name: str) -> bool:
        return not any(layer in name for layer in class_layers)

    state_dict = {prefix + name: tensor for name, tensor in source_state_dict.items() if is_transferable(name)}
    network = FasterRCNNWithAttributes(architecture, 1, Device.select_device())
    try:
        missing_keys = network.load_state_dict(state_dict, strict=False).missing_keys
    except RuntimeError as error:
        raise InvalidFileError(
            file, f"its layers have other shapes than those of {architecture}; check --recipe"
        ) from error
    required_keys = [name for name in missing_keys if name.startswith(prefix) and is_transferable(name)]
    if required_keys:
        raise InvalidFileError(
            file, f"has no {required_keys[0]}, so it is not {architecture} or its ResNet; check --recipe"
        )
    if is_detector and not any(name.endswith("num_batches_tracked") for name in source_state_dict):
        # torchvision's COCO detector has frozen batch norm, which adds no epsilon to the variance. BatchNorm2d does.
        for layer in network.modules():
            if isinstance(layer, nn.BatchNorm2d) and layer.running_var is not None:
                layer.weight.data *= (1 + layer.eps / layer.running_var.clamp(min=1e-30)).sqrt()
    return {name: tensor for name, tensor in network.state_dict().items() if name not in missing_keys}
