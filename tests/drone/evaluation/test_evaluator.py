import json
from dataclasses import replace

import numpy as np
import pytest

from tests.helpers.flights import LOCAL_PROJECTION, build_ground_truth, build_leg, build_round_trip, simulate_survey
from vbd.drone.boxes import Boxes
from vbd.drone.data.splits import compute_footprint_overlaps, find_connected_components
from vbd.drone.detection.model_card import EVALUATION_LEVELS, Thresholds
from vbd.drone.evaluation.evaluator import EvaluationRecord, Evaluator, match_frame_detections, match_mosaic_detections
from vbd.drone.evaluation.frame_mosaic import FrameMosaic, read_mosaic_frames
from vbd.drone.evaluation.ground_truth import read_ground_truth_sites
from vbd.errors import InvalidFileError

OBJECTS = [(complex(x, y), (x + y) % 5) for x in (-14, 11, 37) for y in range(24, 136, 13)]
"""The middle column is visible in both passes of `build_round_trip`."""
OBJECTS_PER_COLUMN = len(OBJECTS) // 3
GROUND_TRUTH = build_ground_truth(build_round_trip(), OBJECTS)
THRESHOLDS = dict.fromkeys(EVALUATION_LEVELS, Thresholds(np.array([0.5]), np.array([0.5])))


def build_record(survey, ground_truth=GROUND_TRUTH):
    frames = np.intersect1d(survey.sampled_frames.frame, ground_truth.labeled_frames)
    mosaic = match_mosaic_detections(
        survey.boxes, ground_truth, survey, FrameMosaic.from_candidates(survey, frames), 2.5
    )
    return EvaluationRecord(
        "v", ground_truth, match_frame_detections(survey.boxes, ground_truth, frames), mosaic, survey
    )


def count_matches(*records, linker="parallax", reference_sites=None):
    """Return (tp, fp, fn) by level."""
    metrics_by_level = Evaluator(records, ["tank"], linker, 2.5, reference_sites).compute_metrics(THRESHOLDS)
    return {
        level: tuple(metrics["tank"][count] for count in ("tp", "fp", "fn"))
        for level, metrics in metrics_by_level.items()
    }


def test_each_level_counts_its_own_unit():
    missed_object = OBJECTS[OBJECTS_PER_COLUMN + 3]
    spurious_object = (11 + 30.5j, 1)
    objects = [*(scene_object for scene_object in OBJECTS if scene_object != missed_object), spurious_object]
    counts = count_matches(build_record(simulate_survey(build_round_trip(), objects)))
    assert counts["site"] == counts["mosaic"] == (len(OBJECTS) - 1, 1, 1)
    assert counts["tube"] == (len(OBJECTS) + OBJECTS_PER_COLUMN - 2, 2, 2)
    assert counts["frame"][0] > 3 * len(OBJECTS)
    assert min(counts["frame"][1:]) >= 7


def test_two_videos_of_same_area_share_sites():
    counts = count_matches(*(build_record(simulate_survey(build_round_trip(), OBJECTS, seed=seed)) for seed in (1, 2)))
    assert counts["site"] == (len(OBJECTS), 0, 0)
    assert counts["tube"] == (2 * (len(OBJECTS) + OBJECTS_PER_COLUMN), 0, 0)


def test_without_log_only_track_ids_merge_passes():
    survey = simulate_survey(build_round_trip(), OBJECTS)
    survey = replace(survey, footage=replace(survey.footage, telemetry=None))
    assert count_matches(build_record(survey))["mosaic"] == (len(OBJECTS), 0, 0)
    track_ids_by_pass = GROUND_TRUTH.track_ids + 100 * (GROUND_TRUTH.boxes.frame > 24)
    counts = count_matches(build_record(survey, replace(GROUND_TRUTH, track_ids=track_ids_by_pass)))
    assert "site" not in counts
    assert counts["mosaic"] == counts["tube"] == (len(OBJECTS) + OBJECTS_PER_COLUMN, 0, 0)


@pytest.mark.parametrize("linker", ["parallax", "paper"])
def test_projected_boxes_fill_missed_detections(linker):
    poses = build_leg(0, 100j, 0, frame_count=101)
    objects = [(50j, 0.8)]
    survey = simulate_survey(poses, objects)
    ground_truth = build_ground_truth(poses, objects)
    record = build_record(replace(survey, boxes=survey.boxes[4:-4:3]), ground_truth)
    evaluator = Evaluator([record], ["tank"], linker, 2.5)
    strict, lenient = (metrics_by_level["tube"]["tank"] for metrics_by_level in evaluator.sweep_mu(0.5, [0.5, 0.2]))
    assert (strict["tp"], lenient["tp"], lenient["ap50"]) == (0, 1, 1)


def test_object_reentering_frame_is_two_tubes_and_one_site():
    poses = [(0j, yaw) for yaw in np.linspace(0, 180, 37)]
    objects = [(24 + 0j, 0)]
    survey = simulate_survey(poses, objects).interpolate_frames(np.arange(37))
    counts = count_matches(build_record(survey, build_ground_truth(poses, objects)))
    assert counts["tube"] == (2, 0, 0)
    assert counts["site"] == (1, 0, 0)


def test_sparse_partial_labels_score_like_dense_labels():
    poses = build_leg(0, 160j, 0, frame_count=161)
    objects = OBJECTS[: 2 * OBJECTS_PER_COLUMN]
    ground_truth = build_ground_truth(poses, objects).select_frames(np.arange(0, 85, 6))
    counts = count_matches(build_record(simulate_survey(poses, objects), ground_truth))
    track_count = len(set(ground_truth.track_ids))
    assert track_count < len(objects)
    assert counts["tube"] == counts["site"] == (track_count, 0, 0)


def test_object_between_sampled_frames_is_false_negative():
    poses = build_leg(0, 120j, 0, frame_count=121)
    objects = [(5 + 30j, 0), (5 + 60j, 0)]
    survey = simulate_survey(poses, objects)
    frames = np.array([0, 55, 60, 65, 120])
    steps = np.append(np.add.reduceat(survey.sampled_frames.translation[:-1], frames[:-1]), np.nan)
    sparse_survey = replace(
        survey,
        sampled_frames=replace(survey.sampled_frames[frames], translation=steps),
        boxes=survey.boxes[np.isin(survey.boxes.frame, frames)],
    )
    counts = count_matches(build_record(sparse_survey, build_ground_truth(poses, objects)))
    assert counts["tube"] == counts["site"] == (1, 0, 1)


def test_empty_video_scores_without_nan():
    poses = build_round_trip()
    counts = count_matches(build_record(simulate_survey(poses, []), build_ground_truth(poses, [])))
    assert counts == dict.fromkeys(EVALUATION_LEVELS, (0, 0, 0))


def test_mosaic_covers_ground_with_few_frames_and_skips_hover():
    poses = [*build_leg(0, 80j, 0, frame_count=81), *[(80j, 0)] * 50, *build_leg(80j, 160j, 0, frame_count=81)]
    frames = FrameMosaic.from_candidates(simulate_survey(poses, []), np.arange(len(poses))).frames
    gaps_m = np.diff([poses[frame][0].imag for frame in frames])
    assert len(frames) <= 7
    assert 10 < gaps_m.min() <= gaps_m.max() < 40 * 2160 / 2560


def write_points(path, points):
    features = [
        {"geometry": {"type": "Point", "coordinates": coordinates}, "properties": properties}
        for coordinates, properties in points
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}), "utf-8-sig")
    return path


def test_reference_sites_count_only_within_coverage(tmp_directory):
    positions = [*(position for position, _ in OBJECTS), 11 + 30.5j, 500j]
    features = [
        (LOCAL_PROJECTION(position.real, position.imag, inverse=True), {"Label": "Tank"}) for position in positions
    ]
    path = write_points(tmp_directory / "true.geojson", [*features, (features[0][0], {"label": "pool"})])
    reference_sites = read_ground_truth_sites(path, ["tank"])
    record = build_record(simulate_survey(build_round_trip(), OBJECTS))
    assert count_matches(record, reference_sites=reference_sites)["site"] == (len(OBJECTS), 0, 1)


@pytest.mark.parametrize(
    ("coordinates", "properties", "message"),
    [
        ((3e5, 46e5), {"label": "tank"}, "WGS 84"),
        ((1, 2), {}, "without a `label`"),
        ((1, 2), {"label": "x"}, "no point"),
    ],
)
def test_invalid_reference_sites_are_rejected(tmp_directory, coordinates, properties, message):
    path = write_points(tmp_directory / "true.geojson", [(coordinates, properties)])
    with pytest.raises(InvalidFileError, match=message):
        read_ground_truth_sites(path, ["tank", "tire"])


def test_read_mosaic_frames_accepts_spreadsheet_export(tmp_directory):
    (tmp_directory / "m.csv").write_text(
        "My mosaic\nFrame;Vídeo\n24;São 1.MP4\n;\n0;C:\\flights\\são 1.avi\n7;v.2\n", "cp1252"
    )
    assert read_mosaic_frames(tmp_directory / "m.csv") == {"são 1": [0, 24], "v.2": [7]}
    (tmp_directory / "m.csv").write_text("video,frame\na,1\na,-2\n")
    with pytest.raises(InvalidFileError, match="row 3"):
        read_mosaic_frames(tmp_directory / "m.csv")


def test_overlapping_videos_are_grouped_by_flight_log():
    routes = [
        build_leg(0, 200j, 0),
        build_leg(59, 59 + 200j, 0),
        build_leg(-100 + 100j, 100j, 90),
        build_leg(900, 900 + 200j, 0),
        build_leg(0, 200j, 0),
    ]
    videos = [simulate_survey(poses, []).footage for poses in routes]
    videos[-1] = replace(videos[-1], telemetry=None)
    assert find_connected_components(compute_footprint_overlaps(videos)) == [[0, 2], [1], [3], [4]]


def test_frame_matches_exclude_unlabeled_class():
    detections = Boxes.from_xyxy([(0, 0, 9, 9)] * 2, [0, 1])
    matches = match_frame_detections(
        detections, replace(GROUND_TRUTH, labeled_class_mask=np.array([True, False])), np.array([0])
    )
    assert matches.predictions.label.tolist() == [0]
