"""Reviews and a field round, through the workflows. The model is untrained, so its detections are arbitrary."""

import json
import re
import shlex
import shutil
import subprocess
import sys

import pandas as pd
import pytest
import shapely
from shapely.geometry import mapping
from upath import UPath

from tests.helpers import images
from tests.helpers.interrupted_rescans import fill_workbook
from tests.helpers.sites import update_geopackage
from vbd import workflows
from vbd.cli import main
from vbd.cli.config_file import read_config
from vbd.drone.fieldwork.review.reviewed_sites import read_reviewed_sites
from vbd.errors import InputError
from vbd.io.tables import to_geojson
from vbd.synthetic import drone_scene

SITE_COUNT = 12


def read_table(directory, name="sites.csv"):
    return pd.read_csv(directory / name, index_col=0 if name != "visits.csv" else "ID")


def write_grid(path, bounds, cell_count, field):
    west, south, east, north = bounds
    width = (east - west) / cell_count
    height = (north - south) / cell_count
    corners = [
        (west + column * width, south + row * height) for row in range(cell_count) for column in range(cell_count)
    ]
    cells = [mapping(shapely.box(x, y, x + width, y + height)) for x, y in corners]
    path.write_bytes(to_geojson([(cell, {field: f"{field} {index}"}) for index, cell in enumerate(cells)]))
    return path


@pytest.fixture(scope="module")
def first_scan(tmp_path_factory, stored_models):
    """The settings of a scan that has at least `SITE_COUNT` sites, and candidates."""
    directory = UPath(tmp_path_factory.mktemp("review"))
    pixels, transform = images.render_orthophoto(drone_scene.build_scene(2, row_count=1))
    orthophoto = images.write_orthophoto(directory / "ortho.tif", pixels[:140, :140], transform)
    settings = {"inputs": orthophoto, "model": stored_models / "drone-model", "device": "cpu"}
    workflows.drone_scan(workflows.ScanSettings(**settings, out=directory / "probe", tau=1))
    settings["tau"] = float(read_table(directory / "probe", "review.csv").score.nlargest(SITE_COUNT).min())
    shutil.copytree(directory / "probe/work", directory / "scan/work")
    shutil.copy(directory / "probe/.vbd-job.json", directory / "scan")
    workflows.drone_scan(workflows.ScanSettings(**settings, out=directory / "scan"))
    return settings | {"out": directory / "scan"}


@pytest.fixture
def scan(first_scan, tmp_directory):
    return UPath(shutil.copytree(first_scan["out"], tmp_directory / "scan"))


def test_verdicts_hold_in_lists_rescans_and_comparisons(first_scan, scan, tmp_directory):
    sites = read_table(scan)
    review = read_table(scan, "review.csv")
    assert ["id", *review.columns] == ["id", "label", "score", "lon", "lat", "crop", "verdict"]
    assert all((scan / crop).is_file() for crop in review.crop)
    rejected_id, relabeled_id = sites.index[:2]
    candidate_id = review.index.difference(sites.index)[0]
    review["verdict"] = pd.Series({rejected_id: "rejected", relabeled_id: "pool+open", candidate_id: "confirmed"})
    missed_row = f",bucket,,{sites.lon.max() + 1e-4},{sites.lat.max()},,\n"
    (tmp_directory / "verdicts.csv").write_text(review.to_csv() + missed_row)
    expected_ids = {*sites.index, candidate_id, review.index.max() + 1} - {rejected_id}

    program = "import sys, vbd.workflows as w\nw.drone_review(w.ReviewSettings(scan=sys.argv[1], files=sys.argv[2]))\n"
    program += "assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", program, str(scan), str(tmp_directory / "verdicts.csv")], check=True)
    reviewed = read_table(scan)
    counts = json.loads((scan / "summary.json").read_bytes())["metrics"]["site"]
    assert set(reviewed.index) == set(read_table(scan, "visits.csv").index) == expected_ids
    assert reviewed.loc[relabeled_id, ["label", "open"]].tolist() == ["pool", 1]
    assert sum(row["count"] for row in counts.values()) == len(expected_ids)
    assert {int(path.stem) for path in scan.glob("crops/*")} == expected_ids - {review.index.max() + 1}
    records = {record.id: record for record in read_reviewed_sites(scan)}
    assert [record.origin for record in records.values()] == ["detected", "detected", "candidate", "added"]
    assert records[rejected_id].source == str(first_scan["inputs"])
    assert shapely.box(*records[rejected_id].box_xyxy).contains(shapely.Point(sites.loc[rejected_id, ["x", "y"]]))

    workflows.drone_scan(workflows.ScanSettings(**first_scan | {"out": scan, "tau": 1}))
    assert set(read_table(scan).index) == set(records) - {rejected_id}
    workflows.drone_scan(workflows.ScanSettings(**first_scan | {"out": scan}))
    pd.testing.assert_frame_equal(read_table(scan), reviewed)

    settings = workflows.DroneCompareSettings(before=scan, after=first_scan["out"], out=tmp_directory / "changes")
    summary = workflows.drone_compare(settings)
    changes = read_table(tmp_directory / "changes", "changes.csv")
    assert set(changes.index) == expected_ids
    assert changes.loc[relabeled_id, ["change", "label"]].tolist() == ["remains", "pool"]
    assert summary.metrics["gone"] == 0


def test_teams_copies_are_merged_and_lists_keep_pending_sites(scan, tmp_directory, monkeypatch):
    bounds = shapely.from_geojson((scan / "coverage.geojson").read_text()).buffer(1e-5).bounds
    write_grid(tmp_directory / "blocks.geojson", bounds, 2, "name")
    write_grid(tmp_directory / "lots.geojson", bounds, 12, "address")
    monkeypatch.chdir(tmp_directory)
    workflows.drone_review(workflows.ReviewSettings(scan=scan, zones="blocks.geojson", parcels="lots.geojson", teams=2))
    monkeypatch.chdir(scan)
    sites = read_table(scan)
    assert sites.groupby("parcel").team.nunique().max() == 1
    treated_id, false_id, closed_id, *_ = sites.index[sites.team == 1].tolist()
    larvae_id = sites.index[sites.team == 2][0]

    (tmp_directory / "returned").mkdir()
    outcomes = {treated_id: "treated", false_id: "false", closed_id: "closed"}
    (tmp_directory / "returned/1.xlsx").write_bytes(
        fill_workbook((scan / "teams/01/visits.xlsx").read_bytes(), outcomes)
    )
    geopackage = shutil.copy(scan / "teams/02/sites.gpkg", tmp_directory / "returned/2.gpkg")
    update_geopackage(
        geopackage, f"UPDATE sites SET outcome = 'larvae', visit_date = '2027-02-01' WHERE id = {larvae_id}"
    )
    (scan / "visits.csv").write_text(f"ID,Outcome\n{closed_id},refused\n")
    summary = workflows.drone_review(workflows.ReviewSettings(scan=scan, files=tmp_directory / "returned"))

    merged = read_table(scan)
    assert merged.outcome.dropna().to_dict() == {
        treated_id: "treated",
        closed_id: "refused; closed",
        larvae_id: "larvae",
    }
    assert merged.team.to_dict() == sites.team.drop(false_id).to_dict()
    assert set(read_table(scan, "visits.csv").index) == set(sites.index) - {treated_id, false_id}
    assert set(pd.read_excel(scan / "teams/01/visits.xlsx").ID) == set(merged.index[merged.team == 1]) - {treated_id}
    assert read_table(scan, "conflicts.csv").value.to_dict() == {closed_id: "closed"}
    totals = summary.metrics["campaign"]
    assert [totals[key] for key in ("pending", "larvae", "treated", "rejected")] == [len(sites) - 2, 1, 1, 1]


def test_invalid_copy_changes_no_result(scan, tmp_directory):
    (tmp_directory / "good.csv").write_text("id,verdict\n1,rejected\n")
    (tmp_directory / "bad.csv").write_text("id,verdict\n2,maybe\n")
    expected = {path: path.read_bytes() for path in scan.glob("[!.]*.*")}
    with pytest.raises(InputError, match=r"bad\.csv: row 2 has the verdict 'maybe'"):
        workflows.drone_review(
            workflows.ReviewSettings(scan=scan, files=[tmp_directory / "good.csv", tmp_directory / "bad.csv"])
        )
    assert {path: path.read_bytes() for path in expected} == expected


@pytest.mark.parametrize("page", ["city-guide.md", "city-guide.pt.md", "field-work.md", "review.md"])
def test_documented_commands_have_valid_settings(page, monkeypatch):
    """These commands need a city's files, so the test of the manual does not run them."""
    monkeypatch.setattr(workflows, "_run_job", lambda *_: sys.exit("settings accepted"))
    blocks = re.findall(
        r"```shell\n(.*?)```", (UPath(__file__).parents[3] / "docs" / page).read_text("utf-8"), re.DOTALL
    )
    commands = "".join(blocks).replace("\\\n", "").splitlines()
    assert commands
    for command in commands:
        with pytest.raises(SystemExit, match="settings accepted"):
            main(shlex.split(command)[1:])


def test_example_job_file_is_valid():
    settings = workflows.ReviewSettings.parse(read_config(str(UPath(__file__).parents[3] / "jobs/drone_review.yaml")))
    assert len(settings.files) == 3
