"""The visit list as KML and KMZ, and the zones to fly next as KML."""

import io
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from html import escape

import shapely

from vbd.drone.fieldwork.campaign.zone_statistics import UnflownZone
from vbd.report.drone import site_labels
from vbd.report.drone.lists.rows import VisitRow, VisitTable, sanitize_cell
from vbd.report.translations import Translator

_EDITABLE_FIELDS = ("id", "outcome", "visit_date", "note")


def build_kml(table: VisitTable, photo_paths: Mapping[int, Sequence[str]]) -> bytes:
    """Return a `Folder` per zone. `photo_paths` are the relative paths of each site's images, by id."""
    elements = [
        f'<Style id="priority{priority}"><IconStyle><color>{_to_kml_color(tag.color)}</color></IconStyle></Style>'
        for priority, tag in site_labels.get_priority_tags(table.translator).items()
    ]
    headings = {field: escape(heading) for field, heading in table.headings.items() if field != "crop"}
    placemarks_by_zone = defaultdict(list)
    for row in table.rows:
        if row.site.lon is not None:
            placemark = _format_placemark(row, headings, photo_paths.get(row.site.id, ()))
            placemarks_by_zone[row.cells["zone"] or table.translator("Sites")].append(placemark)
    for zone, placemarks in placemarks_by_zone.items():
        elements.append(f"<Folder><name>{escape(str(zone))}</name>{''.join(placemarks)}</Folder>")
    return _format_document(table.translator("Visits"), elements)


def build_kmz(table: VisitTable, crops: Mapping[int, bytes], wide_photos: Mapping[int, bytes]) -> bytes:
    """Return a KMZ that holds the photos of its sites. Equal content gives equal bytes."""
    photos_by_id = {
        site.id: {
            path: photos[site.id]
            for path, photos in ((site.crop_path, crops), (site.wide_photo_path, wide_photos))
            if site.id in photos
        }
        for site in (row.site for row in table.rows)
    }
    document = build_kml(table, {site_id: list(photos) for site_id, photos in photos_by_id.items()})
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo("doc.kml"), document, zipfile.ZIP_DEFLATED, compresslevel=1)
        for photos in photos_by_id.values():
            for path, jpeg in photos.items():
                archive.writestr(zipfile.ZipInfo(path), jpeg)
    return buffer.getvalue()


def build_next_flights_kml(zones: Sequence[UnflownZone], translator: Translator) -> bytes:
    """Return a placemark per polygon, without holes, since flight planners import only simple polygons."""
    headings = site_labels.get_headings(translator)
    elements = [
        f'<Style id="zone"><LineStyle><color>{_to_kml_color(site_labels.RED)}</color><width>2</width></LineStyle>'
        f"<PolyStyle><color>{_to_kml_color(site_labels.RED, '40')}</color></PolyStyle></Style>"
    ]
    for rank, zone in enumerate(zones, 1):
        description = f"{headings['risk']}: {zone.risk:.3g}; {headings['hectares']}: {zone.hectares}"
        for polygon in shapely.get_parts(shapely.orient_polygons(zone.shape)):
            if polygon.area:
                vertices = " ".join(f"{lon:.7f},{lat:.7f},0" for lon, lat in polygon.exterior.coords)
                elements.append(
                    f"<Placemark><name>{rank}. {escape(str(sanitize_cell(zone.name)))}</name>"
                    f"<description>{escape(description)}</description><styleUrl>#zone</styleUrl><Polygon>"
                    f"<outerBoundaryIs><LinearRing><coordinates>{vertices}</coordinates></LinearRing></outerBoundaryIs>"
                    "</Polygon></Placemark>"
                )
    return _format_document(translator("Zones to fly next"), elements)


def _format_placemark(row: VisitRow, headings: Mapping[str, str], photo_paths: Iterable[str]) -> str:
    """Viewers render a placemark's name as HTML, so it holds only the id. `headings` are already escaped."""
    site = row.site
    texts = {field: escape(str(cell)) for field in headings if (cell := row.cells[field]) is not None}
    lines = [
        *(f'<img src="{path}">' for path in photo_paths),
        *(f"{headings[field]}: {texts[field]}" for field in texts),
    ]
    data = "".join(f'<Data name="{field}"><value>{texts.get(field, "")}</value></Data>' for field in _EDITABLE_FIELDS)
    return (
        f"<Placemark><name>{site.id}</name><description><![CDATA[{'<br>'.join(lines)}]]></description>"
        f"<styleUrl>#priority{site.priority or site_labels.UNMATCHED_PRIORITY}</styleUrl>"
        f"<ExtendedData>{data}</ExtendedData><Point><coordinates>{site.lon},{site.lat}</coordinates></Point></Placemark>"
    )


def _format_document(name: str, elements: Iterable[str]) -> bytes:
    return (
        '<?xml version="1.0" encoding="utf-8"?>\n<kml xmlns="http://www.opengis.net/kml/2.2">'
        f"<Document><name>{escape(name)}</name>{''.join(elements)}</Document></kml>"
    ).encode()


def _to_kml_color(color: str, alpha: str = "ff") -> str:
    """Convert `#rrggbb` to `aabbggrr`."""
    return alpha + bytes.fromhex(color[1:])[::-1].hex()
