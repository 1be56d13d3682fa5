"""Properties: the parcel and the address of each site."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely
from upath import UPath

from vbd.arrays import FloatArray
from vbd.errors import InvalidFileError
from vbd.geo.map_layers import LocalMercator
from vbd.geo.polygon_files import LonLatLayer, format_field_value, read_lonlat_layer
from vbd.io.tables import normalize_column_name

_ID_FIELD_PATTERNS = (
    r"(id|cod|codigo|num|no|nr)?(do|de)?(parcel|parcela|parcelle|particella|predio|imovel)(id|code|no|number)?",
    r"sql|apn|pin|idu|refcat|inscricao.*|inscr.*|.*catastral|.*cadastral",
    r"(id|cod|codigo)?(lot|lote)(id)?",
    r"id|fid|gid|objectid|code|codigo|cod",
)
"""In order of preference. A field is used only if its values identify the parcels."""
_MIN_DISTINCT_ID_FRACTION = 0.9
_ADDRESS_FIELD_PATTERNS = (
    r".*(address|endereco|indirizzo|direccion|adresse).*|addr",
    r"(nm|nom|nome|nombre|addr)?(do|de|da)?(street|logradouro|logr|rua|via|calle|rue|voie)(name)?",
    r"(addr)?(house|street)?(number|numero|num|nro|no|civico)(porta|imovel|predial)?",
    r"complemento|compl|unit",
    r"(nm|nome)?(bairro|barrio|quartiere|quartier|colonia|neighbou?rhood)",
)
"""In the order of an address. Other fields, which may name the owner, are never copied unless they are requested."""
_CONTACT_FIELD_PATTERN = re.compile("mail|owner|propriet|corresp")


@dataclass(frozen=True)
class ParcelMatch:
    """`parcel` contains a site, or is the nearest. `nearby_parcels` are the others within its error radius."""

    parcel: str = ""
    address: str = ""
    nearby_parcels: tuple[str, ...] = ()


@dataclass(frozen=True)
class ParcelLayer:
    """Parcel polygons. Without an `id_field`, a parcel's id is its feature number, from 1."""

    layer: LonLatLayer
    id_field: str | None
    address_fields: Sequence[str]

    @classmethod
    def read(cls, path: UPath, id_field: str | None = None, address_fields: Sequence[str] = ()) -> Self:
        """Read a polygon file, and detect the fields that are not given. Raises `InvalidFileError`."""
        layer = read_lonlat_layer(path)
        for flag, field in (("--parcel-id", id_field), *(("--address", field) for field in address_fields)):
            if field and field not in layer.columns:
                raise InvalidFileError(
                    path, f"has no field {field!r}, which {flag} names; it has {', '.join(layer.columns)}"
                )
        return cls(layer, id_field or _detect_id_field(layer), address_fields or _detect_address_fields(layer))

    def match_positions(self, lon_lat: FloatArray, error_m: FloatArray) -> list[ParcelMatch]:
        """Return the parcels of each of the (N, 2) positions. A position with none in its radius gets empty texts."""
        if not len(lon_lat):
            return []
        projection = LocalMercator.from_center(*lon_lat[0])
        shapes = shapely.transform(self.layer.shapes, lambda vertices: np.asarray(projection(vertices), np.float64))
        points = np.asarray(shapely.points(projection(lon_lat)))
        point_indices, shape_indices = shapely.STRtree(shapes).query(points, "dwithin", error_m)
        distances_m = shapely.distance(points[point_indices], shapes[shape_indices])
        # Of nested parcels that contain the site, the smallest is the property.
        order = np.lexsort([shape_indices, shapely.area(shapes[shape_indices]), distances_m])
        features_by_point = defaultdict(list)
        for point_index, feature in zip(point_indices[order].tolist(), shape_indices[order].tolist(), strict=True):
            features_by_point[point_index].append(feature)
        return [self._build_match(features_by_point[index]) for index in range(len(points))]

    def _build_match(self, features: Sequence[int]) -> ParcelMatch:
        if not features:
            return ParcelMatch()
        parcel, *nearby_parcels = dict.fromkeys(map(self._get_id, features))
        address_parts = (format_field_value(self.layer.columns[field][features[0]]) for field in self.address_fields)
        return ParcelMatch(parcel, ", ".join(filter(None, address_parts)), tuple(nearby_parcels))

    def _get_id(self, feature: int) -> str:
        if self.id_field is None:
            return str(feature + 1)
        return format_field_value(self.layer.columns[self.id_field][feature]) or f"#{feature + 1}"


def _detect_id_field(layer: LonLatLayer) -> str | None:
    """A lot number that restarts in each block would merge distant properties into one stop."""
    for field in _match_fields(layer, _ID_FIELD_PATTERNS):
        if len(set(layer.columns[field].tolist())) >= _MIN_DISTINCT_ID_FRACTION * len(layer.shapes):
            return field
    return None


def _detect_address_fields(layer: LonLatLayer) -> list[str]:
    fields = _match_fields(layer, _ADDRESS_FIELD_PATTERNS)
    return [field for field in fields if not _CONTACT_FIELD_PATTERN.search(normalize_column_name(field))]


def _match_fields(layer: LonLatLayer, patterns: Sequence[str]) -> list[str]:
    fields = (
        field for pattern in patterns for field in layer.columns if re.fullmatch(pattern, normalize_column_name(field))
    )
    return list(dict.fromkeys(fields))
