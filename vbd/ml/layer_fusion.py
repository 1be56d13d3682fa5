"""Layer fusion for fast inference with a trained ResNet."""

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval


def fuse_resnet_layers(resnet: nn.Module) -> None:
    """Fuse each batch norm and ReLU into the preceding convolution, in place.

    `resnet` must be in evaluation mode, and cannot be trained afterwards.
    """
    children = dict(resnet.named_children())
    resnet.conv1 = FusedConvBnRelu(children["conv1"], children["bn1"])
    resnet.bn1 = nn.Identity()
    resnet.relu = nn.Identity()
    for name, stage in children.items():
        if name.startswith("layer"):
            setattr(resnet, name, nn.Sequential(*map(FusedResidualBlock, stage.children())))


class FusedConvBnRelu(nn.Module):
    """A convolution, a batch norm, an optional residual addition and a ReLU, as one operator where supported."""

    def __init__(self, convolution: nn.Module, norm: nn.Module) -> None:
        super().__init__()
        self.merged = _fuse_conv_bn(convolution, norm)

    def forward(self, inputs: Tensor, residual: Tensor | None = None) -> Tensor:
        """`residual` is added before the ReLU, and may be overwritten with the result."""
        layer = self.merged
        operands = inputs, layer.weight, layer.bias, layer.padding, layer.stride, layer.dilation, layer.groups
        if not (inputs.is_cpu and _supports_fused_convolution(inputs.dtype)):
            output = (layer(inputs) if residual is None else layer(inputs).add_(residual)).relu_()
        elif residual is None:
            # The fused operators that torch.compile would select, without its 30 s of compilation.
            output = torch.ops.mkldnn._convolution_pointwise(*operands, "relu", [], None)
        else:
            output = torch.ops.mkldnn._convolution_pointwise_.binary(residual, *operands, "add", None, "relu", [], None)
        return output  # type: ignore[no-any-return]


class FusedResidualBlock(nn.Module):
    """The fused equivalent of torchvision's `BasicBlock` or `Bottleneck`."""

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        children = dict(block.named_children())
        *leading_layers, last_layer = (
            FusedConvBnRelu(children[f"conv{suffix}"], children[f"bn{suffix}"])
            for suffix in "123"
            if f"conv{suffix}" in children
        )
        self.first = nn.Sequential(*leading_layers)
        self.last = last_layer
        self.shortcut = _fuse_conv_bn(*children["downsample"].children()) if "downsample" in children else nn.Identity()

    def forward(self, inputs: Tensor) -> Tensor:
        return self.last(self.first(inputs), self.shortcut(inputs))  # type: ignore[no-any-return]


def _supports_fused_convolution(dtype: torch.dtype) -> bool:
    """Whether oneDNN can convolve `dtype` on this CPU. Its fused operators raise where `nn.Conv2d` falls back."""
    if not torch.backends.mkldnn.is_available():
        return False
    if dtype == torch.bfloat16:
        return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    return dtype == torch.float32


def _fuse_conv_bn(convolution: nn.Module, norm: nn.Module) -> nn.Conv2d:
    assert isinstance(convolution, nn.Conv2d)
    assert isinstance(norm, nn.BatchNorm2d)
    return fuse_conv_bn_eval(convolution, norm)
