"""Matching of the sites that a scan published for its orthophotos to ground-truth points and polygons."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter
from typing import Any, Self

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.errors import ShapelyError
from shapely.geometry import shape
from shapely.geometry.base import BaseGeometry
from upath import UPath

from vbd.arrays import ArrayTable, BoolArray, FloatArray, IntArray
from vbd.drone.boxes import Boxes, RgbImage
from vbd.drone.evaluation.ground_truth import GroundTruthSites
from vbd.drone.evaluation.match_result import MatchResult
from vbd.drone.evaluation.site_matching import SITE_SIDE_M, EvaluationSites
from vbd.drone.media.frame_source import FrameReference
from vbd.drone.media.images import IMAGE_SUFFIXES
from vbd.drone.media.orthophoto import Orthophoto, open_orthophoto
from vbd.drone.media.orthophoto_reader import pad_window
from vbd.errors import InvalidFileError
from vbd.io.files import read_text
from vbd.io.paths import resolve_path

_SEAM_TOLERANCE_DEG = 1e-7
"""The outlines of two adjoining files are reprojected separately, and may leave a sliver between them."""
_PARSE_ERRORS = (ValueError, LookupError, TypeError, AttributeError, RecursionError, ShapelyError)


@dataclass(frozen=True)
class SiteTable(ArrayTable):
    """The geolocated rows of `sites.geojson`. `source` is the path of the input that shows each best."""

    lon_lat: FloatArray
    label: IntArray
    score: FloatArray
    source: NDArray[np.str_]

    @classmethod
    def from_rows(cls, rows: Iterable[Mapping[str, Any]], classes: Sequence[str]) -> Self:
        # Equal scores then rank the same, however the orthophoto is cut into files.
        rows = sorted((row for row in rows if row["lon"] is not None), key=itemgetter("lon", "lat"))
        return cls(
            np.array([(row["lon"], row["lat"]) for row in rows], float).reshape(-1, 2),
            np.array([classes.index(row["label"]) for row in rows], int),
            np.array([row["score"] for row in rows], float),
            np.array([row["source"] for row in rows], str),
        )


@dataclass(frozen=True)
class OrthophotoErrorSource:
    """An orthophoto file, possibly deleted since the scan. `area` is its valid area in longitude and latitude."""

    path: str
    area: BaseGeometry

    @cached_property
    def orthophoto(self) -> Orthophoto:
        path = resolve_path(self.path)
        if not path.exists():
            raise InvalidFileError(path, "does not exist")
        orthophoto = open_orthophoto(path)
        if not orthophoto.crs:
            raise InvalidFileError(path, "has lost its georeference since the scan")
        return orthophoto

    def compute_boxes(self, shapes: NDArray[np.object_]) -> FloatArray:
        """Return the pixel box of each polygon, or one around each point. NaN if the file cannot be opened."""
        try:
            pixel_shapes = shapely.transform(shapes, lambda xy: np.asarray(self.orthophoto.lonlat_to_pixels(xy), float))
        except InvalidFileError:
            return np.full((len(shapes), 4), np.nan)
        xyxy = shapely.bounds(pixel_shapes)
        radius_xy = SITE_SIDE_M / 2 / np.array(self.orthophoto.pixel_m)
        xyxy[shapely.area(shapes) == 0] += np.concatenate([-radius_xy, radius_xy])
        return xyxy

    def get_frame_reference(self, frame: int) -> FrameReference:
        return FrameReference(resolve_path(self.path), None, None)

    def read_crops(self, boxes: Boxes) -> Iterator[tuple[int, RgbImage, FloatArray]]:
        return read_orthophoto_crops(self.orthophoto, boxes)


def read_orthophoto_crops(orthophoto: Orthophoto, boxes: Boxes) -> Iterator[tuple[int, RgbImage, FloatArray]]:
    """Yield the index of each box, a window around it, and the box in that window."""
    reader = orthophoto.with_white_level().open_reader()
    for index, xyxy in enumerate(boxes.xyxy):
        left, top, right, bottom = xyxy.astype(int).tolist()
        window = pad_window((left, top, right, bottom), np.full(2, 4 * boxes.sizes_wh[index].max()), reader.size_wh)
        yield index, reader.read_unmasked(window, np.ones(2))[0], xyxy - np.tile(window[:2], 2)


def read_orthophoto_coverage(scan_directory: UPath) -> dict[str, BaseGeometry]:
    """Return the valid area of each georeferenced orthophoto file of a scan, by path."""
    path = scan_directory / "coverage.geojson"
    try:
        features = json.loads(read_text(path))["features"]
        areas = {feature["properties"]["source"]: shape(feature["geometry"]) for feature in features}
        return {source: area for source, area in areas.items() if source.lower().endswith(tuple(IMAGE_SUFFIXES))}
    except _PARSE_ERRORS as error:
        raise InvalidFileError(path, "is not as the scan wrote it; run the scan again") from error


def read_site_table(scan_directory: UPath, classes: Sequence[str]) -> SiteTable:
    """Read the geolocated sites of a scan.

    Raises `InvalidFileError` if sites were added, removed or relabeled, since they are then not the model's output.
    """
    path = scan_directory / "sites.geojson"
    try:
        rows = [feature["properties"] for feature in json.loads(read_text(path))["features"]]
        counts = json.loads(read_text(scan_directory / "summary.json"))["metrics"]["site"]
        if Counter(row["label"] for row in rows) != Counter({name: counts[name]["count"] for name in classes}):
            raise ValueError("the counts differ from those in summary.json")
        return SiteTable.from_rows(rows, classes)
    except _PARSE_ERRORS as error:
        raise InvalidFileError(
            path, "is not as the scan wrote it; run the scan again, which keeps your copy"
        ) from error


def match_orthophoto_sites(
    sites: SiteTable, ground_truth_sites: GroundTruthSites, sources: Sequence[OrthophotoErrorSource]
) -> MatchResult:
    """Match the sites of the classes in `ground_truth_sites`, and keep the results within the area of `sources`.

    A site that matches an object centered outside that area is neither a true nor a false positive.
    """
    tree = shapely.STRtree([source.area for source in sources])
    ground_truth_sites = ground_truth_sites[ground_truth_sites.label >= 0]
    sites = sites[np.isin(sites.label, ground_truth_sites.label)]
    points = np.asarray(shapely.points(sites.lon_lat))
    predictions, is_covered = _locate_sites(sites.lon_lat, points, sites.label, sources, tree)
    ground_truth, is_ground_truth_covered = _locate_sites(
        ground_truth_sites.lon_lat, ground_truth_sites.geometry, ground_truth_sites.label, sources, tree
    )
    predictions = replace(predictions, boxes=replace(predictions.boxes, score=sites.score))
    ground_truth = replace(
        ground_truth, boxes=replace(ground_truth.boxes, score=shapely.area(ground_truth_sites.geometry))
    )
    is_from_orthophoto = np.isin(sites.source, [source.path for source in sources])
    return predictions.match_ground_truth(ground_truth).select_subset(
        is_covered | is_from_orthophoto, is_ground_truth_covered
    )


def _locate_sites(
    lon_lat: FloatArray,
    shapes: NDArray[np.object_],
    label: IntArray,
    sources: Sequence[OrthophotoErrorSource],
    tree: shapely.STRtree,
) -> tuple[EvaluationSites, BoolArray]:
    """Return the sites, each boxed in its nearest source, and whether each is within the area of that source."""
    points = np.asarray(shapely.points(lon_lat))
    (_, source_indices), distances = tree.query_nearest(points, return_distance=True, all_matches=False)
    xyxy = np.zeros((len(points), 4))
    for index in np.unique(source_indices).tolist():
        xyxy[source_indices == index] = sources[index].compute_boxes(shapes[source_indices == index])
    sites = EvaluationSites(Boxes.from_xyxy(xyxy, label), lon_lat, source_indices, shapes)
    return sites, distances < _SEAM_TOLERANCE_DEG
