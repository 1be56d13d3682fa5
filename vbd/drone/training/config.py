"""Hyperparameters of one detector training run."""

from dataclasses import dataclass

from vbd.drone.detection.faster_rcnn import Architecture
from vbd.ml.optimization import LearningRateSchedule
from vbd.ml.precision import Precision


@dataclass(frozen=True)
class DetectorTrainingConfig:
    """Everything that determines the trained weights, except the data and the initial weights."""

    architecture: Architecture
    class_count: int
    attribute_count: int
    is_pretrained: bool
    crop_px: int | None
    batch_size: int
    schedule: LearningRateSchedule
    seed: int
    precision: Precision
    use_joint_score: bool
    use_paper_validation_loss: bool
    use_weight_average: bool
