"""The records of a comparison: each site of two surveys, with its change, its verdict and its outcomes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from vbd.drone.annotations.structures import normalize_class_name
from vbd.drone.fieldwork.change_detection import SearchEvidence, detect_changes
from vbd.drone.fieldwork.site_identity import ObservedSite, extend_observations, match_sites
from vbd.drone.fieldwork.site_record import REJECTED, UNREGISTERED_ID, ChangeType, SiteRecord, Verdict, Visit
from vbd.drone.geolocation.point_alignment import EcefPoints
from vbd.geo.geodesy import ecef_to_lonlat


def compare_sites(
    earlier_records: Sequence[SiteRecord],
    later_records: Sequence[SiteRecord],
    earlier_evidence: SearchEvidence | None,
    later_evidence: SearchEvidence,
) -> tuple[list[SiteRecord], float]:
    """Return the records of the comparison, and the median GPS offset between the surveys in meters.

    The earlier sites come first, as last seen, followed by the unmatched later sites, which have no id. A rejected site
    has no `change`, and its match in the other survey is rejected too. Without `earlier_evidence`, no site is `new`.
    """
    earlier_sites = _select_compared(earlier_records)
    later_sites = _select_compared(later_records)
    earlier_indices, earlier_points = _select_geolocated(earlier_sites)
    later_indices, later_points = _select_geolocated(later_sites)
    changes, point_pairs, aligned_points = detect_changes(earlier_points, later_points, later_evidence)
    likely_pairs = {earlier_indices[earlier]: later_indices[later] for earlier, later in point_pairs.items()}
    pairs = _confirm_pairs(earlier_sites, later_sites, likely_pairs)
    if any(site.label != site.predicted_label for site in (*earlier_sites, *later_sites)):
        pairs = _pair_relabeled_sites(earlier_sites, later_sites, later_evidence, pairs)
    pairs = {
        earlier: later for earlier, later in pairs.items() if _is_consistent(earlier_sites[earlier], later_sites[later])
    }

    # Sites that were not seen again move with their neighbors, or a third survey would find two offsets in one street.
    positions = dict(zip(earlier_indices, ecef_to_lonlat(aligned_points.xyz).round(7).tolist(), strict=True))
    change_by_index = dict(zip(earlier_indices, changes, strict=True))
    records = []
    for index, site in enumerate(earlier_sites):
        if index in pairs:
            record = _merge_pair(site, later_sites[pairs[index]])
        else:
            lon, lat = positions.get(index, (None, None))
            change = _limit_change(site, change_by_index.get(index, "unconfirmed"))
            verdict = REJECTED if site.is_rejected else site.verdict
            record = replace(
                site, lon=lon, lat=lat, change=change, id_after=None, verdict=verdict, visit=Visit(), past_visits=()
            )
        had_larvae = site.has_larvae or site.had_earlier_larvae
        records.append(
            replace(record, id=site.id, earlier_outcome=_get_last_outcome(site), had_earlier_larvae=had_larvae)
        )

    # With the surveys swapped, a new site is one that is gone.
    reverse_changes = detect_changes(later_points, earlier_points, earlier_evidence)[0] if earlier_evidence else []
    new_indices = {later_indices[index] for index, change in enumerate(reverse_changes) if change == "gone"}
    for index in sorted(set(range(len(later_sites))) - set(pairs.values())):
        site = later_sites[index]
        change = _limit_change(site, "new" if index in new_indices else "unconfirmed")
        records.append(replace(site, id=UNREGISTERED_ID, change=change, earlier_outcome=None, id_after=site.id))

    offsets_m = np.linalg.norm(aligned_points.xyz - earlier_points.xyz, axis=1)[list(point_pairs)]
    records = [replace(record, team=None, change=None if record.is_rejected else record.change) for record in records]
    return records, round(float(np.median(offsets_m)), 1) if point_pairs else 0.0


def _select_compared(records: Sequence[SiteRecord]) -> list[SiteRecord]:
    """Drop the unreviewed candidates, and the sites that an earlier comparison found to be gone."""
    return [record for record in records if record.is_rejected or (record.is_site and record.change != "gone")]


def _select_geolocated(sites: Sequence[SiteRecord]) -> tuple[list[int], EcefPoints]:
    geolocated = {index: site for index, site in enumerate(sites) if site.lon is not None}
    points = [(normalize_class_name(site.label), site.lon, site.lat, site.error_m or 0) for site in geolocated.values()]
    return list(geolocated), EcefPoints.from_rows(points)


def _confirm_pairs(
    earlier_sites: Sequence[SiteRecord], later_sites: Sequence[SiteRecord], likely_pairs: Mapping[int, int]
) -> dict[int, int]:
    """Return the certain pairs of indices, and those of `likely_pairs` that contradict none and carry no outcome."""
    earlier, later = (
        [ObservedSite(normalize_class_name(site.label), site.to_observed_site().observations) for site in sites]
        for sites in (earlier_sites, later_sites)
    )
    pairs = {index: match.later_index for index, match in match_sites(earlier, later).items()}
    paired_later_indices = set(pairs.values())
    for earlier_index, later_index in likely_pairs.items():
        earlier_site = earlier_sites[earlier_index]
        later_site = later_sites[later_index]
        has_outcome = _get_last_outcome(earlier_site) or later_site.visit.outcome
        if (earlier_site.is_rejected or not has_outcome) and later_index not in paired_later_indices:
            pairs.setdefault(earlier_index, later_index)
    return pairs


def _pair_relabeled_sites(
    earlier_sites: Sequence[SiteRecord],
    later_sites: Sequence[SiteRecord],
    later_evidence: SearchEvidence,
    pairs: Mapping[int, int],
) -> dict[int, int]:
    """Extend `pairs` by matching the predicted classes, since a model repeats the mistake that a reviewer corrected."""
    earlier, later = (
        [site if site.is_rejected else replace(site, verdict=None) for site in sites]
        for sites in (earlier_sites, later_sites)
    )
    earlier_indices, earlier_points = _select_geolocated(earlier)
    later_indices, later_points = _select_geolocated(later)
    point_pairs = detect_changes(earlier_points, later_points, later_evidence)[1]
    likely_pairs = {earlier_indices[first]: later_indices[second] for first, second in point_pairs.items()}
    paired_later_indices = set(pairs.values())
    predicted_pairs = _confirm_pairs(earlier, later, likely_pairs)
    return {first: second for first, second in predicted_pairs.items() if second not in paired_later_indices} | dict(
        pairs
    )


def _is_consistent(first: SiteRecord, second: SiteRecord) -> bool:
    """Return False if one site was rejected although a reviewer or an agent saw the other."""

    def is_verified(site: SiteRecord) -> bool:
        return not site.is_rejected and (site.verdict is not None or site.visit.is_resolved or site.has_larvae)

    return not (first.is_rejected and is_verified(second)) and not (second.is_rejected and is_verified(first))


def _merge_pair(earlier: SiteRecord, later: SiteRecord) -> SiteRecord:
    """Return `later` with the class or the rejection of `earlier`. Its lid may have changed, so that is not kept."""
    inherited_verdict = REJECTED if earlier.is_rejected else earlier.verdict and Verdict(earlier.label)
    observations = extend_observations(later.to_observed_site().observations, earlier.to_observed_site().observations)
    return replace(
        later,
        change="remains",
        id_after=later.id,
        verdict=later.verdict or inherited_verdict,
        observations=tuple(observations),
    )


def _limit_change(site: SiteRecord, change: ChangeType) -> ChangeType:
    """Return the change of a site that has no match. That a model missed it again does not show its absence."""
    is_unsupported = change == "remains" or (change in ("new", "gone") and site.origin != "detected")
    return "unconfirmed" if is_unsupported else change


def _get_last_outcome(site: SiteRecord) -> str | None:
    return site.visit.outcome or site.earlier_outcome or None
