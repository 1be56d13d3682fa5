"""`vbd drone evaluate`: score a scan's stored detections against labels or surveyed sites."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from shapely.geometry.base import BaseGeometry
from upath import UPath

from vbd.drone.data.dataset import Sample, check_mosaic_videos
from vbd.drone.data.training_images import ImageDetections
from vbd.drone.detection.model_card import EVALUATION_LEVELS, EvaluationLevel, Thresholds
from vbd.drone.evaluation.evaluator import (
    Evaluator,
    MetricsByLevel,
    format_mosaic_csv,
)
from vbd.drone.evaluation.frame_mosaic import read_optional_mosaics
from vbd.drone.evaluation.ground_truth import GroundTruthSites, read_ground_truth_sites
from vbd.drone.evaluation.orthophoto_evaluation import (
    OrthophotoErrorSource,
    match_orthophoto_sites,
    read_orthophoto_coverage,
)
from vbd.drone.evaluation.score_table import format_scores_csv
from vbd.drone.export import detections_file
from vbd.drone.scan_evaluation import (
    build_scan_records,
    describe_excluded_sites,
    list_evaluation_notes,
    read_predicted_sites,
)
from vbd.errors import InputError, InvalidFileError
from vbd.geo.polygon_files import split_layer_name
from vbd.inputs.ground_truth_files import is_vector_layer, load_ground_truth_samples
from vbd.inputs.labeled_dataset import LabeledDataset
from vbd.io.hashing import compute_cache_key, fingerprint_file
from vbd.io.paths import resolve_path
from vbd.ml.model_card import read_weights
from vbd.ml.precision import Precision
from vbd.runtime import mlflow_registry
from vbd.runtime.job import Job, start_job
from vbd.runtime.summary import Summary
from vbd.workflows.drone.inference.image_shards import plan_image_shards, read_image_detections
from vbd.workflows.drone.inference.runner import run_inference, stage_detector
from vbd.workflows.drone.outputs.evaluation import ERROR_GALLERY_FILES, write_errors, write_source_errors
from vbd.workflows.drone.settings import DroneEvaluateSettings, TrainSettings
from vbd.workflows.drone.training.preprocessing import plan_resampling_shards, resample_images
from vbd.workflows.job_request import build_job_request


def run(settings: DroneEvaluateSettings, start_time: float) -> Summary:
    scan_directory = resolve_path(settings.scan)
    scan_index, surveys = detections_file.read_scan_detections(scan_directory)
    classes = scan_index.card.classes
    mosaics = read_optional_mosaics(settings.mosaic)
    site_paths = [path for path in map(resolve_path, settings.truth) if is_vector_layer(path)]
    ground_truth_sites = (
        GroundTruthSites.concatenate([read_ground_truth_sites(path, classes) for path in site_paths])
        if site_paths
        else None
    )
    coverage = read_orthophoto_coverage(scan_directory) if ground_truth_sites else {}
    has_only_sites = len(site_paths) == len(settings.truth)
    is_georeferenced = any(survey.georeference for survey in surveys)
    if coverage and ground_truth_sites and has_only_sites and not is_georeferenced:
        return _evaluate_orthophotos(settings, start_time, scan_index, coverage, ground_truth_sites)
    if not surveys:
        raise InvalidFileError(
            settings.scan,
            "holds no video; score a georeferenced orthophoto with a --truth of only points or polygons, "
            "and labelled stills with `vbd drone train --test`",
        )
    samples, skipped = load_ground_truth_samples(
        [path for path in settings.truth if resolve_path(path) not in site_paths], surveys, mosaics, classes
    )
    if ground_truth_sites and not is_georeferenced:
        raise InvalidFileError(site_paths[0], "holds sites, but no scanned video has a flight log to geolocate them by")
    sampled_frames = {
        (survey.footage.source.path, frame) for survey in surveys for frame in survey.sampled_frames.frame.tolist()
    }
    unsampled = [
        replace(sample, image_specs={frame: sample.image_specs[frame] for frame in frames})
        for sample in samples
        if (frames := [frame for frame in sample.mosaic_frames if (sample.path, frame) not in sampled_frames])
    ]
    request = build_job_request("drone evaluate", settings, start_time)
    notes = check_mosaic_videos(mosaics, samples)
    if coverage:
        notes.append("only the scan's videos are scored; scan its orthophotos separately to score them")

    with start_job(
        request if unsampled else replace(request, device=None), [sample.path for sample in unsampled], skipped
    ) as job:
        job.summary.model = scan_index.model_uri
        _log_ground_truth_inputs(job, [*site_paths, *(sample.annotations.file for sample in samples)])
        image_detections = (
            _detect_in_unsampled_frames(job, scan_index, unsampled, settings.precision) if unsampled else []
        )
        with job.time_stage("scoring"):
            frame_step = settings.frame_step or (
                TrainSettings.recipes["paper"]["frame_step"] if scan_index.linker == "paper" else 1
            )
            records = [
                record
                for survey in surveys
                for record in build_scan_records(scan_index, survey, samples, image_detections, frame_step)
            ]
            evaluator = Evaluator(records, classes, scan_index.linker, scan_index.gps_error_m, ground_truth_sites)
            tau = settings.tau or scan_index.tau
            mu = scan_index.mu if settings.mu is None else settings.mu
            thresholds = {level: scan_index.card.get_thresholds(level, tau, mu) for level in EVALUATION_LEVELS}
            matches = {level: evaluator.match_predictions(level, thresholds[level]) for level in evaluator.levels}
            metrics_by_level = {
                level: evaluator.compute_class_metrics(level, matches[level], thresholds[level].tau)
                for level in evaluator.levels
            }
        if not any(metrics_by_level.values()):
            raise InputError("--truth has no tracks, no examined frame and no site on the ground that was scanned")
        job.summary.notes += notes + list_evaluation_notes(evaluator, ground_truth_sites)
        _publish_metrics(job, metrics_by_level, thresholds, classes)
        job.publish_file("mosaic.csv", format_mosaic_csv(records))
        with job.time_stage("pictures"):
            level = evaluator.levels[-1]
            write_errors(job, level, matches[level], thresholds[level].tau, evaluator)
    return job.summary


def _evaluate_orthophotos(
    settings: DroneEvaluateSettings,
    start_time: float,
    scan_index: detections_file.ScanIndex,
    coverage: Mapping[str, BaseGeometry],
    ground_truth_sites: GroundTruthSites,
) -> Summary:
    classes = scan_index.card.classes
    scan_thresholds = scan_index.card.get_thresholds("frame", scan_index.tau)
    thresholds = scan_index.card.get_thresholds("frame", settings.tau or scan_index.tau)
    if (thresholds.tau < scan_thresholds.tau).any():
        raise InputError(
            f"--tau {settings.tau:g} is below the scan's {scan_thresholds.tau.max():g}; scan again with that --tau "
            "and the same --out, which reuses the detections"
        )
    sites = read_predicted_sites(resolve_path(settings.scan), classes)
    sites = sites[sites.score >= (settings.tau or 0)]
    sources = [OrthophotoErrorSource(path, area) for path, area in coverage.items()]
    matches = match_orthophoto_sites(sites, ground_truth_sites, sources)
    if not len(matches.ground_truth):
        raise InputError("--truth has no site on the ground that was scanned; check its CRS")
    with start_job(replace(build_job_request("drone evaluate", settings, start_time), device=None), [], []) as job:
        job.summary.model = scan_index.model_uri
        _log_ground_truth_inputs(job, map(resolve_path, settings.truth))
        job.summary.notes += describe_excluded_sites(ground_truth_sites, len(matches.ground_truth))
        metrics = {
            name: matches.compute_metrics(label)
            for label, name in enumerate(classes)
            if label in ground_truth_sites.label
        }
        _publish_metrics(job, {"site": metrics}, {"site": thresholds}, classes, has_mu=False)
        job.staging_directory.stale_paths.append("mosaic.csv")
        with job.time_stage("pictures"):
            write_source_errors(job, "site", matches, thresholds.tau, classes, sources)
    return job.summary


def _log_ground_truth_inputs(job: Job, paths: Iterable[UPath]) -> None:
    job.run.log_inputs("truth", {str(path): fingerprint_file(split_layer_name(path)[0]) for path in set(paths)})


def _publish_metrics(
    job: Job,
    metrics_by_level: MetricsByLevel,
    thresholds: Mapping[EvaluationLevel, Thresholds],
    classes: Sequence[str],
    *,
    has_mu: bool = True,
) -> None:
    job.summary.metrics = {str(level): metrics for level, metrics in metrics_by_level.items()}
    rows = [
        {"level": level, "label": name}
        | thresholds[level].get_threshold(classes.index(name), level if has_mu else "frame").model_dump()
        | metrics
        for level, metrics_by_class in metrics_by_level.items()
        for name, metrics in metrics_by_class.items()
    ]
    job.staging_directory.stale_paths.extend(ERROR_GALLERY_FILES.values())
    job.publish_file("scores.csv", format_scores_csv(("level", "label"), rows))


def _detect_in_unsampled_frames(
    job: Job, scan_index: detections_file.ScanIndex, samples: list[Sample], precision: Precision
) -> ImageDetections:
    """Run the scan's model on the listed mosaic frames that the scan did not sample."""
    with mlflow_registry.fetch_model(scan_index.model_uri) as (directory, _):
        weights = read_weights(directory)
    if compute_cache_key(weights) != scan_index.weights_hash:
        raise InvalidFileError(
            scan_index.model_uri, "has changed since the scan, and --mosaic lists frames that it did not examine"
        )
    for sample in samples:
        scan_index.check_source(sample.path)
    dataset = LabeledDataset(samples, [], {sample.path: fingerprint_file(sample.path) for sample in samples})
    (resampled_files,) = resample_images(
        job, [plan_resampling_shards(dataset, scan_index.card.working_resolution, scan_index.card.classes)]
    )
    model = stage_detector(job, scan_index.card, weights, precision)
    return read_image_detections(
        resampled_files, *run_inference(job, "testing", [(model, plan_image_shards(resampled_files))])
    )
