"""Fetching a trained model from a directory or the registry, selecting its inputs, and staging it for workers."""

from vbd.errors import InputError, Skipped
from vbd.io.hashing import compute_cache_key
from vbd.io.paths import resolve_path
from vbd.ml.precision import Precision
from vbd.runtime import mlflow_registry
from vbd.runtime.job import Job
from vbd.satellite.covariates.inputs import CovariateSources
from vbd.satellite.mapping.layer_blending import LayerBlender
from vbd.satellite.modeling.model_card import SatelliteCard
from vbd.satellite.modeling.model_reference import ModelReference
from vbd.satellite.modeling.trained_model import TrainedModel
from vbd.satellite.traps.attributes import Locations
from vbd.satellite.traps.catches import TrapTable, read_traps
from vbd.workflows.satellite.settings import InferenceSettings, ModelSettings


def fetch_trained_model(uri: str) -> TrainedModel:
    """Load the model at `uri`, which is a directory or `models:/NAME@ALIAS`. An alias is resolved to its version."""
    with mlflow_registry.fetch_model(uri) as (directory, resolved_uri):
        return TrainedModel.from_directory(directory, resolved_uri)


def record_model(job: Job, model: TrainedModel) -> None:
    """Record `model` as an input of `job`."""
    job.summary.model = model.uri
    job.run.log_inputs("model", {model.uri: compute_cache_key(model.weights)})
    if model.card.species:
        job.run.log_tags({"species": model.card.species})


def stage_model(job: Job, model: TrainedModel, precision: Precision) -> ModelReference:
    """Store the weights of `model` where the workers can read them."""
    return ModelReference(model.card.config, job.stage_weights(model.weights), precision)


def select_scenes(settings: InferenceSettings, card: SatelliteCard) -> str | None:
    """Return the source of the scenes to read, or None. Raise `InputError` if a model with imagery has no --scenes."""
    if card.has_imagery and settings.scenes is None:
        raise InputError("--scenes is required, since the model uses imagery")
    return settings.scenes_uri if card.has_imagery else None


def read_history(settings: ModelSettings, card: SatelliteCard) -> TrapTable | None:
    """Read the catches of `settings.traps`, if the model uses recent catches."""
    if settings.traps is None or not card.uses_recent_catches:
        return None
    return read_traps(resolve_path(settings.traps), settings.build_table_format(), card.species, card.min_count)


def build_blender(
    settings: ModelSettings, model: TrainedModel, locations: Locations, *, has_scenes: bool, allow_unskilled: bool
) -> tuple[LayerBlender, list[Skipped], list[str]]:
    """Return a blender with inputs that are valid for `locations`, and the skipped rows and notes of --traps."""
    sources = CovariateSources(settings.covariate)
    history = read_history(settings, model.card)
    catches = history.catches if history else None
    blender = LayerBlender(model, sources, catches, has_scenes=has_scenes, allow_unskilled=allow_unskilled)
    blender.check_inputs(locations.attributes, locations.day_ordinal)
    if history:
        return blender, list(history.skipped), list(history.notes)
    return blender, [], ["--traps has no effect: recent catches have no weight in the model"] if settings.traps else []
