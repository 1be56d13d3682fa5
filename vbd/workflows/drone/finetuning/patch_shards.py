"""Reading the patches of reviewed sites, as one stage of shards."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, astuple, replace

import numpy as np
from upath import UPath

from vbd.drone.boxes import Boxes
from vbd.drone.detection.model_card import DroneCard
from vbd.drone.detection.rescoring import CONTEXT_PX
from vbd.drone.detection.resolution import WorkingResolution
from vbd.drone.fieldwork.site_record import SiteRecord
from vbd.drone.finetuning.verdict_patches import BACKGROUND, PatchRequest, read_patches
from vbd.drone.media.images import encode_jpeg
from vbd.drone.training.example import Example
from vbd.io.hashing import compute_cache_key, fingerprint_file
from vbd.io.npz import ArrayDict, add_prefix, pack_blobs
from vbd.io.paths import resolve_path
from vbd.runtime.distributed.resources import WorkerResources
from vbd.runtime.distributed.shards import Shard
from vbd.runtime.job import Job
from vbd.workflows.drone.inference.shard_files import read_boxes, read_encoded_images

_SITES_PER_SHARD = 64
PatchTask = tuple[UPath, list[PatchRequest], WorkingResolution]
PatchPlan = list[tuple[Shard[PatchTask], list[SiteRecord]]]


class PatchReader:
    """Stores each patch of a task as a JPEG, with its box."""

    def __init__(self, _: WorkerResources) -> None:
        pass

    def __call__(self, task: PatchTask) -> ArrayDict:
        patches = list(read_patches(*task))
        jpegs = pack_blobs([encode_jpeg(image) for image, _ in patches])
        boxes = Boxes.from_images([box for _, box in patches])
        return add_prefix("pictures/", jpegs) | add_prefix("boxes/", boxes.get_columns())


def plan_patch_shards(records: Sequence[SiteRecord], resolution: WorkingResolution) -> PatchPlan:
    """Return shards for a `PatchReader`, each with its records."""
    records_by_source = defaultdict(list)
    for record in records:
        records_by_source[record.source].append(record)
    plan = []
    for source, source_records in records_by_source.items():
        path = resolve_path(source)
        digest = fingerprint_file(path)
        for start in range(0, len(source_records), _SITES_PER_SHARD):
            group = source_records[start : start + _SITES_PER_SHARD]
            requests = [PatchRequest(site.frame, site.box_xyxy, site.gsd_m) for site in group if site.box_xyxy]
            key = compute_cache_key(CONTEXT_PX, digest, list(map(astuple, requests)), asdict(resolution))
            plan.append((Shard(source, f"{len(group)} sites", key, (path, requests, resolution)), group))
    return plan


def read_examples(job: Job, plan: PatchPlan, card: DroneCard) -> list[tuple[SiteRecord, Example]]:
    """Run `plan`, and return each record that could be read with its example."""
    results = job.run_shards("reading", [shard for shard, _ in plan], PatchReader, replace(job.workers, use_gpu=False))
    files = {shard.key: file for shard, file in results}
    examples = []
    for shard, records in plan:
        if shard.key in files:
            boxes = read_boxes(files[shard.key])
            for index, (record, jpeg) in enumerate(zip(records, read_encoded_images(files[shard.key]), strict=True)):
                is_object = not record.is_rejected and record.label in card.classes
                label = card.classes.index(record.label) if is_object else BACKGROUND
                box = Boxes.from_xyxy(boxes.xyxy[boxes.frame == index], label)
                examples.append((record, Example(jpeg, box, np.zeros(len(card.classes), bool))))
    return examples
