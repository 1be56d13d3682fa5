"""Environment isolation and the fixtures that all test packages share."""

import lzma
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings
from upath import UPath

# Tests must never reach the developer's own cluster or tracking server.
for name in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI", "MLFLOW_RUN_ID", "MLFLOW_EXPERIMENT_NAME"):
    os.environ.pop(name, None)

from vbd.runtime.environment import prepare_environment  # noqa: E402

prepare_environment()
settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Split the tests between two xdist workers, in a fixed order, so that only one worker builds the demo."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group("demo" if "demo" in item.fixturenames else "other"))


@pytest.fixture(scope="session", autouse=True)
def vbd_home(tmp_path_factory):
    os.environ["VBD_HOME"] = str(tmp_path_factory.mktemp("home"))


@pytest.fixture
def tmp_directory(tmp_path):
    """A temporary directory whose name has spaces and non-ASCII characters, as users' paths do."""
    path = UPath(tmp_path) / "São José 1"
    path.mkdir()
    return path


@pytest.fixture(scope="session")
def stored_models(tmp_path_factory):
    """A directory with the small `drone-model` and `satellite-model` of `tests/stored/`, decompressed."""
    directory = tmp_path_factory.mktemp("models")
    for name in ("drone-model", "satellite-model"):
        source = Path(__file__).with_name("stored") / name
        (directory / name).mkdir()
        shutil.copy(source / "card.json", directory / name)
        weights = lzma.decompress((source / "weights.safetensors.xz").read_bytes())
        (directory / name / "weights.safetensors").write_bytes(weights)
    return directory


@pytest.fixture(scope="session")
def real_data():
    path = Path(__file__).parents[2] / "shared/data/drone"
    if not path.is_dir():
        pytest.skip("the real public data is not in ../shared")
    return UPath(path)


@pytest.fixture(scope="session")
def real_satellite(real_data):
    return real_data.parent / "satellite"


@pytest.fixture(scope="session")
def ray_cluster():
    from vbd.runtime.distributed.cluster import connect

    connect()


@pytest.fixture(scope="module")
def browser():
    from tests.helpers.pages import launch_chromium

    with launch_chromium() as chromium:
        yield chromium
