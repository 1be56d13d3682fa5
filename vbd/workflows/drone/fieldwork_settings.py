"""The settings of the `vbd drone` commands that write visit lists."""

from datetime import date
from typing import Annotated

from pydantic import BeforeValidator, Field

from vbd.workflows.settings import (
    LanguageSettings,
    MapLayerSettings,
    MapPageSettings,
    OneOrMore,
    PathOrUri,
    PathOrUriList,
    PrivacySettings,
)

LAYER_SETTINGS = ("zones", "parcels", "risk")
_IsoDate = Annotated[str, BeforeValidator(lambda value: date.fromisoformat(str(value)).isoformat())]


class CampaignSettings(MapLayerSettings, LanguageSettings):
    """Options of the visit lists and the report, which a review may change after the scan."""

    help_panel = "Field campaign"

    parcels: PathOrUri | None = Field(
        None, description="Polygons of the properties, in any format of --zones. Each property is then one stop."
    )
    parcel_id: str | None = Field(
        None, description="Attribute that identifies each parcel. By default, detected, or else the feature number."
    )
    address: Annotated[list[str], OneOrMore] = Field(
        [], description="Attribute of the parcels that is part of the address. May be repeated. By default, detected."
    )
    teams: int | None = Field(
        None, ge=1, le=999, description="Number of teams. Each gets an even share of the sites, and its own files."
    )
    risk: PathOrUri | None = Field(
        None,
        description="Risk to rank sites and unflown zones by: a raster such as risk.tif, points of cases, or polygons "
        "with a numeric attribute.",
    )
    risk_field: str | None = Field(
        None, description="Numeric attribute of a --risk layer. By default, detected from the attribute names."
    )
    class_weights: Annotated[list[Annotated[str, Field(pattern=r"^.+=[0-9]{1,6}(\.[0-9]+)?$")]], OneOrMore] = Field(
        [], description="Weight of a class in the ranking, as CLASS=WEIGHT, such as pool=1.5. May be repeated."
    )
    codes: Annotated[list[Annotated[str, Field(pattern="^.+=[^=]*$")]], OneOrMore] = Field(
        [], description="Container code of a class in the visit list, as CLASS=CODE, such as tire=D1. May be repeated."
    )
    title: str | None = Field(None, max_length=200, description="Title of the report.")
    place: str | None = Field(None, max_length=200, description="Name of the city or district, for the report.")
    surveyed_at: _IsoDate | None = Field(
        None,
        description="Date of the survey, as YYYY-MM-DD. By default, from the flight logs, videos or photos; an "
        "orthophoto has none.",
    )

    @property
    def code_by_label(self) -> dict[str, str]:
        return _parse_pairs(self.codes)

    @property
    def weight_by_label(self) -> dict[str, float]:
        return {label: float(weight) for label, weight in _parse_pairs(self.class_weights).items()}


class FieldworkSettings(CampaignSettings, MapPageSettings):
    """The settings that scans and comparisons share."""


class DroneCompareSettings(FieldworkSettings):
    """The settings of `vbd drone compare`."""

    positional = "before after"

    before: PathOrUri = Field(description="Output directory of the earlier scan, or of the previous comparison.")
    after: PathOrUri = Field(description="Output directory of the later scan.")
    visits: PathOrUriList = Field(
        [], description="Completed copy of the earlier visit list, if it is not in BEFORE. May be repeated."
    )


class ReviewSettings(CampaignSettings, PrivacySettings):
    """The settings of `vbd drone review`. A campaign setting that is not given keeps the value that SCAN last had."""

    positional = "scan files"

    scan: PathOrUri = Field(description="Output directory of `vbd drone scan` or `vbd drone compare`.")
    files: PathOrUriList = Field(
        [],
        description="Completed copies of review.csv or of the visit lists, as CSV, XLSX, GeoPackage, KML or KMZ, or "
        "directories of them. Lists that were edited inside SCAN are always read.",
    )


def _parse_pairs(pairs: list[str]) -> dict[str, str]:
    return {label: value.strip() for label, _, value in (pair.rpartition("=") for pair in pairs)}
