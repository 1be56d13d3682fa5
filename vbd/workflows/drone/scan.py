"""`vbd drone scan`: detect objects on Ray Data, link them into tubes, cluster those into sites, and write the map."""

from vbd.drone.detection.model_card import DroneCard, get_linker_name
from vbd.drone.export import detections_file
from vbd.drone.fieldwork.review.candidates import find_candidate_sites
from vbd.drone.fieldwork.site_assignment import compute_input_keys
from vbd.drone.fieldwork.site_registry import SiteRegistry
from vbd.drone.fieldwork.site_table import count_sites
from vbd.drone.geolocation.diagnostics import list_survey_notes, list_unreliable_inputs
from vbd.drone.geolocation.pipeline import count_by_class, geolocate_survey_tubes
from vbd.drone.geolocation.site_clustering import cluster_sites
from vbd.errors import Skipped, build_no_input_error
from vbd.io.file_names import decode_file_name
from vbd.io.hashing import compute_cache_key
from vbd.io.paths import resolve_path
from vbd.ml.model_card import read_weights
from vbd.runtime import mlflow_registry
from vbd.runtime.job import start_job
from vbd.runtime.output_directory import check_output_directory
from vbd.runtime.summary import Summary
from vbd.workflows.drone.inference.runner import build_sampling_config, run_inference, stage_detector
from vbd.workflows.drone.inference.scan_plan import ScanPlan
from vbd.workflows.drone.outputs.fieldwork import FieldworkWriter
from vbd.workflows.drone.outputs.scan import ScanResult, write_scan_outputs
from vbd.workflows.drone.outputs.stored_results import merge_returned_lists
from vbd.workflows.drone.settings import ScanSettings
from vbd.workflows.job_request import build_job_request


def run(settings: ScanSettings, start_time: float) -> Summary:
    with mlflow_registry.fetch_model(settings.model) as (directory, model_uri):
        card = DroneCard.read(directory)
        weights = read_weights(directory)
    recipe = settings.recipe or card.recipe
    linker = get_linker_name(recipe)
    sampling_config = build_sampling_config(settings, recipe, card.frame_overlap if card.recipe != "paper" else None)
    settings = settings.model_copy(update={"recipe": recipe, "overlap": sampling_config.overlap})
    output_directory = resolve_path(settings.out)
    check_output_directory(output_directory, "drone scan")
    fieldwork_writer = FieldworkWriter(settings)
    # An invalid list must fail before the inference. It is read again afterwards, since it may be edited meanwhile.
    merge_returned_lists(output_directory, SiteRegistry.read(output_directory), card.classes)
    scan_plan = ScanPlan(settings, card, sampling_config)

    logged_settings = settings.model_copy(update={"inputs": [decode_file_name(path) for path in settings.inputs]})
    request = build_job_request("drone scan", logged_settings, start_time)
    with start_job(request, scan_plan.paths, scan_plan.skipped) as job:
        job.summary.model = model_uri
        weights_hash = compute_cache_key(weights)
        job.run.log_inputs("scan", {decode_file_name(path): digest for path, digest in scan_plan.digests.items()})
        job.run.log_inputs("model", {model_uri: weights_hash})
        detector = stage_detector(job, card, weights, settings.precision)
        results = run_inference(job, "scanning", [(detector, plan.shards) for plan in scan_plan.input_plans])
        with job.time_stage("linking"):
            surveys_by_input = [
                plan.gather_surveys(files) for plan, files in zip(scan_plan.input_plans, results, strict=True)
            ]
            thumbnail_indexes = {
                survey: thumbnail_index for group in surveys_by_input for survey, thumbnail_index in group.items()
            }
            if not thumbnail_indexes:
                raise build_no_input_error("photo", scan_plan.unreadable_images)
            thresholds_by_survey = {
                survey: card.get_thresholds(survey.threshold_level, settings.tau, settings.mu)
                for survey in thumbnail_indexes
            }
            tubes_by_survey = geolocate_survey_tubes(thresholds_by_survey, linker, settings.gps_error)
            tubes = [tube for survey_tubes in tubes_by_survey.values() for tube in survey_tubes]
            sites = cluster_sites(tubes, settings.gps_error)
            candidates = find_candidate_sites(tubes_by_survey, linker, settings.gps_error)
        videos = [survey for survey in thumbnail_indexes if survey.video]
        job.summary.skipped += [*scan_plan.unreadable_images, *list_unreliable_inputs(thumbnail_indexes, card)]
        job.summary.notes += [*scan_plan.notes, *list_survey_notes(thumbnail_indexes, card), *card.limitations]
        is_as_tuned = (sampling_config.overlap, linker) == (card.frame_overlap, get_linker_name(card.recipe))
        if videos and card.thresholds and not is_as_tuned:
            job.summary.notes.append(
                f"the model's thresholds were tuned with --recipe {card.recipe} --overlap {card.frame_overlap:g}, "
                "and may not suit this scan"
            )
        input_keys = compute_input_keys(surveys_by_input, scan_plan.digests)
        scan_result = ScanResult(
            card, linker, thumbnail_indexes, tubes_by_survey, sites, candidates, input_keys, thresholds_by_survey
        )
        records = write_scan_outputs(
            job, scan_result, fieldwork_writer, scan_plan.digests if settings.review_video else None
        )
        scan_index = detections_file.ScanIndex(
            gps_error_m=settings.gps_error, model_uri=model_uri, card=card, weights_hash=weights_hash, linker=linker,
            tau=settings.tau, mu=settings.mu, survey_count=len(videos),
            source_hashes={decode_file_name(path): value for path, value in scan_plan.metadata_hashes.items()},
        )  # fmt: skip
        job.staging_directory.stale_paths.append(detections_file.DETECTIONS_DIRECTORY)
        detections_file.write_scan_detections(job.staging_directory.path, scan_index, videos)
        confident_labels = [
            label
            for survey, thresholds in thresholds_by_survey.items()
            for label in survey.boxes.label[survey.boxes.score >= thresholds.tau[survey.boxes.label]]
        ]
        job.summary.metrics = {
            "frame": count_by_class(card.classes, confident_labels),
            "tube": count_by_class(card.classes, [geolocated.tube.label for geolocated in tubes]),
            **count_sites(records, card.classes, is_comparison=False),
            "frames_examined": sum(len(survey.sampled_frames) for survey in thumbnail_indexes),
            "thresholds": {
                survey.threshold_level: thresholds.to_dict(card.classes)
                for survey, thresholds in thresholds_by_survey.items()
            },
        }
        _decode_file_names(job.summary)
    return job.summary


def _decode_file_names(summary: Summary) -> None:
    """Make the input paths in the messages of `summary` encodable as UTF-8."""
    summary.notes = [decode_file_name(note) for note in summary.notes]
    summary.skipped = [
        Skipped(decode_file_name(entry.input), decode_file_name(entry.reason)) for entry in summary.skipped
    ]
