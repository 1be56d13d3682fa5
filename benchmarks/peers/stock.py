"""torchvision's own Faster R-CNN, as the peers use it."""

import torch
from safetensors.torch import load_file
from torchvision.models import resnet18
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.ops import MultiScaleRoIAlign

HAS_BFLOAT16 = torch.cpu._is_avx512_bf16_supported()


def build_compact_detector(weights, class_count=1):
    """Build a network with the layers and settings of vbd's `compact`. It does not resize its input."""
    levels = {f"layer{index + 1}": str(index) for index in range(3)}
    network = FasterRCNN(
        BackboneWithFPN(resnet18(), levels, [64, 128, 256], 64),
        rpn_anchor_generator=AnchorGenerator([(16,), (32,), (64,), (128,)], [(0.5, 1, 2)] * 4),
        rpn_pre_nms_top_n_train=300,
        rpn_post_nms_top_n_train=128,
        rpn_batch_size_per_image=128,
        box_roi_pool=MultiScaleRoIAlign(list(levels.values()), 7, sampling_ratio=1),
        box_head=TwoMLPHead(64 * 7 * 7, 256),
        box_predictor=FastRCNNPredictor(256, class_count + 1),
        box_batch_size_per_image=96,
    )
    network.transform.resize = lambda image, target: (image, target)
    state_dict = load_file(weights)
    if len(state_dict.get("rpn.head.cls_logits.bias", ())) > 3:
        # vbd predicts an objectness for each class, and proposes by the highest.
        layer = network.rpn.head.cls_logits = torch.nn.Conv2d(64, 3 * class_count, 1)
        layer.register_forward_hook(lambda _, inputs, logits: logits.unflatten(1, (3, -1)).amax(2))
    network.load_state_dict(state_dict, strict=False)
    return network


def optimize_for_inference(network):
    """Use channels-last memory, few proposals and, if the CPU has it, bfloat16 in the layers without coordinates."""
    network.eval().requires_grad_(False).to(memory_format=torch.channels_last)
    network.rpn.score_thresh = 0.05
    for module in (network.backbone, network.rpn.head, network.roi_heads.box_head) if HAS_BFLOAT16 else ():
        module.bfloat16()
        module.register_forward_pre_hook(lambda _, inputs: _cast_tensors(inputs, torch.bfloat16))
        module.register_forward_hook(lambda _, inputs, outputs: _cast_tensors(outputs, torch.float32))
    return network


def _cast_tensors(tensors, dtype):
    return torch.utils._pytree.tree_map(lambda tensor: tensor.to(dtype), tensors)
