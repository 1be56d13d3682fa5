"""The `mlflow.pyfunc` model of the satellite pipeline. Registered versions import `SatelliteModel` from this path."""

from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.models import ModelSignature
from mlflow.pyfunc import PythonModel, PythonModelContext  # type: ignore[attr-defined]
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import AnyType
from upath import UPath

from vbd.arrays import FloatArray
from vbd.errors import build_no_input_error
from vbd.io.paths import resolve_path
from vbd.satellite.bands import NO_SCENES
from vbd.satellite.covariates.inputs import CovariateSources
from vbd.satellite.data.views import build_search_queries, plan_views
from vbd.satellite.mapping.features import LAYER_NAMES
from vbd.satellite.mapping.layer_blending import LayerBlender, list_layer_names
from vbd.satellite.mapping.point_prediction import predict_points
from vbd.satellite.mapping.publication import require_skill
from vbd.satellite.modeling.model_card import SatelliteCard, load_predictor
from vbd.satellite.modeling.trained_model import TrainedModel
from vbd.satellite.scenes.sources import SceneSource, find_compatible_scenes
from vbd.satellite.traps.attributes import Attributes, Locations
from vbd.satellite.traps.catches import read_traps
from vbd.satellite.traps.column_detection import parse_column_overrides
from vbd.satellite.traps.location_table import TableFormat
from vbd.satellite.traps.value_parsing import is_missing_value

_DEFAULT_SCENES = "earth-search"
_ROLE_COLUMNS = ("effort", "trap_type")

ENTRY_SCRIPT = Path(__file__).with_name("satellite_entry.py")


def build_signature(card: SatelliteCard | None = None) -> ModelSignature:
    """Return the signature of the model of `card`, or by default that of a model of imagery alone."""
    inputs = [ColSpec("double", "latitude"), ColSpec("double", "longitude"), ColSpec("string", "date")]
    params = [ParamSpec("scenes", "string", _DEFAULT_SCENES), ParamSpec("allow_unskilled", "boolean", False)]
    if card and card.blend:
        covariates = card.blend.inputs.covariates
        names = dict.fromkeys(
            [*_ROLE_COLUMNS, *(covariate.name for covariate in covariates if not covariate.lag_windows)]
        )
        required_names = [spec.name for spec in inputs]
        inputs += [ColSpec(AnyType(), name, required=False) for name in names if name not in required_names]
        params += [ParamSpec("traps", "string", "")]
        params += [ParamSpec(name, "string", [], (-1,)) for name in ("covariate", "column")]
    layer_names = list_layer_names(card) if card else LAYER_NAMES
    outputs = [ColSpec("long" if name == "clear_views" else "double", name) for name in layer_names]
    return ModelSignature(Schema([*inputs]), Schema([*outputs]), ParamSchema(params))


SIGNATURE = build_signature()


class SatelliteModel(PythonModel):
    """Predicts the probability that the vector is present at given positions and dates."""

    _skip_type_hint_validation = True  # The signature is the schema.

    def load_context(self, context: PythonModelContext) -> None:
        """Load the card and the weights from the artifact `model`."""
        self.model = TrainedModel.from_directory(UPath(context.artifacts["model"]), "")
        if self.model.card.has_imagery:
            import torch

            config = self.model.card.config
            self.predictor = load_predictor(config, self.model.weights, use_gpu=torch.cuda.is_available())

    def predict(self, context: Any, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """Return the risk map's layers for each row of `latitude`, `longitude` and ISO `date` in `model_input`.

        A row without a prediction has `clear_views` 0 and NaN in the other columns. Raises `InputError` if a scene is
        unreadable, a covariate is missing or stale, or the model has no skill and `allow_unskilled` is false.
        """
        params = params or {}
        card = self.model.card
        allow_unskilled = params.get("allow_unskilled", False)
        require_skill(card, allow_unskilled)
        locations = _parse_locations(model_input)
        history = None
        if params.get("traps") and card.uses_recent_catches:
            table_format = TableFormat(parse_column_overrides(params.get("column", [])))
            history = read_traps(resolve_path(params["traps"]), table_format, card.species, card.min_count).catches
        scenes_uri = params.get("scenes", _DEFAULT_SCENES)
        has_scenes = card.has_imagery and scenes_uri != NO_SCENES
        sources = CovariateSources(params.get("covariate", []))
        blender = LayerBlender(self.model, sources, history, has_scenes=has_scenes, allow_unskilled=allow_unskilled)
        blender.check_inputs(locations.attributes, locations.day_ordinal)
        imagery_layers: FloatArray = np.full((len(LAYER_NAMES), len(locations)), np.nan)
        if has_scenes:
            imagery_layers = self._predict_imagery_layers(scenes_uri, locations)
        layers = blender.blend_layers(imagery_layers, locations)
        table = pd.DataFrame(layers.T, index=model_input.index, columns=list(blender.layer_names), dtype=float)
        return table.fillna({"clear_views": 0}).astype({"clear_views": int})

    def _predict_imagery_layers(self, scenes_uri: str, locations: Locations) -> FloatArray:
        points = locations.lon, locations.lat, locations.day_ordinal
        patch_spec = self.model.card.config.patch_spec
        build_queries = partial(build_search_queries, *points, patch_spec)
        scenes = find_compatible_scenes(SceneSource(scenes_uri), build_queries, patch_spec)
        plan = plan_views(*points, scenes.catalog, patch_spec)
        layers, unreadable_products = predict_points(self.predictor, self.model.card, plan, locations.day_ordinal)
        if unreadable_products:
            raise build_no_input_error("scene", unreadable_products)
        return layers


def build_version_tags(card: SatelliteCard) -> dict[str, str]:
    """Return the tags that show the species, the data's size and the skill of `card` on its registry version."""
    tags = card.build_tags() | {"has_skill": str(card.has_skill).lower()}
    return {f"vbd.{name}": value for name, value in tags.items()}


def _parse_locations(table: pd.DataFrame) -> Locations:
    def format_cell(value: Any) -> str:
        text = "" if pd.isna(value) else str(value).strip()
        return "" if is_missing_value(text) else text

    columns = {name: np.array([format_cell(value) for value in table[name]], object) for name in table.columns}
    attributes = Attributes({role: columns[role] for role in _ROLE_COLUMNS if role in columns}, columns)
    day_ordinals = np.array([date.fromisoformat(day).toordinal() for day in table["date"]])
    return Locations(table["longitude"].to_numpy(), table["latitude"].to_numpy(), day_ordinals, attributes)
