"""`vbd register`: add a registry version with an existing model's card and weights, and the current serving code."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path

from mlflow.models import ModelSignature
from upath import UPath

from vbd.drone.detection.model_card import DroneCard
from vbd.errors import VbdError
from vbd.io.files import read_file_bytes
from vbd.io.hashing import compute_cache_key
from vbd.ml.model_card import CARD_FILENAME, WEIGHTS_FILENAME, read_card, read_weights
from vbd.runtime import mlflow_registry
from vbd.runtime.mlflow_tracking import CHECK_SETTINGS_HINT, start_run
from vbd.runtime.provenance import get_provenance_tags
from vbd.runtime.staging_directory import SUMMARY_FILENAME
from vbd.satellite.mapping.publication import require_skill
from vbd.satellite.modeling.model_card import SatelliteCard
from vbd.serving import drone, satellite
from vbd.workflows.settings import DEFAULT_DRONE_MODEL_NAME, DEFAULT_SATELLITE_MODEL_NAME, RegisterSettings


@dataclass(frozen=True)
class RegisterResult:
    """The new version. `source` is the directory or exact URI of the original, which keeps its `source_aliases`."""

    name: str
    version: int
    source: str
    source_aliases: list[str]
    mlflow_run_id: str
    notes: list[str]

    @property
    def model(self) -> str:
        """The URI of the new version."""
        return f"models:/{self.name}/{self.version}"


@dataclass(frozen=True)
class _ServingSpec:
    """The values that depend on the model's pipeline."""

    default_name: str
    entry_script: Path
    signature: ModelSignature
    version_tags: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def run(settings: RegisterSettings) -> RegisterResult:
    """Validate `settings.model`, then register it in a new MLflow run. No code stored with the model is run."""
    with mlflow_registry.fetch_model(settings.model) as (model_directory, source):
        spec = _build_serving_spec(model_directory)
        files = {
            WEIGHTS_FILENAME: read_weights(model_directory),
            CARD_FILENAME: read_file_bytes(model_directory / CARD_FILENAME),
        }
        source_version = mlflow_registry.find_model_version(source)
        source_name = source_version.name if source_version else _read_registered_name(model_directory)
    name = settings.name or source_name or spec.default_name
    version_tags = (source_version.tags if source_version else {}) | spec.version_tags

    with start_run("register", None, get_provenance_tags()) as mlflow_run:
        mlflow_run.log_settings({"model": settings.model, "name": name})
        mlflow_run.log_inputs("model", {source: compute_cache_key(files[WEIGHTS_FILENAME])})
        uri = mlflow_run.send_request(
            mlflow_registry.register_model, name, files, spec.entry_script, spec.signature, version_tags
        )
        if uri is None:
            raise VbdError(
                f"MLflow did not register {source} as {name} ({mlflow_run.errors[0]}); {CHECK_SETTINGS_HINT}"
            )
        mlflow_run.log_tags({"status": "complete", "model": uri})
    return RegisterResult(
        name=name,
        version=int(uri.rpartition("/")[2]),
        source=source,
        source_aliases=list(source_version.aliases) if source_version else [],
        mlflow_run_id=mlflow_run.id,
        notes=spec.notes + [f"MLflow did not record the whole run ({error})" for error in mlflow_run.errors],
    )


def _build_serving_spec(model_directory: UPath) -> _ServingSpec:
    """Validate the card against the schema of its `task`, and select that pipeline's serving code."""
    if read_card(model_directory).get("task") == "satellite":
        card = SatelliteCard.read(model_directory)
        # As in training, a model without skill is registered and tagged. The gate applies when it predicts.
        notes = require_skill(card, allow_unskilled=True)
        version_tags = satellite.build_version_tags(card)
        return _ServingSpec(
            DEFAULT_SATELLITE_MODEL_NAME, satellite.ENTRY_SCRIPT, satellite.build_signature(card), version_tags, notes
        )
    DroneCard.read(model_directory)
    return _ServingSpec(DEFAULT_DRONE_MODEL_NAME, drone.ENTRY_SCRIPT, drone.SIGNATURE)


def _read_registered_name(model_directory: UPath) -> str | None:
    """Return the registered name in the summary of the job that wrote `model_directory`, if there is one."""
    summary_path = model_directory.parent / SUMMARY_FILENAME
    if model_directory.name != "model" or not summary_path.is_file():
        return None
    try:
        match = re.fullmatch(r"models:/([\w-]+)/\d+", json.loads(read_file_bytes(summary_path))["model"])
    except (ValueError, KeyError, TypeError):
        return None
    return match[1] if match else None
