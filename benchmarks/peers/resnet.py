"""torchvision's own ResNet-18 for twelve bands, as the peers use it."""

import torch
from torchvision.models import resnet18

BANDS = ("B01", "B02", "B03", "B04", "B05", "B06", "B07", "B08", "B8A", "B09", "B11", "B12")
PASS_COUNT = 5
FASTEST_DTYPE = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def build_network():
    network = resnet18(num_classes=1)
    network.conv1 = torch.nn.Conv2d(len(BANDS), 64, 7, 2, 3, bias=False)
    return network
