"""A scheduled scan of one small tile, with the stored example model."""

import json
import lzma
import os
import shutil
from datetime import date, timedelta
from itertools import count
from pathlib import Path

import numpy as np

from tests.helpers.scenes import NORTH, WEST, write_raster
from vbd import workflows

FIRST_PASS = date(2024, 6, 16)
BANDS = ("B02", "B03", "B04", "B8A", "B11")
FARMLAND_DN = (580, 830, 850, 2550, 2000)
SIDE_PX = 120
AREA = f"{WEST + 1000},{NORTH - 8600},{WEST + 8600},{NORTH - 1000}@EPSG:32633"
OTHER_AREA = f"{WEST + 1000},{NORTH - 4000},{WEST + 4000},{NORTH - 1000}@EPSG:32633"


class ScheduledScan:
    """A scene directory, a model and an output directory that repeated scans share."""

    def __init__(self, directory):
        self.directory = Path(str(directory))
        self.scenes_directory = self.directory / "scenes"
        self.output_directory = self.directory / "maps"
        self.model_directory = self.copy_model("model")

    def copy_model(self, name, **card_overrides):
        """Copy the stored model and return its directory. `card_overrides` uses the stored keys of `card.json`."""
        directory = shutil.copytree(Path(__file__).parents[1] / "stored/satellite-model", self.directory / name)
        weights = lzma.decompress((directory / "weights.safetensors.xz").read_bytes())
        (directory / "weights.safetensors").write_bytes(weights)
        card_path = directory / "card.json"
        card_path.write_text(json.dumps(json.loads(card_path.read_text()) | card_overrides))
        return directory

    def get_scene_path(self, day):
        return self.scenes_directory / f"S2A_MSIL2A_{day:%Y%m%d}_N0214_T33TWH.tif"

    def add_pass(self, day, cloud_fraction=0.0, dn=FARMLAND_DN):
        """Write the scene of `day`, with cloud over its western `cloud_fraction`."""
        texture = np.random.default_rng(day.toordinal()).uniform(0.9, 1.1, (SIDE_PX, SIDE_PX))
        scl = np.broadcast_to(np.where(np.arange(SIDE_PX) < cloud_fraction * SIDE_PX, 9, 4), texture.shape)
        layers = [*(value * texture for value in dn), scl]
        write_raster(self.get_scene_path(day), layers, 80, names=(*BANDS, "SCL"), compress="deflate")

    def corrupt_pass(self, day):
        """Overwrite part of the scene of `day`, so that it still opens but its pixels do not decode."""
        data = bytearray(self.get_scene_path(day).read_bytes())
        data[5000:40_000] = b"x" * len(data[5000:40_000])
        self.get_scene_path(day).write_bytes(data)

    def get_settings(self, **overrides):
        defaults = {
            "area": AREA,
            "date": "latest",
            "scenes": self.scenes_directory,
            "model": self.model_directory,
            "out": self.output_directory,
            "new_traps": 2,
        }
        return workflows.MapSettings(**defaults | overrides)

    def scan(self, **overrides):
        return workflows.satellite_scan(self.get_settings(**overrides))

    def read_latest(self):
        return json.loads((self.output_directory / "latest.json").read_text())

    def list_maps(self, pattern="*/risk.tif"):
        return sorted(path.parent.name for path in self.output_directory.glob(pattern))


def get_pass_date(index):
    return FIRST_PASS + timedelta(5 * index)


def build_failing_replace(output_directory, failing_index, fail):
    """Return an `os.replace` that calls `fail` for each target in `output_directory` from number `failing_index` on."""
    counter = count()
    original_replace = os.replace

    def replace_or_fail(source, target):
        if str(target).startswith(str(output_directory)) and next(counter) >= failing_index:
            fail()
        original_replace(source, target)

    return replace_or_fail
