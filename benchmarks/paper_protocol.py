"""Run jobs/drone_paper.yaml on 13 tiny generated videos in MBG's layout, with a small network and a few steps.

It checks that the job gives every table of the paper. The scores mean nothing.
"""

import os
import sys
from pathlib import Path

import av
import numpy as np
import pandas as pd

from benchmarks.commands import build_parser, measure_command
from vbd.synthetic import drone_flight, drone_scene

JOBS_DIRECTORY = Path(__file__).resolve().parents[1] / "jobs"
SMALL_MODEL_OPTIONS = "--architecture resnet18-fpn --weights random --long-side-px 192 --steps 4 --batch-size 1"
TABLES = {
    "IV": ("frame", "tire"),
    "V": ("frame", "watertank"),
    "VI": ("mosaic", "tire"),
    "VII": ("mosaic", "watertank"),
    "VIII": ("tube", "tire"),
    "IX": ("tube", "watertank"),
}


def write_videos(root):
    for number in range(1, 14):
        scene = drone_scene.build_scene(number, row_count=3)
        name = f"video{number:02}"
        route = drone_flight.Route(30 + 1j * (14 + 0.5 * np.arange(26)), [0.0] * 26)
        directory = root / f"flight-mbg{number:02}"
        for subdirectory in ("avi", "ann"):
            (directory / subdirectory).mkdir(parents=True, exist_ok=True)
        labels = drone_flight.build_flight_files(name, scene, route)[f"{name}.xml"]
        (directory / f"ann/{name}.xml").write_bytes(labels.replace(b".mp4", b".avi"))
        with av.open(str(directory / f"avi/{name}.avi"), "w") as container:
            stream = container.add_stream("mpeg4", 24, bit_rate=4_000_000)
            stream.codec_context.width, stream.codec_context.height = drone_flight.SIZE_WH
            for frame in range(len(route.yaws_deg)):
                image = drone_flight.render_frame(scene, route, frame)
                container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
            container.mux(stream.encode())


if __name__ == "__main__":
    output_directory = build_parser(__doc__).parse_args().out / "paper"
    write_videos(output_directory / "mbg")
    os.chdir(output_directory)
    script = str(JOBS_DIRECTORY / "drone_train.py")
    config = str(JOBS_DIRECTORY / "drone_paper.yaml")
    run = measure_command([sys.executable, script, "--config", config, *SMALL_MODEL_OPTIONS.split()])
    print(pd.read_csv("out/paper/folds.csv").to_string(index=False))
    scores = (
        pd.read_csv("out/paper/scores.csv")
        .query("data == 'test'")
        .set_index(["level", "label"])
        .sort_index(kind="stable")
    )
    for number, key in TABLES.items():
        table = scores.loc[key].drop(columns="data")
        assert table.model.tolist() == [*(f"fold {n}" for n in range(1, 9)), "mean", "std", "final"]
        print(f"\nTable {number}: {', '.join(key)}\n{table.round(2).to_string(index=False)}")
    print(f"{run.seconds:.0f} s")
