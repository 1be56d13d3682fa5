"""`vbd inspect`: the format and contents of an input. It starts no Ray and imports no torch.

Each pipeline's readers are imported only when needed, to keep the startup time short.
"""

import re
from dataclasses import asdict
from typing import Any

from upath import UPath

from vbd.drone.annotations.reader import LABEL_FORMATS
from vbd.errors import InvalidFileError, build_no_input_error
from vbd.inputs.kinds import KNOWN_SUFFIXES, InputKind, detect_directory_kind, detect_file_kind
from vbd.inputs.zone_description import describe_zones
from vbd.io.paths import resolve_path
from vbd.ml.model_card import STARTER_MODEL, find_model_directory, read_card
from vbd.runtime import mlflow_registry
from vbd.workflows.satellite.settings import InspectSettings

_STAC_API_PATTERN = re.compile("https?://.*|earth-search|planetary-computer|copernicus")
_SETTINGS_BY_KIND = {
    "traps": ("species", "column", "date_order"),
    "scenes": ("at", "level", "offset", "band_order"),
    "zones": ("zone_name",),
}


def run(settings: InspectSettings) -> dict[str, Any]:
    """Describe `settings.path`, with a note for each setting that does not apply to its kind."""
    description = _describe_path(settings)
    provided_settings = settings.model_dump(exclude_defaults=True)
    notes = [
        f"--{name.replace('_', '-')} has no effect: it applies only to {kind}"
        for kind, names in _SETTINGS_BY_KIND.items()
        for name in names
        if name in provided_settings and kind != description["kind"]
    ]
    if notes:
        description["notes"] = [*description.get("notes", []), *notes]
    return description


def _describe_path(settings: InspectSettings) -> dict[str, Any]:
    uri = settings.path
    if _STAC_API_PATTERN.fullmatch(uri):
        return _describe_kind("scenes", settings)
    if uri == STARTER_MODEL or uri.startswith("models:/") or find_model_directory(resolve_path(uri)):
        with mlflow_registry.fetch_model(uri) as (model_directory, version_uri):
            return {"kind": "model", "address": version_uri, **read_card(model_directory)}
    path = resolve_path(uri)
    if not path.exists():
        from vbd.geo.polygon_files import split_layer_name

        file_path = split_layer_name(path)[0]
        if not file_path.exists():
            raise InvalidFileError(file_path, "does not exist")
        return _describe_kind("zones", settings)
    if path.is_dir():
        return _describe_directory(path, settings)
    kind = detect_file_kind(path)
    if kind is None and path.suffix.lower() == ".zip":
        raise InvalidFileError(path, "is a zip with no labels, zones, trap table or Sentinel-2 product; unzip it")
    if kind is None and path.suffix.lower() in KNOWN_SUFFIXES:
        raise InvalidFileError(path, f"holds no {LABEL_FORMATS} labels, and is not GeoJSON, a STAC item or a lens file")
    if kind is None:
        suffixes = ", ".join(sorted(KNOWN_SUFFIXES))
        raise InvalidFileError(path, f"is not a kind of file that vbd reads; expected a model or one of {suffixes}")
    return _describe_kind(kind, settings)


def _describe_directory(directory: UPath, settings: InspectSettings) -> dict[str, Any]:
    detection = detect_directory_kind(directory)
    if detection.kind is None:
        raise build_no_input_error(f"scenes, labels, videos or images in {directory}", detection.unreadable_files)
    description = _describe_kind(detection.kind, settings)
    if detection.kind in ("video", "image"):  # The readers of scenes and labels list their own damaged files.
        skipped_inputs = {entry["input"] for entry in description["skipped"]}
        description["skipped"] += [
            asdict(entry) for entry in detection.unreadable_files if entry.input not in skipped_inputs
        ]
    return description


def _describe_kind(kind: InputKind, settings: InspectSettings) -> dict[str, Any]:
    if kind == "zones":
        return describe_zones(resolve_path(settings.path), settings.zone_name)
    if kind in ("labels", "video", "image", "band", "flight_log", "lens"):
        from vbd.inputs.drone_description import describe_input

        return describe_input(resolve_path(settings.path), kind)
    from vbd.satellite.inspection import describe_dataset
    from vbd.workflows.satellite import inspect

    if kind == "table":
        return inspect.describe_traps(resolve_path(settings.path), settings)
    return describe_dataset(resolve_path(settings.path)) if kind == "dataset" else inspect.describe_scenes(settings)
