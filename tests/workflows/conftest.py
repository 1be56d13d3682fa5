"""Session fixtures from one run of `vbd demo`. A test that changes its outputs or models must work on a copy."""

import pytest
from upath import UPath

from vbd import workflows


@pytest.fixture(scope="session")
def demo(tmp_path_factory, ray_cluster):
    """The result of both pipelines on synthetic data."""
    return workflows.demo(workflows.DemoSettings(out=tmp_path_factory.mktemp("demo")))


@pytest.fixture(scope="session")
def flight_video(demo):
    """The video that the demo scanned."""
    return UPath(demo.scan.settings["inputs"][0])


@pytest.fixture(scope="session")
def countryside(demo):
    """The directory with the satellite demo's `data/`, `dataset/`, `train/` and `map/`."""
    return UPath(demo.satellite.training.out).parent
