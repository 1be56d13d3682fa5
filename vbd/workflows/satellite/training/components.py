"""Selecting and training a model's components, and blending their held-out scores."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import get_args

import numpy as np
from scipy.special import expit

from vbd.arrays import FloatArray
from vbd.errors import InputError
from vbd.io.hashing import compute_cache_key
from vbd.io.npz import read_arrays, read_npz_weights
from vbd.runtime.distributed.shards import Shard
from vbd.runtime.job import Job
from vbd.satellite.bands import Component
from vbd.satellite.blending.band_importance import sample_patch_keys
from vbd.satellite.blending.blend_fitting import HeldOutScores
from vbd.satellite.blending.explanation import (
    CovariateExplainer,
    Importance,
    ResponseCurve,
    measure_component_importance,
)
from vbd.satellite.blending.tabular_model import LabeledInputs
from vbd.satellite.covariates.inputs import TabularInputs
from vbd.satellite.covariates.schema import TabularSchema
from vbd.satellite.evaluation.blend_evaluation import BlendValidator
from vbd.satellite.evaluation.metrics import Predictions, cross_calibrate_logits
from vbd.satellite.mapping.feature_store import SCORING_VERSION
from vbd.satellite.modeling.blend import BlendCard
from vbd.satellite.modeling.count_model import CountPrediction
from vbd.satellite.modeling.model_reference import ModelReference
from vbd.satellite.modeling.platt_scaling import PlattScaling
from vbd.workflows.satellite.inference.workers import BandImportanceWorker
from vbd.workflows.satellite.settings import SatelliteTrainSettings
from vbd.workflows.satellite.training.plan import ModelVariant, SatelliteTrainingPlan
from vbd.workflows.satellite.training.tree_fitting import fit_trees


@dataclass(frozen=True)
class FittedModel:
    """A final model with its held-out results.

    `network_logits` has the held-out logit of every catch, and `losses` the network's losses in each fold and then
    in the final training. `without_imagery` has the predictions of the blend of the other components.
    """

    weights: bytes
    calibration: PlattScaling
    predictions: Predictions
    components: dict[str, Predictions]
    importances: list[Importance]
    network_logits: FloatArray | None = None
    losses: list[list[float]] = field(default_factory=list)
    blend: BlendCard | None = None
    without_imagery: Predictions | None = None
    counts: CountPrediction | None = None
    response_curves: list[ResponseCurve] = field(default_factory=list)


def select_components(settings: SatelliteTrainSettings, has_imagery: bool) -> list[Component]:
    """Return the components to train, in their canonical order. Raise `InputError` if the settings conflict."""
    available: list[Component] = [name for name in get_args(Component) if has_imagery or name != "imagery"]
    if "imagery" in settings.components and not has_imagery:
        raise InputError("the component imagery, which --recipe paper selects, needs a dataset extracted with scenes")
    components = [name for name in available if name in (settings.components or available)]
    if settings.covariate and components == ["imagery"]:
        raise InputError("a model of imagery alone takes no --covariate; add --components imagery,covariates")
    return components


def train_network(
    job: Job, plan: SatelliteTrainingPlan, settings: SatelliteTrainSettings, variant: ModelVariant
) -> FittedModel:
    """Return the model of imagery alone."""
    # A local import keeps torch and Ray Train out of a training without imagery.
    from vbd.workflows.satellite.training.cross_validation import cross_validate

    (result,) = cross_validate(job, plan, [variant], has_final_model=True)
    is_present = plan.dataset.catches.is_present
    predictions = cross_calibrate_logits(result.logits, is_present, plan.folds, settings.min_sensitivity)
    logits = result.logits[predictions.catch_index]
    model = ModelReference(variant.config, result.result_files[-1], settings.precision)
    patch_keys = sample_patch_keys(plan.dataset.series, settings.seed)
    key = compute_cache_key(SCORING_VERSION, model.weights_path.stem, patch_keys)
    shard = Shard(str(plan.dataset.directory), "the importance of the bands", key, (model, variant.store, patch_keys))
    ((_, importance_path),) = job.run_shards("explaining", [shard], BandImportanceWorker)
    band_importances = zip(variant.config.patch_spec.bands, read_arrays(importance_path)["importance"], strict=True)
    return FittedModel(
        weights=read_npz_weights(model.weights_path),
        calibration=PlattScaling.fit(logits, predictions.is_present, settings.min_sensitivity),
        predictions=predictions,
        components={"imagery": predictions},
        importances=[Importance("band", band, float(value)) for band, value in band_importances],
        network_logits=result.logits,
        losses=result.read_losses(),
    )


def train_blend(
    job: Job,
    plan: SatelliteTrainingPlan,
    settings: SatelliteTrainSettings,
    tabular_data: tuple[TabularSchema, TabularInputs],
    components: Sequence[Component],
    network: FittedModel | None,
) -> FittedModel:
    """Fit the trees of `components`, and return their blend with `network`."""
    schema, inputs = tabular_data
    catches = plan.dataset.catches
    scores, trees = fit_trees(job, plan, schema, LabeledInputs.from_catches(catches, inputs), components)
    if network and network.network_logits is not None:
        scores = scores.add_imagery(expit(network.network_logits))
    held_out = HeldOutScores(scores, catches.is_present, catches.count, inputs.effort, plan.site_index)
    validator = BlendValidator(held_out, plan.folds, settings.min_sensitivity, settings.seed)
    with job.time_stage("blending"):
        results = validator.validate_blends()
        blend = results[0].blend
        importances = measure_component_importance(blend, scores[results[0].predictions.catch_index], settings.seed)
        response_curves = []
        if "covariates" in components:
            explainer = CovariateExplainer(trees, schema, inputs, settings.seed)
            importances += explainer.measure_importance()
            response_curves = explainer.compute_response_curves()
    west, south = np.floor([catches.lon.min(), catches.lat.min()]).astype(int).tolist()
    east, north = (np.floor([catches.lon.max(), catches.lat.max()]).astype(int) + 1).tolist()
    return FittedModel(
        weights=trees.append_to_weights(network.weights if network else None),
        calibration=replace(blend.calibration, slope=1.0, intercept=0.0),
        predictions=results[0].predictions,
        components={str(name): predictions for name, predictions in validator.validate_components().items()},
        importances=importances + (network.importances if network else []),
        losses=network.losses if network else [],
        blend=BlendCard(inputs=schema, blends=[result.blend for result in results], bounds=(west, south, east, north)),
        without_imagery=next(result.predictions for result in results if "imagery" not in result.blend.weights),
        counts=results[0].counts,
        response_curves=response_curves,
    )
