"""The list, the map and the card of a scan's page, in a browser."""

import re
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest

from tests.helpers.pages import (
    COVERAGE,
    CROP_JPEG,
    FORMULA_INJECTION,
    SCRIPT_INJECTION,
    at_both_widths,
    click_marker,
    list_marker_keys,
    list_row_keys,
    make_report_data,
    open_page,
    press,
    print_pages,
    read_site_card,
    write_report,
)
from tests.helpers.sites import make_site
from vbd.drone.fieldwork.campaign.totals import ZoneStatistics
from vbd.geo.map_layers import ImageLayer
from vbd.geo.zones import Zone
from vbd.report import data_uri

SITES = [
    make_site(
        site_id,
        18 * (site_id % 11),
        18 * (site_id // 11),
        label=("watertank", "tire")[site_id % 2],
        score=site_id / 200,
        priority=site_id % 3 + 1,
        stop=131 - site_id,
        zone=f"Block {site_id % 9}",
    )
    for site_id in range(1, 131)
]
TIRE_KEYS = [f"site{site.id}" for site in SITES if site.label == "tire"]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return write_report(tmp_path_factory.mktemp("scan"), make_report_data(SITES))


@at_both_widths
def test_map_and_table_handle_clicks_and_escape_text(browser, tmp_directory, viewport):
    labels = (SCRIPT_INJECTION, FORMULA_INJECTION, "tire")
    sites = [
        make_site(
            site.id, 18 * (site.id % 11), 18 * (site.id // 11), labels[site.id % 3],
            score=site.score, zone=SCRIPT_INJECTION, source="/<img src=x>.mp4", priority=2,
        )
        for site in SITES
    ]  # fmt: skip
    zones = [(Zone(SCRIPT_INJECTION, COVERAGE), ZoneStatistics(SCRIPT_INJECTION, 4.8, 4.8, 130, 27.0))]
    texts = {"model": f"models:/{SCRIPT_INJECTION}", "notes": [SCRIPT_INJECTION], "place": SCRIPT_INJECTION}
    data = make_report_data(sites, zones=zones, classes=labels, **texts)
    with open_page(browser, write_report(tmp_directory, data, "pt"), viewport) as page:
        assert page.title() == "Possíveis criadouros"
        assert page.locator("script").count() == 5
        click_marker(page, "site60")
        expected_fields = {"ID": "60", "Objeto": SCRIPT_INJECTION, "Zona": SCRIPT_INJECTION, "Confiança": "0,30"}
        assert read_site_card(page).items() >= expected_fields.items()
        assert page.eval_on_selector("#card img", "photo => photo.decode().then(() => photo.naturalWidth)") == 48
        page.click("#card button")

        assert len(list_row_keys(page)) == 100
        page.click(".more:visible")
        assert len(list_row_keys(page)) == 130
        for _ in range(2):
            page.get_by_role("button", name="ID").first.click()
        assert list_row_keys(page)[0] == "site130"
        class_filter = page.get_by_role("combobox", name="Objeto")
        assert "pneu" in class_filter.inner_text()
        class_filter.select_option(FORMULA_INJECTION)
        assert len(list_row_keys(page)) == len(list_marker_keys(page)) == 44
        page.get_by_role("searchbox").fill("0,50")
        page.click("tr[data-key] img")
        assert read_site_card(page)["ID"] == "100"
        page.keyboard.press("Escape")
        assert page.is_hidden("#card")

        zoom = page.evaluate("reportMap.leaflet.getZoom()")
        page.get_by_label("Aproximar").click()
        assert page.evaluate("reportMap.leaflet.getZoom()") == pytest.approx(zoom + 1)
        page.get_by_role("tab", name="Revisão").click()
        assert SCRIPT_INJECTION in page.inner_text("#review-actions")


@at_both_widths
def test_keys_keep_their_default_action_after_a_row_is_clicked(browser, report, viewport):
    with open_page(browser, report, viewport) as page:
        press(page, page.locator("tr[data-key=site2] .id"))
        page.evaluate("window.cancelled = []; addEventListener('keydown', e => cancelled.push(e.defaultPrevented))")
        for key in ("Control+p", "Control+c", "Tab"):
            page.keyboard.press(key)
        assert page.evaluate("cancelled") == [False] * 5
        assert page.evaluate("document.getElementById('card').contains(document.activeElement)")
        page.locator("tr[data-key=site3]").press("Enter")
        assert read_site_card(page)["ID"] == "3"


@at_both_widths
def test_filter_and_list_agree_after_going_back(browser, report, viewport):
    with open_page(browser, report, viewport) as page:
        page.get_by_role("searchbox").fill("tire")
        page.get_by_role("combobox", name="Zone").select_option("Block 1")
        expected_keys = [f"site{site.id}" for site in SITES if (site.label, site.zone) == ("tire", "Block 1")]
        page.goto(report.with_name("public_report.html").as_uri())
        page.go_back()
        assert page.get_by_role("searchbox").input_value() == "tire"
        assert page.get_by_role("combobox", name="Zone").input_value() == "Block 1"
        assert list_row_keys(page) == expected_keys
        assert list_marker_keys(page) == set(expected_keys)


@at_both_widths
def test_search_finds_whole_numbers_and_starts_of_words(browser, report, viewport):
    conditions = {
        "8": lambda site: site.id == 8,
        "covered": lambda site: site.priority == 3,
        "UNCOVÉRED tir": lambda site: site.priority == 1 and site.label == "tire",
        "block 1": lambda site: site.zone == "Block 1",
        "tank": lambda site: site.label == "watertank",
        "800": lambda site: False,
    }
    with open_page(browser, report, viewport) as page:
        for query, is_match in conditions.items():
            page.get_by_role("searchbox").fill(query)
            assert list_row_keys(page) == [f"site{site.id}" for site in SITES if is_match(site)], query


@at_both_widths
def test_printout_names_the_filter_and_maps_exactly_the_listed_sites(browser, report, viewport):
    with open_page(browser, report, viewport) as page:
        click_marker(page, "site2")
        page.locator("#card .close").wait_for()
        for _ in range(3):
            page.get_by_label("Zoom in").dispatch_event("click")
        page.get_by_role("combobox", name="Object").select_option("tire")
        assert page.locator("#map .highlight").count() == 0
        assert list_marker_keys(page) < set(TIRE_KEYS)
        zoom = page.evaluate("reportMap.leaflet.getZoom()")
        sheets = print_pages(page)
        assert page.evaluate("reportMap.leaflet.getZoom()") == zoom
    assert len(sheets) > 2
    for sheet in sheets:
        assert "Object: tire · 65 / 130" in sheet
        assert re.search("ID +Object +Priority .* Outcome", sheet)
    map_text = sheets[0].partition("65 / 130")[2].partition("Priority 1")[0]
    scale = re.search(r"\d+ m\b", map_text)
    assert sorted(map(int, re.findall(r"\d+", map_text.replace(scale[0], "")))) == list(range(1, 131, 2))
    assert re.findall(r"(\d+) +tire", "".join(sheets)) == [str(site_id) for site_id in range(1, 131, 2)]


def test_printout_has_rows_beyond_those_on_the_screen(browser, report):
    with open_page(browser, report) as page:
        assert len(re.findall(r"\d+ +(?:tire|watertank)", "".join(print_pages(page)))) == 130
        assert len(list_row_keys(page)) == 100


@at_both_widths
def test_tapped_row_shows_its_map_stop_and_directions_without_covering_the_list(browser, report, viewport):
    site = SITES[19]
    with open_page(browser, report, viewport) as page:
        row = page.locator("tr[data-key=site20]")
        press(page, row.locator(".id"))
        assert read_site_card(page)["Stop"] == str(site.stop)
        row_box, card_box, next_row_box, inset_box, ring_box = (
            page.locator(selector).bounding_box()
            for selector in ("tr[data-key=site20]", "#card", "tr[data-key=site21]", "#inset", "#inset .highlight")
        )
        assert 0 <= row_box["y"] < card_box["y"]
        assert card_box["y"] + card_box["height"] <= min(next_row_box["y"], viewport["height"]) + 1
        for start, size in (("x", "width"), ("y", "height")):
            assert ring_box[start] + ring_box[size] / 2 == pytest.approx(inset_box[start] + inset_box[size] / 2, abs=2)
        center = page.evaluate("(({ lng, lat }) => reportMap.toLonLat(lng, -lat))(card.insetMap.getCenter())")
        assert center == pytest.approx([site.lon, site.lat], abs=1e-5)
        assert "Directions" in page.inner_text("#card")
        google, apple, geo = (
            page.get_by_role("link", name=name).get_attribute("href")
            for name in ("Google Maps", "Apple Maps", "Other map app")
        )
    position = f"{site.lat:.6f},{site.lon:.6f}"
    # Google's Maps URLs require api=1 and an encoded comma.
    assert urlsplit(google)[:3] == ("https", "www.google.com", "/maps/dir/")
    assert parse_qs(urlsplit(google).query) == {"api": ["1"], "destination": [position]}
    assert "," not in google
    # Apple's Map Links take the destination as daddr.
    assert urlsplit(apple)[:3] == ("https", "maps.apple.com", "/")
    assert parse_qs(urlsplit(apple).query) == {"daddr": [position]}
    # The grammar of RFC 5870 for WGS 84.
    assert re.fullmatch(r"geo:-?\d{1,2}(\.\d+)?,-?\d{1,3}(\.\d+)?", geo)
    assert geo == f"geo:{position}"


@at_both_widths
def test_link_ignores_the_tap_that_follows_the_opening_of_its_card(browser, report, viewport):
    # The listener records whether the page cancelled the click, and then cancels it, so that no link is opened.
    click_link = """() => new Promise(resolve => {
        addEventListener("click", e => { resolve(e.defaultPrevented); e.preventDefault(); }, { once: true });
        document.querySelector(".directions a").click();
    })"""
    with open_page(browser, report, viewport) as page:
        open_card = "document.querySelector('tr[data-key=site5]').click()"
        assert page.evaluate(f"() => {{ {open_card}; return ({click_link})(); }}") is True
        page.wait_for_timeout(550)
        assert page.evaluate(click_link) is False


def test_photos_beyond_the_size_limit_are_loaded_from_their_files(browser, tmp_directory, monkeypatch):
    monkeypatch.setattr(data_uri, "MAX_EMBEDDED_PHOTO_BYTES", len(CROP_JPEG))
    path = write_report(tmp_directory, make_report_data(SITES[:1], wide_photos={1: CROP_JPEG}))
    (tmp_directory / SITES[0].wide_photo_path).parent.mkdir()
    (tmp_directory / SITES[0].wide_photo_path).write_bytes(CROP_JPEG)
    read_photos = "photos => Promise.all(photos.map(p => p.decode().then(() => [p.src.slice(0, 4), p.naturalWidth])))"
    with open_page(browser, path) as page:
        page.click("tr[data-key] img")
        assert page.locator("#card .photos img").evaluate_all(read_photos) == [["data", 48], ["file", 48]]
        assert "Some photos are separate files" in page.inner_text("footer")


def test_list_is_readable_without_scripts(browser, report):
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(report.as_uri())
        assert f"{SITES[-1].lat:.6f}, {SITES[-1].lon:.6f}" in page.inner_text("body")


def test_image_without_georeference_has_a_map_in_pixels(browser, tmp_directory):
    site = make_site(1, lon=None, lat=None, error_m=None, center_x_px=60, center_y_px=30, priority=2)
    data = make_report_data([site])
    survey_map = replace(data.survey_map, projection=None, layers=[ImageLayer(CROP_JPEG, 0, 0, 240, 120)])
    with open_page(browser, write_report(tmp_directory, replace(data, survey_map=survey_map))) as page:
        box = page.locator("#map img").bounding_box()
        page.mouse.click(box["x"] + box["width"] / 4, box["y"] + box["height"] / 4)
        assert read_site_card(page)["ID"] == "1"
        assert page.is_hidden(".directions")
        assert not page.locator(".leaflet-control-scale, #add-site").count()


def test_scan_without_sites_opens(browser, tmp_directory):
    with open_page(browser, write_report(tmp_directory, make_report_data([]))) as page:
        assert "No site is listed." in page.inner_text("body")
        page.get_by_role("tab", name="Review").click()
        page.keyboard.press("y")
        assert page.inner_text("#review output") == "0 of 0 reviewed"


def test_base_map_is_requested_only_when_configured_and_enabled(browser, report, tmp_directory):
    requested_tiles = []

    class TileHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            requested_tiles.append(tuple(map(int, self.path.strip("/").split("/"))))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(CROP_JPEG)

    assert re.search('img-src ([^"]*)', report.read_text("utf-8"))[1].split() == ["data:"]
    with ThreadingHTTPServer(("127.0.0.1", 0), TileHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url_template = f"http://127.0.0.1:{server.server_port}/{{z}}/{{x}}/{{y}}"
        path = write_report(tmp_directory, make_report_data(SITES), base_map=url_template)
        with open_page(browser, path, offline=False) as page:
            page.get_by_label("Zoom out").click()
            assert not requested_tiles
            assert not page.locator(".leaflet-tile").count()
            page.check("#online")
            while len(requested_tiles) < page.locator(".leaflet-tile").count():
                page.wait_for_timeout(50)
        server.shutdown()
    tiles_per_axis = 2 ** requested_tiles[0][0]
    x = (180 - 47.06) / 360
    y = (1 - np.arcsinh(np.tan(np.radians(-22.9))) / np.pi) / 2
    assert (requested_tiles[0][0], int(x * tiles_per_axis), int(y * tiles_per_axis)) in requested_tiles


def test_crowded_map_draws_dots_until_it_is_zoomed_in(browser, tmp_directory):
    sites = [make_site(index + 1, 5 * (index % 40), 5 * (index // 40), priority=1) for index in range(1200)]
    count_red_pixels = """tiles => tiles
        .flatMap(tile => [...new Uint32Array(tile.getContext("2d").getImageData(0, 0, 256, 256).data.buffer)])
        .filter(abgr => abgr === 0xff1c19d7).length"""
    with open_page(browser, write_report(tmp_directory, make_report_data(sites, crops={}))) as page:
        assert not list_marker_keys(page)
        assert page.locator(".dots canvas").evaluate_all(count_red_pixels) == 9 * len(sites)
        click_marker(page, "site820")
        assert read_site_card(page)["ID"] == "820"
        page.evaluate("reportMap.leaflet.zoomIn(2)")
        assert "site820" in list_marker_keys(page)
        assert not page.locator(".dots").count()
