"""Greedy selection of new trap positions, with a high probability and spread, and far from other traps."""

from typing import Any

import numpy as np
from scipy.spatial import KDTree

from vbd.arrays import FloatArray
from vbd.geo.geodesy import lonlat_to_ecef
from vbd.satellite.mapping.risk_map import RiskMap
from vbd.satellite.mapping.tiling import compute_cell_centers

TRAP_COLUMNS = ("rank", "latitude", "longitude", "probability", "km_to_nearest_trap", "score", "spread")


def suggest_trap_positions(
    risk_map: RiskMap, existing_traps: tuple[FloatArray, FloatArray], trap_count: int, spacing_km: float
) -> list[dict[str, Any]]:
    """Return up to `trap_count` in-distribution cells as rows of `TRAP_COLUMNS`, in order of selection.

    A cell's score is `probability * min(distance_km / spacing_km, 1)`, where the distance is to the nearest existing
    or already selected trap. If the map has a spread, the score is also multiplied by the square root of the
    cell's spread over the largest. `existing_traps` has longitudes and latitudes.
    """
    probability_layer = risk_map.in_distribution_probability
    rows, columns = np.nonzero(~np.isnan(probability_layer))
    if not len(rows):
        return []
    probability = probability_layer[rows, columns]
    spread_layer = risk_map.get_layer("spread")
    spread = None if spread_layer is None else spread_layer[rows, columns]
    priority = probability * np.sqrt(spread / spread.max()) if spread is not None and spread.any() else probability
    lon, lat = compute_cell_centers(risk_map.grid, rows, columns)
    cells_xyz_km = lonlat_to_ecef(np.column_stack((lon, lat))) / 1000
    traps_xyz_km = lonlat_to_ecef(np.column_stack(existing_traps)) / 1000
    distance_km = np.asarray(KDTree(traps_xyz_km).query(cells_xyz_km)[0])  # Infinite if there is no trap.
    suggestions: list[dict[str, Any]] = []
    for rank in range(1, min(trap_count, len(rows)) + 1):
        score = priority * np.minimum(distance_km / spacing_km, 1)
        index = int(score.argmax())
        values = (
            rank,
            round(float(lat[index]), 5),
            round(float(lon[index]), 5),
            round(float(probability[index]), 4),
            round(float(distance_km[index]), 1) if np.isfinite(distance_km[index]) else None,
            round(float(score[index]), 4),
            None if spread is None else round(float(spread[index]), 4),
        )
        suggestions.append(dict(zip(TRAP_COLUMNS, values, strict=True)))
        distance_km = np.minimum(distance_km, np.linalg.norm(cells_xyz_km - cells_xyz_km[index], axis=1))
    return suggestions
