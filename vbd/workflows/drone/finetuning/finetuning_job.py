"""Fine-tuning on Ray Train: a run for each half of the verdicts, which the other half evaluates, and one for all."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from itertools import compress

import numpy as np

from vbd.drone.detection.model_card import RESCORER_PREFIX, DroneCard, merge_weights, split_rescorer
from vbd.drone.fieldwork.site_record import SiteRecord
from vbd.drone.finetuning.model_selection import VerdictScores, recalibrate_card, score_verdicts, split_verdicts
from vbd.drone.training.example import Example
from vbd.io.hashing import compute_cache_key
from vbd.io.npz import read_npz_weights
from vbd.ml.optimization import LearningRateSchedule
from vbd.runtime.distributed.training import TrainingRunSpec
from vbd.runtime.job import Job
from vbd.workflows.drone.finetuning.trainable import FinetuningTrainable
from vbd.workflows.drone.settings import FinetuneSettings

_WORKER_MEMORY_GB = 3
_FINETUNING_VERSION = 1
"""Part of a run's cache key. Increment it when the same settings and verdicts would give other weights."""


def finetune_model(
    job: Job,
    settings: FinetuneSettings,
    card: DroneCard,
    weights: bytes,
    sites: Sequence[tuple[SiteRecord, Example]],
    class_names: Sequence[str],
) -> tuple[DroneCard, bytes]:
    """Return the card and weights of the model that ranks held-out verdicts better, and add both models' metrics.

    The new model is the old detector, with a fine-tuned network that rescores its detections of `class_names`. Those
    must include the classes that the old model rescores.
    """
    examples = [example for _, example in sites]
    true_labels = np.array([example.boxes.label[0] for example in examples])
    fold_indices = split_verdicts(true_labels, [(record.lon or 0, record.source) for record, _ in sites])
    halves = [list(compress(sites, fold_indices == fold)) for fold in (0, 1)]
    training_sets = [*([example for _, example in half] for half in reversed(halves)), examples]
    detector_weights, rescorer_weights = split_rescorer(weights)
    *fold_weights, final_weights = _train_networks(job, settings, card, rescorer_weights, training_sets)

    def score_halves(model_card: DroneCard, weights_by_half: Sequence[bytes]) -> VerdictScores:
        scores_by_half = []
        for half, half_weights in zip(halves, weights_by_half, strict=True):
            detector = model_card.load_detector(half_weights, precision=settings.precision)
            scored_sites = [site for site in half if site[0].predicted_label in class_names]
            labels = [card.classes.index(record.predicted_label) for record, _ in scored_sites]
            scores_by_half.append(score_verdicts(detector, [example for _, example in scored_sites], labels))
        return VerdictScores.concatenate(scores_by_half)

    with job.time_stage("comparing"):
        old_scores = score_halves(card.model_copy(update={"score_calibration": {}}), [weights] * 2)
        new_scores = score_halves(card.to_plain_card(), fold_weights)
    recalibrated_card = recalibrate_card(card, old_scores)
    kept_calibrations = {name: old for name, old in card.score_calibration.items() if name not in class_names}
    rescored_classes = sorted(class_names)
    new_card = recalibrate_card(
        card.model_copy(update={"score_calibration": kept_calibrations, "rescored_classes": rescored_classes}),
        new_scores,
    )
    metrics = {
        "old": old_scores.compute_metrics(card),
        "recalibrated": old_scores.compute_metrics(recalibrated_card),
        "new": new_scores.compute_metrics(new_card),
    }
    is_improved = metrics["new"]["ap"] > metrics["recalibrated"]["ap"]
    job.summary.metrics |= {"held_out": metrics, "is_improved": is_improved}
    if is_improved:
        return new_card, merge_weights({"": detector_weights, RESCORER_PREFIX: final_weights})
    return recalibrated_card, weights


def _train_networks(
    job: Job, settings: FinetuneSettings, card: DroneCard, weights: bytes, training_sets: Sequence[Sequence[Example]]
) -> list[bytes]:
    """Return the weights after as many epochs of each set as `settings.steps` is of the last."""
    weights_path = job.stage_file(weights)
    specs = []
    for examples in training_sets:
        step_count = max(settings.steps * len(examples) // len(training_sets[-1]), 1)
        schedule = LearningRateSchedule("adamw", settings.learning_rate, step_count)
        data = [part for example in examples for part in (example.jpeg, example.boxes.xyxy, example.boxes.label)]
        key = compute_cache_key(
            _FINETUNING_VERSION, asdict(schedule), settings.seed, settings.precision, weights_path.stem, *data
        )
        trainable = partial(
            FinetuningTrainable, card, weights_path, examples, schedule, settings.seed, settings.precision
        )
        specs.append(TrainingRunSpec(trainable, step_count, key))
    with job.time_stage("training"):
        workers, concurrency = job.allocate_workers(len(specs), 1, _WORKER_MEMORY_GB)
        return list(map(read_npz_weights, job.run_trainings(specs, workers, concurrency)))
