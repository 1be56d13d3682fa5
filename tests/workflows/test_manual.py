"""The commands and the links of the README and the manual."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import shapely

from tests.helpers.chessboards import write_chessboard_video
from tests.helpers.datasets import copy_to_next_year
from tests.helpers.images import generate_ground, write_tiles
from tests.helpers.scenes import offset_to_lonlat, write_product
from tests.workflows.drone.test_evaluate_orthophoto import write_ground_truth
from vbd import workflows
from vbd.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMMANDS = list(
    dict.fromkeys(
        tuple(shlex.split(line, comments=True)[1:])
        for page in PAGES
        for block in re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
        for line in block.replace("\\\n", "").splitlines()
        if line.startswith("vbd ")
    )
)


def needs_network(arguments):
    """Return whether the command downloads scenes or pretrained weights."""
    return "earth-search" in arguments or "train" in arguments or arguments[:2] == ("satellite", "compare")


def run_command(arguments):
    with pytest.raises(SystemExit) as exit_info:
        main(list(arguments))
    return exit_info.value.code


def test_network_commands_have_valid_settings(monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(workflows, "_run_job", lambda *_: exit("settings accepted"))
    commands = list(filter(needs_network, COMMANDS))
    assert [run_command(arguments) for arguments in commands] == ["settings accepted"] * len(commands)


@pytest.mark.slow
def test_offline_commands_run_on_demo_data(demo, countryside, tmp_directory, monkeypatch):
    monkeypatch.chdir(tmp_directory)
    flight_directory = Path(demo.scan.out).with_name("data")
    for name in ("flights/january", "flights/march", "labelled"):
        Path(name).mkdir(parents=True)
    for file in flight_directory.glob("survey.*"):
        shutil.copy(file, "labelled" if file.suffix == ".xml" else "flights/january")
    shutil.copytree("flights/january", "spare")
    shutil.copy(flight_directory / "blocks.geojson", ".")
    pd.read_csv(countryside / "data/traps.csv").assign(species="Culicoides imicola").to_csv("traps.csv", index=False)
    write_chessboard_video(
        tmp_directory / "chessboard.mp4",
        (800, 450),
        [[533, 0, 400], [0, 533, 225], [0, 0, 1]],
        [-0.02, 0, 0, 0, 0],
        frames=24,
    )
    write_tiles(tmp_directory / "tiles", generate_ground(400, 800), 400)
    write_ground_truth(tmp_directory / "tanks.geojson", shapely.points([(100, 100)]), "watertank")
    copy_to_next_year(countryside / "dataset", "out/this-year")
    outputs = {"model": demo.training.out, "scan": demo.scan.out}
    for name, source in (outputs | dict.fromkeys(["january", "march"], demo.scan.out)).items():
        shutil.copytree(source, f"out/{name}")  # Includes work/, so that most scans reuse their shards.

    offline_commands = [arguments for arguments in COMMANDS if not needs_network(arguments) and arguments != ("demo",)]
    for arguments in offline_commands:
        if "flights/march" in arguments:
            Path("spare").replace("flights/march")
        resolved_arguments = [
            demo.satellite.training.model if argument.startswith("models:/") else argument for argument in arguments
        ]
        assert run_command(resolved_arguments) == 0, arguments
    assert len(offline_commands) >= 9
    assert all(
        Path(arguments[arguments.index("--out") + 1]).exists() for arguments in offline_commands if "--out" in arguments
    )


REGISTER_MODELS = """
import sys
from importlib import import_module
from pathlib import Path
from vbd.runtime.mlflow_registry import register_model
from vbd.runtime.mlflow_tracking import start_run

with start_run("test", None, {}) as run:
    for task in ("drone", "satellite"):
        entry = import_module(f"vbd.serving.{task}")
        files = {file.name: file.read_bytes() for file in Path(sys.argv[1], f"{task}-model").iterdir()}
        register_model(f"vbd-{task}", files, entry.ENTRY_SCRIPT, entry.SIGNATURE)
run.client.create_registered_model("imicola")
for _ in range(7):
    run.client.create_model_version("imicola", run.client.get_model_version("vbd-satellite", "1").source)
"""


def read_mlflow_snippets(page_name):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page_name).read_text("utf-8"), re.DOTALL)
    return "".join(block for block in blocks if "mlflow." in block)


@pytest.mark.slow
def test_mlflow_snippets_run_in_new_process_with_default_store(tmp_directory, stored_models):
    environment = {name: value for name, value in os.environ.items() if name != "MLFLOW_TRACKING_URI"}
    environment |= {"VBD_HOME": str(tmp_directory / "home"), "PYTHONPATH": str(ROOT)}

    def run_python(program, *arguments):
        command = [sys.executable, "-c", program, *arguments]
        return subprocess.check_output(command, env=environment, cwd=tmp_directory, text=True).split()

    run_python(REGISTER_MODELS, stored_models)
    alias_check = 'print(mlflow.MlflowClient().get_model_version_by_alias("imicola", "champion").version)'
    assert run_python(read_mlflow_snippets("mlflow.md") + alias_check) == ["7"]

    write_product(tmp_directory / "scenes", B02=500, B03=800, B04=850, B8A=2500, B11=2000, SCL=4)
    longitude, latitude = offset_to_lonlat(2000, 2000)
    inputs = f"""
import numpy, pandas
images = numpy.zeros((1, 64, 64, 3), "uint8")
places = pandas.DataFrame({{"latitude": [{latitude}], "longitude": [{longitude}], "date": ["2018-06-02"]}})
"""
    snippets = read_mlflow_snippets("running.md").replace("s3://my-bucket/scenes", "scenes")
    output = run_python(inputs + snippets + "print(*boxes.columns[:3], risk.clear_views[0])")
    assert output == ["image", "label", "score", "1"]


def test_links_resolve_to_files_and_headings():
    for page in PAGES:
        for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text("utf-8")):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            assert target.exists(), (page.name, link)
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE) if anchor else [""]
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            assert anchor in anchors, (page.name, link)
