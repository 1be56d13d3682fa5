"""The output files of a scan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from shapely.geometry.base import BaseGeometry

from vbd.drone.detection.model_card import DroneCard, LinkerName, Thresholds
from vbd.drone.export.evidence_file import EVIDENCE_FILE, SurveyMap, write_evidence
from vbd.drone.export.track_annotations import format_uncertainty_csv, group_tracks_by_input
from vbd.drone.fieldwork import site_table
from vbd.drone.fieldwork.campaign.campaign_file import Campaign
from vbd.drone.fieldwork.change_detection import SearchEvidence
from vbd.drone.fieldwork.site_assignment import register_sites
from vbd.drone.fieldwork.site_record import SiteRecord
from vbd.drone.fieldwork.site_registry import SiteRegistry
from vbd.drone.geolocation.site_clustering import Site
from vbd.drone.geolocation.survey import GeolocatedTube, Survey
from vbd.geo.map_layers import LocalMercator
from vbd.io.file_names import decode_file_name
from vbd.io.files import write_file, write_files
from vbd.report.drone.preview_mosaic import build_preview_mosaic
from vbd.runtime.job import Job
from vbd.workflows.drone.inference.thumbnail_index import ThumbnailIndex, iter_images, read_site_photos
from vbd.workflows.drone.outputs.fieldwork import FieldworkWriter
from vbd.workflows.drone.outputs.review_video import write_review_videos
from vbd.workflows.drone.outputs.stored_results import merge_returned_lists


@dataclass(frozen=True)
class ScanResult:
    """The tubes, sites and candidates of a scan, with the thumbnails, input key and thresholds of each survey."""

    card: DroneCard
    linker: LinkerName
    thumbnail_indexes: Mapping[Survey, ThumbnailIndex]
    geolocated_tubes: Mapping[Survey, list[GeolocatedTube]]
    sites: Sequence[Site]
    candidates: Sequence[Site]
    input_keys: Mapping[Survey, str]
    thresholds: Mapping[Survey, Thresholds]


def write_scan_outputs(
    job: Job, scan_result: ScanResult, fieldwork_writer: FieldworkWriter, review_digests: Mapping[str, str] | None
) -> list[SiteRecord]:
    """Write the tube annotations, the evidence and the fieldwork outputs, and return the registered records.

    `review_digests` has the videos' fingerprints if review videos are requested.
    """
    classes = scan_result.card.classes
    merged = merge_returned_lists(job.output_directory, SiteRegistry.read(job.output_directory), classes)
    days = {survey: survey.read_date() for survey in scan_result.thumbnail_indexes}
    survey_dates = {survey: day.isoformat() if day else None for survey, day in days.items()}
    sites_by_id, records, site_registry = register_sites(
        merged.registry, scan_result.sites, classes, scan_result.input_keys, scan_result.candidates, survey_dates
    )
    site_id_by_tube = {tube: site_id for site_id, site in sites_by_id.items() for tube in site.tubes}
    input_tracks = group_tracks_by_input(scan_result.geolocated_tubes, classes, scan_result.linker)
    job.staging_directory.stale_paths.extend(["review", "tubes", EVIDENCE_FILE])
    if review_digests:
        write_review_videos(job, input_tracks, site_id_by_tube, review_digests)
    with job.time_stage("writing"):
        best_tubes = [site.tubes[0] for site in sites_by_id.values()]
        photos = read_site_photos(
            [scan_result.thumbnail_indexes[tube.survey].thumbnails[tube.best_index] for tube in best_tubes]
        )
        evidence = SearchEvidence.from_surveys(scan_result.geolocated_tubes, scan_result.card, scan_result.linker)
        survey_map = _build_survey_map(scan_result.thumbnail_indexes, evidence.coverage)
        if survey_map.projection:
            write_evidence(job.staging_directory.path, evidence, survey_map)
        write_file(
            job.staging_directory / "tubes" / "doubts.csv", format_uncertainty_csv(input_tracks, site_id_by_tube)
        )
        xml_by_name = {f"{tracks.name}.xml": tracks.to_cvat_xml(classes) for tracks in input_tracks}
        write_files({job.staging_directory / "tubes" / name: xml for name, xml in xml_by_name.items()})
        median_tau = np.median([thresholds.tau for thresholds in scan_result.thresholds.values()], axis=0)
        campaign = Campaign(
            tau_by_label=dict(zip(classes, median_tau.tolist(), strict=True)),
            survey_dates=sorted(set(filter(None, survey_dates.values()))),
            notes=list(map(decode_file_name, job.summary.notes)),
        )
        photos_by_id = dict(zip(sites_by_id, photos, strict=True))
        fieldwork_writer.write_results(
            job, records, site_registry, photos_by_id, survey_map, campaign, merged.conflicts
        )
        job.publish_file("coverage.geojson", site_table.encode_coverage_geojson(scan_result.thumbnail_indexes))
    return records


def _build_survey_map(thumbnail_indexes: Mapping[Survey, ThumbnailIndex], coverage: BaseGeometry) -> SurveyMap:
    """Build the report's map. A single image with no georeference is mapped in its pixel coordinates."""
    first_survey, *other_surveys = thumbnail_indexes
    if not coverage.is_empty:
        projection = LocalMercator.from_center(*coverage.representative_point().coords[0])
        corners = np.concatenate([survey.compute_footprint_corners() for survey in thumbnail_indexes])
    elif not other_surveys and (pixel_corners := first_survey.get_pixel_corners()) is not None:
        projection = None
        corners = pixel_corners
    else:
        return SurveyMap(None, [], coverage, [])
    is_located = np.isfinite(corners[:, 0, 0])
    locations = (location for index in thumbnail_indexes.values() for location in index.previews)
    previews = iter_images(compress(locations, is_located), "previews")
    layers = build_preview_mosaic(projection(corners[is_located]) if projection else corners[is_located], previews)
    return SurveyMap(projection, layers, coverage, [survey.compute_flight_line() for survey in thumbnail_indexes])
