"""Corrupted sidecars and ground truth layers give a result or a vbd error.

A longer run: `python -m tests.drone.media.test_orthophoto_fuzzing COUNT`.
"""

import json
import random
import sys
import tempfile
import warnings
from collections import Counter

import numpy as np
import pytest
from upath import UPath

from tests.drone.media.test_world_files import AUX_XML, PRJ, WORLD_FILE, write_image
from tests.helpers.fuzzing import corrupt_bytes, corrupt_text, get_read_outcome
from vbd.drone.evaluation.ground_truth import read_ground_truth_sites
from vbd.errors import InvalidFileError

_GEOMETRIES = [
    {"type": "Point", "coordinates": [320_000.5, 7_400_000]},
    {"type": "Polygon", "coordinates": [[[320_000, 7e6], [320_005, 7e6], [320_005, 7_000_004], [320_000, 7e6]]]},
    {"type": "MultiPoint", "coordinates": [[320_010, 7_400_000, 3], [320_020, 7_400_000, 4]]},
]
_TRUTH = {
    "type": "FeatureCollection",
    "crs": {"type": "name", "properties": {"name": "EPSG:31983"}},
    "features": [{"type": "Feature", "geometry": shape, "properties": {"label": "pool"}} for shape in _GEOMETRIES],
}
TEXTS = {"a.wld": WORLD_FILE, "a.prj": PRJ, "a.png.aux.xml": AUX_XML, "truth.geojson": json.dumps(_TRUTH)}
NAMES = [*TEXTS, "a.png", "a.jpg"]


def get_truth_outcome(path):
    try:
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            sites = read_ground_truth_sites(path, ["pool", "tank"])
    except InvalidFileError:
        return "refused"
    is_valid = sites.lon_lat.shape == (len(sites.label), 2) and (np.abs(sites.lon_lat) <= [180, 90]).all()
    return "result" if is_valid else "invalid positions"


def fuzz_file(directory, name, count):
    """Return the count of each outcome over `count` corrupted versions of the file `name`."""
    sidecars = {sidecar: TEXTS[sidecar] for sidecar in ("a.wld", name if name.endswith(".xml") else "a.prj")}
    image_path = write_image(directory, name if name == "a.jpg" else "a.png", sidecars)
    image_bytes = image_path.read_bytes()
    outcomes = Counter()
    for seed in range(count):
        rng = random.Random(seed)
        data = corrupt_text(TEXTS[name], rng) if name in TEXTS else corrupt_bytes(image_bytes, rng)
        (directory / name).write_bytes(data)
        outcomes[get_truth_outcome(directory / name) if name == "truth.geojson" else get_read_outcome(image_path)] += 1
    return outcomes


@pytest.mark.parametrize("name", NAMES)
def test_corrupted_file_gives_result_or_vbd_error(tmp_directory, name):
    assert set(fuzz_file(tmp_directory, name, 25)) <= {"result", "refused"}


if __name__ == "__main__":
    for file_name in sys.argv[2:] or NAMES:
        with tempfile.TemporaryDirectory() as scratch_directory:
            print(file_name, dict(fuzz_file(UPath(scratch_directory), file_name, int(sys.argv[1]))), flush=True)
