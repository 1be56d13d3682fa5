"""Selection of the device and the precision that a network runs with."""

import logging
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import nms

from vbd.errors import VbdError
from vbd.ml.gpu_support import query_torch, select_gpus
from vbd.ml.precision import Precision

_GPU_BATCH_PIXEL_COUNT = 1 << 24
_MAX_RELATIVE_ERROR = 0.03
"""Several times the rounding error of bfloat16 in `_compute_fixed_output`."""


@dataclass(frozen=True)
class Device:
    """A torch device and the dtype of its autocast regions.

    `batch_pixel_count` is the size of an inference batch. It is 0 on a CPU, where a core runs one image at a time.
    """

    torch_device: torch.device
    dtype: torch.dtype
    batch_pixel_count: int = 0

    @classmethod
    def select_device(cls, *, use_gpu: bool = False, precision: Precision = "auto") -> "Device":
        """Select the current GPU or the CPU. A GPU that this torch cannot use is replaced by the CPU, with a warning.

        `auto` selects bfloat16 only if the hardware supports it, since its emulation is slower than float32. Other GPUs
        get float16. Raises `VbdError` if the GPU computes a wrong result.
        """
        if not (use_gpu and _can_use_current_gpu()):
            fastest_dtype = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
            return cls(torch.device("cpu"), fastest_dtype if precision == "auto" else getattr(torch, precision))
        fastest_dtype = torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
        dtype = fastest_dtype if precision == "auto" else getattr(torch, precision)
        device = cls(torch.device("cuda", torch.cuda.current_device()), dtype, _GPU_BATCH_PIXEL_COUNT)
        check_against_cpu(device)
        return device

    def autocast(self) -> torch.autocast:
        if self.dtype == torch.float32:
            return torch.autocast(self.torch_device.type, enabled=False)
        return torch.autocast(self.torch_device.type, self.dtype)

    def check_finite(self, outputs: Tensor) -> None:
        """Raise `VbdError` if float16 overflowed. A threshold would otherwise discard the NaN scores silently."""
        if self.dtype == torch.float16 and not outputs.isfinite().all():
            raise VbdError("the network's activations exceed the range of float16; use --precision float32")

    def copy_to_device(self, tensor: Tensor) -> Tensor:
        """Copy `tensor` to the GPU through pinned memory, on a separate stream so that it overlaps computation.

        A tensor that is already on this device is returned unchanged.
        """
        if tensor.device == self.torch_device:
            return tensor
        pinned = torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True).copy_(tensor)
        compute_stream = torch.cuda.current_stream(self.torch_device)
        copy_stream = _get_copy_stream(self.torch_device)
        with torch.cuda.stream(copy_stream):
            device_tensor = pinned.to(self.torch_device, non_blocking=True)
        compute_stream.wait_stream(copy_stream)
        device_tensor.record_stream(compute_stream)
        return device_tensor


@cache
def check_against_cpu(device: Device) -> None:
    """Raise `VbdError` unless `device` reproduces the CPU's float32 result for a fixed input."""
    remedy = "check the driver and the builds of torch and torchvision, or use --device cpu"
    expected = _compute_fixed_output(Device(torch.device("cpu"), torch.float32))
    try:
        actual = _compute_fixed_output(device)
    except RuntimeError as error:
        reason = str(error).partition("\n")[0]
        raise VbdError(f"{device.torch_device} failed its start-up check ({reason}); {remedy}") from error
    relative_error = float((actual - expected).norm() / expected.norm())
    if not relative_error <= _MAX_RELATIVE_ERROR:
        raise VbdError(
            f"{device.torch_device} failed its start-up check: in {device.dtype}, its result differs from the CPU's by "
            f"{relative_error:.1%}, over the limit of {_MAX_RELATIVE_ERROR:.0%}; {remedy}"
        )


def _compute_fixed_output(device: Device) -> Tensor:
    """Run the operators that the networks depend on: a transfer of integers, convolutions, a matrix product and NMS."""
    generator = torch.Generator().manual_seed(0)
    pixels = torch.randint(1 << 16, (2, 64, 64, 12), generator=generator).to(torch.uint16)
    shapes = (64, 12, 7, 7), (64, 64, 3, 3), (16, 64)
    stem, block, head = (device.copy_to_device(torch.randn(shape, generator=generator) / 24) for shape in shapes)
    inputs = device.copy_to_device(pixels).movedim(-1, 1).float() / (1 << 15) - 1
    with device.autocast():
        features = functional.max_pool2d(functional.conv2d(inputs, stem, stride=2).relu(), 2)
        outputs = functional.linear(functional.conv2d(features, block).movedim(1, -1), head).float()
    boxes = device.copy_to_device(torch.tensor([[0.0, 0, 9, 9], [1, 0, 9, 9], [20, 0, 29, 9]]))
    return outputs.cpu() * int(nms(boxes, boxes[:, 0], 0.5).sum())


@cache
def _can_use_current_gpu() -> bool:
    selection = select_gpus(query_torch())
    if selection.indices and torch.cuda.current_device() in selection.indices:
        return True
    logging.getLogger(__name__).warning("Running on the CPU: %s", "; ".join(selection.reasons) or "torch sees no GPU")
    return False


@cache
def _get_copy_stream(device: torch.device) -> "torch.cuda.Stream":
    return torch.cuda.Stream(device)
