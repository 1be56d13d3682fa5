"""From the network's layers to a model's output. Maps, `predict`, `evaluate` and the pyfunc model all use it."""

from collections import Counter
from datetime import date

import numpy as np

from vbd.arrays import BoolArray, FloatArray, IntArray
from vbd.errors import InputError
from vbd.satellite.bands import Component
from vbd.satellite.blending.recent_catches import RECENT_DAYS
from vbd.satellite.blending.tabular_model import LabeledInputs, TabularModel
from vbd.satellite.covariates.inputs import CovariateSources, TabularInputs, find_missing_covariates
from vbd.satellite.mapping.features import LAYER_NAMES
from vbd.satellite.modeling.blend import Blend, BlendCard
from vbd.satellite.modeling.model_card import SatelliteCard
from vbd.satellite.modeling.trained_model import TrainedModel
from vbd.satellite.traps.attributes import Attributes, Locations
from vbd.satellite.traps.catches import Catches

COUNT_LAYER_NAMES = ("expected_count", "count_low", "count_high")
_ROWS_PER_BATCH = 250_000
_RANGE_MARGIN = 0.5
"""A covariate is unlike the training data if it is outside their range by more than this fraction of that range."""


def list_layer_names(card: SatelliteCard) -> tuple[str, ...]:
    if card.blend is None:
        return LAYER_NAMES
    return (*LAYER_NAMES, *(COUNT_LAYER_NAMES if card.blend.blends[0].counts else ()), "spread")


class LayerBlender:
    """Blends the components that are available for each row. A model of imagery alone keeps the network's layers.

    Attributes:
        skill: The held-out skill of the model with the given inputs.
        missing_counts: By covariate, the number of rows so far that had no prediction for lack of it.
    """

    def __init__(
        self,
        model: TrainedModel,
        sources: CovariateSources,
        history: Catches | None,
        *,
        has_scenes: bool,
        allow_unskilled: bool,
    ) -> None:
        """Raise `InputError` if the given inputs leave no component, or none with skill unless that is allowed."""
        card = model.card
        self.card = card
        self.layer_names = list_layer_names(card)
        self.skill = card.skill
        self.missing_counts: Counter[str] = Counter()
        self._sources = sources
        self._history = history if card.uses_recent_catches else None
        self._notes: list[str] = []
        self._fallback: Blend | None = None
        unavailable: dict[Component, str] = {} if has_scenes else {"imagery": "--scenes"}
        if card.blend is None:
            if unavailable:
                raise InputError("the model uses imagery alone, so it needs --scenes")
            if sources.names:
                raise InputError("the model uses imagery alone, so it takes no --covariate")
            return
        if self._history is None and card.blend.uses_recent_catches:
            unavailable["recent_catches"] = "--traps with dates and counts"
        unavailable = {name: flag for name, flag in unavailable.items() if name in card.blend.blends[0].weights}
        self._tabular_model = TabularModel.from_weights(model.weights)
        self._blend = self._require_blend(card.blend, unavailable, allow_unskilled)
        self.skill = self._blend.skill
        fallback = card.blend.select_blend([*unavailable, "imagery"])
        # A blend without skill would fill the clouds with noise.
        if fallback and (fallback.skill.is_above_chance or not self.skill.is_above_chance):
            self._fallback = fallback

    @property
    def predicts_without_imagery(self) -> bool:
        return self._fallback is not None

    def check_inputs(self, attributes: Attributes, day_ordinals: IntArray) -> None:
        """Raise `InputError` if a covariate is missing or stale, for rows with `attributes` or for the history.

        A trap type that the model was not trained on is also an error.
        """
        if self.card.blend is None:
            return
        schema = self.card.blend.inputs
        self._sources.check_schema(schema, attributes, day_ordinals)
        if self._history:
            try:
                self._sources.check_schema(schema, self._history.attributes, np.empty(0, int))
            except InputError as error:
                raise InputError(f"for the catches of --traps, {error}") from error
        unknown_types = {name.casefold() for name in attributes.by_role.get("trap_type", ())} - {"", *schema.trap_types}
        if schema.trap_types and unknown_types:
            raise InputError(
                f"the model was not trained on the trap type {min(unknown_types)!r}; write one of "
                f"{', '.join(map(repr, schema.trap_types))}, or leave it blank to predict for the first"
            )

    def list_notes(self) -> list[str]:
        return self._notes + [
            f"{count:,} predictions are omitted, since the covariate {name} has no value for them"
            for name, count in self.missing_counts.items()
            if count
        ]

    def blend_layers(self, imagery_layers: FloatArray, locations: Locations) -> FloatArray:
        """Return the layers in `layer_names`, of shape (layers, rows), with NaN for a row without a prediction.

        `imagery_layers` has the network's layers in `LAYER_NAMES`, with NaN for a row without a clear view. Raises
        `InputError` if a covariate has no value for any row.
        """
        blend_card = self.card.blend
        if blend_card is None:
            return imagery_layers
        schema = blend_card.inputs
        history = self._read_history(blend_card, locations.day_ordinal)
        layers = np.full((len(self.layer_names), len(locations)), np.nan, np.float32)
        missing_counts: Counter[str] = Counter()
        for start in range(0, len(locations), _ROWS_PER_BATCH):
            rows = slice(start, start + _ROWS_PER_BATCH)
            inputs = self._sources.read_inputs(schema, self.card.config.patch_spec.cell_m, locations[rows])
            is_complete = np.ones(len(inputs), bool)
            for name, is_missing in find_missing_covariates(schema, inputs).items():
                is_complete &= ~is_missing
                missing_counts[name] += int(is_missing.sum())
            batch_layers = self._predict_batch(blend_card, imagery_layers[:, rows], inputs, history)
            layers[:, rows] = np.where(is_complete, batch_layers, np.nan)
        for name, count in missing_counts.items():
            if count == len(locations):
                raise InputError(
                    f"the covariate {name} has no value at any of the positions; a raster must cover them, and dated "
                    "rasters must go back 56 days"
                )
        self.missing_counts += missing_counts
        return layers

    def _require_blend(self, card: BlendCard, unavailable: dict[Component, str], allow_unskilled: bool) -> Blend:
        blend = card.select_blend(unavailable)
        if not unavailable:
            return card.blends[0]
        prefix = f"without {' and '.join(unavailable.values())}, the model has"
        if blend is None:
            raise InputError(f"{prefix} no component left")
        if blend.skill.is_above_chance:
            self._notes.append(f"{prefix} {blend.skill.describe_roc_auc()}")
            return blend
        message = f"{prefix} no skill ({blend.skill.describe_roc_auc()})"
        if not allow_unskilled:
            raise InputError(f"{message}; give that input, or --allow-unskilled")
        self._notes.append(message)
        return blend

    def _read_history(self, card: BlendCard, day_ordinals: IntArray) -> LabeledInputs | None:
        """Return the earlier catches. Covariates are read only for those recent enough to be a neighbor."""
        if self._history is None:
            return None
        catches = self._history[self._history.day_ordinal < day_ordinals.max()]
        is_recent = catches.day_ordinal >= day_ordinals.min() - RECENT_DAYS
        cell_m = self.card.config.patch_spec.cell_m
        inputs = self._sources.read_inputs(card.inputs, cell_m, catches.locations, is_recent)
        return LabeledInputs.from_catches(catches, inputs)

    def _predict_batch(
        self, card: BlendCard, imagery_layers: FloatArray, inputs: TabularInputs, history: LabeledInputs | None
    ) -> FloatArray:
        scores = self._tabular_model.score_inputs(inputs, history).add_imagery(imagery_layers[0])
        has_view = np.isfinite(imagery_layers[0])
        layers = np.full((len(self.layer_names), len(inputs)), np.nan)
        for blend, mask in ((self._blend, has_view), (self._fallback, ~has_view)):
            if blend is None or not mask.any():
                continue
            _, clear_views, age_days, is_unlike_imagery = imagery_layers[:, mask]
            is_unlike = self._find_unlike_inputs(card, blend, inputs[mask]) | (is_unlike_imagery == 1)
            layers[:, mask] = [
                blend.predict_probability(scores[mask]),
                np.nan_to_num(clear_views),
                age_days,
                is_unlike,
                *(blend.predict_counts(scores[mask], inputs.effort[mask]) if blend.counts else ()),
                blend.compute_spread(scores[mask]),
            ]
        return layers

    def _find_unlike_inputs(self, card: BlendCard, blend: Blend, inputs: TabularInputs) -> BoolArray:
        """Mark the rows that are out of season, or far beyond the training range of what `blend` relies on."""
        days, day_index = np.unique(inputs.day_ordinal, return_inverse=True)
        is_out_of_season = self.card.training_distribution.is_out_of_season
        is_unlike = np.array([is_out_of_season(date.fromordinal(day)) for day in days.tolist()])[day_index]
        west, south, east, north = card.bounds
        ranges: list[tuple[FloatArray, float, float]] = []
        if "imagery" not in blend.weighted_components:
            ranges += [(inputs.lon[:, None], west, east), (inputs.lat[:, None], south, north)]
        if "covariates" in blend.weighted_components:
            slices = zip(card.inputs.covariates, card.inputs.list_feature_slices(), strict=True)
            ranges += [(inputs.covariates[:, columns], *covariate.value_range) for covariate, columns in slices]
        for values, low, high in ranges:
            margin = _RANGE_MARGIN * (high - low) or np.inf
            is_unlike |= ((values < low - margin) | (values > high + margin)).any(axis=1)
        return np.asarray(is_unlike)
