"""The model card of a drone detector, its thresholds and its serialized weights."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import TYPE_CHECKING, Literal, Self, get_args

import numpy as np
from pydantic import Field
from safetensors import numpy as safetensors

from vbd.arrays import FloatArray
from vbd.drone.boxes import ATTRIBUTE_NAMES
from vbd.drone.detection.rescoring import Rescorer
from vbd.drone.detection.resolution import WorkingResolution
from vbd.drone.detection.score_calibration import ScoreCalibration
from vbd.io.schema import StoredModel
from vbd.ml.model_card import ModelCard
from vbd.ml.precision import Precision

if TYPE_CHECKING:
    from vbd.drone.detection.detector import Detector

EvaluationLevel = Literal["frame", "mosaic", "tube", "site"]
EVALUATION_LEVELS: tuple[EvaluationLevel, ...] = get_args(EvaluationLevel)
LINKED_LEVELS: tuple[EvaluationLevel, ...] = ("tube", "site")
LinkerName = Literal["parallax", "paper"]
DEFAULT_TAU = 0.8
DEFAULT_MU = 0.6
DEFAULT_OVERLAP = 0.7
RESCORER_PREFIX = "rescorer/"


class Threshold(StoredModel):
    """The thresholds of one class. `mu` is None at the frame and mosaic levels."""

    tau: float
    mu: float | None = None


@dataclass(frozen=True)
class Thresholds:
    """The thresholds of all classes, as arrays indexed by label."""

    tau: FloatArray
    mu: FloatArray

    def get_threshold(self, label: int, level: EvaluationLevel) -> Threshold:
        return Threshold(tau=self.tau[label], mu=self.mu[label] if level in LINKED_LEVELS else None)

    def to_dict(self, classes: Sequence[str]) -> dict[str, dict[str, float]]:
        return {name: self.get_threshold(label, "tube").model_dump() for label, name in enumerate(classes)}


class DroneCard(ModelCard):
    """The metadata of a trained detector.

    `thresholds` were tuned at the frame spacing `frame_overlap`. `tau` and `mu` are the defaults for levels and classes
    without an entry. With `has_network_per_class`, the weights hold one network per class, under the prefix `N/` for
    label N. The scores of a class in `score_calibration` are probabilities, and its thresholds apply to those.
    With `rescored_classes`, the weights also hold a second network that scores those classes, under the prefix
    `rescorer/`. `limitations` are repeated in the notes of every scan.
    """

    task: Literal["drone"] = "drone"
    recipe: Literal["standard", "compact", "paper"]
    architecture: Literal["resnet18-fpn", "resnet50-fpn"]
    classes: list[str]
    working_resolution: WorkingResolution = Field(alias="scale")
    max_object_px: int = Field(alias="largest_object_px")
    use_joint_score: bool = Field(alias="joint_score")
    tau: float
    mu: float
    initial_weights: str = Field(alias="started_from")
    training_box_counts: dict[str, int] = Field(alias="training_boxes")
    has_network_per_class: bool = Field(default=False, alias="per_class")
    trained_attributes: dict[str, list[str]] = Field(default_factory=dict, alias="states")
    frame_overlap: float = Field(default=DEFAULT_OVERLAP, alias="overlap")
    thresholds: dict[EvaluationLevel, dict[str, Threshold]] = Field(default_factory=dict)
    score_calibration: dict[str, ScoreCalibration] = Field(default_factory=dict, exclude_if=operator.not_)
    rescored_classes: list[str] = Field(default_factory=list, exclude_if=operator.not_)
    credits: list[str] = Field(default_factory=list, exclude_if=operator.not_)
    limitations: list[str] = Field(default_factory=list, exclude_if=operator.not_)

    @property
    def detection_settings(self) -> tuple[object, ...]:
        """The settings that, with the weights, determine the detections in a resampled image."""
        calibration = [(label, *astuple(entry)) for label, entry in sorted(self.calibration_by_label.items())]
        return self.max_object_px, self.use_joint_score, self.trained_attribute_mask, calibration, self.rescored_classes

    @property
    def calibration_by_label(self) -> dict[int, ScoreCalibration]:
        return {self.classes.index(name): calibration for name, calibration in self.score_calibration.items()}

    @property
    def trained_attribute_mask(self) -> list[list[bool]]:
        """Whether each attribute was trained, indexed by class and attribute."""
        return [
            [attribute in self.trained_attributes.get(name, []) for attribute in ATTRIBUTE_NAMES]
            for name in self.classes
        ]

    @property
    def labels_by_prefix(self) -> dict[str, list[int]]:
        """The class labels of each network, keyed by the prefix of its weights."""
        labels = list(range(len(self.classes)))
        return {f"{label}/": [label] for label in labels} if self.has_network_per_class else {"": labels}

    def get_thresholds(self, level: EvaluationLevel, tau: float | None = None, mu: float | None = None) -> Thresholds:
        """Return the thresholds at `level`. The site level falls back to the tube level, and any to the frame level.

        `tau` and `mu` override the values of every class.
        """
        fallback = self.thresholds.get("tube", {}) if level == "site" else {}
        tuned = self.thresholds.get("frame", {}) | fallback | self.thresholds.get(level, {})
        thresholds = [tuned.get(name, Threshold(tau=self.tau)) for name in self.classes]
        taus = [tau or threshold.tau for threshold in thresholds]
        mus = [next(value for value in (mu, threshold.mu, self.mu) if value is not None) for threshold in thresholds]
        return Thresholds(np.array(taus), np.array(mus))

    def to_plain_card(self) -> Self:
        """Return the card of one of the networks alone, with its raw scores."""
        return self.model_copy(update={"score_calibration": {}, "rescored_classes": []})

    def load_detector(self, weights: bytes, *, use_gpu: bool = False, precision: Precision = "auto") -> "Detector":
        """Build the detector from `weights`, the contents of a safetensors file."""
        # Importing torch takes seconds, so only the processes that run the network import it.
        from safetensors.torch import load

        from vbd.drone.detection.detector import Detector, SubModel
        from vbd.ml.device import Device

        rescorer = None
        if self.rescored_classes:
            weights, rescorer_weights = split_rescorer(weights)
            rescorer = Rescorer(
                self.to_plain_card().load_detector(rescorer_weights, use_gpu=use_gpu, precision=precision),
                list(map(self.classes.index, self.rescored_classes)),
            )
        tensors = load(weights)
        sub_models = []
        for prefix, labels in self.labels_by_prefix.items():
            state_dict = {
                name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)
            }
            # A fold has no network for a class that only its held-out video shows.
            if state_dict:
                sub_models.append(SubModel(labels, state_dict, np.array(self.trained_attribute_mask)[labels]))
        device = Device.select_device(use_gpu=use_gpu, precision=precision)
        return Detector(
            self.architecture,
            sub_models,
            device,
            self.max_object_px,
            self.use_joint_score,
            self.calibration_by_label,
            rescorer,
        )


def get_linker_name(recipe: str) -> LinkerName:
    return "paper" if recipe == "paper" else "parallax"


def merge_weights(weights_by_prefix: Mapping[str, bytes]) -> bytes:
    """Merge safetensors files into one, prepending each file's prefix to its tensor names."""
    if list(weights_by_prefix) == [""]:
        return weights_by_prefix[""]
    return safetensors.save(
        {
            prefix + name: tensor
            for prefix, weights in weights_by_prefix.items()
            for name, tensor in safetensors.load(weights).items()
        }
    )


def split_rescorer(weights: bytes) -> tuple[bytes, bytes]:
    """Return the weights of the detector and of its rescorer. Without a rescorer, both are the detector's."""
    tensors = safetensors.load(weights)
    names = [name for name in tensors if name.startswith(RESCORER_PREFIX)]
    rescorer_tensors = {name.removeprefix(RESCORER_PREFIX): tensors.pop(name) for name in names}
    return safetensors.save(tensors), safetensors.save(rescorer_tensors or tensors)
