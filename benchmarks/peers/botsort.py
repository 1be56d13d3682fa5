"""OpenCV, supervision and BoT-SORT on every nth frame. Tracks are geolocated on flat ground, and merged."""

import re
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import supervision as sv
import torch
from pyproj import Proj
from scipy.cluster.hierarchy import fclusterdata
from stock import build_compact_detector, optimize_for_inference
from task import task, write_result
from trackers import BoTSORTTracker

MERGE_DISTANCE_M = 2.0
MIN_DETECTION_COUNT = 2

log = Path(task.video).with_suffix(".srt").read_text()
lon, lat, height, yaw, focal = (
    np.array(re.findall(rf"{key}: (-?[\d.]+)", log), float)
    for key in ("longitude", "latitude", "rel_alt", "gb_yaw", "focal_len")
)
projection = Proj(proj="aeqd", lon_0=lon[0], lat_0=lat[0])
camera_positions = np.array([1, 1j]) @ projection(lon, lat)
network = optimize_for_inference(build_compact_detector(task.weights))
tracks = defaultdict(list)
tracker = BoTSORTTracker(
    frame_rate=24 / task.stride,
    lost_track_buffer=60,
    minimum_iou_threshold_first_assoc=0.05,
    minimum_iou_threshold_unconfirmed_assoc=0.05,
    minimum_consecutive_frames=1,
    cmc_downscale=1,
)
with torch.inference_mode():
    for index, image in enumerate(sv.get_video_frames_generator(task.video, task.stride)):
        scale = task.long_side_px / image.shape[1]
        frame = index * task.stride
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        (output,) = network([torch.from_numpy(image[..., ::-1].copy()).permute(2, 0, 1) / 255])
        boxes = sv.Detections(
            output["boxes"].numpy(), confidence=output["scores"].numpy(), class_id=output["labels"].numpy()
        )
        tracked = tracker.update(boxes, image)
        offset_x, offset_y = (tracked.get_anchors_coordinates(sv.Position.CENTER) - np.array(image.shape[1::-1]) / 2).T
        pixel_to_ground = height[frame] * 36 / focal[frame] / image.shape[1] * np.exp(-1j * np.radians(yaw[frame]))
        for track, position, score in zip(
            tracked.tracker_id,
            camera_positions[frame] + (offset_x - 1j * offset_y) * pixel_to_ground,
            tracked.confidence,
            strict=True,
        ):
            tracks[track].append((position.real, position.imag, score))

track_means = np.array(
    [np.mean(rows, 0) for track, rows in tracks.items() if track >= 0 and len(rows) >= MIN_DETECTION_COUNT]
)
site_labels = fclusterdata(track_means[:, :2], MERGE_DISTANCE_M, "distance", method="average")
sites = np.array([track_means[site_labels == site].mean(0) for site in set(site_labels)])
write_result(sites=np.column_stack([*projection(*sites.T[:2], inverse=True), sites[:, 2]]).tolist())
