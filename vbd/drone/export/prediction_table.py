"""Export the detections on evaluation images as CSV."""

from collections.abc import Sequence

from vbd.drone.data.training_images import ImageDetections
from vbd.drone.training.image_evaluation import collect_image_results, locate_boxes_in_files
from vbd.io.tables import rows_to_csv


def format_predictions_csv(image_detections: ImageDetections, classes: Sequence[str]) -> bytes:
    """Return a CSV row per detection. Of a video, only the sample's `strided_frames` are included."""
    frame_detections = [
        (image.sample.path, image.frame, boxes)
        for image, boxes in image_detections
        if image.sample.video and image.frame in image.sample.strided_frames
    ]
    for result in collect_image_results(image_detections, classes):
        boxes = locate_boxes_in_files(result.detections, [result.sample])
        frame_detections += [
            (path, 0, boxes[boxes.frame == index]) for index, path in enumerate(result.sample.media_files)
        ]
    rows = [
        (str(path), frame, classes[label], round(score, 4), *(round(edge, 1) for edge in xyxy))
        for path, frame, boxes in frame_detections
        for label, score, xyxy in zip(boxes.label, boxes.score.tolist(), boxes.xyxy.tolist(), strict=True)
    ]
    return rows_to_csv([("source", "frame", "label", "score", "xtl", "ytl", "xbr", "ybr"), *rows])
