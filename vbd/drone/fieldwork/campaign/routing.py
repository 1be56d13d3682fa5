"""Route planning: the open traveling salesman problem with Euclidean distances."""

from typing import Any

import numpy as np
import pyvrp
from pyvrp.search import NeighbourhoodParams
from pyvrp.stop import MaxIterations
from scipy.spatial.distance import cdist

from vbd.arrays import FloatArray, IntArray

_MAX_PARTITION_SIZE = 600
_BLOCK_CHANGE_PENALTY_M = 100.0
_MIN_SEARCH_SIZE = 8
"""The warm start is nearly always optimal for fewer points, of which a large campaign has thousands of routes."""
_MAX_SEARCH_ITERATIONS = 30
_NEIGHBOR_COUNT = 10
_COST_UNITS_PER_M = 10_000


def plan_route(xyz: FloatArray, start: FloatArray | None = None, block_indices: IntArray | None = None) -> IntArray:
    """Return the visiting order of the (N, 3) points `xyz`. It prefers to finish a block before it enters another.

    PyVRP's iterated local search improves a nearest-neighbor route after 2-opt. From a random route it would need
    twenty times as long. `start` defaults to the point farthest from the centroid. More than `_MAX_PARTITION_SIZE`
    points are split recursively along their longest axis.
    """
    if len(xyz) <= 1:
        return np.arange(len(xyz))
    if start is None:
        start = xyz[np.linalg.norm(xyz - xyz.mean(axis=0), axis=1).argmax()]
    blocks = np.zeros(len(xyz), int) if block_indices is None else block_indices
    if len(xyz) > _MAX_PARTITION_SIZE:
        halves = np.array_split(np.argsort(xyz[:, np.ptp(xyz, axis=0).argmax()], kind="stable"), 2)
        near, far = sorted(halves, key=lambda indices: float(np.linalg.norm(xyz[indices].mean(axis=0) - start)))
        near = near[plan_route(xyz[near], start, blocks[near])]
        return np.concatenate([near, far[plan_route(xyz[far], xyz[near[-1]], blocks[far])]])
    points = np.vstack([start, xyz])
    # A dummy last node, at distance 0 from every other node, lets the route end anywhere.
    distance_matrix = np.pad(cdist(points, points), (0, 1))
    distance_matrix[1:-1, 1:-1] += _BLOCK_CHANGE_PENALTY_M * (blocks[:, None] != blocks)
    order = _improve_with_two_opt(_build_nearest_neighbor_route(distance_matrix[:-1, :-1]), distance_matrix)[1:-1] - 1
    return order if len(xyz) < _MIN_SEARCH_SIZE else _improve_with_pyvrp(order, distance_matrix)


def _improve_with_pyvrp(order: IntArray, distance_matrix: FloatArray) -> IntArray:
    """`order` indexes the nodes between the first and the last of `distance_matrix`, which are the route's depots."""
    costs: Any = (distance_matrix * _COST_UNITS_PER_M).round().astype(np.int64)  # PyVRP's stubs misdeclare its shape.
    problem = pyvrp.ProblemData(
        locations=[pyvrp.Location(0, 0)] * len(costs),
        clients=[pyvrp.Client(location) for location in range(1, len(costs) - 1)],
        depots=[pyvrp.Depot(0), pyvrp.Depot(len(costs) - 1)],
        vehicle_types=[pyvrp.VehicleType(start_depot=0, end_depot=1)],
        distance_matrices=[costs],
        duration_matrices=[np.zeros_like(costs)],
    )
    stop = MaxIterations(min(len(order), _MAX_SEARCH_ITERATIONS))
    params = pyvrp.SolveParams(neighbourhood=NeighbourhoodParams(num_neighbours=_NEIGHBOR_COUNT))
    warm_start = pyvrp.Solution(problem, [order.tolist()])
    result = pyvrp.solve(problem, stop, collect_stats=False, params=params, initial_solution=warm_start)
    return np.array([activity.idx for activity in result.best.routes()[0] if activity.is_client()])


def _build_nearest_neighbor_route(distance_matrix: FloatArray) -> IntArray:
    order = [0]
    is_unvisited = np.arange(len(distance_matrix)) > 0
    while is_unvisited.any():
        order.append(int(np.where(is_unvisited, distance_matrix[order[-1]], np.inf).argmin()))
        is_unvisited[order[-1]] = False
    return np.array([*order, len(distance_matrix)])


def _improve_with_two_opt(order: IntArray, distance_matrix: FloatArray) -> IntArray:
    """Reverse segments of `order` in place until no reversal shortens the route (2-opt). Both ends are fixed."""
    has_improved = True
    while has_improved:
        has_improved = False
        for i in range(len(order) - 3):
            # Replace the edges a-b and c-d with a-c and b-d, for the best of all later edges c-d.
            a, b = order[i : i + 2]
            c = order[i + 2 : -1]
            d = order[i + 3 :]
            gain = distance_matrix[a, b] + distance_matrix[c, d] - distance_matrix[a, c] - distance_matrix[b, d]
            j = int(gain.argmax())
            if gain[j] > 1e-6:
                order[i + 1 : i + j + 3] = order[i + 1 : i + j + 3][::-1].copy()
                has_improved = True
    return order
