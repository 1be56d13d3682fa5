"""Match the sites of a later scan to those of an earlier one. Ambiguous pairs are left unmatched.

A site's merged position mixes the GPS errors of its inputs, so the matching uses its position in each input.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from vbd.arrays import FloatArray, IntArray
from vbd.drone.geolocation.point_alignment import GATE_SIGMAS, EcefPoints, score_offsets

_MAX_OFFSET_M = 15.0
_MAX_VIEW_SHIFT_M = 100.0
_NEIGHBOR_COUNT = 12
_CLOSE_NEIGHBOR_COUNT = 4
_POSITION_SIGMA_M = 0.5
_OFFSET_SIGMA_M = 4.0
_MIN_SIGMA_M = 0.15
_MAX_INLIER_M = GATE_SIGMAS * _POSITION_SIGMA_M
_MAX_RESIDUAL_M = 1.0
"""After alignment. Beyond it, an object may be a neighbor 2 m away that only one input detected."""
_RAYLEIGH_MEDIAN = 1.177
"""The median length of a circular normal error, in standard deviations."""
_DISTINCT_OFFSET_M = 1.2
# Scores are -2 ln of a likelihood ratio. A perfectly aligned object contributes GATE_SIGMAS² = 12.25.
_MIN_SCORE = 9.0
_MIN_SCORE_PER_NEIGHBOR = 2.5
_MIN_SCORE_MARGIN = GATE_SIGMAS**2 + 1
_SAME_INPUT_SCORE = 4 * GATE_SIGMAS**2


@dataclass(frozen=True)
class Observation:
    """An object in one input. `site_ids.json` stores each field under its alias, or else its name.

    `input_key` is the input's fingerprint, or empty if unknown. `view_hash` is a hash of the best detection, which does
    not depend on the input's directory. The position has that input's GPS error.
    """

    input_key: str = field(metadata={"alias": "input"})
    view_hash: str = field(metadata={"alias": "view"})
    lon: float | None
    lat: float | None


class ObservedSite(NamedTuple):
    """The first observation is the anchor, which the visit list shows. The others help to align their inputs."""

    label: str
    observations: Sequence[Observation]


class SiteMatch(NamedTuple):
    """The index of a matched later site, and the observation that identified it."""

    later_index: int
    observation: Observation


class _IndexedObservation(NamedTuple):
    site_index: int
    label: str
    observation: Observation


def match_sites(
    earlier: Sequence[ObservedSite], later: Sequence[ObservedSite], *, use_any_observation: bool = False
) -> dict[int, SiteMatch]:
    """Return, by index into `earlier`, the later site and its observation that are certainly the same object.

    A later site is matched by its anchor, or with `use_any_observation` by any of its observations.
    The matching is one-to-one. An identical detection takes precedence over a position, and then the lower index.
    """
    anchors = [_IndexedObservation(index, site.label, site.observations[0]) for index, site in enumerate(earlier)]
    later_entries = _list_entries(later)
    matches: dict[int, SiteMatch] = {}
    assigned_indices: set[int] = set()

    def assign(pairs: Iterator[tuple[_IndexedObservation, _IndexedObservation]]) -> None:
        for anchor, entry in pairs:
            is_eligible = use_any_observation or entry.observation == later[entry.site_index].observations[0]
            if is_eligible and anchor.site_index not in matches and entry.site_index not in assigned_indices:
                matches[anchor.site_index] = SiteMatch(entry.site_index, entry.observation)
                assigned_indices.add(entry.site_index)

    assign(_pair_by_view(anchors, later_entries))
    unmatched_anchors = [anchor for anchor in anchors if anchor.site_index not in matches]
    assign(_pair_by_position(unmatched_anchors, _list_entries(earlier), later_entries))
    return matches


def extend_observations(current: Sequence[Observation], previous: Sequence[Observation]) -> list[Observation]:
    """Return `current`, and those of `previous` that are from other inputs."""
    inputs = {observation.input_key for observation in current}
    return [*current, *(observation for observation in previous if observation.input_key not in inputs)]


def _list_entries(sites: Sequence[ObservedSite]) -> list[_IndexedObservation]:
    return [
        _IndexedObservation(index, site.label, observation)
        for index, site in enumerate(sites)
        for observation in site.observations
    ]


def _to_ecef_points(entries: Sequence[_IndexedObservation]) -> EcefPoints:
    return EcefPoints.from_rows([(entry.label, entry.observation.lon, entry.observation.lat, 0) for entry in entries])


def _pair_by_view(
    anchors: Sequence[_IndexedObservation], later: Sequence[_IndexedObservation]
) -> Iterator[tuple[_IndexedObservation, _IndexedObservation]]:
    view_counts = Counter(entry.observation.view_hash for entry in later)
    entry_by_view = {
        entry.observation.view_hash: entry for entry in later if view_counts[entry.observation.view_hash] == 1
    }
    pairs = [(anchor, entry) for anchor in anchors if (entry := entry_by_view.get(anchor.observation.view_hash))]
    # Cameras reuse file names, so two distant objects can have one view. The shift is NaN without a position.
    shifts = _to_ecef_points([anchor for anchor, _ in pairs]).xyz - _to_ecef_points([entry for _, entry in pairs]).xyz
    is_distant = np.isfinite(shifts).all(axis=1) & (np.linalg.norm(shifts, axis=1) > _MAX_VIEW_SHIFT_M)
    return (pair for pair, distant in zip(pairs, is_distant, strict=True) if not distant)


def _pair_by_position(
    anchors: Sequence[_IndexedObservation], earlier: Sequence[_IndexedObservation], later: Sequence[_IndexedObservation]
) -> Iterator[tuple[_IndexedObservation, _IndexedObservation]]:
    """Align the surroundings of each anchor in its own input with each later input nearby."""
    anchors = [anchor for anchor in anchors if anchor.observation.lon is not None]
    later = [entry for entry in later if entry.observation.lon is not None]
    earlier_by_input = _group_by_input(earlier)
    later_by_input = _group_by_input(later)
    anchor_points = _to_ecef_points(anchors)
    anchor_indices, later_indices, _ = anchor_points.find_pairs(_to_ecef_points(later), _MAX_OFFSET_M)
    later_inputs = (later[index].observation.input_key for index in later_indices)

    @cache
    def get_aligner(earlier_input: str, later_input: str) -> _LocalAligner:
        is_same_input = bool(later_input) and later_input == earlier_input
        return _LocalAligner(
            _to_ecef_points(earlier_by_input[earlier_input]),
            _to_ecef_points(later_by_input[later_input]),
            is_same_input,
        )

    for anchor_index, later_input in dict.fromkeys(zip(anchor_indices.tolist(), later_inputs, strict=True)):
        anchor = anchors[anchor_index]
        aligner = get_aligner(anchor.observation.input_key, later_input)
        partner_index = aligner.find_match(anchor.label, anchor_points.xyz[anchor_index])
        if partner_index is not None:
            yield anchor, later_by_input[later_input][partner_index]


def _group_by_input(entries: Sequence[_IndexedObservation]) -> dict[str, list[_IndexedObservation]]:
    """Keep each geolocated observation once, although several sites may record it."""
    groups: defaultdict[str, dict[Observation, _IndexedObservation]] = defaultdict(dict)
    for entry in entries:
        if entry.observation.lon is not None:
            groups[entry.observation.input_key][entry.observation] = entry
    return {key: list(group.values()) for key, group in groups.items()}


class _LocalAligner:
    """Aligns the objects of an earlier input with those of a later one, separately around each object."""

    def __init__(self, earlier: EcefPoints, later: EcefPoints, is_same_input: bool) -> None:
        self.earlier = earlier
        self.later = later
        self.is_same_input = is_same_input
        self.tree = KDTree(earlier.xyz)
        earlier_indices, later_indices, _ = earlier.find_pairs(later, _MAX_OFFSET_M)
        self.candidates = np.split(later_indices, np.searchsorted(earlier_indices, np.arange(1, len(earlier))))

    def find_match(self, label: str, xyz: FloatArray) -> int | None:
        """Return the later index of the earlier object of class `label` at `xyz`, or None if it is ambiguous."""
        distances_m, neighbors = self.tree.query(xyz, range(1, min(_NEIGHBOR_COUNT, len(self.earlier)) + 1))
        # The object comes first, even if one of another class has the same position.
        neighbors = np.asarray(neighbors)[np.lexsort([self.earlier.label[neighbors] != label, np.asarray(distances_m)])]
        candidates = np.concatenate([self.candidates[index] for index in neighbors])
        owner_indices = np.repeat(np.arange(len(neighbors)), [len(self.candidates[index]) for index in neighbors])
        displacements = self.later.xyz[candidates] - self.earlier.xyz[neighbors[owner_indices]]
        partners = {
            _select_candidate(owner_indices, candidates, np.linalg.norm(displacements - offset, axis=1))
            for offset in _list_plausible_offsets(displacements, owner_indices, len(neighbors), self.is_same_input)
        }
        return partners.pop() if len(partners) == 1 else None


def _select_candidate(owner_indices: IntArray, candidates: IntArray, residuals_m: FloatArray) -> int | None:
    """Return the candidate of owner 0 if it fits, and better than any other by more than the pairs' scatter."""
    pair = np.argmin(np.where(owner_indices == 0, residuals_m, np.inf))
    if residuals_m[pair] > _MAX_RESIDUAL_M:
        return None
    median_residual_m = float(np.median(residuals_m[residuals_m < _MAX_INLIER_M]))
    sigma_m = max(median_residual_m / _RAYLEIGH_MEDIAN, _MIN_SIGMA_M)
    is_competing = (owner_indices == 0) ^ (candidates == candidates[pair])  # The other pairs of either object.
    if (residuals_m[is_competing] < np.hypot(residuals_m[pair], GATE_SIGMAS * sigma_m)).any():
        return None
    return int(candidates[pair])


def _list_plausible_offsets(
    displacements: FloatArray, owner_indices: IntArray, neighbor_count: int, is_same_input: bool
) -> list[FloatArray]:
    """Return the GPS offset that best explains the pairs, competing offsets, and the closest neighbors' offset.

    The list is empty if too few pairs agree. `owner_indices` is in ascending order.
    """
    offsets, gains = score_offsets(displacements, owner_indices, np.full(len(owner_indices), _POSITION_SIGMA_M**2))
    priors = -(offsets**2).sum(axis=1) / _OFFSET_SIGMA_M**2
    priors[0] += _SAME_INPUT_SCORE if is_same_input else 0
    scores = gains.sum(axis=1) + priors
    # The offset drifts within a flight, so the closest neighbors must not contradict the others.
    close_scores = gains[:, np.unique(owner_indices) < _CLOSE_NEIGHBOR_COUNT].sum(axis=1) + priors
    best = np.argmax(scores)
    is_inlier = np.linalg.norm(displacements - offsets[best], axis=1) < _DISTINCT_OFFSET_M
    if scores[best] < _MIN_SCORE + _MIN_SCORE_PER_NEIGHBOR * neighbor_count or not is_inlier.any():
        return []
    offset = np.median(displacements[is_inlier], axis=0)
    is_competing = np.linalg.norm(offsets - offset, axis=1) > _DISTINCT_OFFSET_M
    is_competing[best] = False
    is_contested = (scores > scores[best] - _MIN_SCORE_MARGIN) | (close_scores > close_scores[~is_competing].max())
    plausible_offsets = [offset, *offsets[is_competing & is_contested]]
    is_close_inlier = (np.linalg.norm(displacements - offset, axis=1) < _MAX_INLIER_M) & (owner_indices > 0)
    if is_close_inlier.any():
        plausible_offsets.append(np.median(displacements[is_close_inlier][:_CLOSE_NEIGHBOR_COUNT], axis=0))
    return plausible_offsets
