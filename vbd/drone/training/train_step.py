"""The detector's training step."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from vbd.arrays import BoolArray
from vbd.drone.boxes import Boxes, RgbImage
from vbd.drone.detection.faster_rcnn import FasterRCNNWithAttributes
from vbd.ml.optimization import GradientStepper, LearningRateSchedule

_ROI_INPUT_LAYER = "roi_heads.box_head.fc6"
_MAX_ROI_INPUT_LEARNING_RATE = 1e-4
"""AdamW moves each weight by about the learning rate, and this layer sums thousands of correlated inputs.

At 1e-3, up to half of its units stop activating, and the box regression does not converge.
"""


@dataclass(frozen=True)
class Batch:
    """Crops of one size. Each has its boxes, and a mask of the classes that its dataset does not label."""

    pixels_nhwc: RgbImage
    boxes: list[Boxes]
    unlabeled_masks: list[BoolArray]

    def __getitem__(self, indices: slice) -> "Batch":
        return Batch(self.pixels_nhwc[indices], self.boxes[indices], self.unlabeled_masks[indices])


class TrainStep(GradientStepper):
    """`loss_weight` scales this worker's gradient, so that workers with unequal batches weight each crop equally.

    With AdamW, `backbone_factor` multiplies the learning rate of the ResNet.
    """

    def __init__(
        self,
        network: FasterRCNNWithAttributes,
        schedule: LearningRateSchedule,
        loss_weight: float = 1.0,
        backbone_factor: float = 1.0,
    ) -> None:
        self.network = network.train()
        self.loss_weight = loss_weight
        factors = {name: backbone_factor for name, _ in network.named_modules() if name.startswith("backbone.body")}
        factors[_ROI_INPUT_LAYER] = min(_MAX_ROI_INPUT_LEARNING_RATE / schedule.learning_rate, 1.0)
        super().__init__(network, schedule, factors if schedule.optimizer == "adamw" else None, network.device.dtype)

    def step(self, step: int, batch: Batch) -> Tensor:
        """Run one optimizer step on `batch`, and return the loss without `loss_weight`."""
        loss = self.run_optimizer_step(
            step, len(batch.boxes), lambda indices: self.loss_weight * compute_batch_loss(self.network, batch[indices])
        )
        return loss / self.loss_weight


def compute_batch_loss(network: nn.Module, batch: Batch) -> Tensor:
    """Return the network's training loss on `batch`. In the targets, label 0 is the background."""
    device = next(network.parameters()).device
    targets = [
        {
            "boxes": torch.tensor(boxes.xyxy, dtype=torch.float32, device=device),
            "labels": torch.tensor(boxes.label + 1, device=device),
            "states": torch.tensor(boxes.attributes, device=device),
            "unlabelled": torch.tensor(unlabeled_mask, device=device),
        }
        for boxes, unlabeled_mask in zip(batch.boxes, batch.unlabeled_masks, strict=True)
    ]
    loss: Tensor = network(torch.from_numpy(batch.pixels_nhwc), targets)
    return loss
