"""`vbd drone finetune`, and the starter model."""

import json
import shutil

import pandas as pd
import pytest

from vbd import workflows
from vbd.drone.detection.model_card import DroneCard
from vbd.errors import InputError
from vbd.ml.model_card import STARTER_DIRECTORY, read_weights
from vbd.runtime.mlflow_registry import fetch_model


def test_starter_is_small_calibrated_and_credits_its_data():
    card = DroneCard.read(STARTER_DIRECTORY)
    assert len(read_weights(STARTER_DIRECTORY)) < 20e6
    assert card.classes == list(card.score_calibration) == list(card.thresholds["frame"]) == ["pool", "watertank"]
    assert "Cunha" in card.credits[0]


@pytest.mark.slow
def test_scan_without_model_finds_no_site_in_real_photos_of_a_beach(real_data, tmp_directory):
    summary = workflows.drone_scan(workflows.ScanSettings(inputs=real_data / "photos", out=tmp_directory))
    assert summary.model == "starter"
    assert summary.metrics["site"] == {"pool": {"count": 0}, "watertank": {"count": 0}}
    assert any("never seen tires" in note for note in summary.notes)


@pytest.mark.slow
def test_finetuning_learns_verdicts_and_keeps_the_other_class(demo, flight_video, tmp_directory):
    scan_directory = tmp_directory / "scan"
    shutil.copytree(demo.scan.out, scan_directory)
    settings = workflows.FinetuneSettings(
        scans=scan_directory, out=tmp_directory / "model", name="finetuned", steps=40, learning_rate=5e-4
    )
    with pytest.raises(InputError, match="0 confirmed and 0 rejected"):
        workflows.drone_finetune(settings)

    # This reviewer accepts the open tanks and the tires, and rejects the covered tanks.
    sites = pd.read_csv(scan_directory / "sites.csv")
    is_covered = (sites.label == "watertank") & (sites.open < 0.5)
    verdicts = sites[["id", "label", "lon", "lat"]].assign(
        verdict=is_covered.map({True: "rejected", False: "confirmed"})
    )
    verdicts.to_csv(tmp_directory / "review.csv", index=False)
    workflows.drone_review(workflows.ReviewSettings(scan=scan_directory, files=tmp_directory / "review.csv"))
    index_path = scan_directory / "detections/index.json"
    index_text = index_path.read_text()
    (source_hash,) = json.loads(index_text)["source_hashes"].values()
    index_path.write_text(index_text.replace(source_hash, "that of an earlier file"))
    with pytest.raises(InputError, match="modified or replaced after its scan"):
        workflows.drone_finetune(settings)
    index_path.write_text(index_text)
    summary = workflows.drone_finetune(settings)
    held_out = summary.metrics["held_out"]
    assert summary.model == "models:/finetuned/1"
    assert held_out["new"]["ap"] > held_out["old"]["ap"]

    scan_settings = workflows.ScanSettings(inputs=flight_video, model=summary.out, out=tmp_directory / "new")
    counts = workflows.drone_scan(scan_settings).metrics["site"]
    assert counts["tire"]["count"] == pytest.approx((sites.label == "tire").sum(), abs=1)
    assert counts["watertank"]["count"] < (sites.label == "watertank").sum() - is_covered.sum() / 2


def test_model_directory_named_starter_is_ambiguous(tmp_directory, monkeypatch):
    shutil.copytree(STARTER_DIRECTORY, tmp_directory / "starter")
    monkeypatch.chdir(tmp_directory)
    with pytest.raises(InputError, match="names both"), fetch_model("starter"):
        pass
    with fetch_model("./starter") as (directory, _):
        assert directory == tmp_directory / "starter"
