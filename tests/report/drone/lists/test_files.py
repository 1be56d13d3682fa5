import csv
import io
import sqlite3
import zipfile
from contextlib import closing
from html import escape
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pyogrio
import pytest
import shapely

from tests.helpers.pages import CROP_JPEG, FORMULA_INJECTION, SCRIPT_INJECTION, make_report_data
from tests.helpers.sites import make_site
from vbd import parallel
from vbd.drone.export.evidence_file import SurveyMap
from vbd.drone.fieldwork.campaign.totals import ZoneStatistics
from vbd.drone.fieldwork.campaign.visit_planning import group_by_team, summarize_team
from vbd.drone.fieldwork.site_record import OUTCOME_CODES, Verdict, Visit
from vbd.errors import InvalidFileError
from vbd.geo.zones import Zone
from vbd.report.drone.field_files import plan_file_groups, write_file_groups
from vbd.report.drone.lists.reader import read_entries
from vbd.report.drone.report_data import ReportData
from vbd.report.translations import LANGUAGES, Translator

VISITS = [Visit("larvae", "2027-03-04", FORMULA_INJECTION), Visit(), Visit("tampa ]]> & <não> fecha")]
SITES = [
    make_site(
        site_id, 10 * site_id, label=text, zone=text, source=f"/flights/{FORMULA_INJECTION}.mp4", stop=1,
        priority=site_id, code=text, visit=VISITS[site_id - 1],
    )
    for site_id, text in enumerate((SCRIPT_INJECTION, FORMULA_INJECTION, "São\x0bJosé"), 1)
]  # fmt: skip
AREA = shapely.box(-47.07, -22.91, -47.05, -22.89)


def build_files(language="en"):
    statistics = ZoneStatistics(FORMULA_INJECTION, 2, 1, 1, 1)
    photos = dict.fromkeys((1, 2, 3), CROP_JPEG)
    data = ReportData(
        model="model", survey_map=SurveyMap(None, [], AREA, []), sites=SITES, rounds=[], classes=["tire"], crops=photos,
        wide_photos=photos, zones=[(Zone(FORMULA_INJECTION, AREA), statistics)],
    )  # fmt: skip
    (group,) = plan_file_groups(data, [], [statistics], Translator(language))
    return dict(group.iter_list_files())


def test_user_text_is_escaped_in_all_formats():
    files = build_files()
    workbook = openpyxl.load_workbook(io.BytesIO(files["visits.xlsx"]))
    assert [cell.value for cell in workbook["Visits"]["A"]] == ["Zone", SCRIPT_INJECTION, FORMULA_INJECTION, "São José"]
    assert "f" not in {cell.data_type for sheet in workbook for row in sheet for cell in row}
    assert len(workbook["Visits"]._images) == 3
    assert workbook["Zones"]["A2"].value == FORMULA_INJECTION
    rows = list(csv.reader(io.StringIO(files["visits.csv"].decode("utf-8-sig"))))
    assert rows[2][0] == f"'{FORMULA_INJECTION}"
    assert not any(cell.startswith("=") for row in rows for cell in row)
    assert pyogrio.list_layers(files["visits.kml"])[:2, 0].tolist() == [SCRIPT_INJECTION, FORMULA_INJECTION]
    metadata, _, _, columns = pyogrio.raw.read(files["visits.kml"], 0)
    description = dict(zip(map(str.lower, metadata["fields"]), columns, strict=True))["description"][0]
    assert escape(SCRIPT_INJECTION) in description
    assert "<script" not in description
    assert "crops/00001.jpg" in description


def test_workbook_has_a_translated_pick_list_on_its_last_column():
    sheet = openpyxl.load_workbook(io.BytesIO(build_files("pt")["visits.xlsx"])).worksheets[0]
    [validation] = sheet.data_validations.dataValidation
    assert validation.formula1 == '"tratado,removido,larvas,fechado,recusado,falso"'
    assert sheet.cell(2, sheet.max_column).coordinate in validation


def test_kmz_holds_the_photos_that_it_shows():
    with zipfile.ZipFile(io.BytesIO(build_files()["visits.kmz"])) as archive:
        document, *photo_names = archive.namelist()
        assert {"crops/00002.jpg", "surroundings/00002.jpg"} < set(photo_names)
        assert all(f'src="{name}"'.encode() in archive.read(document) for name in photo_names)


def test_geopackage_has_photos_styled_layers_and_a_pick_list(tmp_directory):
    (tmp_directory / "sites.gpkg").write_bytes(build_files("fr")["sites.gpkg"])
    with closing(sqlite3.connect(tmp_directory / "sites.gpkg")) as connection:
        styles = dict(connection.execute("SELECT f_table_name, styleQML FROM layer_styles WHERE useAsDefault"))
        assert connection.execute("SELECT photo, wide_photo FROM sites").fetchall() == [(CROP_JPEG, CROP_JPEG)] * 3
    options = ElementTree.fromstring(styles["sites"]).findall(".//field[@name='outcome']//Option[@value]")
    assert list(styles) == ["sites", "zones", "coverage"]
    assert tuple(option.get("value") for option in options[1:]) == OUTCOME_CODES
    assert options[1].get("name") == "traité"


@pytest.mark.parametrize("language", LANGUAGES)
def test_visits_round_trip_through_every_format(tmp_directory, language):
    for name, content in build_files(language).items():
        (tmp_directory / name).write_bytes(content)
        entries = read_entries(tmp_directory / name)
        assert [(entry.site_id, entry.lon, entry.lat, entry.visit) for entry in entries] == [
            (site.id, site.lon, site.lat, site.visit) for site in SITES
        ], name


@pytest.mark.parametrize("language", LANGUAGES)
def test_outcomes_round_trip_through_workbook_and_excel_csv(tmp_directory, language):
    files = build_files(language)
    workbook = openpyxl.load_workbook(io.BytesIO(files["visits.xlsx"]))
    workbook.worksheets[0].cell(3, workbook.worksheets[0].max_column, "tampada; voltar amanhã")
    workbook.worksheets[0].insert_rows(1, 2)
    workbook.save(str(tmp_directory / "visits.xlsx"))
    rows = list(csv.reader(io.StringIO(files["visits.csv"].decode("utf-8-sig"))))
    rows[2][-1] = "tampada; voltar amanhã"
    text = io.StringIO()
    csv.writer(text, delimiter=";").writerows([cell.replace(".", ",") for cell in row] for row in rows)
    (tmp_directory / "visits.csv").write_bytes(text.getvalue().encode("cp1252"))
    for name in ("visits.xlsx", "visits.csv"):
        entries = read_entries(tmp_directory / name)
        assert [entry.site_id for entry in entries] == [1, 2, 3]
        assert entries[1].visit == Visit("tampada; voltar amanhã")
        assert (entries[1].lon, entries[1].lat) == (SITES[1].lon, SITES[1].lat)


def test_point_added_to_a_geopackage_is_a_missed_site(tmp_directory):
    path = tmp_directory / "sites.gpkg"
    path.write_bytes(build_files()["sites.gpkg"])
    columns = [np.array(["tire"], object), np.array(["treated"], object)]
    point = shapely.to_wkb([shapely.Point(-47.061, -22.901)])
    options = {"layer": "sites", "geometry_type": "Point", "crs": "EPSG:4326", "append": True}
    pyogrio.raw.write(str(path), point, columns, ["label", "outcome"], **options)
    entry = read_entries(path, ["tire"])[-1]
    assert (entry.site_id, entry.lon, entry.verdict, entry.visit) == (None, -47.061, Verdict("tire"), Visit("treated"))


def test_geopackage_is_rejected_while_edits_are_in_its_log(tmp_directory):
    path = tmp_directory / "sites.gpkg"
    path.write_bytes(build_files()["sites.gpkg"])
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; UPDATE layer_styles SET owner = 'team'")
        with pytest.raises(InvalidFileError, match="close QGIS"):
            read_entries(path)
    assert len(read_entries(path)) == 3


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("visits.csv", "ID,Notes\n1,ok", "no header"),
        ("visits.csv", "ID,Outcome\n,ok", "row 2 .* ID"),
        ("visits.csv", "ID,Outcome\n1,shut, come back", "more cells"),
        ("sites.gpkg", "SQLite format 3", "not a whole GeoPackage"),
        ("visits.kml", "<kml><Document>", "not well-formed"),
    ],
)
def test_malformed_visit_list_is_rejected(tmp_directory, name, text, message):
    (tmp_directory / name).write_text(text)
    with pytest.raises(InvalidFileError, match=message):
        read_entries(tmp_directory / name)


@pytest.mark.slow
def test_processes_write_the_same_team_files_as_the_driver(tmp_directory, monkeypatch):
    sites = [
        make_site(site_id, 10 * site_id, team=site_id % 2 + 1, stop=site_id, priority=1) for site_id in range(1, 7)
    ]
    teams = [summarize_team(*item) for item in group_by_team(sites).items()]
    data = make_report_data(sites, teams=teams)
    groups = plan_file_groups(data, [], [], Translator("pt"))
    write_file_groups(groups, tmp_directory / "driver", None)
    monkeypatch.setattr(parallel, "_MIN_PARALLEL_SITE_COUNT", 0)
    write_file_groups(groups, tmp_directory / "processes", None)
    for team in ("01", "02"):
        for name in ("report.html", "sites.gpkg", "visits.kmz"):
            actual, expected = (tmp_directory / root / "teams" / team / name for root in ("processes", "driver"))
            assert actual.read_bytes() == expected.read_bytes()
        workbook = openpyxl.load_workbook(str(tmp_directory / "processes/teams" / team / "visits.xlsx"))
        assert workbook.active.max_row == 4
