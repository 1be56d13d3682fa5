"""Time the steps that run on the driver, at one size and at ten times that."""

import json
import time
from datetime import date, timedelta

import numpy as np
import shapely
from upath import UPath

from benchmarks.commands import build_parser
from tests.helpers.flights import build_leg, simulate_survey
from vbd.drone.fieldwork.site_table import build_site_record
from vbd.drone.geolocation.site_clustering import cluster_sites
from vbd.drone.geolocation.survey import GeolocatedTube, GeoPosition
from vbd.drone.tracking.tubes import Tube
from vbd.satellite.bands import BANDS
from vbd.satellite.data.views import get_view_keys, plan_views
from vbd.satellite.evaluation.baselines import predict_baselines
from vbd.satellite.evaluation.splits import split_into_folds
from vbd.satellite.patch_spec import PatchSpec
from vbd.satellite.scenes.catalog import Catalog
from vbd.satellite.scenes.sources import read_stored_products
from vbd.satellite.traps.catches import read_traps
from vbd.satellite.traps.location_table import TableFormat

PATCH_SPEC = PatchSpec("L2A", BANDS, 20, 224, 32, "real", "slots", "mask")
FIRST_DAY = date(2020, 1, 1)
rng = np.random.default_rng(0)


def prepare_linking(_, objects_per_frame):
    """Return a step that links 100 sampled frames, each of which shows 60 m by 34 m."""
    count = round(objects_per_frame * 834 / 34)
    positions = rng.uniform(-29, 29, count) + 1j * rng.uniform(-17, 817, count)
    survey = simulate_survey(build_leg(0, 800j, 0), list(zip(positions, rng.uniform(0, 6, count), strict=True)))
    return lambda: survey.build_tubes(0.5, 0.5, "parallax")


def prepare_merging(_, site_count):
    """Return a step that merges two flights over the same sites: 30 sites per hectare, and 20 in a pass of 15 s."""
    surveys = [simulate_survey(build_leg(0, 8j * site_count, 0), [], seed=seed) for seed in range(2)]
    row, column = np.divmod(np.arange(site_count), 300)
    positions = (np.column_stack([column, row]) * 18 + rng.uniform(-7, 7, (site_count, 2))) / 111_000
    tubes = []
    for survey in surveys:
        object.__setattr__(
            survey, "boxes", survey.boxes.from_xyxy(np.ones((site_count, 4)), 0, 0.9, np.arange(site_count) * 0.75)
        )
        for index, (lon, lat) in enumerate((positions + rng.normal(0, 3e-6, positions.shape)).tolist()):
            tubes.append(
                GeolocatedTube(survey, Tube(np.array([index]), 0, 0.9, 1), index, GeoPosition(lon, lat, 0.4, 0.3))
            )
    return lambda: [build_site_record(site, ["tank"]) for site in cluster_sites(tubes, 2.5)]


def write_items(output_directory, count):
    """Write `count` STAC items: 100 tiles of one degree, with a pass every day."""
    items = []
    for index in range(count):
        day = FIRST_DAY + timedelta(index // 100)
        east, north = divmod(index % 100, 10)
        name = f"S2A_MSIL2A_{day:%Y%m%d}_N0510_T{index % 100}"
        footprint = shapely.box(east, 40 + north, east + 1, 41 + north)
        assets = {band: {"href": f"https://example.invalid/{name}/{band}.tif"} for band in (*BANDS, "SCL")}
        items.append(
            {
                "id": name,
                "geometry": footprint.__geo_interface__,
                "properties": {"datetime": f"{day}T10:00:00Z"},
                "assets": assets,
            }
        )
    path = output_directory / f"items-{count}.json"
    path.write_text(json.dumps({"features": items}))
    return str(path)


def read_catalog(path):
    return Catalog(read_stored_products(path)[0], None, None)


def prepare_listing(output_directory, count):
    path = write_items(output_directory, count)
    return lambda: read_catalog(path)


def prepare_planning(output_directory, count):
    """Return a step that reads 25 weekly catches per farm, plans their views and folds, and predicts the baselines."""
    farms = rng.uniform((0, 40), (10, 50), (count // 25, 2))
    catalog = read_catalog(write_items(output_directory, 20_000))
    days = [FIRST_DAY + timedelta(25 + 7 * week) for week in range(25)]
    rows = [f"{lon:.5f},{lat:.5f},{day},{rng.poisson(lat / 100)}" for lon, lat in farms for day in days]
    path = UPath(output_directory, "catches.csv")
    path.write_text("\n".join(["lon,lat,date,count", *rows]))

    def plan_training():
        catches = read_traps(path, TableFormat(), None).catches
        get_view_keys(plan_views(catches.lon, catches.lat, catches.day_ordinal, catalog, PATCH_SPEC))
        predict_baselines(catches, split_into_folds(catches, PATCH_SPEC, "blocks", 5, 15, 0), 0)

    return plan_training


STEPS = {
    "Linking, by objects a frame": (prepare_linking, 300),
    "Merging, by sites": (prepare_merging, 100_000),
    "Planning, by catches": (prepare_planning, 50_000),
    "Listing, by STAC items": (prepare_listing, 100_000),
}

if __name__ == "__main__":
    args = build_parser(__doc__).parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    for name, (prepare, max_size) in STEPS.items():
        seconds = []
        for size in (max_size // 10, max_size):
            step = prepare(args.out, size)
            start_time = time.process_time()
            step()
            seconds.append(time.process_time() - start_time)
        small_s, large_s = seconds
        print(
            f"| {name} | {max_size // 10:,}: {small_s:.2f} s | "
            f"{max_size:,}: {large_s:.1f} s | {large_s / small_s:.0f} |",
            flush=True,
        )
