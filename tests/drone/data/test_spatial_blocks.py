"""Cross-validation by spatial block, and the calibration of scores."""

import numpy as np
import pytest

from tests.drone.annotations.test_formats import write_files
from tests.drone.annotations.test_reader import write_voc
from tests.helpers.images import generate_ground, write_photo
from tests.helpers.vector_labels import encode_geojson, make_box, write_geotiff
from tests.workflows.drone.training.test_plan import plan_training
from vbd.drone.boxes import Boxes
from vbd.drone.detection.score_calibration import calibrate_scores
from vbd.drone.evaluation.calibration_fitting import fit_score_calibrations
from vbd.drone.media.images import encode_jpeg
from vbd.errors import InputError

BOX = (10, 10, 40, 40)


def write_chip(path, label, seed):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(encode_jpeg(generate_ground(50, 100, seed)))
    write_voc(path.with_suffix(".xml"), (label, BOX))


def list_images(plan):
    return [image for _, images in plan.resampling_plans[0] for image in images]


def test_each_dataset_is_cut_into_runs_of_names_and_copies_stay_together(tmp_directory):
    for index in range(20):
        write_chip(tmp_directory / f"pools/{index:02}.jpg", "pool", index)
        write_chip(tmp_directory / f"tanks/{index:02}.jpg", "tank", 100 + index % 19)
    plan = plan_training([tmp_directory / "pools", tmp_directory / "tanks"])
    assert plan.strategy == "blocks"
    assert [int(path.stem) for path in plan.folds[0].held_out_paths] == [*range(10), *range(10), 19]
    assert [int(path.stem) for path in plan.folds[1].held_out_paths] == [*range(10, 20), *range(10, 19)]
    assert plan_training(tmp_directory / "pools").strategy == "none"
    assert plan_training([tmp_directory / "pools", tmp_directory / "tanks"], recipe="paper").strategy == "none"


def test_orthophoto_is_cut_across_its_longest_side_into_equal_numbers_of_objects(tmp_directory):
    write_geotiff(tmp_directory / "ortho.tif", np.full((4096, 64, 3), 100, np.uint8))
    tops = [100, 200, 300, 1500, 2500, 3500]
    features = [(make_box(10, top, 26, top + 16), {"label": "pool"}) for top in tops]
    write_files(tmp_directory, {"pools.geojson": encode_geojson(features)})
    plan = plan_training(tmp_directory, cv="blocks")
    tile_tops = [sorted(tile[1] for _, tile in fold.held_out_keys) for fold in plan.folds]
    assert sorted(tile_tops) == [[0], [1024, 2048, 3072]]


def test_fold_does_not_train_on_photos_that_overlap_its_held_out_ones(tmp_directory):
    for index in range(12):
        path = tmp_directory / f"{index * 5 % 12:02}.jpg"
        # Photos are 33 m apart, and their footprints have a radius of about 35 m.
        write_photo(path, generate_ground(50, 100, index), -47, -22 + 0.0003 * index, RelativeAltitude=40)
        write_voc(path.with_suffix(".xml"), ("tank", BOX))
    plan = plan_training(tmp_directory, cv="blocks")
    for fold in plan.folds:
        held_out, training = (
            np.array([image.sample.photo_lon_lat[1] for image in list_images(plan) if is_selected(image)])
            for is_selected in (fold.holds_out, fold.trains_on)
        )
        assert (len(held_out), len(training)) == (6, 4)
        assert abs(held_out[:, None] - training).min() == pytest.approx(0.0009)


def test_a_single_image_cannot_be_cross_validated(tmp_directory):
    write_chip(tmp_directory / "only.jpg", "tank", 0)
    with pytest.raises(InputError, match="two or more separate places"):
        plan_training(tmp_directory, cv="blocks")


def test_calibrated_score_is_the_fraction_of_correct_detections():
    rng = np.random.default_rng(0)
    scores = rng.uniform(0.05, 1, 20_000)
    is_correct = rng.random(len(scores)) < scores**2 / (scores**2 + 6 * (1 - scores) ** 2)
    detections = Boxes.from_xyxy(np.zeros((len(scores), 4)), 1, scores)
    calibrations = fit_score_calibrations(detections, is_correct, ["unseen", "pool"])
    assert list(calibrations) == ["pool"]
    calibrated = calibrate_scores(detections, {1: calibrations["pool"]}).score
    assert is_correct[abs(calibrated - 0.8) < 0.05].mean() == pytest.approx(0.8, abs=0.03)
