"""Plan Italy over a year, from synthetic STAC items with no pixels."""

import json
from datetime import date, timedelta

import shapely
from shapely.geometry import mapping

from benchmarks.archives import build_scan_command, prepare_standard_model
from benchmarks.commands import build_parser, measure_command
from vbd.satellite.bands import BANDS
from vbd.satellite.utm_grid import build_bounds_footprint
from vbd.workflows import MapSettings, satellite_scan


def write_italy_items(path):
    """Write items without pixels, and return their count: full-size tiles over Italy, with two passes in five days."""
    items = []
    for zone in (32, 33, 34):
        for west in range(199_980, 800_000, 100_020):
            for north in range(4_000_020, 5_400_000, 100_020):
                footprint = build_bounds_footprint(f"EPSG:326{zone}", (west, north - 109_800, west + 109_800, north))
                if not footprint.intersects(shapely.box(6.5, 36.5, 18.6, 47.1)):
                    continue
                for day in (date(2024, 1, 1) + timedelta(offset) for offset in range(366) if offset % 5 in (0, 2)):
                    name = f"S2A_MSIL2A_{day:%Y%m%d}_N0510_T{zone}_{west}_{north}"
                    assets = {band: {"href": f"https://example.invalid/{name}/{band}.tif"} for band in (*BANDS, "SCL")}
                    properties = {"datetime": f"{day}T10:00:00Z", "s2:processing_baseline": "05.10"}
                    items.append(
                        {"id": name, "geometry": mapping(footprint), "properties": properties, "assets": assets}
                    )
    path.write_text(json.dumps({"type": "FeatureCollection", "features": items}))
    return len(items)


def plan_italy(args, model):
    """Print the time to plan a year, and return the size metrics of one date's scan."""
    items = args.out / "italy.json"
    item_count = write_italy_items(items)
    area = args.shared / "data/satellite/boundaries/italy_regions.geojson"
    options = ["--zones", area, "--date", "2024-01-01/2024-12-31", "--dry-run"]
    run = measure_command(build_scan_command(args.out / "italy", area, items, model, *options))
    print(f"Italy, 74 dates over {item_count} items: planned in {run.seconds:.0f} s")
    settings = {"area": area, "date": "latest", "scenes": items, "model": model, "out": args.out / "italy"}
    return satellite_scan(MapSettings(**settings, dry_run=True, allow_unskilled=True)).metrics


if __name__ == "__main__":
    args = build_parser(__doc__).parse_args()
    print(f"Italy, one date: {plan_italy(args, prepare_standard_model(args))}")
