"""The start-up check of a GPU and float16's loss scaling, on CPU tensors."""

import pytest
import torch

from vbd.errors import VbdError
from vbd.ml.device import Device, check_against_cpu
from vbd.ml.optimization import GradientStepper, LearningRateSchedule

CPU = torch.device("cpu")


class CorruptingDevice(Device):
    def copy_to_device(self, tensor):
        return tensor.view(torch.int16) if tensor.dtype == torch.uint16 else tensor


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
def test_correct_device_passes_its_check_without_using_the_global_generator(precision):
    device = Device.select_device(precision=precision)
    generator_state = torch.get_rng_state()
    check_against_cpu(device)
    assert str(device.dtype) == f"torch.{precision}"
    assert torch.equal(torch.get_rng_state(), generator_state)


def test_device_with_a_wrong_result_fails_its_check():
    with pytest.raises(VbdError, match=r"differs from the CPU's by \d+.*--device cpu"):
        check_against_cpu(CorruptingDevice(CPU, torch.float32))


def run_float16_steps(*gradients):
    """Return a weight after each step of SGD from 0, whose gradient passes through float16."""
    layer = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(layer.weight)
    stepper = GradientStepper(layer, LearningRateSchedule("sgd-fixed", 1, 1), dtype=torch.float16)
    weights = []
    for step, gradient in enumerate(gradients):
        stepper.run_optimizer_step(step, 1, lambda _, gradient=gradient: layer.weight.half().float().sum() * gradient)
        weights.append(layer.weight.item())
    return weights


def test_float16_step_keeps_a_gradient_that_would_underflow():
    assert run_float16_steps(1e-8) == pytest.approx([-1e-8], rel=0.01, abs=0)


def test_float16_step_is_skipped_if_its_gradient_overflows(monkeypatch):
    monkeypatch.setattr(torch, "empty_like", lambda tensor: torch.full_like(tensor, torch.nan))
    assert run_float16_steps(1e3, 0.5) == [0, -0.5]
