"""The tile layout of Sentinel-2's AWS buckets: `tiles/19/U/DP/2017/7/29/0/`, with band files and `tileInfo.json`."""

import json
from collections.abc import Mapping

from upath import UPath

from vbd.errors import InvalidFileError
from vbd.io.files import read_file_bytes
from vbd.satellite.bands import ProcessingLevel
from vbd.satellite.scenes.product import Asset, Product
from vbd.satellite.scenes.standalone_rasters import read_standalone_product

TILE_INFO_FILE = "tileInfo.json"


def read_aws_tile(
    tile_info_path: UPath, assets: Mapping[str, Asset], version: str, level: ProcessingLevel | None
) -> Product:
    """Build the product of a tile directory. Raises `InvalidFileError` if its `tileInfo.json` is invalid."""
    try:
        fields = json.loads(read_file_bytes(tile_info_path))
        name = str(fields["productName"])
        # Until December 2016 a product held several tiles, and its name began with the day of processing.
        if "_OPER_" in name:
            name = "{timestamp:.10}_T{utmZone:02}{latitudeBand}{gridSquare}_MSIL1C_N0200".format_map(fields)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InvalidFileError(
            tile_info_path, f"does not describe a Sentinel-2 tile ({error!r}); download it again"
        ) from error
    return read_standalone_product(tile_info_path.parent, name, assets, version, level)
