"""A plain float32 torchvision loop, on crops that are ready in memory."""

import numpy as np
import torch
from safetensors.torch import save_file
from stock import build_compact_detector
from task import task, write_result

crops = np.load(task.crops)
pixels, boxes, crop_indices = (torch.from_numpy(crops[name]) for name in ("pixels", "boxes", "crop_indices"))
torch.manual_seed(0)
network = build_compact_detector(task.weights).train()
optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
schedule = torch.optim.lr_scheduler.OneCycleLR(
    optimizer, task.learning_rate, len(pixels), pct_start=0.05, cycle_momentum=False
)
for step, batch in enumerate(pixels):
    boxes_per_crop = [boxes[crop_indices == step * len(batch) + index] for index in range(len(batch))]
    targets = [
        {"boxes": crop_boxes, "labels": torch.ones(len(crop_boxes), dtype=torch.int64)} for crop_boxes in boxes_per_crop
    ]
    optimizer.zero_grad()
    sum(network(list(batch.permute(0, 3, 1, 2) / 255), targets).values()).backward()
    optimizer.step()
    schedule.step()
save_file(network.state_dict(), task.out)
write_result()
