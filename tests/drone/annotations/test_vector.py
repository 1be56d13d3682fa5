"""Vector layers as the labels of orthophotos."""

import json

import numpy as np
import pytest
import shapely
from PIL import Image
from pyproj import CRS

from tests.drone.annotations.test_formats import write_files
from tests.drone.annotations.test_reader import find_labeled_data, write_image, write_voc
from tests.helpers.fuzzing import build_zip
from tests.helpers.vector_labels import TRANSFORM, encode_geojson, encode_kml, encode_layers, make_box, write_geotiff
from tests.workflows.drone.training.test_plan import plan_training
from vbd.errors import InputError
from vbd.workflows import inspect

GROUND = np.full((200, 300, 3), 90, np.uint8)
POOL = make_box(20, 30, 60, 50)
TANK = make_box(200, 100, 215, 115)
WEST = make_box(0, 0, 150, 200)
EAST = make_box(150, 0, 300, 200)
POOL_BOX = ("pool", 20, 30, 60, 50)
TANK_BOX = ("tank", 200, 100, 215, 115)
FEATURES = [(POOL, {"Classe": "pool"}), (TANK, {"Classe": "tank"})]
UNTITLED_KML = encode_kml({"pool": [(POOL, "Untitled Polygon")], "tank": [(TANK, "Polígono sem título")]})


def encode_shapes(*shapes):
    return encode_geojson([(shape, {}) for shape in shapes])


def list_boxes(data):
    return sorted(
        (box.label, *np.round(box.xyxy, 2).tolist()) for sample in data.samples for box in sample.annotations.boxes
    )


@pytest.fixture
def orthophoto_path(tmp_directory):
    return write_geotiff(tmp_directory / "ortho.tif", GROUND)


@pytest.mark.parametrize(
    "files",
    [
        {"labels.geojson": encode_geojson(FEATURES)},
        {"labels.json": encode_geojson(FEATURES)},
        {"pool.geojson": encode_shapes(POOL), "tank.geojson": encode_shapes(TANK)},
        {"pool/pool.geojson": encode_shapes(POOL), "tank/tank.geojson": encode_shapes(TANK)},
        encode_layers("labels.gpkg", {"objects": FEATURES}),
        encode_layers("labels.gpkg", {"pool": [(POOL, {})], "tank": [(TANK, {})], "gcp": [(POOL.centroid, {})]}),
        encode_layers("labels.shp", {"labels": FEATURES}),
        {"labels.zip": build_zip(encode_layers("labels.shp", {"labels": FEATURES}))},
        {"labels.kml": encode_kml({"My Places": [(POOL, "pool 12"), (TANK, "tank")]})},
        {"labels.kml": UNTITLED_KML},
        {"labels.kmz": build_zip({"doc.kml": UNTITLED_KML})},
        {"labels.geojson": encode_geojson(FEATURES), "copy.kml": UNTITLED_KML},
    ],
    ids="+".join,
)
def test_each_format_gives_the_same_boxes(tmp_directory, orthophoto_path, files):
    write_files(tmp_directory, files)
    write_geotiff(tmp_directory / "dsm.tif", np.ones((200, 300, 1), np.float32))
    data = find_labeled_data(tmp_directory)
    assert list_boxes(data) == [POOL_BOX, TANK_BOX]
    assert data.skipped == []
    assert data.samples[0].get_median_spec().gsd_m == pytest.approx(0.1, rel=1e-3)


@pytest.mark.parametrize("names", [["ortho.tif"], ["labels.geojson"], ["ortho.tif", "labels.geojson"]])
def test_input_file_finds_sibling_files(tmp_directory, orthophoto_path, names):
    write_files(
        tmp_directory, {"labels.geojson": encode_geojson(FEATURES), "Área verificada.geojson": encode_shapes(WEST)}
    )
    assert list_boxes(find_labeled_data(*(tmp_directory / name for name in names))) == [POOL_BOX]


def test_selected_geopackage_layer_keeps_checked_area(tmp_directory, orthophoto_path):
    layers = {"objects": FEATURES, "districts": [(make_box(-5000, -5000, 5000, 5000), {})], "AOI": [(EAST, {})]}
    write_files(tmp_directory, encode_layers("labels.gpkg", layers))
    assert list_boxes(find_labeled_data(orthophoto_path, f"{tmp_directory}/labels.gpkg|layername=objects")) == [
        TANK_BOX
    ]


def test_adjoining_files_with_world_files_are_one_mosaic(tmp_directory):
    for left in (0, 40):
        Image.fromarray(GROUND[:, :40] if left == 0 else GROUND[:, 40:]).save(str(tmp_directory / f"{left}.png"))
        x, y = TRANSFORM @ (left + 0.5, 0.5)
        write_files(tmp_directory, {f"{left}.pgw": f"0.1\n0\n0\n-0.1\n{x}\n{y}\n", f"{left}.prj": CRS(31983).to_wkt()})
    write_files(tmp_directory, {"labels.geojson": encode_geojson(FEATURES)})
    data = find_labeled_data(tmp_directory)
    assert list_boxes(data) == [POOL_BOX, TANK_BOX]
    assert [path.name for path in data.digests] == ["0.png", "40.png", "labels.geojson"]


def test_layer_is_matched_to_survey_by_directory_or_name(tmp_directory):
    for index, name in enumerate(["2023/ortho", "2024/ortho", "both/march", "both/april"]):
        write_geotiff(tmp_directory / f"{name}.tif", GROUND + 30 * index)
    pool, tank = (encode_geojson([feature]) for feature in FEATURES)
    write_files(tmp_directory, {"2023/a.geojson": pool, "2024/a.geojson": tank})
    write_files(tmp_directory, {"both/march.geojson": tank, "both/april.geojson": pool})
    labels = {
        str(sample.path.relative_to(tmp_directory)): [box.label for box in sample.annotations.boxes]
        for sample in find_labeled_data(tmp_directory).samples
    }
    assert labels == {
        "2023/ortho.tif": ["pool"],
        "2024/ortho.tif": ["tank"],
        "both/march.tif": ["tank"],
        "both/april.tif": ["pool"],
    }


def test_fields_give_the_class_and_the_attributes(tmp_directory, orthophoto_path):
    features = [(POOL, {"objeto": 7, "open": True}), (TANK, {"objeto": None, "open": None})]
    write_files(tmp_directory, {"labels.geojson": encode_geojson([*features, (POOL.centroid, {"objeto": 7})])})
    [sample] = plan_training(tmp_directory, class_field="Objeto").training_data.samples
    assert [(box.label, box.attributes) for box in sample.annotations.boxes] == [("7", (True, None))]
    assert sample.annotations.dropped_count == 2
    # The polygon without a class is hidden, not trained as background.
    assert sample.checked_area.area == pytest.approx(300 * 200 - 15 * 15, abs=1)
    with pytest.raises(InputError, match=r"no values in the field 'kind'.*it has objeto, open"):
        plan_training(tmp_directory, class_field="kind")


def test_out_of_range_coordinate_is_rejected(tmp_directory, orthophoto_path):
    write_files(tmp_directory, encode_layers("pool.shp", {"pool": [(shapely.box(0, 0, 1e200, 1e200), {})]}))
    with pytest.raises(InputError, match="has a coordinate that is not a number below"):
        find_labeled_data(tmp_directory)


def test_inspect_gives_each_box_in_the_pixels_of_its_file(tmp_directory):
    write_geotiff(tmp_directory / "a.tif", GROUND[:, :150])
    write_geotiff(tmp_directory / "b.tif", GROUND[:, 150:], left=150)
    write_files(tmp_directory, {"labels.geojson": encode_geojson(FEATURES)})
    description = inspect(str(tmp_directory))
    assert [description[key] for key in ("kind", "images", "classes")] == ["labels", 2, {"pool": 1, "tank": 1}]
    assert [(box["source"], box["xyxy"]) for box in description["sample"]] == [
        ("a.tif", [20, 30, 60, 50]),
        ("b.tif", [50, 100, 65, 115]),
    ]
    write_image(tmp_directory / "chip.png")
    write_voc(tmp_directory / "chip.xml", ("tire", (1, 1, 9, 9)))
    assert inspect(str(tmp_directory))["classes"] == {"pool": 1, "tank": 1, "tire": 1}


def test_inspect_does_not_treat_zones_as_labels(tmp_directory, orthophoto_path):
    write_files(tmp_directory, {"zones.geojson": encode_shapes(make_box(-5000, -5000, 5000, 5000))})
    description = inspect(str(tmp_directory))
    assert description["kind"] == "pictures"
    assert "too large for objects" in description["notes"][0]


def test_each_part_of_a_multipolygon_is_an_object(tmp_directory, orthophoto_path):
    write_files(tmp_directory, {"pool.geojson": encode_shapes(shapely.MultiPolygon([POOL, TANK]))})
    assert list_boxes(find_labeled_data(tmp_directory)) == [POOL_BOX, ("pool", *TANK_BOX[1:])]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"checked.geojson": encode_shapes(WEST)[:-9]}, "checked.geojson: is not a whole GeoJSON"),
        ({"checked.geojson": encode_shapes(WEST.boundary)}, "holds no polygon"),
        ({"checked.geojson": json.dumps({"type": "FeatureCollection", "features": []})}, "has no polygon"),
        ({"checked.geojson": encode_shapes(make_box(900, 0, 999, 99))}, "overlaps no labelled orthophoto"),
        ({"zones.geojson": encode_shapes(make_box(-5000, -5000, 5000, 5000))}, "of 1,000 m, too large for objects"),
        ({"plot.geojson": encode_shapes(make_box(1, 1, 299, 199))}, "'plot' polygons that enclose.*name it `checked`"),
        ({"more/pool.geojson": encode_shapes(TANK)}, "labels 'pool' on the same ground"),
        (
            {name: data for name, data in encode_layers("a.shp", {"a": FEATURES}).items() if name != "a.prj"},
            "needs its .prj",
        ),
    ],
)
def test_layer_that_would_train_objects_as_background_is_rejected(tmp_directory, orthophoto_path, files, message):
    write_files(tmp_directory, {"labels.geojson": encode_geojson(FEATURES), **files})
    with pytest.raises(InputError, match=message):
        find_labeled_data(tmp_directory)


def test_two_surveys_under_one_layer_are_refused_unless_one_is_named(tmp_directory, orthophoto_path):
    write_geotiff(tmp_directory / "later.tif", GROUND + 50)
    write_files(tmp_directory, {"labels.geojson": encode_geojson(FEATURES)})
    with pytest.raises(InputError, match=r"could label .*later\.tif or .*ortho\.tif"):
        find_labeled_data(tmp_directory)
    assert [sample.path for sample in find_labeled_data(orthophoto_path, tmp_directory / "labels.geojson").samples] == [
        orthophoto_path
    ]


def test_layers_named_after_their_images_need_a_class_field(tmp_directory, orthophoto_path):
    write_geotiff(tmp_directory / "later.tif", GROUND + 50)
    write_files(tmp_directory, {"ortho.geojson": encode_shapes(POOL), "later.geojson": encode_shapes(POOL)})
    with pytest.raises(InputError, match="each image would get its own class"):
        find_labeled_data(tmp_directory)


def test_layers_that_label_nothing_are_listed(tmp_directory, orthophoto_path):
    files = {"labels.geojson": encode_geojson(FEATURES), "gcp.geojson": encode_shapes(POOL.centroid)}
    write_files(tmp_directory, files | {"far/tire.geojson": encode_shapes(make_box(900, 0, 910, 10))})
    data = find_labeled_data(tmp_directory)
    assert list_boxes(data) == [POOL_BOX, TANK_BOX]
    assert [entry.reason.partition(";")[0] for entry in data.skipped] == [
        "holds no polygon",
        "overlaps no georeferenced image of the inputs",
    ]


def test_layer_beside_other_labels_is_ignored_unless_input_or_checked_area(tmp_directory, orthophoto_path):
    write_voc(tmp_directory / "ortho.xml", ("pool", POOL_BOX[1:]), ("tank", TANK_BOX[1:]), size_wh=(300, 200))
    write_image(tmp_directory / "unlabeled.png")
    write_files(tmp_directory, {"plan.kml": "<kml", "checked.geojson": encode_shapes(EAST)})
    data = find_labeled_data(tmp_directory)
    assert list_boxes(data) == [TANK_BOX]
    assert data.skipped == []
    skipped = find_labeled_data(tmp_directory, tmp_directory / "plan.kml").skipped
    assert [entry.input for entry in skipped] == [str(tmp_directory / "plan.kml")]


def test_one_orthophoto_is_split_by_checked_areas_that_do_not_overlap(tmp_directory, orthophoto_path):
    for name, area in {"west": WEST, "east": EAST, "middle": make_box(100, 0, 250, 200)}.items():
        write_files(tmp_directory, {f"{name}.geojson": encode_geojson([*FEATURES, (area, {"Classe": "checked"})])})
    plan = plan_training(tmp_directory / "west.geojson", test=tmp_directory / "east.geojson")
    assert list_boxes(plan.training_data) == [POOL_BOX]
    assert list_boxes(plan.test_data) == [TANK_BOX]
    assert plan.notes == ["2 objects lie outside the checked area of their set, and were not used in it"]
    with pytest.raises(InputError, match=r"also trained on.*ortho\.tif"):
        plan_training(tmp_directory / "west.geojson", test=tmp_directory / "middle.geojson")
