"""Reading one layer of polygons, or of points too, from GeoJSON, a GeoPackage, a shapefile, KML or KMZ."""

import io
import json
import re
import warnings
import zipfile
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyogrio
import shapely
from charset_normalizer import from_bytes
from numpy.typing import NDArray
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj.exceptions import ProjError
from shapely.errors import ShapelyError
from shapely.geometry.base import BaseGeometry
from upath import UPath

from vbd.errors import InvalidFileError
from vbd.geo.crs import LONLAT_CRS, get_transformer
from vbd.geo.kml import parse_placemarks
from vbd.io.archives import ZIP_SIGNATURE, Archive
from vbd.io.files import decode_text, read_file_bytes

LAYER_SEPARATOR = "|layername="
"""Between a GeoPackage's path and the name of a layer, as in the data source that QGIS shows."""
GEOPACKAGE_SIGNATURE = b"SQLite"
_GEOJSON_TYPE = re.compile("Feature|(Feature|Geometry)Collection|(Multi)?(Point|LineString|Polygon)")
_SHAPEFILE_SUFFIXES = (".shp", ".shx", ".dbf", ".prj", ".cpg")
_DBF_DESCRIPTOR_BYTES = 32
_DBF_NAME_BYTES = 11


@dataclass(frozen=True)
class PolygonLayer:
    """`shapes` has None for a feature without a geometry. `columns` has a value per feature, by field name."""

    crs: str | None
    shapes: list[BaseGeometry | None]
    columns: dict[str, NDArray[Any]]


@dataclass(frozen=True)
class LonLatLayer:
    """Like `PolygonLayer`, with an array of shapes in longitude and latitude."""

    shapes: NDArray[np.object_]
    columns: dict[str, NDArray[Any]]


def split_layer_name(path: UPath) -> tuple[UPath, str | None]:
    """Split `FILE|layername=NAME` into the file and the layer name."""
    file, separator, layer_name = str(path).partition(LAYER_SEPARATOR)
    return (path.with_segments(file), layer_name) if separator else (path, None)


def is_geojson(document: object) -> bool:
    return isinstance(document, dict) and bool(_GEOJSON_TYPE.fullmatch(str(document.get("type"))))


def read_polygon_layer(path: UPath, *, use_points: bool = False) -> PolygonLayer:
    """Read the named layer, or the only one with polygons. Raises `ValueError` or `InvalidFileError`.

    `use_points` also accepts layers of points, and therefore rejects KML, whose points are not read.

    GDAL receives only GeoPackages, shapefiles and sanitized GeoJSON: other formats can reference any file or URL.
    """
    path, layer_name = split_layer_name(path)
    data = read_file_bytes(path)
    try:
        if data.startswith(GEOPACKAGE_SIGNATURE):
            return _read_with_gdal(data, use_points, layer_name)
        if layer_name is not None:
            raise ValueError(f"is not a GeoPackage, so it has no layer {layer_name!r}; remove {LAYER_SEPARATOR}")
        if data.startswith(ZIP_SIGNATURE):
            return _read_archive(Archive(path, io.BytesIO(data)), use_points)
        if path.suffix.lower() == ".kml":
            return _read_kml(data, use_points)
        if path.suffix.lower() == ".shp":
            siblings = (file for file in path.parent.iterdir() if file.stem == path.stem)
            files = [file for file in siblings if file.suffix.lower() in _SHAPEFILE_SUFFIXES]
            return _read_shapefile({file.suffix.lower(): read_file_bytes(file) for file in files}, use_points)
        text = decode_text(data).lstrip()
        if text.startswith("{"):
            return _read_with_gdal(_sanitize_geojson(text), use_points)
        raise DataSourceError
    except (DataSourceError, DataLayerError, ShapelyError) as error:
        raise ValueError("is not a whole GeoJSON file, GeoPackage, shapefile, KML or KMZ") from error


def read_lonlat_layer(path: UPath, *, use_points: bool = False) -> LonLatLayer:
    """Read a layer of many small shapes, and reproject only their vertices. Raises `InvalidFileError`."""
    try:
        layer = read_polygon_layer(path, use_points=use_points)
        if not layer.crs:
            raise ValueError("does not state its CRS; a shapefile needs its .prj")
        transformer = get_transformer(layer.crs, LONLAT_CRS)
        shapes = shapely.transform(
            np.array(layer.shapes, object), lambda xy: np.column_stack(transformer.transform(*xy.T))
        )
    except (ValueError, ProjError) as error:
        raise InvalidFileError(path, str(error)) from error
    except ShapelyError as error:
        raise InvalidFileError(path, f"has an invalid polygon ({error})") from error
    vertices = shapely.get_coordinates(shapes)
    if not len(vertices):
        raise InvalidFileError(path, "holds no shape")
    if not (abs(vertices) <= (180, 90)).all():
        raise InvalidFileError(path, "has coordinates that are not degrees, and states no CRS that they fit")
    return LonLatLayer(shapes, layer.columns)


def read_kmz_document(archive: Archive) -> bytes:
    """Return the outermost `.kml` member. Raises `ValueError` if there is none."""
    names = [name for name in archive.members if name.lower().endswith(".kml")]
    if not names:
        raise ValueError("holds no KML document; export it again")
    return archive.read_member(min(names, key=lambda name: name.count("/")))


def format_field_value(value: object) -> str:
    """Return an attribute as text. GDAL returns an integer field that has missing values as floats."""
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(value).removesuffix(".0")
    return "" if value is None else str(value).strip()


def _read_archive(archive: Archive, use_points: bool) -> PolygonLayer:
    """Read a zipped shapefile, or a KMZ."""
    shapefile_names = [name for name in archive.members if name.lower().endswith(_SHAPEFILE_SUFFIXES)]
    shapefile_count = sum(name.lower().endswith(".shp") for name in shapefile_names)
    if not shapefile_count and any(name.lower().endswith(".kml") for name in archive.members):
        return _read_kml(read_kmz_document(archive), use_points)
    if shapefile_count != 1:
        raise ValueError(f"holds {shapefile_count} shapefiles; expected one shapefile or a KML document")
    archive.check_members(shapefile_names)
    return _read_shapefile({name[-4:].lower(): archive.read_member(name) for name in shapefile_names}, use_points)


def _read_kml(data: bytes, use_points: bool) -> PolygonLayer:
    if use_points:
        raise ValueError("is KML, whose points are not read; export it as GeoJSON or a GeoPackage")
    placemarks = parse_placemarks(data)
    field_names = dict.fromkeys(name for placemark in placemarks for name in placemark.fields)
    columns = {name: np.array([placemark.fields.get(name) for placemark in placemarks], object) for name in field_names}
    return PolygonLayer(LONLAT_CRS, [placemark.shape for placemark in placemarks], columns)


def _read_shapefile(contents_by_suffix: dict[str, bytes], use_points: bool) -> PolygonLayer:
    """Text that is valid UTF-8 is read as such, since a `.cpg` is often missing or wrong."""
    dbf_text = _get_dbf_text(contents_by_suffix.get(".dbf", b""))
    if from_bytes(dbf_text, cp_isolation=["utf_8"], threshold=1.0).best():
        contents_by_suffix = contents_by_suffix | {".cpg": b"UTF-8"}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for suffix, content in contents_by_suffix.items():
            archive.writestr(f"shapes{suffix}", content)
    return _read_with_gdal(buffer.getvalue(), use_points)


def _get_dbf_text(dbf: bytes) -> bytes:
    """Return the field names and the records of a dBASE table, without its binary header."""
    header_bytes = int.from_bytes(dbf[8:10], "little")
    offsets = range(_DBF_DESCRIPTOR_BYTES, header_bytes - _DBF_DESCRIPTOR_BYTES, _DBF_DESCRIPTOR_BYTES)
    field_names = [dbf[offset : offset + _DBF_NAME_BYTES].partition(b"\0")[0] for offset in offsets]
    return b" ".join([*field_names, *dbf[header_bytes:].translate(None, b"\0\x1a").split()])


def _sanitize_geojson(text: str) -> bytes:
    """Return GeoJSON that is safe to pass to GDAL.

    GDAL would fetch a CRS that is given as a link, and interprets some JSON and XML as commands to read other files.
    """

    def reject_linked_crs(member: dict[str, Any]) -> dict[str, Any]:
        for crs in (value for key, value in member.items() if key.lower() == "crs" and isinstance(value, dict)):
            if any(str(kind).lower() not in ("name", "epsg") for key, kind in crs.items() if key.lower() == "type"):
                raise ValueError("gives its CRS as a link; export it with an EPSG code")
        return member

    try:
        document = json.loads(text, object_hook=reject_linked_crs)
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"is not a whole GeoJSON file ({error}); export it again") from error
    if isinstance(document, dict) and isinstance(features := document.get("features"), list):
        # GDAL silently skips a feature whose `type` is missing or misspelled.
        typed_features = [item | {"type": "Feature"} if isinstance(item, dict) else item for item in features]
        document = {"type": "FeatureCollection"} | document | {"features": typed_features}
    if not is_geojson(document):
        raise DataSourceError
    return json.dumps(document).replace("<", "\\u003c").encode()


def _read_with_gdal(data: bytes, use_points: bool, layer_name: str | None = None) -> PolygonLayer:
    excluded_types = "Line" if use_points else "Point|Line"
    shape_type = "point or polygon" if use_points else "polygon"
    with warnings.catch_warnings(action="ignore"):  # GDAL misses the extension of a file in memory.
        layers = enumerate(pyogrio.list_layers(data))
        indices = {name: index for index, (name, kind) in layers if kind and not re.search(excluded_types, kind)}
        names = ", ".join(indices)
        if not indices:
            raise ValueError(f"holds no {shape_type}")
        if layer_name is None and len(indices) > 1:
            raise ValueError(
                f"has several layers of {shape_type}s ({names}); name one, as in 'FILE{LAYER_SEPARATOR}{min(indices)}'"
            )
        if layer_name is not None and layer_name not in indices:
            raise ValueError(f"has no layer of {shape_type}s named {layer_name!r}; it has {names}")
        metadata, _, shapes, columns = pyogrio.raw.read(data, indices[layer_name or min(indices)], force_2d=True)
    columns_by_field = dict(zip(metadata["fields"], columns, strict=True))
    return PolygonLayer(metadata["crs"], list(shapely.from_wkb(shapes)), columns_by_field)
