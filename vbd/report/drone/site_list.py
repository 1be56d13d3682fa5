"""The list of sites in the report of a scan or a comparison, and their map."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from vbd.drone.export.evidence_file import SurveyMap
from vbd.drone.fieldwork.site_record import SiteRecord
from vbd.geo.map_layers import SvgShape
from vbd.report.drone import site_labels
from vbd.report.drone.report_data import ReportData
from vbd.report.map_view import AreaLabel, LegendEntry, MapView, Marker, outline_zones
from vbd.report.sections import Column, Section, Tag, select_filled_columns
from vbd.report.translations import Translator


def list_photo_urls(data: ReportData, site: SiteRecord) -> tuple[str | None, str | None]:
    """Return the URLs of the close and the wide photo, relative to the page. A missing photo has None."""
    prefix = "" if data.team is None else "../../"
    return (
        prefix + site.crop_path if site.id in data.crops else None,
        prefix + site.wide_photo_path if site.id in data.wide_photos else None,
    )


def project_sites(sites: Sequence[SiteRecord], survey_map: SurveyMap) -> list[tuple[float, float] | None]:
    """Return each site's position in the coordinates of the map, or None if it has none."""
    if survey_map.projection:
        lon_lat = np.array([(site.lon, site.lat) for site in sites], float).reshape(-1, 2)
        is_geolocated = ~np.isnan(lon_lat[:, 0])
        points = np.full_like(lon_lat, np.nan)
        points[is_geolocated] = survey_map.projection(lon_lat[is_geolocated]).round(2)
    else:
        points = np.array([(site.center_x_px, site.center_y_px) for site in sites], float).reshape(-1, 2)
    return [None if math.isnan(x) else (x, y) for x, y in points.tolist()]


def build_site_section(data: ReportData, translator: Translator) -> Section:
    rows = _build_rows(data, translator)
    if data.is_comparison:
        hint = translator("Gone and new need a clear view of the spot in the other survey, with no sign of the object.")
    else:
        hint = translator("A model found these containers from the air. Only a visit tells whether one holds larvae.")
    return Section(
        translator("Sites"),
        select_filled_columns(_build_columns(data, translator), rows),
        rows,
        hint=hint,
        paragraphs=[] if rows else [translator("No site is listed.")],
        tab=translator("Sites"),
    )


def build_site_map(data: ReportData, translator: Translator) -> MapView | None:
    """Build the map, whose markers are numbered by stop on a team's page, and else by id."""
    survey_map = data.survey_map
    positions = project_sites(data.sites, survey_map)
    if not (survey_map.layers or (survey_map.projection and any(positions))):
        return None
    tags, site_tags = _get_marker_tags(data, translator)
    markers = []
    labeled_numbers = set()
    for site, position, tag in zip(data.sites, positions, site_tags, strict=True):
        if position is None:
            continue
        number = site.id if data.team is None else site.stop
        label = "" if number is None or number in labeled_numbers else str(number)
        labeled_numbers.add(number)
        markers.append(Marker(_get_site_key(site), *position, tag.color, site.error_m or 0, label))
    shapes, zone_names = _build_shapes(data)
    shape_entries = (
        LegendEntry(translator("Order of the stops"), "route"),
        LegendEntry(translator("Flight"), "flight"),
        LegendEntry(translator("Ground covered"), "covered"),
        LegendEntry(translator("Zones"), "zone"),
    )
    used_tags = set(site_tags)
    shape_kinds = {shape.kind for shape in shapes}
    legend = [LegendEntry(tag.text, "dot", tag.color) for tag in tags if tag in used_tags]
    legend += [entry for entry in shape_entries if entry.kind in shape_kinds]
    return MapView(
        survey_map.projection,
        survey_map.layers,
        shapes,
        markers[::-1],
        legend,
        zone_names,
        is_fitted_to_markers=data.team is not None,
    )


def _get_site_key(site: SiteRecord) -> str:
    return f"site{site.id}"


def _get_marker_tags(data: ReportData, translator: Translator) -> tuple[list[Tag], list[Tag]]:
    """Return all tags of the legend in order, and the tag of each site."""
    if data.is_comparison and data.team is None:
        change_tags = site_labels.get_change_tags(translator)
        return list(change_tags.values()), [change_tags[site.change or "unconfirmed"] for site in data.sites]
    priority_tags = {
        priority: Tag(f"{translator('Priority')} {tag.text}", tag.color)
        for priority, tag in site_labels.get_priority_tags(translator).items()
    }
    resolved_tag = Tag(translator("Resolved"), site_labels.GREEN)
    site_tags = [priority_tags[site.priority or 2] if site.is_pending else resolved_tag for site in data.sites]
    return [*priority_tags.values(), resolved_tag], site_tags


def _build_shapes(data: ReportData) -> tuple[list[SvgShape], list[AreaLabel]]:
    """Outline the coverage, the flight and the zones, or for a team its route and its zones."""
    survey_map = data.survey_map
    projection = survey_map.projection
    if projection is None:
        return [], []
    zones = [zone for zone, _statistics in data.zones]
    if data.team is None:
        outlines = [("covered", survey_map.coverage)]
        outlines += [("flight", shapely.LineString(line)) for line in survey_map.flight_lines if len(line) > 1]
    else:
        stops = {site.stop: (site.lon, site.lat) for site in data.sites[::-1] if site.stop and site.lon is not None}
        route = np.array([stops[stop] for stop in sorted(stops)])
        outlines = [("route", shapely.LineString(route))] if len(route) > 1 else []
    zone_shapes, zone_names = outline_zones(zones, projection)
    paths = projection.build_svg_paths([shape for _, shape in outlines])
    return [*map(SvgShape, (kind for kind, _ in outlines), paths), *zone_shapes], zone_names


def _build_rows(data: ReportData, translator: Translator) -> list[dict[str, Any]]:
    priority_tags = site_labels.get_priority_tags(translator)
    change_tags = site_labels.get_change_tags(translator)
    default_zone = translator("Outside the zones") if any(site.zone for site in data.sites) else ""
    confirmed_text = translator("Confirmed")
    rows = []
    for site in data.sites:
        crop_url, wide_photo_url = list_photo_urls(data, site)
        rows.append(
            {
                "key": _get_site_key(site),
                "crop": crop_url,
                "wide_photo": wide_photo_url,
                "id": site.id,
                "team": site.team,
                "stop": site.stop,
                "label": translator.translate_class(site.label),
                "change": change_tags.get(site.change or ""),
                "priority": priority_tags.get(site.priority or 0),
                "zone": site.zone or default_zone,
                "address": site.address,
                "parcel": site.parcel,
                "nearby_parcels": ", ".join(site.nearby_parcels),
                "code": site.code,
                "score": site.score,
                "verdict": confirmed_text if site.verdict else "",
                "risk": site.risk,
                "position": None if site.lon is None else f"{site.lat:.6f}, {site.lon:.6f}",
                "error_m": site.error_m,
                "source": site_labels.format_source(site),
                "earlier_outcome": site_labels.format_outcome(site.earlier_outcome or "", translator),
                "outcome": site_labels.format_outcome(site.visit.outcome, translator),
                "visit_date": site.visit.date,
                "note": site.visit.note,
            }
        )
    return rows


def _build_columns(data: ReportData, translator: Translator) -> list[Column]:
    """Return the columns. A team's sheet leads with the stop, and is printed with room for the agent's entries."""
    is_team_page = data.team is not None
    shows_change = data.is_comparison and not is_team_page
    has_addresses = any(site.address for site in data.sites)
    has_positions = any(site.lon is not None for site in data.sites)
    has_outcomes = any(site.visit.outcome for site in data.sites)
    stop_column = Column("stop", translator("Stop"), "number")
    return [
        *([stop_column] if is_team_page else []),
        Column("crop", translator("Photo"), "photo"),
        Column("wide_photo", translator("Surroundings"), "photo", "minor" if is_team_page else "detail"),
        Column("id", "ID", "id"),
        Column("label", translator("Object"), is_filterable=True),
        Column("change", translator("Change"), "tag", "" if shows_change else "detail", is_filterable=True),
        Column("priority", translator("Priority"), "tag", "detail" if shows_change else "", is_filterable=True),
        Column("zone", translator("Zone"), visibility="minor", is_filterable=True),
        Column("team", translator("Team"), "number", "detail" if is_team_page else "minor", is_filterable=True),
        *([] if is_team_page else [stop_column]),
        Column("address", translator("Address"), visibility="minor"),
        Column("parcel", translator("Parcel"), visibility="detail" if has_addresses else "minor"),
        Column("nearby_parcels", translator("Nearby parcels"), visibility="detail"),
        Column("code", translator("LIRAa code"), visibility="minor"),
        Column("score", translator("Confidence"), "number", "detail" if is_team_page else "minor", digits=2),
        Column("verdict", translator("Review"), visibility="detail"),
        Column("risk", translator("Risk"), "number", "detail", digits=2),
        Column("position", translator("Position"), "position", "detail" if has_addresses else "minor"),
        Column("error_m", translator("Error radius (m)"), "number", "detail", digits=1),
        Column("source", translator("Source"), visibility="detail" if has_positions else "minor"),
        Column("earlier_outcome", translator("Earlier outcome"), visibility="minor"),
        Column("outcome", translator("Outcome"), "text", "minor" if has_outcomes else "blank", is_filterable=True),
        Column("visit_date", translator("Date of the visit"), visibility="detail"),
        Column("note", translator("Note"), visibility="detail"),
        *([Column("blank", translator("Date and note"), visibility="blank")] if is_team_page else []),
    ]
