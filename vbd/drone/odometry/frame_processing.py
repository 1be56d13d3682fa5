"""Decode and sample the frames of a video segment, and measure motion and detections. Later stages need no pixels."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from vbd.arrays import ArrayTable, FloatArray, IntArray
from vbd.drone.boxes import Boxes, ComplexPoints, RgbImage
from vbd.drone.camera.pinhole import Cameras
from vbd.drone.media.images import encode_preview, get_image_size, resample_image
from vbd.drone.media.site_photos import SitePhotos, encode_site_photos
from vbd.drone.media.video import Video
from vbd.drone.odometry import frame_sampling
from vbd.drone.odometry.registration import (
    Keypoints,
    SimilarityTransform,
    estimate_phase_shift_px,
    estimate_transform,
    prepare_phase_image,
)

DetectFunction = Callable[[RgbImage], Boxes]
_UNKNOWN_TRANSFORM = SimilarityTransform(complex(np.nan), complex(np.nan))
_MAX_SAMPLING_ROUNDS = 6
_BASE_FRAMES_PER_WINDOW = 64
"""Bounds the memory use of a shard of any length."""


@dataclass(frozen=True)
class SampledFrames(ArrayTable):
    """The sampled frames of a video, each with its motion to the next one, or NaN where that is unknown.

    `rotation_scale` and `translation` form a `SimilarityTransform`. Only the paper's linker uses `phase_shift_px`.
    """

    frame: IntArray
    sharpness: FloatArray
    rotation_scale: ComplexPoints
    translation: ComplexPoints
    phase_shift_px: ComplexPoints

    @classmethod
    def from_transforms(
        cls, frames: Sequence[int], sharpness: Sequence[float], transforms: Sequence[SimilarityTransform | None]
    ) -> "SampledFrames":
        filled_transforms = [transform or _UNKNOWN_TRANSFORM for transform in transforms]
        parameters = np.array([(transform.rotation_scale, transform.translation) for transform in filled_transforms])
        rotation_scale, translation = parameters.T
        phase_shift_px = np.full(len(frames), _UNKNOWN_TRANSFORM.translation)
        return cls(np.array(frames), np.array(sharpness), rotation_scale, translation, phase_shift_px)


@dataclass(frozen=True)
class VideoSegment:
    """The frames from the first base frame up to the last, which belongs to the next segment unless it ends the video.

    `cameras` and the resampling `scale_factors` have a row per frame, including the last base frame.
    With an `overlap` of 1 every frame is sampled, and `use_phase_correlation` correlates each with the next.
    """

    video: Video
    base_frames: list[int]
    cameras: Cameras
    scale_factors: FloatArray
    overlap: float
    use_phase_correlation: bool = False

    @property
    def frames(self) -> range:
        ends_video = self.base_frames[-1] == self.video.frame_count - 1
        return range(self.base_frames[0], self.base_frames[-1] + ends_video)

    def get_camera(self, frame: int) -> Cameras:
        return self.cameras[[frame - self.base_frames[0]]]

    def get_subsegment(self, base_frames: list[int]) -> "VideoSegment":
        rows = slice(base_frames[0] - self.base_frames[0], base_frames[-1] - self.base_frames[0] + 1)
        return replace(
            self, base_frames=base_frames, cameras=self.cameras[rows], scale_factors=self.scale_factors[rows]
        )

    def split(self, base_frames_per_segment: int) -> list["VideoSegment"]:
        starts = range(0, max(len(self.base_frames) - 1, 1), base_frames_per_segment)
        return [self.get_subsegment(self.base_frames[start : start + base_frames_per_segment + 1]) for start in starts]


@dataclass(frozen=True)
class FrameResult:
    """The measurements of one frame. `boxes` are in source pixels, with a thumbnail each. `preview` may be empty."""

    keypoints: Keypoints
    boxes: Boxes
    thumbnails: list[SitePhotos]
    preview: bytes
    phase_shift_px: complex = complex(np.nan)

    @classmethod
    def from_image(
        cls,
        image: RgbImage,
        frame: int,
        camera: Cameras,
        scale_factor: float,
        detect: DetectFunction | None,
        *,
        has_preview: bool = True,
    ) -> "FrameResult":
        """Extract keypoints, and run `detect` on the image resampled by `scale_factor` unless the drone is landed."""
        boxes = Boxes.from_xyxy()
        thumbnails = []
        preview = b""
        if detect and not camera.is_landed[0]:
            working_image = resample_image(image, scale_factor)
            boxes = detect(working_image).resize(get_image_size(working_image), get_image_size(image))
            thumbnails = [encode_site_photos(image, working_image, box) for box in boxes.xyxy]
            if has_preview:
                preview = encode_preview(working_image)
        boxes = replace(boxes, frame=np.full(len(boxes), frame))
        keypoints = Keypoints.from_image(image, camera)
        return cls(keypoints, boxes, thumbnails, preview)


def process_frames(
    segment: VideoSegment, detect: DetectFunction, executor: Executor
) -> tuple[SampledFrames, Boxes, list[SitePhotos], list[bytes]]:
    """Return the sampled frames of `segment`, their detections, a thumbnail per detection and a preview per frame."""
    frames: list[int] = []
    measurements = []
    transforms = []
    for window in segment.split(_BASE_FRAMES_PER_WINDOW if segment.overlap < 1 else _BASE_FRAMES_PER_WINDOW // 4):
        results, transform_by_frame = _SegmentProcessor(window, detect, executor).process_segment()
        window_results = {frame: results[frame] for frame in sorted(results) if frame in window.frames}
        frames += list(window_results)
        measurements += [
            (result.keypoints.sharpness, result.phase_shift_px, result.boxes, result.thumbnails, result.preview)
            for result in window_results.values()
        ]
        transforms += [transform_by_frame.get(frame) for frame in window_results]
    sharpness, phase_shifts, boxes, thumbnails_by_frame, previews = zip(*measurements, strict=True)
    sampled_frames = SampledFrames.from_transforms(frames, sharpness, transforms)
    sampled_frames = replace(sampled_frames, phase_shift_px=np.array(phase_shifts))
    thumbnails = [photos for frame_thumbnails in thumbnails_by_frame for photos in frame_thumbnails]
    return sampled_frames, Boxes.concatenate(boxes), thumbnails, list(previews)


@dataclass(frozen=True)
class _SegmentProcessor:
    segment: VideoSegment
    detect: DetectFunction
    executor: Executor

    def process_segment(self) -> tuple[dict[int, FrameResult], dict[int, SimilarityTransform | None]]:
        """Return, by frame, the result of each sampled frame and its transform to the next.

        Sampling starts from the base frames. Each round adds frames between neighbors that overlap too little.
        """
        segment = self.segment
        results: dict[int, FrameResult] = {}
        transforms: dict[tuple[int, int], SimilarityTransform | None] = {}
        if segment.overlap == 1:
            spans = pairwise(segment.base_frames) if len(segment.base_frames) > 1 else [(0, 0)]
            for batch in self.executor.map(lambda span: dict(self._process_frame_range(*span)), spans):
                results |= batch
        pending_frames = segment.base_frames if segment.overlap < 1 else []
        for round_index in range(_MAX_SAMPLING_ROUNDS):
            frame_groups = segment.video.group_by_keyframe(pending_frames)
            for batch in self.executor.map(lambda group: dict(self._process_selected_frames(group)), frame_groups):
                results |= batch
            pairs = [pair for pair in pairwise(sorted(results)) if pair not in transforms]
            keypoints_before = [results[start].keypoints for start, _ in pairs]
            keypoints_after = [results[stop].keypoints for _, stop in pairs]
            new_transforms = self.executor.map(estimate_transform, keypoints_before, keypoints_after)
            transforms.update(zip(pairs, new_transforms, strict=True))
            pending_frames = [
                frame
                for pair in pairs
                for frame in self._select_extra_frames(pair, results, transforms[pair], round_index == 0)
            ]
        return results, {start: transforms[start, stop] for start, stop in pairwise(sorted(results))}

    def _select_extra_frames(
        self,
        pair: tuple[int, int],
        results: dict[int, FrameResult],
        transform: SimilarityTransform | None,
        is_first_round: bool,
    ) -> list[int]:
        before, after = (results[frame].keypoints for frame in pair)
        if self.segment.overlap == 1:
            return []
        if transform is None:
            return frame_sampling.select_retry_frames(*pair) if before.has_texture and after.has_texture else []
        camera = self.segment.get_camera(pair[0])
        overlap_frames = frame_sampling.select_overlap_frames(*pair, transform, camera, self.segment.overlap)
        is_blurred = is_first_round and before.sharpness < frame_sampling.MIN_SHARPNESS_RATIO * after.sharpness
        return overlap_frames or (frame_sampling.select_replacement_frames(*pair) if is_blurred else [])

    def _process_selected_frames(self, frames: Iterable[int]) -> Iterator[tuple[int, FrameResult]]:
        for frame, image in self.segment.video.read_frames(list(frames)):
            yield frame, self._process_frame(frame, image)

    def _process_frame_range(self, start: int, stop: int) -> Iterator[tuple[int, FrameResult]]:
        """Yield the result of every frame from `start` up to `stop`, and of `stop` if it ends the segment."""
        segment = self.segment
        is_last_range = stop == segment.base_frames[-1]
        previous_result = None
        previous_phase_image: FloatArray = np.zeros(0)
        for frame, image in segment.video.read_frames(range(start, stop + 1)):
            phase_image = prepare_phase_image(image) if segment.use_phase_correlation else np.zeros(0)
            if previous_result:
                shift_px = complex(np.nan)
                if segment.use_phase_correlation:
                    shift_px = estimate_phase_shift_px(previous_phase_image, phase_image)
                yield frame - 1, replace(previous_result, phase_shift_px=shift_px)
            if frame < stop or is_last_range:
                previous_result = self._process_frame(frame, image)
                previous_phase_image = phase_image
        if previous_result and is_last_range:
            yield stop, previous_result

    def _process_frame(self, frame: int, image: RgbImage) -> FrameResult:
        segment = self.segment
        scale_factor = float(segment.scale_factors[frame - segment.base_frames[0]])
        detect = self.detect if frame in segment.frames else None
        has_preview = segment.overlap < 1 or frame in segment.base_frames
        camera = segment.get_camera(frame)
        return FrameResult.from_image(image, frame, camera, scale_factor, detect, has_preview=has_preview)
