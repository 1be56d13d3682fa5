"""The pages of a drone scan or a comparison: the report, its public version, and a team's sheet."""

from dataclasses import replace

from vbd.report.drone.campaign_summary import (
    build_statistics,
    build_summary_sections,
    build_teams_section,
    format_survey_dates,
)
from vbd.report.drone.report_data import ReportData
from vbd.report.drone.review_tab import build_review_data
from vbd.report.drone.site_list import build_site_map, build_site_section, list_photo_urls
from vbd.report.page import REPORT_FILENAME, Page
from vbd.report.translations import Translator

PUBLIC_REPORT_FILENAME = "public_report.html"
_FIRST_ROW_COUNT = 100


def build_report_files(data: ReportData, translator: Translator, base_map: str | None = None) -> dict[str, bytes]:
    """Return the report and its public version by file name, or only the sheet of `data.team`."""
    default_title = (
        translator("Changes between two surveys") if data.is_comparison else translator("Possible breeding sites")
    )
    title = data.title or default_title
    subtitles = [data.place] if data.place else []
    if survey_dates := format_survey_dates(data.rounds[-1], translator):
        subtitles.append(translator("Survey: {dates}", dates=survey_dates))
    statistics = build_statistics(data, translator)
    page = Page(
        title,
        data.model,
        statistics,
        [build_site_section(data, translator)],
        notes=[],
        map_view=build_site_map(data, translator),
        subtitles=subtitles,
        photo_groups=_group_photos(data),
    )
    if data.team is not None:
        team_title = translator("Team {number}", number=data.team)
        team_page = replace(page, title=team_title, subtitles=[title, *subtitles])
        return {REPORT_FILENAME: team_page.render_html(translator, base_map)}

    public_sections = build_summary_sections(data, translator)
    teams_section = build_teams_section(data, translator)
    sections = [
        *page.sections,
        *(replace(section, tab=translator("Summary")) for section in public_sections),
        *([replace(teams_section, tab=translator("Teams"))] if data.teams else []),
    ]
    page = replace(page, sections=sections, notes=data.notes, review=build_review_data(data, translator))
    # Notes and the model's path may name a street or a person.
    public_page = Page(title, None, statistics, public_sections, notes=[], subtitles=subtitles)
    return {
        REPORT_FILENAME: page.render_html(translator, base_map),
        PUBLIC_REPORT_FILENAME: public_page.render_html(translator),
    }


def _group_photos(data: ReportData) -> list[dict[str, bytes]]:
    """Group the close photos of the first rows, of all sites and of all review rows, and then the wide photos."""
    urls = {site.id: list_photo_urls(data, site) for site in (*data.sites, *data.review_rows)}
    first_sites = [*data.sites[:_FIRST_ROW_COUNT], *data.review_rows[:_FIRST_ROW_COUNT]]
    crop_groups = [
        {url: data.crops[site.id] for site in sites if (url := urls[site.id][0])}
        for sites in (first_sites, data.sites, data.review_rows)
    ]
    return [*crop_groups, {url: data.wide_photos[site_id] for site_id, (_crop_url, url) in urls.items() if url}]
