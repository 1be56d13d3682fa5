"""Cross-validation: a Ray Train run for each fold and network, and then for the final model."""

import math
import statistics
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np
from safetensors.torch import save
from upath import UPath

from vbd.drone.boxes import ATTRIBUTE_NAMES
from vbd.drone.data.folds import Fold, TrainedFold, TrainingSubset
from vbd.drone.data.training_images import ResampledFiles, TrainingExamples, TrainingImage, hash_examples
from vbd.drone.detection import pretrained
from vbd.drone.detection.model_reference import ModelReference
from vbd.drone.training.config import DetectorTrainingConfig
from vbd.errors import InvalidFileError, build_no_input_error
from vbd.io.hashing import compute_cache_key
from vbd.io.paths import resolve_path
from vbd.ml.optimization import LearningRateSchedule
from vbd.runtime.distributed.training import TrainingRunSpec, read_training_history
from vbd.runtime.job import Job
from vbd.workflows.drone.inference.workers import FORMAT_VERSION
from vbd.workflows.drone.settings import TrainSettings
from vbd.workflows.drone.training.plan import DroneTrainingPlan
from vbd.workflows.drone.training.trainable import DetectorTrainable

_WORKER_MEMORY_GB = 2.5
"""The base memory of a worker, including its decoded images."""
_BYTES_PER_PIXEL = 2500
"""The additional memory for each input pixel of a step."""
_TRAINING_VERSION = 3
"""Part of a training's cache key. Increment it when the same configuration and data would give other weights."""


def resolve_initial_weights(settings: TrainSettings) -> bytes:
    """Return the weights that `settings.weights` names, as safetensors bytes. They are empty for `random`."""
    if settings.weights == "random":
        return save({})
    if settings.weights in ("coco", "imagenet"):
        file = pretrained.download_initial_weights(settings.weights, settings.architecture)
    else:
        file = resolve_path(settings.weights)
        if not file.is_file():
            raise InvalidFileError(file, "does not exist; --weights takes coco, imagenet, random or a file")
    state_dict = pretrained.load_initial_weights(file, settings.architecture)
    return save({name: tensor.contiguous() for name, tensor in state_dict.items()})


@dataclass(frozen=True)
class CrossValidation:
    """Trains the folds and the final model of a plan.

    `resampled_files` holds only the training data. `mosaic_frames` has each video's mosaic, if that is trained on.
    """

    training_plan: DroneTrainingPlan
    resampled_files: ResampledFiles
    mosaic_frames: Mapping[UPath, Collection[int]]

    def train_models(self, job: Job, initial_weights: bytes) -> list[TrainedFold]:
        """Return the trained folds, followed by the final model.

        Each final network stops at the median of the steps at which its video folds' validation loss was lowest. A fold
        of blocks has no validation loss, and trains for as many epochs as the final model, so that their scores agree.
        """
        folds = {f"fold {number}": fold for number, fold in enumerate(self.training_plan.folds, 1)}
        with job.time_stage("training"):
            initial_weights_path = job.stage_file(initial_weights)
            trained_folds = self._train_folds(job, initial_weights_path, folds, [])
            return trained_folds + self._train_folds(job, initial_weights_path, {"final": Fold()}, trained_folds)

    def build_run_spec(
        self,
        initial_weights_path: UPath,
        fold: Fold,
        subset: TrainingSubset,
        labels: list[int],
        step_count: int,
        worker_count: int,
    ) -> TrainingRunSpec:
        """Return the run that trains one network on `labels`. Held-out videos are used only for validation."""
        stops_early = self.training_plan.strategy == "video"
        training_examples = self._select_examples(fold.trains_on, subset, labels)
        validation_examples = self._select_examples(fold.holds_out, subset, labels) if stops_early else []
        schedule_step_count = self.training_plan.step_count if stops_early else step_count
        settings = self.training_plan.settings
        card = self.training_plan.card
        has_attributes = any(any(card.trained_attribute_mask[label]) for label in labels)
        config = DetectorTrainingConfig(
            architecture=card.architecture,
            class_count=len(labels),
            attribute_count=len(ATTRIBUTE_NAMES) if has_attributes else 0,
            is_pretrained=settings.weights != "random",
            # A crop must be larger than the largest objects.
            crop_px=settings.crop_px and max(settings.crop_px, 32 * math.ceil(1.25 * card.max_object_px / 32)),
            batch_size=settings.batch_size,
            schedule=LearningRateSchedule(settings.optimizer, settings.learning_rate, schedule_step_count),
            seed=settings.seed,
            precision=settings.precision,
            use_joint_score=card.use_joint_score,
            use_paper_validation_loss=settings.recipe == "paper",
            # Cross-validation may stop a training while its learning rate is still high.
            use_weight_average=stops_early and settings.recipe != "paper",
        )
        versions = FORMAT_VERSION, _TRAINING_VERSION
        key = compute_cache_key(
            versions,
            asdict(config),
            step_count,
            worker_count,
            initial_weights_path.stem,
            hash_examples(training_examples),
            hash_examples(validation_examples),
        )
        return TrainingRunSpec(
            partial(DetectorTrainable, config, initial_weights_path, training_examples, validation_examples),
            step_count,
            key,
            use_validation=bool(validation_examples),
        )

    def _train_folds(
        self,
        job: Job,
        initial_weights_path: UPath,
        folds: Mapping[str, Fold],
        trained_folds: Sequence[TrainedFold],
    ) -> list[TrainedFold]:
        settings = self.training_plan.settings
        card = self.training_plan.card
        subsets: list[TrainingSubset] = ["frames", "mosaic"] if settings.train_on == "both" else [settings.train_on]
        runs = [
            (name, subset, prefix)
            for name, fold in folds.items()
            for subset in subsets
            for prefix, labels in card.labels_by_prefix.items()
            if any(
                len(boxes)
                for _, labels_by_index in self._select_examples(fold.trains_on, subset, labels)
                for boxes, *_ in labels_by_index.values()
            )
        ]
        if {(name, subset) for name, subset, _ in runs} != {(name, subset) for name in folds for subset in subsets}:
            raise build_no_input_error("labelled object to train on", job.summary.skipped[::-1])
        if not runs:
            return []
        # On CPUs, gradient synchronization cancels the speedup of a second worker, so more need --workers.
        workers_per_run = job.workers.count // len(runs) if job.workers.use_gpu or settings.workers else 1
        workers, concurrency = job.allocate_workers(
            len(runs), min(max(workers_per_run, 1), settings.batch_size), self._estimate_memory_gb()
        )
        run_specs = []
        for name, subset, prefix in runs:
            files = [
                fold.models_by_subset[subset].files[prefix]
                for fold in trained_folds
                if prefix in fold.models_by_subset[subset].files
            ]
            step_count = self._select_step_count(folds[name], files)
            labels = card.labels_by_prefix[prefix]
            run_specs.append(
                self.build_run_spec(initial_weights_path, folds[name], subset, labels, step_count, workers.count)
            )
        result_files = job.run_trainings(run_specs, workers, concurrency)
        results = dict(zip(runs, result_files, strict=True))

        def build_reference(name: str, subset: TrainingSubset) -> ModelReference:
            files = {
                prefix: results[name, subset, prefix]
                for prefix in card.labels_by_prefix
                if (name, subset, prefix) in results
            }
            return ModelReference(card, files, settings.precision)

        return [
            TrainedFold(name, fold, {subset: build_reference(name, subset) for subset in subsets})
            for name, fold in folds.items()
        ]

    def _select_step_count(self, fold: Fold, fold_result_files: Sequence[UPath]) -> int:
        plan = self.training_plan
        if plan.strategy == "blocks" and fold.held_out_keys:
            return math.ceil(plan.step_count * (1 - 1 / len(plan.folds)))
        if plan.strategy == "video" and fold_result_files:
            return math.ceil(statistics.median(read_training_history(file).best_step for file in fold_result_files))
        return plan.step_count

    def _select_examples(
        self, is_in_split: Callable[[TrainingImage], bool], subset: TrainingSubset, labels: list[int]
    ) -> TrainingExamples:
        """Select the images of a split that annotate any of `labels`.

        Boxes of other classes are dropped, and each label becomes its index in `labels`.
        """
        attribute_mask = np.array(self.training_plan.card.trained_attribute_mask)

        def is_selected(image: TrainingImage) -> bool:
            sample = image.sample
            frames = (
                self.mosaic_frames.get(sample.path, ())
                if subset == "mosaic" and sample.video
                else sample.strided_frames
            )
            return is_in_split(image) and image.frame in frames and not image.unlabeled_mask[labels].all()

        examples: TrainingExamples = []
        for file, images in self.resampled_files:
            labels_by_index = {}
            for index, image in enumerate(images):
                if is_selected(image):
                    boxes = image.boxes[np.isin(image.boxes.label, labels)]
                    attributes = np.where(attribute_mask[boxes.label], boxes.attributes, np.float32(np.nan))
                    labels_by_index[index] = (
                        replace(boxes, label=np.searchsorted(labels, boxes.label), attributes=attributes),
                        image.unlabeled_mask[labels],
                        image.valid_mask,
                    )
            if labels_by_index:
                examples.append((file, labels_by_index))
        return examples

    def _estimate_memory_gb(self) -> float:
        settings = self.training_plan.settings
        pixel_count = settings.crop_px**2 or max(
            math.prod(image.size_wh) for _, images in self.resampled_files for image in images
        )
        return _WORKER_MEMORY_GB + settings.batch_size * pixel_count * _BYTES_PER_PIXEL / 1e9
