"""The review tab of a scan's page, in a browser."""

import csv
from dataclasses import replace

import pytest

from tests.helpers.pages import (
    FORMULA_INJECTION,
    PHONE_VIEWPORT,
    at_both_widths,
    click_marker,
    get_screen_position,
    make_report_data,
    open_page,
    press,
    write_report,
)
from tests.helpers.sites import make_site, offset_to_lon_lat
from vbd.drone.fieldwork.site_record import REJECTED, Verdict

RECORDS = [
    make_site(site_id, 30 * site_id, 20, priority=2, origin="candidate" if site_id == 4 else "detected")
    for site_id in (5, 4, 1, 2, 3, 6)
]


def open_review_tab(page):
    page.get_by_role("tab", name="Review").click()


def decide(page, key):
    """Press `key`, or on a phone tap the button that has it."""
    if page.viewport_size == PHONE_VIEWPORT:
        page.tap(f"#review-bar [data-key='{key}']")
    else:
        page.keyboard.press(key)


def save_rows(page):
    with page.expect_download() as download:
        press(page, page.get_by_role("button", name="Save review.csv"))
    assert download.value.suggested_filename == "review.csv"
    return list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))


def save_verdicts(page):
    return {row["id"]: row["verdict"] for row in save_rows(page)}


def get_progress(page):
    return page.inner_text("#review output")


@at_both_widths
def test_each_verdict_and_undo_take_one_key_or_tap(browser, tmp_directory, viewport):
    with open_page(browser, write_report(tmp_directory, make_report_data(RECORDS)), viewport) as page:
        open_review_tab(page)
        assert page.locator(".tile b").all_inner_texts() == [f"{record.id} · tire" for record in RECORDS]
        assert "below the threshold" in page.text_content(".tile[data-key=site4]")
        for key in "yn2ocnu":
            decide(page, key)
        assert get_progress(page) == "5 of 6 reviewed"
        assert page.get_attribute(".tile[aria-current=true]", "data-key") == "site6"
        click_marker(page, "site1")
        decide(page, "c")
        page.keyboard.press("Control+c")
        assert page.is_visible("#unsaved")
        rows = save_rows(page)
        assert page.is_hidden("#unsaved")
    assert [row["verdict"] for row in rows] == ["confirmed", "rejected", "watertank+covered", "open", "covered"]
    site = RECORDS[0]
    expected_cells = site.id, "tire", 0.9, site.lon, site.lat, site.crop_path, "confirmed"
    assert list(rows[0]) == ["id", "label", "score", "lon", "lat", "crop", "verdict"]
    assert list(rows[0].values()) == list(map(str, expected_cells))


@at_both_widths
def test_click_on_the_map_adds_a_missed_site(browser, tmp_directory, viewport):
    label = f'{FORMULA_INJECTION}, "x"'
    data = make_report_data(RECORDS, classes=["tire", label])
    with open_page(browser, write_report(tmp_directory, data), viewport) as page:
        open_review_tab(page)
        press(page, get_screen_position(page, 50, -150))
        assert get_progress(page) == "0 of 6 reviewed"
        press(page, page.get_by_role("button", name="Add a missed site"))
        page.get_by_label("Class of the missed site").select_option(label)
        press(page, get_screen_position(page, 100, -150))
        page.locator("#added-class").blur()
        decide(page, "o")
        press(page, get_screen_position(page, 150, -100))
        decide(page, "n")
        [row] = save_rows(page)
    assert (float(row.pop("lon")), float(row.pop("lat"))) == pytest.approx(offset_to_lon_lat(100, 151), abs=2e-5)
    assert row == {"id": "", "label": f"'{label}", "score": "", "crop": "", "verdict": "open"}


@at_both_widths
def test_unsaved_work_survives_a_reload_and_stays_with_its_scan(browser, tmp_directory, viewport):
    data = make_report_data(RECORDS)
    report = write_report(tmp_directory / "a", data)
    with open_page(browser, report, viewport) as page:
        open_review_tab(page)
        for key in "ynn":
            decide(page, key)
        page.reload()
        assert get_progress(page) == "3 of 6 reviewed"

        other_scan = make_report_data([replace(record, lat=record.lat + 1e-4) for record in RECORDS])
        for path in (write_report(tmp_directory / "b", data), write_report(tmp_directory / "a", other_scan)):
            page.goto(path.as_uri())
            open_review_tab(page)
            assert get_progress(page) == "0 of 6 reviewed"

        write_report(tmp_directory / "a", data)
        page.reload()
        decide(page, "u")
        assert save_verdicts(page) == {"5": "confirmed", "4": "rejected"}


def test_applied_verdicts_leave_the_log_and_later_ones_stay(browser, tmp_directory):
    with open_page(browser, write_report(tmp_directory, make_report_data(RECORDS))) as page:
        open_review_tab(page)
        for key in "ny":
            decide(page, key)
        assert save_verdicts(page) == {"5": "rejected", "4": "confirmed"}
        decide(page, "o")
        reviewed_records = [replace(RECORDS[0], verdict=REJECTED), replace(RECORDS[1], verdict=Verdict("tire"))]
        write_report(tmp_directory, make_report_data([*RECORDS[2:], *reviewed_records]))
        page.reload()
        assert get_progress(page) == "3 of 6 reviewed"
        assert save_verdicts(page) == {"1": "open"}
        decide(page, "u")
        assert save_verdicts(page) == {"1": "unreviewed"}
