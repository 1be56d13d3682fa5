"""Plan a campaign of 20,000 sites, 200,000 parcels and 40 teams with `vbd drone review`, and open its report.

The scan is generated: its sites are at random positions, and their photos are cut from a real orthophoto.
"""

import resource
import shutil
import time

import numpy as np
import pandas as pd
import shapely
from upath import UPath

from benchmarks.commands import build_parser, read_summary
from benchmarks.field_round import BLOCK_SIDE_M, run_vbd, write_city
from tests.helpers.pages import DESKTOP_VIEWPORT, PHONE_VIEWPORT, launch_chromium, open_page
from vbd.drone.export.evidence_file import SurveyMap, write_evidence
from vbd.drone.fieldwork.change_detection import SearchEvidence
from vbd.drone.fieldwork.site_record import SiteRecord
from vbd.drone.fieldwork.site_registry import SITE_REGISTRY_FILE, SiteRegistry
from vbd.drone.fieldwork.site_table import SITE_COLUMNS, SITES_FILE, encode_site_tables
from vbd.drone.geolocation.point_alignment import EcefPoints
from vbd.drone.media.images import encode_preview, read_image, resample_image
from vbd.drone.media.site_photos import encode_site_photos
from vbd.geo.crs import LONLAT_CRS, get_transformer
from vbd.geo.map_layers import LocalMercator
from vbd.io.files import write_json
from vbd.io.manifest import Manifest, hash_files
from vbd.report.drone.preview_mosaic import build_preview_mosaic
from vbd.runtime.output_directory import write_job_marker

SITE_COUNT = 20_000
TEAM_COUNT = 40
LOTS_PER_BLOCK = (10, 5)
BLOCK_COUNTS = np.array([80, 50])
CRS = "EPSG:31983"
ORIGIN_XY = np.array([330_000, 7_390_000])
_DISTINCT_PHOTO_COUNT = 200
_WAIT_FOR_PAINT = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def write_scan(directory, orthophoto):
    """Write the files of a scan that a review reads."""
    rng = np.random.default_rng(0)
    xy = ORIGIN_XY + rng.uniform(0, BLOCK_SIDE_M * BLOCK_COUNTS, (SITE_COUNT, 2))
    lon_lat = np.column_stack(get_transformer(CRS, LONLAT_CRS).transform(*xy.T)).round(7)
    records, registry = SiteRegistry().register_records([
        SiteRecord(
            predicted_label=("watertank", "pool")[index % 2], score=round(rng.uniform(0.8, 1), 3), lon=lon, lat=lat,
            error_m=2.7, source="/city.tif", center_x_px=index, center_y_px=index,
        )
        for index, (lon, lat) in enumerate(lon_lat.tolist())
    ])  # fmt: skip
    working_image = resample_image(orthophoto, 0.25)
    corners_xy = rng.uniform(100, min(orthophoto.shape[:2]) - 200, (_DISTINCT_PHOTO_COUNT, 2))
    photos = [encode_site_photos(orthophoto, working_image, np.concatenate([xy, xy + 50])) for xy in corners_xy]
    for name in ("crops", "surroundings"):
        (directory / name).mkdir(parents=True)
    for record in records:
        for name, jpeg in zip((record.crop_path, record.wide_photo_path), photos[record.id % len(photos)], strict=True):
            (directory / name).write_bytes(jpeg + str(record.id).encode())  # A workbook stores equal images once.

    coverage = shapely.MultiPoint(lon_lat).envelope
    projection = LocalMercator.from_center(*coverage.centroid.coords[0])
    tiles = (
        (np.array(list(np.ndindex(*BLOCK_COUNTS // 10)))[:, None] + [(0, 1), (1, 1), (1, 0), (0, 0)])
        * 10
        * BLOCK_SIDE_M
    )
    corners = projection(
        np.stack(get_transformer(CRS, LONLAT_CRS).transform(*np.moveaxis(ORIGIN_XY + tiles, -1, 0)), -1)
    )
    layers = build_preview_mosaic(corners, [encode_preview(orthophoto)] * len(corners))
    evidence = SearchEvidence(["watertank", "pool"], coverage, [coverage], np.ones(1), EcefPoints.from_rows([]))
    write_evidence(directory, evidence, SurveyMap(projection, layers, coverage, []))
    (directory / SITE_REGISTRY_FILE).write_text(registry.model_dump_json())
    (directory / SITES_FILE).write_bytes(encode_site_tables(SITE_COLUMNS, records)[1])
    write_json(directory / "summary.json", {"command": "drone scan", "model": "generated"})
    names = [path.removeprefix(f"{directory.path}/") for path in directory.fs.find(directory.path)]
    Manifest(digests=hash_files(directory, names)).write(directory)
    write_job_marker(directory, "drone scan", None)


def main(args):
    directory = UPath(args.out.absolute() / "campaign-speed")
    scan_directory = directory / "scan"
    if not (scan_directory / "summary.json").exists():
        shutil.rmtree(directory, ignore_errors=True)
        write_scan(scan_directory, read_image(UPath(args.shared, "data/drone/campinas/mosaic_alto.jpg")))
    layers = write_city(directory, (*ORIGIN_XY, *ORIGIN_XY + BLOCK_SIDE_M * BLOCK_COUNTS), CRS, LOTS_PER_BLOCK)
    run_vbd("review", scan_directory, teams=TEAM_COUNT, **layers)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"CPU: {usage.ru_utime:.1f} s user, {usage.ru_stime:.1f} s system; {read_summary(scan_directory)['seconds']}")
    loads = pd.read_csv(scan_directory / "sites.csv").team.value_counts()
    blocks = pd.read_csv(scan_directory / "visits.csv").groupby("Zone").Team.nunique()
    print(
        f"Loads: {loads.min()} to {loads.max()}; {(blocks > 1).sum()} of {len(blocks)} blocks have two teams",
        flush=True,
    )
    with launch_chromium() as browser:
        for viewport in (DESKTOP_VIEWPORT, PHONE_VIEWPORT):
            start_time = time.perf_counter()
            with open_page(browser, scan_directory / "report.html", viewport) as page:
                page.evaluate(_WAIT_FOR_PAINT)
                print(f"Opened and painted at {viewport['width']} px: {time.perf_counter() - start_time:.2f} s")


if __name__ == "__main__":
    main(build_parser(__doc__).parse_args())
