"""The priority group and the rank of each site."""

from collections.abc import Sequence

import numpy as np

from vbd.arrays import FloatArray, IntArray
from vbd.drone.fieldwork.site_record import SiteRecord

_FACTOR_BY_STATE_PRIORITY = {1: 2.0, 2: 1.0, 3: 0.25}
_LARVAE_FACTOR = 8.0
_SAME_PARCEL_LARVAE_FACTOR = 2.0
_MAX_RISK_FACTOR = 2.0


def get_priority(site: SiteRecord) -> int:
    """Return 1 if the container had larvae, is open or holds water, 3 if it is covered, and 2 if that is unknown."""
    return 1 if _has_had_larvae(site) else _get_state_priority(site)


def rank_sites(sites: Sequence[SiteRecord], class_weights: Sequence[float]) -> IntArray:
    """Rank the sites from 1, by decreasing product of the class weight and the state, larvae and risk factors.

    Ties go to the confirmed site, and then to the higher score.
    """
    parcels_with_larvae = {site.parcel for site in sites if site.parcel and _has_had_larvae(site)}
    urgency = np.array(class_weights) * _compute_risk_factors(np.array([site.risk for site in sites], float))
    for index, site in enumerate(sites):
        urgency[index] *= _FACTOR_BY_STATE_PRIORITY[_get_state_priority(site)]
        if _has_had_larvae(site):
            urgency[index] *= _LARVAE_FACTOR
        elif site.parcel in parcels_with_larvae:
            urgency[index] *= _SAME_PARCEL_LARVAE_FACTOR
    certainty = np.array([2.0 if site.verdict else site.score or 0 for site in sites])
    return np.argsort(np.lexsort([-certainty, -urgency])) + 1


def _compute_risk_factors(risks: FloatArray) -> FloatArray:
    """Map each risk's quantile among the sites to a factor, so that any unit works. An unknown risk gives 1."""
    known_risks = np.sort(risks[~np.isnan(risks)])
    mid_ranks = (np.searchsorted(known_risks, risks, "left") + np.searchsorted(known_risks, risks, "right")) / 2
    quantiles = np.where(np.isnan(risks), 0.5, mid_ranks / max(len(known_risks), 1))
    return np.asarray(_MAX_RISK_FACTOR ** (2 * quantiles - 1))


def _get_state_priority(site: SiteRecord) -> int:
    is_open, holds_water = (None if value is None else value >= 0.5 for value in (site.open, site.holds_water))
    if is_open is False:
        return 3
    return 1 if is_open or holds_water else 2


def _has_had_larvae(site: SiteRecord) -> bool:
    return site.had_earlier_larvae or site.has_larvae
