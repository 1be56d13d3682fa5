"""The fieldwork outputs of scans and comparisons, with the demo's model."""

import json
import shutil
from dataclasses import replace

import av
import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image
from upath import UPath

from tests.helpers import images
from tests.helpers.pages import (
    DESKTOP_VIEWPORT,
    FORMULA_INJECTION,
    PHONE_VIEWPORT,
    click_marker,
    open_page,
    read_site_card,
)
from vbd import workflows
from vbd.drone.annotations.reader import read_annotations
from vbd.drone.boxes import compute_pairwise_iou
from vbd.errors import InputError
from vbd.synthetic import drone_flight, drone_scene

SCENE = drone_scene.build_scene(2, row_count=5)
"""The scene that the demo scans."""


def run_scan(demo, inputs, output_directory, **settings):
    return workflows.drone_scan(
        workflows.ScanSettings(model=demo.training.out, inputs=inputs, out=output_directory, **settings)
    )


def run_comparison(before, after, output_directory, **settings):
    summary = workflows.drone_compare(
        workflows.DroneCompareSettings(before=before, after=after, out=output_directory, **settings)
    )
    return summary, pd.read_csv(output_directory / "changes.csv").set_index("id")


def fill_outcomes(path, outcomes):
    workbook = openpyxl.load_workbook(str(path))
    for row in list(workbook.worksheets[0].rows)[1:]:
        row[-1].value = outcomes.get(row[2].value, row[-1].value)
    workbook.save(str(path))


@pytest.fixture(scope="module")
def image_scan(demo, tmp_path_factory):
    """One scan of the scene as photos with a wrong yaw, as an orthophoto 1 km east, and as a plain image."""
    directory = UPath(tmp_path_factory.mktemp("stills"))
    photos = directory / "in" / FORMULA_INJECTION
    photos.mkdir(parents=True)
    damaged = images.write_photo_survey(photos, SCENE, lambda yaw: yaw)[3]
    damaged.write_bytes(damaged.read_bytes()[:9000])
    pixels, transform = images.render_orthophoto(SCENE)
    images.write_orthophoto(directory / "in/ortho.tif", pixels, transform.translation(1000, 0) @ transform)
    Image.fromarray(pixels).save(str(directory / "bare.png"))
    Image.fromarray(pixels[:50]).save(str(directory / "in/screenshot.png"))
    return run_scan(demo, [directory / "in", directory / "bare.png"], directory / "out", gsd=0.1)


def test_photos_orthophoto_and_plain_image_each_yield_sites(image_scan):
    output_directory = UPath(image_scan.out)
    table = pd.read_csv(output_directory / "sites.csv")
    photo_sites, orthophoto_sites, plain_sites = (
        table[table.source.str.endswith(suffix)] for suffix in (".JPG", ".tif", ".png")
    )
    shifted_scene = replace(SCENE, objects=[replace(item, position_m=item.position_m + 1000) for item in SCENE.objects])
    for sites, scene, tolerance_m in ((photo_sites, SCENE, 1.5), (orthophoto_sites, shifted_scene, 0.4)):
        assert (images.compute_errors_m(sites, scene) < tolerance_m).mean() >= 0.8
        assert len(sites) <= len(scene.objects) + 2
    east, north = images.render_orthophoto(SCENE)[1] @ (plain_sites.x.to_numpy(), plain_sites.y.to_numpy())
    distances_m = abs(np.subtract.outer(east + 1j * north, [item.position_m for item in SCENE.objects]))
    assert plain_sites.lon.isna().all()
    assert (distances_m.min(axis=0) < 0.4).mean() >= 0.8
    assert [UPath(entry.input).name for entry in image_scan.skipped] == ["DJI_0993.JPG"]
    assert all(
        any(fragment in note for note in image_scan.notes) for fragment in ("yaw was wrong", "screenshot", "in pixels")
    )
    labels = read_annotations(output_directory / f"tubes/{FORMULA_INJECTION}.xml")
    assert sum(len(item.boxes) for item in labels) == photo_sites.detections.sum()
    assert len(labels) == 19


@pytest.mark.slow
def test_comparison_keeps_ids_and_outcomes_across_three_surveys(demo, tmp_directory):
    shutil.copytree(demo.scan.out, tmp_directory / "first")
    first_sites = pd.read_csv(tmp_directory / "first/sites.csv").set_index("id")
    east, north = drone_flight.LOCAL_PROJECTION(first_sites.lon.to_numpy(), first_sites.lat.to_numpy())
    pixels, transform = images.render_orthophoto(SCENE)
    removed_ids = first_sites.index[(first_sites.label == "watertank") & (north < 45)][:2]
    for x, y in (~transform @ (east[site_id - 1], north[site_id - 1]) for site_id in removed_ids):
        pixels[int(y) - 18 : int(y) + 18, int(x) - 18 : int(x) + 18] = 150
    pixels[: int((~transform @ (0, 64))[1])] = 0
    images.write_orthophoto(tmp_directory / "later.tif", pixels, transform.translation(3, -2) @ transform, alpha=False)
    run_scan(demo, tmp_directory / "later.tif", tmp_directory / "second")
    remaining_id = int(first_sites.index[(first_sites.label == "watertank") & (north < 45)][2])
    fill_outcomes(tmp_directory / "first/visits.xlsx", {int(removed_ids[0]): "taken away", remaining_id: "nobody home"})

    summary, changes = run_comparison(
        tmp_directory / "first", tmp_directory / "second", tmp_directory / "changes", language="it"
    )
    # The demo's model has many low-confidence tank detections, and one of those can leave a removal unconfirmed.
    gone_ids = set(changes.index[changes.change == "gone"])
    assert gone_ids
    assert gone_ids <= set(removed_ids)
    assert set(changes.change[removed_ids]) <= {"gone", "unconfirmed"}
    assert set(changes.change[first_sites.index[north > 65]]) == {"not_flown"}
    assert (changes.change[first_sites.index[north < 60].difference(removed_ids)] == "remains").mean() >= 0.85
    assert summary.metrics["offset_m"] == pytest.approx(3.6, abs=0.7)
    assert changes.earlier_outcome.dropna().to_dict() == {removed_ids[0]: "taken away", remaining_id: "nobody home"}
    visits = pd.read_excel(tmp_directory / "changes/visits.xlsx").set_index("ID")
    assert set(visits.index) == set(changes.index) - gone_ids
    assert visits.Esito.isna().all()
    assert (tmp_directory / "changes" / changes.crop[remaining_id]).read_bytes() == (
        tmp_directory / f"second/crops/{changes.id_after[remaining_id]:05.0f}.jpg"
    ).read_bytes()

    for text in ("lid ordered", "lid fitted", None):
        fill_outcomes(tmp_directory / "second/visits.xlsx", {int(changes.id_after[remaining_id]): text})
        run_comparison(tmp_directory / "first", tmp_directory / "second", tmp_directory / "changes", language="it")
        outcomes = pd.read_excel(tmp_directory / "changes/visits.xlsx").set_index("ID").Esito
        assert outcomes.dropna().to_dict() == ({remaining_id: text} if text else {})

    _, third_changes = run_comparison(tmp_directory / "changes", tmp_directory / "first", tmp_directory / "third")
    assert (third_changes.change[remaining_id], third_changes.earlier_outcome[remaining_id]) == (
        "remains",
        "nobody home",
    )
    assert third_changes.index[third_changes.change == "new"].min() > changes.index.max()
    assert (third_changes.change == "new").sum() == len(gone_ids)
    with pytest.raises(InputError, match="finished `vbd drone scan`"):
        run_comparison(demo.training.out, tmp_directory / "second", tmp_directory / "none")


@pytest.mark.slow
def test_rescan_keeps_ids_outcomes_and_edits_and_writes_review_video(demo, flight_video, tmp_directory):
    output_directory = tmp_directory / "out"
    shutil.copytree(demo.scan.out, output_directory)
    before = pd.read_csv(output_directory / "sites.csv").set_index("id")
    fill_outcomes(output_directory / "visits.xlsx", {site_id: f"visit {site_id}" for site_id in before.index})
    (output_directory / "tubes/survey.xml").write_text("<annotations>corrected</annotations>")
    edited_contents = {(output_directory / name).read_bytes() for name in ("visits.xlsx", "tubes/survey.xml")}
    run_scan(demo, flight_video, output_directory, tau=float(before.score.median()), mu=0.9, review_video=True)
    after = pd.read_csv(output_directory / "sites.csv").set_index("id")
    visits = pd.read_csv(output_directory / "visits.csv").set_index("ID")
    assert 0 < len(after) < len(before)
    assert abs(after.lon - before.lon[after.index]).max() < 1e-5
    assert visits.Outcome.tolist() == [f"visit {site_id}" for site_id in visits.index]
    assert {file.read_bytes() for file in (output_directory / "edited").iterdir()} == edited_contents

    box = next(box for box in read_annotations(output_directory / "tubes/survey.xml")[0].boxes if min(box.xyxy) > 40)
    with av.open(str(output_directory / "review/survey.mp4")) as review, av.open(str(flight_video)) as original:
        review_frames, original_frames = (list(video.decode(video=0)) for video in (review, original))
    assert [frame.time for frame in review_frames] == pytest.approx([frame.time for frame in original_frames], abs=1e-3)
    difference = abs(
        np.subtract(
            *(frames[box.frame].to_ndarray(format="rgb24") for frames in (review_frames, original_frames)), dtype=int
        )
    )
    left, top, _, bottom = map(round, box.xyxy)
    assert difference[top:bottom, left - 2 : left].mean() > 25 > 5 * np.median(difference)


def test_exported_tubes_are_sorted_by_uncertainty_and_match_ground_truth(demo, flight_video):
    output_directory = UPath(demo.scan.out)
    classes = ["tire", "watertank"]
    uncertainties = pd.read_csv(output_directory / "tubes/doubts.csv")
    assert uncertainties.track.tolist() == list(range(len(uncertainties)))
    assert uncertainties.doubt.is_monotonic_decreasing
    exported, _ = read_annotations(output_directory / "tubes/survey.xml")[0].to_boxes(classes)
    ground_truth, _ = read_annotations(flight_video.with_suffix(".xml"))[0].to_boxes(classes)
    best_ious = [
        compute_pairwise_iou(
            ground_truth.xyxy[ground_truth.frame == frame], exported.xyxy[exported.frame == frame]
        ).max(axis=1, initial=0)
        for frame in set(ground_truth.frame)
    ]
    assert (np.concatenate(best_ious) > 0.5).mean() > 0.8
    assert (output_directory / "tubes/survey.xml").read_text().count('keyframe="1"') < len(exported) / 4


@pytest.mark.slow
def test_exported_annotations_train_a_model(demo, flight_video, image_scan, tmp_directory, tmp_path_factory):
    video = shutil.copy(flight_video, tmp_path_factory.mktemp("unlabelled"))  # Without its label file.
    photos = UPath(image_scan.settings["inputs"][0]) / FORMULA_INJECTION
    data = [
        UPath(demo.scan.out, "tubes/survey.xml"),
        video,
        UPath(image_scan.out, f"tubes/{FORMULA_INJECTION}.xml"),
        photos,
    ]
    settings = {"recipe": "compact", "weights": "random", "steps": 2, "crop_px": 64, "gsd": 0.07, "name": "again"}
    summary = workflows.drone_train(workflows.TrainSettings(data=data, out=tmp_directory, **settings))
    card = json.loads((tmp_directory / "model/card.json").read_text())
    assert not summary.skipped
    assert card["states"] == {"watertank": ["open"]}
    assert min(card["training_boxes"].values()) > 50


@pytest.mark.parametrize("viewport", [DESKTOP_VIEWPORT, PHONE_VIEWPORT], ids=["desktop", "phone"])
def test_demo_reports_work_in_browser(browser, demo, image_scan, countryside, viewport):
    for summary in (demo.scan, image_scan):
        site = pd.read_csv(UPath(summary.out, "sites.csv")).dropna(subset="lon").iloc[0]
        with open_page(browser, UPath(summary.out, "report.html"), viewport) as page:
            page.locator(f"tr[data-key=site{site.id}] img").click()
            assert read_site_card(page)["Position"] == f"{site.lat:.6f}, {site.lon:.6f}"
            assert page.locator("#map .leaflet-image-layer").count() == 1 + (summary is image_scan)
    [report] = countryside.glob("map/*/report.html")
    with open_page(browser, report, viewport) as page:
        click_marker(page, "trap1")
        assert float(read_site_card(page)["Probability"]) == pytest.approx(
            pd.read_csv(report.with_name("new_traps.csv")).probability[0], abs=0.005
        )
    for summary, score, min_image_count in (
        (demo.training, demo.training.metrics["site"]["tire"]["f1"], 4),
        (demo.satellite.training, demo.satellite.training.metrics["roc_auc"], 3),
    ):
        with open_page(browser, UPath(summary.out, "report.html"), viewport) as page:
            assert f"{score:.3f}" in page.inner_text(".figures")
            assert page.locator(".pictures img").count() >= min_image_count
            assert {"Baselines", "Scores on held-out data"} <= set(page.locator("h2").all_text_contents())
