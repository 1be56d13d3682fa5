import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from vbd.drone.boxes import Boxes, compute_pairwise_iou
from vbd.drone.evaluation.match_result import MatchResult
from vbd.drone.evaluation.metrics import (
    TubeBoxes,
    compute_precision_envelope,
    compute_tube_iou,
    match_boxes,
    match_positions,
    match_tubes,
)
from vbd.ml.fold_statistics import compute_fold_statistics

A = (0, 0, 10, 10)
B = (20, 0, 30, 10)
ELSEWHERE = (50, 50, 60, 60)
XYWH = st.tuples(*[st.integers(1, 9)] * 4)
TUBES = st.lists(st.dictionaries(st.integers(0, 4), XYWH, min_size=1), min_size=1, max_size=3)


def xywh_to_xyxy(xywh):
    return np.array([(x, y, x + w, y + h) for x, y, w, h in xywh], float).reshape(-1, 4)


def build_tube_boxes(*tubes):
    """Each tube is its boxes by frame, as x, y, width and height."""
    rows = [(index, frame, box) for index, tube in enumerate(tubes) for frame, box in tube.items()]
    indices, frames, boxes = zip(*rows, strict=True)
    return TubeBoxes(xywh_to_xyxy(boxes), np.array(frames), np.array(indices))


def compute_stt_iou_matrix(predictions, ground_truth):
    rows, columns, iou = compute_tube_iou(build_tube_boxes(*predictions), build_tube_boxes(*ground_truth))
    matrix = np.zeros((len(predictions), len(ground_truth)))
    matrix[rows, columns] = iou
    return matrix


def build_coco_boxes(annotations):
    columns = [[annotation.get(key, 1) for annotation in annotations] for key in ("category_id", "score", "image_id")]
    return Boxes.from_xyxy(xywh_to_xyxy(annotation["bbox"] for annotation in annotations), *columns)


def compute_sampled_ap(predictions, ground_truth, min_iou, point_count):
    """Return the AP of other toolkits, which sample the same envelope at `point_count` recalls."""
    is_true_positive = (
        match_boxes(predictions, ground_truth, min_iou)[np.argsort(-predictions.score, kind="stable")] >= 0
    )
    ranks = np.searchsorted(np.cumsum(is_true_positive) / len(ground_truth), np.linspace(0, 1, point_count))
    return np.append(compute_precision_envelope(is_true_positive), 0)[ranks].mean()


def test_metrics_match_worked_example():
    # By rank: TP, duplicate, TP, FP. The envelope is 1 for the first of three objects and 2/3 for the second.
    predictions = Boxes.from_xyxy([A, A, B, ELSEWHERE], score=[0.9, 0.8, 0.7, 0.2])
    ground_truth = Boxes.from_xyxy([A, B, A], frame=[0, 0, 1])
    metrics = MatchResult.from_frame_boxes(predictions, ground_truth).compute_metrics(0, tau=0.5)
    expected = {"ap50": 5 / 9, "tp": 2, "fp": 1, "fn": 1, "precision": 2 / 3, "recall": 2 / 3, "f1": 2 / 3}
    assert metrics == pytest.approx(expected)


def test_empty_inputs_or_wrong_class_score_zero():
    box = Boxes.from_xyxy([A])
    for predictions, ground_truth in (
        (Boxes.from_xyxy(), box),
        (box, Boxes.from_xyxy()),
        (Boxes.from_xyxy(), Boxes.from_xyxy()),
        (box, Boxes.from_xyxy([A], 1)),
    ):
        metrics = MatchResult.from_frame_boxes(predictions, ground_truth).compute_metrics(0)
        assert (metrics["ap50"], metrics["f1"]) == (0, 0)


def test_attributes_are_scored_on_true_positives():
    predictions = Boxes.from_xyxy([A, B, ELSEWHERE], attributes=[(0.9, None), (0.8, None), (0.9, None)])
    ground_truth = Boxes.from_xyxy([A, B], attributes=[(True, True), (False, True)])
    metrics = MatchResult.from_frame_boxes(predictions, ground_truth).compute_metrics(0)
    assert metrics["open_f1"] == pytest.approx(2 / 3)
    assert "holds_water_f1" not in metrics


def test_fold_statistics_match_paper_table_iv():
    statistics = compute_fold_statistics([{"tp": tp} for tp in (53, 50, 51, 47, 47, 55, 49, 48)])
    assert (statistics["mean"]["tp"], round(statistics["std"]["tp"], 2)) == (50, 2.88)


@given(st.lists(XYWH, min_size=1, max_size=6))
def test_iou_is_symmetric_bounded_and_one_with_itself(xywh):
    iou = compute_pairwise_iou(xywh_to_xyxy(xywh), xywh_to_xyxy(xywh))
    assert np.allclose(iou, iou.T)
    assert np.allclose(iou.diagonal(), 1)
    assert 0 <= iou.min() <= iou.max() <= 1


@pytest.mark.parametrize(
    ("predictions", "expected"),
    [
        ({0: (0, 0, 10, 10), 1: (0, 0, 10, 10)}, 1),
        ({1: (0, 0, 10, 10), 2: (0, 0, 10, 10)}, 100 / 300),  # One frame of three is shared.
        ({0: (5, 0, 10, 10), 1: (0, 0, 10, 10)}, (50 + 100) / (150 + 100)),
        ({0: (0, 0, 20, 20), 1: (0, 0, 10, 10)}, 200 / 500),  # Not the mean of the frames' IoUs, which is 0.625.
        ({2: (0, 0, 10, 10)}, 0),
    ],
)
def test_stt_iou_matches_worked_examples(predictions, expected):
    assert compute_stt_iou_matrix([predictions], [{0: (0, 0, 10, 10), 1: (0, 0, 10, 10)}]).item() == pytest.approx(
        expected
    )


@given(TUBES, TUBES)
def test_stt_iou_equals_voxel_iou(predictions, ground_truth):
    def get_voxels(tube):
        return {(frame, x + i, y + j) for frame, (x, y, w, h) in tube.items() for i in range(w) for j in range(h)}

    expected = [[len(a & b) / len(a | b) for b in map(get_voxels, ground_truth)] for a in map(get_voxels, predictions)]
    assert compute_stt_iou_matrix(predictions, ground_truth) == pytest.approx(np.array(expected))
    assert compute_stt_iou_matrix(predictions, ground_truth) == pytest.approx(
        compute_stt_iou_matrix(ground_truth, predictions).T
    )


def test_tubes_match_by_decreasing_iou():
    match_indices = match_tubes(np.array([0, 1, 0, 2]), np.array([0, 0, 1, 2]), np.array([0.7, 0.9, 0.5, 0.49]), 3)
    assert match_indices.tolist() == [1, 0, -1]


def test_positions_match_one_to_one_within_three_meters():
    north = np.array([0, 1 / 110_574])
    rows, columns, errors_m = match_positions(np.outer([104, 1, 2], north), np.outer([100, 0], north))
    assert rows.tolist() == [1]
    assert columns.tolist() == [1]
    assert errors_m == pytest.approx([1], abs=1e-3)


def read_reference_boxes(directory):
    if directory.name == "toyexample":
        files = [next((directory / f"{kind}_coco_format").iterdir()) for kind in ("dets", "gts")]
        return [build_coco_boxes(json.loads(file.read_text())["annotations"]) for file in files]

    def read_boxes(kind):
        files = sorted((directory / kind).iterdir())
        rows = [
            (frame, *row.split()[1:])
            for frame, file in enumerate(files)
            for row in file.read_text().splitlines()
            if row
        ]
        table = np.array(rows, float)
        return Boxes.from_xyxy(
            xywh_to_xyxy(table[:, -4:]), score=table[:, 1] if kind == "dets" else 1, frame=table[:, 0]
        )

    return read_boxes("dets"), read_boxes("gts")


@pytest.mark.parametrize(
    ("name", "min_iou", "all_point_ap", "eleven_point_ap"),
    [
        ("toyexample", 0.5, 0.895833, 0.886364),
        ("toyexample", 0.75, 0.509722, 0.492424),
        ("tests/test_case_1", 0.3, 0.225397, 0.268398),
    ],
)
def test_ap_matches_reference_toolkit(real_data, name, min_iou, all_point_ap, eleven_point_ap):
    predictions, ground_truth = read_reference_boxes(real_data / "metrics" / name)
    matches = MatchResult.from_match_indices(predictions, ground_truth, match_boxes(predictions, ground_truth, min_iou))
    assert round(matches.compute_metrics(0)["ap50"], 6) == all_point_ap
    assert round(compute_sampled_ap(predictions, ground_truth, min_iou, 11), 6) == eleven_point_ap


def test_reference_toolkit_tubes_have_ap_of_one(real_data):
    predictions, ground_truth = (
        json.loads((real_data / f"metrics/tests/tube/example_{kind}.json").read_text()) for kind in ("preds", "anno")
    )
    predictions, ground_truth = (
        [{1000 * tube["video_id"] + box["frame"]: box["bbox"] for box in tube["track"]} for tube in tubes]
        for tubes in (predictions, ground_truth["annotations"])
    )
    match_indices = match_tubes(
        *compute_tube_iou(build_tube_boxes(*predictions), build_tube_boxes(*ground_truth)), len(predictions)
    )
    predicted_boxes = Boxes.from_xyxy([A] * len(predictions))
    ground_truth_boxes = Boxes.from_xyxy([A] * len(ground_truth))
    assert (
        MatchResult.from_match_indices(predicted_boxes, ground_truth_boxes, match_indices).compute_metrics(0)["ap50"]
        == 1
    )


def test_ap_matches_pycocotools_without_ambiguous_detections(real_data):
    """If a duplicate overlaps a second object, COCO matches it to that object, and the paper's toolkit does not."""
    directory = real_data / "metrics/tests/test_coco_eval"
    labels = COCO(str(directory / "gts/sampled_gts_bbox_area.json"))
    results_path = directory / "dets/sampled_bbox_results.json"
    results = json.loads(results_path.read_text())["annotations"]
    coco_eval = COCOeval(labels, labels.loadRes(results), "bbox")
    coco_eval.evaluate()
    coco_eval.accumulate()
    predictions = build_coco_boxes(results)
    ground_truth = build_coco_boxes(labels.dataset["annotations"])
    predictions = predictions[np.argsort(predictions.frame, kind="stable")]
    compared_count = 0
    for column, label in enumerate(coco_eval.params.catIds):
        class_predictions = predictions[predictions.label == label]
        class_targets = ground_truth[ground_truth.label == label]
        iou = compute_pairwise_iou(class_predictions.xyxy, class_targets.xyxy)
        is_candidate = (iou >= 0.5) & (class_predictions.frame[:, None] == class_targets.frame)
        if len(class_targets) and (is_candidate.sum(axis=1) < 2).all():
            compared_count += 1
            expected = coco_eval.eval["precision"][0, :, column, 0, -1].mean()
            assert compute_sampled_ap(class_predictions, class_targets, 0.5, 101) == pytest.approx(expected, abs=1e-9)
    assert compared_count > 50
