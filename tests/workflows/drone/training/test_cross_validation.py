"""Cross-validation and threshold tuning: folds, data isolation and MLflow runs."""

import json
import shutil

import mlflow
import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load, save
from upath import UPath

from vbd import workflows
from vbd.cli import main
from vbd.drone.data.folds import Fold
from vbd.drone.detection.model_card import DroneCard, merge_weights
from vbd.drone.media.images import decode_jpeg, resample_image
from vbd.errors import InputError
from vbd.ml.model_card import read_weights
from vbd.runtime.distributed.resources import WorkerResources
from vbd.runtime.distributed.training import WorkerContext
from vbd.synthetic import drone_flight, drone_scene
from vbd.workflows.drone.inference.shard_files import read_encoded_images
from vbd.workflows.drone.training.cross_validation import CrossValidation
from vbd.workflows.drone.training.plan import DroneTrainingPlan


def write_short_flight(directory, name, seed, east_m, frame_count=49):
    route = drone_flight.Route(30 + 1j * (8 + 0.5 * np.arange(frame_count)), [0.0] * frame_count)
    scene = drone_scene.build_scene(seed, row_count=3)
    for file, data in drone_flight.build_flight_files(name, scene, route, east_m).items():
        (directory / file).write_bytes(data)
    return directory / f"{name}.mp4"


def build_settings(demo, **overrides):
    return workflows.TrainSettings(**demo.training.settings | overrides)


def build_cross_validation(demo, mosaics=None, **overrides):
    training_plan = DroneTrainingPlan(build_settings(demo, **overrides))
    resampled_files = [
        (shard.get_result_path(UPath(demo.training.out) / "work/resampling"), images)
        for shard, images in training_plan.resampling_plans[0]
    ]
    return CrossValidation(training_plan, resampled_files, mosaics or {})


def build_trainable(cross_validation, directory, held_out_videos, labels=(0, 1), subset="frames"):
    (directory / "start").write_bytes(save({}))
    run_spec = cross_validation.build_run_spec(
        directory / "start", Fold.from_videos(held_out_videos), subset, list(labels), step_count=2, worker_count=1
    )
    return run_spec.make_trainable(WorkerContext(0, WorkerResources(1, 1, use_gpu=False)))


def test_folds_group_overlapping_videos_and_need_three_by_default(tmp_directory):
    videos = [
        write_short_flight(tmp_directory, name, seed, east_m, frame_count=6)
        for seed, (name, east_m) in enumerate(zip("abcd", (0, 900, 15, 30), strict=True))
    ]

    def build_plan(data, **settings):
        return DroneTrainingPlan(workflows.TrainSettings(data=data, out="unused", **settings))

    folds = build_plan(tmp_directory).folds
    assert [[path.stem for path in fold.held_out_paths] for fold in folds] == [["a", "c", "d"], ["b"]]
    assert len(build_plan(tmp_directory, recipe="paper").folds) == 4
    assert build_plan(videos[:2]).folds == build_plan(tmp_directory, cv="none").folds == []
    overlapping_videos = [videos[0], *videos[2:]]
    assert build_plan(overlapping_videos).folds == []
    assert "separate places" in build_plan(overlapping_videos).notes[-1]
    with pytest.raises(InputError, match="--cv none"):
        build_plan(overlapping_videos, cv="video")
    [(test, training)] = build_plan(videos[:2], test=videos[2]).test_overlaps
    assert (test.source.path, training.source.path) == (videos[2], videos[0])
    assert build_plan(videos[1], test=videos[2]).test_overlaps == []


def test_held_out_frames_are_not_trained_on(demo, tmp_directory):
    cross_validation = build_cross_validation(demo)
    jpegs_by_path = {
        images[0].sample.path: set(read_encoded_images(file)) for file, images in cross_validation.resampled_files
    }
    for fold in cross_validation.training_plan.folds:
        [held_out] = fold.held_out_paths
        trainable = build_trainable(cross_validation, tmp_directory, [held_out])
        [trained_on] = jpegs_by_path.keys() - {held_out}
        assert {example.jpeg for example in trainable.crop_sampler.examples} == jpegs_by_path[trained_on]
        assert {example.jpeg for example in trainable.validation_sampler.examples} == jpegs_by_path[held_out]
        assert jpegs_by_path[trained_on].isdisjoint(jpegs_by_path[held_out])

    # Computing the validation loss changes no state of the network, such as its batch normalization statistics.
    initial_state = {name: tensor.clone() for name, tensor in trainable.network.state_dict().items()}
    trainable.validation_batch_count = 4  # An untrained network detects nothing, so the batches must show an object.
    assert trainable.compute_validation_loss() == trainable.compute_validation_loss() > 0
    assert all(torch.equal(initial_state[name], tensor) for name, tensor in trainable.network.state_dict().items())


@pytest.mark.slow
def test_test_videos_do_not_affect_training_or_tuning(demo, tmp_directory):
    demo_directory = UPath(demo.training.out)
    output_directory = tmp_directory / "out"
    shutil.copytree(demo_directory, output_directory)
    test_video = write_short_flight(tmp_directory, "test", 7, east_m=5000)
    summary = workflows.drone_train(build_settings(demo, test=test_video, out=output_directory, name="tested"))
    # The name of a training's file is a hash of all its inputs.
    assert sorted(file.name for file in output_directory.glob("work/training/*")) == sorted(
        file.name for file in demo_directory.glob("work/training/*")
    )
    for name in ("model/weights.safetensors", "model/card.json", "grid.csv"):
        assert (output_directory / name).read_bytes() == (demo_directory / name).read_bytes()

    scores = pd.read_csv(output_directory / "scores.csv").query(
        "data == 'test' and level == 'frame' and label == 'watertank'"
    )
    assert scores.model.tolist() == ["fold 1", "fold 2", "mean", "std", "final"]
    assert scores.f1.iloc[2:4].tolist() == pytest.approx(
        [scores.f1.iloc[:2].mean(), scores.f1.iloc[:2].std()], abs=1e-5
    )
    final = scores.iloc[-1]
    run = mlflow.get_run(summary.mlflow_run_id)
    assert run.data.metrics["frame/watertank/ap50"] == pytest.approx(final.ap50, abs=1e-6)
    assert final.ap50 > 0.8
    assert pd.read_csv(output_directory / "test_scores.csv").set_index("label").tp["watertank"] == final.tp
    confident_predictions = pd.read_csv(output_directory / "test_predictions.csv").query(
        "label == 'watertank' and score >= @final.tau"
    )
    assert len(confident_predictions) == final.tp + final.fp
    assert ("testing", str(test_video)) in {
        (entry.tags[0].value, entry.dataset.name) for entry in run.inputs.dataset_inputs
    }


def test_metrics_of_overlapping_test_video_are_logged_as_leaky(demo, tmp_directory):
    output_directory = tmp_directory / "out"
    shutil.copytree(demo.training.out, output_directory)  # The job reuses the trained networks.
    video = write_short_flight(tmp_directory, "overlapping", 1, east_m=1000, frame_count=13)
    training = workflows.drone_train(build_settings(demo, test=video, out=output_directory, name="leaky"))
    tuning = workflows.drone_tune(
        workflows.TuneSettings(trained=output_directory, out=tmp_directory / "tuned", tau=0.5)
    )

    # By default, tuning adds a version to the training's registered model.
    assert training.model == "models:/leaky/1"
    assert tuning.model == "models:/leaky/2"

    client = mlflow.MlflowClient()
    for summary in (training, tuning):
        assert any("overlapping.mp4 overlaps the training video east.mp4" in note for note in summary.notes)
        parent = client.get_run(summary.mlflow_run_id)
        children = client.search_runs([parent.info.experiment_id], f"tags.mlflow.parentRunId = '{parent.info.run_id}'")
        assert parent.data.metrics["leaky/frame/watertank/f1"] == summary.metrics["frame"]["watertank"]["f1"]
        held_out_f1 = summary.metrics["held_out"]["mean"]["site"]["watertank"]["f1"]
        assert parent.data.metrics["held_out/mean/site/watertank/f1"] == held_out_f1
        assert len(children) == 2
        for child in children:
            assert {"leaky/test/frame/watertank/f1", "held_out/frame/watertank/f1"} <= child.data.metrics.keys()
        for run in (parent, *children):
            prefixes = {name.split("/")[0] for name in run.data.metrics}
            assert prefixes.isdisjoint({"test", "frame", "mosaic", "tube", "site"})


def test_mlflow_has_parent_run_with_grid_and_child_run_per_fold(demo):
    client = mlflow.MlflowClient()
    output_directory = UPath(demo.training.out)
    parent = client.get_run(demo.training.mlflow_run_id)
    children = client.search_runs([parent.info.experiment_id], f"tags.mlflow.parentRunId = '{parent.info.run_id}'")
    assert parent.info.status == "FINISHED"
    assert parent.data.params["cv"] == "video"
    assert len(children) == 2
    f1 = [child.data.metrics["held_out/site/watertank/f1"] for child in children]
    assert parent.data.metrics["held_out/mean/site/watertank/f1"] == pytest.approx(np.mean(f1))
    assert min(f1) > 0.8
    assert {child.data.tags["vbd.folds"] for child in children} == {parent.data.tags["vbd.folds"]}
    best_steps = [
        min(client.get_metric_history(child.info.run_id, "validation_loss"), key=lambda metric: metric.value).step
        for child in children
    ]
    steps = pd.read_csv(output_directory / "folds.csv").steps.tolist()
    assert sorted(steps[:2]) == sorted(best_steps)
    assert steps[2] == np.ceil(np.median(best_steps))
    assert {"grid.png", "grid.csv", "scores.csv"} <= {file.path for file in client.list_artifacts(parent.info.run_id)}
    grid = client.load_table(parent.info.experiment_id, "grid.json", [parent.info.run_id])
    sites = grid.query("level == 'site' and label == 'tire'")
    assert len(sites) == 99
    assert sites[sites.chosen].f1.item() == sites.f1.max()


@pytest.mark.slow
def test_retuning_needs_no_video_and_scan_uses_its_thresholds(demo, flight_video, tmp_directory, capsys):
    shutil.copytree(demo.training.out, tmp_directory / "trained", ignore=shutil.ignore_patterns("work"))
    command = ["drone", "tune", str(tmp_directory / "trained"), "--out", str(tmp_directory / "tuned")]
    command += ["--beta", "9", "--mu", "0.25", "--name", "retuned"]
    # The stored detections have the videos' absolute paths, so the originals are hidden during the command.
    moved_directory = flight_video.parent.rename(flight_video.parent.with_name("away"))
    try:
        with pytest.raises(SystemExit, match="0"):
            main(command)
    finally:
        moved_directory.rename(flight_video.parent)
    stdout = capsys.readouterr().out
    summary = json.loads((tmp_directory / "tuned/summary.json").read_text())
    assert stdout.startswith("On held-out data")
    assert summary["model"] == "models:/retuned/1"
    assert read_weights(tmp_directory / "tuned/model") == read_weights(tmp_directory / "trained/model")
    grid = pd.read_csv(tmp_directory / "tuned/grid.csv").query("level == 'site' and label == 'tire'")
    assert len(grid) == 11
    assert grid[grid.chosen].f_beta.item() == grid.f_beta.max()

    shutil.copytree(demo.scan.out, tmp_directory / "scan")
    scan_summary = workflows.drone_scan(
        workflows.ScanSettings(inputs=flight_video, model=summary["model"], out=tmp_directory / "scan")
    )
    assert scan_summary.metrics["thresholds"] == {"site": summary["metrics"]["thresholds"]["site"]}
    assert scan_summary.metrics["thresholds"]["site"]["tire"] == {"tau": grid[grid.chosen].tau.item(), "mu": 0.25}


def test_per_class_networks_train_on_mosaic_and_merge_into_one_model(demo, tmp_directory):
    first_video = UPath(demo.training.settings["data"][0])
    cross_validation = build_cross_validation(demo, {first_video: [48, 96]}, networks="per-class")
    tires, tanks = (build_trainable(cross_validation, tmp_directory, [], [label], "mosaic") for label in (0, 1))
    mosaic_images = [image for image in cross_validation.resampled_files[0][1] if image.frame in (48, 96)]
    for label, trainable in enumerate((tires, tanks)):
        assert [len(example.boxes) for example in trainable.crop_sampler.examples] == [
            (image.boxes.label == label).sum() for image in mosaic_images
        ]
        assert trainable.train_step(0) > 0
        assert (trainable.detector.state_head is None) == (label == 0)

    # The demo's network for both classes, split into one network per class.
    model_directory = UPath(demo.training.out) / "model"
    weights_by_prefix = {}
    card = DroneCard.read(model_directory)
    state_dict = load(read_weights(model_directory))
    for label in (0, 1):
        class_state_dict = {name: tensor for name, tensor in state_dict.items() if label or "state_head" not in name}
        for layer, row_indices in (
            ("cls_score", [0, label + 1]),
            ("predictor.bbox_pred", [0, label + 1]),
            ("state_head", [label]),
        ):
            class_state_dict |= {
                name: tensor.unflatten(0, (2 if "state" in name else 3, -1))[row_indices].flatten(0, 1)
                for name, tensor in class_state_dict.items()
                if layer in name
            }
        class_state_dict |= {
            name: tensor.unflatten(0, (-1, 2))[:, label].contiguous()
            for name, tensor in class_state_dict.items()
            if "cls_logits" in name
        }
        weights_by_prefix[f"{label}/"] = save(class_state_dict)
    image = resample_image(decode_jpeg(read_encoded_images(cross_validation.resampled_files[0][0])[3]), 1)
    joint_detections = card.load_detector(read_weights(model_directory))(image)
    per_class_card = card.model_copy(update={"has_network_per_class": True})
    per_class_detections = per_class_card.load_detector(merge_weights(weights_by_prefix))(image)
    confident = joint_detections[joint_detections.score > 0.7]
    is_other_class = confident.label[:, None] != per_class_detections.label
    distances = abs(confident.xyxy[:, None] - per_class_detections.xyxy).max(axis=2) + 99 * is_other_class
    assert set(confident.label) == {0, 1}
    assert distances.min(axis=1).max() < 2
    np.testing.assert_allclose(
        per_class_detections.attributes[distances.argmin(axis=1)], confident.attributes, atol=0.1
    )
