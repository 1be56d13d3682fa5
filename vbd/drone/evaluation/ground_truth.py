"""The ground truth at each level: boxes in frames, tubes through time, and sites on the ground."""

from dataclasses import dataclass, replace

import numpy as np
import shapely
from numpy.typing import NDArray
from pyproj.exceptions import ProjError
from scipy.interpolate import make_interp_spline
from shapely.errors import ShapelyError
from upath import UPath

from vbd.arrays import ArrayTable, BoolArray, FloatArray, IntArray
from vbd.drone.annotations.structures import normalize_class_name
from vbd.drone.boxes import Boxes, compute_areas
from vbd.drone.evaluation.metrics import TubeBoxes
from vbd.drone.geolocation.survey import GeolocatedTube, Survey
from vbd.drone.tracking.tubes import Tube
from vbd.errors import InvalidFileError
from vbd.geo.crs import LONLAT_CRS, get_transformer
from vbd.geo.polygon_files import PolygonLayer, read_polygon_layer
from vbd.io.tables import normalize_column_name

_CLASS_FIELDS = ("label", "class")
_MIN_FULL_AREA_FRACTION = 0.8
"""A box with less than this fraction of its tube's median area is assumed to be truncated."""


@dataclass(frozen=True)
class GroundTruth:
    """The labels of one video. `boxes` are in frame order, each with a track ID or -1.

    They are exhaustive for `labeled_frames` and the classes of `labeled_class_mask`.
    """

    boxes: Boxes
    track_ids: IntArray
    labeled_frames: IntArray
    labeled_class_mask: BoolArray

    @property
    def has_tracks(self) -> bool:
        return bool(len(self.labeled_frames) and (self.track_ids >= 0).all())

    @property
    def frame_step(self) -> int:
        return int(np.diff(self.labeled_frames).min()) if len(self.labeled_frames) > 1 else 1

    def select_frames(self, frames: IntArray) -> "GroundTruth":
        keep_mask = np.isin(self.boxes.frame, frames)
        labeled_frames = np.intersect1d(self.labeled_frames, frames)
        return GroundTruth(self.boxes[keep_mask], self.track_ids[keep_mask], labeled_frames, self.labeled_class_mask)

    def get_covered_frame_mask(self, frames: IntArray) -> BoolArray:
        """Return whether each frame is labeled, or lies between two labeled frames that are `frame_step` apart."""
        previous_indices = (np.searchsorted(self.labeled_frames, frames, side="right") - 1).clip(0)
        next_indices = np.searchsorted(self.labeled_frames, frames).clip(max=len(self.labeled_frames) - 1)
        start = self.labeled_frames[previous_indices]
        stop = self.labeled_frames[next_indices]
        return np.asarray((start <= frames) & (frames <= stop) & (stop - start <= self.frame_step))

    def get_visible_intervals(self) -> list[IntArray]:
        """Return the box indices of each tube. A track that leaves the frame and returns is two tubes of one object."""
        order = np.lexsort((self.boxes.frame, self.track_ids))
        is_boundary = (np.diff(self.track_ids[order]) != 0) | (np.diff(self.boxes.frame[order]) > self.frame_step)
        return np.split(order, np.flatnonzero(is_boundary) + 1) if len(order) else []

    def select_representative_row(self, indices: IntArray) -> int:
        """Return the index of the middle one of a tube's untruncated boxes."""
        areas = compute_areas(self.boxes.xyxy[indices])
        full_indices = indices[areas >= _MIN_FULL_AREA_FRACTION * np.median(areas)]
        return int(full_indices[len(full_indices) // 2])

    def interpolate_tube_boxes(self, frames: IntArray, size_wh: tuple[int, int]) -> TubeBoxes:
        """Return the boxes of the tubes on the covered `frames`, interpolated linearly between labeled frames."""
        parts = [TubeBoxes(np.zeros((0, 4)), frames[:0], frames[:0])]
        frame_step = self.frame_step
        for tube_index, indices in enumerate(self.get_visible_intervals()):
            box_frames = self.boxes.frame[indices]
            xyxy = self.boxes.xyxy[indices].astype(float)
            # The object entered and left the frame at some time within a step of its first and last boxes.
            margin = frame_step if len(indices) > 1 else 1
            start, stop = np.searchsorted(frames, [box_frames[0] - margin + 1, box_frames[-1] + margin])
            tube_frames = frames[start:stop]
            if margin > 1:
                xyxy = make_interp_spline(box_frames, xyxy, k=1)(tube_frames)
            else:
                xyxy = xyxy[np.searchsorted(box_frames, tube_frames)]
            parts.append(TubeBoxes(xyxy.clip(0, size_wh * 2), tube_frames, np.full(len(tube_frames), tube_index)))
        return TubeBoxes.concatenate(parts)

    def geolocate_tracks(self, survey: Survey) -> list[GeolocatedTube]:
        """Geolocate each track as a scan would. The indices of the resulting tubes refer to `self.boxes`."""
        order = np.argsort(self.track_ids, kind="stable")
        tracks = np.split(order, np.flatnonzero(np.diff(self.track_ids[order])) + 1) if len(order) else []
        frames = np.intersect1d(survey.sampled_frames.frame, self.labeled_frames)
        is_sampled = np.isin(self.boxes.frame, frames)
        # A track between the sampled frames is still a site to find, so add its first, middle and last frames.
        extra_indices = [track[[0, len(track) // 2, -1]] for track in tracks if is_sampled[track].sum() < 2]
        frames = np.union1d(frames, self.boxes.frame[np.concatenate([order[:0], *extra_indices])])
        is_sampled = np.isin(self.boxes.frame, frames)
        labeled_survey = replace(survey.interpolate_frames(frames), boxes=self.boxes)
        tubes = [Tube(track[is_sampled[track]], int(self.boxes.label[track[0]]), 1.0, len(track)) for track in tracks]
        return list(map(labeled_survey.geolocate_tube, tubes))


@dataclass(frozen=True)
class GroundTruthSites(ArrayTable):
    """Sites that were surveyed on the ground. `geometry` is a point or a polygon, and `lon_lat` its centroid."""

    lon_lat: FloatArray
    label: IntArray
    geometry: NDArray[np.object_]


def read_ground_truth_sites(path: UPath, classes: list[str]) -> GroundTruthSites:
    """Read a vector layer of points and polygons, in any CRS. Each part of a multipart feature is a site.

    A model of several classes needs a `label` or `class` field. The label of any other class is -1.
    Raises `InvalidFileError` if the layer is invalid, or has no site of any of `classes`.
    """
    try:
        layer = read_polygon_layer(path, use_points=True)
        shapes, feature_indices = _split_into_sites(layer)
    except (ValueError, ProjError, ShapelyError) as error:
        raise InvalidFileError(path, str(error)) from error
    keys = [normalize_class_name(name) for name in classes]
    names = _get_class_names(layer)
    if len(classes) > 1 and not all(names):
        raise InvalidFileError(
            path,
            f"has a feature without a `label` (number {names.index('') + 1}); give each one of {', '.join(classes)}",
        )
    site_keys = [normalize_class_name(names[index] or classes[0]) for index in feature_indices]
    label = np.array([keys.index(key) if key in keys else -1 for key in site_keys], int)
    if not (label >= 0).any():
        raise InvalidFileError(
            path, f"has no point or polygon whose `label` is one of the model's classes ({', '.join(classes)})"
        )
    return GroundTruthSites(shapely.get_coordinates(shapely.centroid(shapes)), label, shapes)


def _split_into_sites(layer: PolygonLayer) -> tuple[NDArray[np.object_], IntArray]:
    """Return each point and polygon in longitude and latitude, and the index of its feature. Raises `ValueError`."""
    if not layer.crs:
        raise ValueError("does not state its CRS; a shapefile needs its .prj")
    for feature_number, shape in enumerate(layer.shapes, 1):
        if shape is None or shape.is_empty:
            raise ValueError(f"feature {feature_number} has a missing or damaged geometry; correct or remove it")
        if shape.geom_type.removeprefix("Multi") not in ("Point", "Polygon"):
            raise ValueError(f"feature {feature_number} is a {shape.geom_type}; true sites must be points or polygons")
    parts, feature_indices = shapely.get_parts(np.array(layer.shapes, object), return_index=True)
    lon_lat = np.column_stack(get_transformer(layer.crs, LONLAT_CRS).transform(*shapely.get_coordinates(parts).T))
    if not (abs(lon_lat) <= [180, 90]).all():
        raise ValueError("has coordinates that do not fit its CRS; export it in WGS 84 (EPSG:4326)")
    is_present = ~shapely.is_empty(parts)
    return shapely.make_valid(shapely.set_coordinates(parts, lon_lat))[is_present], feature_indices[is_present]


def _get_class_names(layer: PolygonLayer) -> list[str]:
    """Return the first value of each feature among its class fields, or an empty string."""
    columns = [
        values.tolist()
        for key in _CLASS_FIELDS
        for field, values in layer.columns.items()
        if normalize_column_name(field) == key
    ]
    rows = ([column[index] for column in columns] for index in range(len(layer.shapes)))
    return [next((str(value).strip() for value in row if value is not None), "") for row in rows]
