"""Small generated inputs, the settings of each pipeline step, and helpers that compare results."""

import csv
import io

import numpy as np
from rasterio.io import MemoryFile
from upath import UPath

from vbd.io.files import write_file
from vbd.synthetic import drone_flight, drone_scene, satellite_scenes

_SEED_BY_FLIGHT = {"survey": 2, "east": 1, "far-east": 3}


def write_data(directory):
    files = {
        "traps.csv": satellite_scenes.build_traps_csv(40, 0),
        "districts.geojson": satellite_scenes.build_districts_geojson(),
    }
    files |= {f"scenes/{name}": content for name, content in satellite_scenes.generate_scene_files()}
    for index, (name, seed) in enumerate(_SEED_BY_FLIGHT.items()):
        scene = drone_scene.build_scene(seed, row_count=5)
        files |= drone_flight.build_flight_files(
            name, scene, drone_flight.plan_survey_route(scene), east_m=1000 * index
        )
    for name, content in files.items():
        write_file(UPath(directory, name), content)


def build_steps(root):
    survey, *labeled_videos = (f"{root}/data/{name}.mp4" for name in _SEED_BY_FLIGHT)
    scenes = f"{root}/data/scenes"
    districts = f"{root}/data/districts.geojson"
    steps = {
        "drone_train": {
            "data": labeled_videos,
            "cv": "video",
            "recipe": "compact",
            "weights": "random",
            "name": "tanks",
        }
        | {"steps": 200, "crop_px": 64, "batch_size": 4, "learning_rate": 1e-3, "frame_step": 24},
        "drone_scan": {"inputs": [survey], "model": f"{root}/drone_train", "shard_seconds": 1},
        "drone_scan_all": {"inputs": [survey, *labeled_videos], "model": f"{root}/drone_train", "shard_seconds": 2},
        "satellite_extract": {
            "traps": f"{root}/data/traps.csv",
            "scenes": scenes,
            "recipe": "compact",
            "window_px": 24,
        },
        "satellite_train": {"dataset": f"{root}/satellite_extract", "weights": "random", "name": "midges"}
        | {"fold_count": 2, "block_km": 10, "epochs": 6, "views": 1, "context_cells": 1},
        "satellite_scan": {"area": districts, "zones": districts, "date": "latest", "scenes": scenes, "block_km": 4}
        | {"model": f"{root}/satellite_train"},
    }
    return {name: settings | {"out": f"{root}/{name}"} for name, settings in steps.items()}


def get_command(step_name):
    return step_name.split("_")[:2]


def parse_sites(table):
    """Parse `sites.csv`, replacing each video's path with its file name."""
    rows = list(csv.DictReader(io.StringIO(table.decode("utf-8-sig"))))
    assert len(rows) > 20
    return [row | {"source": row["source"].rpartition("/")[2]} for row in rows]


def assert_same_map(actual_bytes, expected_bytes):
    with (
        MemoryFile(actual_bytes) as actual_file,
        MemoryFile(expected_bytes) as expected_file,
        actual_file.open() as actual,
        expected_file.open() as expected,
    ):
        assert actual.transform == expected.transform
        assert np.nanstd(actual.read(1, masked=True).filled(np.nan)) > 0.05
        np.testing.assert_allclose(actual.read(), expected.read(), atol=1e-4)
