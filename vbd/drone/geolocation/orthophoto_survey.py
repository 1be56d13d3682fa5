"""Detection on the tiles of an orthophoto, and the merging of their results into one survey per file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import ClassVar

import cv2
import numpy as np
import shapely
from affine import Affine
from rasterio.features import shapes
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from shapely.geometry import shape
from shapely.geometry.base import BaseGeometry

from vbd.arrays import BoolArray, FloatArray, IntArray
from vbd.drone.boxes import Boxes, RgbImage, suppress_nested_boxes
from vbd.drone.camera.footage import Footage
from vbd.drone.detection.model_card import EvaluationLevel, LinkerName
from vbd.drone.detection.resolution import WorkingResolution
from vbd.drone.geolocation.survey import ASSUMED_SCALE_NOTE, GeolocatedTube, GeoPosition, Survey
from vbd.drone.media.images import encode_preview, get_image_size, resample_image
from vbd.drone.media.nodata import inpaint_nodata
from vbd.drone.media.orthophoto import Orthophoto
from vbd.drone.media.orthophoto_reader import OrthophotoFile, PixelWindow, pad_window
from vbd.drone.media.photos import ImageSequence
from vbd.drone.media.site_photos import SitePhotos, encode_site_photos
from vbd.drone.odometry.frame_processing import DetectFunction, SampledFrames
from vbd.drone.tracking.tubes import Tube, get_class_thresholds
from vbd.geo.geodesy import DEGREES_PER_M, split_at_antimeridian, unwrap_longitudes

_BORDER_TOLERANCE_PX = 8
"""Two tiles may disagree on which of them contains a box center, so both report the boxes near their border."""
_OUTLINE_CELLS_PER_SIDE = 128
_NODATA_GRAY = 236
_TRUNCATED_OBJECT_MARGIN_M = 0.9
_EDGE_MARGIN_M = 3
"""An object this close to the edge of the imagery may be cut, and so missed."""
_MIN_VALID_FRACTION = 0.75
"""The fraction of the pixels in a detection's box that must be valid."""
_INDEPENDENT_ERROR_M = 0.4
"""Mostly the relief displacement of a roof, which differs between two orthophotos."""


@dataclass(frozen=True)
class TileResult:
    """The detections of one tile. `boxes` and `valid_area` are in the orthophoto's pixels."""

    boxes: Boxes
    thumbnails: list[SitePhotos]
    preview: bytes
    valid_area: BaseGeometry


@dataclass(frozen=True)
class TileProcessor:
    """Runs one model on the tiles of an orthophoto. Padding by `margin_px` model pixels avoids truncating objects."""

    orthophoto: Orthophoto
    scale_factor: float
    margin_px: int

    def pad_tile(self, tile: PixelWindow) -> PixelWindow:
        margin_xy = self.margin_px / self.scale_factor / self.orthophoto.pixel_aspect_scale
        return pad_window(tile, margin_xy, self.orthophoto.size_wh)

    def process_tile(
        self, tile: PixelWindow, image_and_mask: tuple[RgbImage, BoolArray] | None, detect: DetectFunction
    ) -> TileResult:
        """Detect the objects centered in `tile`. `image_and_mask` covers the padded tile, or is None without data."""
        if image_and_mask is None:
            return TileResult(Boxes.from_xyxy(), [], b"", shapely.Polygon())
        image, valid_mask = image_and_mask
        image_wh = get_image_size(image)
        padded_tile = np.array(self.pad_tile(tile))
        origin = np.tile(padded_tile[:2], 2)
        padded_wh = padded_tile[2:] - padded_tile[:2]

        scale_factor = self.scale_factor * self.orthophoto.pixel_aspect_scale[0] * padded_wh[0] / image.shape[1]
        working_image = resample_image(image, scale_factor)
        working_wh = get_image_size(working_image)
        working_mask = cv2.resize(valid_mask.astype(np.uint8), working_wh, interpolation=cv2.INTER_NEAREST_EXACT) > 0
        detections = detect(inpaint_nodata(working_image, working_mask)).resize(working_wh, image_wh)
        detections = detections[_measure_valid_fractions(valid_mask, detections.xyxy) >= _MIN_VALID_FRACTION]

        # The core is the unpadded tile, in the pixels of `image`.
        core_xyxy = (tile - origin) * np.tile(np.divide(image_wh, padded_wh), 2)
        tolerance_px = _BORDER_TOLERANCE_PX * image.shape[1] / working_image.shape[1]
        centers_xy = detections.centers_xy
        is_in_core = (core_xyxy[:2] - tolerance_px <= centers_xy) & (centers_xy <= core_xyxy[2:] + tolerance_px)
        detections = detections[is_in_core.all(axis=1)]
        boxes = detections.resize(image_wh, padded_wh.tolist())
        boxes = replace(boxes, xyxy=boxes.xyxy + origin)

        left, top, right, bottom = core_xyxy.round().astype(int)
        core_image = image[top:bottom, left:right]
        core_mask = valid_mask[top:bottom, left:right]
        if not core_mask.all():
            core_image = np.where(core_mask[..., None], core_image, np.uint8(_NODATA_GRAY))
        thumbnails = [encode_site_photos(image, working_image, box) for box in detections.xyxy]
        return TileResult(boxes, thumbnails, encode_preview(core_image), _polygonize_mask(core_mask, tile))


@dataclass(frozen=True, eq=False)
class OrthophotoSurvey(Survey):
    """One file of an orthophoto, as a single view. All geometry is in the file's pixels.

    `valid_area` is where the file has data, and `neighbor_valid_area` where the mosaic's other files around it do.
    `tiles` are the xyxy windows that have a preview.
    """

    min_view_count: ClassVar[int] = 1
    orthophoto: Orthophoto
    valid_area: BaseGeometry
    neighbor_valid_area: BaseGeometry
    tiles: FloatArray

    @property
    def threshold_level(self) -> EvaluationLevel:
        return "frame"

    def read_date(self) -> date | None:
        """Return None: an orthophoto's tags hold the date on which it was processed."""
        return None

    def count_conditions(self, resolution: WorkingResolution) -> Iterator[tuple[str, int]]:
        yield "has no georeference, so its sites have only x and y, in pixels", int(not self.orthophoto.crs)
        yield ASSUMED_SCALE_NOTE, int(not resolution.gsd_m)

    def build_tubes(self, tau: FloatArray | float, mu: FloatArray | float, linker: LinkerName) -> list[GeolocatedTube]:
        return self._geolocate_detections(self.boxes.score >= get_class_thresholds(tau, self.boxes.label))

    def build_low_confidence_tubes(
        self, assigned_tubes: Sequence[GeolocatedTube], min_score: FloatArray, linker: LinkerName
    ) -> list[GeolocatedTube]:
        return self._geolocate_detections(
            ~self.get_assigned_mask(assigned_tubes) & (self.boxes.score >= min_score[self.boxes.label])
        )

    def get_pixel_corners(self) -> FloatArray:
        """Return the (tiles, 4, 2) corners in pixels, clockwise from the top left."""
        return self.tiles[:, [[0, 1], [2, 1], [2, 3], [0, 3]]].astype(float)

    def compute_footprint_corners(self) -> FloatArray:
        """Return the (tiles, 4, 2) corners in longitude and latitude."""
        return self.orthophoto.pixels_to_lonlat(self.get_pixel_corners())

    def compute_coverage(self) -> BaseGeometry:
        return self._to_lon_lat(self.valid_area)

    def compute_reliable_footprints(self, max_gsd_m: float = np.inf) -> list[BaseGeometry]:
        if max(self.orthophoto.pixel_m) > max_gsd_m:
            return []
        mosaic_coverage = self._to_lon_lat(self.valid_area | self.neighbor_valid_area)
        return [mosaic_coverage.buffer(-_EDGE_MARGIN_M * DEGREES_PER_M) & self.compute_coverage()]

    def can_observe(self, position: GeoPosition | None) -> bool:
        """Return whether this file may show part of an object at `position`.

        Detections across a seam within a mosaic are distinct objects. Only an edge between mosaics can split one.
        """
        return position is not None and bool(shapely.contains_xy(self._buffered_coverage, position.lon, position.lat))

    @cached_property
    def _buffered_coverage(self) -> BaseGeometry:
        buffered = self.compute_coverage().buffer(_TRUNCATED_OBJECT_MARGIN_M * DEGREES_PER_M)
        return buffered - self._to_lon_lat(self.neighbor_valid_area)

    def _to_lon_lat(self, area: BaseGeometry) -> BaseGeometry:
        if not self.orthophoto.crs:
            return shapely.Polygon()
        corner_lon = self.orthophoto.pixels_to_lonlat(np.zeros(2))[0]
        unwrapped = shapely.transform(
            area, lambda xy: np.asarray(unwrap_longitudes(self.orthophoto.pixels_to_lonlat(xy), corner_lon), np.float64)
        )
        return split_at_antimeridian(shapely.make_valid(unwrapped))

    def _geolocate_detections(self, keep_mask: BoolArray) -> list[GeolocatedTube]:
        lon_lat = self.orthophoto.pixels_to_lonlat(self.boxes.centers_xy[keep_mask])
        geolocated_tubes = []
        for index, (lon, lat) in zip(np.flatnonzero(keep_mask).tolist(), lon_lat.tolist(), strict=True):
            tube = Tube(np.array([index]), int(self.boxes.label[index]), float(self.boxes.score[index]), 1)
            position = GeoPosition(lon, lat, _INDEPENDENT_ERROR_M, 0) if self.orthophoto.crs else None
            geolocated_tubes.append(GeolocatedTube(self, tube, index, position))
        return geolocated_tubes


def build_file_surveys(
    mosaic: Orthophoto, boxes: Boxes, valid_area: BaseGeometry, tiles: IntArray
) -> list[tuple[OrthophotoSurvey, IntArray, IntArray]]:
    """Return a survey per file of `mosaic`, each with its indices into `boxes` and into `tiles`.

    So a site's `source`, `x` and `y` name a file that exists. Ground that several files cover belongs to the first.
    """
    footprints = np.asarray(shapely.box(*np.transpose([file.window for file in mosaic.files])))
    tree = shapely.STRtree(footprints)
    box_owners = _find_first_nearest(tree, boxes.centers_xy)
    tile_owners = _find_first_nearest(tree, (tiles[:, :2] + tiles[:, 2:]) / 2)
    margin_px = 4 * _EDGE_MARGIN_M / min(mosaic.pixel_m) if mosaic.crs else 0
    results: list[tuple[OrthophotoSurvey, IntArray, IntArray]] = []
    for index, (file, footprint) in enumerate(zip(mosaic.files, footprints, strict=True)):
        earlier_footprints = footprints[[neighbor for neighbor in tree.query(footprint) if neighbor < index]]
        exclusive_area = footprint - shapely.union_all(earlier_footprints)
        nearby_valid_area = valid_area & footprint.buffer(margin_px, join_style="mitre")
        box_indices = np.flatnonzero(box_owners == index)
        tile_indices = np.flatnonzero(tile_owners == index)
        orthophoto = mosaic.get_file_orthophoto(file)
        survey = OrthophotoSurvey(
            Footage(ImageSequence.from_paths(file.path, [file.path], file.size_wh), gsd_m=max(orthophoto.pixel_m)),
            SampledFrames.from_transforms([0], [1], [None]),
            replace(boxes[box_indices], xyxy=_to_file_xyxy(file, boxes.xyxy[box_indices])),
            orthophoto,
            _to_file_area(file, nearby_valid_area & exclusive_area),
            _to_file_area(file, nearby_valid_area - exclusive_area),
            _to_file_xyxy(file, tiles[tile_indices]),
        )
        results.append((survey, box_indices, tile_indices))
    return results


def deduplicate_boxes(boxes: Boxes) -> IntArray:
    """Return the indices that remain when an object that two tiles report counts once, from the top of the image down.

    Suppression runs separately in each connected component of intersecting boxes.
    """
    order = np.lexsort([boxes.score, boxes.label, *boxes.xyxy.T[[2, 3, 0, 1]]])
    # The `frame` column carries each box's index through the suppression.
    sorted_boxes = replace(boxes[order], frame=np.arange(len(order)))
    polygons = np.asarray(shapely.box(*sorted_boxes.xyxy.T))
    pairs = shapely.STRtree(polygons).query(polygons)
    adjacency = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(len(order),) * 2)
    _, component_ids = connected_components(adjacency)
    components = np.split(np.argsort(component_ids, kind="stable"), np.cumsum(np.bincount(component_ids))[:-1])
    keep_indices = [
        suppress_nested_boxes(sorted_boxes[indices]).frame if len(indices) > 1 else indices for indices in components
    ]
    return order[np.sort(np.concatenate(keep_indices))]


def _find_first_nearest(tree: shapely.STRtree, xy: FloatArray) -> IntArray:
    """Return, per point, the lowest index among the nearest geometries of `tree`."""
    point_indices, tree_indices = tree.query_nearest(np.asarray(shapely.points(xy)))
    first_indices = np.full(len(xy), len(tree.geometries))
    np.minimum.at(first_indices, point_indices, tree_indices)
    return first_indices


def _to_file_xyxy(file: OrthophotoFile, xyxy: FloatArray | IntArray) -> FloatArray:
    return file.to_file_pixels(xyxy.astype(float).reshape(-1, 2, 2)).reshape(-1, 4)


def _to_file_area(file: OrthophotoFile, area: BaseGeometry) -> BaseGeometry:
    """Drop the lines where two shapes only touch, and convert the rest to the pixels of `file`."""
    polygons = shapely.union_all([part for part in shapely.get_parts(area) if part.area] or [shapely.Polygon()])
    return shapely.transform(polygons, lambda xy: np.asarray(file.to_file_pixels(xy), np.float64))


def _measure_valid_fractions(valid_mask: BoolArray, xyxy: FloatArray) -> FloatArray:
    corners = np.hstack([np.floor(xyxy[:, :2]), np.ceil(xyxy[:, 2:])]).clip(0).astype(int)
    patches = (valid_mask[top:bottom, left:right] for left, top, right, bottom in corners)
    return np.array([patch.sum() / max(patch.size, 1) for patch in patches])


def _polygonize_mask(valid_mask: BoolArray, tile: PixelWindow) -> BaseGeometry:
    """Return the valid area of `tile` in the orthophoto's pixels, traced on a subsampled mask."""
    step = max(max(valid_mask.shape) // _OUTLINE_CELLS_PER_SIDE, 1)
    cells = np.ascontiguousarray(valid_mask[step // 2 :: step, step // 2 :: step], np.uint8)
    if cells.all():
        return shapely.box(*tile)
    left, top, right, bottom = tile
    to_pixels = Affine((right - left) / cells.shape[1], 0, left, 0, (bottom - top) / cells.shape[0], top)
    parts = [shape(part) for part, _ in shapes(cells, cells > 0, transform=to_pixels)]
    return shapely.set_precision(shapely.union_all(parts), 1)
