"""One field round on a real orthophoto: scan, hand out, merge the teams' copies, survey again, and compare.

`--data` has `whole.tif` and `pools.geojson`, as `benchmarks.mosaic_accuracy` writes them. The parcels, blocks and cases
are generated. Simulated agents enter `false` where no pool is labelled, and otherwise a random outcome. The second
survey is the west half of the same orthophoto, shifted, with the removed pools painted over.
"""

import shutil
import sys
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pyogrio
import rasterio
import rasterio.features
import shapely
from affine import Affine

from benchmarks.commands import build_parser, build_vbd_command, format_flags, measure_command, read_summary
from tests.helpers.interrupted_rescans import fill_workbook
from tests.helpers.sites import update_geopackage
from vbd.geo.crs import LONLAT_CRS, get_transformer

TEAM_COUNT = 5
BLOCK_SIDE_M = 120
LOTS_PER_BLOCK = (5, 3)
STREET_WIDTH_M = 8
OUTCOME_PROBABILITIES = {"treated": 0.4, "removed": 0.2, "larvae": 0.1, "closed": 0.1, "refused": 0.05, "": 0.15}
SECOND_SURVEY_SHIFT_M = (1.5, -1.0)


def write_layer(path, shapes, crs, **columns):
    path.unlink(missing_ok=True)
    values = [np.array(column, object) for column in columns.values()]
    pyogrio.raw.write(path, shapely.to_wkb(shapes), values, list(columns), geometry_type=shapes[0].geom_type, crs=crs)
    return path


def write_city(directory, bounds, crs, lots_per_block=LOTS_PER_BLOCK):
    """Write a grid of blocks over `bounds`, and their parcels. Return the settings that name the two files."""
    west, south, east, north = bounds
    corners = np.array(
        [(x, y) for y in np.arange(south, north, BLOCK_SIDE_M) for x in np.arange(west, east, BLOCK_SIDE_M)]
    )
    blocks = shapely.box(*corners.T, *(corners + BLOCK_SIDE_M).T)
    lot_size_m = (BLOCK_SIDE_M - STREET_WIDTH_M) / np.array(lots_per_block)
    lot_offsets_m = STREET_WIDTH_M / 2 + lot_size_m * list(np.ndindex(*lots_per_block))
    lot_corners = (corners[:, None] + lot_offsets_m).reshape(-1, 2)
    lots = shapely.box(*lot_corners.T, *(lot_corners + lot_size_m).T)
    numbers = list(np.ndindex(len(blocks), len(lot_offsets_m)))
    return {
        "zones": write_layer(
            directory / "blocks.gpkg", blocks, crs, nome=[f"Q{index + 1}" for index in range(len(blocks))]
        ),
        "parcels": write_layer(
            directory / "parcels.gpkg",
            lots,
            crs,
            inscricao=[f"{block + 1:04}.{lot + 1:02}" for block, lot in numbers],
            logradouro=[f"Rua {block + 1}" for block, _ in numbers],
            numero=[str(10 * lot + 10) for _, lot in numbers],
        ),
    }


def run_vbd(command, *arguments, **settings):
    measurement = measure_command(build_vbd_command("drone", command, *arguments, *format_flags(settings)))
    print(f"{command}: {measurement}", flush=True)


def clear_results(directory):
    """Remove all but the cache of detections, so that a repeated benchmark starts without outcomes."""
    for path in directory.glob("[!.]*"):
        if path.name != "work":
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def fill_in_copies(scan_directory, returned_directory, outcomes):
    """Odd teams return their workbook, and even teams their GeoPackage."""
    shutil.rmtree(returned_directory, ignore_errors=True)
    returned_directory.mkdir()
    for team in range(1, TEAM_COUNT + 1):
        team_directory = scan_directory / f"teams/{team:02}"
        if team % 2:
            workbook = fill_workbook((team_directory / "visits.xlsx").read_bytes(), outcomes)
            (returned_directory / f"{team}.xlsx").write_bytes(workbook)
        else:
            path = shutil.copy(team_directory / "sites.gpkg", returned_directory / f"{team}.gpkg")
            statement = "UPDATE sites SET visit_date = '2024-02-07', outcome = ? WHERE id = ?"
            update_geopackage(path, statement, [(outcome, site_id) for site_id, outcome in outcomes.items()])


def write_second_survey(source_path, path, removed_pools):
    with rasterio.open(source_path) as source:
        pixels = source.read()
        profile = source.profile | {"transform": Affine.translation(*SECOND_SURVEY_SHIFT_M) @ source.transform}
        for pool in removed_pools:
            window = (
                rasterio.windows.from_bounds(*pool.buffer(6).bounds, source.transform).round_offsets().round_lengths()
            )
            window = window.intersection(rasterio.windows.Window(0, 0, source.width, source.height))
            patch = pixels[:, *window.toslices()]
            mask = rasterio.features.rasterize(
                [pool.buffer(1)], patch.shape[1:], transform=source.window_transform(window), dtype="uint8"
            )
            painted = cv2.inpaint(np.ascontiguousarray(patch.transpose(1, 2, 0)), mask, 3, cv2.INPAINT_TELEA)
            patch[:] = painted.transpose(2, 0, 1)
    with rasterio.open(path, "w", **profile | {"compress": None, "width": pixels.shape[2] // 2}) as file:
        file.write(pixels[:, :, : file.width])


def main(args):
    directory = args.out / "field-round"
    directory.mkdir(parents=True, exist_ok=True)
    first_scan, second_scan, changes_directory = (directory / name for name in ("first", "second", "changes"))
    for output_directory in (first_scan, second_scan, changes_directory):
        clear_results(output_directory)
    orthophoto_path = args.data / "whole.tif"
    with rasterio.open(orthophoto_path) as orthophoto:
        crs = orthophoto.crs.to_string()
        west, south, east, north = orthophoto.bounds
    rng = np.random.default_rng(0)
    cases = shapely.points(rng.normal((east, north), 400, (150, 2)))
    campaign = write_city(directory, (west, south, east + 3 * BLOCK_SIDE_M, north), crs) | {
        "risk": write_layer(directory / "cases.gpkg", cases, crs),
        "teams": TEAM_COUNT,
        "language": "pt",
        "title": "Campanha contra a dengue",
        "place": "Jardins, São Paulo",
    }
    scan_settings = {"model": args.model, "window_px": 2048}
    run_vbd("scan", orthophoto_path, out=first_scan, surveyed_at="2024-02-01", **scan_settings, **campaign)
    sites = pd.read_csv(first_scan / "sites.csv", dtype={"parcel": str}).set_index("id")
    blocks = pd.read_csv(first_scan / "visits.csv").groupby("Zona").Equipe.nunique()
    loads = sites.team.value_counts().sort_index()
    shared_parcel_count = (sites.groupby("parcel").team.nunique() > 1).sum()
    print(f"{len(sites)} sites; loads {loads.tolist()} differ by {loads.max() / loads.min() - 1:.1%}")
    print(
        f"{shared_parcel_count} of {sites.parcel.nunique()} parcels have two teams; "
        f"{(blocks > 1).sum()} of {len(blocks)} blocks do"
    )

    pools = shapely.from_wkb(pyogrio.raw.read(args.data / "pools.geojson")[2])
    points = shapely.points(*get_transformer(LONLAT_CRS, crs).transform(sites.lon, sites.lat))
    site_indices, pool_indices = shapely.STRtree(pools).query_nearest(points, 1, all_matches=False)
    pool_by_id = dict(zip(sites.index[site_indices], pools[pool_indices], strict=True))
    draws = rng.choice(list(OUTCOME_PROBABILITIES), len(sites), p=list(OUTCOME_PROBABILITIES.values())).tolist()
    outcomes = {
        site_id: "false" if label == "pool" and site_id not in pool_by_id else outcome
        for site_id, label, outcome in zip(sites.index.tolist(), sites.label, draws, strict=True)
        if outcome and (outcome != "removed" or label == "pool")
    }
    fill_in_copies(first_scan, directory / "returned", outcomes)
    run_vbd("review", first_scan, directory / "returned")
    merged_outcomes = pd.read_csv(first_scan / "sites.csv").set_index("id").outcome.dropna().to_dict()
    rejected_ids = {site_id for site_id, outcome in outcomes.items() if outcome == "false"}
    print(read_summary(first_scan)["metrics"]["campaign"], flush=True)

    removed_ids = [site_id for site_id, outcome in outcomes.items() if outcome == "removed"]
    if not (directory / "second.tif").exists():
        write_second_survey(orthophoto_path, directory / "second.tif", [pool_by_id[site_id] for site_id in removed_ids])
    run_vbd("scan", directory / "second.tif", out=second_scan, surveyed_at="2024-03-01", **scan_settings)
    run_vbd("compare", first_scan, second_scan, out=changes_directory, **campaign)
    changes = pd.read_csv(changes_directory / "changes.csv").set_index("id").change
    print(f"Removed pools: {changes[removed_ids].value_counts().to_dict()}")
    print(f"Other sites: {changes.drop(removed_ids).value_counts().to_dict()}")
    print(f"{len(rejected_ids & set(changes.index))} of {len(rejected_ids)} rejected sites are listed")
    is_merged = merged_outcomes == {site_id: outcome for site_id, outcome in outcomes.items() if outcome != "false"}
    if not is_merged or shared_parcel_count or loads.max() > 1.1 * loads.min() or rejected_ids & set(changes.index):
        sys.exit("The round failed a check")


if __name__ == "__main__":
    parser = build_parser(__doc__)
    parser.add_argument("--data", type=Path, required=True, help="directory with whole.tif and pools.geojson")
    parser.add_argument("--model", required=True, help="a detector of pools")
    main(parser.parse_args())
