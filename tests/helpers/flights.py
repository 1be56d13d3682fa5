"""Simulated flights with exact geometry and no pixels, from a 3D pinhole camera that is independent of vbd's."""

import numpy as np
from pyproj import Proj
from upath import UPath

from vbd.drone.boxes import Boxes
from vbd.drone.camera.footage import Footage
from vbd.drone.evaluation.ground_truth import GroundTruth
from vbd.drone.geolocation.site_clustering import cluster_sites
from vbd.drone.geolocation.survey import Survey
from vbd.drone.media.video import Video
from vbd.drone.odometry.frame_processing import SampledFrames
from vbd.drone.telemetry.flight_log import Telemetry

LOCAL_PROJECTION = Proj(proj="aeqd", lon_0=12.5, lat_0=41.9, ellps="WGS84")
SIZE_WH = (3840, 2160)
FOCAL_PX = 2560.0


def build_leg(start, stop, yaw_deg, frame_count=None):
    """Return poses as (east + i·north, yaw in degrees), one second apart. The default speed is 8 m/s."""
    frame_count = frame_count or round(abs(stop - start) / 8) + 1
    return [(position, yaw_deg) for position in np.linspace(start, stop, frame_count)]


def build_round_trip(length_m=160):
    """Return the poses of a pass to the north, and of a return pass 24 m to its east."""
    turning_point = length_m * 1j
    return [
        *build_leg(0, turning_point, 0),
        (turning_point, 45),
        *build_leg(turning_point, turning_point + 24, 90),
        (turning_point + 24, 135),
        *build_leg(turning_point + 24, 24, 180),
    ]


def simulate_survey(poses, objects, *, height_m=40.0, pitch_deg=-90.0, seed=0, miss_rate=0.0, gps_offset=0j, log=None):
    """Return the survey of a flight over `objects`, which are (east + i·north, height) and 1.2 m wide.

    `log` maps a telemetry column to a function that alters its true values.
    """
    rng = np.random.default_rng(seed)
    positions = np.array([position for position, _ in poses], complex)
    yaws = np.radians([yaw for _, yaw in poses])
    heights = np.broadcast_to(height_m, len(poses)).astype(float)
    pitch = np.radians(pitch_deg)
    rows = []
    for frame, (position, yaw, height) in enumerate(zip(positions, yaws, heights, strict=True)):
        forward = np.array([np.sin(yaw) * np.cos(pitch), np.cos(yaw) * np.cos(pitch), np.sin(pitch)])
        right = np.array([np.cos(yaw), -np.sin(yaw), 0])
        for object_position, object_height in objects:
            offset = object_position - position
            ray = np.array([offset.real, offset.imag, object_height - height])
            scale = FOCAL_PX / (ray @ forward)
            center = np.array([ray @ right, ray @ np.cross(forward, right)]) * scale + np.array(SIZE_WH) / 2
            if scale > 0 and (center > 0).all() and (center < SIZE_WH).all() and rng.random() >= miss_rate:
                box = np.concatenate([center - 0.6 * scale, center + 0.6 * scale]) + rng.normal(0, 0.04 * scale, 4)
                rows.append((frame, *box.clip(0, SIZE_WH * 2)))
    table = np.array(rows).reshape(-1, 5)

    frames = np.arange(len(poses))
    ones = np.ones(len(poses))
    scaled_heading = heights * np.exp(-1j * yaws)
    rotation_scale = np.append(scaled_heading[:-1] / scaled_heading[1:], np.nan)
    step_noise = rng.normal(1.02, 0.02, len(poses) - 1)
    translation = np.append(-np.diff(positions) / scaled_heading[1:] * step_noise, np.nan)
    sampled_frames = SampledFrames(frames, ones, rotation_scale, translation, np.conj(translation) * FOCAL_PX)

    gps_positions = positions + gps_offset
    lon, lat = LOCAL_PROJECTION(gps_positions.real, gps_positions.imag, inverse=True)
    columns = {"lon": lon, "lat": lat, "height_above_takeoff_m": heights, "yaw_deg": np.degrees(yaws)}
    columns |= {"time_s": frames * 1.0, "pitch_deg": ones * pitch_deg, "focal_mm": ones * 24}
    log = log or {}
    telemetry = Telemetry(**{name: log[name](column) if name in log else column for name, column in columns.items()})
    video = Video(UPath(f"/flight{seed}.mp4"), SIZE_WH, 0, frames * 1.0, frames, frames, 0, True, False)
    return Survey(Footage(video, telemetry), sampled_frames, Boxes.from_xyxy(table[:, 1:], 0, 0.9, table[:, 0]))


def build_ground_truth(poses, objects):
    """Return labels for every frame, with a track per object."""
    tracks = [simulate_survey(poses, [scene_object], seed=99).boxes for scene_object in objects]
    boxes = Boxes.concatenate([Boxes.from_xyxy(), *tracks])
    track_ids = np.repeat(np.arange(len(tracks)), np.array([len(track) for track in tracks], int))
    order = np.argsort(boxes.frame, kind="stable")
    return GroundTruth(boxes[order], track_ids[order], np.arange(len(poses)), np.array([True]))


def compute_sites(*surveys):
    tubes = [tube for survey in surveys for tube in survey.build_tubes(0.5, 0.5, "parallax")]
    return cluster_sites(tubes, gps_error_m=2.5)


def compute_errors_m(sites, objects):
    """Return the distance from each site to the nearest object."""
    east, north = LOCAL_PROJECTION([site.lon for site in sites], [site.lat for site in sites])
    site_positions = np.array(east) + 1j * np.array(north)
    return abs(np.subtract.outer(site_positions, [position for position, _ in objects])).min(axis=1)
