"""`detections/`: the unthresholded detections of a scan or a training run, with the data to evaluate them again."""

import json
import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from pydantic import Field
from upath import UPath

from vbd.drone.detection.model_card import DroneCard, LinkerName
from vbd.drone.evaluation.evaluator import EvaluationRecord
from vbd.drone.export.detection_arrays import (
    decode_record,
    decode_survey,
    encode_record,
    encode_survey,
    read_field_tree,
    write_field_tree,
)
from vbd.drone.geolocation.survey import Survey
from vbd.errors import InvalidFileError, check_format_version, check_keys
from vbd.io.files import read_file_bytes, write_file
from vbd.io.hashing import hash_file_metadata
from vbd.io.schema import StoredModel

DETECTIONS_DIRECTORY = "detections"
_INDEX_FILE = "index.json"
_FORMAT_VERSION = 1


class _BaseIndex(StoredModel):
    format_version: int = _FORMAT_VERSION
    gps_error_m: float = Field(alias="gps_error")


class ScanIndex(_BaseIndex):
    """The `index.json` of a scan. `tau` and `mu` are the user's overrides, or None.

    `source_hashes` has the `hash_file_metadata` of each scanned file. Scans of the first release have none.
    """

    model_uri: str = Field(alias="model")
    card: DroneCard
    weights_hash: str = Field(alias="weights_key")
    linker: LinkerName
    tau: float | None
    mu: float | None
    survey_count: int = Field(alias="surveys")
    source_hashes: dict[str, str] = Field(default_factory=dict, exclude_if=operator.not_)

    def check_source(self, path: UPath) -> None:
        """Raise `InvalidFileError` if `path` may no longer have the pixels that the scan saw."""
        if not path.is_file():
            raise InvalidFileError(path, "was scanned but no longer exists; put it back, or scan it at its new path")
        scanned_hash = self.source_hashes.get(str(path))
        if scanned_hash and scanned_hash != hash_file_metadata(path):
            raise InvalidFileError(path, "was modified or replaced after its scan; run that scan again")


class _TrainingIndex(_BaseIndex):
    model_name: str = Field(alias="name")
    tags: dict[str, str]
    record_counts: dict[str, tuple[int, int]] = Field(alias="exams")
    """The numbers of held-out and of test records, by model name."""


@dataclass(frozen=True)
class FoldEvaluation:
    """The evaluation records of one fold, or of the final model, which has no held-out records."""

    name: str
    held_out_records: list[EvaluationRecord]
    test_records: list[EvaluationRecord]


@dataclass(frozen=True)
class TrainingResults:
    """The evaluation of a training run. `model_name` is the registered name; `tags` identify the data and folds."""

    model_name: str
    tags: dict[str, str]
    gps_error_m: float
    folds: list[FoldEvaluation]
    final: FoldEvaluation


_IndexT = TypeVar("_IndexT", bound=_BaseIndex)


def write_scan_detections(output_directory: UPath, index: ScanIndex, surveys: Sequence[Survey]) -> None:
    for file_index, survey in enumerate(surveys):
        write_field_tree(output_directory / DETECTIONS_DIRECTORY / f"{file_index}.npz", encode_survey(survey))
    write_file(output_directory / DETECTIONS_DIRECTORY / _INDEX_FILE, index.model_dump_json(indent=2).encode())


def read_scan_detections(directory: UPath) -> tuple[ScanIndex, list[Survey]]:
    """Read the output of `write_scan_detections`. Raises `InvalidFileError` if it is incomplete or malformed."""
    with _open_index(directory, ScanIndex, "scan") as index:
        return index, [
            read_field_tree(directory / DETECTIONS_DIRECTORY / f"{file_index}.npz", decode_survey)
            for file_index in range(index.survey_count)
        ]


def read_scan_index(directory: UPath) -> ScanIndex:
    """Read only the index of `read_scan_detections`."""
    with _open_index(directory, ScanIndex, "scan") as index:
        return index


def write_training_results(output_directory: UPath, results: TrainingResults) -> None:
    models = [*results.folds, results.final]
    for model in models:
        for file_index, record in enumerate([*model.held_out_records, *model.test_records]):
            write_field_tree(_get_record_path(output_directory, model.name, file_index), encode_record(record))
    record_counts = {model.name: (len(model.held_out_records), len(model.test_records)) for model in models}
    index = _TrainingIndex(
        gps_error_m=results.gps_error_m, model_name=results.model_name, tags=results.tags, record_counts=record_counts
    )
    write_file(output_directory / DETECTIONS_DIRECTORY / _INDEX_FILE, index.model_dump_json(indent=2).encode())


def read_training_results(directory: UPath) -> TrainingResults:
    """Read the output of `write_training_results`. Raises `InvalidFileError` if it is incomplete or malformed."""
    with _open_index(directory, _TrainingIndex, "train") as index:
        models = []
        for name, (held_out_count, test_count) in index.record_counts.items():
            records = [
                read_field_tree(_get_record_path(directory, name, file_index), decode_record)
                for file_index in range(held_out_count + test_count)
            ]
            models.append(FoldEvaluation(name, records[:held_out_count], records[held_out_count:]))
        return TrainingResults(index.model_name, index.tags, index.gps_error_m, models[:-1], models[-1])


def _get_record_path(directory: UPath, model_name: str, index: int) -> UPath:
    return directory / DETECTIONS_DIRECTORY / f"{model_name.replace(' ', '-')}-{index}.npz"


@contextmanager
def _open_index(directory: UPath, index_class: type[_IndexT], command: str) -> Iterator[_IndexT]:
    index_path = directory / DETECTIONS_DIRECTORY / _INDEX_FILE
    if not (directory / "summary.json").is_file() or not index_path.is_file():
        raise InvalidFileError(
            directory,
            f"is not the output directory of a finished `vbd drone {command}` with detections/; run that first",
        )
    try:
        document = json.loads(read_file_bytes(index_path))
        if "format_version" in document:
            check_format_version(directory, "detection", document["format_version"], _FORMAT_VERSION)
        try:
            check_keys(index_path, document, required=["format_version"], optional=document)
            index = index_class.parse_document(index_path, document)
        except InvalidFileError as error:
            reason = f"{error.skipped.reason}; expected the output of `vbd drone {command}`"
            raise InvalidFileError(index_path, reason) from error
        yield index
    except (ValueError, LookupError, TypeError, FileNotFoundError) as error:
        raise InvalidFileError(
            directory, f"does not hold the whole detections/ of `vbd drone {command}`; run that again"
        ) from error
