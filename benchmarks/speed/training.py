"""Trainings, against plain float32 loops."""

import numpy as np
from safetensors.torch import save_file
from upath import UPath

from benchmarks.archives import SHORT_TRAINING_SETTINGS, build_short_training_args, prepare_standard_dataset
from benchmarks.commands import read_summary
from benchmarks.speed.rows import ComparisonRow, run_peer, run_vbd
from vbd.drone.annotations.reader import read_all_annotations
from vbd.drone.boxes import Boxes
from vbd.drone.detection import pretrained
from vbd.drone.detection.model_card import DroneCard
from vbd.drone.evaluation.match_result import MatchResult
from vbd.drone.media.images import encode_jpeg, read_image
from vbd.drone.training.crop_sampler import CropSampler
from vbd.drone.training.example import Example
from vbd.satellite.data.dataset import Dataset
from vbd.workflows import SatelliteTrainSettings, TrainSettings
from vbd.workflows.satellite.training.plan import SatelliteTrainingPlan


def compare_with_plain_resnet(args):
    directory = prepare_standard_dataset(args)
    output_directory = args.out / "speed-cross-validation"
    vbd_timing = run_vbd(output_directory, *build_short_training_args(args))
    settings = SatelliteTrainSettings(dataset=directory, out=output_directory, **SHORT_TRAINING_SETTINGS)
    dataset = Dataset.from_directory(UPath(directory))
    plan = SatelliteTrainingPlan(dataset, settings)
    trainings = [*(fold.training_indices.tolist() for fold in plan.folds), list(range(len(dataset.catches)))]
    margin_px = plan.patch_spec.halo_px - settings.context_cells * plan.patch_spec.cell_px
    peer_timing, _ = run_peer(
        args, "plain_resnet", dataset=directory, trainings=trainings, margin_px=margin_px, **SHORT_TRAINING_SETTINGS
    )
    workload = f"Cross-validation: {len(dataset.catches)} catches, 2 folds, 4 epochs"
    yield ComparisonRow(
        workload,
        "A plain float32 loop",
        vbd_timing,
        peer_timing,
        2.5,
        f"vbd's ROC AUC {read_summary(output_directory)['metrics']['roc_auc']:.2f}",
    )


def compare_with_plain_detector(args):
    """Both results are scored by vbd's detector on the real test chips."""
    chips = args.shared / "data/drone/campinas/watertank"
    output_directory = args.out / "speed-detector"
    vbd_timing = run_vbd(output_directory, "drone", "train", chips / "train", "--cv", "none")
    card = DroneCard.read(UPath(output_directory / "model"))
    settings = TrainSettings(**read_summary(output_directory)["settings"])
    examples = [
        Example(encode_jpeg(image), boxes, np.zeros(1, bool)) for image, boxes in _iter_chips(chips / "train", card)
    ]
    sampler = CropSampler(examples, settings.crop_px, settings.batch_size)
    batches = [sampler.sample_batch((settings.seed, 0, step)) for step in range(settings.steps)]
    boxes = Boxes.from_images([boxes for batch in batches for boxes in batch.boxes])
    paths = {
        name: args.out / f"plain.{suffix}" for name, suffix in (("crops", "npz"), ("weights", "start"), ("out", "end"))
    }
    np.savez(
        paths["crops"],
        pixels=[batch.pixels_nhwc for batch in batches],
        boxes=boxes.xyxy.astype(np.float32),
        crop_indices=boxes.frame,
    )
    initial_weights = pretrained.load_initial_weights(
        pretrained.download_initial_weights("imagenet", card.architecture), card.architecture
    )
    save_file({name: weight.contiguous() for name, weight in initial_weights.items()}, paths["weights"])
    peer_timing, _ = run_peer(args, "plain_detector", **paths, learning_rate=settings.learning_rate)

    images, truth = zip(*_iter_chips(chips / "test", card), strict=True)
    detectors = (
        card.load_detector(path.read_bytes()) for path in (output_directory / "model/weights.safetensors", paths["out"])
    )
    match_results = (
        MatchResult.from_frame_boxes(Boxes.from_images(list(map(detector, images))), Boxes.from_images(truth))
        for detector in detectors
    )
    accuracy = "AP50 {:.2f} and {:.2f}".format(*(result.compute_metrics(0)["ap50"] for result in match_results))
    yield ComparisonRow(
        f"Detector training, {settings.steps:,} steps", "A plain float32 loop", vbd_timing, peer_timing, 2, accuracy
    )


def _iter_chips(directory, card):
    image_paths = {path.stem: path for path in UPath(directory).rglob("*") if path.suffix in (".jpg", ".png")}
    for labels in read_all_annotations(sorted(UPath(directory).rglob("*.xml")))[0]:
        yield read_image(image_paths[labels.file.stem]), labels.to_boxes(card.classes)[0]
