"""Merge the verdicts and the visits of returned lists into the site registry."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from vbd.drone.annotations.structures import normalize_class_name
from vbd.drone.fieldwork.registered_site import RegisteredSite
from vbd.drone.fieldwork.review.list_entries import Conflict, ListEntry, ReturnedList
from vbd.drone.fieldwork.review.same_objects import CLICK_RADIUS_M, SAME_OBJECT_RADIUS_M
from vbd.drone.fieldwork.site_identity import Observation
from vbd.drone.fieldwork.site_record import OUTCOME_SEPARATOR, REJECTED, SiteRecord, Verdict, Visit, join_texts
from vbd.drone.fieldwork.site_registry import SiteRegistry
from vbd.drone.geolocation.point_alignment import EcefPoints
from vbd.drone.tracking.assignment import match_greedily
from vbd.errors import InvalidFileError
from vbd.io.hashing import compute_cache_key

_MAX_ADDED_DISTANCE_M = 10_000
"""From the nearest known site. A row that is farther has wrong or swapped coordinates."""
_STORED_LIST = ReturnedList("", ())


@dataclass(frozen=True)
class MergeResult:
    """The merged registry, the conflicts, and the numbers of sites that the lists changed or added."""

    registry: SiteRegistry
    conflicts: Sequence[Conflict]
    verdict_count: int
    visit_count: int
    added_count: int


def merge_lists(registry: SiteRegistry, returned_lists: Sequence[ReturnedList]) -> MergeResult:
    """Merge `returned_lists` into the sites of `registry`, in place. Merging the same lists again changes nothing.

    Raises `InvalidFileError` if an entry belongs to no site of the registry.
    """
    initial_count = len(registry.sites)
    verdicts: defaultdict[int, list[tuple[ReturnedList, Verdict | None]]] = defaultdict(list)
    visits: defaultdict[int, list[tuple[ReturnedList, Visit]]] = defaultdict(list)
    for returned_list in returned_lists:
        registry, entries = _register_missed_sites(registry, returned_list)
        sites = {site.id: site for site in registry.sites}
        for site_id, site_entries in entries.items():
            site = sites.get(site_id)
            changed_visits = _select_changed_visits(site, site_entries, returned_list.is_current)
            given_verdicts = _select_verdicts(site, site_entries, returned_list.is_current)
            if site and not any(site.has_different_position(entry.lon, entry.lat) for entry in site_entries):
                visits[site_id] += [(returned_list, visit) for visit in changed_visits]
                verdicts[site_id] += [(returned_list, verdict) for verdict in given_verdicts]
            elif any(changed_visits) or given_verdicts:
                raise InvalidFileError(
                    returned_list.name,
                    f"has {'a verdict' if given_verdicts else 'an outcome'} for ID {site_id}, "
                    "which is no site of this survey at that position",
                )
    conflicts: list[Conflict] = []
    verdict_count = 0
    visit_count = 0
    for site in registry.sites:
        previous_visit = site.get_visit()
        previous_verdict = site.verdict
        if visits.get(site.id):
            conflicts += _merge_visits(site, visits[site.id])
        if verdicts.get(site.id):
            conflicts += _merge_verdicts(site, verdicts[site.id])
        visit_count += site.get_visit() != previous_visit
        verdict_count += site.verdict != previous_verdict
    return MergeResult(registry, conflicts, verdict_count, visit_count, len(registry.sites) - initial_count)


def _register_missed_sites(
    registry: SiteRegistry, returned_list: ReturnedList
) -> tuple[SiteRegistry, dict[int, list[ListEntry]]]:
    """Return the registry with a site for each entry that has no id, and all entries by site id."""
    entries_by_id = defaultdict(list)
    for entry in returned_list.entries:
        if entry.site_id is not None:
            entries_by_id[entry.site_id].append(entry)
    missed_entries = [entry for entry in returned_list.entries if entry.site_id is None]
    if not missed_entries:
        return registry, entries_by_id
    known_ids = _match_missed_entries(registry, returned_list.name, missed_entries)
    added_sites: list[RegisteredSite] = []
    for index, entry in enumerate(missed_entries):
        site_id = known_ids.get(index)
        if site_id is None:
            site_id = registry.max_id + len(added_sites) + 1
            observation = Observation("", compute_cache_key(entry.lon, entry.lat)[:16], entry.lon, entry.lat)
            record = SiteRecord(
                id=site_id, predicted_label=entry.label, origin="added", lon=entry.lon, lat=entry.lat,
                error_m=CLICK_RADIUS_M, observations=(observation,),
            )  # fmt: skip
            added_sites.append(RegisteredSite.from_record(record))
        entries_by_id[site_id].append(entry)
    return registry.add_sites(added_sites), entries_by_id


def _match_missed_entries(registry: SiteRegistry, list_name: str, entries: Sequence[ListEntry]) -> dict[int, int]:
    """Return, by index, the id of the known site or candidate that each entry marks."""
    records = [record for record in registry.list_records() if record.lon is not None]
    if not records:
        return {}
    points = EcefPoints.from_rows([(normalize_class_name(entry.label), entry.lon, entry.lat, 0) for entry in entries])
    known_points = EcefPoints.from_rows([(normalize_class_name(item.label), item.lon, item.lat, 0) for item in records])
    for entry, xyz in zip(entries, points.xyz, strict=True):
        if np.linalg.norm(known_points.xyz - xyz, axis=1).min() > _MAX_ADDED_DISTANCE_M:
            raise InvalidFileError(
                list_name,
                f"row {entry.row_number} adds a site at lon {entry.lon}, lat {entry.lat}, over "
                f"{_MAX_ADDED_DISTANCE_M // 1000} km from this survey's sites; give both in degrees, in that order",
            )
    rows, columns, distances_m = points.find_pairs(known_points, CLICK_RADIUS_M)
    # A listed site is visible on the map, so a mark beside it means its neighbor.
    is_candidate = np.array([record.origin == "candidate" for record in records])
    is_close = is_candidate[columns] | (distances_m <= SAME_OBJECT_RADIUS_M)
    pairs = match_greedily(rows[is_close], columns[is_close], distances_m[is_close])
    return {row: records[column].id for row, column in pairs.items()}


def _select_changed_visits(site: RegisteredSite | None, entries: Sequence[ListEntry], is_current: bool) -> list[Visit]:
    """Return the visits of one site in one list, or none if the list was written with them."""
    visits = [entry.visit for entry in entries if entry.visit is not None]
    # A copy may be older than the outcome, so its empty cells clear nothing.
    visits = list(filter(None, visits)) or (visits[:1] if is_current else [])
    if site is None:
        return visits

    def is_known(visit: Visit) -> bool:
        if visit.outcome == site.outcome or not (visit.outcome or is_current):
            return visit.date in ("", site.visit_date) and visit.note in ("", site.note)
        # Repeating one side of a conflict settles it.
        is_replaced = visit in site.past_visits and visit.outcome not in site.outcome.split(OUTCOME_SEPARATOR)
        return visit.outcome in site.superseded_outcomes or (is_replaced and not is_current)

    return [] if all(map(is_known, visits)) else visits


def _select_verdicts(
    site: RegisteredSite | None, entries: Sequence[ListEntry], is_current: bool
) -> list[Verdict | None]:
    """Return the verdicts of one site in one list, with None for a withdrawal."""
    verdicts: list[Verdict | None] = []
    for entry in entries:
        if entry.verdict == "unreviewed":
            verdicts.append(None)
        elif entry.verdict and site and entry.verdict.label == "":
            verdicts.append(replace(entry.verdict, label=site.predicted_label))
        elif entry.verdict:
            verdicts.append(entry.verdict)
    if site and is_current:
        stored_verdict = REJECTED if site.outcome == "false" else site.verdict
        return [verdict for verdict in verdicts if verdict != stored_verdict]
    return verdicts


def _merge_visits(site: RegisteredSite, changes: Sequence[tuple[ReturnedList, Visit]]) -> Iterator[Conflict]:
    """Update the visit of `site`. Of different outcomes the latest wins, and without dates all are kept."""
    stored = site.get_visit()
    is_edited_in_place = any(returned_list.is_current for returned_list, _ in changes)
    claims = [(returned_list, visit) for returned_list, visit in changes if visit.outcome]
    is_stored_later = any("" < visit.date < stored.date for _, visit in claims)
    if claims and stored.outcome and not is_edited_in_place and (stored.is_resolved or is_stored_later):
        claims.insert(0, (_STORED_LIST, stored))
    winners = [visit for _, visit in claims]
    if all(visit.date for visit in winners):
        last_date = max((visit.date for visit in winners), default="")
        winners = [visit for visit in winners if visit.date == last_date]

    visits = [visit for _, visit in changes]
    outcome = join_texts(*(visit.outcome for visit in winners)) or ("" if is_edited_in_place else stored.outcome)
    date = max(visit.date for visit in winners or visits) or (stored.date if outcome == stored.outcome else "")
    note = join_texts(*(visit.note for visit in (*winners, *visits))) or (stored.note if outcome else "")
    site.set_visit(Visit(outcome, date, note))
    site.superseded_outcomes = (*site.superseded_outcomes, stored.outcome, *(visit.outcome for visit in visits))
    history = dict.fromkeys([*site.past_visits, stored, *visits])
    site.past_visits = tuple(visit for visit in history if outcome and visit.outcome and visit != site.get_visit())
    if len({visit.outcome for _, visit in claims}) > 1:
        for returned_list, visit in claims:
            yield Conflict(site.id, "outcome", returned_list.name, visit.outcome, outcome, visit.date, visit.note)


def _merge_verdicts(site: RegisteredSite, claims: Sequence[tuple[ReturnedList, Verdict | None]]) -> Iterator[Conflict]:
    """Update the verdict of `site`. In a conflict, confirmed wins over rejected, and open over covered."""
    verdicts = [verdict for _, verdict in claims if verdict]
    if not verdicts and site.outcome == "false":
        site.set_visit(replace(site.get_visit(), outcome=""))
    state_ranks = {True: 0, False: 1, None: 2}
    site.verdict = min(verdicts, key=lambda item: (item == REJECTED, state_ranks[item.is_open]), default=None)
    labels = {verdict.label for verdict in verdicts} | ({None} if site.outcome == "false" else set())
    if len(labels) > 1 or {True, False} <= {verdict.is_open for verdict in verdicts}:
        record = site.to_record()
        for returned_list, verdict in claims:
            value = replace(record, verdict=verdict, visit=Visit()).verdict_text
            yield Conflict(site.id, "verdict", returned_list.name, value, record.verdict_text)
