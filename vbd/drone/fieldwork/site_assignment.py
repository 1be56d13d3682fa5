"""Convert the sites and candidates of a scan to records with the ids and the history of its output directory."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from vbd.drone.fieldwork.review.candidates import select_distinct_candidates
from vbd.drone.fieldwork.site_identity import Observation
from vbd.drone.fieldwork.site_record import SiteOrigin, SiteRecord
from vbd.drone.fieldwork.site_registry import SiteRegistry
from vbd.drone.fieldwork.site_table import build_site_record
from vbd.drone.geolocation.site_clustering import Site
from vbd.drone.geolocation.survey import GeolocatedTube, Survey
from vbd.geo.geodesy import ecef_to_lonlat, lonlat_to_ecef
from vbd.io.file_names import decode_file_name
from vbd.io.hashing import compute_cache_key

_MAX_NOTED_IDS = 20


def register_sites(
    site_registry: SiteRegistry,
    sites: Sequence[Site],
    classes: Sequence[str],
    input_keys: Mapping[Survey, str],
    candidates: Sequence[Site] = (),
    survey_dates: Mapping[Survey, str | None] | None = None,
) -> tuple[dict[int, Site], list[SiteRecord], SiteRegistry]:
    """Return the sites and the selected candidates by id, the records, and the updated registry.

    `input_keys` has the fingerprint of each survey's input. The first tube of a registered site, which its record and
    its photos show, is from the input that identified it. So a neighbor that was wrongly merged into the site does not
    take over its id. A confirmed site that the model no longer detects has only a record.
    """

    def build_record(site: Site, origin: SiteOrigin = "detected") -> SiteRecord:
        return replace(
            build_site_record(site, classes),
            origin=origin,
            surveyed_at=(survey_dates or {}).get(site.tubes[0].survey),
            observations=tuple(_list_observations(site, classes, input_keys)),
        )

    sites = list(sites)
    records = [build_record(site) for site in sites]
    for index, input_key in site_registry.find_identifying_inputs(records).items():
        if input_key != records[index].observations[0].input_key:
            tubes = sorted(sites[index].tubes, key=lambda tube: input_keys[tube.survey] != input_key)
            sites[index] = replace(sites[index], tubes=tuple(tubes))
            records[index] = build_record(sites[index])
    candidate_records = [build_record(candidate, "candidate") for candidate in candidates]
    for index in select_distinct_candidates(records, candidate_records):
        sites.append(candidates[index])
        records.append(candidate_records[index])
    records, site_registry = site_registry.register_records(records, scanned_inputs=_list_inputs(input_keys))
    return {record.id: site for record, site in zip(records, sites, strict=False)}, records, site_registry


def describe_unmatched_outcomes(records: Sequence[SiteRecord], list_name: str) -> list[str]:
    """Return a note on the outcomes of `records`, if there are any. It names ids only: outcomes may name people."""
    if not records:
        return []
    ids = ", ".join(str(record.id) for record in records[:_MAX_NOTED_IDS])
    ids += ", ..." if len(records) > _MAX_NOTED_IDS else ""
    return [
        f"{len(records)} outcomes belong to sites that were not found again, or whose match is ambiguous (ID {ids}); "
        f"they are at the end of {list_name}"
    ]


def compute_input_keys(survey_groups: Sequence[Collection[Survey]], digests: Mapping[str, str]) -> dict[Survey, str]:
    """Return each survey's input key. A group, such as the files of a mosaic, shares one GPS error and one key."""
    input_keys: dict[Survey, str] = {}
    for surveys in survey_groups:
        input_key = compute_cache_key(sorted(digests[str(survey.footage.source.path)] for survey in surveys))[:16]
        input_keys |= dict.fromkeys(surveys, input_key)
    return input_keys


def _list_inputs(input_keys: Mapping[Survey, str]) -> set[str]:
    """Return the input keys, and the path of each scanned video, photo and orthophoto file."""
    paths = {
        survey.footage.source.get_frame_reference(frame).path
        for survey in input_keys
        for frame in survey.sampled_frames.frame.tolist()
    }
    return {*input_keys.values(), *map(decode_file_name, paths)}


def _list_observations(site: Site, classes: Sequence[str], input_keys: Mapping[Survey, str]) -> list[Observation]:
    tubes_by_input = defaultdict(list)
    for tube in site.tubes:
        tubes_by_input[input_keys[tube.survey]].append(tube)
    return [
        Observation(input_key, _hash_view(tubes[0], classes), *_compute_mean_position(tubes))
        for input_key, tubes in tubes_by_input.items()
    ]


def _hash_view(geolocated_tube: GeolocatedTube, classes: Sequence[str]) -> str:
    box = geolocated_tube.survey.boxes[[geolocated_tube.best_index]]
    reference = geolocated_tube.survey.footage.source.get_frame_reference(int(box.frame[0]))
    center_xy = [round(value) for value in box.centers_xy[0].tolist()]
    class_name = classes[geolocated_tube.tube.label]
    return compute_cache_key(class_name, decode_file_name(reference.path.name), reference.frame, center_xy)[:16]


def _compute_mean_position(geolocated_tubes: Sequence[GeolocatedTube]) -> tuple[float, float] | tuple[None, None]:
    """Return the inverse-variance weighted mean as (lon, lat), or (None, None) if no tube has a position."""
    positions = [tube.position for tube in geolocated_tubes if tube.position]
    if not positions:
        return None, None
    xyz = lonlat_to_ecef(np.array([(position.lon, position.lat) for position in positions]))
    weights = [1 / (position.independent_error_m**2 + position.shared_error_m**2) for position in positions]
    lon, lat = ecef_to_lonlat(np.average(xyz, axis=0, weights=weights, keepdims=True))[0].round(7).tolist()
    return lon, lat
