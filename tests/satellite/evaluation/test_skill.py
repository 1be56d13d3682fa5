import json
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics
from upath import UPath

from vbd.ml.model_card import build_model_files
from vbd.satellite.evaluation.ranking import WithinFoldRanking
from vbd.satellite.evaluation.skill_estimation import estimate_skill
from vbd.satellite.modeling.model_card import SatelliteCard
from vbd.satellite.modeling.trained_model import TrainedModel

RELEASED_CARD = json.loads((Path(__file__).parents[2] / "stored/satellite-model/card.json").read_text())


def estimate_single_fold_skill(is_present, probability, site_index, seed=0):
    ranking = WithinFoldRanking(is_present, probability, np.ones(len(is_present), int))
    return estimate_skill(ranking, is_present, site_index, seed)


def test_ranking_metrics_are_weighted_means_of_the_two_class_folds():
    generator = np.random.default_rng(0)
    fold = np.repeat([1, 2, 3], [30, 70, 10])
    is_present = generator.random(110) < np.repeat([0.6, 0.2, 0], [30, 70, 10])
    probability = (generator.random(110) + 0.3 * is_present + fold).round(1)
    weights = generator.integers(0, 4, 110)
    masks = [fold == 1, fold == 2]
    ranking = WithinFoldRanking(is_present, probability, fold)

    roc_aucs = [
        metrics.roc_auc_score(is_present[mask], probability[mask], sample_weight=weights[mask]) for mask in masks
    ]
    pair_counts = [weights[mask & is_present].sum() * weights[mask & ~is_present].sum() for mask in masks]
    assert ranking.compute_roc_auc(weights) == pytest.approx(np.average(roc_aucs, weights=pair_counts))
    auprcs = [metrics.average_precision_score(is_present[mask], probability[mask]) for mask in masks]
    assert ranking.compute_precision_recall().area == pytest.approx(np.average(auprcs, weights=[30, 70]))


def test_interval_is_seeded_and_resamples_sites_not_catches():
    is_present = np.arange(60) % 2 == 0
    probability = np.random.default_rng(3).normal(0.3 * is_present)
    skill = estimate_single_fold_skill(is_present, probability, np.arange(60))
    # The standard error of a ROC AUC near 0.5 is sqrt((30 + 30 + 1) / (12 * 30 * 30)) = 0.075.
    assert skill.interval == pytest.approx((skill.roc_auc - 0.147, skill.roc_auc + 0.147), abs=0.02)
    repeated = estimate_single_fold_skill(is_present.repeat(20), probability.repeat(20), np.arange(60).repeat(20))
    assert repeated == skill
    assert estimate_single_fold_skill(is_present, probability, np.arange(60), seed=1).interval != skill.interval


@pytest.mark.parametrize(
    ("pair_count", "lower_bound", "expected"), [(1, 0.025, False), (5, 0.478, False), (6, 0.541, True)]
)
def test_perfect_ranking_needs_six_sites_of_each_class(pair_count, lower_bound, expected):
    site_index = np.arange(2 * pair_count).repeat(50)
    is_present = site_index < pair_count
    skill = estimate_single_fold_skill(is_present, is_present.astype(float), site_index)
    assert skill.roc_auc == 1
    assert skill.interval == pytest.approx((lower_bound, 1), abs=0.001)
    assert skill.is_above_chance is expected


def test_single_class_folds_give_no_skill():
    is_present = np.arange(40) < 20
    skill = estimate_skill(
        WithinFoldRanking(is_present, is_present * 1.0, is_present * 1), is_present, np.arange(40), 0
    )
    assert (skill.roc_auc, skill.interval, skill.is_above_chance) == (None, (0, 1), False)


@pytest.mark.parametrize(
    ("roc_auc", "interval", "expected", "description"),
    [
        (0.46, [0.38, 0.55], False, "held-out ROC AUC 0.46, 95% interval 0.38 to 0.55"),
        (0.7, [0.5, 0.9], False, "held-out ROC AUC 0.70, 95% interval 0.50 to 0.90"),
        (0.6, [0.51, 0.7], True, "held-out ROC AUC 0.60, 95% interval 0.51 to 0.70"),
        (0.51, None, True, "held-out ROC AUC 0.51, no interval recorded"),
        (0.46, None, False, "held-out ROC AUC 0.46, no interval recorded"),
        (None, [0, 1], False, "no held-out ROC AUC, as no fold has both positive and negative catches"),
    ],
)
def test_card_skill_uses_the_lower_bound_or_else_the_roc_auc(tmp_path, roc_auc, interval, expected, description):
    fields = RELEASED_CARD | {"held_out": {"roc_auc": roc_auc} if roc_auc else {}}
    if interval:
        fields["intervals"] = {"roc_auc": interval}
    card_json = build_model_files(SatelliteCard.model_validate(fields).model_dump(mode="json"), b"")["card.json"]
    assert json.loads(card_json)["has_skill"] is expected
    (tmp_path / "card.json").write_bytes(card_json)
    card = SatelliteCard.read(UPath(tmp_path))
    assert card.has_skill is expected
    assert card.describe_skill() == description


def test_released_card_keeps_its_model_key():
    model = TrainedModel(SatelliteCard.model_validate(RELEASED_CARD), b"weights", "")
    assert model.key == "bd1071858507e94e2d8549debcf7aaa8"
