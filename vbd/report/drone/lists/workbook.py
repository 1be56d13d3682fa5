"""The visit list as an Excel workbook, with photos and a pick list."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from datetime import date

from xlsxwriter import Workbook
from xlsxwriter.image import Image
from xlsxwriter.worksheet import Worksheet

from vbd.drone.fieldwork.campaign.totals import ZoneStatistics
from vbd.drone.fieldwork.campaign.zone_statistics import ZONE_COLUMNS
from vbd.report.drone import site_labels
from vbd.report.drone.lists.rows import Cell, VisitTable, sanitize_cell

_COLUMN_WIDTHS = {
    "zone": 11, "stop": 8, "id": 7, "team": 8, "parcel": 12, "address": 20, "nearby_parcels": 13, "priority": 13,
    "rank": 9, "risk": 9, "crop": 14, "label": 11, "code": 8, "lat": 12, "lon": 12, "error_m": 9, "source": 20,
    "change": 13, "earlier_outcome": 14, "visit_date": 11, "note": 20, "outcome": 14,
}  # fmt: skip
_DETAIL_FIELDS = ("rank", "risk", "error_m", "source")
"""Collapsed, so that the other columns are legible on one printed page."""
_ZONE_COLUMN_WIDTHS = (26, 14, 14, 14, 14)
_PHOTO_SIDE_PX = 96
_PHOTO_MARGIN_PX = 2
_MOVE_AND_SIZE_WITH_CELL = 1
_CELL_STYLE = {"align": "left", "valign": "vcenter", "text_wrap": True}


def build_workbook(table: VisitTable, crops: Mapping[int, bytes], zones: Sequence[ZoneStatistics] = ()) -> bytes:
    """Return the content of `visits.xlsx`. `crops` are JPEG images by site id."""
    buffer = io.BytesIO()
    workbook = Workbook(buffer, {"in_memory": True})
    fields = list(table.headings)
    rows = [[None if field in ("crop", "visit_date") else row.cells[field] for field in fields] for row in table.rows]
    widths = [_COLUMN_WIDTHS[field] for field in fields]
    sheet = _add_sheet(workbook, table.translator("Visits"), list(table.headings.values()), rows, widths)

    has_addresses = all(row.cells["address"] for row in table.rows)
    collapsed_fields = (*_DETAIL_FIELDS, "lat", "lon") if has_addresses else _DETAIL_FIELDS
    for index, field in enumerate(fields):
        if field in collapsed_fields:
            sheet.set_column(
                index, index, widths[index], workbook.add_format(_CELL_STYLE), {"level": 1, "hidden": True}
            )
    date_column = fields.index("visit_date")
    date_format = workbook.add_format(_CELL_STYLE | {"num_format": "yyyy-mm-dd"})
    sheet.set_column(date_column, date_column, widths[date_column], date_format)
    for row_index, row in enumerate(table.rows, 1):
        if row.site.visit.date:
            sheet.write_datetime(row_index, date_column, date.fromisoformat(row.site.visit.date), date_format)
        if row.site.id in crops:
            sheet.set_row_pixels(row_index, _PHOTO_SIDE_PX + 2 * _PHOTO_MARGIN_PX)
    if table.rows:
        outcomes = list(site_labels.get_outcome_names(table.translator).values())
        pick_list = {"validate": "list", "source": outcomes, "show_error": False}  # Free text stays allowed.
        sheet.data_validation(1, fields.index("outcome"), len(rows), fields.index("outcome"), pick_list)
    for row_index, row in enumerate(table.rows, 1):
        if row.site.id in crops:
            _add_photo(sheet, crops[row.site.id], row_index, fields.index("crop"))

    if zones:
        headings = site_labels.get_headings(table.translator)
        zone_rows = [list(map(sanitize_cell, astuple(zone))) for zone in zones]
        zone_header = [headings[field] for field in ZONE_COLUMNS]
        _add_sheet(workbook, table.translator("Zones"), zone_header, zone_rows, _ZONE_COLUMN_WIDTHS)
    workbook.close()
    return buffer.getvalue()


def _add_photo(sheet: Worksheet, jpeg: bytes, row_index: int, column_index: int) -> None:
    """Anchor `jpeg` inside its cell, so that it follows its row when the sheet is sorted or filtered."""
    image = Image(io.BytesIO(jpeg))
    scale = _PHOTO_SIDE_PX / max(image.width, image.height)
    options = {"x_scale": scale, "y_scale": scale, "x_offset": _PHOTO_MARGIN_PX, "y_offset": _PHOTO_MARGIN_PX}
    sheet.insert_image(row_index, column_index, image, options | {"object_position": _MOVE_AND_SIZE_WITH_CELL})


def _add_sheet(
    workbook: Workbook, title: str, header: Sequence[str], rows: Sequence[Sequence[Cell]], widths: Sequence[int]
) -> Worksheet:
    """Text is written as text, so that none becomes a formula or a link."""
    sheet = workbook.add_worksheet(title)
    cell_format = workbook.add_format(_CELL_STYLE)
    header_format = workbook.add_format(_CELL_STYLE | {"bold": True, "bg_color": "#E8ECF0"})
    for column_index, (heading, width) in enumerate(zip(header, widths, strict=True)):
        sheet.set_column(column_index, column_index, width, cell_format)
        sheet.write_string(0, column_index, heading, header_format)
    for row_index, row in enumerate(rows, 1):
        for column_index, cell in enumerate(row):
            if isinstance(cell, str):
                sheet.write_string(row_index, column_index, cell)
            elif cell is not None:
                sheet.write_number(row_index, column_index, cell)
    sheet.set_row_pixels(0, 44)
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, len(rows), len(header) - 1)
    sheet.repeat_rows(0)
    sheet.set_landscape()
    sheet.set_paper(9)  # A4.
    sheet.set_margins(0.3, 0.3, 0.4, 0.6)
    sheet.set_footer("&C&P / &N")
    sheet.fit_to_pages(1, 0)
    sheet.hide_gridlines(0)
    return sheet
