"""The real boxes of the MBG videos, degraded like a detector's, and the tracker's scores on them."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd

from vbd.drone.boxes import Boxes
from vbd.drone.camera.pinhole import Cameras
from vbd.drone.detection.model_card import DEFAULT_MU, DEFAULT_OVERLAP
from vbd.drone.evaluation.metrics import compute_detection_metrics
from vbd.drone.odometry import frame_sampling
from vbd.drone.odometry.frame_processing import SampledFrames
from vbd.drone.odometry.registration import SimilarityTransform
from vbd.drone.odometry.trajectory import Trajectory
from vbd.drone.tracking.parallax_matcher import ParallaxMatcher
from vbd.drone.tracking.tubes import link_detections

VIDEOS = {"video09": (3840, 2160), "video10_partial": (4096, 2160)}
CLASSES = ["tire", "watertank"]
EDGES = ["xtl", "ytl", "xbr", "ybr"]
FPS = 24


def read_tracks(shared_directory, name):
    table = pd.read_csv(shared_directory / f"data/drone/mbg_boxes/{name}.csv").query("outside_inferred == 0")
    table = table[table.label.isin(CLASSES)]
    return table.assign(track=table.groupby(["label", "track_inferred"]).ngroup())


def select_default_frames(table, size_wh):
    """Return one keyframe per second, and the frames that the default overlap adds between them."""
    interior_rows = table.query("ytl > 1 and ybr < @size_wh[1] - 1").sort_values(["track", "frame"])
    steps = interior_rows.groupby("track")[["xtl", "ytl"]].diff().groupby(interior_rows.frame).median().dropna()
    all_frames = np.arange(table.frame.max() + FPS + 1)
    displacement_px = np.cumsum(
        np.interp(all_frames, steps.index, steps.xtl) + 1j * np.interp(all_frames, steps.index, steps.ytl)
    )
    camera = Cameras.from_telemetry(None, np.zeros(1), size_wh)
    frames = []
    for start, stop in pairwise(all_frames[::FPS].tolist()):
        motion = SimilarityTransform(1, np.conj(displacement_px[stop] - displacement_px[start]) / camera.focal_px[0])
        frames += [
            start,
            *frame_sampling.select_overlap_frames(start, stop, motion, camera, DEFAULT_OVERLAP),
        ]
    return np.array(frames)


def degrade_boxes(table, frames, size_wh, rng):
    """Drop 15%, move each edge by 5% of the box's size, and add a false box of a real size to each frame."""
    retained_rows = table[table.frame.isin(frames)]
    retained_rows = retained_rows[rng.random(len(retained_rows)) >= 0.15]
    xyxy = retained_rows[EDGES].to_numpy()
    xyxy = xyxy + rng.normal(0, 0.05, xyxy.shape) * np.tile(xyxy[:, 2:] - xyxy[:, :2], 2)
    template_rows = table.sample(len(frames), replace=True, random_state=rng)
    sizes = template_rows[EDGES[2:]].to_numpy() - template_rows[EDGES[:2]].to_numpy()
    corners = rng.uniform(0, np.array(size_wh) - sizes)
    boxes = Boxes.from_xyxy(
        np.vstack([xyxy, np.hstack([corners, corners + sizes])]),
        [CLASSES.index(label) for label in [*retained_rows.label, *template_rows.label]],
        1.0,
        np.concatenate([retained_rows.frame, frames]),
    )
    order = np.lexsort((rng.random(len(boxes)), boxes.frame))
    return boxes[order], np.concatenate([retained_rows.track, np.full(len(frames), -1)])[order]


def evaluate_linker(table, frames, size_wh, seed):
    """Return the detection metrics of the tubes. A track is matched if it is the majority of some tube."""
    boxes, tracks = degrade_boxes(table, frames, size_wh, np.random.default_rng(seed))
    unknown = np.full(len(frames), complex(np.nan))
    sampled_frames = SampledFrames(frames, np.ones(len(frames)), unknown, unknown, unknown)
    cameras = Cameras.from_telemetry(None, frames / FPS, size_wh)
    matcher = ParallaxMatcher(
        boxes, sampled_frames, cameras, Trajectory.from_sampled_frames(sampled_frames, cameras, boxes)
    )
    tubes = link_detections(boxes, matcher, 0.0, DEFAULT_MU)
    majorities = [(*Counter(tracks[tube.indices]).most_common(1)[0], len(tube.indices)) for tube in tubes]
    matched_tracks = {track for track, count, length in majorities if track >= 0 and count > length / 2}
    return compute_detection_metrics(len(matched_tracks), len(tubes), table.track.nunique())
