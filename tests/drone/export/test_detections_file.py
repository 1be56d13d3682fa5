import json
from dataclasses import replace

import numpy as np
import pytest

from tests.helpers.flights import SIZE_WH, build_ground_truth, build_leg, simulate_survey
from vbd.drone.camera.distortion import Lens
from vbd.drone.evaluation.evaluator import Evaluator, FrameDetections, evaluate_video
from vbd.drone.export import detections_file
from vbd.errors import InvalidFileError

BOX_KEYS = "xyxy label score frame states"
MATCH_KEYS = {"found": BOX_KEYS, "truth": BOX_KEYS, "": "match found_in truth_in"}
FORMAT_1 = {
    "truth": {"boxes": BOX_KEYS, "": "track frames labelled"},
    "frame": MATCH_KEYS,
    "mosaic": MATCH_KEYS,
    "survey": {"boxes": BOX_KEYS, "looks": "frame sharpness turn shift phase_shift_px"},
    "survey/footage": {
        "video": "times_s keyframes key_stamps",
        "flight": "time_s lon lat height_above_takeoff_m yaw_deg pitch_deg focal_mm",
    },
}
"""The stored array keys. Changing one requires a new format version with a migration."""


def test_round_trip_preserves_format_and_metrics(tmp_directory):
    poses = build_leg(0, 100j, 0)
    objects = [(50j, 1), (9 + 60j, 3)]
    survey = simulate_survey(poses, objects[:1])
    lens = Lens(
        image_size_wh=SIZE_WH,
        camera_matrix=[[2560, 0, 1920], [0, 2560, 1080], [0, 0, 1]],
        distortion_coefficients=[0.01, 0, 0, 0, 0],
    )
    detections = FrameDetections(survey.sampled_frames.frame, survey.boxes)
    survey = replace(survey, footage=replace(survey.footage, lens=lens))
    record = evaluate_video(survey, build_ground_truth(poses, objects), detections, detections, (), 2.5)
    fold = detections_file.FoldEvaluation("fold 1", [record], [])
    final = detections_file.FoldEvaluation("final", [], [])
    detections_file.write_training_results(tmp_directory, detections_file.TrainingResults("m", {}, 2.5, [fold], final))
    (tmp_directory / "summary.json").write_text("{}")

    expected_keys = {
        f"arrays/{section}/{subsection}/{key}".replace("//", "/")
        for section, subsections in FORMAT_1.items()
        for subsection, keys in subsections.items()
        for key in keys.split()
    }
    assert set(np.load(str(tmp_directory / "detections/fold-1-0.npz")).files) == expected_keys | {"about"}
    [loaded_record] = detections_file.read_training_results(tmp_directory).folds[0].held_out_records
    expected_metrics, loaded_metrics = (
        Evaluator([evaluated], ["tank"], "parallax", 2.5).sweep_mu(0.5, [0.5]) for evaluated in (record, loaded_record)
    )
    assert expected_metrics == loaded_metrics
    assert loaded_metrics[0]["site"]["tank"]["recall"] == 0.5
    assert loaded_record.survey.footage.lens.distortion_coefficients == lens.distortion_coefficients

    (tmp_directory / "detections/index.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(InvalidFileError, match="upgrade vbd"):
        detections_file.read_training_results(tmp_directory)
