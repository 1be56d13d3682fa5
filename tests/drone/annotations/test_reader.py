"""Reading CVAT, Pascal VOC and COCO annotations, and matching them to their media files."""

import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.helpers.videos import make_indexed_frame, write_video
from vbd.cli import main
from vbd.drone.annotations.cvat_export import build_video_xml
from vbd.drone.annotations.reader import read_all_annotations, read_annotations
from vbd.drone.annotations.structures import BoxAnnotation
from vbd.drone.camera.footage import Overrides
from vbd.drone.data.media_matching import match_nearest_annotations
from vbd.errors import InputError, InvalidFileError
from vbd.inputs.labeled_dataset import LabeledDataset


def build_box_xml(frame, x=10, outside=0):
    return f'<box frame="{frame}" outside="{outside}" xtl="{x}" ytl="10" xbr="{x + 10}" ybr="20"/>'


def build_task_xml(start=0, stop=29, step=1, name="v", size_wh=(128, 64), task_id=1):
    return (
        f"<task><id>{task_id}</id><name>{name}</name><size>{len(range(start, stop + 1, step))}</size>"
        f"<start_frame>{start}</start_frame><stop_frame>{stop}</stop_frame><frame_filter>step={step}</frame_filter>"
        f"<original_size><width>{size_wh[0]}</width><height>{size_wh[1]}</height></original_size></task>"
    )


def write_cvat(path, meta, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"<annotations><meta>{meta}</meta>{body}</annotations>")
    return path


def write_image(path, size_wh=(100, 50), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size_wh, (sum(str(path).encode()) % 256, 0, 0)).save(str(path), **options)


def write_voc(path, *objects, size_wh=(100, 50)):
    objects_xml = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax>"
        "</bndbox></object>"
        for name, (x1, y1, x2, y2) in objects
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    size = f"<size><width>{size_wh[0]}</width><height>{size_wh[1]}</height></size>"
    path.write_text(f"<annotation><filename>C:\\old\\name.jpg</filename>{size}{objects_xml}</annotation>", "utf-8")
    return path


def find_labeled_data(*paths, frame_step=1):
    return LabeledDataset.from_inputs([str(path) for path in paths], Overrides(), frame_step, {})


def test_track_has_no_boxes_while_outside(tmp_directory):
    shapes = [
        build_box_xml(0),
        build_box_xml(2, x=30),
        build_box_xml(3, outside=1),
        build_box_xml(7),
        build_box_xml(8, outside=1),
    ]
    body = f'<track label="tire">{"".join(shapes)}</track>'
    [video] = read_annotations(write_cvat(tmp_directory / "v.xml", build_task_xml(), body))
    expected = [(0, 10, 0), (1, 20, 0), (2, 30, 0), (7, 10, 0)]
    assert [(box.frame, box.xyxy[0], box.track_id) for box in video.boxes] == expected


def test_frames_between_steps_are_unlabeled(tmp_directory):
    write_video(tmp_directory / "v.mp4", map(make_indexed_frame, range(30)))
    write_cvat(
        tmp_directory / "v.xml",
        build_task_xml(10, 19, 3),
        f'<track label="tire">{build_box_xml(13)}{build_box_xml(16, outside=1)}</track>',
    )
    [sample] = find_labeled_data(tmp_directory).samples
    assert list(sample.image_specs) == [10, 13, 16, 19]
    assert sample.get_ground_truth_boxes(["tire"]).frame.tolist() == [13]


def test_project_export_numbers_frames_per_video(tmp_directory):
    meta = f"<project><tasks>{build_task_xml(4, 22, 2, 'a')}{build_task_xml(name='b', task_id=2)}</tasks></project>"
    body = (
        f'<track task_id="1" label="tire">{build_box_xml(6)}</track>'
        f'<track task_id="2" label="tire">{build_box_xml(24 + 5)}</track>'
    )
    videos = read_annotations(write_cvat(tmp_directory / "p.xml", meta, body))
    assert [(video.media_name, video.boxes[0].frame) for video in videos] == [("a", 6), ("b", 5)]
    with pytest.raises(InvalidFileError, match="export each task separately"):
        read_annotations(write_cvat(tmp_directory / "p.xml", meta, body.replace('"29"', '"5"')))


def test_shapes_become_boxes_and_empty_shapes_are_counted(tmp_directory):
    shapes = (
        '<box label="a" xtl="0" ytl="10" xbr="40" ybr="30" rotation="90"/><polygon label="a" points="1,2;9,4;5,8"/>'
        '<ellipse label="a" cx="9" cy="9" rx="3" ry="2"/><box label="a" xtl="5" ytl="5" xbr="5" ybr="9"/>'
        '<points label="a" points="1,1"/>'
    )
    [image] = read_annotations(write_cvat(tmp_directory / "a.xml", "", f'<image name="a.jpg">{shapes}</image>'))
    np.testing.assert_allclose(
        [box.xyxy for box in image.boxes], [(10, 0, 30, 40), (1, 2, 9, 8), (6, 7, 12, 11)], atol=1e-9
    )
    assert image.dropped_count == 2


def test_voc_coco_and_cvat_give_same_boxes(tmp_directory):
    for name in ("voc", "coco", "cvat"):
        write_image(tmp_directory / name / "images/a.JPG")
    write_voc(tmp_directory / "voc/Annotations/a.xml", ("tire", (10, 5, 40, 25)))
    write_cvat(
        tmp_directory / "cvat/annotations.xml",
        "",
        '<image name="a.jpg"><box label="tire" xtl="10" ytl="5" xbr="40" ybr="25"/></image>',
    )
    coco = {
        "images": [{"id": 7, "file_name": "a.jpg", "width": 200, "height": 100}],
        "categories": [{"id": 3, "name": "Tire"}],
        "annotations": [{"image_id": 7, "category_id": 3, "bbox": [20, 10, 60, 40]}],
    }
    (tmp_directory / "coco/labels.json").write_text(json.dumps(coco))
    for input_names in (["voc", "coco", "cvat"], ["voc/Annotations", "coco/labels.json", "cvat/annotations.xml"]):
        samples = find_labeled_data(*(tmp_directory / name for name in input_names)).samples
        assert [sample.path.parent.parent.name for sample in samples] == ["voc", "coco", "cvat"]
        assert [sample.get_ground_truth_boxes(["tire"]).xyxy.tolist() for sample in samples] == [[[10, 5, 40, 25]]] * 3


def test_class_name_spellings_are_merged(tmp_directory):
    files = [
        write_voc(tmp_directory / f"{index}.xml", (name, (1, 1, 9, 9)))
        for index, name in enumerate(["Water Tank", "watertank"])
    ]
    assert {box.label for annotations in read_all_annotations(files)[0] for box in annotations.boxes} == {"watertank"}


def test_unannotated_class_is_not_background(tmp_directory):
    for name in ("pool", "tank"):
        write_image(tmp_directory / name / "a.png")
        write_voc(tmp_directory / name / "a.xml", (name, (1, 1, 9, 9)))
    masks = [
        sample.get_unlabeled_mask(["pool", "tank"]).tolist() for sample in find_labeled_data(tmp_directory).samples
    ]
    assert masks == [[False, True], [True, False]]


def test_video_is_matched_to_annotations_in_mbg_layout(tmp_directory):
    (tmp_directory / "avi").mkdir()
    write_video(tmp_directory / "avi/video01.avi", map(make_indexed_frame, range(30)), codec="mpeg4")
    write_cvat(
        tmp_directory / "ann/video01.xml",
        build_task_xml(size_wh=(256, 128)),
        f'<track label="tire">{build_box_xml(24)}</track>',
    )
    [sample] = find_labeled_data(tmp_directory / "avi/video01.avi", frame_step=24).samples
    assert (list(sample.image_specs), sample.get_ground_truth_boxes(["tire"]).xyxy.tolist()) == (
        [0, 24],
        [[5, 5, 10, 10]],
    )


def test_other_video_with_same_name_is_excluded(tmp_directory):
    for directory in (tmp_directory, tmp_directory / "test"):
        write_cvat(directory / "v.xml", build_task_xml(), f'<track label="tire">{build_box_xml(0)}</track>')
        write_video(directory / "v.mp4", map(make_indexed_frame, range(30)))
    assert [sample.path for sample in find_labeled_data(tmp_directory / "v.mp4").samples] == [tmp_directory / "v.mp4"]


def test_image_export_of_video_is_matched_to_video(tmp_directory):
    write_video(tmp_directory / "v.mp4", map(make_indexed_frame, range(30)))
    shape = '<box label="tire" xtl="1" ytl="1" xbr="9" ybr="9"/>'
    write_cvat(tmp_directory / "v.xml", "", f'<image name="frame_000003"/><image name="frame_000008">{shape}</image>')
    [sample] = find_labeled_data(tmp_directory).samples
    assert (list(sample.image_specs), sample.get_ground_truth_boxes(["tire"]).frame.tolist()) == ([3, 8], [8])


def test_invalid_images_are_skipped(tmp_directory):
    exif = Image.Exif()
    exif[0x0112] = 6
    write_image(tmp_directory / "phone.jpg", (50, 100), exif=exif)
    write_image(tmp_directory / "turned.jpg", (50, 100))
    (tmp_directory / "broken.jpg").write_text("no")
    for name in ("phone", "turned", "broken", "missing"):
        write_voc(tmp_directory / f"{name}.xml", ("tire", (1, 1, 9, 9)))
    data = find_labeled_data(tmp_directory)
    assert [sample.path.name for sample in data.samples] == ["phone.jpg"]
    reasons = " ".join(entry.reason for entry in data.skipped)
    assert len(data.skipped) == 3
    assert "turned or cropped" in reasons
    assert "as an image" in reasons
    assert "not found" in reasons


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.xml", "<annotation><object>", "not well-formed"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY x "y">]><annotation>&x;</annotation>', "entities"),
        ("a.xml", "<annotation><object><name>a</name></object></annotation>", "coordinate is missing"),
        ("a.json", '{"images": []}', "without 'categories'"),
        ("a.json", '{"other": 1}', "found no CVAT"),
    ],
)
def test_invalid_annotations_error_names_cause(tmp_directory, name, text, cause):
    (tmp_directory / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        find_labeled_data(tmp_directory)


def test_exported_tracks_round_trip(tmp_directory):
    name = "caixa d'água <b>&"
    boxes = [BoxAnnotation(name, (1.0 + frame, 2.0, 30.0, 40.0), frame, 0) for frame in (3, 4, 9)]
    (tmp_directory / "v.xml").write_bytes(build_video_xml("v.mp4", (64, 48), 10, [name], [boxes]))
    [video] = read_annotations(tmp_directory / "v.xml")
    assert (list(video.boxes), video.size_wh, video.frame_indices) == (boxes, (64, 48), range(10))


@pytest.mark.parametrize(
    ("path", "image_count", "box_count"),
    [
        ("campinas/watertank/train", 102, 136),
        ("campinas/pool/test", 22, 24),
        ("cvat/for_video.xml", 1, 1),
        ("cvat/for_images_task.xml", 2, 1),
        ("cvat/padilla_images.xml", 100, 273),
    ],
)
def test_real_labels(real_data, path, image_count, box_count):
    files = sorted((real_data / path).rglob("*.xml")) or [real_data / path]
    annotation_sets, skipped = read_all_annotations(files)
    assert (len(annotation_sets), sum(len(annotations.boxes) for annotations in annotation_sets), skipped) == (
        image_count,
        box_count,
        [],
    )


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("open", "true", (True, None)),
        ("isCovered", "Yes", (False, None)),
        ("lid", "open", (True, None)),
        ("Sem tampa", "sim", (True, None)),
        ("has_water", False, (None, False)),
        ("estado", "com água", (None, True)),
        ("covered_by_trees", "true", (None, None)),
        ("visibility", "full", (None, None)),
        ("open", "__undefined__", (None, None)),
    ],
)
def test_attributes_are_parsed_in_every_format(tmp_directory, name, value, expected):
    attribute = f'<attribute name="{name}">{value}</attribute>'
    write_cvat(
        tmp_directory / "a.xml", build_task_xml(), f'<track label="t">{build_box_xml(0)[:-2]}>{attribute}</box></track>'
    )
    attributes_xml = f"<attributes><attribute><name>{name}</name><value>{value}</value></attribute></attributes>"
    text = write_voc(tmp_directory / "b.xml", ("t", (1, 1, 9, 9))).read_text()
    (tmp_directory / "b.xml").write_text(text.replace("</object>", f"{attributes_xml}</object>"), "utf-8")
    annotation = {"image_id": 1, "category_id": 1, "bbox": [1, 1, 9, 9], "attributes": {name: value}}
    coco = {
        "images": [{"id": 1, "file_name": "c"}],
        "categories": [{"id": 1, "name": "t"}],
        "annotations": [annotation],
    }
    (tmp_directory / "c.json").write_text(json.dumps(coco))
    assert [read_annotations(file)[0].boxes[0].attributes for file in sorted(tmp_directory.iterdir())] == [expected] * 3


def test_videos_with_same_name_get_nearest_annotations(tmp_directory):
    files = [
        write_cvat(
            tmp_directory / day / "v.xml", build_task_xml(), f'<track label="tire">{build_box_xml(index)}</track>'
        )
        for index, day in enumerate("ab")
    ]
    annotation_sets = read_all_annotations(files)[0]
    [(annotations, _)], [] = match_nearest_annotations(annotation_sets, [tmp_directory / "b/v.mp4"])
    [], [ambiguous] = match_nearest_annotations(annotation_sets, [tmp_directory / "c/v.mp4"])
    assert {shape.frame for shape in annotations.boxes} == {1}
    assert "could be labelled by" in ambiguous.reason


TABLE_II = {
    "01": {"bottle": (9, 474), "bucket": (2, 91), "pool": (1, 53), "tire": (6, 271)},
    "02": {"bottle": (7, 485), "bucket": (2, 135), "pool": (1, 75), "tire": (6, 397)},
    "04": {"bottle": (9, 283), "bucket": (3, 101), "pool": (3, 103), "tire": (7, 339)},
    "05": {"bottle": (8, 356), "bucket": (4, 192), "pool": (4, 171), "tire": (10, 447)},
    "06": {"bottle": (1, 71), "bucket": (6, 405), "pool": (5, 360), "tire": (6, 456), "watertank": (1, 70)},
    "09": {"bucket": (3, 281), "pool": (1, 99), "puddle": (2, 145), "tire": (2, 192), "watertank": (39, 2995)},
}


@pytest.mark.parametrize("video", TABLE_II)
def test_real_mbg_counts_match_table_ii_of_paper(real_data, tmp_directory, capsys, video):
    shape = '<box frame="{frame}" outside="{outside_inferred}" xtl="{xtl}" ytl="{ytl}" xbr="{xbr}" ybr="{ybr}"/>'
    tracks = pd.read_csv(real_data / f"mbg_boxes/video{video}.csv").groupby(["label", "track_inferred"])
    body = "".join(
        f'<track label="{label}">{"".join(map(shape.format_map, rows.to_dict("records")))}</track>'
        for (label, _), rows in tracks
    )
    with pytest.raises(SystemExit, match="0"):
        main(["inspect", str(write_cvat(tmp_directory / "v.xml", build_task_xml(stop=20_000), body)), "--json"])
    description = json.loads(capsys.readouterr().out)
    assert {
        name: (description["objects"][name], box_count) for name, box_count in description["classes"].items()
    } == TABLE_II[video]


def test_coco_with_string_numbers_keeps_boxes_and_drops_crowds(tmp_directory):
    boxes = [{"image_id": 1, "category_id": "2", "bbox": ["1", "2", "3", "4"], "iscrowd": crowd} for crowd in "01"]
    document = {"images": [{"id": "1", "file_name": "a.jpg"}], "categories": [{"id": 2, "name": "tire"}]}
    (tmp_directory / "coco.json").write_text(json.dumps(document | {"annotations": boxes}))
    (image,) = read_annotations(tmp_directory / "coco.json")
    assert [box.xyxy for box in image.boxes] == [(1, 2, 4, 6)]
    assert image.dropped_count == 1
