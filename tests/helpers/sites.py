"""Synthetic site records, and the registry of a directory."""

import sqlite3
from contextlib import closing

from vbd.drone.fieldwork.site_record import SiteRecord
from vbd.drone.fieldwork.site_registry import SiteRegistry
from vbd.workflows.drone.outputs.stored_results import merge_returned_lists


def offset_to_lon_lat(east_m, north_m):
    """Return the position at an offset from a point in Campinas."""
    return round(-47.06 + east_m / 102_550, 7), round(-22.9 + north_m / 110_740, 7)


def make_site(site_id, east_m=0.0, north_m=0.0, label="tire", **overrides):
    lon, lat = offset_to_lon_lat(east_m, north_m)
    position = {"lon": lon, "lat": lat, "error_m": 2.9}
    view = {"source": "/flights/a.mp4", "frame": site_id, "time_s": 61.5, "center_x_px": 1, "center_y_px": 2}
    return SiteRecord(**{"id": site_id, "predicted_label": label, "score": 0.9} | position | view | overrides)


def merge_directory(directory, *copies):
    """Return the result of merging the lists in `directory`, and `copies`, into its registry."""
    return merge_returned_lists(directory, SiteRegistry.read(directory), (), copies)


def update_geopackage(path, statement, rows=((),)):
    """Run an SQL `statement` per row of parameters. It may not change a geometry, since that needs GDAL's functions."""
    with closing(sqlite3.connect(path)) as connection, connection:
        for name in ("ST_IsEmpty", "ST_MinX", "ST_MaxX", "ST_MinY", "ST_MaxY"):  # The spatial index's triggers.
            connection.create_function(name, 1, lambda _: None)
        connection.executemany(statement, rows)
