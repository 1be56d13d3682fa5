"""Write the report of 20,000 generated sites with real crops, and time its use in Chromium."""

import time

import numpy as np
import psutil
import shapely
from upath import UPath

from benchmarks.commands import build_parser
from tests.helpers.pages import (
    DESKTOP_VIEWPORT,
    PHONE_VIEWPORT,
    launch_chromium,
    list_row_keys,
    make_report_data,
    read_site_card,
    write_report,
)
from tests.helpers.sites import make_site, offset_to_lon_lat
from vbd.drone.export.evidence_file import SurveyMap
from vbd.drone.fieldwork.campaign.totals import TeamTotals, ZoneStatistics, compute_totals
from vbd.drone.media.images import encode_jpeg, encode_preview, read_image
from vbd.geo.map_layers import LocalMercator
from vbd.geo.zones import Zone
from vbd.report.drone.preview_mosaic import build_preview_mosaic

SITE_COUNT = 20_000
TEAM_COUNT = 40
BLOCK_M = 90
BLOCKS_PER_SIDE = 36
SIDE_M = BLOCK_M * BLOCKS_PER_SIDE
_DISTINCT_PHOTO_COUNT = 500
_WAIT_FOR_PAINT = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def get_cpu_seconds():
    """Return the CPU time of this process and of the browser's."""
    process = psutil.Process()
    return sum(sum(member.cpu_times()[:4]) for member in (process, *process.children(recursive=True)))


def start_timer():
    """Return a function that prints the time since its last call."""
    start_times = [time.perf_counter(), get_cpu_seconds()]

    def print_lap(title):
        wall_s, cpu_s = np.subtract([time.perf_counter(), get_cpu_seconds()], start_times)
        print(f"{title}: {wall_s:.2f} s, {cpu_s:.2f} CPU s", flush=True)
        start_times[:] = time.perf_counter(), get_cpu_seconds()

    return print_lap


def build_data(orthophoto):
    rng = np.random.default_rng(0)
    sites = []
    for site_id in range(1, SITE_COUNT + 1):
        east_m, north_m = rng.uniform(0, SIDE_M, 2).tolist()
        zone = f"Block {east_m // BLOCK_M:.0f}-{north_m // BLOCK_M:.0f}"
        team = int(east_m / SIDE_M * TEAM_COUNT) + 1
        fields = {"priority": site_id % 3 + 1, "stop": site_id, "address": f"Street {site_id % 300}, {site_id}"}
        sites.append(make_site(site_id, east_m, north_m, zone=zone, team=team, **fields))
    photos = {}
    for field, side_px in (("crops", 192), ("wide_photos", 320)):
        corners = rng.integers(0, 5500, (_DISTINCT_PHOTO_COUNT, 2))
        jpegs = [encode_jpeg(orthophoto[top : top + side_px, left : left + side_px], 80) for top, left in corners]
        photos[field] = {site.id: jpegs[site.id % len(jpegs)] for site in sites}
    zones = []
    for column, row in np.ndindex(BLOCKS_PER_SIDE, BLOCKS_PER_SIDE):
        corner_m = np.array([column, row]) * BLOCK_M
        shape = shapely.box(*offset_to_lon_lat(*corner_m), *offset_to_lon_lat(*corner_m + BLOCK_M))
        zones.append(
            (Zone(f"Block {column}-{row}", shape), ZoneStatistics(f"Block {column}-{row}", 0.8, 0.8, 15, 19.0))
        )
    square = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
    tiles = [encode_preview(orthophoto[start : start + 1000, start : start + 1000]) for start in range(0, 5000, 500)]
    corners = np.array([(square + np.array(cell)) * SIDE_M / 18 - (0, SIDE_M) for cell in np.ndindex(18, 18)])
    survey_map = SurveyMap(
        LocalMercator.from_center(*offset_to_lon_lat(0, 0)),
        build_preview_mosaic(corners, (tiles * 33)[: len(corners)]),
        shapely.box(*offset_to_lon_lat(0, 0), *offset_to_lon_lat(SIDE_M, SIDE_M)),
        [],
    )
    teams = [
        TeamTotals(team, (), SITE_COUNT // TEAM_COUNT, 9.0, compute_totals([s for s in sites if s.team == team]))
        for team in range(1, TEAM_COUNT + 1)
    ]
    return make_report_data(sites, survey_map=survey_map, zones=zones, teams=teams, **photos)


def time_page(browser, report_path, viewport):
    with browser.new_page(viewport=viewport) as page:
        # A small page opens first, so that the start of the browser is not part of the timings.
        page.goto(report_path.with_name("public_report.html").as_uri())
        page.wait_for_timeout(2000)

        def print_painted_lap(title):
            page.evaluate(_WAIT_FOR_PAINT)
            print_lap(title)

        print_lap = start_timer()
        page.goto(report_path.as_uri())
        print_painted_lap(f"Opened and painted at {viewport['width']} px")
        page.screenshot(path=report_path.with_name(f"report-{viewport['width']}.png"))
        print_lap = start_timer()
        page.locator("input[type=search]").first.fill("8")
        print_painted_lap("  Search")
        assert list_row_keys(page) == ["site8"]
        page.click("tr[data-key=site8] img")
        assert read_site_card(page)["ID"] == "8"
        print_lap = start_timer()
        page.click("[role=tab][data-tab=review]")
        print_painted_lap("  Review tab")
        for _ in range(10):
            page.keyboard.press("y")
        print_painted_lap("  Ten verdicts")


def main(args):
    data = build_data(read_image(UPath(args.shared, "data/drone/campinas/mosaic_alto.jpg")))
    output_directory = args.out.absolute()
    print_lap = start_timer()
    report_path = write_report(output_directory, data)
    print_lap(f"Report of {report_path.stat().st_size / 1e6:.0f} MB")
    with launch_chromium() as browser:
        for viewport in (DESKTOP_VIEWPORT, PHONE_VIEWPORT):
            time_page(browser, report_path, viewport)


if __name__ == "__main__":
    main(build_parser(__doc__).parse_args())
