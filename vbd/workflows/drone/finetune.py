"""`vbd drone finetune`: improve a scan's model with its verdicts, and register the result."""

from collections import Counter
from collections.abc import Mapping, Sequence

from vbd.drone.detection.model_card import DroneCard
from vbd.drone.evaluation.calibration_fitting import MIN_OUTCOME_COUNT
from vbd.drone.export.detections_file import read_scan_index
from vbd.drone.fieldwork.review.reviewed_sites import read_reviewed_sites
from vbd.drone.fieldwork.site_record import SiteRecord
from vbd.errors import InputError
from vbd.io.hashing import compute_cache_key
from vbd.io.paths import resolve_path
from vbd.ml.model_card import build_model_files, read_weights
from vbd.runtime import mlflow_registry
from vbd.runtime.job import start_job
from vbd.runtime.summary import Summary
from vbd.serving.drone import ENTRY_SCRIPT, SIGNATURE
from vbd.workflows.drone.finetuning.patch_shards import plan_patch_shards, read_examples
from vbd.workflows.drone.settings import FinetuneSettings
from vbd.workflows.job_request import build_job_request


def run(settings: FinetuneSettings, start_time: float) -> Summary:
    scan_indexes = {directory: read_scan_index(directory) for directory in map(resolve_path, settings.scans)}
    scan_models = {index.model_uri for index in scan_indexes.values()}
    if not settings.model and len(scan_models) > 1:
        raise InputError(f"the scans used different models ({', '.join(sorted(scan_models))}); name one with --model")
    with mlflow_registry.fetch_model(settings.model or scan_models.pop()) as (directory, model_uri):
        card = DroneCard.read(directory)
        weights = read_weights(directory)
    if card.has_network_per_class:
        raise InputError(f"{model_uri} has a network for each class, which cannot be fine-tuned; give another --model")
    reviewed_records: list[SiteRecord] = []
    for scan_directory, index in scan_indexes.items():
        scan_records = read_reviewed_sites(scan_directory)
        for source in {record.source for record in scan_records if record.box_xyxy}:
            index.check_source(resolve_path(source))
        reviewed_records += scan_records
    records = [record for record in reviewed_records if record.box_xyxy]
    verdict_counts = _count_verdicts(records, card.classes)
    class_names = _select_learnable_classes(verdict_counts)
    if unreviewed_classes := sorted(set(card.rescored_classes) - set(class_names)):
        raise InputError(
            f"{model_uri} was fine-tuned for {', '.join(unreviewed_classes)}, and these scans have too few verdicts on "
            "that to check a new model; also give the scans that it was fine-tuned on, or another --model"
        )
    plan = plan_patch_shards(records, card.working_resolution)
    # Importing torch and Ray takes seconds, and errors in the input are reported first.
    from vbd.workflows.drone.finetuning.finetuning_job import finetune_model

    sources = [shard.task[0] for shard, _ in plan]
    with start_job(build_job_request("drone finetune", settings, start_time), sources, []) as job:
        job.run.log_inputs("model", {model_uri: compute_cache_key(weights)})
        job.summary.metrics["verdicts"] = verdict_counts
        if boxless_count := len(reviewed_records) - len(records):
            job.summary.notes.append(f"{boxless_count} reviewed sites, such as added ones, have no box to learn from")
        card, weights = finetune_model(job, settings, card, weights, read_examples(job, plan, card), class_names)
        job.publish_model(settings.name, build_model_files(card.model_dump(), weights), ENTRY_SCRIPT, SIGNATURE)
    return job.summary


def _count_verdicts(records: Sequence[SiteRecord], classes: Sequence[str]) -> dict[str, dict[str, int]]:
    """Count the verdicts on each predicted class. A site that was given another class counts as rejected."""
    counts = Counter(
        (record.predicted_label, record.is_rejected or record.label != record.predicted_label) for record in records
    )
    return {name: {"confirmed": counts[name, False], "rejected": counts[name, True]} for name in classes}


def _select_learnable_classes(verdict_counts: Mapping[str, Mapping[str, int]]) -> list[str]:
    """Return the classes with enough verdicts of both kinds to compare two models. Raises `InputError` if none has."""
    class_names = [name for name, counts in verdict_counts.items() if min(counts.values()) >= MIN_OUTCOME_COUNT]
    if not class_names:
        descriptions = (
            "{}: {confirmed} confirmed and {rejected} rejected".format(name, **counts)
            for name, counts in verdict_counts.items()
        )
        raise InputError(
            f"fine-tuning needs {MIN_OUTCOME_COUNT} confirmed and {MIN_OUTCOME_COUNT} rejected sites of one class "
            f"({'; '.join(descriptions)}); review more, and apply them with `vbd drone review`"
        )
    return class_names
