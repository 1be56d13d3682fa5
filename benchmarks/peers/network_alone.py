"""ResNet-18 at its fastest on pixels in memory, each computed once. Its start-up is not counted."""

import time

import resnet
import torch
from task import write_result
from torch.fx.experimental.optimization import fuse

SIDE_PX = 2048
CELL_PX = 32
REPEAT_COUNT = 6

body = fuse(torch.nn.Sequential(*list(resnet.build_network().eval().children())[:-2]))
body.to(resnet.FASTEST_DTYPE, memory_format=torch.channels_last)
image = torch.rand(1, len(resnet.BANDS), SIDE_PX, SIDE_PX).to(resnet.FASTEST_DTYPE, memory_format=torch.channels_last)
with torch.inference_mode():
    body(image)
    start_time = time.perf_counter()
    for _ in range(REPEAT_COUNT):
        body(image)
write_result(cell_s=(time.perf_counter() - start_time) / REPEAT_COUNT / (SIDE_PX / CELL_PX) ** 2 * resnet.PASS_COUNT)
