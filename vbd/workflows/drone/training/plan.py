"""The plan of a training: its data, classes, working resolution and folds."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from upath import UPath

from vbd.drone.boxes import Boxes
from vbd.drone.data.dataset import (
    Sample,
    check_mosaic_videos,
    describe_checked_areas,
    is_within,
    select_attributes,
    select_classes,
)
from vbd.drone.data.splits import check_test_leakage, find_overlapping_videos, split_folds
from vbd.drone.detection.model_card import DEFAULT_MU, DEFAULT_TAU, DroneCard
from vbd.drone.detection.resolution import select_working_resolution
from vbd.drone.evaluation.frame_mosaic import read_optional_mosaics
from vbd.drone.odometry.frame_processing import VideoSegment
from vbd.drone.training.schedule import select_step_count
from vbd.errors import InputError
from vbd.inputs.labeled_dataset import LabeledDataset
from vbd.io.hashing import compute_cache_key
from vbd.io.paths import resolve_path
from vbd.runtime.distributed.shards import Shard
from vbd.workflows.drone.inference import video_shards
from vbd.workflows.drone.inference.runner import build_overrides, build_sampling_config
from vbd.workflows.drone.inference.video_shards import FrameSamplingConfig
from vbd.workflows.drone.settings import TrainSettings
from vbd.workflows.drone.training.preprocessing import plan_resampling_shards


class DroneTrainingPlan:
    """Loads the labels, and runs every check that does not need Ray.

    With the `strategy` video, images are in every fold's training data, and with blocks, videos are.
    `resampling_plans` has the shards of the training data, then those of the test data.
    """

    def __init__(self, settings: TrainSettings) -> None:
        self.settings = settings
        self.sampling_config = build_sampling_config(settings, settings.recipe)
        mosaics = read_optional_mosaics(settings.mosaic)
        gsd_by_path = {resolve_path(path): gsd_m for path, gsd_m in settings.gsd_by_path.items() if path}
        load_dataset = partial(
            LabeledDataset.from_inputs,
            overrides=replace(build_overrides(settings), gsd_m=settings.gsd_by_path.get("")),
            frame_step=settings.frame_step,
            mosaics=mosaics,
            gsd_by_path=gsd_by_path,
            class_field=settings.class_field,
        )
        self.training_data = load_dataset(settings.data)
        self.test_data = load_dataset(settings.test) if settings.test else LabeledDataset([], [], {})
        samples = self.training_data.samples + self.test_data.samples
        for root in gsd_by_path:
            if not any(is_within(file, root) for sample in samples for file in sample.files):
                raise InputError(f"--gsd names {root}, which holds none of the labelled files; correct the path")
        self.notes = check_mosaic_videos(mosaics, samples)
        if dropped_count := sum(sample.annotations.dropped_count for sample in samples):
            self.notes.append(f"{dropped_count} shapes with no area or no class were dropped")
        self.notes += describe_checked_areas(samples)
        digests = self.training_data.digests | self.test_data.digests
        check_test_leakage(self.training_data.samples, self.test_data.samples, digests)
        self.test_overlaps = find_overlapping_videos(
            list(self.test_data.videos.values()), list(self.training_data.videos.values())
        )

        boxes_per_class = self.training_data.count_boxes_per_class()
        classes = select_classes(boxes_per_class, settings.classes)
        specs_and_boxes = [
            (sample.get_median_spec(), sample.get_ground_truth_boxes(classes)) for sample in self.training_data.samples
        ]
        resolution = select_working_resolution(
            specs_and_boxes, settings.object_px, settings.working_gsd, settings.long_side_px
        )
        self.resampling_plans = [
            plan_resampling_shards(self.training_data, resolution, classes),
            plan_resampling_shards(self.test_data, resolution, classes),
        ]
        images = [image for _, shard_images in self.resampling_plans[0] for image in shard_images]
        boxes = Boxes.concatenate([image.boxes for image in images])
        self.step_count = settings.steps or select_step_count(len(boxes))
        has_network_per_class = settings.networks == "per-class"
        trained_attributes = {}
        for label, name in enumerate(classes):
            attributes, attribute_notes = select_attributes(name, boxes[boxes.label == label])
            self.notes += attribute_notes
            if attributes:
                trained_attributes[name] = attributes
        self.card = DroneCard(
            recipe=settings.recipe,
            architecture=settings.architecture,
            classes=classes,
            working_resolution=resolution,
            max_object_px=math.ceil(np.percentile(boxes.sizes_wh.max(axis=1), 99)),
            use_joint_score=settings.architecture == "resnet18-fpn",
            tau=DEFAULT_TAU,
            mu=DEFAULT_MU,
            initial_weights=Path(settings.weights).name,
            training_box_counts={name: boxes_per_class[name] for name in classes},
            has_network_per_class=has_network_per_class,
            trained_attributes=trained_attributes,
            frame_overlap=self.sampling_config.overlap,
        )
        self.strategy, self.folds, fold_notes = split_folds(
            images, digests, settings.cv, block_count=settings.block_count, is_paper_recipe=settings.recipe == "paper"
        )
        self.notes += fold_notes
        evaluated_samples = [*(self.training_data.samples if self.strategy == "video" else []), *self.test_data.samples]
        self.video_shards = self.plan_labeled_segments(evaluated_samples, self.sampling_config)
        if not self.folds and (settings.beta != 1 or settings.min_recall):
            raise InputError("--beta and --min-recall tune on held-out data; give --cv video or --cv blocks")

    def plan_labeled_segments(
        self, samples: Sequence[Sample], sampling_config: FrameSamplingConfig
    ) -> dict[UPath, list[Shard[VideoSegment]]]:
        """Return each video's shards, from its first labeled frame to its last."""
        digests = self.training_data.digests | self.test_data.digests
        frames = defaultdict[UPath, list[int]](list)
        for sample in samples:
            frames[sample.path] += [min(sample.image_specs), max(sample.image_specs) + self.settings.frame_step]
        return {
            path: [
                shard
                for shard in video_shards.plan_video_shards(
                    footage, digests[path], self.card.working_resolution, sampling_config
                )
                if shard.task.frames.start < max(frames[path]) and min(frames[path]) < shard.task.frames.stop
            ]
            for path, footage in {sample.path: sample.footage for sample in samples if sample.footage}.items()
        }

    def compute_tags(self) -> dict[str, str]:
        """Return hashes of the data and the folds. Runs with equal tags have comparable metrics."""
        digests = self.training_data.digests
        folds = sorted(sorted(digests[path] for path in fold.held_out_paths) for fold in self.folds)
        data_key = compute_cache_key(sorted(digests.values()))
        return {"data": data_key, "folds": compute_cache_key(data_key, folds)}
