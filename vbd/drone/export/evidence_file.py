"""`detections/evidence.npz`: the search evidence and the map of a scan, which a later comparison reads."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry
from upath import UPath

from vbd.arrays import FloatArray
from vbd.drone.export.detections_file import DETECTIONS_DIRECTORY
from vbd.drone.fieldwork.change_detection import SearchEvidence
from vbd.drone.geolocation.point_alignment import EcefPoints
from vbd.errors import InvalidFileError, check_format_version, check_keys
from vbd.geo.map_layers import ImageLayer, LocalMercator
from vbd.io.npz import ArrayDict, add_prefix, pack_blobs, read_arrays, select_by_prefix, unpack_blobs, write_arrays

EVIDENCE_FILE = f"{DETECTIONS_DIRECTORY}/evidence.npz"
_FORMAT_VERSION = 1
_KEYS = (
    "format_version", "classes", "worth", "plane", "layer_places",
    "shapes/bytes", "shapes/ends", "flights/bytes", "flights/ends", "layers/bytes", "layers/ends",
    "faint/label", "faint/xyz", "faint/error_m",
)  # fmt: skip


@dataclass(frozen=True)
class SurveyMap:
    """The background of a survey's map.

    `flight_lines` are (N, 2) arrays of longitude and latitude. Without a `projection`, the map is a single image in
    pixel coordinates.
    """

    projection: LocalMercator | None
    layers: Sequence[ImageLayer]
    coverage: BaseGeometry
    flight_lines: Sequence[FloatArray]


def write_evidence(output_directory: UPath, evidence: SearchEvidence, survey_map: SurveyMap) -> None:
    """Write `EVIDENCE_FILE`. `survey_map` must have a projection."""
    assert survey_map.projection
    arrays: ArrayDict = {
        "format_version": np.array(_FORMAT_VERSION),
        "classes": np.array(evidence.classes),
        "worth": evidence.view_weights,
        "plane": np.array([*survey_map.projection.origin, survey_map.projection.scale]),
        "layer_places": np.array([(layer.x, layer.y, layer.width, layer.height) for layer in survey_map.layers]),
    }
    blobs_by_prefix = {
        "shapes/": [shape.wkb for shape in (evidence.coverage, *evidence.view_footprints)],
        "flights/": [line.astype("<f8").tobytes() for line in survey_map.flight_lines],
        "layers/": [layer.image for layer in survey_map.layers],
    }
    for prefix, blobs in blobs_by_prefix.items():
        arrays |= add_prefix(prefix, pack_blobs(blobs))
    arrays["faint/label"] = evidence.low_confidence.label
    arrays["faint/xyz"] = evidence.low_confidence.xyz
    arrays["faint/error_m"] = evidence.low_confidence.error_m
    write_arrays(output_directory / EVIDENCE_FILE, arrays)


def read_evidence(directory: UPath) -> tuple[SearchEvidence, SurveyMap]:
    """Read `EVIDENCE_FILE`. Raises `InvalidFileError` if it is missing, malformed or of a newer format."""
    file = directory / EVIDENCE_FILE
    try:
        arrays = read_arrays(file)
        check_format_version(file, "evidence", int(arrays.get("format_version", _FORMAT_VERSION)), _FORMAT_VERSION)
        check_keys(file, arrays, required=_KEYS)
        shapes, flights, images = (
            unpack_blobs(select_by_prefix(prefix, arrays)) for prefix in ("shapes/", "flights/", "layers/")
        )
        coverage, *footprints = map(shapely.from_wkb, shapes)
        points = EcefPoints(label=arrays["faint/label"], xyz=arrays["faint/xyz"], error_m=arrays["faint/error_m"])
        evidence = SearchEvidence(arrays["classes"].tolist(), coverage, footprints, arrays["worth"], points)
        layers = [
            ImageLayer(image=image, x=x, y=y, width=width, height=height)
            for image, (x, y, width, height) in zip(images, arrays["layer_places"].tolist(), strict=True)
        ]
        x, y, scale = arrays["plane"].tolist()
    except (FileNotFoundError, ValueError, LookupError) as error:
        raise InvalidFileError(
            directory, "holds no record of the ground seen; run `vbd drone scan` into it, with positions"
        ) from error
    lines = [np.frombuffer(line, "<f8").reshape(-1, 2) for line in flights]
    projection = LocalMercator(origin=(x, y), scale=scale)
    return evidence, SurveyMap(projection=projection, layers=layers, coverage=coverage, flight_lines=lines)
