"""The headline figures and the summary tables of a campaign. None of them shows or locates a home."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from datetime import date

from vbd.drone.fieldwork.campaign.totals import BeforeAfter, Round
from vbd.report.drone import site_labels
from vbd.report.drone.report_data import ReportData
from vbd.report.drone.team_directories import get_team_directory
from vbd.report.map_view import get_zone_key
from vbd.report.page import REPORT_FILENAME
from vbd.report.sections import Column, Link, Section
from vbd.report.translations import Translator

_MAX_TEAM_ZONE_NAMES = 6


def format_survey_dates(survey_round: Round, translator: Translator) -> str:
    """Return the round's date or range of dates, or an empty string if it has none."""
    days = [date.fromisoformat(day[:10]) for day in (survey_round.first_date, survey_round.last_date) if day]
    return translator.format_date_range(days[0], days[-1]) if days else ""


def build_statistics(data: ReportData, translator: Translator) -> dict[str, object]:
    """Return the totals of the current round, or of the page's team."""
    current_round = data.rounds[-1]
    totals = current_round.totals if data.team is None else data.teams[0].totals
    counts = {
        translator("Sites"): totals.site_count,
        translator("Visited"): totals.visited_count,
        translator("Pending"): totals.pending_count,
        translator("With larvae"): totals.larvae_count,
        translator("Treated or removed"): totals.treated_count + totals.removed_count,
    }
    if data.is_comparison and data.team is None:
        change_counts = Counter(str(site.change) for site in data.sites)
        counts |= {tag.text: change_counts[change] for change, tag in site_labels.get_change_tags(translator).items()}
    statistics: dict[str, object] = {name: translator.format_count(count) for name, count in counts.items()}
    if data.team is not None:
        statistics[translator("Stops")] = translator.format_count(data.teams[0].stop_count)
        statistics[translator("Route (km)")] = translator.format_number(data.teams[0].route_km, 1)
    elif current_round.hectares_flown and not data.is_comparison:
        statistics[translator("Hectares flown")] = translator.format_number(current_round.hectares_flown, 1)
    return statistics


def build_summary_sections(data: ReportData, translator: Translator) -> list[Section]:
    """Return the sections that may be published: the visits, before and after, the rounds and the zones."""
    has_zones = any(row.zone for row in data.before_after)
    sections = [
        _build_visits_section(data, translator),
        _build_before_after_section(data, translator, by_zone=False),
        _build_rounds_section(data.rounds, translator),
        _build_zones_section(data, translator),
    ]
    return [*sections, _build_before_after_section(data, translator, by_zone=True)] if has_zones else sections


def build_teams_section(data: ReportData, translator: Translator) -> Section:
    rows = []
    for team in data.teams:
        zone_names = [name or translator("Outside the zones") for name in team.zones[:_MAX_TEAM_ZONE_NAMES]]
        suffix = ", \N{HORIZONTAL ELLIPSIS}" if len(team.zones) > len(zone_names) else ""
        link = Link(translator("Team {number}", number=team.team), f"{get_team_directory(team.team)}/{REPORT_FILENAME}")
        route = {"stop_count": team.stop_count, "route_km": team.route_km}
        rows.append({"team": link, "zones": ", ".join(zone_names) + suffix} | route | asdict(team.totals))
    columns = [
        Column("team", translator("Team"), "link"),
        Column("zones", translator("Zones"), visibility="minor"),
        Column("stop_count", translator("Stops"), "number", "minor"),
        Column("route_km", translator("Route (km)"), "number", "minor", digits=1),
        Column("site_count", translator("Sites"), "number"),
        Column("visited_count", translator("Visited"), "number"),
        Column("pending_count", translator("Pending"), "number"),
        Column("larvae_count", translator("With larvae"), "number"),
    ]
    return Section(translator("Teams"), columns, rows, hint=translator("Each team has its own map and sheet to print."))


def _build_visits_section(data: ReportData, translator: Translator) -> Section:
    totals = data.rounds[-1].totals
    counts = {name: translator.format_count(count) for name, count in asdict(totals).items()}
    if totals.visited_count or totals.closed_count or totals.refused_count:
        paragraphs = [
            translator(
                "Visited: {visited_count} of {site_count} sites. With larvae: {larvae_count}. Treated: {treated_count}. Removed: {removed_count}.",  # noqa: E501
                **counts,
            ),
            translator(
                "Pending: {pending_count}, including closed properties ({closed_count}) and refusals ({refused_count}).",  # noqa: E501
                **counts,
            ),
        ]
    else:
        paragraphs = [translator("No visit has been recorded yet.")]
    if totals.rejected_count:
        paragraphs.append(translator("False detections, which are not counted: {rejected_count}.", **counts))
    return Section(translator("Visits"), paragraphs=paragraphs)


def _build_before_after_section(data: ReportData, translator: Translator, *, by_zone: bool) -> Section:
    groups: dict[tuple[str, str], list[BeforeAfter]] = {}
    for row in data.before_after:
        groups.setdefault((row.zone if by_zone else "", row.label), []).append(row)
    rows = [
        {
            "zone": zone or translator("Outside the zones"),
            "label": translator.translate_class(label),
            "before": sum(row.before_count for row in group),
            "after": sum(row.after_count for row in group),
        }
        for (zone, label), group in groups.items()
    ]
    columns = [
        *([Column("zone", translator("Zone"), is_filterable=True)] if by_zone else []),
        Column("label", translator("Object"), is_filterable=True),
        Column("before", translator("Before"), "bar"),
        Column("after", translator("After"), "bar"),
    ]
    if data.is_comparison:
        hint = translator(
            "Before: sites of the earlier survey. After: new sites, and all that are not shown to be gone."
        )
    else:
        hint = translator("Before: sites found. After: sites still pending.")
    title = translator("Before and after, by zone") if by_zone else translator("Before and after, by object")
    return Section(title, columns, rows, hint=hint)


def _build_rounds_section(rounds: Sequence[Round], translator: Translator) -> Section:
    rows = [
        {
            "round": number,
            "dates": format_survey_dates(survey_round, translator),
            "hectares": survey_round.hectares_flown,
        }
        | {"resolved_count": survey_round.totals.treated_count + survey_round.totals.removed_count}
        | asdict(survey_round.totals)
        for number, survey_round in enumerate(rounds, 1)
    ]
    columns = [
        Column("round", translator("Round"), "number", "minor" if all(row["dates"] for row in rows) else ""),
        Column("dates", translator("Date")),
        Column("hectares", translator("Hectares flown"), "number", "minor", digits=1),
        Column("site_count", translator("Sites"), "bar"),
        Column("pending_count", translator("Pending"), "bar"),
        Column("visited_count", translator("Visited"), "number", "minor"),
        Column("larvae_count", translator("With larvae"), "number"),
        Column("resolved_count", translator("Treated or removed"), "number", "minor"),
    ]
    return Section(translator("Rounds"), columns, rows if len(rows) > 1 else [])


def _build_zones_section(data: ReportData, translator: Translator) -> Section:
    columns = [
        Column("zone", translator("Zone")),
        Column("hectares", translator("Hectares"), "number", "minor", digits=2),
        Column("hectares_flown", translator("Hectares flown"), "number", digits=2),
        Column("site_count", translator("Sites"), "number"),
        Column("sites_per_hectare", translator("Sites per hectare"), "number", digits=2),
    ]
    rows = [vars(statistics) | {"key": get_zone_key(index)} for index, (_zone, statistics) in enumerate(data.zones)]
    return Section(translator("Zones"), columns, rows, hint=translator("These count containers, not larvae."))
