"""The drone formats in `tests/stored/` keep their keys, values, bytes and hashes.

A released version wrote each example, from generated data. The expected values are those that it computed.
"""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace
from zipfile import ZipFile

import numpy as np
import pytest
from upath import UPath

from tests.helpers.sites import merge_directory
from vbd.drone.camera.distortion import Lens
from vbd.drone.data.folds import Fold
from vbd.drone.detection.model_card import DroneCard
from vbd.drone.evaluation.evaluator import Evaluator
from vbd.drone.export.detections_file import (
    read_scan_detections,
    read_training_results,
    write_scan_detections,
    write_training_results,
)
from vbd.drone.export.evidence_file import read_evidence, write_evidence
from vbd.drone.fieldwork.site_record import SiteRecord
from vbd.drone.fieldwork.site_registry import SiteRegistry
from vbd.drone.fieldwork.site_table import read_site_table
from vbd.errors import InvalidFileError
from vbd.io.hashing import compute_cache_key, fingerprint_file
from vbd.io.npz import read_arrays, write_arrays
from vbd.ml.model_card import build_model_files
from vbd.workflows import inspect
from vbd.workflows.drone.training.plan import DroneTrainingPlan

EXAMPLES = UPath(Path(__file__).with_name("stored"))
RECORD_FILE = "training-variants/detections/fold-1-0.npz"
EVIDENCE_FILE = "scan/detections/evidence.npz"
READERS = {
    "drone-model/card.json": lambda root: DroneCard.read(root / "drone-model"),
    "lens.json": lambda root: Lens.from_file(root / "lens.json"),
    "scan-outcomes/site_ids.json": lambda root: SiteRegistry.read(root / "scan-outcomes"),
    "scan/detections/index.json": lambda root: read_scan_detections(root / "scan"),
    "training-variants/detections/index.json": lambda root: read_training_results(root / "training-variants"),
    RECORD_FILE: lambda root: read_training_results(root / "training-variants"),
    EVIDENCE_FILE: lambda root: read_evidence(root / "scan"),
}


@pytest.fixture
def examples(tmp_path) -> UPath:
    """A copy of the examples that a test may modify."""
    return UPath(shutil.copytree(str(EXAMPLES), tmp_path / "examples"))


def read_files(directory):
    """Return the bytes of each file. Some examples were compressed afterwards, so an archive gives its members."""
    contents = {}
    for path in directory.iterdir():
        if path.suffix == ".npz":
            with ZipFile(str(path)) as archive:
                contents[path.name] = [(name, archive.read(name)) for name in archive.namelist()]
        else:
            contents[path.name] = path.read_bytes()
    return contents


def rename_key(document, key_path, new_key):
    """Rename the key at the dot-separated `key_path` of decoded JSON, or remove it if `new_key` is None."""
    *parent_keys, key = key_path.split(".")
    for parent_key in parent_keys:
        document = document[int(parent_key) if isinstance(document, list) else parent_key]
    value = document.pop(key)
    if new_key is not None:
        document[new_key] = value


def test_scan_detections_are_rewritten_with_the_same_bytes(tmp_path):
    index, surveys = read_scan_detections(EXAMPLES / "scan")
    evidence, survey_map = read_evidence(EXAMPLES / "scan")
    write_scan_detections(UPath(tmp_path), index, surveys)
    write_evidence(UPath(tmp_path), evidence, survey_map)
    assert read_files(tmp_path / "detections") == read_files(EXAMPLES / "scan/detections")


def test_training_detections_are_rewritten_with_the_same_bytes(tmp_path):
    write_training_results(UPath(tmp_path), read_training_results(EXAMPLES / "training-variants"))
    assert read_files(tmp_path / "detections") == read_files(EXAMPLES / "training-variants/detections")


def test_card_is_rewritten_with_the_same_keys_and_values():
    card = DroneCard.read(EXAMPLES / "drone-model")
    actual = json.loads(build_model_files(card.model_dump(), b"")["card.json"])
    expected = json.loads((EXAMPLES / "drone-model/card.json").read_bytes())
    del actual["weights_sha256"], expected["weights_sha256"]
    assert list(actual.items()) == list(expected.items())


def test_training_records_give_the_same_counts():
    results = read_training_results(EXAMPLES / "training-variants")
    counts_by_source = {}
    for record in [*results.folds[0].held_out_records, *results.folds[0].test_records, *results.final.test_records]:
        [table] = Evaluator([record], ["tank"], "parallax", 2.5).sweep_mu(0.5, [0.5])
        counts_by_source[record.source] = {
            level: [metrics["tank"][name] for name in ("tp", "fp", "fn")] for level, metrics in table.items()
        }
    assert counts_by_source == {
        "/data/with-lens.mp4": {"frame": [3, 0, 4], "mosaic": [1, 0, 1], "tube": [1, 0, 1], "site": [1, 0, 1]},
        "/data/without-log.mp4": {"frame": [3, 0, 4], "mosaic": [1, 0, 1], "tube": [1, 0, 1]},
        "/data/images": {"frame": [1, 0, 1]},
    }


def test_evidence_has_the_same_values():
    evidence, survey_map = read_evidence(EXAMPLES / "scan")
    [layer] = survey_map.layers
    assert (layer.x, layer.y, layer.width, layer.height) == (-34.94, -75.75, 70.28, 131.12)
    assert len(evidence.low_confidence) == 30
    assert evidence.low_confidence.label[0] == "watertank"
    assert evidence.low_confidence.xyz[0] == pytest.approx([4004601.897, -4303381.025, -2466516.951], abs=1e-3)
    assert evidence.low_confidence.error_m[0] == pytest.approx(2.129876)


def test_lens_file_has_the_same_values():
    lens = Lens.from_file(EXAMPLES / "lens.json")
    assert lens.image_size_wh == (800, 450)
    assert lens.focal_px == 520.5259509432901
    assert lens.distortion_coefficients[0] == -0.2215638757750969
    assert list(inspect(str(EXAMPLES / "lens.json"))) == ["kind", "image_size", "camera_matrix", "dist"]


def test_lens_file_may_have_further_keys(examples):
    document = json.loads((examples / "lens.json").read_bytes())
    (examples / "lens.json").write_text(json.dumps(document | {"new_camera_matrix": []}))
    assert Lens.from_file(examples / "lens.json") == Lens.from_file(EXAMPLES / "lens.json")


def test_site_ids_keep_their_outcomes():
    registry = merge_directory(EXAMPLES / "scan-outcomes").registry
    assert registry.max_id == 5
    assert [(site.id, site.is_listed, site.outcome) for site in registry.sites] == [
        (1, True, "removed"),
        (2, True, ""),
        (3, True, "tampa não fecha"),
        (4, True, ""),
        (5, False, "treated"),
    ]


def test_site_ids_are_rewritten_with_literal_keys(examples):
    directory = examples / "scan-outcomes"
    records, registry = merge_directory(directory).registry.register_records(
        read_site_table(directory / "sites.geojson")
    )
    assert [record.visit.outcome for record in records] == ["removed", "", "tampa não fecha", ""]

    serialized = registry.model_dump_json()
    document = json.loads(serialized)
    assert list(document) == ["format_version", "highest", "sites"]
    assert list(document["sites"][0]) == [
        "id", "label", "lon", "lat", "view", "listed", "outcome", "inherited_outcome", "superseded_outcomes",
        "observations", "source", "time", "x", "y", "origin", "score", "error_m", "frame", "box", "gsd_m", "tubes",
        "detections", "open", "holds_water", "surveyed_at", "verdict", "inherited_verdict", "visit_date", "note",
        "past_visits", "change", "id_after", "earlier_outcome", "had_earlier_larvae", "team",
    ]  # fmt: skip
    assert list(document["sites"][0]["observations"][0]) == ["input", "view", "lon", "lat"]

    (directory / "site_ids.json").write_bytes(serialized.encode())
    assert merge_directory(directory).registry == registry


def test_view_hash_is_unchanged():
    record = SiteRecord(predicted_label="tire", source="data/survey.mp4", frame=12, center_x_px=100, center_y_px=50)
    _, registry = SiteRegistry().register_records([record])
    assert registry.sites[0].view_hash == "4d656526e4354091"


def test_file_and_lens_hashes_are_unchanged():
    """`weights_key` and MLflow's input digests hash a file's bytes. The digest of photos includes the lens."""
    assert compute_cache_key((EXAMPLES / "lens.json").read_bytes()) == "cb5070cb22535d2a303ff6ab5f067119"
    assert fingerprint_file(EXAMPLES / "lens.json") == "cb5070cb22535d2a303ff6ab5f067119"
    assert compute_cache_key(Lens.from_file(EXAMPLES / "lens.json").model_dump()) == "f208ce1401315253e9c0bcb6c163214d"


def test_training_tags_are_unchanged():
    plan = DroneTrainingPlan.__new__(DroneTrainingPlan)
    plan.training_data = SimpleNamespace(digests={"a": "1", "b": "2", "c": "3"})
    plan.folds = [Fold.from_videos("ba"), Fold.from_videos("c")]
    assert plan.compute_tags() == {
        "data": "70878a537a096eab11994f3b12759c12",
        "folds": "4ae16e628e7a9ea39813fd7e48b28829",
    }


def test_inspect_describes_a_flight_log_with_literal_keys(tmp_path):
    log_path = tmp_path / "flight.srt"
    log_path.write_text(
        "1\n00:00:00,000 --> 00:00:01,000\n[latitude: -22.9] [longitude: -47.06] [rel_alt: 40.0 abs_alt: 640.0]\n"
    )
    assert inspect(str(log_path))["first"] == {
        "time_s": 0.0,
        "lon": -47.06,
        "lat": -22.9,
        "height_above_takeoff_m": 40.0,
        "yaw_deg": None,
        "pitch_deg": None,
        "focal_mm": None,
    }


@pytest.mark.parametrize(
    ("file", "key_path", "new_key", "expected"),
    [
        ("drone-model/card.json", "thresholds", "other", "unknown key 'other'"),
        ("drone-model/card.json", "joint_score", None, "missing key 'joint_score'"),
        ("drone-model/card.json", "scale.kind", "other", "missing key 'scale.kind'; unknown key 'scale.other'"),
        ("drone-model/card.json", "thresholds.tube.tire.mu", "other", "unknown key 'thresholds.tube.tire.other'"),
        ("lens.json", "dist", None, "missing key 'dist'"),
        ("scan-outcomes/site_ids.json", "highest", None, "missing key 'highest'"),
        ("scan-outcomes/site_ids.json", "sites", "other", "missing key 'sites'; unknown key 'other'"),
        ("scan-outcomes/site_ids.json", "sites.0.outcome", None, "missing key 'sites.0.outcome'"),
        ("scan-outcomes/site_ids.json", "sites.4.listed", "other", "unknown key 'sites.4.other'"),
        ("scan/detections/index.json", "format_version", None, "missing key 'format_version'"),
        ("scan/detections/index.json", "card.states", "other", "unknown key 'card.other'"),
        ("training-variants/detections/index.json", "exams", None, "missing key 'exams'"),
    ],
)
def test_json_file_with_invalid_key_is_rejected(examples, file, key_path, new_key, expected):
    document = json.loads((examples / file).read_bytes())
    rename_key(document, key_path, new_key)
    (examples / file).write_text(json.dumps(document))
    with pytest.raises(InvalidFileError, match=expected) as raised:
        READERS[file](examples)
    assert raised.value.skipped.input == str(examples / file)


@pytest.mark.parametrize(
    ("file", "key", "expected"),
    [
        (RECORD_FILE, "arrays/survey/looks/turn", "missing array 'survey/looks/turn'"),
        (RECORD_FILE, "about", "missing key 'about'"),
        (RECORD_FILE, "arrays/truth/other", "unknown key 'truth/other'"),
        (EVIDENCE_FILE, "faint/xyz", "missing key 'faint/xyz'"),
        (EVIDENCE_FILE, "other", "unknown key 'other'"),
    ],
)
def test_array_file_with_invalid_key_is_rejected(examples, file, key, expected):
    arrays = read_arrays(examples / file)
    if key in arrays:
        del arrays[key]
    else:
        arrays[key] = np.zeros(1)
    write_arrays(examples / file, arrays)
    with pytest.raises(InvalidFileError, match=expected) as raised:
        READERS[file](examples)
    assert raised.value.skipped.input == str(examples / file)


def test_array_file_with_missing_metadata_key_is_rejected(examples):
    arrays = read_arrays(examples / RECORD_FILE)
    metadata = json.loads(str(arrays["about"]))
    rename_key(metadata, "survey.footage.video.cut_short", None)
    write_arrays(examples / RECORD_FILE, arrays | {"about": np.array(json.dumps(metadata))})
    with pytest.raises(InvalidFileError, match=r"fold-1-0\.npz: .*missing key 'survey/footage/video/cut_short'"):
        READERS[RECORD_FILE](examples)


@pytest.mark.parametrize("file", [file for file in READERS if file != "lens.json" and file != RECORD_FILE])
def test_format_version_is_checked_before_keys(examples, file):
    if file == EVIDENCE_FILE:
        write_arrays(examples / file, {"format_version": np.array(99), "other": np.zeros(1)})
    else:
        (examples / file).write_text(json.dumps({"format_version": 99, "other": 0}))
    with pytest.raises(InvalidFileError, match=r"format 99.*upgrade vbd"):
        READERS[file](examples)
