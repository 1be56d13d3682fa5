"""The outputs that scans, comparisons and reviews share: site tables, photos, lists and reports."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from vbd.drone.export.evidence_file import SurveyMap
from vbd.drone.fieldwork import site_table
from vbd.drone.fieldwork.campaign import visit_planning, zone_statistics
from vbd.drone.fieldwork.campaign.campaign_file import CAMPAIGN_FILE, Campaign
from vbd.drone.fieldwork.campaign.container_classes import list_reviewable_classes
from vbd.drone.fieldwork.campaign.parcels import ParcelLayer
from vbd.drone.fieldwork.campaign.risk import read_risk
from vbd.drone.fieldwork.campaign.totals import count_before_and_after, summarize_round
from vbd.drone.fieldwork.review.list_entries import CONFLICTS_FILE, Conflict, encode_conflicts_csv
from vbd.drone.fieldwork.review.review_table import REVIEW_FILE, encode_review_csv, order_for_review
from vbd.drone.fieldwork.site_assignment import describe_unmatched_outcomes
from vbd.drone.fieldwork.site_record import SiteRecord
from vbd.drone.fieldwork.site_registry import SITE_REGISTRY_FILE, SiteRegistry
from vbd.drone.media.site_photos import SitePhotos
from vbd.geo.geodesy import compute_hectares
from vbd.geo.zones import read_zones
from vbd.io.files import write_files
from vbd.io.paths import resolve_path
from vbd.report.drone.field_files import MAX_EMBEDDED_PHOTO_COUNT, plan_file_groups, write_file_groups
from vbd.report.drone.lists.kml import build_next_flights_kml
from vbd.report.drone.report_data import ReportData
from vbd.report.drone.team_directories import TEAMS_DIRECTORY
from vbd.report.translations import Translator
from vbd.runtime.job import Job
from vbd.workflows.drone.fieldwork_settings import LAYER_SETTINGS, CampaignSettings
from vbd.workflows.drone.outputs.site_photos import stage_photos

_NEXT_FLIGHTS_FILE = "next_flights.kml"


class FieldworkWriter:
    """Writes the fieldwork outputs. It is constructed before the job starts, so that an invalid layer fails early.

    With `keep_teams`, sites stay with their stored teams. Without `list_resolved`, `visits.*` have only pending sites.
    """

    def __init__(self, settings: CampaignSettings, *, keep_teams: bool = False, list_resolved: bool = True) -> None:
        self.settings = settings
        self.list_resolved = list_resolved
        self.translator = Translator(settings.language)
        self.paths = {name: resolve_path(path) for name in LAYER_SETTINGS if (path := getattr(settings, name))}
        zones, parcels, risk = map(self.paths.get, LAYER_SETTINGS)
        self.planning_config = visit_planning.PlanningConfig(
            zones=read_zones(zones, settings.zone_name) if zones else [],
            parcels=ParcelLayer.read(parcels, settings.parcel_id, settings.address) if parcels else None,
            sample_risk=read_risk(risk, settings.risk_field) if risk else None,
            codes=settings.code_by_label,
            class_weights=settings.weight_by_label,
            team_count=settings.teams,
            keep_teams=keep_teams,
        )

    def write_results(
        self,
        job: Job,
        records: Sequence[SiteRecord],
        site_registry: SiteRegistry,
        new_photos: Mapping[int, SitePhotos],
        survey_map: SurveyMap,
        campaign: Campaign,
        conflicts: Sequence[Conflict] = (),
    ) -> ReportData:
        """Stage the outputs of `records`, which `site_registry` lists, and return the content of the report."""
        campaign = self._complete_campaign(campaign)
        if surveyed_at := self.settings.surveyed_at:
            records = [
                replace(record, surveyed_at=surveyed_at) if record.id_after or not campaign.is_comparison else record
                for record in records
            ]
        sites = visit_planning.plan_visits([record for record in records if record.is_site], self.planning_config)
        site_registry.store_plan(sites)
        unmatched_sites = visit_planning.locate_sites(site_registry.list_unmatched_outcomes(), self.planning_config)
        zones = self.planning_config.zones
        zone_pairs = zone_statistics.compute_zone_statistics(sites, zones, survey_map.coverage)
        zone_table = [row for _, row in zone_pairs]
        zone_table += zone_statistics.compute_outside_statistics(sites, zones, survey_map.coverage)
        photos = stage_photos(job, list({item.id: item for item in (*unmatched_sites, *records)}.values()), new_photos)

        if zones and not zone_pairs:
            job.summary.notes.append("no zone overlaps the ground that was flown")
        job.summary.notes += describe_unmatched_outcomes(unmatched_sites, "the visit list")
        job.summary.notes += self._list_notes(sites, conflicts)
        files = self._encode_next_flights(survey_map)
        data = ReportData(
            model=str(job.summary.model),
            survey_map=survey_map,
            sites=sites,
            rounds=[
                *campaign.earlier_rounds,
                summarize_round(records, campaign.survey_dates, compute_hectares(survey_map.coverage)),
            ],
            is_comparison=campaign.is_comparison,
            title=self.settings.title,
            place=self.settings.place,
            notes=[*job.summary.notes, *job.summary.skipped],
            review_rows=order_for_review([item for item in records if item.change != "gone"], campaign.tau_by_label),
            classes=list_reviewable_classes([*campaign.tau_by_label, *(record.label for record in records)]),
            crops={site_id: pair.close for site_id, pair in photos.items() if pair.close},
            wide_photos={site_id: pair.wide for site_id, pair in photos.items() if pair.wide},
            zones=zone_pairs,
            before_after=count_before_and_after(sites, campaign.is_comparison),
            teams=[visit_planning.summarize_team(*item) for item in visit_planning.group_by_team(sites).items()],
        )
        files |= self._encode_site_tables(job, data)
        files[REVIEW_FILE] = encode_review_csv(data.review_rows)
        files[SITE_REGISTRY_FILE] = site_registry.model_dump_json().encode()
        files[CAMPAIGN_FILE] = campaign.model_dump_json().encode()
        if zones:
            files["zones.csv"] = zone_statistics.encode_zones_csv(zone_table)
        if conflicts:
            files[CONFLICTS_FILE] = encode_conflicts_csv(conflicts)
        write_files({job.staging_directory / name: content for name, content in files.items()})
        groups = plan_file_groups(data, unmatched_sites, zone_table, self.translator, list_resolved=self.list_resolved)
        write_file_groups(groups, job.staging_directory.path, self.settings.base_map)
        job.staging_directory.stale_paths.extend(["zones.csv", CONFLICTS_FILE, _NEXT_FLIGHTS_FILE, TEAMS_DIRECTORY])
        # The registry is committed first: it holds the entries of the lists that are replaced after it.
        job.staging_directory.first_filenames.append(SITE_REGISTRY_FILE)
        return data

    def _complete_campaign(self, campaign: Campaign) -> Campaign:
        """Add the settings. Paths are absolute, since a review may run in another working directory."""
        settings = self.settings.model_dump(include=set(CampaignSettings.model_fields))
        settings |= {name: str(path) for name, path in self.paths.items()}
        survey_dates = [self.settings.surveyed_at] if self.settings.surveyed_at else campaign.survey_dates
        return campaign.model_copy(update={"settings": settings, "survey_dates": survey_dates})

    def _list_notes(self, sites: Sequence[SiteRecord], conflicts: Sequence[Conflict]) -> list[str]:
        notes = []
        if conflicts:
            site_count = len({conflict.site_id for conflict in conflicts})
            notes.append(f"the lists disagree on {site_count} sites; {CONFLICTS_FILE} has each value and the one kept")
        if self.settings.parcels and (site_count := sum(not site.parcel for site in sites)):
            notes.append(f"{site_count} sites have no parcel within their error radius, and are stops of their own")
        if self.settings.risk and (site_count := sum(site.risk is None for site in sites)):
            notes.append(f"--risk has no value at {site_count} sites, which are ranked as of median risk")
        if len(sites) > MAX_EMBEDDED_PHOTO_COUNT:
            notes.append(f"lists of over {MAX_EMBEDDED_PHOTO_COUNT} sites hold no photos; those of --teams are shorter")
        return notes

    def _encode_next_flights(self, survey_map: SurveyMap) -> dict[str, bytes]:
        config = self.planning_config
        if not (config.sample_risk and config.zones):
            return {}
        zones = zone_statistics.rank_unflown_zones(config.zones, survey_map.coverage, config.sample_risk)
        return {_NEXT_FLIGHTS_FILE: build_next_flights_kml(zones, self.translator)}

    def _encode_site_tables(self, job: Job, data: ReportData) -> dict[str, bytes]:
        """Return the tables, sorted by id. MLflow never gets outcomes or addresses, which may name people."""
        site_by_id = {site.id: site for site in data.sites}
        sites = [site_by_id[site_id] for site_id in sorted(site_by_id)]
        columns = [*(site_table.CHANGE_COLUMNS if data.is_comparison else site_table.SITE_COLUMNS)]
        columns += ["parcel", "address", "nearby_parcels"] if self.settings.parcels else []
        columns += ["team"] if self.settings.teams else []
        columns += ["risk", "rank"] if self.settings.risk else []
        csv, geojson = site_table.encode_site_tables(columns, sites)
        if data.is_comparison:
            _, present_geojson = site_table.encode_site_tables(
                columns, [site for site in sites if site.change != "gone"]
            )
            return {"changes.csv": csv, site_table.CHANGES_FILE: geojson, site_table.SITES_FILE: present_geojson}
        names = ("sites.csv", site_table.SITES_FILE)
        if job.run.privacy_filter.allows_artifact(site_table.SITES_FILE):
            for name, content in zip(
                names, site_table.encode_site_tables(site_table.DETECTION_COLUMNS, sites), strict=True
            ):
                job.run.log_file(name, content)
        return dict(zip(names, (csv, geojson), strict=True))
