"""`sites.gpkg`: the sites with their photos and a form for outcomes, the zones and the coverage, styled for QGIS."""

import sqlite3
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import astuple
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyogrio
import shapely
from shapely.geometry.base import BaseGeometry

from vbd.drone.fieldwork.campaign.totals import ZoneStatistics
from vbd.drone.fieldwork.campaign.zone_statistics import ZONE_COLUMNS
from vbd.geo.crs import LONLAT_CRS
from vbd.geo.zones import Zone
from vbd.report.drone import site_labels
from vbd.report.drone.lists import qgis_styles
from vbd.report.drone.lists.rows import VisitTable

SITES_LAYER = "sites"
_TYPE_BY_FIELD = dict.fromkeys(("stop", "id", "team", "rank"), pa.int64()) | dict.fromkeys(
    ("risk", "error_m"), pa.float64()
)
_TRANSLATED_FIELDS = ("crop", "lat", "lon", "priority", "label", "visit_date", "outcome")
"""Fields of the visit table that the layer omits, or stores untranslated."""
_ZONE_TYPES = (pa.string(), pa.float64(), pa.float64(), pa.int64(), pa.float64())
_FIXED_TIMESTAMP = "2000-01-01T00:00:00.000Z"
"""So that equal content gives equal bytes."""
_METADATA_SCHEMA = """
CREATE TABLE layer_styles (
    id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, f_table_catalog TEXT, f_table_schema TEXT, f_table_name TEXT,
    f_geometry_column TEXT, styleName TEXT, styleQML TEXT, styleSLD TEXT, useAsDefault BOOLEAN, description TEXT,
    owner TEXT, ui TEXT, update_time DATETIME
);
INSERT INTO gpkg_contents (table_name, data_type, identifier, last_change)
    VALUES ('layer_styles', 'attributes', 'layer_styles', '{timestamp}');
"""


def build_geopackage(
    table: VisitTable,
    crops: Mapping[int, bytes],
    wide_photos: Mapping[int, bytes],
    zones: Sequence[tuple[Zone, ZoneStatistics]],
    coverage: BaseGeometry,
    classes: Sequence[str],
) -> bytes:
    """Return the content of `sites.gpkg`. Field names and the values of `label` and `outcome` are not translated."""
    sites = [row.site for row in table.rows]
    columns = {
        field: pa.array([row.cells[field] for row in table.rows], _TYPE_BY_FIELD.get(field, pa.string()))
        for field in sorted(table.headings, key=lambda field: field != "id")
        if field not in _TRANSLATED_FIELDS
    } | {
        "label": pa.array([site.label for site in sites], pa.string()),
        "priority": pa.array([site.priority or site_labels.UNMATCHED_PRIORITY for site in sites], pa.int64()),
        "outcome": pa.array([site.visit.outcome or None for site in sites], pa.string()),
        "visit_date": pa.array(
            [date.fromisoformat(site.visit.date) if site.visit.date else None for site in sites], pa.date32()
        ),
        "photo": pa.array([crops.get(site.id) for site in sites], pa.binary()),
        "wide_photo": pa.array([wide_photos.get(site.id) for site in sites], pa.binary()),
    }
    points = np.asarray(shapely.points(np.array([(site.lon, site.lat) for site in sites], float).reshape(-1, 2)))
    points[[site.lon is None for site in sites]] = None
    styles = {SITES_LAYER: qgis_styles.build_site_style(list(columns), classes, table.translator)}
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "sites.gpkg")
        _write_layer(path, SITES_LAYER, "Point", points.tolist(), columns)
        if zones:
            values = zip(*(astuple(statistics) for _, statistics in zones), strict=True)
            zone_columns = dict(zip(ZONE_COLUMNS, map(pa.array, values, _ZONE_TYPES), strict=True))
            _write_layer(
                path, "zones", "MultiPolygon", [_to_multipolygon(zone.shape) for zone, _ in zones], zone_columns
            )
            styles["zones"] = qgis_styles.build_outline_style(site_labels.BLUE, "solid", label_field="zone")
        if not coverage.is_empty:
            _write_layer(path, "coverage", "MultiPolygon", [_to_multipolygon(coverage)], {})
            styles["coverage"] = qgis_styles.build_outline_style(site_labels.GRAY, "dash")
        _add_styles(path, styles)
        return path.read_bytes()


def _write_layer(
    path: Path, name: str, geometry_type: str, shapes: Sequence[BaseGeometry | None], columns: Mapping[str, pa.Array]
) -> None:
    geometry = pa.array(shapely.to_wkb(np.array(shapes, object)), pa.binary())
    pyogrio.set_gdal_config_options({"OGR_CURRENT_DATE": _FIXED_TIMESTAMP})
    pyogrio.write_arrow(
        pa.table({**columns, "geom": geometry}), path, name, "GPKG", "geom", geometry_type, LONLAT_CRS,
        dataset_options={"VERSION": "1.2"},
    )  # fmt: skip


def _to_multipolygon(shape: BaseGeometry) -> BaseGeometry:
    return shapely.MultiPolygon([part for part in shapely.get_parts(shapely.get_parts(shape)) if part.area])


def _add_styles(path: Path, styles: Mapping[str, str]) -> None:
    """Store each layer's QML in the table from which QGIS loads default styles."""
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("PRAGMA synchronous = OFF")
        connection.executescript(_METADATA_SCHEMA.format(timestamp=_FIXED_TIMESTAMP))
        connection.executemany(
            "INSERT INTO layer_styles (f_table_catalog, f_table_schema, f_table_name, f_geometry_column, styleName, "
            "styleQML, useAsDefault) VALUES ('', '', ?, 'geom', ?, ?, 1)",
            [(layer, layer, qml) for layer, qml in styles.items()],
        )
