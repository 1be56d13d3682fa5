"""A low-resolution mosaic of a survey's images, the background of its map."""

import io
import math
from collections.abc import Iterable

import cv2
import numpy as np
import shapely
from PIL import Image

from vbd.arrays import FloatArray
from vbd.drone.media.images import PREVIEW_PX
from vbd.geo.map_layers import ImageLayer

_MAX_PIXELS = 8_000_000
_MAX_SIDE_PX = 8000
_CLUSTER_MARGIN = 50.0
"""Images share a layer if their bounding boxes, padded by this many map units, are connected."""
_MIN_SHIFT_FRACTION = 0.1
"""An image is skipped if no corner has moved by more than this fraction of its width since the last drawn one."""


def build_preview_mosaic(corners: FloatArray, jpegs: Iterable[bytes]) -> list[ImageLayer]:
    """Warp `jpegs` to their (N, 4, 2) `corners` on the map, and return a layer per cluster of images.

    Each pixel comes from the image in which it is closest to the center. Empty JPEGs are skipped.
    """
    if not len(corners):
        return []
    padded_bounds = shapely.box(*(corners.min(axis=1) - _CLUSTER_MARGIN).T, *(corners.max(axis=1) + _CLUSTER_MARGIN).T)
    clusters = shapely.get_parts(shapely.union_all(padded_bounds))
    centers = shapely.points(corners.mean(axis=1))
    _, cluster_indices = shapely.STRtree(clusters).query_nearest(centers, all_matches=False)
    cluster_points = [
        corners[cluster_indices == cluster_index].reshape(-1, 2) for cluster_index in range(len(clusters))
    ]
    spans = np.array([np.ptp(points, axis=0) for points in cluster_points])
    min_pixel_size = np.median(np.linalg.norm(corners[:, 1] - corners[:, 0], axis=1)) / PREVIEW_PX
    pixel_size = float(max(np.sqrt(spans.prod(axis=1).sum() / _MAX_PIXELS), spans.max() / _MAX_SIDE_PX, min_pixel_size))
    mosaics = [
        _MosaicCanvas(points.min(axis=0), span, pixel_size) for points, span in zip(cluster_points, spans, strict=True)
    ]
    previous_quad = np.full((4, 2), np.inf)
    for quad, cluster_index, jpeg in zip(corners, cluster_indices, jpegs, strict=True):
        min_shift = _MIN_SHIFT_FRACTION * np.linalg.norm(quad[1] - quad[0])
        if jpeg and np.linalg.norm(quad - previous_quad, axis=1).max() > min_shift:
            mosaics[cluster_index].draw_image(quad, jpeg)
            previous_quad = quad
    return [mosaic.to_layer() for mosaic in mosaics]


class _MosaicCanvas:
    def __init__(self, origin: FloatArray, extent: FloatArray, pixel_size: float) -> None:
        width, height = (extent // pixel_size + 1).astype(int)
        self.origin = origin
        self.pixel_size = pixel_size
        self.canvas = np.zeros((height, width, 4), np.uint8)
        self.max_centrality = np.zeros((height, width), np.float32)

    def draw_image(self, corners: FloatArray, jpeg: bytes) -> None:
        quad = (corners - self.origin) / self.pixel_size
        image = Image.open(io.BytesIO(jpeg))
        image.thumbnail((max(round(math.dist(quad[0], quad[1])), 2), image.height))
        left, top = quad.min(axis=0).astype(int)
        right, bottom = quad.max(axis=0).astype(int) + 1
        canvas = self.canvas[top:bottom, left:right]
        max_centrality = self.max_centrality[top:bottom, left:right]
        image_corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * image.size
        # OpenCV puts pixel centers at integer coordinates.
        source, target = ((points - 0.5).astype(np.float32) for points in (image_corners, quad - (left, top)))
        homography = cv2.getPerspectiveTransform(source, target)
        x, y = (np.linspace(-1, 1, length, dtype=np.float32) for length in image.size)
        centrality = cv2.warpPerspective(2.01 - x**2 - y[:, None] ** 2, homography, max_centrality.shape[::-1])
        pixels = np.asarray(image.convert("RGBA"))
        warped = cv2.warpPerspective(pixels, homography, max_centrality.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
        np.copyto(canvas, warped, where=(centrality > max_centrality)[..., None])
        np.maximum(max_centrality, centrality, out=max_centrality)

    def to_layer(self) -> ImageLayer:
        buffer = io.BytesIO()
        Image.fromarray(self.canvas).save(buffer, "WEBP", quality=70, method=0)
        size = np.multiply(self.max_centrality.shape[::-1], self.pixel_size)
        return ImageLayer(buffer.getvalue(), *np.round([*self.origin, *size], 2).tolist())
