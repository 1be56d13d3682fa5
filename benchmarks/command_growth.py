"""Time each command on the demo's kind of data, and on ten times as much.

Trainings take the same number of steps at both sizes, so that they show the cost of the data.
"""

import shutil

import pandas as pd

from benchmarks.commands import build_parser, build_vbd_command, format_flags, measure_command
from tests.helpers.chessboards import write_chessboard_video
from tests.helpers.datasets import copy_to_next_year
from vbd.synthetic import drone_flight, drone_scene, satellite_scenes

DRONE_TRAINING_SETTINGS = {
    "recipe": "compact",
    "weights": "random",
    "steps": 160,
    "crop_px": 64,
    "learning_rate": 1e-3,
    "cv": "video",
}


def iter_drone_commands(directory, size):
    """Generate two flights of 36 s or of five minutes, and yield the commands that use them."""
    for index, name in enumerate("ab"):
        scene = drone_scene.build_scene(index + 1, row_count=5 * size)
        route = drone_flight.plan_survey_route(scene)
        for filename, data in drone_flight.build_flight_files(name, scene, route, east_m=1000 * index).items():
            (directory / filename).write_bytes(data)
    board = write_chessboard_video(
        directory / "board.mov", (640, 360), [[500, 0, 320], [0, 500, 180], [0, 0, 1]], [0.0] * 5, 60 * size
    )
    videos = (directory / "a.mp4", directory / "b.mp4")
    model = directory / "drone train"
    scan = directory / "drone scan"
    yield "inspect", videos[0]
    yield "drone calibrate", board
    yield "drone train", *videos, *format_flags(DRONE_TRAINING_SETTINGS)
    yield "drone tune", model
    yield "drone scan", videos[0], "--model", model
    yield "drone evaluate", scan, "--truth", directory / "a.xml"
    yield "drone compare", scan, shutil.copytree(scan, directory / "again")


def iter_satellite_commands(directory, size):
    """Generate 80 or 800 farms with two catches each, and yield commands that map a tenth of the area or all of it."""
    scenes = directory / "scenes"
    scenes.mkdir()
    for name, data in satellite_scenes.generate_scene_files():
        (scenes / name).write_bytes(data)
    traps = directory / "traps.csv"
    traps.write_bytes(satellite_scenes.build_traps_csv(farm_count=80 * size, seed=0))
    dataset = directory / "satellite extract"
    model = directory / "satellite train"
    train_options = format_flags({"weights": "random", "fold_count": 2, "block_km": 10, "epochs": 2 / size})
    west, south, east, north = satellite_scenes.BOUNDS
    area = f"{west},{south},{west + (east - west) * size / 10},{north}"
    yield "satellite extract", "--traps", traps, "--scenes", scenes, "--recipe", "compact", "--window-px", 24
    yield "satellite train", dataset, *train_options
    yield "satellite evaluate", copy_to_next_year(dataset, directory / "next-year"), "--model", model
    inference_options = "--scenes", scenes, "--model", model, "--allow-unskilled"
    yield "satellite predict", "--sites", traps, *inference_options
    yield "satellite scan", "--area", area, "--date", "latest", *inference_options


def time_commands(args, size):
    directory = args.out / f"commands-{size}"
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    for iter_commands in (iter_drone_commands, iter_satellite_commands):
        for name, *arguments in iter_commands(directory, size):
            output_options = [] if name == "inspect" else ["--out", directory / name]
            yield name, measure_command(build_vbd_command(*name.split(), *arguments, *output_options)).seconds


if __name__ == "__main__":
    args = build_parser(__doc__).parse_args()
    table = pd.DataFrame({f"{size}x": dict(time_commands(args, size)) for size in (1, 10)})
    print(table.assign(ratio=table["10x"] / table["1x"]).round(1).to_string())
