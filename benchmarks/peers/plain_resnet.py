"""A plain float32 loop over the same patches: each fold and the final model, then the held-out catches."""

from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
import resnet
import torch
from task import iter_sample, task, write_result

catches = pd.read_parquet(Path(task.dataset, "index.parquet"))


def compute_logits(network, rows, margin_px):
    def read_patch(name):
        with rasterio.open(Path(task.dataset, "patches", f"{name}.tif")) as tiff:
            return tiff.read(window=((margin_px, tiff.height - margin_px),) * 2)

    views = [[name for name in series if name] for series in catches.patch[rows]]
    images = torch.from_numpy(np.stack([read_patch(name) for names in views for name in names]) / np.float32(3000))
    return torch.stack([view_logits.mean() for view_logits in network(images).split(list(map(len, views)))])


def iter_steps():
    for rows in task.trainings:
        network = resnet.build_network()
        optimizer = torch.optim.AdamW(network.parameters(), 3e-4)
        order = np.concatenate([np.random.default_rng(epoch).permutation(rows) for epoch in range(task.epochs)])
        for start in range(0, len(order), task.batch_size):
            yield network, optimizer, order[start : start + task.batch_size]


step_count = sum(-(-len(rows) * task.epochs // task.batch_size) for rows in task.trainings)
for network, optimizer, rows in iter_sample(iter_steps(), step_count, 7):
    present = torch.tensor(catches.present[rows].to_numpy(np.float32))
    optimizer.zero_grad()
    torch.nn.functional.binary_cross_entropy_with_logits(
        compute_logits(network, rows, task.margin_px), present
    ).backward()
    optimizer.step()
with torch.inference_mode():
    for row in iter_sample(catches.index, len(catches), 5):
        compute_logits(network.eval(), [row], 0)
write_result()
