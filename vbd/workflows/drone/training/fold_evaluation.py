"""Evaluating each trained model on its held-out videos and on the test data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from upath import UPath

from vbd.drone.camera.footage import Footage
from vbd.drone.data.folds import TrainedFold, exclude_untrained_classes
from vbd.drone.data.training_images import ImageDetections, ResampledFiles
from vbd.drone.detection.model_card import DEFAULT_OVERLAP
from vbd.drone.detection.model_reference import ModelReference
from vbd.drone.evaluation.evaluator import EvaluationRecord, evaluate_video
from vbd.drone.evaluation.frame_mosaic import FrameMosaic
from vbd.drone.export.detections_file import FoldEvaluation
from vbd.drone.geolocation.survey import Survey
from vbd.drone.training.image_evaluation import build_image_records, collect_frame_detections, collect_image_results
from vbd.runtime.distributed.shards import Shard
from vbd.runtime.job import Job
from vbd.workflows.drone.inference import video_shards
from vbd.workflows.drone.inference.image_shards import plan_image_shards, read_image_detections
from vbd.workflows.drone.inference.runner import run_inference
from vbd.workflows.drone.training.plan import DroneTrainingPlan


@dataclass(frozen=True)
class _EvaluationTask:
    """One fold's models with one split: the held-out videos or the test data."""

    trained_fold: TrainedFold
    resampled_files: ResampledFiles

    @property
    def videos(self) -> dict[UPath, Footage]:
        samples = (image.sample for _, images in self.resampled_files for image in images)
        return {sample.path: sample.footage for sample in samples if sample.footage}


def select_mosaic_frames(
    job: Job, training_plan: DroneTrainingPlan, resampled_files: ResampledFiles
) -> dict[UPath, Sequence[int]]:
    """Return the mosaic frames of each training video: as listed, or else selected from camera motion alone."""
    samples = training_plan.training_data.samples
    mosaics: dict[UPath, Sequence[int]] = {
        sample.path: sample.mosaic_frames for sample in samples if sample.mosaic_frames
    }
    sampling_config = training_plan.sampling_config
    if sampling_config.overlap == 1:
        sampling_config = replace(sampling_config, overlap=DEFAULT_OVERLAP, use_phase_correlation=False)
    unlisted_samples = [sample for sample in samples if not sample.mosaic_frames]
    shards_by_path = training_plan.plan_labeled_segments(unlisted_samples, sampling_config)
    videos = training_plan.training_data.videos
    results = run_inference(job, "motion", [(None, shards) for shards in shards_by_path.values()])
    for path, result_files in zip(shards_by_path, results, strict=True):
        frames = np.unique(
            [image.frame for _, images in resampled_files for image in images if image.sample.path == path]
        )
        mosaic_frames: list[int] = []
        for survey in video_shards.gather_video_surveys(videos[path], result_files):
            candidates = frames[survey.is_in_frame_range(frames)]
            if len(candidates):
                mosaic_frames += FrameMosaic.from_candidates(survey, candidates).frames.tolist()
        mosaics[path] = mosaic_frames
    return mosaics


def evaluate_folds(
    job: Job,
    training_plan: DroneTrainingPlan,
    trained_folds: Sequence[TrainedFold],
    training_files: ResampledFiles,
    test_files: ResampledFiles,
) -> tuple[list[FoldEvaluation], ImageDetections]:
    """Return the evaluation records of each fold, and the last model's detections in the test images."""
    tasks = []
    for trained in trained_folds:
        held_out_files = trained.fold.select_held_out_files(training_files)
        tasks += [_EvaluationTask(trained, held_out_files), _EvaluationTask(trained, test_files)]
    requests: list[tuple[ModelReference, Sequence[Shard[Any]]]] = []
    for task in tasks:
        models = list(task.trained_fold.models_by_subset.values())
        requests += [(models[0], training_plan.video_shards[path]) for path in task.videos]
        requests += [(model, plan_image_shards(task.resampled_files)) for model in models]
    results = iter(run_inference(job, "testing", requests))

    records_by_task = []
    detections_by_model = []
    with job.time_stage("marking"):
        for task in tasks:
            surveys = {
                path: list(video_shards.gather_video_surveys(footage, next(results)))
                for path, footage in task.videos.items()
            }
            detections_by_model = [
                read_image_detections(task.resampled_files, next(results)) for _ in task.trained_fold.models_by_subset
            ]
            records = _build_fold_records(training_plan, surveys, detections_by_model[0], detections_by_model[-1])
            records_by_task.append(list(records))
    evaluations = [
        FoldEvaluation(
            trained.name, exclude_untrained_classes(held_out_records, trained.fold, training_files), test_records
        )
        for trained, held_out_records, test_records in zip(
            trained_folds, records_by_task[::2], records_by_task[1::2], strict=True
        )
    ]
    return evaluations, detections_by_model[0]


def _build_fold_records(
    training_plan: DroneTrainingPlan,
    surveys: dict[UPath, list[Survey]],
    image_detections: ImageDetections,
    mosaic_detections: ImageDetections,
) -> Iterator[EvaluationRecord]:
    classes = training_plan.card.classes
    for sample in dict.fromkeys(image.sample for image, _ in image_detections if image.sample.video):
        strided_frames = set(sample.strided_frames)
        frames = collect_frame_detections(
            [
                (image, boxes)
                for image, boxes in image_detections
                if image.sample is sample and image.frame in strided_frames
            ]
        )
        mosaic = collect_frame_detections(
            [(image, boxes) for image, boxes in mosaic_detections if image.sample is sample]
        )
        ground_truth = sample.get_full_ground_truth(classes)
        for survey in surveys[sample.path]:
            yield evaluate_video(
                survey, ground_truth, frames, mosaic, sample.mosaic_frames, training_plan.settings.gps_error
            )
    yield from build_image_records(collect_image_results(image_detections, classes), classes)
