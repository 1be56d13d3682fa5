"""Scoring detections on images. The windows of an orthophoto count as one image, with each object once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from vbd.drone.boxes import Boxes
from vbd.drone.data.dataset import Sample
from vbd.drone.data.orthophoto_windows import convert_to_file_pixels, select_visible_boxes
from vbd.drone.data.training_images import ImageDetections
from vbd.drone.evaluation.evaluator import EvaluationRecord, FrameDetections, match_frame_detections
from vbd.drone.evaluation.ground_truth import GroundTruth
from vbd.drone.geolocation.orthophoto_survey import deduplicate_boxes

_TILE_TOLERANCE_PX = 8
"""Two windows may disagree on which of them has a box's center, so both report those near their border."""


@dataclass(frozen=True)
class ImageResult:
    """The detections and the ground truth of one image or mosaic, in its pixels."""

    sample: Sample
    detections: Boxes
    ground_truth: Boxes


def collect_image_results(image_detections: ImageDetections, classes: Sequence[str]) -> list[ImageResult]:
    """Return a result for each sample of `image_detections` that is not a video."""
    groups: defaultdict[int, ImageDetections] = defaultdict(list)
    for image, boxes in image_detections:
        if not image.sample.video:
            groups[id(image.sample.annotations)].append((image, boxes))
    results = []
    for group in groups.values():
        image, boxes = group[0]
        if image.window:
            results.append(_merge_windows(group))
        else:
            results.append(ImageResult(image.sample, boxes, image.sample.get_ground_truth_boxes(classes)))
    return results


def _merge_windows(image_detections: ImageDetections) -> ImageResult:
    detections = []
    ground_truth = []
    for image, boxes in image_detections:
        window = image.window
        assert window is not None
        if image.valid_mask is not None:
            mask_size_wh = image.valid_mask.shape[::-1]
            visible = select_visible_boxes(boxes.resize(window.source_size_wh, mask_size_wh), image.valid_mask)
            boxes = visible.resize(mask_size_wh, window.source_size_wh)
        detections.append(window.select_tile_boxes(boxes, _TILE_TOLERANCE_PX))
        ground_truth.append(window.select_tile_boxes(image.boxes.resize(window.size_wh, window.source_size_wh)))
    merged = Boxes.concatenate(detections)
    return ImageResult(
        image_detections[0][0].sample, merged[deduplicate_boxes(merged)], Boxes.concatenate(ground_truth)
    )


def build_image_records(results: Sequence[ImageResult], classes: Sequence[str]) -> Iterator[EvaluationRecord]:
    """Yield one record for the images that label the same classes. Its frames are their files."""
    groups: defaultdict[bytes, list[ImageResult]] = defaultdict(list)
    for result in results:
        groups[result.sample.get_unlabeled_mask(classes).tobytes()].append(result)
    for group in groups.values():
        samples = [result.sample for result in group]
        boxes = Boxes.from_images([result.ground_truth for result in group])
        ground_truth = GroundTruth(
            boxes, np.full(len(boxes), -1), np.arange(len(group)), ~samples[0].get_unlabeled_mask(classes)
        )
        # Boxes are matched in the pixels of a mosaic, since a seam may separate a detection from its object.
        matches = match_frame_detections(
            Boxes.from_images([result.detections for result in group]), ground_truth, ground_truth.labeled_frames
        )
        matches = replace(
            matches,
            predictions=locate_boxes_in_files(matches.predictions, samples),
            ground_truth=locate_boxes_in_files(matches.ground_truth, samples),
        )
        paths = [str(path) for sample in samples for path in sample.media_files]
        ground_truth = replace(
            ground_truth, boxes=locate_boxes_in_files(boxes, samples), labeled_frames=np.arange(len(paths))
        )
        yield EvaluationRecord(str(samples[0].path.parent), ground_truth, matches, image_paths=paths)


def locate_boxes_in_files(boxes: Boxes, samples: Sequence[Sample]) -> Boxes:
    """Convert `boxes` whose `frame` indexes `samples` to boxes whose `frame` indexes all their `media_files`."""
    xyxy = boxes.xyxy.astype(np.float32)
    frame = np.cumsum([0, *(len(sample.media_files) for sample in samples)])[boxes.frame]
    for index, sample in enumerate(samples):
        if sample.orthophoto and len(sample.orthophoto.files) > 1:
            is_selected = boxes.frame == index
            file_indices, xyxy[is_selected] = convert_to_file_pixels(sample.orthophoto, xyxy[is_selected])
            frame[is_selected] += file_indices
    return replace(boxes, xyxy=xyxy, frame=frame)


def collect_frame_detections(image_detections: ImageDetections) -> FrameDetections:
    """Concatenate the detections in frames of one video."""
    frames = np.array([image.frame for image, _ in image_detections], int)
    return FrameDetections(frames, Boxes.concatenate([Boxes.from_xyxy(), *(boxes for _, boxes in image_detections)]))
