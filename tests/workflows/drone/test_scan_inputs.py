"""Which inputs make a scan `partial`, and inputs that must not make it fail."""

import json
import os
import shutil
from dataclasses import replace
from types import SimpleNamespace

import av
import numpy as np
import pandas as pd
import pytest
import shapely
from PIL import Image
from upath import UPath

from tests.helpers import flights
from tests.helpers.images import write_photo
from tests.helpers.videos import corrupt_frame, write_video
from vbd import workflows
from vbd.drone.detection.resolution import WorkingResolution
from vbd.drone.geolocation.diagnostics import list_unreliable_inputs
from vbd.inputs.image_selection import select_images

PIXELS = np.zeros((20, 30, 3), np.uint8)
CARD = SimpleNamespace(working_resolution=WorkingResolution(0.07, "video", 640))


def select_directory(directory, named_paths=(), gsd_m=None):
    return select_images(sorted(directory.iterdir()), named_paths, gsd_m, has_videos=False)


def get_skipped_names(result):
    return [UPath(entry.input).name for entry in result.skipped]


def test_multispectral_bands_are_ignored_with_one_note(tmp_directory):
    write_photo(tmp_directory / "DJI_1_D.JPG", PIXELS, 12, 42)
    for band in ("G", "R", "RE", "NIR"):
        Image.fromarray(np.zeros((8, 8), np.uint16)).save(str(tmp_directory / f"DJI_1_MS_{band}.TIF"))
    selection = select_directory(tmp_directory)
    [note] = selection.notes
    assert "4 multispectral band files" in note
    assert len(selection.photos) == 1
    assert selection.skipped == []


def test_photos_without_gps_are_listed_and_a_screenshot_is_only_noted(tmp_directory):
    write_photo(tmp_directory / "fix.jpg", PIXELS, 12, 42)
    write_photo(tmp_directory / "no fix.jpg", PIXELS[:10], 0, 0)
    Image.fromarray(PIXELS).save(str(tmp_directory / "stripped.jpg"))
    Image.fromarray(PIXELS[:5]).save(str(tmp_directory / "screenshot.png"))
    selection = select_directory(tmp_directory, gsd_m=0.05)
    assert get_skipped_names(selection) == ["no fix.jpg", "stripped.jpg"]
    assert selection.orthophotos == []
    assert "screenshot.png" in selection.notes[0]

    selection = select_directory(tmp_directory, named_paths=set(tmp_directory.iterdir()), gsd_m=0.05)
    assert get_skipped_names(selection) == ["no fix.jpg", "stripped.jpg"]
    assert len(selection.orthophotos) == 3


def test_images_are_all_scanned_if_none_has_a_position(tmp_directory):
    for name in ("a.jpg", "b.jpg"):
        write_photo(tmp_directory / name, PIXELS, 0, 0)
    selection = select_directory(tmp_directory, gsd_m=0.05)
    assert [image.pixel_m for image in selection.orthophotos] == [(0.05, 0.05)] * 2
    assert selection.skipped == []


@pytest.mark.parametrize(
    ("log", "gsd_m", "expected"),
    [
        ({}, None, None),
        ({"height_above_takeoff_m": lambda column: column * np.nan}, None, "scale was guessed; give --gsd"),
        ({"height_above_takeoff_m": lambda column: column * np.nan}, 0.02, None),
        ({"pitch_deg": lambda column: column * 0}, None, "give --pitch"),
        ({"pitch_deg": lambda column: np.append(0, column[1:])}, None, None),
        ({"time_s": lambda column: column / 2}, None, "has 5 examined frames over 5 s from a GPS fix"),
    ],
)
def test_assumed_scale_and_missing_positions_are_reported(log, gsd_m, expected):
    survey = flights.simulate_survey(flights.build_leg(0, 160j, 0), [], log=log)
    survey = replace(survey, footage=replace(survey.footage, gsd_m=gsd_m))
    reasons = [entry.reason for entry in list_unreliable_inputs([survey], CARD)]
    assert len(reasons) == (expected is not None)
    assert all(expected in reason for reason in reasons)


@pytest.mark.slow
def test_scan_of_a_latin_1_file_with_a_damaged_frame_writes_all_its_sites(demo, flight_video, tmp_directory):
    with av.open(str(flight_video)) as container:
        frames = zip(range(72), container.decode(video=0), strict=False)
        images = [frame.to_ndarray(format="rgb24") for _, frame in frames]
    video = write_video(tmp_directory / "clip.mp4", images)
    corrupt_frame(video, 23)
    try:
        video = video.rename(tmp_directory / os.fsdecode(b"S\xe3o.mp4"))
    except (OSError, UnicodeError):
        pytest.skip("this file system accepts only UTF-8 names")
    shutil.copy(flight_video.with_suffix(".srt"), video.with_suffix(".srt"))
    zones = tmp_directory / "zones.geojson"
    zones.write_text(shapely.to_geojson(shapely.box(0, 0, 1, 1)))
    output_directory = tmp_directory / "out"
    settings = workflows.ScanSettings(
        model=demo.training.out, executor="local", inputs=video, out=output_directory, review_video=True, zones=zones
    )
    summary = workflows.drone_scan(settings)

    sites = pd.read_csv(output_directory / "sites.csv")
    assert set(sites.source) == {str(tmp_directory / "São.mp4")}
    assert summary.status == "partial"
    [skipped] = json.loads((output_directory / "summary.json").read_text())["skipped"]
    assert skipped["input"] == str(tmp_directory / "São.mp4")
    assert "gray frames" in skipped["reason"]
    with av.open(str(output_directory / "review/São.mp4")) as review:
        assert review.streams.video[0].frames == 72
    assert pd.read_csv(output_directory / "zones.csv", keep_default_na=False)[["zone", "sites"]].values.tolist() == [
        ["", len(sites)]
    ]
