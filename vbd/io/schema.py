"""The Pydantic base class of stored JSON documents."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from upath import UPath

from vbd.errors import InvalidFileError, check_keys

_UNKNOWN_KEY_ERRORS = "extra_forbidden", "unexpected_keyword_argument"
"""Pydantic's error types for an unknown key of a model and of a dataclass."""


class StoredModel(BaseModel):
    """The schema of a stored JSON object. Files and dumps use a field's alias, and constructors use its name.

    A field of a nested dataclass takes its alias from `field(metadata={"alias": ...})`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", validate_by_name=True, serialize_by_alias=True)

    derived_keys: ClassVar[tuple[str, ...]] = ()
    """Keys that the file may have but that are not fields, such as its format version and checksums."""

    @classmethod
    def parse_document(cls, path: UPath, document: Mapping[str, Any]) -> Self:
        """Validate the content of `path`. Raise `InvalidFileError` naming the missing, unknown or invalid key."""
        try:
            return cls.model_validate(document, by_alias=True, by_name=False)
        except ValidationError as error:
            details = {".".join(map(str, detail["loc"])): detail for detail in error.errors()}
            missing_keys = [key for key, detail in details.items() if detail["type"] == "missing"]
            unknown_keys = [key for key, detail in details.items() if detail["type"] in _UNKNOWN_KEY_ERRORS]
            check_keys(path, found=unknown_keys, required=missing_keys)
            key, detail = next(iter(details.items()))
            raise InvalidFileError(path, f"has an invalid value for key {key!r}: {detail['msg']}") from error

    @model_validator(mode="before")
    @classmethod
    def _drop_derived_keys(cls, document: object) -> object:
        if not isinstance(document, Mapping):
            return document
        return {key: value for key, value in document.items() if key not in cls.derived_keys}
