"""`vbd drone scan` with the demo's model."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from itertools import islice

import av
import mlflow
import pandas as pd
import pytest
import shapely
from PIL import Image
from upath import UPath

from tests.helpers.videos import write_video
from vbd import workflows
from vbd.drone.annotations.reader import read_annotations
from vbd.errors import InputError


def run_scan(demo, inputs, output_directory, **settings):
    return workflows.drone_scan(
        workflows.ScanSettings(**{"model": demo.training.out} | settings, inputs=inputs, out=output_directory)
    )


def read_sites(output_directory):
    return pd.read_csv(UPath(output_directory) / "sites.csv")


def test_output_files_are_consistent(demo):
    output_directory = UPath(demo.scan.out)
    sites = read_sites(demo.scan.out)
    points = shapely.from_geojson((output_directory / "sites.geojson").read_text())
    assert shapely.get_coordinates(points).tolist() == sites[["lon", "lat"]].to_numpy().tolist()
    assert shapely.from_geojson((output_directory / "coverage.geojson").read_text()).geoms[0].contains(points)
    [tubes] = read_annotations(output_directory / "tubes/survey.xml")
    assert len({box.track_id for box in tubes.boxes}) == sites.tubes.sum() > len(sites)
    for site in sites.query("label == 'watertank'").itertuples():
        crop = Image.open(str(output_directory / site.crop))
        red, _, blue = crop.getpixel((crop.width // 2, crop.height // 2))
        assert blue > red + 50


def test_rescan_with_new_thresholds_and_model_alias_reuses_shards(demo, flight_video, tmp_directory):
    shutil.copytree(demo.scan.out, tmp_directory / "out")
    # The alias is set on a copy, so that the demo's registered model stays unchanged.
    client = mlflow.MlflowClient()
    version = client.get_model_version("vbd-demo", "1")
    client.create_registered_model("aliased")
    client.create_model_version("aliased", version.source, version.run_id)
    client.set_registered_model_alias("aliased", "champion", "1")
    summary = run_scan(demo, flight_video, tmp_directory / "out", model="models:/aliased@champion", tau=1)
    assert summary.shards["reused"] == summary.shards["total"]
    assert summary.model == "models:/aliased/1"
    assert (
        len(read_sites(tmp_directory / "out"))
        == len(list(tmp_directory.glob("out/crops/*")))
        < len(read_sites(demo.scan.out))
    )


@pytest.mark.slow
def test_invalid_inputs_are_skipped_and_duplicate_flight_adds_no_site(demo, flight_video, tmp_directory):
    for name in ("a", "=b", "no gps"):
        shutil.copy(flight_video, tmp_directory / f"{name}.MP4")
        shutil.copy(flight_video.with_suffix(".srt"), tmp_directory / f"{name}.srt")
    (tmp_directory / "no gps.srt").write_text("1\n00:00:00,000 --> 00:00:01,000\n[iso: 100]\n")
    (tmp_directory / "cut.mp4").write_bytes(flight_video.read_bytes()[:50_000])
    summary = run_scan(demo, tmp_directory, tmp_directory / "out")
    assert summary.status == "partial"
    assert [UPath(entry.input).name for entry in summary.skipped] == ["cut.mp4", "no gps.srt"]
    sites = read_sites(tmp_directory / "out")
    located_sites = sites.dropna(subset="lon")
    demo_sites = read_sites(demo.scan.out)
    assert located_sites.lon.tolist() == demo_sites.lon.tolist()
    assert located_sites.tubes.tolist() == (2 * demo_sites.tubes).tolist()
    assert {UPath(source).name for source in sites[sites.lon.isna()].source} == {"no gps.MP4"}


@pytest.mark.slow
def test_paper_recipe_samples_every_frame(demo, flight_video, tmp_directory):
    with av.open(str(flight_video)) as container:
        frames = [frame.to_ndarray(format="rgb24") for frame in islice(container.decode(video=0), 40, 70)]
    summary = run_scan(
        demo, write_video(tmp_directory / "clip.mp4", frames), tmp_directory / "out", recipe="paper", tau=0.7, mu=0.6
    )
    visible_track_ids = {
        box.track_id for box in read_annotations(flight_video.with_suffix(".xml"))[0].boxes if 40 <= box.frame < 70
    }
    assert summary.metrics["frames_examined"] == 30
    assert "no flight log" in summary.notes[0]
    assert len(read_sites(tmp_directory / "out")) == pytest.approx(len(visible_track_ids), abs=2)


@pytest.mark.slow
def test_killed_scan_resumes_on_one_cpu_with_identical_sites(demo, flight_video, tmp_directory):
    taskset_prefix = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))] if shutil.which("taskset") else []
    command = [sys.executable, "-m", "vbd", "drone", "scan", str(flight_video), "--model", demo.training.out]
    command += ["--out", str(tmp_directory), "--shard-seconds", "3"]
    process = subprocess.Popen(command, start_new_session=True)
    while not list(tmp_directory.glob("work/scanning/*.npz")):
        assert process.poll() is None
        time.sleep(0.05)
    os.killpg(process.pid, signal.SIGKILL)
    assert process.wait()
    assert not (tmp_directory / "summary.json").exists()

    log = subprocess.run(taskset_prefix + command, capture_output=True, text=True, check=True, timeout=300).stderr
    shards = json.loads((tmp_directory / "summary.json").read_text())["shards"]
    assert 0 < shards["reused"] < shards["total"] >= 7
    assert (tmp_directory / "sites.geojson").read_bytes() == UPath(demo.scan.out, "sites.geojson").read_bytes()
    assert all(line.startswith(("Started ", "Scanning: ")) for line in log.splitlines())
    assert mlflow.search_runs(experiment_names=["vbd"], filter_string="status = 'RUNNING'").empty


def test_modified_weights_file_is_rejected(demo, flight_video, tmp_directory):
    shutil.copytree(UPath(demo.training.out) / "model", tmp_directory / "model")
    (tmp_directory / "model/weights.safetensors").write_bytes(b"other")
    with pytest.raises(InputError, match="not the file that the card describes"):
        run_scan(demo, flight_video, tmp_directory / "out", model=tmp_directory)


@pytest.mark.slow
def test_real_video_is_scanned_without_flight_log(demo, real_data, tmp_directory):
    summary = run_scan(demo, real_data / "video", tmp_directory)
    [skipped] = summary.skipped
    assert summary.status == "partial"
    assert summary.metrics["frames_examined"] > 25
    assert "has no flight log" in skipped.reason
    assert read_sites(tmp_directory).lon.isna().all()
