"""A generated trap network whose catches follow a daily temperature raster and a persistent effect of each site."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import rasterio
from rasterio.transform import from_origin
from scipy.special import expit

FIRST_DAY = date(2020, 3, 1)
PIXEL_DEG = 0.05


def write_layer(path, values, west=11.0, north=44.0, pixel=PIXEL_DEG, crs="EPSG:4326", **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    values = np.asarray(values, np.float32)
    profile = {"crs": crs, "transform": from_origin(west, north, pixel, pixel), "dtype": "float32", **options}
    with rasterio.open(str(path), "w", "GTiff", *values.shape[::-1], 1, **profile) as raster:
        raster.write(values, 1)
    return path


def generate_temperatures(generator, day_count, side_px):
    """Return daily grids that vary smoothly in space, with a new pattern every week and no seasonal cycle."""
    rows, columns = np.mgrid[:side_px, :side_px] / side_px
    phases = generator.uniform(0, 2 * np.pi, (day_count // 7 + 1, 2)).repeat(7, axis=0)[:day_count, :, None, None]
    return 18 + 3 * np.sin(9 * rows + phases[:, 0]) + 3 * np.sin(9 * columns + phases[:, 1])


def write_surveillance(directory, site_count=40, day_count=150, seed=0):
    """Write `temperature/`, and return a table of weekly catches, which start on day 63."""
    generator = np.random.default_rng(seed)
    temperatures = generate_temperatures(generator, day_count, 20)
    for index, layer in enumerate(temperatures):
        write_layer(directory / f"temperature/t_{FIRST_DAY + timedelta(index)}.tif", layer)
    rows, columns = np.divmod(generator.choice(400, site_count, replace=False), 20)
    site, day = (grid.ravel() for grid in np.meshgrid(np.arange(site_count), np.arange(63, day_count, 7)))
    warmth = np.mean([temperatures[day - lag, rows[site], columns[site]] for lag in range(1, 8)], axis=0)
    nights = generator.integers(1, 4, len(site))
    log_rate = 0.6 * (warmth - 18) + generator.normal(0, 1.5, site_count)[site]
    is_present = generator.random(len(site)) < expit(log_rate)
    return pd.DataFrame(
        {
            "site": [f"farm {index}" for index in site],
            "latitude": (44 - (rows[site] + 0.5) * PIXEL_DEG).round(5),
            "longitude": (11 + (columns[site] + 0.5) * PIXEL_DEG).round(5),
            "date": [str(FIRST_DAY + timedelta(int(offset))) for offset in day],
            "trap_nights": nights,
            "fold": site % 3,
            "count": is_present * (1 + generator.poisson(nights * generator.lognormal(1 + 0.3 * log_rate, 0.6))),
        }
    )
