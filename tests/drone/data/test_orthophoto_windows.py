"""Labeled orthophotos are trained on and scored by windows."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import rasterio
from affine import Affine
from PIL import Image

from tests.drone.annotations.test_formats import build_coco, write_files
from tests.drone.annotations.test_vector import encode_shapes
from tests.helpers.vector_labels import CRS, TRANSFORM, encode_geojson, make_box, write_geotiff
from tests.workflows.drone.training.test_plan import plan_training
from vbd.cli import main
from vbd.drone.boxes import Boxes
from vbd.drone.evaluation.evaluator import Evaluator
from vbd.drone.media.images import decode_jpeg, encode_jpeg
from vbd.drone.training.crop_sampler import CropSampler
from vbd.drone.training.example import Example
from vbd.drone.training.image_evaluation import build_image_records, collect_image_results
from vbd.errors import InputError
from vbd.runtime.job import JobRequest, start_job
from vbd.workflows.drone.inference.shard_files import read_encoded_images
from vbd.workflows.drone.outputs.evaluation import write_errors
from vbd.workflows.drone.training.preprocessing import resample_images

BLUE = (40, 40, 220)


def draw_objects(size_wh, boxes_xyxy):
    pixels = np.full((*size_wh[::-1], 3), 110, np.uint8)
    for left, top, right, bottom in boxes_xyxy:
        pixels[top:bottom, left:right] = BLUE
    return pixels


def find_blue(image):
    return image[..., 2].astype(int) - image[..., 0] > 90


def resample_windows(training_plan, output_directory):
    """Return each stored window with its JPEG, and the inputs that were skipped."""
    with start_job(JobRequest("drone train", output_directory, {}, "cpu", 1, 0, executor="local"), [], []) as job:
        [resampled_files] = resample_images(job, training_plan.resampling_plans[:1])
        windows = [
            pair for file, images in resampled_files for pair in zip(images, read_encoded_images(file), strict=True)
        ]
    return windows, job.summary.skipped


def assert_boxes_match_blue_pixels(image, boxes):
    expected = np.zeros(image.shape[:2], bool)
    for left, top, right, bottom in boxes.xyxy.round().astype(int):
        expected[top:bottom, left:right] = True
    assert (find_blue(image) ^ expected).sum() <= 0.1 * expected.sum()


@pytest.mark.parametrize(
    "files",
    [
        {"ortho.json": build_coco([9000, 12000, 40, 30], (15000, 15000), "pool").replace("a.png", "ortho.tif")},
        {"classes.txt": "pool", "ortho.txt": f"0 {9020 / 15000} {12015 / 15000} {40 / 15000} {30 / 15000}"},
        {"pool.geojson": encode_shapes(make_box(9000, 12000, 9040, 12030))},
    ],
    ids=["coco", "yolo", "vector"],
)
def test_orthophoto_of_225_megapixels_is_read_in_windows(tmp_directory, files):
    options = {"tiled": True, "sparse_ok": True}
    with rasterio.open(
        str(tmp_directory / "ortho.tif"), "w", "GTiff", 15000, 15000, 3, CRS, TRANSFORM, "uint8", **options
    ) as raster:
        raster.write(
            draw_objects((200, 200), [(100, 100, 140, 130)]).transpose(2, 0, 1), window=((11900, 12100), (8900, 9100))
        )
    write_files(tmp_directory, files)
    images = [image for _, shard_images in plan_training(tmp_directory).resampling_plans[0] for image in shard_images]
    assert len(images) == 15 * 15
    assert max(max(image.size_wh) for image in images) < 1200
    labeled_images = [image for image in images if len(image.boxes)]
    assert len(labeled_images) == 4  # The object is at the corner of four tiles.
    for image in labeled_images:
        assert_boxes_match_blue_pixels(image.window.read_pixels()[0], image.boxes)
    with pytest.raises(InputError, match="the model resizes whole pictures"):
        plan_training(tmp_directory, recipe="paper")


@pytest.mark.slow
def test_unchecked_area_and_nodata_are_excluded_from_crops(tmp_directory):
    labeled = [(100, 100, 130, 130), (1080, 200, 1110, 230)]
    outside = (1090, 300, 1120, 330)
    unlabeled = [(1130, 50, 1160, 80), (2500, 100, 2530, 130)]
    on_nodata = (300, 450, 330, 480)
    pixels = draw_objects((3000, 1100), [*labeled, outside, *unlabeled])
    pixels[400:] = 0
    write_geotiff(tmp_directory / "in/ortho.tif", pixels.astype(np.uint16) * 257)
    pools = encode_shapes(*(make_box(*xyxy) for xyxy in [*labeled, outside, on_nodata]))
    write_files(
        tmp_directory, {"in/pool.geojson": pools, "in/checked.geojson": encode_shapes(make_box(0, 0, 1100, 1100))}
    )
    windows, skipped = resample_windows(plan_training(tmp_directory / "in"), tmp_directory / "out")
    assert skipped == []
    assert [(training_image.window.tile, len(training_image.boxes)) for training_image, _ in windows] == [
        ((0, 0, 1000, 550), 1),
        ((1000, 0, 2000, 550), 1),
    ]
    for training_image, jpeg in windows:
        # Inpainting extends the background, and only blurs the edge of the object that crosses the boundary.
        image = decode_jpeg(jpeg)
        assert image.min() > 20
        left = training_image.window.bounds[0]
        for x1, y1, x2, y2 in [outside, *unlabeled]:
            assert not find_blue(image[y1:y2, x1 - left : x2 - left]).any()
        x1, y1, x2, y2 = training_image.boxes.xyxy[0].round().astype(int)
        assert (x2 - x1, y2 - y1) == (30, 30)
        assert find_blue(image[y1:y2, x1:x2]).mean() > 0.9


def test_background_crops_fall_on_valid_pixels():
    valid_mask = np.zeros((10, 10), bool)
    valid_mask[7:, :2] = True
    example = Example(
        encode_jpeg(draw_objects((400, 400), [(0, 280, 80, 400)])), Boxes.from_xyxy(), np.array([False]), valid_mask
    )
    crops = CropSampler([example], 16, 200).sample_batch([0]).pixels_nhwc.astype(int)
    # A synthetic nodata border hides the blue of a few.
    assert (crops[..., 2] > 2 * crops[..., 0]).any(axis=(1, 2)).mean() > 0.95


def test_non_square_pixels_are_resampled_to_square(tmp_directory):
    transform = Affine(1e-6, 0, 20, 0, -1e-6, 60)
    with rasterio.open(
        str(tmp_directory / "a.tif"), "w", "GTiff", 200, 100, 3, "EPSG:4326", transform, "uint8"
    ) as file:
        file.write(draw_objects((200, 100), [(40, 20, 80, 40)]).transpose(2, 0, 1))
    write_files(tmp_directory, {"a.json": build_coco([40, 20, 40, 20], (200, 100))})
    [(_, [image])] = plan_training(tmp_directory).resampling_plans[0]
    np.testing.assert_allclose(image.boxes.sizes_wh, [[40, 40]], atol=0.5)
    assert_boxes_match_blue_pixels(image.window.read_pixels()[0], image.boxes)


def write_mosaic(directory, boxes_xyxy):
    """Two files of 1,100 px, which a scan splits into three tiles."""
    pixels = draw_objects((2200, 200), boxes_xyxy)
    for name, left in {"west.tif": 0, "east.tif": 1100}.items():
        write_geotiff(directory / name, pixels[:, left : left + 1100], left)
    write_files(directory, {"pool.geojson": encode_shapes(*(make_box(*xyxy) for xyxy in boxes_xyxy))})


def test_object_in_two_windows_or_files_is_scored_once_in_file_pixels(tmp_directory):
    write_mosaic(tmp_directory, [(718, 20, 748, 50), (1090, 100, 1120, 130), (2000, 60, 2030, 90)])
    images = [image for _, shard_images in plan_training(tmp_directory).resampling_plans[0] for image in shard_images]
    assert [len(image.boxes) for image in images] == [1, 2, 1]
    detections = [(image, image.boxes.resize(image.size_wh, image.window.source_size_wh)) for image in images]
    [record] = build_image_records(collect_image_results(detections, ["pool"]), ["pool"])
    assert sorted(record.frame_matches.match_indices) == [0, 1, 2]
    assert len(record.frame_matches.ground_truth) == 3
    names = [record.image_paths[frame].rpartition("/")[2] for frame in record.frame_matches.ground_truth.frame]
    assert list(zip(names, record.frame_matches.ground_truth.xyxy.round().tolist(), strict=True)) == [
        ("west.tif", [718, 20, 748, 50]),
        ("east.tif", [-10, 100, 20, 130]),
        ("east.tif", [900, 60, 930, 90]),
    ]


@pytest.mark.slow
def test_false_negative_on_16_bit_orthophoto_is_in_gallery(tmp_directory):
    write_geotiff(
        tmp_directory / "in/ortho.tif", draw_objects((300, 200), [(100, 20, 130, 50)]).astype(np.uint16) * 257
    )
    write_files(tmp_directory, {"in/pool.geojson": encode_shapes(make_box(100, 20, 130, 50))})
    [(_, [image])] = plan_training(tmp_directory / "in").resampling_plans[0]
    [record] = build_image_records(collect_image_results([(image, Boxes.from_xyxy())], ["pool"]), ["pool"])
    with start_job(JobRequest("drone train", tmp_directory / "out", {}, None, 1, 0), [], []) as job:
        errors = write_errors(
            job, "frame", record.frame_matches, np.array([0.5]), Evaluator([record], ["pool"], "parallax", 2.5)
        )
    assert job.summary.notes == []
    assert find_blue(np.asarray(Image.open(io.BytesIO(errors.galleries[0])))).sum() > 1000


@pytest.mark.slow
def test_damaged_mosaic_file_is_skipped_and_retried(tmp_directory):
    write_mosaic(tmp_directory / "in", [(100, 20, 130, 50)])
    training_plan = plan_training(tmp_directory / "in")
    content = (tmp_directory / "in/west.tif").read_bytes()
    (tmp_directory / "in/west.tif").write_bytes(content[: len(content) // 2])
    windows, skipped = resample_windows(training_plan, tmp_directory / "out")
    assert len(windows) == 1
    assert [entry.input for entry in skipped] == [str(tmp_directory / "in/west.tif")]
    (tmp_directory / "in/west.tif").write_bytes(content)
    windows, skipped = resample_windows(training_plan, tmp_directory / "out")
    assert (len(windows), skipped) == (3, [])


@pytest.mark.slow
def test_command_cross_validates_one_part_of_mosaic_and_tests_on_another(ray_cluster, tmp_directory):
    boxes_xyxy = [(100, 20, 118, 38), (900, 100, 918, 118), (1450, 100, 1480, 130), (2000, 60, 2030, 90)]
    write_mosaic(tmp_directory, boxes_xyxy)
    for name, area in {"train": make_box(0, 0, 1200, 200), "test": make_box(1200, 0, 2200, 200)}.items():
        features = [(make_box(*xyxy), {"label": "pool"}) for xyxy in boxes_xyxy] + [(area, {"label": "checked"})]
        write_files(tmp_directory, {f"{name}.geojson": encode_geojson(features)})
    inputs = [
        str(tmp_directory / "train.geojson"),
        "--test",
        str(tmp_directory / "test.geojson"),
        "--out",
        str(tmp_directory / "out"),
    ]
    with pytest.raises(SystemExit, match="0"):
        main(["drone", "train", *inputs, *["--cv", "blocks", "--weights", "random", "--steps", "60"]])
    metrics = json.loads((tmp_directory / "out/summary.json").read_text())["metrics"]
    assert metrics["frame"]["pool"]["tp"] + metrics["frame"]["pool"]["fn"] == 2
    held_out = metrics["held_out"]["mean"]["frame"]["pool"]
    assert held_out["tp"] + held_out["fn"] == 1
    assert list(metrics["thresholds"]) == ["frame"]
    assert pd.read_csv(tmp_directory / "out/folds.csv").steps.tolist() == [30, 30, 60]
    predictions = pd.read_csv(tmp_directory / "out/test_predictions.csv")
    assert set(predictions.source) == {str(tmp_directory / "east.tif")}
    assert predictions.xbr.min() > 100
