"""The settings of the satellite commands."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from vbd.satellite.bands import NO_SCENES, Component, HeadType, InputSet, ProcessingLevel
from vbd.workflows.notebook import store_data_frame
from vbd.workflows.settings import (
    DEFAULT_SATELLITE_MODEL_NAME,
    MODEL_NAME_PATTERN,
    JobSettings,
    MapPageSettings,
    OneOrMore,
    PathOrUri,
    PathOrUriList,
    Recipe,
    ReportSettings,
    Settings,
)

if TYPE_CHECKING:
    from vbd.satellite.scenes.sources import SceneSource
    from vbd.satellite.traps.location_table import TableFormat


_EXTRACTION_RECIPES: dict[str, dict[str, Any]] = {
    "compact": {"pixel_m": 80, "window_px": 56, "cell_px": 8},
    "paper": {"context": "none", "timing": "closest", "clouds": "keep"},
}
_TRAINING_RECIPES: dict[str, dict[str, Any]] = {
    "compact": {"epochs": 8, "learning_rate": 1e-3, "run": 1, "views": 1, "context_cells": 1},
    "paper": {
        "components": ["imagery"],
        "head": "conv",
        "epochs": None,
        "optimizer": "sgd-fixed",
        "learning_rate": 1e-3,
        "positive_weight": 7,
        "run": 1,
    },
}


def _split_on_commas(value: Any) -> list[str]:
    items = [value] if isinstance(value, str) else value
    return [part.strip() for item in items for part in str(item).split(",")]


def _join_with_commas(value: Any) -> Any:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else value


_SplitOnCommas = BeforeValidator(_split_on_commas)
_JoinWithCommas = BeforeValidator(_join_with_commas)
_TableSource = Annotated[PathOrUri, BeforeValidator(store_data_frame)]
_SCENES_DESCRIPTION = (
    "Source of Sentinel-2 scenes: a directory, a STAC file or API, earth-search, planetary-computer or copernicus. "
    "none uses no imagery."
)


class TableSettings(Settings):
    """Options for reading a table of positions or catches."""

    help_panel = "Table format"

    column: Annotated[list[str], OneOrMore] = Field(
        [], description="Column for a role, as ROLE=NAME, such as latitude=Y or count=Midges. May be repeated."
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(
        None, description="Order of day, month and year in ambiguous dates such as 03/04/2018."
    )

    def build_table_format(self) -> "TableFormat":
        """Return the table format that `column` and `date_order` specify."""
        # Local imports keep NumPy and pandas out of `vbd --help`.
        from vbd.satellite.traps.column_detection import parse_column_overrides
        from vbd.satellite.traps.location_table import TableFormat

        return TableFormat(parse_column_overrides(self.column), self.date_order)


class SceneOptions(Settings):
    """Overrides for missing or incorrect scene metadata."""

    help_panel = "Scene format"

    offset: int | None = Field(
        None,
        ge=-1000,
        le=0,
        description="Offset to add to the pixel values (DN) of scenes whose own offset is uncertain: -1000 or 0.",
    )
    scale: float | None = Field(
        None,
        ge=1,
        description="Pixel value (DN) of reflectance 1, for scenes with incorrect metadata: usually 10000 or 65535.",
    )
    band_order: Annotated[list[str], _SplitOnCommas] = Field(
        [], description="Band order of multiband files without band names, such as B02,B03,B04."
    )

    def build_scene_source(self, uri: str) -> "SceneSource":
        """Return the scene source at `uri`, with these overrides."""
        # A local import keeps rasterio out of `vbd --help`.
        from vbd.satellite.scenes.sources import SceneSource

        return SceneSource(uri, self.offset, self.scale, self.band_order)


class InspectSettings(TableSettings, SceneOptions):
    """The settings of `vbd inspect`."""

    positional = "path"

    path: PathOrUri = Field(
        description="Video, flight log, image, labels, zones, trap table, scenes, dataset or model."
    )
    at: str | None = Field(
        None, description="Also report the reflectance of scenes at this position, given as LON,LAT."
    )
    species: str | None = Field(None, description="Vector species to select in a trap table with several species.")
    level: ProcessingLevel | None = Field(None, description="Processing level of scenes whose metadata has none.")
    zone_name: str | None = Field(
        None, description="Attribute that holds each zone's name. By default, detected from the attribute names."
    )


class ExtractSettings(TableSettings, SceneOptions, JobSettings):
    """The settings of `vbd satellite extract`."""

    recipes = _EXTRACTION_RECIPES
    help_panel = "Extraction"

    scenes: PathOrUri = Field(description=_SCENES_DESCRIPTION)
    traps: _TableSource = Field(description="Table of trap catches, as CSV, xlsx or Darwin Core.")
    min_count: int = Field(1, ge=1, description="Minimum number of specimens for the vector to count as present.")
    species: str | None = Field(None, description="Vector species to select in a trap table with several species.")
    recipe: Recipe = Field("standard", description="Named set of defaults. Any flag overrides it.")
    level: ProcessingLevel | None = Field(
        None, description="Sentinel-2 processing level. By default L2A, unless all scenes are L1C."
    )
    bands: Annotated[list[str], _SplitOnCommas] = Field(
        [], description="Bands to extract, such as B02,B03,B04. By default, all."
    )
    pixel_m: int = Field(20, description="Resolution in metres per pixel: 10, 20, 40 or 80.")
    window_px: int = Field(
        224, ge=8, le=512, description="Side, in pixels, of the ground window that one prediction describes."
    )
    cell_px: int = Field(
        32,
        description="Output stride of the backbone in pixels. 32 uses all of ResNet-18; 16 and 8 omit its last stages.",
    )
    context: Literal["real", "none"] = Field("real", description="real also extracts the imagery around the window.")
    timing: Literal["slots", "closest"] = Field(
        "slots",
        description="Selection of a catch's five views. slots uses five-day intervals up to its date; closest uses "
        "the closest pass and the four before it.",
    )
    clouds: Literal["mask", "keep"] = Field(
        "mask", description="mask removes cloudy pixels; keep passes them to the network."
    )
    dry_run: bool = Field(False, description="Report the number of patches and gigabytes without reading pixels.")

    @model_validator(mode="after")
    def _validate_patch_geometry(self) -> Self:
        if self.pixel_m not in (10, 20, 40, 80) or self.cell_px not in (8, 16, 32):
            raise ValueError("--pixel-m must be 10, 20, 40 or 80, and --cell-px 8, 16 or 32")
        cell_count, remainder_px = divmod(self.window_px, self.cell_px)
        if remainder_px or (self.context == "real" and cell_count % 2 == 0):
            raise ValueError(f"--window-px must be a multiple of --cell-px {self.cell_px}, and an odd one with context")
        return self


class LearningSettings(JobSettings):
    """The settings that `vbd satellite train` and `vbd satellite compare` share."""

    positional = "dataset"
    recipes = _TRAINING_RECIPES
    help_panel = "Training"

    dataset: PathOrUri = Field(description="Output directory of `vbd satellite extract`.")
    recipe: Recipe | None = Field(None, description="Named set of defaults. By default, the dataset's recipe.")
    folds: Literal["blocks", "site", "region", "year", "forward", "column", "paper"] = Field(
        "blocks",
        description="Grouping of catches into cross-validation folds. year and forward train on earlier catches "
        "only. column uses the trap table's fold column. paper splits individual catches, so sites leak between "
        "training and validation.",
    )
    fold_count: int = Field(5, ge=2, le=50, description="Number of folds.")
    block_km: float | None = Field(
        None,
        gt=0,
        le=5000,
        description="Side of the spatial blocks of --folds blocks, in km. By default, derived from the sites.",
    )
    fold_workers: int = Field(1, ge=1, description="Number of data-parallel workers per fold.")
    seed: int = Field(0, ge=0, lt=2**31, description="Random seed for folds, layer initialization and batch sampling.")
    epochs: float | None = Field(
        30,
        gt=0,
        description="Number of training epochs. The paper recipe uses 150 with the single head, and otherwise 120.",
    )
    optimizer: Literal["adamw", "sgd-fixed"] = Field(
        "adamw", description="adamw uses cosine learning-rate decay; sgd-fixed uses a constant rate."
    )
    learning_rate: float = Field(3e-4, gt=0, description="Peak learning rate.")
    batch_size: int = Field(16, ge=1, le=4096, description="Catches per step, summed over all workers.")
    dropout: float = Field(0.2, ge=0, lt=1, description="Dropout probability before the last layer.")
    positive_weight: float = Field(1, gt=0, description="Loss weight of positive catches.")
    run: int = Field(
        2,
        ge=1,
        description="Number of consecutive catches of a site that are sampled together. They share views (images of "
        "one date).",
    )
    views: int = Field(
        5, ge=1, le=5, description="Number of views per catch that the mean head uses in each training step."
    )
    context_cells: int = Field(
        3,
        ge=0,
        le=6,
        description="Width of the imagery around the window during training, in cells of the dataset's --cell-px.",
    )

    def apply_recipe_defaults(self, recipe: Recipe) -> Self:
        """Return these settings with the defaults of `recipe`, unless they already name a recipe."""
        return self if self.recipe else self.parse(self.model_dump(exclude_unset=True) | {"recipe": recipe})


class SatelliteTrainSettings(ReportSettings, LearningSettings):
    """The settings of `vbd satellite train`."""

    help_panel = "Model"

    components: Annotated[list[Component], _SplitOnCommas] = Field(
        [],
        description="Comma-separated components to blend: imagery, covariates, recent_catches. By default, all that "
        "the dataset allows.",
    )
    covariate: Annotated[list[str], OneOrMore] = Field(
        [],
        description="Covariate, as NAME for a column of the trap table, or NAME=PATH for a raster: a file, a directory "
        "of dated files, or a NetCDF or Zarr cube. May be repeated.",
    )
    min_sensitivity: float | None = Field(
        None, gt=0, le=1, description="Fraction of positive catches that the threshold accepts. By default, best F1."
    )
    inputs: InputSet = Field(
        "all",
        description="Input channels: all bands, RGB, the indices NDVI and NDWI, or the three bands that those indices "
        "use.",
    )
    head: HeadType = Field(
        "mean", description="Method that aggregates a catch's five views (images of different dates)."
    )
    weights: PathOrUri = Field(
        "imagenet", description="Initial weights: imagenet, random, a file or a Hugging Face model id."
    )
    name: str = Field(
        DEFAULT_SATELLITE_MODEL_NAME, pattern=MODEL_NAME_PATTERN, description="Model name in the MLflow registry."
    )


class CompareSettings(LearningSettings):
    """The settings of `vbd satellite compare`."""

    help_panel = "Models to compare"

    inputs: Annotated[list[InputSet], _SplitOnCommas] = Field(
        ["all"], min_length=1, description="Comma-separated values of `vbd satellite train --inputs` to compare."
    )
    heads: Annotated[list[HeadType], _SplitOnCommas] = Field(
        ["mean"], min_length=1, description="Comma-separated values of `vbd satellite train --head` to compare."
    )
    weights: PathOrUriList = Field(
        ["imagenet"], min_length=1, description="Initial weights to compare. May be repeated."
    )


class ModelSettings(TableSettings, JobSettings):
    """The settings of a job that uses a trained model."""

    help_panel = "Model inputs"

    model: PathOrUri = Field(description="Output directory of `vbd satellite train`, or models:/NAME@ALIAS.")
    covariate: Annotated[list[str], OneOrMore] = Field(
        [], description="Raster of one of the model's covariates, as NAME=PATH. May be repeated."
    )
    traps: _TableSource | None = Field(
        None,
        description="Trap table, whose earlier catches inform each prediction. A scan also suggests new traps away "
        "from its positions.",
    )


class EvaluateSettings(ModelSettings):
    """The settings of `vbd satellite evaluate`."""

    positional = "dataset"

    dataset: PathOrUri = Field(description="Output directory of `vbd satellite extract`.")


class InferenceSettings(SceneOptions, ModelSettings):
    """The settings that `vbd satellite predict` and `vbd satellite scan` share."""

    help_panel = "Model inputs"

    scenes: PathOrUri | None = Field(None, description=f"{_SCENES_DESCRIPTION} Required for a model with imagery.")
    allow_unskilled: bool = Field(False, description="Accept a model whose held-out ROC AUC is no better than chance.")

    @property
    def scenes_uri(self) -> str | None:
        return None if self.scenes == NO_SCENES else self.scenes


class PredictSettings(InferenceSettings):
    """The settings of `vbd satellite predict`."""

    sites: _TableSource = Field(description="Table of positions and dates, as CSV or xlsx.")


class MapSettings(MapPageSettings, InferenceSettings):
    """The settings of `vbd satellite scan`."""

    help_panel = "Map"

    area: Annotated[PathOrUri, _JoinWithCommas] = Field(
        description="Area to map: a polygon file as for --zones, or WEST,SOUTH,EAST,NORTH with an optional @CRS suffix."
    )
    date: Annotated[str, BeforeValidator(str)] = Field(
        description="Map date: YYYY-MM-DD, latest, or FIRST/LAST for a season."
    )
    step_days: int = Field(5, ge=1, description="Interval between the maps of a season, in days.")
    new_traps: int = Field(20, ge=0, le=1000, description="Number of new trap positions to suggest.")
    trap_spacing_km: float = Field(
        15, gt=0, description="Distance in km to the nearest trap, below which a suggested position ranks lower."
    )
    min_readable: float = Field(
        0.8, ge=0, le=1, description="Minimum fraction of the imagery that must be readable to publish a map."
    )
    min_seen: float = Field(
        0.5,
        ge=0,
        le=1,
        description="Minimum fraction of the area that must have a clear view within 15 days to publish a map.",
    )
    block_km: float = Field(
        110,
        ge=1,
        le=120,
        description="Maximum side of a shard (unit of parallel work), in km. Smaller shards need less memory.",
    )
    dry_run: bool = Field(
        False, description="Report the number of passes, shards and gigabytes without reading pixels."
    )
