import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
import rasterio
from shapely.geometry import mapping

from tests.cli.test_app import run_cli
from tests.helpers.scenes import offset_to_lonlat
from tests.helpers.schedules import AREA, OTHER_AREA, ScheduledScan, build_failing_replace, get_pass_date
from vbd import workflows
from vbd.cli.output.satellite import print_satellite_scan
from vbd.errors import VbdError
from vbd.geo.zones import parse_bbox
from vbd.io.tables import to_geojson
from vbd.satellite.mapping.risk_map import RiskMap

DAYS = [get_pass_date(index) for index in range(40)]
MAP_FILES = {"risk.tif", "risk.qml", "risk.png", "report.html", "new_traps.csv", "new_traps.geojson"}
KILLED_SCAN_SCRIPT = """
import os, signal, sys
from tests.helpers.schedules import build_failing_replace
from vbd import workflows
settings = workflows.MapSettings.model_validate_json(sys.argv[1])
os.replace = build_failing_replace(settings.out, int(sys.argv[2]), lambda: os.kill(os.getpid(), signal.SIGKILL))
workflows.satellite_scan(settings)
"""


@pytest.fixture
def schedule(tmp_directory):
    return ScheduledScan(tmp_directory)


@pytest.fixture
def zones_path(tmp_directory):
    path = tmp_directory / "zones.geojson"
    path.write_bytes(to_geojson([(mapping(parse_bbox(AREA)), {"name": "all"})]))
    return path


def get_exit_code(summary):
    return print_satellite_scan(summary)


def interrupt_scan(schedule, failing_index, **overrides):
    """Run a scan that raises `KeyboardInterrupt` at its file replacement number `failing_index`."""

    def raise_interrupt():
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr(os, "replace", build_failing_replace(schedule.output_directory, failing_index, raise_interrupt))
        schedule.scan(**overrides)


def kill_scan(schedule, failing_index, **overrides):
    """Run a scan in a subprocess that gets SIGKILL at its file replacement number `failing_index`."""
    settings_json = schedule.get_settings(**overrides).model_dump_json()
    command = [sys.executable, "-c", KILLED_SCAN_SCRIPT, settings_json, str(failing_index)]
    process = subprocess.run(command, capture_output=True)
    assert process.returncode in (0, -9) or b"vbd.errors." in process.stderr, process.stderr


def test_unskilled_model_is_rejected_and_never_replaces_a_skilled_one(schedule, tmp_directory, capsys):
    schedule.add_pass(DAYS[0])
    unskilled_model = schedule.copy_model("unskilled", held_out={"roc_auc": 0.46})
    uncertain_model = schedule.copy_model("uncertain", held_out={"roc_auc": 0.6}, intervals={"roc_auc": [0.48, 0.72]})
    options = ["--scenes", schedule.scenes_directory, "--out", schedule.output_directory]
    commands = [["scan", "--area", AREA, "--date", "latest"], ["predict", "--sites", tmp_directory / "sites.csv"]]
    for model in (unskilled_model, uncertain_model):
        for command in commands:
            exit_code, _, stderr = run_cli(capsys, "satellite", *command, "--model", model, *options)
            assert exit_code == 2
            assert "no skill" in stderr
            assert "--allow-unskilled" in stderr
    assert not schedule.output_directory.exists()

    summary = schedule.scan(model=unskilled_model, allow_unskilled=True)
    assert get_exit_code(summary) == 0
    assert "no skill" in summary.notes[0]
    assert not schedule.read_latest()["has_skill"]
    schedule.scan(date=DAYS[0])
    schedule.add_pass(DAYS[1])
    assert get_exit_code(schedule.scan(model=unskilled_model, allow_unskilled=True)) == 3
    assert (schedule.read_latest()["date"], schedule.read_latest()["has_skill"]) == (str(DAYS[0]), True)


def test_mostly_cloudy_map_is_withheld_and_has_no_zone_estimates(schedule, zones_path):
    schedule.add_pass(DAYS[0], cloud_fraction=0.68)
    summary = schedule.scan(zones=zones_path)
    assert (summary.status, get_exit_code(summary)) == ("partial", 3)
    assert summary.metrics["share_not_seen"] == pytest.approx(0.68, abs=0.06)
    assert not schedule.list_maps()
    assert not (schedule.output_directory / "latest.json").exists()
    zone = pd.read_csv(schedule.output_directory / f"withheld/{DAYS[0]}/zones.csv").iloc[0]
    assert zone[["mean_probability", "rank", "change"]].isna().all()
    report = (schedule.output_directory / f"withheld/{DAYS[0]}/report.html").read_text("utf-8")
    assert re.search('role="alert">.*This map is not published.*--min-seen is 0.5', report)

    assert schedule.scan(min_seen=0.2).status == "complete"
    assert 'role="alert"' not in (schedule.output_directory / f"{DAYS[0]}/report.html").read_text("utf-8")
    assert schedule.list_maps() == [str(DAYS[0])]
    assert not schedule.list_maps("withheld/*/risk.tif")


def test_season_past_the_last_pass_keeps_latest_and_the_features_at_that_pass(schedule, zones_path):
    for day in DAYS[:2]:
        schedule.add_pass(day)
    summary = schedule.scan(date=f"{DAYS[1]}/{DAYS[7]}", step_days=10, zones=zones_path)
    assert schedule.list_maps() == [str(DAYS[1]), str(DAYS[3])]
    assert schedule.list_maps("withheld/*/risk.tif") == [str(DAYS[5])]
    assert (get_exit_code(summary), summary.metrics["withheld"]) == (3, 2)
    assert schedule.read_latest()["date"] == str(DAYS[1])
    season = pd.read_csv(schedule.output_directory / "season.csv")
    assert season.mean_probability.isna().tolist() == [False, False, True, True]
    assert schedule.scan(dry_run=True).metrics["views_read"] == 0


def test_rescan_with_a_corrupt_scene_or_another_area_keeps_the_published_map(schedule):
    for day in DAYS[:5]:
        schedule.add_pass(day)
    schedule.scan()
    paths = [schedule.output_directory / "latest.json", *(schedule.output_directory / str(DAYS[4])).iterdir()]
    expected_contents = [path.read_bytes() for path in paths]
    other_area_summary = schedule.scan(date=DAYS[4], area=OTHER_AREA)
    schedule.corrupt_pass(DAYS[1])
    corrupt_summary = schedule.scan(date=DAYS[4], min_readable=0.5)
    for summary, expected_reason in (
        (other_area_summary, "another --area"),
        (corrupt_summary, "100% of its imagery readable, not 80%"),
    ):
        assert get_exit_code(summary) == 3
        assert expected_reason in summary.skipped[0].reason
    assert [path.read_bytes() for path in paths] == expected_contents


def test_rerun_on_a_stalled_feed_exits_3_and_reports_the_imagery_age(schedule):
    today = datetime.now(UTC).date()
    schedule.add_pass(today - timedelta(16))
    first_summary = schedule.scan()
    rerun_summary = schedule.scan()
    assert (first_summary.status, get_exit_code(first_summary)) == ("complete", 0)
    assert (rerun_summary.status, get_exit_code(rerun_summary)) == ("partial", 3)
    assert rerun_summary.metrics["imagery_age_days"] == schedule.read_latest()["imagery_age_days"]
    assert rerun_summary.metrics["imagery_age_days"] >= 16
    schedule.add_pass(today - timedelta(14))
    assert [get_exit_code(schedule.scan()) for _ in range(2)] == [0, 0]


def test_interrupted_scan_rereads_a_repaired_scene_and_restarts_if_its_pass_is_deleted(schedule):
    for day in DAYS[:3]:
        schedule.add_pass(day)
    path = schedule.get_scene_path(DAYS[1])
    original_data = path.read_bytes()
    original_stat = path.stat()
    original_times_ns = (original_stat.st_atime_ns, original_stat.st_mtime_ns)
    schedule.corrupt_pass(DAYS[1])
    os.utime(path, ns=original_times_ns)
    interrupt_scan(schedule, 6)
    assert list(schedule.output_directory.glob("work/scanning/*.npz"))
    assert not schedule.list_maps()
    path.write_bytes(original_data)
    os.utime(path, ns=original_times_ns)
    summary = schedule.scan()
    assert (summary.status, summary.metrics["views_read"]) == ("complete", 1)
    assert "resumed" in summary.notes[0]

    schedule.add_pass(DAYS[3])
    interrupt_scan(schedule, 6)
    shutil.rmtree(schedule.scenes_directory)
    schedule.add_pass(DAYS[20])
    assert schedule.scan().status == "complete"
    assert schedule.read_latest()["date"] == str(DAYS[20])


def test_latest_is_replaced_if_it_is_corrupt_or_names_an_empty_map_without_metadata(schedule):
    schedule.add_pass(DAYS[0])
    schedule.scan()
    risk_map = RiskMap.from_cog((schedule.output_directory / f"{DAYS[0]}/risk.tif").read_bytes())
    (schedule.output_directory / str(DAYS[30])).mkdir()
    empty_map = replace(risk_map, layers=risk_map.layers * np.nan, day=DAYS[30], metadata=None)
    (schedule.output_directory / f"{DAYS[30]}/risk.tif").write_bytes(empty_map.to_cog("model", 0.5))
    for content in (json.dumps({"date": str(DAYS[30]), "risk": f"{DAYS[30]}/risk.tif"}), '{"date": "20'):
        (schedule.output_directory / "latest.json").write_text(content)
        assert schedule.scan(date=DAYS[0]).status == "complete"
        assert schedule.read_latest()["date"] == str(DAYS[0])


def test_predict_flags_out_of_distribution_spectra_and_seasons(schedule, tmp_directory):
    schedule.add_pass(DAYS[0])
    schedule.add_pass(DAYS[6], dn=(1500, 2200, 3200, 4000, 5500))
    schedule.add_pass(DAYS[30])
    lon, lat = offset_to_lonlat(4800, 4800)
    days = [DAYS[0] + timedelta(3), DAYS[6], DAYS[30] + timedelta(1), DAYS[20]]
    sites_path = tmp_directory / "sites.csv"
    sites_path.write_text("lat,lon,date\n" + "".join(f"{lat},{lon},{day}\n" for day in days))
    settings = workflows.PredictSettings(
        sites=sites_path, scenes=schedule.scenes_directory, model=schedule.model_directory, out=tmp_directory / "p"
    )
    summary = workflows.satellite_predict(settings)
    table = pd.read_csv(tmp_directory / "p/predictions.csv").fillna(-1)
    assert table.unlike_training.tolist() == [0, 1, 1, -1]
    assert table.age_days.tolist() == [3, 0, 1, -1]
    assert summary.metrics["unlike_training"] == 2


def assert_latest_passed_the_gate(schedule):
    latest = schedule.read_latest()
    assert {path.name for path in (schedule.output_directory / latest["date"]).iterdir()} >= MAP_FILES
    with rasterio.open(schedule.output_directory / latest["risk"]) as cog:
        age_days = cog.read(3)
        tags = cog.tags()
    metadata = json.loads(tags["basis"])
    assert tags["date"] == latest["date"]
    assert metadata["has_skill"]
    assert metadata["readable"] >= 0.8
    assert np.count_nonzero(age_days <= 15) >= metadata["cell_count"] / 2


@pytest.mark.parametrize(
    ("seed", "step_count", "stop_scan"),
    [
        (0, 10, interrupt_scan),
        pytest.param(1, 30, interrupt_scan, marks=pytest.mark.slow),
        pytest.param(2, 10, kill_scan, marks=pytest.mark.slow),
    ],
)
def test_latest_names_a_complete_passing_map_after_any_sequence_of_scans(schedule, seed, step_count, stop_scan):
    run_random_schedule(schedule, seed, step_count, stop_scan)


def run_random_schedule(schedule, seed, step_count, stop_scan):
    """Alternate random changes to the scenes with random scans, some of which `stop_scan` aborts."""
    generator = np.random.default_rng(seed)
    pass_index = 0
    unskilled_model = schedule.copy_model("unskilled", held_out={"roc_auc": 0.46})
    schedule.add_pass(DAYS[0])
    schedule.scan()
    for _ in range(step_count):
        event = generator.choice(["pass", "gap", "corrupt", "delete", "none"], p=[0.5, 0.15, 0.15, 0.1, 0.1])
        recent_day = get_pass_date(max(pass_index - int(generator.integers(3)), 0))
        recent_path = schedule.get_scene_path(recent_day)
        if event in ("pass", "gap"):
            pass_index += 1 if event == "pass" else 5
            schedule.add_pass(get_pass_date(pass_index), generator.choice([0, 0, 0.4, 0.8, 1]))
        elif event == "corrupt" and recent_path.exists():
            schedule.corrupt_pass(recent_day)
        elif event == "delete" and recent_path.exists():
            recent_path.unlink()
        overrides = generator.choice(
            [
                {},
                {"date": recent_day},
                {"date": f"{recent_day}/{recent_day + timedelta(40)}", "step_days": 20},
                {"date": schedule.read_latest()["date"], "area": OTHER_AREA},
                {"model": unskilled_model, "allow_unskilled": True},
            ],
            p=[0.4, 0.15, 0.25, 0.1, 0.1],
        )
        with suppress(VbdError):
            if generator.random() < 0.35:
                stop_scan(schedule, int(generator.integers(24)), **overrides)
            else:
                schedule.scan(**overrides)
        assert_latest_passed_the_gate(schedule)
    newest_day = get_pass_date(pass_index + 10)
    schedule.add_pass(newest_day)
    for _ in range(2):  # The first may finish a killed scan.
        with suppress(VbdError):
            schedule.scan()
    assert schedule.read_latest()["date"] == str(newest_day)
