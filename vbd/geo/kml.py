"""The polygons and points of a KML document. Network links, styles and overlays are never followed."""

import re
from dataclasses import dataclass
from xml.etree.ElementTree import Element, ParseError

import shapely
from defusedxml import DefusedXmlException, ElementTree
from shapely.geometry.base import BaseGeometry


@dataclass(frozen=True)
class Placemark:
    """A named feature. `shape` is in longitude and latitude. `fields` has the non-empty `name` and extended data."""

    shape: BaseGeometry
    fields: dict[str, str]


def parse_placemarks(data: bytes) -> list[Placemark]:
    """Return the placemarks that have a polygon, at any depth of the document. Raises `ValueError`."""
    root = _parse_document(data)
    placemarks = []
    for element in root.iterfind(".//{*}Placemark"):
        fields = {name: value for name, value in _parse_fields(element).items() if value}
        try:
            polygons = [_parse_polygon(polygon) for polygon in element.iterfind(".//{*}Polygon")]
        except ValueError as error:
            raise ValueError(f"has an invalid polygon in {fields.get('name', 'a placemark')!r}: {error}") from error
        if polygons:
            placemarks.append(Placemark(shapely.MultiPolygon(polygons), fields))
    if not placemarks and root.find(".//{*}NetworkLink") is not None:
        raise ValueError("only links to another KML file; export the data itself, without a network link")
    return placemarks


def parse_point_fields(data: bytes) -> list[dict[str, str]]:
    """Return the extended data of each placemark that has a point, with its `lon` and `lat`. Raises `ValueError`."""
    features = []
    for element in _parse_document(data).iterfind(".//{*}Placemark"):
        if coordinates := element.findtext(".//{*}Point/{*}coordinates"):
            features.append(_parse_fields(element) | dict(zip(("lon", "lat"), coordinates.split(","), strict=False)))
    return features


def _parse_document(data: bytes) -> Element:
    try:
        return ElementTree.fromstring(data.lstrip())
    except DefusedXmlException as error:
        raise ValueError("defines XML entities, which KML does not use; export it again") from error
    except (ParseError, LookupError, ValueError) as error:
        raise ValueError(f"is not well-formed KML ({error}); export it again") from error


def _parse_fields(placemark: Element) -> dict[str, str]:
    entries = [("name", placemark.findtext("{*}name"))]
    entries += [(data.get("name", ""), data.findtext("{*}value")) for data in placemark.iterfind(".//{*}Data")]
    entries += [(data.get("name", ""), data.text) for data in placemark.iterfind(".//{*}SimpleData")]
    fields: dict[str, str] = {}
    for name, value in entries:
        fields[name] = fields.get(name) or (value or "").strip()
    return fields


def _parse_polygon(polygon: Element) -> shapely.Polygon:
    shell = _parse_ring(polygon.findtext("{*}outerBoundaryIs//{*}coordinates", ""))
    holes = [_parse_ring(ring.text or "") for ring in polygon.iterfind("{*}innerBoundaryIs//{*}coordinates")]
    return shapely.Polygon(shell, holes)


def _parse_ring(text: str) -> list[tuple[float, float]]:
    """Parse `LON,LAT[,ALTITUDE]` tuples. Google Earth accepts spaces around their commas."""
    vertices = []
    for vertex in re.sub(" ?, ?", ",", " ".join(text.split())).split():
        values = vertex.split(",")
        if len(values) not in (2, 3) or not (abs(float(values[0])) <= 180 and abs(float(values[1])) <= 90):
            raise ValueError(f"expected LON,LAT or LON,LAT,ALTITUDE in degrees, found {vertex[:60]!r}")
        vertices.append((float(values[0]), float(values[1])))
    if len(vertices) < 3:
        raise ValueError(f"expected at least 3 vertices, found {len(vertices)}")
    return vertices
