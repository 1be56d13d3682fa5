import io
from dataclasses import replace
from datetime import date
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn import metrics

from tests.helpers.scenes import make_patch_spec
from vbd.errors import InputError
from vbd.ml.fold_statistics import compute_fold_statistics
from vbd.satellite.evaluation.baselines import predict_baselines
from vbd.satellite.evaluation.metrics import Predictions, cross_calibrate_logits
from vbd.satellite.evaluation.score_table import format_predictions_csv
from vbd.satellite.evaluation.spatial_blocks import assign_blocks, select_block_km
from vbd.satellite.evaluation.splits import Fold, FoldKind, assign_sites, measure_distances_km, split_into_folds
from vbd.satellite.modeling.platt_scaling import PlattScaling, find_best_f1_threshold
from vbd.satellite.traps.attributes import Attributes
from vbd.satellite.traps.catches import Catches
from vbd.satellite.utm_grid import build_bounds_footprint, locate_patches

PATCH_SPEC = make_patch_spec(window_px=224, cell_px=32)


def build_catches(seed, farm_count=80, visit_count=4):
    """Return catches on both sides of a UTM zone boundary. Each farm is always positive or always negative."""
    generator = np.random.default_rng(seed)
    lon, lat = generator.uniform([11.4, 42.8], [12.6, 43.4], (farm_count, 2)).repeat(visit_count, 0).T
    farm_index, visit_index = np.divmod(np.arange(farm_count * visit_count), visit_count)
    day_ordinal = date(2018, 6, 1).toordinal() + 200 * visit_index
    is_present = (generator.random(farm_count) < 0.3)[farm_index]
    catches = Catches(farm_index, farm_index.astype(str), (lon // 0.2).astype(str), lon, lat, day_ordinal, is_present)
    return replace(catches, attributes=Attributes({"fold": np.array(["10", "2", ""], object)[farm_index % 3]}))


def get_years(catches, indices):
    return {date.fromordinal(day).year for day in catches.day_ordinal[indices]}


@settings(max_examples=8)
@given(st.integers(0, 1000), st.sampled_from(["blocks", "site", "region"]))
def test_no_training_window_overlaps_a_held_out_one(seed, kind):
    catches = build_catches(seed)
    folds = split_into_folds(catches, PATCH_SPEC, kind, 5, 15, seed)
    assert len(folds) == 5
    assert sorted(np.concatenate([fold.held_out_indices for fold in folds])) == list(range(len(catches)))
    windows = [
        build_bounds_footprint(grid.crs, grid.pad(-PATCH_SPEC.halo_px - 1).bounds)
        for grid in locate_patches(catches.lon, catches.lat, PATCH_SPEC)
    ]
    for fold in folds:
        assert len(fold.training_indices) > len(catches) / 3
        assert not any(
            windows[training_index].intersects(windows[held_out_index])
            for training_index in fold.training_indices[::4]
            for held_out_index in fold.held_out_indices[::4]
        )


def test_paper_folds_have_every_region_and_leak_farms():
    catches = build_catches(0)
    roc_auc_by_kind = {}
    for kind in ("paper", "blocks"):
        folds = split_into_folds(catches, PATCH_SPEC, kind, 5, 15, 0)
        roc_auc_by_kind[kind] = predict_baselines(catches, folds, 0)["place_and_season"].compute_metrics()["roc_auc"]
        for fold in folds:
            prevalence = catches.is_present[fold.held_out_indices].mean()
            assert prevalence == pytest.approx(catches.is_present.mean(), abs=0.07)
    assert roc_auc_by_kind["paper"] > 0.7
    assert roc_auc_by_kind["blocks"] < 0.62
    for fold in split_into_folds(catches, PATCH_SPEC, "paper", 5, 15, 0):
        assert set(catches.region[fold.held_out_indices]) == set(catches.region)


def test_year_folds_hold_out_whole_years_and_train_only_on_earlier_ones():
    catches = build_catches(0)
    folds = split_into_folds(catches, PATCH_SPEC, "year", 5, 15, 0)
    assert [get_years(catches, fold.held_out_indices) for fold in folds] == [{2019}, {2020}]
    assert [get_years(catches, fold.training_indices) for fold in folds] == [{2018}, {2018, 2019}]
    assert [(len(fold.training_indices), len(fold.held_out_indices)) for fold in folds] == [(160, 80), (240, 80)]


def test_year_folds_are_the_last_years_that_have_both_classes_before_them():
    catches = build_catches(0, visit_count=8)
    folds = split_into_folds(catches, PATCH_SPEC, "year", 2, 15, 0)
    assert [get_years(catches, fold.held_out_indices) for fold in folds] == [{2021}, {2022}]

    catches = replace(catches, is_present=catches.is_present & (catches.day_ordinal >= date(2021, 1, 1).toordinal()))
    folds = split_into_folds(catches, PATCH_SPEC, "year", 5, 15, 0)
    assert [get_years(catches, fold.held_out_indices) for fold in folds] == [{2022}]
    with pytest.raises(InputError, match="both positive and negative catches before 2021"):
        split_into_folds(catches[catches.day_ordinal < date(2022, 1, 1).toordinal()], PATCH_SPEC, "year", 5, 15, 0)


def test_forward_folds_are_years_or_else_equal_shares_of_the_dates():
    catches = build_catches(0, visit_count=8)
    folds = split_into_folds(catches, PATCH_SPEC, "forward", 2, 15, 0)
    assert [get_years(catches, fold.held_out_indices) for fold in folds] == [{2021}, {2022}]
    catches = replace(catches, day_ordinal=date(2018, 6, 1).toordinal() + np.arange(640) % 8)
    folds = split_into_folds(catches, PATCH_SPEC, "forward", 3, 15, 0)
    assert [(len(fold.training_indices), len(fold.held_out_indices)) for fold in folds] == [
        (160, 160),
        (320, 160),
        (480, 160),
    ]
    for fold in folds:
        assert catches.day_ordinal[fold.training_indices].max() < catches.day_ordinal[fold.held_out_indices].min()


def test_column_folds_are_the_users_and_never_hold_out_a_blank():
    catches = build_catches(0)
    names = catches.attributes.by_role["fold"]
    folds = split_into_folds(catches, PATCH_SPEC, "column", 5, 15, 0)
    assert [set(names[fold.held_out_indices]) for fold in folds] == [{"2"}, {"10"}]
    assert folds[0].training_indices.tolist() == np.flatnonzero(names != "2").tolist()
    with pytest.raises(InputError, match="--column fold=NAME"):
        split_into_folds(replace(catches, attributes=Attributes()), PATCH_SPEC, "column", 5, 15, 0)


def test_first_year_has_no_prediction_and_no_year_is_calibrated_on_a_later_one():
    catches = build_catches(0)
    folds = split_into_folds(catches, PATCH_SPEC, "year", 5, 15, 0)
    logits = np.where(catches.is_present, 1.0, -1.0)
    logits[folds[0].training_indices] = np.nan
    predictions = cross_calibrate_logits(logits, catches.is_present, folds)
    assert get_years(catches, predictions.catch_index) == {2019, 2020}
    assert predictions.compute_metrics()["accuracy"] == 1
    uncalibrated_probability = expit(logits[folds[0].held_out_indices])
    assert predictions.probability[predictions.fold_number == 1] == pytest.approx(uncalibrated_probability)
    table = pd.read_csv(io.BytesIO(format_predictions_csv(catches, predictions, has_fold_column=True)))
    assert table.groupby([table.date.str[:4], "fold"]).size().to_dict() == {("2019", 1): 80, ("2020", 2): 80}
    assert table.present.tolist() == table.predicted.tolist()
    for baseline in predict_baselines(catches, folds, 0).values():
        assert baseline.catch_index.tolist() == predictions.catch_index.tolist()


@pytest.mark.parametrize("kind", get_args(FoldKind))
def test_constant_predictor_scores_chance_under_every_kind_of_fold(kind):
    catches = build_catches(0)
    folds = split_into_folds(catches, PATCH_SPEC, kind, 5, 15, 0)
    predictions = cross_calibrate_logits(np.full(len(catches), 0.3), catches.is_present, folds)
    assert predictions.compute_metrics()["roc_auc"] == 0.5
    assert predictions.compute_metrics()["auprc"] == pytest.approx(predictions.is_present.mean())


@pytest.mark.parametrize("spacing_km", [8, 35, 100])
def test_default_blocks_hold_several_sites_at_any_spacing(spacing_km):
    row, column = np.divmod(np.arange(210), 15)
    lon = 10 + column * spacing_km / 111.2
    lat = row * spacing_km / 111.2
    block_km = select_block_km(lon, lat, PATCH_SPEC.window_m, 5)
    assert 3 * spacing_km < block_km < 5 * spacing_km
    assert 20 <= assign_blocks(lon, lat, block_km).max() + 1 <= 25


def test_default_blocks_are_at_least_two_windows_wide():
    lon, lat = np.random.default_rng(0).uniform([12, 43], [12.1, 43.1], (100, 2)).T
    assert select_block_km(lon, lat, 4480, 5) == 9


def test_distance_is_from_each_held_out_position_to_the_nearest_training_one():
    catches = replace(build_catches(0, 4, 2), lon=np.repeat([0, 0.1, 0.3, 0.6], 2), lat=np.zeros(8))
    fold = Fold(training_indices=np.arange(4), held_out_indices=np.arange(4, 8))
    assert sorted(measure_distances_km(catches, [fold])) == pytest.approx([22.26, 55.66], abs=0.01)


def test_catches_that_share_a_name_or_a_window_are_one_site():
    names = np.array(["Farm A", "farm a", "sample 1", "sample 2", "other"])
    lon = np.array([11, 11.1, 11.2, 11.2, 11.3])
    catches = replace(build_catches(0, 5, 1), site=names, lon=lon, lat=np.full(5, 43.0))
    assert pd.factorize(assign_sites(catches, PATCH_SPEC))[0].tolist() == [0, 0, 1, 1, 2]


def test_data_that_cannot_be_split_is_rejected():
    catches = build_catches(0)
    with pytest.raises(InputError, match="every catch is negative"):
        split_into_folds(catches[~catches.is_present], PATCH_SPEC, "blocks", 5, 15, 0)
    with pytest.raises(InputError, match="lower --block-km"):
        split_into_folds(catches, PATCH_SPEC, "blocks", 5, 3000, 0)
    is_first_positive_site = catches.site == catches.site[catches.is_present][0]
    with pytest.raises(InputError, match="without both"):
        split_into_folds(catches[~catches.is_present | is_first_positive_site], PATCH_SPEC, "site", 5, 15, 0)


@given(st.lists(st.tuples(st.booleans(), st.floats(0, 1, width=16)), min_size=1, max_size=30))
def test_metrics_match_scikit_learn_and_are_finite(rows):
    is_present, probability = map(np.array, zip(*rows, strict=True))
    threshold = find_best_f1_threshold(probability, is_present)
    is_predicted = probability >= threshold
    predictions = Predictions.from_probability(is_present, probability, threshold, np.arange(len(is_present)))
    actual = predictions.compute_metrics()
    assert actual["accuracy"] == metrics.accuracy_score(is_present, is_predicted)
    best_f1 = max(
        2 * (is_present & (probability >= candidate)).sum() / (is_present.sum() + (probability >= candidate).sum())
        for candidate in probability
    )
    assert actual["f1"] == pytest.approx(best_f1)
    assert metrics.f1_score(is_present, is_predicted, zero_division=0) == pytest.approx(best_f1)
    assert ("roc_auc" in actual) == (len(set(is_present)) == 2)
    assert np.isfinite([*actual.values(), *compute_fold_statistics([actual])["std"].values()]).all()


def test_calibration_corrects_a_positive_weight_and_ignores_held_out_labels():
    catches = build_catches(0, 2000, 1)
    generator = np.random.default_rng(1)
    true_logits = generator.normal(-2, 2, len(catches))
    is_present = generator.random(len(true_logits)) < expit(true_logits)
    biased_logits = true_logits + np.log(7)
    assert abs(PlattScaling.fit(biased_logits, is_present)(biased_logits) - expit(true_logits)).max() < 0.05
    assert PlattScaling.fit(-biased_logits, is_present).slope > 0

    folds = split_into_folds(catches, PATCH_SPEC, "paper", 5, 15, 0)
    indices = folds[0].held_out_indices
    flipped_labels = is_present.copy()
    flipped_labels[indices] = ~is_present[indices]
    expected = cross_calibrate_logits(biased_logits, is_present, folds)[indices]
    actual = cross_calibrate_logits(biased_logits, flipped_labels, folds)[indices]
    assert (actual.probability == expected.probability).all()
    assert (actual.is_predicted_present == expected.is_predicted_present).all()
