"""Detection of the kind of a file or a directory, from its name and the checks of each format's reader.

Readers are imported lazily, so that `vbd inspect` starts quickly.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from upath import UPath

from vbd.drone.annotations import yolo
from vbd.drone.annotations.reader import LABEL_SUFFIXES, detect_annotation_format, parse_document
from vbd.drone.media.images import IMAGE_SUFFIXES
from vbd.drone.media.video import VIDEO_SUFFIXES
from vbd.drone.telemetry.reader import LOG_SUFFIXES
from vbd.errors import InvalidFileError, Skipped
from vbd.geo.geodesy import METERS_PER_DEGREE
from vbd.io.archives import list_member_paths, open_archive
from vbd.io.files import decode_text
from vbd.io.paths import list_files
from vbd.io.tables import normalize_column_name
from vbd.satellite.bands import parse_file_stem, sort_bands

if TYPE_CHECKING:
    from rasterio.io import DatasetReader

InputKind = Literal["dataset", "scenes", "labels", "video", "image", "band", "zones", "table", "flight_log", "lens"]
"""A `band` is a raster that is neither a color image nor certainly Sentinel-2, such as one of a multispectral photo."""

_DIRECTORY_PRIORITY: tuple[InputKind, ...] = ("scenes", "labels", "video", "image", "band")
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xls", ".xlsx")
_RASTER_SUFFIXES = (".jp2", ".tif", ".tiff")
_DOCUMENT_SUFFIXES = (".geojson", ".json", ".xml")
_ZONE_SUFFIXES = (".gpkg", ".kml", ".kmz", ".shp")
KNOWN_SUFFIXES = frozenset(
    {*VIDEO_SUFFIXES, *IMAGE_SUFFIXES, *LOG_SUFFIXES, *_TABLE_SUFFIXES, *_DOCUMENT_SUFFIXES, *_ZONE_SUFFIXES, ".zip"}
)
_PRODUCT_NAME_PATTERN = re.compile("MSIL(1C|2A)")
_BAND_NUMBER_PATTERN = re.compile(r"(^|[_. -])B(\d\d?|0?8A)($|[_. -])", re.IGNORECASE)
_HEAD_BYTES = 1 << 16
_MAX_SAMPLED_FILES = 50
"""Per directory and suffix. A dataset's files are alike, and opening them all would take minutes on S3."""
_MIN_SCENE_PIXEL_M = 1.0
_MAX_ORTHOPHOTO_PIXEL_M = 5.0


@dataclass(frozen=True)
class DirectoryKind:
    """`kind` is None if no file was recognized. `unreadable_files` are the sampled files too damaged to identify."""

    kind: InputKind | None
    unreadable_files: list[Skipped]


def detect_file_kind(path: UPath) -> InputKind | None:
    """Return None for a file that vbd does not read. Raises `InvalidFileError` if it is too damaged to identify."""
    suffix = path.suffix.lower()
    if suffix in (*_RASTER_SUFFIXES, ".zip", ".xml") and _PRODUCT_NAME_PATTERN.search(path.name):
        return "scenes"
    if suffix in VIDEO_SUFFIXES:
        return "video"
    if suffix in _RASTER_SUFFIXES:
        return _detect_raster_kind(path)
    if suffix in IMAGE_SUFFIXES:
        return "image"
    if suffix in _ZONE_SUFFIXES:
        return "zones"
    if suffix in _DOCUMENT_SUFFIXES:
        return _detect_document_kind(path)
    if suffix == ".zip":
        return _detect_archive_kind(path)
    if suffix in _TABLE_SUFFIXES:
        return _detect_table_kind(path)
    if suffix in LOG_SUFFIXES:
        return "flight_log"
    return "labels" if yolo.is_dataset_config(path) else None


def detect_directory_kind(directory: UPath) -> DirectoryKind:
    """Return the kind of highest priority among the directory's files, at any depth."""
    if (directory / "dataset.json").is_file():
        return DirectoryKind("dataset", [])
    suffixes = {*VIDEO_SUFFIXES, *IMAGE_SUFFIXES, *LABEL_SUFFIXES, *_DOCUMENT_SUFFIXES, ".zip"}
    kinds = set()
    unreadable = []
    for file in _sample_files(list_files(directory, suffixes)):
        try:
            kinds.add(detect_file_kind(file))
        except InvalidFileError as error:
            unreadable.append(error.skipped)
        if _DIRECTORY_PRIORITY[0] in kinds:
            break
    return DirectoryKind(next((kind for kind in _DIRECTORY_PRIORITY if kind in kinds), None), unreadable)


def _sample_files(files: Iterable[UPath]) -> Iterator[UPath]:
    """Yield the first non-empty files of each directory and suffix. YOLO's background labels are empty."""
    counts: Counter[tuple[str, str]] = Counter()
    for file in files:
        key = (str(file).removesuffix(file.name), file.suffix.lower())
        if counts[key] < _MAX_SAMPLED_FILES and file.is_file() and file.stat().st_size:
            counts[key] += 1
            yield file


def _detect_document_kind(path: UPath) -> InputKind | None:
    from vbd.geo.polygon_files import is_geojson
    from vbd.satellite.scenes.stac_items import is_stac

    document = parse_document(path)
    if is_stac(document):
        return "scenes"
    if detect_annotation_format(document):
        return "labels"
    if is_geojson(document):
        return "zones"
    return "lens" if isinstance(document, dict) and "camera_matrix" in document else None


def _detect_table_kind(path: UPath) -> InputKind:
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError as error:
        raise InvalidFileError(path, f"cannot be read ({error.strerror or error})") from error
    suffix = path.suffix.lower()
    if suffix == ".xlsx" and head.startswith(b"PK") and "xl/workbook.xml" not in open_archive(path).members:
        raise InvalidFileError(path, "is a damaged workbook, with no xl/workbook.xml; restore it, or save it again")
    if suffix == ".txt" and yolo.is_label_text(decode_text(head), path):
        return "labels"
    return "flight_log" if _has_log_columns(normalize_column_name(head.decode("latin-1"))) else "table"


def _has_log_columns(normalized_text: str) -> bool:
    """Litchi and Airdata count milliseconds. Skydio has only `Datetime (UTC)`, which a trap table can have too."""
    has_flight_column = any(name in normalized_text for name in ("gpsaltitude", "heightabovetakeoff", "gimbal"))
    return "timemillisecond" in normalized_text or ("datetimeutc" in normalized_text and has_flight_column)


def _detect_archive_kind(path: UPath) -> InputKind | None:
    names = [name.lower() for name in open_archive(path).members]
    if any(name.endswith(("mtd_msil1c.xml", "mtd_msil2a.xml")) for name in names):
        return "scenes"
    if any(name.endswith((".shp", ".kml")) for name in names):
        return "zones"
    if any(name.endswith(("occurrence.txt", "xl/workbook.xml")) or name == "meta.xml" for name in names):
        return "table"
    first_error = None
    for member in _sample_files(file for file in list_member_paths(path) if file.suffix.lower() in LABEL_SUFFIXES):
        try:
            if detect_file_kind(member) == "labels":
                return "labels"
        except InvalidFileError as member_error:
            first_error = first_error or member_error
    if first_error:
        raise first_error
    return "table" if len(names) == 1 and names[0].endswith(_TABLE_SUFFIXES) else None


def _detect_raster_kind(path: UPath) -> InputKind:
    from vbd.drone.media.orthophoto_reader import MAX_RASTER_SIDE_PX
    from vbd.geo.rasters import read_raster

    def classify_raster(raster: "DatasetReader") -> InputKind:
        pixel_m = _estimate_pixel_m(raster)
        is_coarse = pixel_m > _MAX_ORTHOPHOTO_PIXEL_M
        is_color = raster.count in (3, 4) and (raster.dtypes[0] == "uint8" or not is_coarse)
        names = [path.stem, *filter(None, raster.descriptions)]
        has_band_name = bool(sort_bands(parsed_stem[1] for parsed_stem in map(parse_file_stem, names) if parsed_stem))
        # Multispectral drones also call their bands `NIR` or `red`, but only satellites number them.
        has_band_number = has_band_name and any(map(_BAND_NUMBER_PATTERN.search, names))
        is_satellite_scale = pixel_m >= _MIN_SCENE_PIXEL_M
        if not is_color and (has_band_number or (is_satellite_scale and (has_band_name or raster.count > 1))):
            return "scenes"
        return "image" if raster.count >= 3 else "band"

    return read_raster(str(path), classify_raster, MAX_RASTER_SIDE_PX)


def _estimate_pixel_m(raster: "DatasetReader") -> float:
    """Return the approximate pixel size in meters, or NaN without a georeference."""
    if not raster.crs or raster.transform.is_identity:
        return math.nan
    return float(max(raster.res)) * (METERS_PER_DEGREE if raster.crs.is_geographic else 1)
