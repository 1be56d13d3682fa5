"""A fused ResNet computes the same features as the original."""

import pytest
import torch
from torchvision.models import resnet18, resnet50
from torchvision.models._utils import IntermediateLayerGetter

from vbd.ml.layer_fusion import fuse_resnet_layers


@pytest.mark.parametrize("use_onednn", [True, False])
@pytest.mark.parametrize("build_resnet", [resnet18, resnet50])
def test_fusion_preserves_output_of_each_stage(build_resnet, use_onednn, monkeypatch):
    torch.manual_seed(0)
    body = IntermediateLayerGetter(build_resnet(), {f"layer{stage}": str(stage) for stage in range(1, 5)})
    images = torch.randn(2, 3, 70, 96).contiguous(memory_format=torch.channels_last)
    with torch.no_grad():
        body(images + 1)  # Updates the batch norm statistics, so that fusion changes the weights.
        expected = body.eval()(images)
        fuse_resnet_layers(body)
        if not use_onednn:
            monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)
        torch.testing.assert_close(body(images), expected, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.bfloat16, 0.03), (torch.float64, 1e-5)])
def test_other_dtypes_match_float32(dtype, tolerance):
    torch.manual_seed(0)
    body = IntermediateLayerGetter(resnet18(), {"layer2": "features"}).eval()
    images = torch.randn(1, 3, 32, 32).contiguous(memory_format=torch.channels_last)
    with torch.no_grad():
        expected = body(images)["features"]
        fuse_resnet_layers(body)
        actual = body.to(dtype)(images.to(dtype))["features"]
    assert actual.dtype == dtype
    assert (actual - expected).abs().max() < tolerance * expected.max()
