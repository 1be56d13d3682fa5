"""The translated cells of a visit list, which its formats share."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

from vbd.drone.fieldwork.site_record import SiteRecord
from vbd.report.drone import site_labels
from vbd.report.translations import Translator

Cell = str | int | float | None
_OPTIONAL_FIELDS = frozenset({"team", "parcel", "address", "nearby_parcels", "risk", "change", "earlier_outcome"})
_FIELDS = (
    "zone", "stop", "id", "team", "parcel", "address", "nearby_parcels", "priority", "rank", "risk", "crop", "label",
    "code", "lat", "lon", "error_m", "source", "change", "earlier_outcome", "visit_date", "note", "outcome",
)  # fmt: skip
_CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
"""XML forbids them."""


@dataclass(frozen=True)
class VisitRow:
    """A site and its cells, by field. An empty cell is None."""

    site: SiteRecord
    cells: dict[str, Cell]


@dataclass(frozen=True)
class VisitTable:
    """`headings` has the translated heading of each field, in column order. The outcome is the last column."""

    headings: dict[str, str]
    rows: Sequence[VisitRow]
    translator: Translator

    @classmethod
    def from_sites(cls, sites: Sequence[SiteRecord], translator: Translator) -> Self:
        """A site without a `priority` only holds an outcome, and is marked as not found again."""
        priority_tags = site_labels.get_priority_tags(translator)
        change_texts = {change: tag.text for change, tag in site_labels.get_change_tags(translator).items()}
        default_zone = translator("Outside the zones") if any(site.zone for site in sites) else ""
        format_outcome = cache(lambda text: site_labels.format_outcome(text, translator))
        rows = []
        for site in sites:
            cells: dict[str, Cell] = {
                "zone": site.zone or default_zone,
                "stop": site.stop,
                "id": site.id,
                "team": site.team,
                "parcel": site.parcel,
                "address": site.address,
                "nearby_parcels": "; ".join(site.nearby_parcels),
                "priority": priority_tags[site.priority or site_labels.UNMATCHED_PRIORITY].text,
                "rank": site.rank,
                "risk": site.risk,
                "crop": site.crop_path if site.source else None,
                "label": translator.translate_class(site.label),
                "code": site.code,
                "lat": site.lat,
                "lon": site.lon,
                "error_m": site.error_m,
                "source": site_labels.format_source(site),
                "change": change_texts.get(site.change or ""),
                "earlier_outcome": format_outcome(site.earlier_outcome or ""),
                "visit_date": site.visit.date,
                "note": site.visit.note,
                "outcome": format_outcome(site.visit.outcome),
            }
            rows.append(VisitRow(site, {field: sanitize_cell(cell) for field, cell in cells.items()}))
        used_fields = {field for field in _OPTIONAL_FIELDS if any(row.cells[field] is not None for row in rows)}
        if "change" in used_fields:
            used_fields.add("earlier_outcome")
        headings = site_labels.get_headings(translator)
        fields = [field for field in _FIELDS if field in used_fields or field not in _OPTIONAL_FIELDS]
        return cls({field: headings[field] for field in fields}, rows, translator)

    def with_rows(self, rows: Sequence[VisitRow]) -> Self:
        return replace(self, rows=rows)


def sanitize_cell(value: Cell) -> Cell:
    """Replace control characters with spaces, and empty text with None."""
    return (_CONTROL_CHARACTERS.sub(" ", value) or None) if isinstance(value, str) else value
