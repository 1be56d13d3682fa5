"""Translated headings and colored tags for the sites in reports and visit lists."""

import ntpath

from vbd.drone.fieldwork.site_record import OUTCOME_SEPARATOR, SiteRecord
from vbd.report.sections import Tag
from vbd.report.translations import Translator

RED = "#d7191c"
AMBER = "#f29e0c"
GREEN = "#1a9850"
BLUE = "#2b6cd4"
GRAY = "#7d8590"
UNMATCHED_PRIORITY = 4
"""The priority value of a site that has an outcome but was not identified in the latest results."""


def get_headings(translator: Translator) -> dict[str, str]:
    """Return the column headings, keyed by the fields of visit rows and zone rows."""
    return {
        "zone": translator("Zone"),
        "stop": translator("Stop"),
        "id": "ID",
        "priority": translator("Priority"),
        "crop": translator("Photo"),
        "label": translator("Object"),
        "code": translator("LIRAa code"),
        "lat": translator("Latitude"),
        "lon": translator("Longitude"),
        "error_m": translator("Error radius (m)"),
        "score": translator("Confidence"),
        "source": translator("Source"),
        "change": translator("Change"),
        "earlier_outcome": translator("Earlier outcome"),
        "outcome": translator("Outcome"),
        "team": translator("Team"),
        "parcel": translator("Parcel"),
        "address": translator("Address"),
        "nearby_parcels": translator("Nearby parcels"),
        "rank": translator("Rank"),
        "risk": translator("Risk"),
        "visit_date": translator("Date of the visit"),
        "note": translator("Note"),
        "hectares": translator("Hectares"),
        "hectares_flown": translator("Hectares flown"),
        "sites": translator("Sites"),
        "sites_per_hectare": translator("Sites per hectare"),
    }


def get_priority_tags(translator: Translator) -> dict[int, Tag]:
    names_and_colors = (
        (translator("Uncovered or wet"), RED),
        (translator("Not known"), AMBER),
        (translator("Covered"), BLUE),
    )
    tags = {priority: Tag(f"{priority}: {name}", color) for priority, (name, color) in enumerate(names_and_colors, 1)}
    return tags | {UNMATCHED_PRIORITY: Tag(translator("Not found again"), GRAY)}


def get_change_tags(translator: Translator) -> dict[str, Tag]:
    return {
        "new": Tag(translator("New"), RED),
        "remains": Tag(translator("Remains"), AMBER),
        "gone": Tag(translator("Gone"), GREEN),
        "unconfirmed": Tag(translator("Unconfirmed"), BLUE),
        "not_flown": Tag(translator("Not flown"), GRAY),
    }


def get_outcome_names(translator: Translator) -> dict[str, str]:
    """Return the entries of the pick list, by outcome code."""
    return {
        "treated": translator("treated"),
        "removed": translator("removed"),
        "larvae": translator("larvae"),
        "closed": translator("closed"),
        "refused": translator("refused"),
        "false": translator("false"),
    }


def format_outcome(text: str, translator: Translator) -> str:
    """Translate the outcome codes in `text`. Free text is unchanged."""
    names = get_outcome_names(translator) if text else {}
    return OUTCOME_SEPARATOR.join(names.get(part, part) for part in text.split(OUTCOME_SEPARATOR))


def format_source(site: SiteRecord) -> str:
    """Return the file name with the time in the video or the pixel position, or an empty text without a source."""
    name = ntpath.basename(site.source)
    if not name:
        return ""
    if site.time_s is None:
        return f"{name}, x {site.center_x_px}, y {site.center_y_px}"
    return f"{name}, {site.time_s // 60:.0f}:{int(site.time_s % 60):02}"
