"""Vector layers as labels: polygons of objects in map coordinates, and polygons of the area that was checked."""

import io
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyogrio
import shapely
from defusedxml import ElementTree
from pyogrio.errors import DataLayerError, DataSourceError
from shapely.errors import ShapelyError
from shapely.geometry.base import BaseGeometry
from upath import UPath

from vbd.drone.annotations.attributes import AttributeValues, parse_attributes
from vbd.drone.annotations.vector_names import is_checked_area_name
from vbd.errors import InvalidFileError
from vbd.geo.polygon_files import LAYER_SEPARATOR, PolygonLayer, read_polygon_layer, split_layer_name
from vbd.io.archives import ZIP_SIGNATURE, Archive
from vbd.io.files import read_file_bytes
from vbd.io.tables import normalize_column_name

_CLASS_FIELDS = (
    "classname", "class", "classe", "clase", "label", "rotulo", "etiqueta", "etichetta", "category", "categoria",
    "type", "tipo",
)  # fmt: skip
"""Names as `normalize_column_name` returns them, in order of preference."""
_DEFAULT_KML_NAME = re.compile(
    r"(untitled(polygon|folder)?|polygon|poligono(semtitulo|sintitulo|senzatitolo)?|myplaces|temporaryplaces|features)?"
)
_NUMBER_SUFFIX = re.compile(r"[\s_#(-]*\d{1,9}\)?$")
_MAX_COORDINATE = 1e9
_NO_POLYGON_REASON = "holds no polygon"
"""The reason that `read_polygon_layer` gives for a file of points or lines."""


class NoPolygonError(InvalidFileError):
    """The file is valid but holds only points or lines, like a flight path or ground control points."""


class LabeledPolygon(NamedTuple):
    """One object: its class, its polygon in map coordinates and its attributes."""

    label: str
    shape: BaseGeometry
    attributes: AttributeValues


@dataclass(frozen=True)
class VectorLayer:
    """A layer of annotations. All shapes are valid polygons in `crs`.

    `dropped_count` counts the features with no area or no class. `unclassified_shapes` are the polygons with an empty
    class field. `class_field` is None if no field gave the classes.
    """

    file: UPath
    name: str
    crs: str
    class_field: str | None
    objects: list[LabeledPolygon]
    checked_areas: list[BaseGeometry]
    unclassified_shapes: list[BaseGeometry]
    dropped_count: int

    @property
    def classes(self) -> frozenset[str]:
        """The annotated classes. A layer with no polygon declares the class of its name, with no objects."""
        if self.objects or self.checked_areas:
            return frozenset(polygon.label for polygon in self.objects)
        return frozenset({self.name})


def read_vector_layers(path: UPath, class_field: str | None = None) -> list[VectorLayer]:
    """Read each layer of polygons in a file. `FILE|layername=NAME` selects one, together with the checked area.

    Raises `InvalidFileError`, or its subclass `NoPolygonError` for a file of points or lines.
    """
    file, selected_name = split_layer_name(path)
    try:
        layers = [
            _parse_layer(file, name, layer, class_field) for name, layer in _read_polygon_layers(file, selected_name)
        ]
        if not layers:
            raise ValueError(_NO_POLYGON_REASON)
    except (DataSourceError, DataLayerError) as error:
        raise InvalidFileError(file, "is not a valid GeoPackage; export it again") from error
    except ShapelyError as error:
        raise InvalidFileError(file, f"has an invalid polygon ({error})") from error
    except ValueError as error:
        if str(error) == _NO_POLYGON_REASON and not is_checked_area_name(file.stem):
            raise NoPolygonError(file, f"{_NO_POLYGON_REASON}; points and lines give no box to train on") from error
        raise InvalidFileError(file, str(error)) from error
    return layers


def _read_polygon_layers(file: UPath, selected_name: str | None) -> Iterator[tuple[str, PolygonLayer]]:
    """Yield each layer with its name: that of a GeoPackage's table, of a KML folder, or else of the file."""

    def read_table(name: str) -> tuple[str, PolygonLayer]:
        return name, read_polygon_layer(file.with_name(f"{file.name}{LAYER_SEPARATOR}{name}"))

    if selected_name is not None:
        yield read_table(selected_name)
    data = read_file_bytes(file)
    if data.startswith(b"SQLite"):
        with warnings.catch_warnings(action="ignore"):  # GDAL misses the extension of a file in memory.
            tables = pyogrio.list_layers(data)
        for name, geometry_type in tables:
            has_polygons = geometry_type and not re.search("Point|Line", geometry_type)
            if name != selected_name and (is_checked_area_name(name) or (has_polygons and selected_name is None)):
                yield read_table(name)
    elif file.suffix.lower() in (".kml", ".kmz"):
        yield from _split_kml_folders(file, data)
    else:
        yield file.stem, read_polygon_layer(file)


def _split_kml_folders(file: UPath, data: bytes) -> Iterator[tuple[str, PolygonLayer]]:
    layer = read_polygon_layer(file)
    if data.startswith(ZIP_SIGNATURE):
        archive = Archive(file, io.BytesIO(data))
        names = [name for name in archive.members if name.lower().endswith(".kml")]
        data = archive.read_member(min(names, key=lambda name: name.count("/")))
    root = ElementTree.fromstring(data.lstrip())
    folder_names = {}
    for kml_folder in root.iterfind(".//{*}Folder"):
        name = kml_folder.findtext("{*}name", "").strip()
        if not _DEFAULT_KML_NAME.fullmatch(normalize_column_name(name)):
            folder_names.update(dict.fromkeys(kml_folder.iterfind("{*}Placemark"), name))
    placemarks = [element for element in root.iterfind(".//{*}Placemark") if element.find(".//{*}Polygon") is not None]
    indices_by_name: dict[str, list[int]] = {}
    for index, placemark in enumerate(placemarks):
        indices_by_name.setdefault(folder_names.get(placemark, file.stem), []).append(index)
    for name, indices in indices_by_name.items():
        columns = {field: values[indices] for field, values in layer.columns.items()}
        yield name, PolygonLayer(layer.crs, [layer.shapes[index] for index in indices], columns)


def _parse_layer(file: UPath, name: str, layer: PolygonLayer, class_field: str | None) -> VectorLayer:
    if not layer.crs:
        raise ValueError("does not state its CRS; a shapefile needs its .prj")
    columns = {field: [_format_value(value) for value in values.tolist()] for field, values in layer.columns.items()}
    is_checked_area = is_checked_area_name(name)
    field = None if is_checked_area or not layer.shapes else _select_class_field(columns, class_field)
    labels = columns[field] if field else [name] * len(layer.shapes)
    if not (field or is_checked_area) and file.suffix.lower() in (".kml", ".kmz") and "name" in columns:
        labels = [_parse_placemark_name(text) or name for text in columns["name"]]
    objects: list[LabeledPolygon] = []
    checked_areas: list[BaseGeometry] = []
    unclassified_shapes: list[BaseGeometry] = []
    dropped_count = 0
    for index, (label, shape) in enumerate(zip(labels, layer.shapes, strict=True)):
        polygons = _list_polygons(shape)
        if not (polygons and label):
            dropped_count += 1
        if is_checked_area_name(label):
            if not polygons:
                raise ValueError(f"feature {index + 1} of the checked area {label!r} is not a polygon; draw it as one")
            checked_areas += polygons
        elif label:
            attributes = parse_attributes((key, values[index]) for key, values in columns.items() if key != field)
            objects += [LabeledPolygon(label, polygon, attributes) for polygon in polygons]
        else:
            unclassified_shapes += polygons
    if is_checked_area and not checked_areas:
        raise ValueError(f"has no polygon in the checked area {name!r}; draw one, or remove the layer")
    return VectorLayer(file, name, layer.crs, field, objects, checked_areas, unclassified_shapes, dropped_count)


def _select_class_field(columns: Mapping[str, Sequence[str]], requested_field: str | None) -> str | None:
    fields_by_key = {normalize_column_name(field): field for field, values in columns.items() if any(values)}
    if requested_field is None:
        return next((fields_by_key[key] for key in _CLASS_FIELDS if key in fields_by_key), None)
    if normalize_column_name(requested_field) not in fields_by_key:
        available = ", ".join(fields_by_key.values()) or "none"
        raise ValueError(f"has no values in the field {requested_field!r} that --class-field names; it has {available}")
    return fields_by_key[normalize_column_name(requested_field)]


def _parse_placemark_name(name: str) -> str:
    """Return the class in a name such as `pool 12`, or "" for a name that Google Earth gives by default."""
    label = _NUMBER_SUFFIX.sub("", name[:200])
    return "" if _DEFAULT_KML_NAME.fullmatch(normalize_column_name(label)) else label


def _format_value(value: object) -> str:
    """Format a field value. GDAL returns an integer or Boolean field that has nulls as floats, with NaN."""
    if isinstance(value, float):
        return "" if value != value else f"{value:.15g}"
    return "" if value is None else str(value).strip()


def _list_polygons(shape: BaseGeometry | None) -> list[BaseGeometry]:
    """Return the parts of `shape` that have an area. A ring that crosses itself stays one part."""
    if not (abs(shapely.get_coordinates(shape)) < _MAX_COORDINATE).all():
        raise ValueError(f"has a coordinate that is not a number below {_MAX_COORDINATE:g}; export it again")
    parts = shapely.get_parts(shapely.get_parts(shape))
    repaired = shapely.make_valid(parts, method="structure", keep_collapsed=False)
    return [part for part in repaired if part.area > 0]
