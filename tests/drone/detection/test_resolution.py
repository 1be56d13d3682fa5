from math import nan

import pytest

from vbd.drone.boxes import Boxes
from vbd.drone.detection.resolution import ImageSpec, WorkingResolution, select_working_resolution
from vbd.errors import InputError

UHD = (3840, 2160)


def make_labeled_spec(kind, gsd_m, side_px):
    return ImageSpec("a", kind, UHD, gsd_m), Boxes.from_xyxy([(0, 0, side_px, side_px)])


def test_resampled_object_size_is_independent_of_height():
    labeled_specs = [make_labeled_spec("video", 0.004, 160), make_labeled_spec("video", 0.016, 40)]
    resolution = select_working_resolution(labeled_specs, 20, None, None)
    sizes_px = [resolution.get_scale_factor(spec) * boxes.sizes_wh[0, 0] for spec, boxes in labeled_specs]
    assert sizes_px == pytest.approx([20, 20], 0.02)


def test_images_are_not_upsampled_to_reach_object_size():
    assert select_working_resolution([make_labeled_spec("image", 0.09, 10)], 20, None, None).gsd_m == 0.09


def test_model_of_unknown_scale_resizes_video_to_training_size():
    resolution = select_working_resolution([make_labeled_spec("video", nan, 80)], 20, None, None)
    assert resolution.get_scale_factor(ImageSpec("b", "video", (1920, 1080), 0.03)) == 0.5


@pytest.mark.parametrize(
    ("resolution", "gsd_m", "message"),
    [
        (WorkingResolution(None, "image", None), 0.02, "train it again with --gsd"),
        (WorkingResolution(0.09, None, None), nan, "give --gsd"),
        (WorkingResolution(0.02, None, None), 0.9, "too coarse"),
    ],
)
def test_incompatible_scale_is_rejected(resolution, gsd_m, message):
    with pytest.raises(InputError, match=message):
        resolution.get_scale_factor(ImageSpec("b", "video", UHD, gsd_m))


def test_mixing_video_with_images_of_unknown_scale_is_rejected():
    with pytest.raises(InputError, match="give --gsd"):
        select_working_resolution(
            [make_labeled_spec("video", 0.02, 40), make_labeled_spec("image", nan, 40)], 20, None, None
        )


def test_a_class_with_many_small_objects_gets_a_finer_resolution():
    sides_px = [30] * 2 + [60] * 8
    labeled_specs = [make_labeled_spec("image", 0.1, side_px) for side_px in sides_px]
    assert select_working_resolution(labeled_specs, 20, None, None).gsd_m == 0.2
