"""`vbd drone review`: merge verdicts and visit outcomes into a scan or a comparison, and rewrite its results."""

from collections.abc import Sequence
from dataclasses import asdict, replace

import shapely
from upath import UPath

from vbd.drone.export.evidence_file import EVIDENCE_FILE, SurveyMap, read_evidence
from vbd.drone.fieldwork.campaign.teams import MAX_LOAD_RATIO
from vbd.drone.fieldwork.site_table import count_sites
from vbd.errors import InvalidFileError, Skipped
from vbd.geo.polygon_files import split_layer_name
from vbd.io.paths import list_files, resolve_path
from vbd.report.drone.report_data import ReportData
from vbd.runtime.job import JobRequest, start_job
from vbd.runtime.summary import Summary
from vbd.workflows.drone.fieldwork_settings import LAYER_SETTINGS, CampaignSettings, ReviewSettings
from vbd.workflows.drone.outputs.fieldwork import FieldworkWriter
from vbd.workflows.drone.outputs.stored_results import StoredResults

_LIST_SUFFIXES = (".csv", ".gpkg", ".kml", ".kmz", ".xlsx")


def run(settings: ReviewSettings, start_time: float) -> Summary:
    directory = resolve_path(settings.scan)
    results = StoredResults.read(directory)
    campaign = results.campaign
    campaign_values = campaign.settings | settings.model_dump(exclude_unset=True)
    campaign_settings = CampaignSettings.parse(
        {name: value for name, value in campaign_values.items() if name in CampaignSettings.model_fields}
    )
    _check_stored_layers(campaign_settings, settings)
    keep_teams = "teams" not in settings.model_fields_set
    fieldwork_writer = FieldworkWriter(campaign_settings, keep_teams=keep_teams, list_resolved=False)
    copies = [file for path in settings.files for file in _list_copies(resolve_path(path))]
    has_evidence = (directory / EVIDENCE_FILE).is_file()
    survey_map = read_evidence(directory)[1] if has_evidence else SurveyMap(None, [], shapely.Polygon(), [])

    # The summary keeps describing the scan, whose model, inputs and counts other commands read.
    all_settings = results.summary.get("settings", {}) | settings.model_dump() | campaign_settings.model_dump()
    owner_command = "drone compare" if campaign.is_comparison else "drone scan"
    request = JobRequest("drone review", directory, all_settings, None, None, start_time, owner_command=owner_command)
    with start_job(request, [], [Skipped(**entry) for entry in results.summary.get("skipped", [])]) as job:
        job.summary.model = results.summary.get("model")
        job.summary.notes += campaign.notes
        with job.time_stage("merging"):
            merged = results.read_sites(copies, include_gone=True)
            records = merged.registry.list_records()
            if campaign.is_comparison:
                records = [
                    replace(item, change=item.change or "unconfirmed") if item.is_site else item for item in records
                ]
        with job.time_stage("writing"):
            data = fieldwork_writer.write_results(
                job, records, merged.registry, {}, survey_map, campaign, merged.conflicts
            )
        if keep_teams:
            job.summary.notes += _describe_uneven_teams(data)
        job.summary.metrics = results.summary.get("metrics", {}) | count_sites(
            records, campaign.tau_by_label, campaign.is_comparison
        )
        job.summary.metrics["review"] = {
            "verdicts": merged.verdict_count,
            "added": merged.added_count,
            "outcomes": merged.visit_count,
            "conflicts": len({conflict.site_id for conflict in merged.conflicts}),
        }
        job.summary.metrics["campaign"] = {
            name.removesuffix("_count"): count for name, count in asdict(data.rounds[-1].totals).items()
        }
    return job.summary


def _check_stored_layers(campaign_settings: CampaignSettings, settings: ReviewSettings) -> None:
    """Raise `InvalidFileError` if a layer that the user did not name in this command has moved since the scan."""
    for name in set(LAYER_SETTINGS) - settings.model_fields_set:
        path = getattr(campaign_settings, name)
        if path and not split_layer_name(resolve_path(path))[0].exists():
            raise InvalidFileError(path, f"was the scan's --{name}, but is missing; give --{name} its new path")


def _list_copies(path: UPath) -> Sequence[UPath]:
    if not path.is_dir():
        return [path]
    # Excel keeps a lock file named `~$NAME.xlsx` beside an open workbook.
    files = [file for file in list_files(path, _LIST_SUFFIXES) if not file.name.startswith("~$")]
    if not files:
        raise InvalidFileError(path, f"holds no list; expected files that end in {', '.join(_LIST_SUFFIXES)}")
    return files


def _describe_uneven_teams(data: ReportData) -> list[str]:
    """Return a note if verdicts have unbalanced teams that have not yet recorded a visit."""
    loads = [team.totals.site_count for team in data.teams]
    if (
        not loads
        or any(site.visit for site in data.sites)
        or max(loads) <= max(MAX_LOAD_RATIO * min(loads), min(loads) + 1)
    ):
        return []
    return [f"the teams now have {min(loads)} to {max(loads)} sites; add --teams {len(loads)} to divide them again"]
