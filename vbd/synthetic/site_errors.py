"""The position errors of a scan's sites, relative to the objects of a synthetic scene."""

import json

import numpy as np
from upath import UPath

from vbd.drone.evaluation.metrics import match_positions
from vbd.synthetic import drone_flight, drone_scene


def compute_site_errors_m(sites_path: UPath, scene: drone_scene.SyntheticScene) -> list[float]:
    """Match the sites in the GeoJSON `sites_path` to the objects of their class, and return the distances."""
    features = json.loads(sites_path.read_bytes())["features"]
    sites = [feature["properties"] for feature in features if feature["geometry"]]
    errors_m: list[float] = []
    for label in {scene_object.label for scene_object in scene.objects}:
        objects = [scene_object for scene_object in scene.objects if scene_object.label == label]
        positions_m = np.array([scene_object.position_m for scene_object in objects])
        true_lon_lat = np.column_stack(drone_flight.LOCAL_PROJECTION(positions_m.real, positions_m.imag, inverse=True))
        site_lon_lat = np.array([(site["lon"], site["lat"]) for site in sites if site["label"] == label])
        errors_m += match_positions(site_lon_lat, true_lon_lat)[2].tolist()
    return errors_m
