"""Synthetic report data, and helpers that open reports in Chromium."""

import shutil
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest
import shapely
from playwright.sync_api import sync_playwright

from tests.helpers.sites import offset_to_lon_lat
from vbd.drone.export.evidence_file import SurveyMap
from vbd.drone.fieldwork.campaign.totals import count_before_and_after, summarize_round
from vbd.drone.media.images import encode_jpeg
from vbd.geo.map_layers import ImageLayer, LocalMercator
from vbd.report.drone.report_data import ReportData
from vbd.report.drone.scan_report import build_report_files
from vbd.report.translations import Translator

SCRIPT_INJECTION = "<script>alert(1)</script>"
FORMULA_INJECTION = "=1+1"
DESKTOP_VIEWPORT = {"width": 1280, "height": 900}
PHONE_VIEWPORT = {"width": 390, "height": 800}
CROP_JPEG = encode_jpeg(np.full((48, 48, 3), 120, np.uint8))
COVERAGE = shapely.box(*offset_to_lon_lat(-10, -10), *offset_to_lon_lat(210, 210))

at_both_widths = pytest.mark.parametrize("viewport", [DESKTOP_VIEWPORT, PHONE_VIEWPORT], ids=["desktop", "phone"])


def make_report_data(records, **overrides):
    """Return the data of a scan of `COVERAGE`, whose review rows are `records` in their order."""
    sites = [record for record in records if record.is_site]
    layer = ImageLayer(CROP_JPEG, -10, -210, 220, 220)
    fields = {
        "model": "models:/vbd-drone/1",
        "survey_map": SurveyMap(LocalMercator.from_center(*offset_to_lon_lat(0, 0)), [layer], COVERAGE, []),
        "sites": sites,
        "rounds": [summarize_round(records, ["2024-03-05"], 4.84)],
        "review_rows": records,
        "classes": ["tire", "watertank"],
        "crops": {record.id: CROP_JPEG for record in records},
        "before_after": count_before_and_after(sites, False),
    }
    return ReportData(**fields | overrides)


def write_report(directory, data, language="en", base_map=None):
    """Write the pages of `data`, and return the path of the report."""
    directory.mkdir(parents=True, exist_ok=True)
    for name, content in build_report_files(data, Translator(language), base_map).items():
        (directory / name).write_bytes(content)
    return directory / "report.html"


@contextmanager
def launch_chromium():
    executable = shutil.which("chromium")
    if not executable:
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=["--disable-quic", "--disable-gpu"])


@contextmanager
def open_page(browser, file, viewport=DESKTOP_VIEWPORT, offline=True):
    """Yield a page of `file`. Fail on a console message, error, dialog, horizontal overflow or `offline` request."""
    context = browser.new_context(viewport=viewport, offline=offline, has_touch=viewport is PHONE_VIEWPORT)
    page = context.new_page()
    page.set_default_timeout(20_000)
    errors = []
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: offline and not request.url.startswith("file:") and errors.append(request.url))
    page.goto(file.as_uri())
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
    context.close()
    assert not errors, errors


def press(page, target):
    """Tap a locator or an (x, y) position on a phone, and click it on a desktop."""
    is_phone = page.viewport_size == PHONE_VIEWPORT
    if isinstance(target, list | tuple):
        (page.touchscreen.tap if is_phone else page.mouse.click)(*target)
    else:
        (target.tap if is_phone else target.click)()


def get_screen_position(page, x, y):
    """Scroll to the map, and return the screen position of a point in the map's coordinates."""
    script = """([x, y]) => {
        reportMap.element.scrollIntoView();
        const point = reportMap.leaflet.latLngToContainerPoint(toLatLng(x, y));
        const { left, top } = reportMap.element.getBoundingClientRect();
        return [left + point.x, top + point.y];
    }"""
    return page.evaluate(script, [float(x), float(y)])


def click_marker(page, key):
    marker = page.evaluate("key => reportMap.markers.find(marker => marker.key === key)", key)
    press(page, get_screen_position(page, marker["x"], marker["y"]))


def list_marker_keys(page):
    """Return the keys of the markers that are drawn."""
    return set(page.evaluate("[...reportMap.markerLayer.circles.keys()].map(marker => marker.key)"))


def list_row_keys(page):
    return page.locator("tr[data-key]:visible").evaluate_all("rows => rows.map(row => row.dataset.key)")


def read_site_card(page):
    page.locator("#card").wait_for()
    return dict(zip(*(page.locator(f"#card {tag}").all_text_contents() for tag in ("dt", "dd")), strict=True))


def read_table(page, title):
    """Return the rows of the table under the heading `title`, each as its cells by column title."""
    section = page.locator("section.table").filter(has=page.get_by_role("heading", name=title, exact=True))
    titles = section.locator("th button").all_text_contents()
    rows = section.locator("tbody tr").evaluate_all("rows => rows.map(row => [...row.cells].map(c => c.textContent))")
    return [dict(zip(titles, cells, strict=True)) for cells in rows]


def print_pages(page):
    """Print to an A4 PDF, and return the text of each sheet."""
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not on the PATH")
    command = ["pdftotext", "-layout", "-", "-"]
    output = subprocess.run(command, input=page.pdf(format="A4"), capture_output=True, check=True).stdout
    return output.decode().split("\f")[:-1]
