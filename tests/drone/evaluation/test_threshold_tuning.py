import json

import numpy as np
import pytest

from vbd.drone.detection.model_card import DroneCard, Threshold
from vbd.drone.evaluation.metrics import compute_detection_metrics
from vbd.drone.evaluation.score_table import ScoreTable
from vbd.drone.evaluation.threshold_tuning import MU_GRID, TAU_GRID, GridSearchResults, TuningObjective


def build_grid(*folds):
    """Each fold is a function from τ and μ to (tp, fp, object count)."""

    def build_metrics(tp, fp, object_count):
        return {"tube": {"tank": {"ap50": 0} | compute_detection_metrics(tp, tp + fp, object_count)}}

    return GridSearchResults(
        TAU_GRID, MU_GRID, [[[build_metrics(*fold(tau, mu)) for fold in folds] for mu in MU_GRID] for tau in TAU_GRID]
    )


def build_peaked_fold(best_tau, best_mu):
    return lambda tau, mu: (100 - round(40 * (abs(tau - best_tau) + abs(mu - best_mu))), 0, 100)


def compute_trade_off_counts(tau, mu):
    return round(100 - 50 * tau**2), round(100 * (1 - tau) ** 2), 100


def test_grid_matches_paper():
    assert len(TAU_GRID) * len(MU_GRID) == 99
    assert (TAU_GRID[0], TAU_GRID[-1]) == (0.05, 0.99)
    assert (MU_GRID[0], MU_GRID[-1]) == (0.1, 0.9)


def test_fold_without_class_changes_neither_mean_nor_threshold():
    single_fold = build_grid(build_peaked_fold(0.3, 0.7))
    with_empty_fold = build_grid(build_peaked_fold(0.3, 0.7), lambda tau, _: (0, int(tau < 0.9), 0))
    assert with_empty_fold.select_threshold("tube", "tank", TuningObjective()) == Threshold(tau=0.3, mu=0.7)
    assert np.array_equal(
        single_fold.compute_mean("tube", "tank", "f1"), with_empty_fold.compute_mean("tube", "tank", "f1")
    )


def test_beta_and_min_recall_favor_recall():
    objectives = (
        TuningObjective(),
        TuningObjective(beta=2),
        TuningObjective(min_recall=0.9),
        TuningObjective(min_recall=1),
    )
    results = build_grid(compute_trade_off_counts)
    taus = [results.select_threshold("tube", "tank", objective).tau for objective in objectives]
    assert taus == [0.6, 0.3, 0.4, 0.1]


def test_tie_selects_center_of_plateau():
    plateau = build_grid(lambda tau, mu: (10 if 0.5 <= tau <= 0.9 and mu <= 0.5 else 9, 0, 10))
    assert plateau.select_threshold("tube", "tank", TuningObjective()) == Threshold(tau=0.7, mu=0.3)


def test_fold_is_scored_at_threshold_of_other_folds():
    score_table = ScoreTable()
    folds = build_grid(build_peaked_fold(0.2, 0.2), build_peaked_fold(0.7, 0.2), lambda *_: (0, 5, 0))
    score_table.add_held_out_folds(folds, TuningObjective(), ["a", "b", "c"], Threshold(tau=0.8, mu=0.6))
    fold_metrics = [score_table.get_model_metrics(name)["held_out"]["tube"]["tank"] for name in "ab"]
    assert [(metrics["tau"], metrics["tp"]) for metrics in fold_metrics] == [(0.7, 80), (0.2, 80)]
    metrics = score_table.summarize_metrics()
    assert metrics["held_out"]["mean"]["tube"]["tank"]["recall"] == pytest.approx(0.8)
    assert (metrics["tube"]["tank"]["tp"], metrics["tube"]["tank"]["fp"]) == (160, 5)


def test_version_1_card_loads_and_levels_fall_back_in_order(tmp_directory):
    version_1_card = {
        "format_version": 1, "task": "drone", "recipe": "compact", "architecture": "resnet18-fpn",
        "classes": ["a", "b", "c"],
        "scale": {"gsd_m": 0.09, "kind": None, "long_side_px": None}, "largest_object_px": 30, "joint_score": True,
        "tau": 0.75, "mu": 0.55, "started_from": "imagenet", "training_boxes": {"a": 1, "b": 1, "c": 1},
    }  # fmt: skip
    (tmp_directory / "card.json").write_text(json.dumps(version_1_card))
    card = DroneCard.read(tmp_directory)
    assert card.get_thresholds("site").tau.tolist() == [0.75] * 3
    assert card.labels_by_prefix == {"": [0, 1, 2]}
    tuned = {"tube": dict.fromkeys("ab", Threshold(tau=0.2, mu=0.1)), "site": {"a": Threshold(tau=0.3, mu=0.4)}}
    card = card.model_copy(update={"thresholds": tuned})
    thresholds = card.get_thresholds("site")
    overridden = card.get_thresholds("site", tau=0.9, mu=0)
    assert (thresholds.tau.tolist(), thresholds.mu.tolist()) == ([0.3, 0.2, 0.75], [0.4, 0.1, 0.55])
    assert (overridden.tau.tolist(), overridden.mu.tolist()) == ([0.9] * 3, [0] * 3)
