"""A dataset on disk: `dataset.json`, `index.parquet` with a row per catch, and `patches/`."""

import io
import json
import math
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import ClassVar, Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import Field
from rasterio.errors import RasterioError
from upath import UPath

from vbd.arrays import ArrayTable, FloatArray, StrArray
from vbd.errors import InputError, InvalidFileError, check_format_version, check_keys
from vbd.io.files import read_file_bytes
from vbd.io.hashing import compute_cache_key
from vbd.io.npz import select_by_prefix
from vbd.io.schema import StoredModel
from vbd.io.tables import to_csv
from vbd.satellite.data.patches import decode_patch
from vbd.satellite.patch_spec import SLOT_COUNT, PatchSpec, ReflectanceArray
from vbd.satellite.scenes.composite import downsample_valid_pixels
from vbd.satellite.traps.attributes import Attributes
from vbd.satellite.traps.catches import Catches

FORMAT_VERSION = 1
METADATA_FILE = "dataset.json"
INDEX_FILE = "index.parquet"
_INDEX_COLUMNS = "row", "site", "region", "lon", "lat", "day", "present", "patch", "seen", "reflectance"
_ROLE_PREFIX = "role/"
_COLUMN_PREFIX = "column/"


class DatasetMetadata(StoredModel):
    """The contents of `dataset.json`."""

    derived_keys: ClassVar[tuple[str, ...]] = ("format_version", "index_sha256")

    recipe: Literal["standard", "compact", "paper"]
    patch_spec: PatchSpec = Field(alias="sampling")
    species: str | None
    caveats: list[str]
    min_count: int = Field(1, exclude_if=lambda min_count: min_count == 1)


@dataclass(frozen=True)
class ViewSeries(ArrayTable):
    """Per catch and slot: the patch key or "", the valid fraction of its window, and the mean of the valid pixels."""

    patch_key: StrArray
    valid_fraction: FloatArray
    mean_reflectance: FloatArray

    @classmethod
    def build_empty(cls, catch_count: int) -> "ViewSeries":
        """Return the series of a dataset without imagery."""
        shape = (catch_count, SLOT_COUNT)
        return cls(np.full(shape, ""), np.zeros(shape), np.zeros((*shape, 0)))


@dataclass(frozen=True)
class PatchStore:
    """Reads stored patches as `requested_spec`: a subset of the bands, optionally downsampled."""

    directory: UPath
    stored_spec: PatchSpec
    requested_spec: PatchSpec

    def get_path(self, name: str) -> UPath:
        return self.directory / "patches" / f"{name}.tif"

    def __call__(self, name: str) -> ReflectanceArray:
        path = self.get_path(name)
        band_indexes = [self.stored_spec.bands.index(band) + 1 for band in self.requested_spec.bands]
        try:
            pixels = decode_patch(path.read_bytes(), band_indexes)
        except (OSError, RasterioError) as error:
            raise InvalidFileError(path, "is missing or damaged; delete it and run the extraction again") from error
        return downsample_valid_pixels(pixels, self.requested_spec.pixel_m // self.stored_spec.pixel_m)


@dataclass(frozen=True)
class Dataset:
    """The catches and view series that `vbd satellite extract` wrote to `directory`."""

    directory: UPath
    metadata: DatasetMetadata
    catches: Catches
    series: ViewSeries

    @classmethod
    def from_directory(cls, directory: UPath) -> "Dataset":
        """Read the metadata and the index. Raises `InvalidFileError` if either is missing, damaged or too new."""
        if not (directory / METADATA_FILE).is_file():
            raise InvalidFileError(directory, "holds no dataset; give the --out directory of `vbd satellite extract`")
        try:
            document = json.loads(read_file_bytes(directory / METADATA_FILE))
            check_format_version(directory, "dataset", document["format_version"], FORMAT_VERSION)
        except (ValueError, KeyError, TypeError) as error:
            raise InvalidFileError(directory / METADATA_FILE, "does not describe a vbd dataset") from error
        metadata = DatasetMetadata.parse_document(directory / METADATA_FILE, document)
        index_bytes = read_file_bytes(directory / INDEX_FILE)
        if sha256(index_bytes).hexdigest() != document.get("index_sha256"):
            raise InvalidFileError(directory, "is unfinished or damaged; run the extraction again")
        catches, series = _decode_index(directory / INDEX_FILE, index_bytes)
        return cls(directory, metadata, catches, series)

    def serialize_files(self) -> dict[str, bytes]:
        """Return the contents of the index and the metadata by file name, in the order in which to write them."""
        index_bytes = _encode_index(self.catches, self.series)
        document = {"format_version": FORMAT_VERSION, **self.metadata.model_dump()}
        document["index_sha256"] = sha256(index_bytes).hexdigest()
        return {INDEX_FILE: index_bytes, METADATA_FILE: json.dumps(document, indent=2, ensure_ascii=False).encode()}

    @property
    def fingerprint(self) -> str:
        """A hash of the labels and the pixels, which it covers because a patch key hashes the patch's inputs.

        Without imagery, the positions and dates replace the pixels.
        """
        catches = self.catches
        if not self.metadata.patch_spec.has_imagery:
            return compute_cache_key(catches.is_present, catches.lon, catches.lat, catches.day_ordinal)
        patch_keys = "".join(self.series.patch_key.ravel())
        return sha256(catches.is_present.tobytes() + patch_keys.encode()).hexdigest()[:32]

    def get_patch_store(self, requested_spec: PatchSpec) -> PatchStore:
        """Return a reader of patches.

        Raises `InputError` if `requested_spec` cannot be derived from the stored ones.
        """
        stored_spec = self.metadata.patch_spec
        if not stored_spec.has_imagery:
            raise InputError("the dataset has no imagery, which the model needs; extract it with --scenes")
        if missing_bands := [band for band in requested_spec.bands if band not in stored_spec.bands]:
            raise InputError(f"the dataset has no band {', '.join(missing_bands)}, which the model needs")
        factor = max(requested_spec.pixel_m // stored_spec.pixel_m, 1)
        derived_spec = replace(stored_spec.downsample(factor), bands=requested_spec.bands)
        for name, value in requested_spec.to_dict().items():
            if derived_spec.to_dict()[name] != value:
                flag = name.replace("_", "-")
                raise InputError(
                    f"the dataset has {flag} {stored_spec.to_dict()[name]}, but the model needs {value}; "
                    "extract it with the model's settings"
                )
        return PatchStore(self.directory, stored_spec, requested_spec)


def _encode_index(catches: Catches, series: ViewSeries) -> bytes:
    columns = {
        "row": catches.row_number.tolist(),
        "site": catches.site.tolist(),
        "region": catches.region.tolist(),
        "lon": catches.lon.tolist(),
        "lat": catches.lat.tolist(),
        "day": catches.day_ordinal.tolist(),
        "present": catches.is_present.tolist(),
        "patch": series.patch_key.tolist(),
        "seen": series.valid_fraction.tolist(),
        "reflectance": series.mean_reflectance.tolist(),
    }
    if catches.count is not None:
        columns["count"] = catches.count.tolist()
    for prefix, texts in ((_ROLE_PREFIX, catches.attributes.by_role), (_COLUMN_PREFIX, catches.attributes.by_name)):
        columns |= {prefix + name: column.tolist() for name, column in texts.items()}
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer)
    return buffer.getvalue()


def _decode_index(path: UPath, content: bytes) -> tuple[Catches, ViewSeries]:
    table = pq.ParquetFile(pa.BufferReader(content)).read()
    text_names = [name for name in table.column_names if name.startswith((_ROLE_PREFIX, _COLUMN_PREFIX))]
    check_keys(path, table.column_names, _INDEX_COLUMNS, optional=["count", *text_names])
    texts = {name: table[name].to_numpy() for name in text_names}
    columns = {name: np.array(table[name].to_pylist()) for name in _INDEX_COLUMNS}
    catches = Catches(
        row_number=columns["row"],
        site=columns["site"],
        region=columns["region"],
        lon=columns["lon"],
        lat=columns["lat"],
        day_ordinal=columns["day"],
        is_present=columns["present"],
        count=table["count"].to_numpy() if "count" in table.column_names else None,
        attributes=Attributes(select_by_prefix(_ROLE_PREFIX, texts), select_by_prefix(_COLUMN_PREFIX, texts)),
    )
    return catches, ViewSeries(
        patch_key=columns["patch"], valid_fraction=columns["seen"], mean_reflectance=columns["reflectance"]
    )


def format_catches_csv(catches: Catches, empty_slot_reasons: StrArray | None) -> bytes:
    """Return a CSV table with a row per catch and, given imagery, the status of each slot. `slot_5` is the newest."""
    rows = [
        {"row": number, **catch, "used": "yes"}
        for number, catch in zip(catches.row_number.tolist(), catches.to_rows(), strict=True)
    ]
    if empty_slot_reasons is not None:
        for row, reasons in zip(rows, empty_slot_reasons.tolist(), strict=True):
            row["used"] = "no" if all(reasons) else "yes"
            row |= {f"slot_{number}": reason or "seen" for number, reason in enumerate(reasons, 1)}
    if catches.count is not None:
        for row, count in zip(rows, catches.count.tolist(), strict=True):
            row["count"] = format_number(count)
    return to_csv(list(rows[0]), rows)


def format_number(value: float) -> float | int | str:
    """Return `value` as a CSV cell: blank for NaN, an integer if it is whole, and otherwise rounded to 6 decimals."""
    if math.isnan(value):
        return ""
    return int(value) if value.is_integer() else round(value, 6)
