"""Find the records that show one object in one input, although their model, class or score may differ."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PureWindowsPath

import numpy as np
import shapely

from vbd.drone.annotations.structures import normalize_class_name
from vbd.drone.boxes import compute_iou
from vbd.drone.fieldwork.site_record import SiteRecord
from vbd.drone.geolocation.point_alignment import EcefPoints
from vbd.drone.tracking.assignment import match_greedily

SAME_OBJECT_RADIUS_M = 1.0
"""Within one input, which has one GPS error. Neighboring tanks are about 2 m apart."""
CLICK_RADIUS_M = 2.5
"""The error of a position that a reviewer marked on the map."""
_MIN_IOU = 0.25


def find_same_objects(first: Sequence[SiteRecord], second: Sequence[SiteRecord]) -> list[tuple[int, int, float]]:
    """Return the indices and the cost of the pairs that overlap in one image, or else are close in one input.

    The cost is 1 - IoU for overlapping boxes, and 1 + the distance in meters for positions.
    """
    return [*_pair_boxes(first, second), *_pair_positions(first, second)]


def match_reviewable_records(earlier: Sequence[SiteRecord], later: Sequence[SiteRecord]) -> dict[int, int]:
    """Return the index into `later` by index into `earlier`, for the sites that have a verdict and for candidates.

    A verdict is about the object, so it holds for any predicted class. Other pairs must have the same class.
    """
    pairs = []
    for earlier_index, later_index, cost in find_same_objects(earlier, later):
        known = earlier[earlier_index]
        record = later[later_index]
        is_reviewed = known.verdict is not None or known.is_rejected
        is_same_class = _has_same_class(known, record)
        if is_reviewed or (is_same_class and "candidate" in (known.origin, record.origin)):
            # Reviewed sites are matched first, and to a listed site before a candidate.
            penalty = 100 * (not is_reviewed) + 10 * (record.origin == "candidate") + 0.5 * (not is_same_class)
            pairs.append((earlier_index, later_index, cost + penalty))
    earlier_indices, later_indices, costs = np.array(pairs).reshape(-1, 3).T
    return match_greedily(earlier_indices.astype(int), later_indices.astype(int), costs)


def _pair_boxes(first: Sequence[SiteRecord], second: Sequence[SiteRecord]) -> Iterator[tuple[int, int, float]]:
    second_by_image = _group_by_image(second)
    for image, first_indices in _group_by_image(first).items():
        second_indices = second_by_image.get(image)
        if not second_indices:
            continue
        first_xyxy = np.array([first[index].box_xyxy for index in first_indices])
        second_xyxy = np.array([second[index].box_xyxy for index in second_indices])
        tree = shapely.STRtree(np.asarray(shapely.box(*second_xyxy.T)))
        rows, columns = tree.query(np.asarray(shapely.box(*first_xyxy.T)))
        ious = compute_iou(first_xyxy[rows], second_xyxy[columns])
        for row, column, iou in zip(rows, columns, ious.tolist(), strict=True):
            if iou >= _MIN_IOU and _has_same_input(first[first_indices[row]], second[second_indices[column]]):
                yield first_indices[row], second_indices[column], 1 - iou


def _pair_positions(first: Sequence[SiteRecord], second: Sequence[SiteRecord]) -> Iterator[tuple[int, int, float]]:
    first_indices, first_points = _locate_anchors(first)
    second_indices, second_points = _locate_anchors(second)
    pairs = first_points.find_pairs(second_points, CLICK_RADIUS_M, same_class=False)
    for row, column, distance_m in zip(*(array.tolist() for array in pairs), strict=True):
        first_record = first[first_indices[row]]
        second_record = second[second_indices[column]]
        if first_record.origin == "added":
            is_same_object = distance_m <= SAME_OBJECT_RADIUS_M or _has_same_class(first_record, second_record)
        else:
            is_same_object = distance_m <= SAME_OBJECT_RADIUS_M and _has_same_input(first_record, second_record)
        if is_same_object:
            yield first_indices[row], second_indices[column], 1 + distance_m


def _group_by_image(records: Sequence[SiteRecord]) -> dict[tuple[str, int | None], list[int]]:
    """Group the indices of the records that have a box by file name and frame, which a moved directory keeps."""
    file_names = {source: PureWindowsPath(source).name for source in {record.source for record in records}}
    groups = defaultdict(list)
    for index, record in enumerate(records):
        if record.box_xyxy:
            groups[file_names[record.source], record.frame].append(index)
    return groups


def _locate_anchors(records: Sequence[SiteRecord]) -> tuple[list[int], EcefPoints]:
    """Return the indices of the geolocated records, and their positions in the input that shows them best."""
    anchors = {index: (record.observations or [record])[0] for index, record in enumerate(records)}
    rows = {index: ("", anchor.lon, anchor.lat, 0) for index, anchor in anchors.items() if anchor.lon is not None}
    return list(rows), EcefPoints.from_rows(list(rows.values()))


def _has_same_input(first: SiteRecord, second: SiteRecord) -> bool:
    if first.source and first.source == second.source:
        return True
    first_key, second_key = (
        record.observations[0].input_key if record.observations else "" for record in (first, second)
    )
    return bool(first_key) and first_key == second_key


def _has_same_class(known: SiteRecord, record: SiteRecord) -> bool:
    return normalize_class_name(known.label) == normalize_class_name(record.predicted_label)
