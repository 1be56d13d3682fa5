import pytest
import torch
from torchvision.ops import MultiScaleRoIAlign

from vbd.drone.detection.roi_align import multiscale_roi_align


@pytest.mark.parametrize("seed", range(8))
def test_values_and_gradients_match_torchvision(seed):
    torch.manual_seed(seed)
    level_count = 3 + seed % 2
    sampling_ratio = 1 + seed // 2 % 2
    levels = [torch.randn(3, 5, 128 >> index, 160 >> index, requires_grad=True) for index in range(level_count)]
    # Boxes range from a fraction of a cell to the full image, and some cross its edges. The second image has none.
    centers = torch.rand(90, 2) * torch.tensor([640, 512])
    sides = 2 ** (9 * torch.rand(90, 1) + torch.rand(90, 2))
    boxes = list(torch.cat([centers - sides / 2, centers + sides / 2], 1).split([50, 0, 40]))
    reference = MultiScaleRoIAlign(list(map(str, range(level_count))), 7, sampling_ratio)
    expected = reference({str(index): level for index, level in enumerate(levels)}, boxes, [(512, 640)] * 3).flatten(1)
    pooled = multiscale_roi_align(levels, boxes, sampling_ratio, torch.float32)
    output_gradient = torch.randn(expected.shape)
    torch.testing.assert_close(pooled, expected, atol=1e-3, rtol=0)
    gradients, expected_gradients = (
        torch.autograd.grad(output, levels, output_gradient) for output in (pooled, expected)
    )
    torch.testing.assert_close(gradients, expected_gradients, atol=1e-3, rtol=0)


def test_empty_boxes_return_empty_output():
    assert multiscale_roi_align([torch.ones(1, 5, 8, 8)], [torch.zeros(0, 4)], 2, torch.float32).shape == (0, 5 * 7 * 7)
