"""The names by which vector labels are recognized. Unlike their reader, this module does not load GDAL."""

import re

from vbd.io.tables import normalize_column_name

VECTOR_SUFFIXES = frozenset({".geojson", ".gpkg", ".kml", ".kmz", ".shp"})
_CHECKED_AREA_NAME = re.compile(
    r"(checked|labell?ed|study)areas?|checked|aoi|roi|areaofinterest|areas?|boundary|extent"
    r"|areas?(verificad|revisad)as?|area(verific|controll)ata|limite"
)


def is_checked_area_name(name: str) -> bool:
    """Return whether a layer or class name denotes the annotated area, such as `aoi` or `checked_area_2`."""
    return bool(_CHECKED_AREA_NAME.fullmatch(normalize_column_name(name).rstrip("0123456789")))
