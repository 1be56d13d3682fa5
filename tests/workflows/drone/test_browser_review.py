"""From verdicts in the browser to the lists. The model is untrained, so its detections are arbitrary."""

import shutil

import pandas as pd
import pytest
from upath import UPath

from tests.helpers import images
from tests.helpers.pages import DESKTOP_VIEWPORT, PHONE_VIEWPORT, open_page
from vbd import workflows
from vbd.cli import main
from vbd.synthetic import drone_scene

KEYS = "ynocn" * 20
VERDICT_BY_KEY = {"y": "confirmed", "n": "rejected", "o": "open", "c": "covered"}


def run_command(*arguments):
    with pytest.raises(SystemExit) as exit_info:
        main([str(argument) for argument in arguments])
    assert not exit_info.value.code


def read_ids(path, column="id"):
    return set(pd.read_csv(path)[column])


def review_and_save(page):
    """Give one key or tap for each of `KEYS`, and return the saved file. The buttons must stay in their place."""
    page.get_by_role("tab", name="Review").click()
    boxes = {key: page.locator(f"#review-bar [data-key={key}]").bounding_box() for key in VERDICT_BY_KEY}
    for key in KEYS:
        if page.viewport_size == PHONE_VIEWPORT:
            page.touchscreen.tap(boxes[key]["x"] + 20, boxes[key]["y"] + 20)
        else:
            page.keyboard.press(key)
    with page.expect_download() as download:
        page.get_by_role("button", name="Save review.csv").click()
    return download.value.path().read_bytes()


@pytest.mark.slow
def test_hundred_verdicts_hold_after_a_rescan_and_a_comparison(browser, stored_models, tmp_directory):
    scan = UPath(tmp_directory / "scan")
    pixels, transform = images.render_orthophoto(drone_scene.build_scene(2, row_count=2))
    orthophoto = images.write_orthophoto(tmp_directory / "ortho.tif", pixels, transform)
    model = stored_models / "drone-model"
    workflows.drone_scan(workflows.ScanSettings(inputs=orthophoto, model=model, out=scan, device="cpu", tau=1))
    tau = pd.read_csv(scan / "review.csv").score.nlargest(len(KEYS) + 10).min()
    scan_arguments = "drone", "scan", orthophoto, "--model", model, "--out", scan, "--device", "cpu", "--tau", tau
    run_command(*scan_arguments)
    later_scan = shutil.copytree(scan, tmp_directory / "later")
    site_ids = read_ids(scan / "sites.csv")
    assert len(site_ids) >= len(KEYS)
    expected_verdicts = dict(zip(pd.read_csv(scan / "review.csv").id, map(VERDICT_BY_KEY.get, KEYS), strict=False))
    rejected_ids = {site_id for site_id, verdict in expected_verdicts.items() if verdict == "rejected"}
    assert len(rejected_ids & site_ids) >= 10

    with open_page(browser, scan / "report.html", PHONE_VIEWPORT) as page:
        phone_file = review_and_save(page)
    with open_page(browser, scan / "report.html", DESKTOP_VIEWPORT) as page:
        assert review_and_save(page) == phone_file
        (tmp_directory / "review.csv").write_bytes(phone_file)
        page.keyboard.press("y")
        run_command("drone", "review", scan, tmp_directory / "review.csv")
        page.reload()
        assert page.inner_text("#review output").startswith("101 of ")
    assert pd.read_csv(scan / "review.csv").set_index("id").verdict.dropna().to_dict() == expected_verdicts

    run_command(*scan_arguments)
    run_command("drone", "compare", scan, later_scan, "--out", tmp_directory / "changes")
    expected_ids = (site_ids | expected_verdicts.keys()) - rejected_ids
    assert read_ids(scan / "sites.csv") == read_ids(scan / "visits.csv", "ID") == expected_ids
    assert read_ids(tmp_directory / "changes/changes.csv") == expected_ids
    assert read_ids(tmp_directory / "changes/visits.csv", "ID") == expected_ids
