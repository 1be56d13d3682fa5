"""RoIAlign over a feature pyramid, computed as a single `embedding_bag` lookup.

The values equal those of torchvision's operator, which requires channels-first float32 input and has a single-threaded
backward pass.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

ROI_OUTPUT_SIZE = 7
_FINEST_STRIDE = 4
_FINEST_BOX_PX = 56
"""Boxes under twice this size use the finest level, and each doubling uses the next (Lin et al. 2017, equation 1)."""


def multiscale_roi_align(
    feature_maps: Sequence[Tensor], boxes_xyxy: Sequence[Tensor], sampling_ratio: int, dtype: torch.dtype
) -> Tensor:
    """Pool each box from the pyramid level that matches its size.

    `feature_maps` are (B, C, H, W), finest first, and `boxes_xyxy` has one (N_i, 4) tensor per image. The result is
    (sum of N_i, C * 7 * 7). Each bin is the mean of `sampling_ratio`² bilinear samples.
    """
    boxes = torch.cat(list(boxes_xyxy))
    if not len(boxes):
        return boxes.new_zeros(0, feature_maps[0].shape[1] * ROI_OUTPUT_SIZE**2, dtype=dtype)
    level_rows = [feature_map.movedim(1, -1).flatten(0, 2) for feature_map in feature_maps]
    table = torch.cat(level_rows)
    image_index = torch.cat(
        [torch.full_like(xyxy[:, 0], index, dtype=torch.int64) for index, xyxy in enumerate(boxes_xyxy)]
    )
    octaves = ((boxes[:, 2:] - boxes[:, :2]).prod(1).sqrt() / _FINEST_BOX_PX).log2() + 1e-6
    level = octaves.clamp(0, len(feature_maps) - 1).long()
    sizes = image_index.new_tensor(
        [[*feature_map.shape[2:], len(rows)] for feature_map, rows in zip(feature_maps, level_rows, strict=True)]
    )
    height, width, _ = sizes[level].unbind(1)
    first_row = (sizes[:, 2].cumsum(0) - sizes[:, 2])[level] + image_index * height * width

    left, top, right, bottom = (boxes / (_FINEST_STRIDE << level)[:, None]).unbind(1)
    x, x_weight = _compute_interpolation_weights(left, right, width, sampling_ratio)
    y, y_weight = _compute_interpolation_weights(top, bottom, height, sampling_ratio)
    row_offset = first_row[:, None, None] + y * width[:, None, None]
    index = row_offset[:, :, None, :, None] + x[:, None, :, None, :]
    weight = y_weight[:, :, None, :, None] * x_weight[:, None, :, None, :]
    pooled = nn.functional.embedding_bag(
        index.flatten(3).flatten(0, 2), table, mode="sum", per_sample_weights=weight.flatten(3).flatten(0, 2).to(table)
    )
    return pooled.to(dtype).view(len(boxes), ROI_OUTPUT_SIZE**2, -1).transpose(1, 2).flatten(1)


def _compute_interpolation_weights(
    start: Tensor, stop: Tensor, size: Tensor, sampling_ratio: int
) -> tuple[Tensor, Tensor]:
    """Return the cell indices and linear interpolation weights along one axis, each (N, 7, 2 * `sampling_ratio`)."""
    sample_count = ROI_OUTPUT_SIZE * sampling_ratio
    steps = (torch.arange(sample_count, device=start.device).view(ROI_OUTPUT_SIZE, sampling_ratio) + 0.5) / sample_count
    max_index = (size - 1)[:, None, None]
    points = start[:, None, None] + steps * (stop - start).clamp(min=1)[:, None, None]
    sample_weight = ((points >= -1) & (points <= max_index + 1)) / sampling_ratio
    points = points.clamp(min=0).minimum(max_index)
    lower_index = points.long()
    fraction = points.frac()
    indices = torch.cat([lower_index, (lower_index + 1).minimum(max_index)], 2)
    weights = torch.cat([(1 - fraction) * sample_weight, fraction * sample_weight], 2)
    return indices, weights
