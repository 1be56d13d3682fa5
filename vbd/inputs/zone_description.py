"""The output of `vbd inspect` for a file of zones."""

from typing import Any

from upath import UPath


def describe_zones(path: UPath, name_field: str | None) -> dict[str, Any]:
    """Return the names of the zones and their total bounds in degrees."""
    import shapely

    from vbd.geo.zones import read_zones

    zones = read_zones(path, name_field)
    bounds = shapely.total_bounds([zone.shape for zone in zones])
    return {"kind": "zones", "names": [zone.name for zone in zones], "bounds": bounds.round(7).tolist()}
