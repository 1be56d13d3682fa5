"""Labels as tools export them: YOLO, LabelMe, zips, rotated boxes, CVAT subsets, and two files for one image."""

import json
import pickle
import zipfile

import numpy as np
import pytest
from fsspec.implementations.dirfs import DirFileSystem
from fsspec.implementations.local import LocalFileSystem

from tests.drone.annotations.test_reader import (
    build_box_xml,
    build_task_xml,
    find_labeled_data,
    write_cvat,
    write_image,
    write_voc,
)
from tests.helpers.fuzzing import build_zip, encode_png
from vbd.drone.annotations.reader import read_all_annotations, read_annotations
from vbd.drone.media.images import read_image
from vbd.errors import InputError, InvalidFileError
from vbd.io.archives import list_member_paths, resolve_member_path
from vbd.io.hashing import fingerprint_file
from vbd.io.paths import resolve_path
from vbd.workflows import inspect

YOLO_MEMBERS = {
    "data.yaml": "names: [tire, pool]",
    "train/labels/a.txt": "1 0.5 0.5 0.25 0.5",
    "train/images/a.png": encode_png(),
}


def write_files(directory, texts_by_name):
    for name, text in texts_by_name.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def build_coco(bbox, size_wh=(100, 50), name="tire", **fields):
    return json.dumps(
        {
            "images": [{"id": 1, "file_name": "a.png", "width": size_wh[0], "height": size_wh[1]}],
            "categories": [{"id": 1, "name": name}],
            "annotations": [{"image_id": 1, "category_id": 1, "bbox": bbox, **fields}],
        }
    )


def list_boxes(*paths):
    """Return the label and pixel coordinates of each training box."""
    samples = find_labeled_data(*paths).samples
    return [(box.label, *np.round(box.xyxy, 3).tolist()) for sample in samples for box in sample.annotations.boxes]


def test_cvat_frame_numbers_restart_in_each_subset(tmp_directory):
    tasks = [("a", "Test", 9, 3), ("b", "Train", 39, 25), ("c", "Train", 19, 40 + 7)]
    meta = body = ""
    for task_id, (name, subset, stop, frame) in enumerate(tasks):
        task = build_task_xml(stop=stop, name=name, task_id=task_id)
        meta += task.replace("</task>", f"<subset>{subset}</subset></task>")
        body += f'<track task_id="{task_id}" label="tire">{build_box_xml(frame)}</track>'
    videos = read_annotations(write_cvat(tmp_directory / "p.xml", f"<project><tasks>{meta}</tasks></project>", body))
    assert [(video.media_name, video.boxes[0].frame) for video in videos] == [("a", 3), ("b", 25), ("c", 7)]


@pytest.mark.parametrize(
    ("rotation", "expected"),
    [(90, (20, 0, 40, 40)), (30, (7.6795, 1.3397, 52.3205, 38.6603)), ("none", (10, 10, 50, 30))],
)
def test_rotation_attribute_is_applied_in_coco_and_voc(tmp_directory, rotation, expected):
    (tmp_directory / "a.json").write_text(
        build_coco([10, 10, 40, 20], attributes={"rotation": rotation}, segmentation=[])
    )
    attributes = f"<attributes><attribute><name>rotation</name><value>{rotation}</value></attribute></attributes>"
    text = write_voc(tmp_directory / "a.xml", ("tire", (10, 10, 50, 30))).read_text()
    (tmp_directory / "a.xml").write_text(text.replace("</object>", f"{attributes}</object>"))
    for name in ("a.json", "a.xml"):
        assert read_annotations(tmp_directory / name)[0].boxes[0].xyxy == pytest.approx(expected, abs=1e-4)


def test_coco_bbox_of_a_segmentation_is_not_rotated_again(tmp_directory):
    fields = {"attributes": {"rotation": 90}, "segmentation": [[10, 10, 50, 10, 50, 30]]}
    (tmp_directory / "a.json").write_text(build_coco([10, 10, 40, 20], **fields))
    assert read_annotations(tmp_directory / "a.json")[0].boxes[0].xyxy == (10, 10, 50, 30)


@pytest.mark.parametrize(
    ("image_directory", "label_directory", "names_file", "names_text"),
    [
        ("{}/images", "{}/labels", "data.yaml", "train: ../train/images\nnames: ['tire', 'pool']"),
        ("images/{}", "labels/{}", "pools.yml", "names:\n  1: pool\n  0: tire"),
        ("obj_{}_data", "obj_{}_data", "obj.names", "tire\r\npool\r\n"),
        ("{}", "{}", "classes.txt", "\ufefftire\npool"),
    ],
)
def test_yolo_layouts_pair_each_subset_with_its_own_image(
    tmp_directory, image_directory, label_directory, names_file, names_text
):
    write_files(tmp_directory, {names_file: names_text, "README.txt": "2 classes"})
    for subset, size_wh, class_index in (("train", (100, 50), 0), ("val", (200, 100), 1)):
        write_image(tmp_directory / image_directory.format(subset) / "a.b.jpg", size_wh)
        write_files(tmp_directory, {f"{label_directory.format(subset)}/a.b.txt": f"{class_index} 0.5 0.4 0.2 0.4\n"})
    expected = [("tire", 40, 10, 60, 30), ("pool", 80, 20, 120, 60)]
    assert list_boxes(tmp_directory) == expected
    assert find_labeled_data(tmp_directory).skipped == []
    assert inspect(str(tmp_directory))["classes"] == {"pool": 1, "tire": 1}


@pytest.mark.parametrize(
    ("row", "config"),
    [
        ("0 0.1 0.2 0.3 0.2 0.2 0.6", ""),
        ("0 0.2 0.2 0.3 0.4 0.2 0.6 0.1 0.4", ""),
        ("0 0.1 0.2 0.3 0.2 0.2 0.6 0.97", ""),
        ("0 0.2 0.4 0.2 0.4 17", ""),
        ("0 0.2 0.4 0.2 0.4 0.9 0.9 2 0.8 0.8 2", "kpt_shape: [2, 3]"),
        ("  0.0\t0,2 0,4  2e-1 0,4\r\n\r\n", ""),
        ("\r0 0.2 0.4 0.2 0.4\r", ""),
    ],
    ids=["polygon", "oriented", "confidence", "track", "keypoints", "locale", "carriage-return"],
)
def test_yolo_row_forms_give_the_enclosing_box(tmp_directory, row, config):
    write_image(tmp_directory / "a.png")
    write_files(tmp_directory, {"data.yaml": f"names: [no]\n{config}", "a.txt": row})
    assert list_boxes(tmp_directory) == [("no", 10, 10, 30, 30)]


def test_yolo_empty_file_is_background_and_missing_file_is_unlabeled(tmp_directory):
    write_files(tmp_directory, YOLO_MEMBERS | {"train/labels/empty.txt": ""})
    write_image(tmp_directory / "train/images/empty.png")
    write_image(tmp_directory / "train/images/unlabeled.png")
    samples = find_labeled_data(tmp_directory).samples
    assert [(sample.path.name, len(sample.annotations.boxes)) for sample in samples] == [("a.png", 1), ("empty.png", 0)]
    assert samples[1].annotations.classes == {"tire", "pool"}


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("train/labels/a.txt", "0 0.5 0.5 0.1 0.1\n2 0.5 0.5 0.1 0.1", "line 2: class 2 is not among the 2 in data"),
        ("train/labels/a.txt", "0 32 24 10 10", "coordinate 32 is not a fraction"),
        ("train/labels/a.txt", "0 0.5 0.5", "at least 4 coordinates"),
        ("data.yaml", "names: [tire", "data.yaml: is not valid YAML"),
        ("train/classes.txt", "", "classes.txt: is empty"),
        ("data.yaml", "nc: 2", "data.yaml: has no valid `names`"),
    ],
)
def test_invalid_yolo_error_names_cause(tmp_directory, name, text, cause):
    write_files(tmp_directory, YOLO_MEMBERS | {name: text})
    with pytest.raises(InputError, match=cause):
        inspect(str(tmp_directory))


def test_yolo_without_class_names_is_listed_once(tmp_directory):
    write_files(tmp_directory, {"labels/a.txt": "0 0.5 0.5 0.1 0.1", "labels/b.txt": "0 0.5 0.5 0.1 0.1"})
    annotation_sets, [skipped] = read_all_annotations(sorted((tmp_directory / "labels").iterdir()))
    assert annotation_sets == []
    assert "data.yaml or classes.txt" in skipped.reason


def test_labelme_shapes_are_enclosed(tmp_directory):
    shapes = [
        {"label": "tire", "shape_type": "rectangle", "points": [[30, 5], [10, 25]], "flags": {"has_water": True}},
        {"label": "tire", "shape_type": "circle", "points": [[50, 20], [53, 24]]},
        {"label": "pool", "shape_type": "polygon", "points": [[1, 2], [9, 4], [5, 8]]},
        {"label": "pool", "shape_type": "line", "points": [[1, 2], [9, 4]]},
    ]
    for name, image_shapes in (("a", shapes), ("b", [])):
        write_image(tmp_directory / f"{name}.png")
        document = {"shapes": image_shapes, "imagePath": f"..\\old\\{name}.png", "imageWidth": 100, "imageHeight": 50}
        (tmp_directory / f"{name}.json").write_text(json.dumps(document))
    assert list_boxes(tmp_directory) == [("tire", 10, 5, 30, 25), ("tire", 45, 15, 55, 25), ("pool", 1, 2, 9, 8)]
    labeled, background = (sample.annotations for sample in find_labeled_data(tmp_directory).samples)
    assert labeled.dropped_count == 1
    assert labeled.boxes[0].attributes == (None, True)
    assert background.classes == {"tire", "pool"}


def test_second_file_for_one_image_and_class_is_listed(tmp_directory):
    write_image(tmp_directory / "a.png")
    (tmp_directory / "1.json").write_text(build_coco([10, 10, 20, 20]))
    (tmp_directory / "2.json").write_text(build_coco([20, 20, 20, 20], (200, 100), "pool"))
    write_voc(tmp_directory / "a.xml", ("tire", (50, 5, 60, 15)), size_wh=(0, 0))
    assert list_boxes(tmp_directory) == [("tire", 10, 10, 30, 30), ("pool", 10, 10, 20, 20)]
    [skipped] = find_labeled_data(tmp_directory).skipped
    assert skipped.input == str(tmp_directory / "a.xml")
    assert f"'tire' boxes on a.png are not used: {tmp_directory / '1.json'}" in skipped.reason
    assert inspect(str(tmp_directory))["skipped"] == [vars(skipped)]


def test_inspect_samples_the_first_50_boxes_in_pixels(tmp_directory):
    write_files(tmp_directory, YOLO_MEMBERS | {"train/labels/a.txt": "1 0.5 0.5 0.25 0.5\n" * 60})
    expected = {"source": "train/images/a.png", "frame": 0, "label": "pool", "xyxy": [24, 12, 40, 36]}
    assert inspect(str(tmp_directory))["sample"] == [expected] * 50
    assert inspect(str(tmp_directory / "train/labels/a.txt"))["sample"][0]["xyxy"] == expected["xyxy"]


@pytest.mark.parametrize("separator", ["/", "\\"])
def test_inspect_reads_a_zip_in_place(tmp_directory, separator):
    members = {f"São/{name}".replace("/", separator): content for name, content in YOLO_MEMBERS.items()}
    (tmp_directory / "set.zip").write_bytes(build_zip(members | {"__MACOSX/São/train/labels/._a.txt": "0 1 1 1 1"}))
    for path in (tmp_directory, tmp_directory / "set.zip"):
        description = inspect(str(path))
        assert description["sample"] == [
            {"source": "set.zip!/São/train/images/a.png", "frame": 0, "label": "pool", "xyxy": [24, 12, 40, 36]}
        ]
        assert description["skipped"] == []
    assert list(tmp_directory.iterdir()) == [tmp_directory / "set.zip"]


@pytest.mark.parametrize("is_remote", [False, True])
def test_zip_member_is_readable_after_pickling_and_from_its_string(tmp_directory, monkeypatch, is_remote):
    (tmp_directory / "bucket").mkdir()
    monkeypatch.setattr(
        "vbd.io.remote.s3.get_s3_filesystem", lambda _: DirFileSystem(str(tmp_directory), LocalFileSystem())
    )
    archive = resolve_path("s3://bucket/set.zip" if is_remote else str(tmp_directory / "set.zip"))
    archive.write_bytes(build_zip({"images/a.png": encode_png()}))
    (tmp_directory / "a.png").write_bytes(encode_png())
    [member] = list_member_paths(archive)
    assert str(member) == f"{archive}!/images/a.png"
    for copy in (pickle.loads(pickle.dumps(member)), resolve_member_path(resolve_path(str(member)))):
        assert copy == member
        assert read_image(copy).shape == (48, 64, 3)
        assert fingerprint_file(copy) == fingerprint_file(tmp_directory / "a.png")


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"../b.txt": "0 0.5 0.5 0.1 0.1"}, "unsafe path '../b.txt'"),
        ({"/b.png": ""}, "unsafe path '/b.png'"),
        ({"flight.mp4": "video"}, "cannot be decoded inside a zip; unzip it"),
    ],
)
def test_invalid_zip_error_names_cause(tmp_directory, members, cause):
    (tmp_directory / "set.zip").write_bytes(build_zip(YOLO_MEMBERS | members))
    with pytest.raises(InputError, match=cause):
        inspect(str(tmp_directory / "set.zip"))


def test_zip_over_the_size_limit_is_refused(tmp_directory, monkeypatch):
    monkeypatch.setattr("vbd.io.archives.MAX_FILE_BYTES", 1 << 20)
    (tmp_directory / "set.zip").write_bytes(build_zip(YOLO_MEMBERS | dict.fromkeys(["b.png", "c.png"], bytes(1 << 20))))
    with pytest.raises(InputError, match="unpacks to 2 MB, over the limit of 1 MB; unzip it"):
        inspect(str(tmp_directory / "set.zip"))


def test_zip_with_unbounded_compression_is_refused(tmp_directory):
    with zipfile.ZipFile(tmp_directory / "set.zip", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("a.json", build_coco([1, 1, 2, 2]))
    with pytest.raises(InvalidFileError, match="other than deflate"):
        inspect(str(tmp_directory / "set.zip"))


def test_zip_beside_its_extracted_copy_counts_once(tmp_directory):
    (tmp_directory / "set.zip").write_bytes(build_zip(YOLO_MEMBERS))
    (tmp_directory / "photos.zip").write_bytes(build_zip({"a.png": encode_png()}))
    write_files(tmp_directory / "extracted", YOLO_MEMBERS)
    description = inspect(str(tmp_directory))
    assert [box["source"] for box in description["sample"]] == ["extracted/train/images/a.png"]
    assert description["skipped"] == []


def test_training_reads_labels_and_images_from_a_zip(tmp_directory):
    (tmp_directory / "set.zip").write_bytes(build_zip(YOLO_MEMBERS))
    assert list_boxes(tmp_directory / "set.zip") == [("pool", 24, 12, 40, 36)]
    assert list_boxes(tmp_directory) == [("pool", 24, 12, 40, 36)]


def test_zipped_labels_find_the_image_beside_the_zip(tmp_directory):
    (tmp_directory / "task.zip").write_bytes(
        build_zip({"annotations/instances_default.json": build_coco([1, 2, 3, 4])})
    )
    write_image(tmp_directory / "a.png")
    assert list_boxes(tmp_directory / "task.zip") == [("tire", 1, 2, 4, 6)]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("data.yaml", ["train", "val"]), ("images/train", ["train"]), ("labels/val", ["val"])],
)
def test_yolo_input_selects_its_subsets(tmp_directory, name, expected):
    write_files(tmp_directory, {"data.yaml": "names: [tire]"})
    for subset in ("train", "val"):
        write_image(tmp_directory / f"images/{subset}/a.png")
        write_files(tmp_directory, {f"labels/{subset}/a.txt": "0 0.5 0.5 0.1 0.1"})
    data = find_labeled_data(tmp_directory / name)
    assert [sample.path.parent.name for sample in data.samples] == expected
    assert data.skipped == []
