"""Reading the points of a GeoPackage, KML or KMZ file as a table of text."""

import io
import warnings
from collections.abc import Collection

import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from upath import UPath

from vbd.errors import InvalidFileError
from vbd.geo.crs import LONLAT_CRS, get_transformer
from vbd.geo.kml import parse_point_fields
from vbd.geo.polygon_files import GEOPACKAGE_SIGNATURE, format_field_value, read_kmz_document
from vbd.io.archives import ZIP_SIGNATURE, Archive
from vbd.io.files import read_file_bytes
from vbd.io.tables import Table


def is_point_file(path: UPath) -> bool:
    return path.suffix.lower() in (".gpkg", ".kml", ".kmz")


def check_geopackage_is_closed(path: UPath) -> None:
    """Raise `InvalidFileError` if `path` is a GeoPackage whose latest edits may be only in its write-ahead log."""
    log_path = path.with_name(f"{path.name}-wal")
    if path.suffix.lower() == ".gpkg" and log_path.is_file() and log_path.stat().st_size:
        raise InvalidFileError(
            path, f"may have edits that are only in {log_path.name}; open it in QGIS, close QGIS, and try again"
        )


def read_point_table(path: UPath, layer_name: str, fields: Collection[str]) -> Table:
    """Read those of `fields` that the file has, and the position as `lon` and `lat`. Raises `InvalidFileError`.

    Of a GeoPackage, the layer `layer_name` is read, or else the only layer of points. Features are numbered from 1.
    """
    check_geopackage_is_closed(path)
    data = read_file_bytes(path)
    try:
        if data.startswith(GEOPACKAGE_SIGNATURE):
            return _read_geopackage(data, layer_name, fields)
        if path.suffix.lower() == ".gpkg":
            raise DataSourceError
        is_kmz = data.startswith(ZIP_SIGNATURE)
        features = parse_point_fields(read_kmz_document(Archive(path, io.BytesIO(data))) if is_kmz else data)
    except (DataSourceError, DataLayerError) as error:
        raise InvalidFileError(path, "is not a whole GeoPackage; copy it again") from error
    except ValueError as error:
        raise InvalidFileError(path, str(error)) from error
    header = [
        field for field in dict.fromkeys([*fields, "lon", "lat"]) if any(field in feature for feature in features)
    ]
    return Table(header, [[feature.get(field, "") for field in header] for feature in features], 1)


def _read_geopackage(data: bytes, layer_name: str, fields: Collection[str]) -> Table:
    with warnings.catch_warnings(action="ignore"):  # GDAL misses the extension of a file in memory.
        names = [name for name, kind in pyogrio.list_layers(data) if name == layer_name or "Point" in str(kind)]
        if layer_name not in names and len(names) != 1:
            raise ValueError(f"has no layer {layer_name!r}; give the GeoPackage that vbd wrote")
        metadata, _, shapes, columns = pyogrio.raw.read(
            data, layer_name if layer_name in names else names[0], columns=list(fields), datetime_as_string=True
        )
    centers = shapely.centroid(shapely.from_wkb(shapes))
    centers[shapely.is_empty(centers)] = None
    lon_lat = get_transformer(metadata["crs"] or LONLAT_CRS, LONLAT_CRS).transform(
        shapely.get_x(centers), shapely.get_y(centers)
    )
    cells = [list(map(format_field_value, np.asarray(column).tolist())) for column in (*lon_lat, *columns)]
    return Table(["lon", "lat", *metadata["fields"]], list(map(list, zip(*cells, strict=True))), 1)
