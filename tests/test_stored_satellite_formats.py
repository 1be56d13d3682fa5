"""The keys and hashes of the stored satellite formats, which must not depend on Python identifiers."""

import io
import json
import shutil
from dataclasses import asdict, dataclass, field, replace
from datetime import date
from hashlib import sha256
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import shapely
from pydantic import Field
from upath import UPath

from vbd.errors import InputError, InvalidFileError
from vbd.io.npz import read_arrays, write_arrays
from vbd.io.schema import StoredModel
from vbd.ml.model_card import build_model_files
from vbd.ml.optimization import LearningRateSchedule
from vbd.satellite.data.batch_sampler import BatchSamplerConfig
from vbd.satellite.data.dataset import Dataset
from vbd.satellite.data.views import View
from vbd.satellite.inspection import describe_dataset
from vbd.satellite.mapping.block_plan import BlockPlan
from vbd.satellite.mapping.feature_store import FeatureStore, read_features, write_features
from vbd.satellite.mapping.map_directory import MapDirectory
from vbd.satellite.mapping.risk_map import PublicationMetadata
from vbd.satellite.mapping.tiling import Block
from vbd.satellite.modeling.catch_filter import CatchFilter
from vbd.satellite.modeling.model_card import SatelliteCard
from vbd.satellite.modeling.train_step import ClassifierTrainingConfig
from vbd.satellite.modeling.trained_model import TrainedModel
from vbd.satellite.scenes.product import Asset, Product
from vbd.satellite.utm_grid import UtmGrid

STORED_DIRECTORY = UPath(Path(__file__).with_name("stored"))


@pytest.fixture
def model(stored_models) -> TrainedModel:
    return TrainedModel.from_directory(UPath(stored_models / "satellite-model"), "models:/risk/1")


@pytest.fixture
def dataset_directory(tmp_path) -> UPath:
    return UPath(shutil.copytree(STORED_DIRECTORY / "dataset", tmp_path / "dataset"))


def read_json(path):
    return json.loads(path.read_bytes())


def set_json_key(path, dotted_key, value):
    """Set a nested key of a JSON file, or delete it if `value` is None."""
    document = read_json(path)
    *parent_keys, key = dotted_key.split(".")
    parent = document
    for parent_key in parent_keys:
        parent = parent[parent_key]
    if value is None:
        del parent[key]
    else:
        parent[key] = value
    path.write_text(json.dumps(document))


def list_leaf_values(value):
    if isinstance(value, dict):
        return [leaf for child in value.values() for leaf in list_leaf_values(child)]
    return [value]


def build_view(model: TrainedModel, offset_source) -> View:
    assets = {"B04": Asset("B04.tif"), "B02": Asset("rgb.tif", (3,))}
    product = Product(
        "S2A_33TWH_20240622", date(2024, 6, 22), "L2A", "v1", (5.1, ""), shapely.Point(12, 43), assets, -1000,
        offset_source,
    )  # fmt: skip
    return View(UtmGrid(33, 80, 3200, -59600, 120, 128), (product,), model.card.config.patch_spec)


@pytest.mark.parametrize(
    ("offset_source", "expected_key"),
    [
        ("certain", "5d8fdbdb16109ceb582797edb4ffc155"),
        ("told", "83ae051cb125e3e34f5ebebae29f7e8a"),
        ("provider", "17b53266fb01bc1782be1af2fb16d6cc"),
        ("doubtful", "27cfd8f92af66316b989612ce0cc518d"),
    ],
)
def test_view_key_is_stable(model: TrainedModel, offset_source, expected_key):
    assert build_view(model, offset_source).key == expected_key


def test_dataset_fingerprint_is_stable():
    assert Dataset.from_directory(STORED_DIRECTORY / "dataset").fingerprint == "7891795bea00ee88ef15c9c360b14b11"


def test_model_key_is_stable(model: TrainedModel):
    """A map reports `change` only against a previous map with the same key."""
    assert model.key == "17ea472048925b3912d0cf9f9aa25913"


def test_feature_file_name_is_stable(model: TrainedModel):
    block = Block(UtmGrid(33, 640, 407, -7443, 1, 2), np.array([[True], [False]]))
    plan = BlockPlan(block, [], [build_view(model, "certain")], np.zeros(0, int), np.zeros(0, int))
    store = FeatureStore.from_model(STORED_DIRECTORY / "map", model.card, model.weights, "auto")
    assert [path.name for path in store.list_files(plan)] == ["bb1a4f6035daec7d78493f8a3d2f2313.npz"]


def test_training_cache_key_includes_every_field(model: TrainedModel):
    config = ClassifierTrainingConfig(
        model.card.config, BatchSamplerConfig(16, 2, 3, 4, 5), LearningRateSchedule("sgd", 0.01, 100), 0.2, 1.5, "auto"
    )
    assert list_leaf_values(config.to_dict()) == list_leaf_values(asdict(config))


def test_aliases_are_the_only_stored_keys():
    @dataclass(frozen=True)
    class Circle:
        center: float = field(metadata={"alias": "centre"})

    class Document(StoredModel):
        circle: Circle = Field(alias="shape")

    path = UPath("document.json")
    document = Document(circle=Circle(center=1.0))
    assert document.model_dump() == {"shape": {"centre": 1.0}}
    assert Document.parse_document(path, {"shape": {"centre": 1.0}}) == document
    with pytest.raises(InvalidFileError, match=r"missing key 'shape\.centre'; unknown key 'shape\.center'"):
        Document.parse_document(path, {"shape": {"center": 1.0}})


def test_rewritten_card_only_adds_the_optional_keys(model: TrainedModel):
    expected = read_json(STORED_DIRECTORY / "satellite-model/card.json") | {"intervals": {}, "has_skill": True}
    expected["trained_on"]["catch_filter"] = None
    assert json.loads(build_model_files(model.card.model_dump(mode="json"), model.weights)["card.json"]) == expected


def test_catch_filter_keys_are_stable():
    document = {"bit_count": 7, "hashes_by_date": {"2024-06-22": [5]}}
    assert CatchFilter.parse_document(UPath("card.json"), document).model_dump(mode="json") == document


@pytest.mark.parametrize(
    ("key", "value", "expected_message"),
    [
        ("familiar", None, "missing key 'familiar'"),
        ("design.sampling.cell_px", None, "missing key 'design.sampling.cell_px'"),
        ("extra", 1, "unknown key 'extra'"),
        ("calibration.extra", 1, "unknown key 'calibration.extra'"),
        ("design.sampling.extra", 1, "unknown key 'design.sampling.extra'"),
        ("trained_on.extra", 1, "unknown key 'trained_on.extra'"),
        ("design.head", "median", "invalid value for key 'design.head'"),
    ],
)
def test_invalid_card_is_rejected_by_key(tmp_path, key, value, expected_message):
    shutil.copy(STORED_DIRECTORY / "satellite-model/card.json", tmp_path)
    set_json_key(tmp_path / "card.json", key, value)
    with pytest.raises(InvalidFileError, match=rf"card\.json: .*{expected_message}"):
        SatelliteCard.read(UPath(tmp_path))


def test_drone_card_is_rejected_by_task():
    with pytest.raises(InvalidFileError, match="is not a satellite model"):
        SatelliteCard.read(STORED_DIRECTORY / "drone-model")


@pytest.mark.parametrize(
    ("file_name", "read_directory"),
    [("satellite-model/card.json", SatelliteCard.read), ("dataset/dataset.json", Dataset.from_directory)],
)
def test_format_version_is_checked_before_keys(tmp_path, file_name, read_directory):
    path = UPath(shutil.copy(STORED_DIRECTORY / file_name, tmp_path))
    path.write_text(json.dumps(read_json(path) | {"format_version": 99, "extra": 1}))
    with pytest.raises(InvalidFileError, match="format 99"):
        read_directory(path.parent)


def test_rewritten_dataset_is_unchanged(dataset_directory):
    files = Dataset.from_directory(dataset_directory).serialize_files()
    # The Parquet footer holds the PyArrow version, so the checksum may differ.
    index_sha256 = sha256(files["index.parquet"]).hexdigest()
    expected = read_json(dataset_directory / "dataset.json") | {"index_sha256": index_sha256}
    assert files["dataset.json"].decode() == json.dumps(expected, indent=2)
    assert pq.read_table(io.BytesIO(files["index.parquet"])) == pq.read_table(str(dataset_directory / "index.parquet"))


@pytest.mark.parametrize(
    ("key", "value", "expected_message"),
    [("sampling", None, "missing key 'sampling'"), ("sampling.extra", 1, "unknown key 'sampling.extra'")],
)
def test_invalid_dataset_metadata_is_rejected_by_key(dataset_directory, key, value, expected_message):
    set_json_key(dataset_directory / "dataset.json", key, value)
    with pytest.raises(InvalidFileError, match=rf"dataset\.json: .*{expected_message}"):
        Dataset.from_directory(dataset_directory)


def test_renamed_index_column_is_rejected(dataset_directory):
    path = dataset_directory / "index.parquet"
    pq.write_table(pq.read_table(str(path)).rename_columns({"seen": "extra"}), str(path))
    set_json_key(dataset_directory / "dataset.json", "index_sha256", sha256(path.read_bytes()).hexdigest())
    with pytest.raises(InvalidFileError, match=r"index\.parquet: .*missing key 'seen'; unknown key 'extra'"):
        Dataset.from_directory(dataset_directory)


def test_dataset_mismatch_names_the_extract_option(model: TrainedModel):
    patch_spec = replace(model.card.config.patch_spec, pixel_m=20)
    with pytest.raises(InputError, match="has pixel-m 80, but the model needs 20"):
        Dataset.from_directory(STORED_DIRECTORY / "dataset").get_patch_store(patch_spec)


def test_inspect_reports_the_stored_dataset_keys():
    description = describe_dataset(STORED_DIRECTORY / "dataset")
    assert list(description) == [
        "kind", "recipe", "sampling", "species", "caveats",
        "catches", "sites", "positive", "first_date", "last_date", "bounds", "regions",
    ]  # fmt: skip
    assert description["sampling"] == read_json(STORED_DIRECTORY / "dataset/dataset.json")["sampling"]


def test_rewritten_features_are_unchanged(tmp_path):
    source = STORED_DIRECTORY / "map/features/block.npz"
    target = UPath(tmp_path / "block.npz")
    write_features(target, read_features(source))
    np.testing.assert_equal(list(read_arrays(target).items()), list(read_arrays(source).items()))


def test_renamed_feature_array_is_rejected(tmp_path):
    arrays = read_arrays(STORED_DIRECTORY / "map/features/block.npz")
    arrays["extra"] = arrays.pop("vector")
    write_arrays(UPath(tmp_path / "block.npz"), arrays)
    with pytest.raises(InvalidFileError, match=r"block\.npz: .*missing key 'vector'; unknown key 'extra'"):
        read_features(UPath(tmp_path / "block.npz"))


def test_map_basis_keys_are_stable():
    text = '{"area_key": "abc", "cell_count": 12, "readable": 0.5, "has_skill": true}'
    assert PublicationMetadata.from_json(text) == PublicationMetadata("abc", 12, 0.5, True)
    assert PublicationMetadata("abc", 12, 0.5, True).to_json() == text


def test_pending_scan_keys_are_stable(tmp_path, model: TrainedModel):
    directory = MapDirectory(UPath(tmp_path))
    directory.write_pending("abc", model, [date(2024, 7, 2)])
    path = tmp_path / "work/pending/scan.json"
    assert read_json(path) == {"asked": "abc", "model": "models:/risk/1", "dates": ["2024-07-02"]}
    assert directory.read_pending("abc") == (model, [date(2024, 7, 2)])
    set_json_key(path, "extra", 1)
    assert directory.read_pending("abc") is None


def test_map_without_a_basis_tag_is_comparable_with_the_next_map(model: TrainedModel):
    """The example was written for `satellite-model` before maps had the tag `basis`."""
    directory = MapDirectory(STORED_DIRECTORY / "published-map")
    latest_map = directory.read_latest_map()
    previous_map = directory.read_previous_map(date(2024, 7, 7))
    assert latest_map is not None
    assert previous_map is not None
    assert latest_map.day == date(2024, 7, 2)
    assert previous_map.model_key == model.key
    assert previous_map.grid == UtmGrid(33, 640, 407, -7443, 3, 1)
    assert previous_map.metadata is None
    np.testing.assert_array_equal(previous_map.probability, [[0.25, 0.5, np.nan]])
