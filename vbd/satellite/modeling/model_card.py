"""The model card: the metadata that is stored with a satellite model's weights."""

from datetime import date
from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import Field, computed_field

from vbd.arrays import BoolArray, FloatArray
from vbd.io.schema import StoredModel
from vbd.ml.model_card import ModelCard
from vbd.ml.precision import Precision
from vbd.satellite.data.dataset import Dataset
from vbd.satellite.modeling.blend import BlendCard
from vbd.satellite.modeling.catch_filter import CatchFilter
from vbd.satellite.modeling.config import ModelConfig
from vbd.satellite.modeling.out_of_distribution import TrainingDistribution, compute_mean_spectra
from vbd.satellite.modeling.platt_scaling import PlattScaling
from vbd.satellite.modeling.skill import Skill
from vbd.satellite.traps.catches import Catches

if TYPE_CHECKING:
    from vbd.satellite.modeling.predictor import Predictor

TABULAR_PREFIX = "tabular/"
"""The prefix of the tensors in the weights that do not belong to the network."""


class TrainingDataSummary(StoredModel):
    """The identity, size and period of a model's training data."""

    fingerprint: str
    catch_count: int = Field(alias="catches")
    positive_count: int = Field(alias="positive")
    first_date: date
    last_date: date
    site_count: int | None = Field(None, alias="sites", exclude_if=lambda count: count is None)
    catch_filter: CatchFilter | None = None
    """None in older cards."""

    def match_catches(self, catches: Catches) -> BoolArray:
        """Return which catches the model may have trained on: without a filter, all from the training period."""
        if self.catch_filter is None:
            return self.match_period(catches)
        return self.catch_filter.match_catches(catches)

    def match_period(self, catches: Catches) -> BoolArray:
        """Return which catches date from `first_date` to `last_date`, inclusive."""
        day_ordinals = catches.day_ordinal
        return (day_ordinals >= self.first_date.toordinal()) & (day_ordinals <= self.last_date.toordinal())


class SatelliteCard(ModelCard):
    """The contents of a satellite model's `card.json`. The input bounds are stored with the weights."""

    derived_keys: ClassVar[tuple[str, ...]] = (*ModelCard.derived_keys, "has_skill")

    task: Literal["satellite"] = "satellite"
    recipe: Literal["standard", "compact", "paper"]
    species: str | None
    config: ModelConfig = Field(alias="design")
    calibration: PlattScaling
    training_distribution: TrainingDistribution = Field(alias="familiar")
    initial_weights: str = Field(alias="started_from")
    training_data: TrainingDataSummary = Field(alias="trained_on")
    fold_strategy: str = Field(alias="folds")
    held_out_metrics: dict[str, float] = Field(alias="held_out")
    confidence_intervals: dict[str, tuple[float, float]] = Field(alias="intervals", default_factory=dict)
    """The 95% interval of a metric in `held_out_metrics`. Empty in older cards."""
    caveats: list[str]
    min_count: int = Field(1, exclude_if=lambda min_count: min_count == 1)
    blend: BlendCard | None = Field(None, exclude_if=lambda blend: blend is None)
    """None for imagery alone. With a blend, `calibration` is the identity and only holds the threshold."""

    @computed_field(alias="has_skill")  # type: ignore[prop-decorator]
    @property
    def has_skill(self) -> bool:
        """Whether the lower bound of the held-out ROC AUC, or the score if no bound is recorded, is above 0.5."""
        return self.skill.is_above_chance

    @property
    def has_imagery(self) -> bool:
        return self.config.patch_spec.has_imagery

    @property
    def uses_recent_catches(self) -> bool:
        return self.blend is not None and self.blend.uses_recent_catches

    def build_tags(self) -> dict[str, str]:
        """Return the species, the size of the training data and the skill, as far as the card records them."""
        data = self.training_data
        tags = {"species": self.species, "catches": data.catch_count, "sites": data.site_count}
        return {name: str(value) for name, value in tags.items() if value} | {"skill": self.describe_skill()}

    def describe_skill(self) -> str:
        """Return a clause such as "held-out ROC AUC 0.46, 95% interval 0.38 to 0.55"."""
        return self.skill.describe_roc_auc()

    @property
    def skill(self) -> Skill:
        return Skill(self.held_out_metrics.get("roc_auc"), self.confidence_intervals.get("roc_auc"))


def load_predictor(
    config: ModelConfig, weights: bytes, *, use_gpu: bool = False, precision: Precision = "auto"
) -> "Predictor":
    """Build a predictor from `weights`, which are in the safetensors format."""
    # Importing torch takes seconds, so only the processes that run the network import it.
    from safetensors.torch import load

    from vbd.ml.device import Device
    from vbd.satellite.modeling.predictor import Predictor

    state_dict = {name: tensor for name, tensor in load(weights).items() if not name.startswith(TABULAR_PREFIX)}
    return Predictor(config, state_dict, Device.select_device(use_gpu=use_gpu, precision=precision))


def describe_exclusion(training_data: TrainingDataSummary) -> str:
    """Return the reason why the catches that `training_data` matches are excluded from an evaluation."""
    if training_data.catch_filter is None:
        return (
            f"they date from the training period, {training_data.first_date} to {training_data.last_date}, and the "
            "model's card does not record its training catches (a new training does)"
        )
    return "the model trained on them"


def fit_training_distribution(dataset: Dataset, config: ModelConfig) -> TrainingDistribution:
    """Fit the out-of-distribution test to the bands and views of `dataset` that `config` uses."""
    return TrainingDistribution.from_spectra(compute_catch_spectra(dataset, config), dataset.catches.day_ordinal)


def compute_catch_spectra(dataset: Dataset, config: ModelConfig) -> FloatArray:
    """Return the mean reflectance, of shape (catches, bands), over the bands and views that `config` uses."""
    series = dataset.series
    band_indices = [dataset.metadata.patch_spec.bands.index(band) for band in config.patch_spec.bands]
    view_weights = series.valid_fraction * config.get_view_mask(series.valid_fraction)
    return compute_mean_spectra(series.mean_reflectance[..., band_indices], view_weights)


def summarize_training_data(dataset: Dataset) -> TrainingDataSummary:
    catches = dataset.catches
    return TrainingDataSummary(
        fingerprint=dataset.fingerprint,
        catch_count=len(catches),
        positive_count=int(catches.is_present.sum()),
        first_date=date.fromordinal(catches.day_ordinal.min()),
        last_date=date.fromordinal(catches.day_ordinal.max()),
        site_count=len(set(catches.site)),
        catch_filter=CatchFilter.from_catches(catches),
    )
