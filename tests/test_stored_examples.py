"""`tests/stored/` holds an example of each format, from generated data. Never change a file there: add another.

The models' weights repeat a short pattern, so that they are small when compressed.
"""

import json
import lzma
import shutil
from datetime import date
from pathlib import Path

import numpy as np
import pytest
import shapely

from vbd.drone.detection.model_card import DroneCard
from vbd.drone.export.detections_file import read_scan_detections
from vbd.drone.export.evidence_file import read_evidence
from vbd.drone.fieldwork.site_registry import SiteRegistry
from vbd.drone.geolocation.site_clustering import cluster_sites
from vbd.errors import InvalidFileError
from vbd.ml.model_card import read_weights
from vbd.satellite.data.dataset import Dataset
from vbd.satellite.mapping.feature_store import FeatureStore, read_features
from vbd.satellite.mapping.features import predict_risk_layers
from vbd.satellite.modeling.model_card import SatelliteCard, load_predictor


@pytest.fixture
def examples(tmp_directory):
    """A decompressed copy of the examples that a test may modify."""
    shutil.copytree(Path(__file__).with_name("stored"), tmp_directory, dirs_exist_ok=True)
    for compressed_path in tmp_directory.rglob("*.xz"):
        compressed_path.with_suffix("").write_bytes(lzma.decompress(compressed_path.read_bytes()))
    return tmp_directory


def test_drone_model_reproduces_detections(examples):
    directory = examples / "drone-model"
    card = DroneCard.read(directory)
    image = (np.arange(64 * 64 * 3).reshape(64, 64, 3) ** 2 % 251).astype(np.uint8)
    boxes = card.load_detector(read_weights(directory), precision="float32")(image)
    assert card.classes == ["tire", "watertank"]
    assert card.get_thresholds("site").tau.tolist() == [0.6, 0.5]
    assert [*boxes.xyxy[0], boxes.score[0]] == pytest.approx([16.1656, 47.2659, 37.4046, 59.3756, 0.6192], abs=1e-3)


def test_satellite_model_reproduces_dataset_and_feature_scores(examples):
    directory = examples / "satellite-model"
    card = SatelliteCard.read(directory)
    dataset = Dataset.from_directory(examples / "dataset")
    predictor = load_predictor(card.config, read_weights(directory), precision="float32")
    patch_store = dataset.get_patch_store(card.config.patch_spec)
    patches = ((key, patch_store(key)) for key in dataset.series.patch_key[0] if key)
    logits, view_counts = predictor.score_patches(dataset.series.patch_key, patches)
    (catch,) = dataset.catches.to_rows()
    assert list(catch.values()) == ["farm 1", "east", 43.04586, 12.05478, date(2024, 6, 22), 0]
    assert [*card.calibration(logits), *view_counts] == pytest.approx([0.6077, 1], abs=1e-3)
    features = read_features(FeatureStore.from_model(examples / "map", card, b"", "auto").directory / "block.npz")
    layers = predict_risk_layers(predictor, card, np.tile([-1, -1, -1, -1, 0], (3, 1)), {0: features}, date(2024, 7, 2))
    np.testing.assert_allclose(layers, [[0.6529, 0.6385, 0.5712], [1] * 3, [21] * 3, [0] * 3], atol=1e-3)


def test_scan_detections_reproduce_sites(examples):
    index, (survey,) = read_scan_detections(examples / "scan")
    thresholds = index.card.get_thresholds("site")
    sites = cluster_sites(survey.build_tubes(thresholds.tau, thresholds.mu, index.linker), index.gps_error_m)
    registered_sites = SiteRegistry.read(examples / "scan").sites
    assert len(sites) == 23
    actual_positions = [(site.lon, site.lat) for site in sites]
    expected_positions = [(site.lon, site.lat) for site in registered_sites]
    np.testing.assert_allclose(actual_positions, expected_positions, rtol=0, atol=1e-6)
    evidence, survey_map = read_evidence(examples / "scan")
    assert evidence.classes == ["tire", "watertank"]
    assert survey_map.layers
    assert all(shapely.contains_xy(evidence.coverage, site.lon, site.lat) for site in sites)


@pytest.mark.parametrize(
    ("file", "read_directory"),
    [
        ("drone-model/card.json", DroneCard.read),
        ("satellite-model/card.json", SatelliteCard.read),
        ("dataset/dataset.json", Dataset.from_directory),
        ("scan/detections/index.json", read_scan_detections),
        ("scan/site_ids.json", SiteRegistry.read),
        (
            "map/features/format.json",
            lambda path: FeatureStore.from_model(
                path, SatelliteCard.read(path.parent / "satellite-model"), b"", "auto"
            ),
        ),
    ],
)
def test_newer_format_version_is_rejected(examples, file, read_directory):
    (examples / file).write_text(json.dumps(json.loads((examples / file).read_bytes()) | {"format_version": 99}))
    with pytest.raises(InvalidFileError, match=r"format 99.*upgrade vbd"):
        read_directory(examples / file.partition("/")[0])
