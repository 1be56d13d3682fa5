"""Candidates: objects that were detected below the thresholds, and that a reviewer may confirm."""

from collections.abc import Mapping, Sequence

from vbd.drone.detection.model_card import LinkerName
from vbd.drone.fieldwork.review.same_objects import find_same_objects
from vbd.drone.fieldwork.site_record import SiteRecord
from vbd.drone.geolocation.site_clustering import Site, cluster_sites
from vbd.drone.geolocation.survey import GeolocatedTube, Survey

MAX_CANDIDATE_COUNT = 1000
_MIN_SCORE = 0.05
_MIN_CONSISTENCY = 0.25
"""A video has many low-scoring detections that appear in only one frame."""
_MAX_TUBE_COUNT = 4 * MAX_CANDIDATE_COUNT


def find_candidate_sites(
    tubes_by_survey: Mapping[Survey, Sequence[GeolocatedTube]], linker: LinkerName, gps_error_m: float
) -> list[Site]:
    """Return the objects that share no detection and no cluster with the accepted tubes, by decreasing score."""
    tubes = []
    for survey, accepted_tubes in tubes_by_survey.items():
        is_assigned = survey.get_assigned_mask(accepted_tubes)
        survey_tubes = survey.build_tubes(_MIN_SCORE, _MIN_CONSISTENCY, linker)
        tubes += [tube for tube in survey_tubes if not is_assigned[tube.tube.indices].any()]
    if not tubes:
        return []
    tubes = sorted(tubes, key=lambda tube: -tube.tube.score)[:_MAX_TUBE_COUNT]
    # Another pass may have seen an accepted object with a lower score.
    all_accepted_tubes = [tube for accepted_tubes in tubes_by_survey.values() for tube in accepted_tubes]
    candidate_tubes = set(tubes)
    sites = cluster_sites([*all_accepted_tubes, *tubes], gps_error_m)
    return sorted((site for site in sites if candidate_tubes.issuperset(site.tubes)), key=lambda site: -site.score)


def select_distinct_candidates(sites: Sequence[SiteRecord], candidates: Sequence[SiteRecord]) -> list[int]:
    """Return the indices of the first candidates that are the same object as no site and no earlier candidate."""
    duplicate_indices = {index for _, index, _ in find_same_objects(sites, candidates)}
    for first_index, second_index, _ in sorted(find_same_objects(candidates, candidates)):
        if first_index < second_index and first_index not in duplicate_indices:
            duplicate_indices.add(second_index)
    return [index for index in range(len(candidates)) if index not in duplicate_indices][:MAX_CANDIDATE_COUNT]
