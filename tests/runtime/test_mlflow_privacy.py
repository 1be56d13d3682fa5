"""Private data reaches MLflow only with `--log-locations`."""

import json
from pathlib import Path

import mlflow
import pytest

from tests.helpers.scenes import offset_to_lonlat, write_product
from tests.helpers.videos import make_indexed_frame, write_video
from vbd import workflows
from vbd.errors import Skipped
from vbd.report.page import Page
from vbd.report.translations import ENGLISH
from vbd.runtime.job import JobRequest, start_job
from vbd.runtime.mlflow_privacy import WITHHELD, PrivacyFilter

NAME = "Zuleika Quaresma"
PHONE = "5519987650001"
LATITUDE = "43.04517"
ROW = f"{NAME},{PHONE},{LATITUDE}"


def read_logged_text(run_id):
    """Return all that MLflow holds of a run and its children, artifacts included."""
    client = mlflow.MlflowClient()
    run = client.get_run(run_id)
    files = Path(mlflow.artifacts.download_artifacts(run_id=run_id)).rglob("*") if client.list_artifacts(run_id) else []
    texts = [f"{file.name} {file.read_text('latin-1')}" for file in files if file.is_file()]
    children = client.search_runs([run.info.experiment_id], f"tags.mlflow.parentRunId = '{run_id}'")
    return "\n".join(
        [
            json.dumps(run.to_dictionary(), default=str),
            *texts,
            *(read_logged_text(child.info.run_id) for child in children),
        ]
    )


@pytest.mark.parametrize("log_locations", [False, True])
def test_private_text_is_logged_only_with_log_locations(tmp_directory, log_locations):
    settings = workflows.MapSettings(
        area=f"11.2,{LATITUDE},11.21,43.05",
        date="latest",
        scenes="s",
        model="m",
        out=tmp_directory,
        log_locations=log_locations,
    ).model_dump() | {"unlisted_setting": f"setting of {NAME}"}
    with start_job(JobRequest("test", tmp_directory, settings, None, None, 0), [], []) as job:
        job.publish_file("scores.csv", b"roc_auc\n0.9375")
        job.publish_file("predictions.csv", f"published {ROW}".encode())
        job.run.log_table("unlisted.json", [{"owner": f"table {ROW}"}])
        job.run.log_tags({"unlisted": f"tag {ROW}"})
        with job.run.start_child_run("fold 1") as child:
            child.log_file("held_out.csv", f"child file {ROW}".encode())
            child.log_settings({"site": f"child setting {ROW}"})
        job.summary.notes.append(f"note {ROW}")
        job.summary.skipped.append(Skipped("traps.csv", f"skipped {ROW}"))
    logged = read_logged_text(job.run.id)
    assert "0.9375" in logged
    assert [sentinel in logged for sentinel in (NAME, PHONE, LATITUDE)] == [log_locations] * 3
    channels = ["published", "table", "tag", "child file", "child setting", "note", "skipped", "setting of"]
    assert [f"{channel} {NAME}" in logged for channel in channels] == [log_locations] * len(channels)
    assert ROW in (tmp_directory / "predictions.csv").read_text()
    assert ROW in (tmp_directory / "summary.json").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("log_locations", [False, True])
def test_predict_logs_table_cells_only_with_log_locations(tmp_directory, stored_models, log_locations):
    write_product(tmp_directory / "scenes", B02=500, B03=800, B04=850, B8A=2500, B11=2000, SCL=4)
    longitude, latitude = (f"{degrees:.5f}" for degrees in offset_to_lonlat(2000, 2000))
    rows = [f"{latitude},{longitude},{day},{NAME},{PHONE}" for day in ("2018-06-02", f"ask {NAME}")]
    (tmp_directory / "sites.csv").write_text("\n".join(["latitude,longitude,date,owner,phone", *rows]))
    summary = workflows.satellite_predict(
        workflows.PredictSettings(
            sites=tmp_directory / "sites.csv", scenes=tmp_directory / "scenes", model=stored_models / "satellite-model",
            out=tmp_directory / "out", log_locations=log_locations,
        )
    )  # fmt: skip
    assert summary.metrics["scored"] == 1
    logged = read_logged_text(summary.mlflow_run_id)
    assert [sentinel in logged for sentinel in (NAME, PHONE, latitude)] == [log_locations] * 3


@pytest.mark.slow
@pytest.mark.parametrize("log_locations", [False, True])
def test_drone_scan_logs_positions_only_with_log_locations(tmp_directory, stored_models, log_locations):
    write_video(tmp_directory / "v.mp4", map(make_indexed_frame, range(6)))
    (tmp_directory / "v.srt").write_text("1\n00:00:00,000 --> 00:00:01,000\nGPS(8.25555,47.51755,17) BAROMETER:8\n")
    summary = workflows.drone_scan(
        workflows.ScanSettings(
            inputs=[tmp_directory / "v.mp4", tmp_directory / "missing.mp4"], model=stored_models / "drone-model",
            out=tmp_directory / "out", log_locations=log_locations,
        )
    )  # fmt: skip
    assert ("47.517" in read_logged_text(summary.mlflow_run_id)) == log_locations
    report = (tmp_directory / "out/report.html").read_text()
    assert "missing.mp4: does not exist" in report
    assert tmp_directory.name not in report


@pytest.mark.parametrize("area", ["11.2,43.0,11.3,43.1", "-47.06, -22.9, -47.05, -22.8", "5e5,4e6,6e5,5e6@EPSG:32633"])
def test_area_is_withheld_as_coordinates_and_logged_as_path(area):
    assert PrivacyFilter().filter_settings({"area": area, "seed": 3}) == {"area": WITHHELD, "seed": 3}
    assert PrivacyFilter().filter_settings({"area": "italy.gpkg"}) == {"area": "italy.gpkg"}


@pytest.mark.parametrize(
    ("note", "expected"),
    [
        (Skipped("/home/ana/São José, 1/v.mp4", "is damaged"), "v.mp4: is damaged"),
        (Skipped("/home/ana/flights", "holds no .mp4 file"), "flights: holds no .mp4 file"),
        (Skipped(r"C:\Users\Ana Maria\v.mp4", r"has no log in C:\Users\Ana Maria\logs"), "v.mp4: has no log in logs"),
        (Skipped("s3://bucket/ana/v.mp4", "cannot be read"), "v.mp4: cannot be read"),
        (
            Skipped("v.mp4", "cannot be read ([Errno 2] '/home/ana/a b/v.mp4')"),
            "v.mp4: cannot be read ([Errno 2] 'v.mp4')",
        ),
        ("/home/ana/a b/v.mp4 is flown at 3 m/s, unlike /home/ana/w.mp4", "v.mp4 is flown at 3 m/s, unlike w.mp4"),
        ("/home/ana/january and /home/ana/march overlap", "january and march overlap"),
        ("row 3 has S/I on 03/04/2018; see https://host/a/b", "row 3 has S/I on 03/04/2018; see https://host/a/b"),
    ],
)
def test_report_shows_no_absolute_path(note, expected):
    html = Page("Title", None, {}, [], [note]).render_html(ENGLISH).decode()
    assert f"<li>{expected}</li>" in html.replace("&#39;", "'")
