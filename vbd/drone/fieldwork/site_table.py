"""The site tables and the GeoJSON outputs of a scan."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import shapely
from pydantic import BaseModel, TypeAdapter
from shapely.geometry import mapping
from upath import UPath

from vbd.drone.boxes import ATTRIBUTE_NAMES
from vbd.drone.fieldwork.site_record import CHANGE_TYPES, ChangeType, SiteRecord
from vbd.drone.geolocation.site_clustering import Site
from vbd.drone.geolocation.survey import Survey
from vbd.errors import InvalidFileError
from vbd.geo.geodesy import compute_hectares
from vbd.io.file_names import decode_file_name
from vbd.io.files import read_file_bytes
from vbd.io.tables import rows_to_csv, to_geojson

SITES_FILE = "sites.geojson"
CHANGES_FILE = "changes.geojson"
DETECTION_COLUMNS = (
    "id", "label", "score", "lon", "lat", "error_m", "source", "frame", "time", "crop", "tubes", "detections",
    *ATTRIBUTE_NAMES, "x", "y",
)  # fmt: skip
_REVIEW_COLUMNS = ("verdict", "outcome", "surveyed_at")
SITE_COLUMNS = (*DETECTION_COLUMNS, *_REVIEW_COLUMNS)
CHANGE_COLUMNS = ("id", "change", *DETECTION_COLUMNS[1:], "earlier_outcome", "id_after", *_REVIEW_COLUMNS)
_ATTRIBUTE_BY_COLUMN = {
    "time": "time_s",
    "crop": "crop_path",
    "tubes": "tube_count",
    "detections": "detection_count",
    "x": "center_x_px",
    "y": "center_y_px",
    "verdict": "verdict_text",
    "outcome": "visit.outcome",
}
"""The attribute of `SiteRecord` for each column that has another name."""


def build_site_record(site: Site, classes: Sequence[str]) -> SiteRecord:
    """Return the detection fields of `site`, without `observations` and `surveyed_at`."""
    best_tube = site.tubes[0]
    survey = best_tube.survey
    box = survey.boxes[[best_tube.best_index]]
    reference = survey.footage.source.get_frame_reference(int(box.frame[0]))
    sample_index = np.searchsorted(survey.sampled_frames.frame, box.frame[0])
    x, y = box.centers_xy[0].tolist()
    left, top, right, bottom = (round(value, 1) for value in box.xyxy[0].tolist())
    open_probability, water_probability = site.attributes.tolist()
    return SiteRecord(
        predicted_label=classes[site.label],
        score=round(site.score, 3),
        lon=_round_optional(site.lon, 7),
        lat=_round_optional(site.lat, 7),
        error_m=_round_optional(site.error_m, 1),
        source=decode_file_name(reference.path),
        frame=reference.frame,
        time_s=reference.time_s,
        center_x_px=round(x),
        center_y_px=round(y),
        box_xyxy=(left, top, right, bottom),
        gsd_m=_round_optional(float(survey.cameras.gsd_m[sample_index]), 5),
        tube_count=len(site.tubes),
        detection_count=site.detection_count,
        predicted_open=_round_optional(open_probability, 2),
        holds_water=_round_optional(water_probability, 2),
    )


def encode_site_tables(columns: Sequence[str], sites: Sequence[SiteRecord]) -> tuple[bytes, bytes]:
    """Return the `columns` of `sites` as CSV and as GeoJSON."""
    get_values = attrgetter(*(_ATTRIBUTE_BY_COLUMN.get(column, column) for column in columns))
    rows = [[_format_value(value) for value in get_values(site)] for site in sites]
    points = [None if site.lon is None else {"type": "Point", "coordinates": [site.lon, site.lat]} for site in sites]
    features = [(point, dict(zip(columns, row, strict=True))) for point, row in zip(points, rows, strict=True)]
    return rows_to_csv([columns, *rows]), to_geojson(features)


def count_sites(records: Sequence[SiteRecord], classes: Iterable[str], is_comparison: bool) -> dict[str, Any]:
    """Return the metrics of a summary: the count of each change, or `site` with the count of each class."""
    sites = [record for record in records if record.is_site]
    if is_comparison:
        return {change: sum(site.change == change for site in sites) for change in CHANGE_TYPES}
    counts = Counter(site.label for site in sites)
    return {"site": {label: {"count": counts[label]} for label in dict.fromkeys([*classes, *counts])}}


def read_site_table(path: UPath) -> list[SiteRecord]:
    """Read `sites.geojson` or `changes.geojson`, without verdicts and visits. Raises `InvalidFileError`."""
    try:
        properties = [feature["properties"] for feature in json.loads(read_file_bytes(path))["features"]]
        rows = TypeAdapter(list[_SiteProperties]).validate_python(properties)
    except (ValueError, LookupError, TypeError) as error:
        raise InvalidFileError(path, "is not as vbd wrote it; restore it, or scan into a new directory") from error
    return [row.to_record() for row in rows]


def encode_coverage_geojson(surveys: Iterable[Survey]) -> bytes:
    """Encode one feature per geolocated video, photo directory or orthophoto."""
    shapes_by_source = defaultdict(list)
    for survey in surveys:
        shapes_by_source[decode_file_name(survey.footage.source.path)].append(survey.compute_coverage())
    coverage_by_source = {
        source: shapely.orient_polygons(shapely.union_all(shapes)) for source, shapes in shapes_by_source.items()
    }
    features = [
        (mapping(shape), {"source": source, "hectares": round(compute_hectares(shape), 3)})
        for source, shape in coverage_by_source.items()
        if not shape.is_empty
    ]
    return to_geojson(features)


class _SiteProperties(BaseModel):
    """The properties of a feature. Users may add their own, which are ignored."""

    id: int
    label: str
    score: float | None
    lon: float | None
    lat: float | None
    error_m: float | None
    source: str | None
    frame: int | None = None
    time: float | None = None
    tubes: int | None = None
    detections: int | None = None
    open: float | None = None
    holds_water: float | None = None
    x: int | None = None
    y: int | None = None
    change: ChangeType | None = None
    earlier_outcome: str | None = None
    id_after: int | None = None

    def to_record(self) -> SiteRecord:
        return SiteRecord(
            id=self.id,
            predicted_label=self.label,
            score=self.score,
            lon=self.lon,
            lat=self.lat,
            error_m=self.error_m,
            source=self.source or "",
            frame=self.frame,
            time_s=self.time,
            tube_count=self.tubes,
            detection_count=self.detections,
            predicted_open=self.open,
            holds_water=self.holds_water,
            center_x_px=self.x,
            center_y_px=self.y,
            change=self.change,
            earlier_outcome=self.earlier_outcome,
            id_after=self.id_after,
        )


def _format_value(value: object) -> object:
    """Join a tuple of texts, and replace empty text with None."""
    value = "; ".join(value) if isinstance(value, tuple) else value
    return None if value == "" else value


def _round_optional(value: float | None, digits: int) -> float | None:
    return None if value is None or np.isnan(value) else round(value, digits)
