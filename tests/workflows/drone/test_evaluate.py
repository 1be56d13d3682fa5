"""`vbd drone evaluate` on the demo's scan."""

import json
import shutil

import mlflow
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from upath import UPath

from vbd import workflows
from vbd.cli import main
from vbd.drone.annotations.cvat_export import build_video_xml
from vbd.drone.annotations.reader import read_annotations
from vbd.errors import InputError
from vbd.synthetic import drone_flight, drone_scene

SCENE = drone_scene.build_scene(seed=2, row_count=5)
TANKS = [scene_object for scene_object in SCENE.objects if scene_object.label == "watertank"]


def run_evaluation(demo, truth, output_directory, **settings):
    return workflows.drone_evaluate(
        workflows.DroneEvaluateSettings(scan=demo.scan.out, truth=truth, out=output_directory, **settings)
    )


def test_levels_count_each_site_and_object_once(demo):
    for name in ("tire", "watertank"):
        object_count = sum(scene_object.label == name for scene_object in SCENE.objects)
        mosaic, tube, site = (demo.evaluation.metrics[level][name] for level in ("mosaic", "tube", "site"))
        assert site["tp"] + site["fp"] == demo.scan.metrics["site"][name]["count"]
        assert site["tp"] + site["fn"] == mosaic["tp"] + mosaic["fn"] == object_count < tube["tp"] + tube["fn"]
        assert min(mosaic["f1"], tube["f1"], site["f1"]) > 0.7


def test_open_attribute_is_predicted_only_for_tanks(demo):
    sites = pd.read_csv(UPath(demo.scan.out) / "sites.csv")
    positions_m = np.array([1, 1j]) @ np.array(drone_flight.LOCAL_PROJECTION(sites.lon, sites.lat))
    open_probabilities = np.array([sites.open[abs(positions_m - tank.position_m).argmin()] for tank in TANKS])
    assert (open_probabilities > 0.5).tolist() == [tank.is_open for tank in TANKS]
    assert 0 < sum(open_probabilities > 0.5) < len(TANKS)
    assert sites.query("label == 'tire'").open.isna().all()
    assert sites.holds_water.isna().all()
    assert demo.evaluation.metrics["site"]["watertank"]["open_f1"] == 1


def test_error_galleries_are_written_but_not_logged_to_mlflow(demo, flight_video, tmp_directory, capsys):
    [labels] = read_annotations(flight_video.with_suffix(".xml"))
    tracks = {}
    for box in labels.boxes:
        tracks.setdefault(box.track_id, []).append(box)
    # One tank is relabeled as a tire: a false positive of one class, and a false negative of the other.
    tank_track_id = next(track_id for track_id, boxes in tracks.items() if boxes[0].label == "watertank")
    tracks[tank_track_id] = [box._replace(label="tire") for box in tracks[tank_track_id]]
    (tmp_directory / "survey.xml").write_bytes(
        build_video_xml("survey.mp4", drone_flight.SIZE_WH, len(labels.frame_indices), labels.classes, tracks.values())
    )
    with pytest.raises(SystemExit, match="0"):
        main(["drone", "evaluate", demo.scan.out, "--truth", str(tmp_directory), "--out", str(tmp_directory / "out")])
    assert "watertank, site" in capsys.readouterr().out
    errors = pd.read_csv(tmp_directory / "out/errors.csv")
    summary = json.loads((tmp_directory / "out/summary.json").read_text())
    assert len(errors) == sum(metrics["fp"] + metrics["fn"] for metrics in summary["metrics"]["site"].values())
    assert {("false alarm", "watertank"), ("miss", "tire")} <= set(zip(errors.error, errors.label, strict=True))
    for name in ("false_alarms.png", "misses.png"):
        red, _, blue = np.asarray(Image.open(str(tmp_directory / "out" / name)).convert("RGB"), int).T
        assert (blue > red + 80).sum() > 300
    assert not [file for file in mlflow.MlflowClient().list_artifacts(summary["mlflow_run_id"]) if "png" in file.path]


@pytest.mark.slow
def test_listed_mosaic_includes_unsampled_frames(demo, flight_video, tmp_directory):
    (tmp_directory / "mosaic.csv").write_text("video,frame\nsurvey,48\nsurvey,101\n")
    summary = run_evaluation(demo, flight_video.parent, tmp_directory / "out", mosaic=tmp_directory / "mosaic.csv")
    boxes = [box for box in read_annotations(flight_video.with_suffix(".xml"))[0].boxes if box.frame in (48, 101)]
    tp, fn = (sum(metrics[count] for metrics in summary.metrics["mosaic"].values()) for count in ("tp", "fn"))
    assert tp + fn == len(boxes)
    assert tp > sum(box.frame == 48 for box in boxes)
    assert pd.read_csv(tmp_directory / "out/mosaic.csv").frame.tolist() == [48, 101]


def test_point_ground_truth_gives_only_site_metrics(demo, tmp_directory):
    points = [
        {
            "type": "Point",
            "coordinates": drone_flight.LOCAL_PROJECTION(tank.position_m.real, tank.position_m.imag, inverse=True),
        }
        for tank in TANKS
    ]
    features = [{"geometry": point, "properties": {"label": "Water Tank"}} for point in points]
    (tmp_directory / "tanks.geojson").write_text(json.dumps({"features": features}))
    metrics = run_evaluation(demo, tmp_directory / "tanks.geojson", tmp_directory / "out").metrics
    assert list(metrics) == ["site"]
    assert list(metrics["site"]) == ["watertank"]
    assert metrics["site"]["watertank"]["f1"] == demo.evaluation.metrics["site"]["watertank"]["f1"]


def test_unrelated_labels_and_damaged_scan_are_rejected(demo, flight_video, tmp_directory):
    with pytest.raises(InputError, match="no labels of its name"):
        run_evaluation(demo, flight_video.with_name("east.xml"), tmp_directory / "out")
    shutil.copytree(demo.scan.out, tmp_directory / "scan")
    (tmp_directory / "scan/detections/0.npz").write_bytes(b"PK")
    with pytest.raises(InputError, match="whole detections"):
        workflows.drone_evaluate(
            workflows.DroneEvaluateSettings(scan=tmp_directory / "scan", truth=tmp_directory, out=tmp_directory / "out")
        )
    assert not (tmp_directory / "out").exists()
