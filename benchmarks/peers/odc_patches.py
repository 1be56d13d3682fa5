"""odc-stac, site by site: every pass, masked, shifted and stored as vbd stores it."""

from pathlib import Path

import numpy as np
import odc.stac
import pystac
import rasterio
from affine import Affine
from odc.geo.geobox import GeoBox
from shapely.geometry import shape
from task import iter_sample, task, write_result

MASKED_SCL_CLASSES = (0, 1, 3, 8, 9, 10)

items = pystac.ItemCollection.from_file(task.items).items
for item in items:
    item.set_self_href(task.items)
    item.make_asset_hrefs_absolute()
offsets = {f"{item.datetime:%Y%m%d}": 1000 * (float(item.properties["s2:processing_baseline"]) >= 4) for item in items}
odc.stac.configure_rio(cloud_defaults=True)
for index, site in iter_sample(enumerate(task.sites), len(task.sites), 13):
    geobox = GeoBox((task.side_px,) * 2, Affine(*site["transform"]), site["crs"])
    footprint = geobox.geographic_extent.geom
    site_items = [
        item
        for item in items
        if f"{item.datetime:%Y%m%d}" in site["days"] and shape(item.geometry).intersects(footprint)
    ]
    series = odc.stac.load(
        site_items,
        [*task.bands, "SCL"],
        geobox=geobox,
        groupby="solar_day",
        resampling={"*": "average", "SCL": "nearest"},
        dtype="uint16",
        nodata=0,
        pool=4,
    )
    for timestamp in series.time:
        day = str(timestamp.dt.strftime("%Y%m%d").item())
        image = series.sel(time=timestamp)
        pixels = np.maximum(image[task.bands].to_array().values, offsets[day] + 1) - offsets[day]
        pixels *= ~np.isin(image.SCL.values, MASKED_SCL_CLASSES)
        options = {
            "crs": site["crs"],
            "transform": geobox.transform,
            "compress": "zstd",
            "zstd_level": 1,
            "predictor": 2,
        }
        path = Path(task.out, f"{index}-{day}.tif")
        with rasterio.open(path, "w", "GTiff", *geobox.shape, len(pixels), dtype="uint16", **options) as tiff:
            tiff.write(pixels)
write_result()
