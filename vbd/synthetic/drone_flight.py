"""A simulated drone flight over a synthetic scene: video, DJI subtitles and CVAT labels."""

import io
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

import av
import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from pyproj import Proj
from shapely.geometry import mapping

from vbd.drone.annotations.cvat_export import build_video_xml
from vbd.drone.annotations.structures import BoxAnnotation
from vbd.drone.boxes import ComplexPoints, RgbImage
from vbd.io.tables import to_geojson
from vbd.synthetic.drone_scene import M_PER_PX, WIDTH_M, SceneObject, SyntheticScene

FPS = 12
SIZE_WH = (640, 360)
HEIGHT_M = 30.0
LOCAL_PROJECTION = Proj(proj="aeqd", lon_0=-47.06, lat_0=-22.9, ellps="WGS84")
"""Georeferences the synthetic scene at an arbitrary location, in Campinas, Brazil."""
_FOCAL_MM = 24.0
_FOCAL_PX = _FOCAL_MM / 36 * SIZE_WH[0]
_STEP_M = 0.5


@dataclass(frozen=True)
class Route:
    """The drone's position per frame, as east + i·north in meters, and its yaw in degrees."""

    positions_m: ComplexPoints
    yaws_deg: list[float]

    def get_pixel_transform(self, frame: int, height_m: float) -> tuple[complex, complex]:
        """Return `(scale, offset)`: a position p at `height_m` projects to the pixel `conj(scale * p + offset)`."""
        scale = np.exp(1j * np.radians(self.yaws_deg[frame])) * _FOCAL_PX / (HEIGHT_M - height_m)
        return scale, complex(*SIZE_WH).conjugate() / 2 - scale * self.positions_m[frame]


def plan_survey_route(scene: SyntheticScene) -> Route:
    """Return a U-shaped route: north along one side of the scene and back along the other, turning in place.

    The two passes overlap in the middle of the scene.
    """
    north_m = (scene.length_m + 6) * 1j
    waypoints = [
        (22 - 6j, 0),
        (22 + north_m, 0),
        (22 + north_m, 90),
        (42 + north_m, 90),
        (42 + north_m, 180),
        (42 - 6j, 180),
    ]
    legs = [
        np.linspace(start, stop, round(abs(stop[0] - start[0]) / _STEP_M) or FPS, endpoint=False)
        for start, stop in pairwise(waypoints)
    ]
    positions_m, yaws_deg = np.concatenate(legs).T
    return Route(positions_m + 0.2 * np.sin(np.arange(len(yaws_deg)) / 9), yaws_deg.real.tolist())


def build_flight_files(name: str, scene: SyntheticScene, route: Route, east_m: float = 0) -> dict[str, bytes]:
    """Return the video, log and labels by file name. The log is offset by `east_m` in `LOCAL_PROJECTION`."""
    return {
        f"{name}.mp4": _encode_video(scene, route),
        f"{name}.srt": _format_subtitles(route, east_m).encode(),
        f"{name}.xml": build_video_xml(
            f"{name}.mp4", SIZE_WH, len(route.yaws_deg), ["tire", "watertank"], _build_tracks(scene, route)
        ),
    }


def build_blocks_geojson(scene: SyntheticScene) -> bytes:
    """Return two zones: the southern and the northern part of the scene."""
    blocks = {
        "South block": shapely.box(0, 0, WIDTH_M, scene.length_m * 0.4),
        "North block": shapely.box(0, scene.length_m * 0.4, WIDTH_M, scene.length_m),
    }
    return to_geojson(
        [(mapping(shapely.transform(block, _local_to_lonlat)), {"name": name}) for name, block in blocks.items()]
    )


def iter_ground_truth_boxes(scene: SyntheticScene, route: Route) -> Iterator[BoxAnnotation]:
    """Yield a box for each object whose center is in view, in frame order. Track IDs index `scene.objects`."""
    for frame in range(len(route.yaws_deg)):
        for track_id, scene_object in enumerate(scene.objects):
            if xyxy := _project_box(scene_object, route, frame):
                yield BoxAnnotation(scene_object.label, xyxy, frame, track_id, (scene_object.is_open, None))


def render_frame(scene: SyntheticScene, route: Route, frame: int) -> RgbImage:
    """Render the nadir view of `frame` by warping the surfaces, from the lowest to the highest."""
    image = np.zeros((SIZE_WH[1], SIZE_WH[0], 3), np.uint8)
    for surface in scene.surfaces:
        scale, offset = route.get_pixel_transform(frame, surface.height_m)
        step = (scale * M_PER_PX).conjugate()
        origin = (scale * surface.corner_m + offset).conjugate() + (step - 1) * (0.5 + 0.5j)
        if surface.height_m == 0 or abs(origin - complex(*SIZE_WH) / 2) < SIZE_WH[0]:
            matrix = np.array([[step.real, -step.imag, origin.real], [step.imag, step.real, origin.imag]])
            cv2.warpAffine(surface.pixels, matrix, SIZE_WH, image, borderMode=cv2.BORDER_TRANSPARENT)
    return image


def _encode_video(scene: SyntheticScene, route: Route) -> bytes:
    buffer = io.BytesIO()
    with av.open(buffer, "w", format="mp4") as container:
        options = {"preset": "veryfast", "crf": "20", "g": str(FPS), "bf": "0", "sc_threshold": "0"}
        stream = container.add_stream("h264", FPS, options=options)
        stream.codec_context.width, stream.codec_context.height = SIZE_WH
        for frame in range(len(route.yaws_deg)):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(render_frame(scene, route, frame), "rgb24")))
        container.mux(stream.encode())
    return buffer.getvalue()


def _format_subtitles(route: Route, east_m: float) -> str:
    def format_timestamp(frame: int) -> str:
        return (datetime.min + timedelta(seconds=frame / FPS)).strftime("%H:%M:%S,%f")[:-3]

    frames = np.arange(len(route.yaws_deg))
    gps_positions_m = route.positions_m + east_m + 0.5 * np.exp(1j * frames / 150)
    lons, lats = LOCAL_PROJECTION(gps_positions_m.real, gps_positions_m.imag, inverse=True)
    return "".join(
        f"{frame + 1}\n{format_timestamp(frame)} --> {format_timestamp(frame + 1)}\n"
        f"[focal_len: {_FOCAL_MM:.2f}] [latitude: {lat:.6f}] [longitude: {lon:.6f}] "
        f"[rel_alt: {HEIGHT_M:.3f}] [gb_yaw: {yaw:.1f} gb_pitch: -90.0]\n\n"
        for frame, lon, lat, yaw in zip(frames.tolist(), lons, lats, route.yaws_deg, strict=True)
    )


def _build_tracks(scene: SyntheticScene, route: Route) -> list[list[BoxAnnotation]]:
    tracks = defaultdict(list)
    for box in iter_ground_truth_boxes(scene, route):
        tracks[box.track_id].append(box)
    return list(tracks.values())


def _project_box(scene_object: SceneObject, route: Route, frame: int) -> tuple[float, float, float, float] | None:
    scale, offset = route.get_pixel_transform(frame, scene_object.height_m)
    center = (scale * scene_object.position_m + offset).conjugate()
    radius = abs(scale) * scene_object.radius_m
    x = center.real
    y = center.imag
    width, height = SIZE_WH
    if 0 <= x <= width and 0 <= y <= height:
        return max(x - radius, 0), max(y - radius, 0), min(x + radius, width), min(y + radius, height)
    return None


def _local_to_lonlat(xy: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.column_stack(LOCAL_PROJECTION(xy[:, 0], xy[:, 1], inverse=True))
