"""Darwin Core archives with an event core, in which positions and dates are in one file and species in another."""

import posixpath
from dataclasses import dataclass
from xml.etree.ElementTree import Element
from zipfile import ZipFile

from defusedxml.ElementTree import fromstring

from vbd.io.files import decode_text
from vbd.io.tables import Table, parse_records, split_lines

_MAX_EVENT_DEPTH = 10
_INHERITED_TERMS = (
    ("decimalLatitude", "decimalLongitude", "coordinateUncertaintyInMeters"),
    ("eventDate", "year", "month", "day"),
    ("locationID",),
    ("stateProvince",),
)
"""An event inherits each group from its parent event only if it has no value in that group."""


@dataclass(frozen=True)
class _DataFile:
    """One file that `meta.xml` describes. `records` has the non-empty values by term, and `event_ids` the join key."""

    name: str
    first_row: int
    terms: list[str]
    event_ids: list[str]
    records: list[dict[str, str]]


def read_event_archive(archive: ZipFile) -> Table | None:
    """Join each occurrence to its event. Return None unless `meta.xml` declares both. Raises `ValueError`.

    Row numbers are those of the occurrence file. An event with no occurrence is appended as a row with no species.
    """
    meta_name = next((name for name in archive.namelist() if posixpath.basename(name) == "meta.xml"), None)
    meta_xml = archive.read(meta_name) if meta_name else b""
    if meta_name is None or b"/Event" not in meta_xml:
        return None
    elements = {
        (element.tag.rpartition("}")[2], element.get("rowType", "").rpartition("/")[2]): element
        for element in fromstring(meta_xml)
    }
    keys = [("core", "Event"), ("extension", "Occurrence")]
    if not all(key in elements for key in keys):
        return None
    return _join_files(*(_read_data_file(archive, posixpath.dirname(meta_name), elements[key]) for key in keys))


def _join_files(events: _DataFile, occurrences: _DataFile) -> Table:
    events_by_id: dict[str, dict[str, str]] = {}
    for event_id, event in zip(events.event_ids, events.records, strict=True):
        if event_id and events_by_id.setdefault(event_id, event) != event:
            raise ValueError(f"has two different events with the id {event_id[:60]!r} in {events.name}")
    parents_by_id = events_by_id | {event["eventID"]: event for event in events.records if "eventID" in event}
    for event in events.records:
        _inherit_terms(event, parents_by_id)

    records = [
        events_by_id.get(event_id, {}) | occurrence if event_id or occurrence else {}
        for event_id, occurrence in zip(occurrences.event_ids, occurrences.records, strict=True)
    ]
    referenced_ids = set(occurrences.event_ids) - {""}
    parent_ids = {event["parentEventID"] for event in events.records if "parentEventID" in event}
    row_labels = {}
    event_rows = zip(events.event_ids, events.records, strict=True)
    for row_number, (event_id, event) in enumerate(event_rows, events.first_row):
        if event_id not in referenced_ids and event.get("eventID", event_id) not in parent_ids:
            row_labels[occurrences.first_row + len(records)] = f"{events.name}, row {row_number}"
            records.append(event)
    header = list(dict.fromkeys(events.terms + occurrences.terms))
    rows = [[record.get(term, "") for term in header] for record in records]
    return Table(header, rows, occurrences.first_row, row_labels)


def _inherit_terms(event: dict[str, str], parents_by_id: dict[str, dict[str, str]]) -> None:
    ancestor = event
    for _ in range(_MAX_EVENT_DEPTH):
        ancestor = parents_by_id.get(ancestor.get("parentEventID", ""), {})
        if not ancestor:
            return
        for terms in _INHERITED_TERMS:
            if not any(term in event for term in terms):
                event.update({term: ancestor[term] for term in terms if term in ancestor})


def _read_data_file(archive: ZipFile, directory: str, element: Element) -> _DataFile:
    """Read a `core` or `extension` element's file, with the attribute defaults of the Darwin Core text guide."""
    name = element.findtext("{*}files/{*}location", "").strip()
    member_name = posixpath.join(directory, name)
    if member_name not in archive.namelist():
        raise ValueError(f"has no file {name!r}, which its meta.xml names")
    delimiter = element.get("fieldsTerminatedBy", ",").replace("\\t", "\t")
    quote = element.get("fieldsEnclosedBy", '"')
    id_element = element.find("{*}id" if element.tag.endswith("core") else "{*}coreid")
    if id_element is None or len(delimiter) != 1 or len(quote) > 1:
        raise ValueError(f"has a meta.xml that gives no valid id column, delimiter or quotation mark for {name}")
    fields = {field.get("term", "").rpartition("/")[2]: field for field in element.iterfind("{*}field")}
    try:
        header_row_count = int(element.get("ignoreHeaderLines", "0"))
        id_index = int(id_element.get("index", "0"))
        indices = {term: int(field.attrib["index"]) for term, field in fields.items() if "index" in field.attrib}
        rows = parse_records(split_lines(decode_text(archive.read(member_name))), delimiter, quote or None)
    except ValueError as error:
        raise ValueError(f"in {name}, {error}") from error
    defaults = {term: field.attrib["default"] for term, field in fields.items() if field.get("default")}
    event_ids = []
    records = []
    for row in rows[header_row_count:]:
        cells = {index: cell.strip() for index, cell in enumerate(row) if cell.strip()}
        values = {term: cells[index] for term, index in indices.items() if index in cells}
        event_ids.append(cells.get(id_index, ""))
        records.append(defaults | values if cells else {})
    return _DataFile(name, header_row_count + 1, list(fields), event_ids, records)
