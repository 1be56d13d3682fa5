"""A planned training: resample labeled frames, train each fold and the final model, evaluate them, and tune."""

from collections.abc import Iterator, Sequence

import numpy as np

from vbd.drone.data.folds import TrainedFold, TrainingSubset
from vbd.drone.detection.model_card import DroneCard
from vbd.drone.export.detections_file import FoldEvaluation, TrainingResults
from vbd.drone.export.prediction_table import format_predictions_csv
from vbd.io.tables import rows_to_csv
from vbd.ml.training_history import TrainingHistory
from vbd.runtime.distributed.training import read_training_history
from vbd.runtime.job import start_job
from vbd.runtime.mlflow_tracking import MlflowRun
from vbd.runtime.summary import Summary
from vbd.workflows.drone import tune
from vbd.workflows.drone.training.block_evaluation import evaluate_blocks
from vbd.workflows.drone.training.cross_validation import CrossValidation, resolve_initial_weights
from vbd.workflows.drone.training.fold_evaluation import evaluate_folds, select_mosaic_frames
from vbd.workflows.drone.training.plan import DroneTrainingPlan
from vbd.workflows.drone.training.preprocessing import resample_images
from vbd.workflows.job_request import build_job_request


def run_training(training_plan: DroneTrainingPlan, start_time: float) -> Summary:
    """Run `training_plan` as a job, and register the final model."""
    initial_weights = resolve_initial_weights(training_plan.settings)
    training_data = training_plan.training_data
    test_data = training_plan.test_data
    card = training_plan.card
    settings = training_plan.settings.model_copy(
        update={"cv": training_plan.strategy, "steps": training_plan.step_count}
    )

    job_request = build_job_request(
        "drone train", settings, start_time, tune.get_metric_prefix(training_plan.test_overlaps)
    )
    with start_job(
        job_request, [*training_data.digests, *test_data.digests], training_data.skipped + test_data.skipped
    ) as job:
        job.run.log_inputs("training", training_data.compute_lineage())
        job.run.log_inputs("testing", test_data.compute_lineage())
        job.run.log_tags(training_plan.compute_tags())
        job.summary.notes += training_plan.notes
        training_files, test_files = resample_images(job, training_plan.resampling_plans)
        mosaics = {} if settings.train_on == "frames" else select_mosaic_frames(job, training_plan, training_files)
        trained_folds = CrossValidation(training_plan, training_files, mosaics).train_models(job, initial_weights)
        *folds, final = trained_folds
        block_evaluations: list[FoldEvaluation] = []
        tested_folds = trained_folds
        if training_plan.strategy == "blocks":
            block_evaluations, card = evaluate_blocks(job, card, folds, training_files)
            tested_folds = [final.replace_card(card)]
        evaluations, predictions = evaluate_folds(job, training_plan, tested_folds, training_files, test_files)
        evaluations = block_evaluations + evaluations

        job.staging_directory.stale_paths.extend(["folds.csv", "test_predictions.csv"])
        folds_by_name = {fold.name: fold for fold in folds}
        results = TrainingResults(
            settings.name, training_plan.compute_tags(), settings.gps_error, evaluations[:-1], evaluations[-1]
        )
        weights = final.scan_model.read_weights()
        histories = {
            (fold.name, f"{name} (mosaic)" if subset == "mosaic" else name): history
            for fold in trained_folds
            for subset, name, history in _iter_network_histories(fold, card)
        }
        tune.tune_and_register_model(
            job,
            card,
            weights,
            results,
            settings,
            training_plan.test_overlaps,
            histories,
            lambda run, name: _log_losses(run, folds_by_name[name], card),
        )
        _log_losses(job.run, final, card)
        job.summary.metrics["final_loss"] = float(
            np.mean([np.mean(history.losses[-50:]) for *_, history in _iter_network_histories(final, card)])
        )
        if folds:
            job.publish_file("folds.csv", _format_folds_csv(trained_folds, card))
        if predictions:
            job.publish_file("test_predictions.csv", format_predictions_csv(predictions, card.classes))
    return job.summary


def _iter_network_histories(
    trained_fold: TrainedFold, card: DroneCard
) -> Iterator[tuple[TrainingSubset, str, TrainingHistory]]:
    """Yield each network's training subset, class name ("" if it detects all classes) and history."""
    for subset, model in trained_fold.models_by_subset.items():
        for prefix, file in model.files.items():
            yield subset, prefix and card.classes[card.labels_by_prefix[prefix][0]], read_training_history(file)


def _log_losses(run: MlflowRun, trained_fold: TrainedFold, card: DroneCard) -> None:
    for subset, name, history in _iter_network_histories(trained_fold, card):
        name_parts = ["mosaic"] if subset == "mosaic" else []
        if name:
            name_parts.append(name)
        run.log_curve("loss", history.losses, name_parts)
        run.log_points("validation_loss", history.validation_losses, name_parts)
        run.log_points("best_step", {0: history.best_step}, name_parts)


def _format_folds_csv(trained_folds: Sequence[TrainedFold], card: DroneCard) -> bytes:
    rows = [
        (trained.name, trained.fold.describe_held_out(), subset, name or "all", history.best_step)
        for trained in trained_folds
        for subset, name, history in _iter_network_histories(trained, card)
    ]
    return rows_to_csv([("model", "held_out", "trained_on", "label", "steps"), *rows])
