"""A cross-validation fold, and its trained models."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from upath import UPath

from vbd.drone.data.training_images import ResampledFiles, SplitKey, TrainingImage
from vbd.drone.detection.model_card import DroneCard
from vbd.drone.detection.model_reference import ModelReference
from vbd.drone.evaluation.evaluator import EvaluationRecord

TrainingSubset = Literal["frames", "mosaic"]
_MAX_LISTED_PATHS = 20


@dataclass(frozen=True)
class Fold:
    """The data that a model is evaluated on, and any other data that it must not train on. The final model has none."""

    held_out_keys: frozenset[SplitKey] = frozenset()
    excluded_keys: frozenset[SplitKey] = frozenset()

    @classmethod
    def from_videos(cls, paths: Iterable[UPath]) -> Self:
        return cls(frozenset((path, None) for path in paths))

    @property
    def held_out_paths(self) -> list[UPath]:
        return sorted({path for path, _ in self.held_out_keys}, key=str)

    def describe_held_out(self) -> str:
        paths = self.held_out_paths
        if len(paths) > _MAX_LISTED_PATHS:
            return f"{len(paths)} files, from {paths[0]} to {paths[-1]}"
        tile_count = sum(tile is not None for _, tile in self.held_out_keys)
        return (f"{tile_count} tiles of " if tile_count else "") + "; ".join(map(str, paths))

    def holds_out(self, image: TrainingImage) -> bool:
        return image.split_key in self.held_out_keys

    def trains_on(self, image: TrainingImage) -> bool:
        return not self.holds_out(image) and image.split_key not in self.excluded_keys

    def select_held_out_files(self, resampled_files: ResampledFiles) -> ResampledFiles:
        """Return the shard files that store any held-out image."""
        return [(file, images) for file, images in resampled_files if any(map(self.holds_out, images))]


@dataclass(frozen=True)
class TrainedFold:
    """One fold, or the final model.

    The first of `models_by_subset` is used for scans, and the last for the mosaic-level metrics.
    """

    name: str
    fold: Fold
    models_by_subset: dict[TrainingSubset, ModelReference]

    @property
    def scan_model(self) -> ModelReference:
        return next(iter(self.models_by_subset.values()))

    def replace_card(self, card: DroneCard) -> Self:
        models = {subset: replace(model, card=card) for subset, model in self.models_by_subset.items()}
        return replace(self, models_by_subset=models)


def exclude_untrained_classes(
    records: Sequence[EvaluationRecord], fold: Fold, training_files: ResampledFiles
) -> list[EvaluationRecord]:
    """Mark the classes with no box in the fold's training data as unlabeled in `records`.

    The fold cannot learn a class that only its held-out data shows, so that class must not affect threshold tuning.
    """
    trained_labels = {
        label
        for _, images in training_files
        for image in images
        if fold.trains_on(image)
        for label in image.boxes.label
    }
    masked_records = []
    for record in records:
        class_mask = record.ground_truth.labeled_class_mask
        class_mask = np.array([label in trained_labels and is_labeled for label, is_labeled in enumerate(class_mask)])
        masked_records.append(replace(record, ground_truth=replace(record.ground_truth, labeled_class_mask=class_mask)))
    return masked_records
