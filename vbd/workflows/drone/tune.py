"""`vbd drone tune`, also the last stage of a training: select τ and μ, evaluate each model, and register one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from vbd.drone.camera.footage import Footage
from vbd.drone.data.splits import find_overlapping_videos, list_evaluated_videos
from vbd.drone.detection.model_card import (
    EVALUATION_LEVELS,
    DroneCard,
    Threshold,
    get_linker_name,
)
from vbd.drone.evaluation.evaluator import Evaluator, MetricsByLevel, format_mosaic_csv
from vbd.drone.evaluation.score_table import ScoreTable
from vbd.drone.evaluation.threshold_tuning import (
    MU_GRID,
    TAU_GRID,
    GridSearchResults,
    TuningObjective,
    describe_untuned_classes,
    select_thresholds,
)
from vbd.drone.export import detections_file
from vbd.drone.export.detections_file import TrainingResults
from vbd.errors import InvalidFileError
from vbd.io.files import write_file
from vbd.io.hashing import compute_cache_key
from vbd.io.paths import resolve_path
from vbd.ml.model_card import build_model_files, read_weights
from vbd.ml.training_history import TrainingHistory
from vbd.report.drone.training_report import TrainingReport
from vbd.report.page import REPORT_FILENAME
from vbd.report.translations import Translator
from vbd.runtime.job import Job, JobRequest, start_job
from vbd.runtime.mlflow_tracking import MlflowRun
from vbd.runtime.summary import Summary
from vbd.serving.drone import ENTRY_SCRIPT, SIGNATURE
from vbd.workflows.drone.outputs.evaluation import (
    ERROR_GALLERY_FILES,
    publish_grid_search,
    publish_score_table,
    write_training_errors,
)
from vbd.workflows.drone.settings import TuneSettings, TuningObjectiveSettings

_TABLE_FILES = ("scores.csv", "test_scores.csv", "grid.csv", "mosaic.csv", "errors.csv")
_GALLERY_SIZE = 12


def run(settings: TuneSettings, start_time: float) -> Summary:
    directory = resolve_path(settings.trained)
    results = detections_file.read_training_results(directory)
    if not results.folds:
        raise InvalidFileError(
            directory, "was trained without cross-validation, so nothing is held out; train with --cv video or blocks"
        )
    card = DroneCard.read(directory / "model")
    weights = read_weights(directory / "model")
    results = replace(results, model_name=settings.name or results.model_name)
    # Each training video is held out by one fold, so the folds' records list all of them.
    training_videos = list_evaluated_videos([record for fold in results.folds for record in fold.held_out_records])
    test_overlaps = find_overlapping_videos(list_evaluated_videos(results.final.test_records), training_videos)
    request = JobRequest(
        "drone tune",
        resolve_path(settings.out),
        settings.model_dump(),
        "cpu",
        settings.workers,
        start_time,
        metric_prefix=get_metric_prefix(test_overlaps),
    )
    with start_job(request, [], []) as job:
        job.run.log_inputs("model", {str(directory): compute_cache_key(weights)})
        job.run.log_tags(results.tags)
        tune_and_register_model(job, card, weights, results, settings, test_overlaps)
    return job.summary


def get_metric_prefix(test_overlaps: Sequence[tuple[Footage, Footage]]) -> str:
    """Return the prefix of a job's MLflow metrics: `leaky/` if any test video overlaps a training video."""
    return "leaky/" if test_overlaps else ""


def tune_and_register_model(
    job: Job,
    card: DroneCard,
    weights: bytes,
    results: TrainingResults,
    settings: TuningObjectiveSettings,
    test_overlaps: Sequence[tuple[Footage, Footage]],
    histories: Mapping[tuple[str, str], TrainingHistory] | None = None,
    fold_callback: Callable[[MlflowRun, str], None] = lambda *_: None,
) -> None:
    """Tune the thresholds on the held-out records, write the metrics and the report, and register the model.

    The test data is evaluated only after the thresholds are fixed. Each fold becomes a child of the job's MLflow run,
    which is passed to `fold_callback`. Only a training passes `histories`; its images are available, so its report also
    has error galleries. `test_overlaps` has the pairs of a test video and a training video whose footprints overlap.
    """
    metric_prefix = get_metric_prefix(test_overlaps)
    job.summary.notes += [
        f"the test video {test.source.path.name} overlaps the training video {training.source.path.name}, so the test "
        f"scores are optimistically biased; MLflow has them under {metric_prefix}"
        for test, training in test_overlaps
    ]
    fixed_thresholds = {name: value for name in ("tau", "mu") if (value := getattr(settings, name)) is not None}
    card = card.model_copy(update=fixed_thresholds | {"thresholds": {}})
    objective = TuningObjective(settings.beta, settings.min_recall)
    score_table = ScoreTable()
    grid = None
    if results.folds:
        with job.time_stage("tuning"):
            grid = _search_thresholds(job, card, results, settings)
        card = card.model_copy(update={"thresholds": select_thresholds(grid, objective, job.summary.notes)})
        score_table.add_held_out_folds(
            grid, objective, [fold.name for fold in results.folds], Threshold(tau=card.tau, mu=card.mu)
        )
        job.summary.notes += describe_untuned_classes(card)
    with job.time_stage("scoring"):
        for model in [*results.folds, results.final]:
            if model.test_records:
                evaluator = Evaluator(
                    model.test_records, card.classes, get_linker_name(card.recipe), results.gps_error_m
                )
                score_table.add_model(
                    "test", model.name, evaluator, {level: card.get_thresholds(level) for level in EVALUATION_LEVELS}
                )

    job.staging_directory.stale_paths.extend(
        [detections_file.DETECTIONS_DIRECTORY, *_TABLE_FILES, "grid.png", *ERROR_GALLERY_FILES.values()]
    )
    detections_file.write_training_results(job.staging_directory.path, results)
    report = TrainingReport(card, histories or {}, score_table.to_rows(), grid, folds=results.folds)
    translator = Translator(settings.language)
    held_out_records = [record for fold in results.folds for record in fold.held_out_records]
    records = held_out_records + results.final.test_records
    if records:
        publish_score_table(job, score_table)
        job.publish_file("mosaic.csv", format_mosaic_csv(records))
        report.evaluator = Evaluator(
            held_out_records or records, card.classes, get_linker_name(card.recipe), results.gps_error_m
        )
        gallery_size = _GALLERY_SIZE if histories else 0
        report.errors = write_training_errors(job, results, score_table, card, gallery_size, translator)
    if grid:
        report.heat_maps = publish_grid_search(job, grid, objective, card, translator)
    job.summary.metrics |= score_table.summarize_metrics() | card.model_dump(include={"thresholds"}, exclude_none=True)
    if metric_prefix:
        # These do not depend on the test data, so they stay comparable with those of other runs.
        job.run.log_metrics({name: job.summary.metrics.get(name, {}) for name in ("held_out", "thresholds")})
    for fold in results.folds:
        with job.run.start_child_run(fold.name) as run:
            run.log_tags(results.tags)
            run.log_settings({"held_out": list(dict.fromkeys(record.source for record in fold.held_out_records))})
            for split, metrics in score_table.get_model_metrics(fold.name).items():
                run.log_metrics({split: metrics}, metric_prefix if split == "test" else "")
            fold_callback(run, fold.name)
    job.publish_model(results.model_name, build_model_files(card.model_dump(), weights), ENTRY_SCRIPT, SIGNATURE)
    page = report.build_page(
        job.summary.model, job.summary.metrics, [*job.summary.notes, *job.summary.skipped], translator
    )
    write_file(job.staging_directory / REPORT_FILENAME, page.render_html(translator))


def _search_thresholds(
    job: Job, card: DroneCard, results: TrainingResults, settings: TuningObjectiveSettings
) -> GridSearchResults:
    from vbd.runtime.distributed.grid_search import run_grid_search

    taus = [settings.tau] if settings.tau else TAU_GRID
    mus = MU_GRID if settings.mu is None else [settings.mu]
    evaluators = [
        Evaluator(fold.held_out_records, card.classes, get_linker_name(card.recipe), results.gps_error_m)
        for fold in results.folds
    ]

    def sweep_mu(evaluators: Sequence[Evaluator], tau: float) -> list[Sequence[MetricsByLevel]]:
        return list(zip(*(evaluator.sweep_mu(tau, mus) for evaluator in evaluators), strict=True))

    return GridSearchResults(
        taus, mus, run_grid_search(sweep_mu, evaluators, taus, job.work_directory / "tuning", job.max_workers)
    )
