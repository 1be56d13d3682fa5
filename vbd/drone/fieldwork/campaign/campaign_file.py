"""`detections/campaign.json`: what `vbd drone review` needs, besides the sites, to rewrite a directory's results."""

import json
from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field
from upath import UPath

from vbd.drone.fieldwork.campaign.totals import Round
from vbd.errors import InvalidFileError, check_format_version
from vbd.io.files import read_file_bytes
from vbd.io.schema import StoredModel

CAMPAIGN_FILE = "detections/campaign.json"
_FORMAT_VERSION = 1


class Campaign(StoredModel):
    """The context of the sites of a scan or a comparison.

    `tau_by_label` has the confidence threshold of each class of the model. `notes` are those about the inputs.
    `settings` are the options of the lists and the report, with absolute paths.
    """

    format_version: int = _FORMAT_VERSION
    is_comparison: bool = Field(default=False, alias="comparison")
    tau_by_label: dict[str, float] = Field(default_factory=dict, alias="tau")
    survey_dates: list[str] = Field(default_factory=list)
    earlier_rounds: list[Round] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)
    settings: dict[str, Any] = Field(default_factory=dict)

    @classmethod
    def read(cls, directory: UPath, summary: Mapping[str, Any]) -> Self:
        """Read `CAMPAIGN_FILE`. For results of an earlier version, which lack it, use the content of `summary.json`."""
        path = directory / CAMPAIGN_FILE
        if not path.is_file():
            thresholds: dict[str, Any] = next(iter(summary.get("metrics", {}).get("thresholds", {}).values()), {})
            return cls(
                is_comparison=summary.get("command") == "drone compare",
                tau_by_label={label: threshold["tau"] for label, threshold in thresholds.items()},
                notes=summary.get("notes", []),
                settings=summary.get("settings", {}),
            )
        try:
            document = dict(json.loads(read_file_bytes(path)))
            check_format_version(path, "campaign", document["format_version"], _FORMAT_VERSION)
        except (ValueError, TypeError, KeyError) as error:
            raise InvalidFileError(path, "is damaged; run the scan or the comparison again") from error
        return cls.parse_document(path, document)
