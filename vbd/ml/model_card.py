"""A model on disk: safetensors weights, and a JSON card with all that inference needs. Nothing is pickled."""

import json
from hashlib import sha256
from typing import Any, ClassVar, Self

from upath import UPath

from vbd.errors import InvalidFileError, check_format_version
from vbd.io.files import read_file_bytes
from vbd.io.schema import StoredModel

FORMAT_VERSION = 2
CARD_FILENAME = "card.json"
WEIGHTS_FILENAME = "weights.safetensors"
STARTER_MODEL = "starter"
"""The name of the model in the package, unless a model directory has that relative path."""
STARTER_DIRECTORY = UPath(__file__).parents[1] / "starter_model"


class ModelCard(StoredModel):
    """The base class of model cards. A subclass adds its fields, including `task` with a default value."""

    derived_keys: ClassVar[tuple[str, ...]] = ("format_version", "weights_sha256")

    @classmethod
    def read(cls, directory: UPath) -> Self:
        """Read the card in `directory`. Raises `InvalidFileError` if it is invalid or belongs to another task."""
        document = read_card(directory)
        task = cls.model_fields["task"].default
        if document.get("task") != task:
            raise InvalidFileError(directory, f"is not a {task} model: its card has no valid task")
        return cls.parse_document(directory / CARD_FILENAME, document)


def build_model_files(card: dict[str, Any], weights: bytes) -> dict[str, bytes]:
    """Return the content of each model file by name, in the order to write them."""
    document = {"format_version": FORMAT_VERSION, **card, "weights_sha256": sha256(weights).hexdigest()}
    return {WEIGHTS_FILENAME: weights, CARD_FILENAME: json.dumps(document, indent=2, ensure_ascii=False).encode()}


def find_model_directory(path: UPath) -> UPath | None:
    """Return the directory with the card, given that directory, one of its files or a training's output directory."""
    candidates = [path.parent] if path.name in (CARD_FILENAME, WEIGHTS_FILENAME) else [path / "model", path]
    return next((directory for directory in candidates if (directory / CARD_FILENAME).is_file()), None)


def read_card(directory: UPath) -> dict[str, Any]:
    """Return the JSON of the card in `directory`, checking only its format version. Raises `InvalidFileError`."""
    try:
        card: dict[str, Any] = json.loads(read_file_bytes(directory / CARD_FILENAME))
        check_format_version(directory, "model", card["format_version"], FORMAT_VERSION)
    except (ValueError, KeyError, TypeError) as error:
        raise InvalidFileError(directory / CARD_FILENAME, "is not the card of a vbd model") from error
    return card


def read_weights(directory: UPath) -> bytes:
    """Return the serialized weights. Raises `InvalidFileError` if their SHA-256 differs from the card's."""
    path = directory / WEIGHTS_FILENAME
    weights = path.read_bytes() if path.is_file() else b""
    if sha256(weights).hexdigest() != read_card(directory).get("weights_sha256"):
        raise InvalidFileError(path, "is missing, or is not the file that the card describes; copy the model again")
    return weights
