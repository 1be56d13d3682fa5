"""Every setting, defined once: each field is a flag, a key of `--config`, and an argument of the Python API."""

import os
import re
from difflib import get_close_matches
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator, model_validator

from vbd.errors import InputError
from vbd.ml.precision import Precision

Recipe = Literal["standard", "compact", "paper"]
PathOrUri = Annotated[str, BeforeValidator(lambda value: os.fspath(value) if isinstance(value, os.PathLike) else value)]
OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, str | os.PathLike) else value)
PathOrUriList = Annotated[list[PathOrUri], OneOrMore]

MODEL_NAME_PATTERN = r"^[\w-]+$"
DEFAULT_DRONE_MODEL_NAME = "vbd-drone"
DEFAULT_SATELLITE_MODEL_NAME = "vbd-satellite"


class Settings(BaseModel):
    """The base of every command's settings: immutable, and rejecting unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)
    positional: ClassVar[str] = ""
    """The space-separated names of the fields that are positional arguments of the command."""
    recipes: ClassVar[dict[str, dict[str, Any]]] = {}
    """For each recipe, the values that override the fields' defaults."""
    help_panel: ClassVar[str | None] = None
    """The title of the `--help` panel for the optional fields that this class introduces. It is not inherited."""

    @model_validator(mode="before")
    @classmethod
    def _apply_recipe_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        preset = cls.recipes.get(str(values.get("recipe")), {})
        return {name: value for name, value in preset.items() if name in cls.model_fields} | values

    @classmethod
    def parse(cls, values: dict[str, Any]) -> Self:
        """Validate `values` like the constructor, but raise a one-line `InputError` for the first error."""
        for key in values.keys() - cls.model_fields.keys():
            matches = get_close_matches(str(key), cls.model_fields, 1)
            suggestion = f"; did you mean {matches[0]!r}?" if matches else ""
            raise InputError(f"there is no setting {key!r}{suggestion}")
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            details = error.errors()[0]
            if not details["loc"]:
                raise InputError(details["msg"].removeprefix("Value error, ")) from None
            name = str(details["loc"][0])
            option_name = name.upper() if name in cls.positional.split() else "--" + name.replace("_", "-")
            if details["type"] == "missing":
                raise InputError(f"{option_name} is required") from None
            reason = details["msg"].lower().removeprefix("value error, ")
            raise InputError(f"{option_name} is {details['input']!r}: {reason}") from None


class DemoSettings(Settings):
    """Settings of `vbd demo`."""

    out: PathOrUri = Field("out/demo", description="Output directory for the generated data and the results.")


class RegisterSettings(Settings):
    """Settings of `vbd register`."""

    positional = "model"

    model: PathOrUri = Field(
        description="Drone or satellite model: the output directory of a training or tuning, a model directory, "
        "models:/NAME/VERSION or models:/NAME@ALIAS."
    )
    name: str | None = Field(
        None,
        pattern=MODEL_NAME_PATTERN,
        description="Model name in the MLflow registry. By default, the name that MODEL is registered under, or else "
        "vbd-drone or vbd-satellite.",
    )


class PrivacySettings(Settings):
    """Settings of a command that logs a run to MLflow."""

    help_panel = "Output"

    log_locations: bool = Field(
        False,
        description="Also log sites, positions, zones and input table columns to MLflow, where all users can read "
        "them.",
    )


class OutSettings(PrivacySettings):
    """Settings of a command that writes an output directory."""

    out: PathOrUri = Field(description="Output directory. Running again with the same directory resumes the job.")


class LanguageSettings(Settings):
    """Settings of a command whose results are translated."""

    help_panel = "Output"

    language: Literal["en", "pt", "it", "es", "fr"] = Field(
        "en", description="Language of report.html and the visit list."
    )


class ReportSettings(LanguageSettings, OutSettings):
    """Settings of a command that writes a report."""


class MapLayerSettings(Settings):
    """The optional layers of a report's map."""

    help_panel = "Output"

    zones: PathOrUri | None = Field(
        None,
        description="Polygons to compute statistics for: GeoJSON, KML, KMZ, a shapefile, FILE.gpkg or "
        "FILE.gpkg|layername=NAME.",
    )
    zone_name: str | None = Field(
        None, description="Attribute that holds each zone's name. By default, detected from the attribute names."
    )
    base_map: str | None = Field(
        None,
        description="Tile URL of an optional base map in the report, as https://HOST/{z}/{x}/{y}.png. HOST learns "
        "which area is viewed.",
    )

    @field_validator("base_map")
    @classmethod
    def _check_tile_url(cls, url: str | None) -> str | None:
        if url and not (re.match(r"https?://[\w.:-]+/", url) and all(f"{{{axis}}}" in url for axis in "zxy")):
            raise ValueError("give an address like https://host/{z}/{x}/{y}.png")
        return url


class MapPageSettings(MapLayerSettings, ReportSettings):
    """Settings of a command that writes a report with a map."""


class JobSettings(OutSettings):
    """Settings of a command that runs shards or trainings on workers."""

    help_panel = "Compute resources"

    device: Literal["auto", "cpu", "cuda"] = Field(
        "auto", description="Compute device. auto selects GPUs if PyTorch can use them."
    )
    gpu_share: float | None = Field(
        None,
        ge=0.05,
        le=1,
        description="Fraction of a GPU that each worker reserves, such as 0.5. By default, small trainings share a GPU "
        "and other workers reserve a whole one.",
    )
    precision: Precision = Field(
        "auto",
        description="Floating-point precision. auto selects bfloat16 if the hardware supports it, and otherwise "
        "float16 on a GPU and float32 on a CPU.",
    )
    workers: int | None = Field(None, ge=1, description="Maximum number of workers.")
    executor: Literal["auto", "ray", "local"] = Field(
        "auto",
        description="Backend that runs the shards (units of parallel work). auto runs without Ray if there is one CPU "
        "worker and no cluster.",
    )
