"""The Ray workers that process drone shards.

On a CPU, each thread decodes and runs the network on one core. That scales better than splitting one frame over cores,
and gives the same results for any core count. On a GPU, the threads' frames share a forward pass.
"""

from abc import ABC, abstractmethod
from concurrent.futures import Executor, ThreadPoolExecutor

import cv2
from upath import UPath

from vbd.drone.boxes import Boxes
from vbd.drone.detection.model_reference import ModelReference
from vbd.drone.media.images import decode_jpeg
from vbd.drone.odometry.frame_processing import DetectFunction, VideoSegment, process_frames
from vbd.io.npz import ArrayDict, add_prefix
from vbd.runtime.distributed.model_cache import cache_models
from vbd.runtime.distributed.resources import WorkerResources
from vbd.workflows.drone.inference.shard_files import (
    encode_detections,
    read_encoded_images,
)

FORMAT_VERSION = 6
"""Part of every shard key. Increment it when a worker would store a different result for the same input.

Shards store `SampledFrames`, `Boxes` and `Keypoints` by field name, so renaming a field is such a change.
"""


class ThreadPoolWorker:
    """A worker with one thread per CPU."""

    def __init__(self, workers: WorkerResources) -> None:
        cv2.setNumThreads(1)
        self.executor = ThreadPoolExecutor(max(workers.cpus, 1))


class ImageTask(ABC):
    """A task that reads its own images and runs a detector on them."""

    @abstractmethod
    def process_images(self, detect: DetectFunction, executor: Executor) -> ArrayDict: ...


class DetectionWorker(ThreadPoolWorker):
    """Runs a detector on a video segment, an `ImageTask`, or a file of resampled images.

    For resampled images, a box's `frame` is the index of the image in the file. Without a model, there are no boxes.
    """

    def __init__(self, workers: WorkerResources) -> None:
        super().__init__(workers)
        self.use_gpu = workers.use_gpu
        self.get_detector = cache_models(self._load_detector, workers, lambda model: model.cache_key)

    def __call__(self, task: tuple[ModelReference | None, VideoSegment | ImageTask | UPath]) -> ArrayDict:
        model, source = task
        detect = self.get_detector(model) if model else lambda _: Boxes.from_xyxy()
        if isinstance(source, ImageTask):
            return source.process_images(detect, self.executor)
        if isinstance(source, VideoSegment):
            sampled_frames, detections, thumbnails, previews = process_frames(source, detect, self.executor)
            return add_prefix("looks/", sampled_frames.get_columns()) | encode_detections(
                detections, thumbnails, previews
            )
        boxes = self.executor.map(lambda jpeg: detect(decode_jpeg(jpeg)), read_encoded_images(source))
        return add_prefix("boxes/", Boxes.from_images(list(boxes)).get_columns())

    def _load_detector(self, model: ModelReference) -> DetectFunction:
        import torch  # Lazy: the driver of a scan imports this module, and does not need torch.

        torch.set_num_threads(1)
        return model.card.load_detector(model.read_weights(), use_gpu=self.use_gpu, precision=model.precision)
