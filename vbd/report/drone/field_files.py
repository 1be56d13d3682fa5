"""Writing the reports and the visit lists of an output directory: those of all sites, and those of each team."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from upath import UPath

from vbd.drone.fieldwork.campaign.totals import ZoneStatistics
from vbd.drone.fieldwork.campaign.visit_planning import group_by_team
from vbd.drone.fieldwork.site_record import SiteRecord
from vbd.io.files import write_file
from vbd.io.tables import rows_to_csv
from vbd.parallel import map_in_processes
from vbd.report.drone.lists.geopackage import build_geopackage
from vbd.report.drone.lists.kml import build_kml, build_kmz
from vbd.report.drone.lists.rows import VisitTable
from vbd.report.drone.lists.workbook import build_workbook
from vbd.report.drone.report_data import ReportData
from vbd.report.drone.scan_report import build_report_files
from vbd.report.drone.team_directories import get_team_directory
from vbd.report.translations import Translator

MAX_EMBEDDED_PHOTO_COUNT = 5000
"""A file with more sites holds no photos, so that a phone or a spreadsheet can still open it."""


@dataclass(frozen=True)
class FileGroup:
    """The content of the files of all sites, or of those of `data.team`. `layer_table` is that of `sites.gpkg`."""

    data: ReportData
    visits: VisitTable
    layer_table: VisitTable
    zone_table: Sequence[ZoneStatistics] = ()

    def iter_list_files(self) -> Iterator[tuple[str, bytes]]:
        """Yield the name and the content of each list."""
        data = self.data
        visits = self.visits
        has_photos = len(self.layer_table.rows) <= MAX_EMBEDDED_PHOTO_COUNT
        crops, wide_photos = (photos if has_photos else {} for photos in (data.crops, data.wide_photos))
        yield "visits.xlsx", build_workbook(visits, crops, self.zone_table)
        yield "visits.kmz", build_kmz(visits, crops, wide_photos)
        coverage = data.survey_map.coverage
        yield "sites.gpkg", build_geopackage(self.layer_table, crops, wide_photos, data.zones, coverage, data.classes)
        if data.team is None:
            cells = ([row.cells[field] for field in visits.headings] for row in visits.rows)
            yield "visits.csv", rows_to_csv([list(visits.headings.values()), *cells])
            photo_paths = {row.site.id: [row.site.crop_path] for row in visits.rows if row.cells["crop"]}
            yield "visits.kml", build_kml(visits, photo_paths)

    def write_files(self, output_directory: UPath, base_map: str | None) -> None:
        team = self.data.team
        directory = output_directory if team is None else output_directory / get_team_directory(team)
        reports = build_report_files(self.data, self.visits.translator, base_map)
        for name, content in (*reports.items(), *self.iter_list_files()):
            write_file(directory / name, content)


def plan_file_groups(
    data: ReportData,
    unmatched_sites: Sequence[SiteRecord],
    zone_table: Sequence[ZoneStatistics],
    translator: Translator,
    *,
    list_resolved: bool = True,
) -> list[FileGroup]:
    """Return the group of all sites, followed by that of each team.

    `unmatched_sites` only hold an outcome, and end the lists. `sites.gpkg` has every site, and a team's lists have its
    pending ones. `visits.*` have the resolved sites only with `list_resolved`.
    """
    sites = [site for site in data.sites if site.change != "gone" or site.visit]
    table = VisitTable.from_sites([*sites, *unmatched_sites], translator)
    visits = table.with_rows([row for row in table.rows if list_resolved or not row.site.visit.is_resolved])
    groups = [FileGroup(data, visits, table, zone_table)]
    rows_by_team = defaultdict(list)
    for row in table.rows[: len(sites)]:
        if row.site.is_pending:
            rows_by_team[row.site.team].append(row)
    sites_by_team = group_by_team(data.sites)
    for team in data.teams:
        team_table = table.with_rows(rows_by_team[team.team])
        groups.append(FileGroup(data.select_team(team, sites_by_team[team.team]), team_table, team_table))
    return groups


def write_file_groups(groups: Sequence[FileGroup], output_directory: UPath, base_map: str | None) -> None:
    """Write the result of `plan_file_groups`. The first group is too large to copy, so this process writes it."""
    all_sites_group, *team_groups = groups
    arguments = [(group, output_directory, base_map) for group in team_groups]
    team_writes = map_in_processes(FileGroup.write_files, arguments, len(all_sites_group.data.sites))
    all_sites_group.write_files(output_directory, base_map)
    list(team_writes)
