from dataclasses import replace

import numpy as np
import pytest

from tests.helpers import mbg_tracks
from tests.helpers.flights import build_leg, simulate_survey
from vbd.drone.boxes import Boxes


def build_tubes(survey, tau=0.5, mu=0.0, linker="parallax"):
    return [geolocated_tube.tube for geolocated_tube in survey.build_tubes(tau, mu, linker)]


def test_150_objects_per_frame_at_different_heights_get_separate_tubes():
    rng = np.random.default_rng(0)
    grid = [complex(x, y) for x in np.arange(-21, 22, 3) for y in np.arange(30, 70, 3)]
    objects = [(position + complex(*rng.uniform(-0.7, 0.7, 2)), rng.uniform(0, 4)) for position in grid]
    survey = simulate_survey(build_leg(0, 100j, 0), objects)
    assert np.bincount(survey.boxes.frame).max() >= 150
    assert len(build_tubes(survey, mu=0.5)) == pytest.approx(len(objects), abs=2)


def test_high_roof_splits_tube_only_with_paper_linker():
    survey = simulate_survey(build_leg(0, 100j, 0), [(50j, 8)])
    assert len(build_tubes(survey)) == 1
    assert len(build_tubes(survey, linker="paper")) == len(survey.boxes)


@pytest.mark.parametrize("linker", ["parallax", "paper"])
def test_consistency_counts_visible_frames(linker):
    survey = simulate_survey(build_leg(0, 100j, 0, frame_count=101), [(50j, 0.8)])
    visible_frame_count = len(survey.boxes)
    [full_tube] = build_tubes(survey, linker=linker)
    [half_tube] = build_tubes(replace(survey, boxes=survey.boxes[::2]), linker=linker)
    [single_frame_tube] = build_tubes(replace(survey, boxes=survey.boxes[[15]]), linker=linker)
    assert full_tube.consistency > 0.9
    assert half_tube.consistency == pytest.approx(0.5, abs=0.05)
    assert single_frame_tube.visible_frame_count == pytest.approx(visible_frame_count, abs=3)


def test_both_thresholds_apply():
    survey = simulate_survey(build_leg(0, 100j, 0), [(50j, 0)])
    scores = np.where(np.arange(len(survey.boxes)) == 1, 0.9, 0.3)
    survey = replace(survey, boxes=replace(survey.boxes, score=scores))
    thresholds = ((0.2, 0.5), (0.5, 0.5), (0.5, 0.1), (0.95, 0))
    assert [len(build_tubes(survey, tau, mu)) for tau, mu in thresholds] == [1, 0, 1, 0]


def test_miss_in_blurred_frame_keeps_consistency():
    survey = simulate_survey(build_leg(0, 100j, 0), [(50j, 0)])
    sharpness = np.where(survey.sampled_frames.frame == survey.boxes.frame[1], 0.5, 1)
    blurred_frames = replace(survey.sampled_frames, sharpness=sharpness)
    remaining_boxes = survey.boxes[survey.boxes.frame != survey.boxes.frame[1]]
    assert build_tubes(replace(survey, boxes=remaining_boxes))[0].consistency < 1
    assert build_tubes(replace(survey, boxes=remaining_boxes, sampled_frames=blurred_frames))[0].consistency == 1


def test_classes_do_not_link_with_each_other():
    survey = simulate_survey(build_leg(0, 100j, 0), [(50j, 0)])
    boxes = Boxes.concatenate([survey.boxes, replace(survey.boxes, label=survey.boxes.label + 1)])
    tubes = build_tubes(replace(survey, boxes=boxes[np.argsort(boxes.frame, kind="stable")]))
    assert [(tube.label, len(tube.indices)) for tube in tubes] == [(0, len(survey.boxes)), (1, len(survey.boxes))]


@pytest.mark.parametrize("name", mbg_tracks.VIDEOS)
def test_real_boxes_link_without_pixels(real_data, name):
    table = mbg_tracks.read_tracks(real_data.parent.parent, name)
    size_wh = mbg_tracks.VIDEOS[name]
    frames = mbg_tracks.select_default_frames(table, size_wh)
    assert np.mean([mbg_tracks.evaluate_linker(table, frames, size_wh, seed)["f1"] for seed in range(3)]) >= 0.9
