"""`vbd drone compare`: classify the change of each site between two surveys of one area."""

from collections.abc import Sequence

from upath import UPath

from vbd.drone.export.evidence_file import EVIDENCE_FILE, read_evidence, write_evidence
from vbd.drone.fieldwork.campaign.campaign_file import Campaign
from vbd.drone.fieldwork.campaign.totals import summarize_round
from vbd.drone.fieldwork.change_table import compare_sites
from vbd.drone.fieldwork.site_assignment import describe_unmatched_outcomes
from vbd.drone.fieldwork.site_record import SiteRecord
from vbd.drone.fieldwork.site_registry import SiteRegistry
from vbd.drone.fieldwork.site_table import SITES_FILE, count_sites
from vbd.drone.media.site_photos import SitePhotos
from vbd.errors import InvalidFileError
from vbd.geo.geodesy import compute_hectares
from vbd.io.hashing import fingerprint_file
from vbd.io.paths import resolve_path
from vbd.runtime.job import JobRequest, start_job
from vbd.runtime.output_directory import check_output_directory
from vbd.runtime.summary import Summary
from vbd.workflows.drone.fieldwork_settings import DroneCompareSettings
from vbd.workflows.drone.outputs.fieldwork import FieldworkWriter
from vbd.workflows.drone.outputs.site_photos import read_stored_photos
from vbd.workflows.drone.outputs.stored_results import StoredResults, merge_returned_lists


def run(settings: DroneCompareSettings, start_time: float) -> Summary:
    before = resolve_path(settings.before)
    after = resolve_path(settings.after)
    output_directory = resolve_path(settings.out)
    if output_directory in (before, after):
        raise InvalidFileError(settings.out, "is one of the two to compare; give --out another directory")
    earlier = StoredResults.read(before)
    earlier_merged = earlier.read_sites([resolve_path(path) for path in settings.visits])
    earlier_registry = earlier_merged.registry
    earlier_records = earlier_registry.list_records(include_unlisted_rejections=True)
    later = StoredResults.read(after)
    later_merged = later.read_sites()
    evidence, survey_map = read_evidence(after)
    check_output_directory(output_directory, "drone compare")
    fieldwork_writer = FieldworkWriter(settings)
    earlier_evidence = read_evidence(before)[0] if (before / EVIDENCE_FILE).is_file() else None
    earlier_sites = [record for record in earlier_records if record.is_site and record.change != "gone"]
    if earlier_sites and all(site.lon is None for site in earlier_sites):
        raise InvalidFileError(before, "has no site with a position; scan it with its flight log")

    request = JobRequest("drone compare", output_directory, settings.model_dump(), None, None, start_time)
    with start_job(request, [], []) as job:
        job.summary.model = later.summary.get("model")
        job.run.log_inputs(
            "scan", {str(directory): fingerprint_file(directory / SITES_FILE) for directory in (before, after)}
        )
        with job.time_stage("comparing"):
            records, offset_m = compare_sites(
                earlier_records, later_merged.registry.list_records(), earlier_evidence, evidence
            )
            merged = merge_returned_lists(
                output_directory, SiteRegistry.read(output_directory), later.campaign.tau_by_label
            )
            records, site_registry = merged.registry.register_records(records, earlier_registry.max_id)
        counts = count_sites(records, (), is_comparison=True)
        job.summary.metrics = counts | {"offset_m": offset_m}
        if unlocated_count := sum(record.lon is None and record.change == "unconfirmed" for record in records):
            job.summary.notes.append(
                f"{unlocated_count} sites have no position to compare them by, and are unconfirmed"
            )
        if earlier_evidence is None:
            job.summary.notes.append(f"{before} has no record of the ground seen, so no site is new; run its job again")
        job.summary.notes += describe_unmatched_outcomes(
            earlier_registry.list_unmatched_outcomes(), "the earlier visit list"
        )
        if earlier_sites and counts["not_flown"] == len(earlier_sites):
            job.summary.notes.append("the later survey covers none of the earlier sites; are they of the same area?")

        with job.time_stage("writing"):
            earlier_hectares = compute_hectares(earlier_evidence.coverage) if earlier_evidence else 0.0
            earlier_round = summarize_round(earlier_records, earlier.campaign.survey_dates, earlier_hectares)
            campaign = Campaign(
                is_comparison=True,
                tau_by_label=later.campaign.tau_by_label,
                survey_dates=later.campaign.survey_dates,
                earlier_rounds=[*earlier.campaign.earlier_rounds, earlier_round],
                notes=list(job.summary.notes),
            )
            photos = _read_latest_photos(records, before, after, earlier_registry.max_id)
            conflicts = [*earlier_merged.conflicts, *merged.conflicts]
            fieldwork_writer.write_results(job, records, site_registry, photos, survey_map, campaign, conflicts)
            write_evidence(job.staging_directory.path, evidence, survey_map)  # For a third survey.
    return job.summary


def _read_latest_photos(
    records: Sequence[SiteRecord], before: UPath, after: UPath, max_earlier_id: int
) -> dict[int, SitePhotos]:
    """Return the photos of each record, from the later survey if that has the site."""
    later_photos = read_stored_photos(after, [record.id_after for record in records if record.id_after])
    earlier_ids = [record.id for record in records if not record.id_after and record.id <= max_earlier_id]
    return read_stored_photos(before, earlier_ids) | {
        record.id: later_photos[record.id_after] for record in records if record.id_after
    }
