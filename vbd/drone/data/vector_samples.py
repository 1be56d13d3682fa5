"""Training samples from vector layers: which orthophoto each layer labels, and its polygons in that one's pixels."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import shapely
from numpy.typing import NDArray
from pyproj.exceptions import ProjError
from shapely.geometry.base import BaseGeometry
from upath import UPath

from vbd.drone.annotations.structures import AnnotationSet, BoxAnnotation, merge_class_names, normalize_class_name
from vbd.drone.annotations.vector import NoPolygonError, VectorLayer, read_vector_layers
from vbd.drone.annotations.vector_names import is_checked_area_name
from vbd.drone.boxes import compute_areas, compute_intersections
from vbd.drone.data.dataset import Sample, build_orthophoto_sample
from vbd.drone.data.media_matching import count_common_prefix
from vbd.drone.media.orthophoto import Orthophoto, open_orthophoto
from vbd.drone.media.orthophoto_mosaic import build_mosaics
from vbd.errors import InvalidFileError, Skipped
from vbd.geo.crs import get_transformer

GeometryArray = NDArray[np.object_]
_MAX_OBJECT_M = 100
"""A class whose median polygon is longer consists of zones or outlines."""
_DUPLICATE_IOU = 0.9
_MAX_OVERLAP_FRACTION = 0.05
"""Of the smaller of two mosaics. With more in common, they are two surveys of the same ground."""
_AREA_SEGMENT_COUNT = 200
"""A straight edge in one CRS is a curve in another."""
_CHECKED_AREA_HINT = "if it is the area that was checked, name it `checked`; otherwise leave it out of the inputs"


@dataclass(frozen=True)
class _LayerGroup:
    """The layers of one directory, or those that have the name of one `orthophoto`."""

    layers: Sequence[VectorLayer]
    orthophoto: Orthophoto | None

    @property
    def file(self) -> UPath:
        return next((layer for layer in self.layers if layer.classes), self.layers[0]).file

    @property
    def classes(self) -> frozenset[str]:
        return frozenset(name for layer in self.layers for name in layer.classes)


def add_vector_labels(
    samples: Sequence[Sample], layer_files: Sequence[UPath], image_paths: Sequence[UPath], class_field: str | None
) -> tuple[list[Sample], list[Skipped]]:
    """Add a sample for each mosaic of `image_paths` that `layer_files` label, and apply the checked areas.

    Raises `InvalidFileError` for a damaged or ambiguous layer: without it, its objects would be trained as background.
    """
    labeled_paths = {sample.path for sample in samples}
    orthophotos, skipped = _open_georeferenced_images([path for path in image_paths if path not in labeled_paths])
    labeled_orthophotos = [sample.orthophoto for sample in samples if sample.orthophoto and sample.orthophoto.crs]
    if not orthophotos:
        layer_files = [file for file in layer_files if labeled_orthophotos and is_checked_area_name(file.stem)]
    layers = []
    for file in layer_files:
        try:
            layers += read_vector_layers(file, class_field)
        except NoPolygonError as error:
            skipped.append(error.skipped)
    groups = _group_layers(layers, orthophotos + labeled_orthophotos)
    mosaics = build_mosaics(orthophotos) if any(group.classes and not group.orthophoto for group in groups) else []
    entries: list[tuple[Sample, Sequence[VectorLayer]]] = [(sample, []) for sample in samples]
    for group in filter(lambda group: group.classes, groups):
        selected = [group.orthophoto] if group.orthophoto else _select_mosaics(group, mosaics + labeled_orthophotos)
        if labeled := next((orthophoto for orthophoto in selected if orthophoto.path in labeled_paths), None):
            skipped.append(Skipped(str(group.file), f"is not used: {labeled.path.name} has a label file of its own"))
        elif not selected:
            skipped.append(Skipped(str(group.file), "overlaps no georeferenced image of the inputs; check its CRS"))
        else:
            classes = {
                name
                for other_group in groups
                if other_group.file.parent == group.file.parent
                for name in other_group.classes
            }
            entries += [(_build_sample(group, orthophoto, classes), group.layers) for orthophoto in selected]
    area_layers = [layer for group in groups if not group.classes for layer in group.layers]
    restricted = [_restrict_to_checked_area(sample, sample_layers, area_layers) for sample, sample_layers in entries]
    used_files = {file for sample in restricted if sample.checked_area for file in sample.layer_files}
    for layer in [*area_layers, *(layer for _, sample_layers in entries for layer in sample_layers)]:
        if layer.checked_areas and layer.file not in used_files:
            raise InvalidFileError(layer.file, "has a checked area that overlaps no labelled orthophoto; check its CRS")
    _check_duplicate_classes(restricted)
    names = merge_class_names({name for sample in restricted for name in sample.annotations.classes})
    return [replace(sample, annotations=sample.annotations.rename_classes(names)) for sample in restricted], skipped


def _open_georeferenced_images(paths: Iterable[UPath]) -> tuple[list[Orthophoto], list[Skipped]]:
    orthophotos = []
    skipped = []
    for path in paths:
        try:
            orthophotos.append(open_orthophoto(path))
        except InvalidFileError as error:
            skipped.append(error.skipped)
    return [orthophoto for orthophoto in orthophotos if orthophoto.crs], skipped


def _group_layers(layers: Iterable[VectorLayer], orthophotos: Iterable[Orthophoto]) -> list[_LayerGroup]:
    orthophotos_by_stem = defaultdict(list)
    for orthophoto in orthophotos:
        orthophotos_by_stem[orthophoto.path.stem.casefold()].append(orthophoto)
    layers_by_key: defaultdict[tuple[UPath, Orthophoto | None], list[VectorLayer]] = defaultdict(list)
    for layer in layers:
        same_stem = _select_nearest_orthophotos(layer.file, orthophotos_by_stem[layer.file.stem.casefold()])
        layers_by_key[layer.file.parent, same_stem[0] if len(same_stem) == 1 else None].append(layer)
    groups = [_LayerGroup(group_layers, orthophoto) for (_, orthophoto), group_layers in layers_by_key.items()]
    named_by_image = {
        layer.name: layer.file
        for group in groups
        for layer in group.layers
        if group.orthophoto and layer.objects and not layer.class_field and layer.classes == {layer.file.stem}
    }
    if len(named_by_image) > 1:
        raise InvalidFileError(
            min(named_by_image.values()),
            "has the name of its image and no class field, so each image would get its own class; "
            "add a field `class`, or give --class-field",
        )
    return groups


def _select_nearest_orthophotos(file: UPath, orthophotos: Sequence[Orthophoto]) -> list[Orthophoto]:
    """Return the `orthophotos` that share the most parent directories with `file`."""
    depths = [count_common_prefix(file.parent.parts, orthophoto.path.parent.parts) for orthophoto in orthophotos]
    max_depth = max(depths, default=0)
    return [orthophoto for orthophoto, depth in zip(orthophotos, depths, strict=True) if depth == max_depth]


def _select_mosaics(group: _LayerGroup, mosaics: Sequence[Orthophoto]) -> list[Orthophoto]:
    """Return the nearest mosaics that the group's polygons touch. Raises `InvalidFileError` if two overlap."""
    selected = _select_nearest_orthophotos(
        group.file,
        [
            orthophoto
            for orthophoto in mosaics
            if any(_intersects_orthophoto(layer, orthophoto) for layer in group.layers)
        ],
    )
    outlines = np.array([_compute_outline(orthophoto) for orthophoto in selected], object)
    for first, second in shapely.STRtree(outlines).query(outlines).T:
        shared_area = (outlines[first] & outlines[second]).area
        if first < second and shared_area > _MAX_OVERLAP_FRACTION * min(outlines[first].area, outlines[second].area):
            raise InvalidFileError(
                group.file,
                f"could label {selected[first].path} or {selected[second].path}, which cover the same ground; "
                "give only the orthophoto that it was drawn on, or name the layer's file after it",
            )
    return selected


def _compute_outline(orthophoto: Orthophoto) -> BaseGeometry:
    footprint = shapely.union_all(orthophoto.index_footprints().geometries)
    return shapely.make_valid(
        shapely.transform(footprint, lambda xy: np.asarray(orthophoto.pixels_to_lonlat(xy), np.float64))
    )


def _intersects_orthophoto(layer: VectorLayer, orthophoto: Orthophoto) -> bool:
    shapes = _project_shapes(layer, [*(polygon.shape for polygon in layer.objects), *layer.checked_areas], orthophoto)
    return bool(orthophoto.index_footprints().query(shapes, "intersects").size)


def _project_shapes(layer: VectorLayer, shapes: Sequence[BaseGeometry], orthophoto: Orthophoto) -> GeometryArray:
    """Return `shapes` in the pixels of `orthophoto`. A shape beyond the range of its CRS becomes empty."""
    assert orthophoto.crs
    assert orthophoto.transform
    to_pixels = ~orthophoto.transform
    try:
        to_map = get_transformer(layer.crs, orthophoto.crs)
    except ProjError as error:
        raise InvalidFileError(layer.file, "has a CRS that is not georeferenced; export it in WGS 84") from error
    projected = np.array(shapes, object)
    coordinates, indices = shapely.get_coordinates(projected, return_index=True)
    with np.errstate(all="ignore"):
        pixels = np.column_stack(to_pixels @ to_map.transform(*coordinates.T))
    is_finite = np.isfinite(pixels)
    shapely.set_coordinates(projected, np.where(is_finite, pixels, 0))
    projected[indices[~is_finite.all(axis=1)]] = shapely.Polygon()
    return shapely.make_valid(projected, method="structure", keep_collapsed=False)


def _build_sample(group: _LayerGroup, orthophoto: Orthophoto, classes: Iterable[str]) -> Sample:
    footprints = orthophoto.index_footprints()
    boxes = []
    shapes: list[BaseGeometry] = []
    files_by_label = {}
    for layer in group.layers:
        projected = _project_shapes(layer, [polygon.shape for polygon in layer.objects], orthophoto)
        for index in np.unique(footprints.query(projected, "intersects")[0]).tolist():
            label, _, attributes = layer.objects[index]
            shapes.append(projected[index])
            boxes.append(BoxAnnotation(label, shapes[-1].bounds, attributes=attributes))
            files_by_label[label] = layer.file
    for label, file in files_by_label.items():
        _check_object_sizes(file, label, np.array([box.label == label for box in boxes]), np.array(shapes), orthophoto)
    dropped_count = sum(layer.dropped_count for layer in group.layers)
    annotations = AnnotationSet(
        group.file,
        "vector",
        orthophoto.path.name,
        orthophoto.size_wh,
        frozenset(classes),
        _drop_duplicates(boxes),
        dropped_count,
    )
    return build_orthophoto_sample(annotations, orthophoto)


def _check_object_sizes(
    file: UPath, label: str, has_label: NDArray[np.bool_], shapes: GeometryArray, orthophoto: Orthophoto
) -> None:
    """Raise `InvalidFileError` if the `shapes` with `label` are zones or an outline of the survey."""
    bounds = shapely.bounds(shapes[has_label])
    length_m = np.median(((bounds[:, 2:] - bounds[:, :2]) * orthophoto.pixel_m).max(axis=1))
    if length_m > _MAX_OBJECT_M:
        raise InvalidFileError(
            file, f"has {label!r} polygons of {length_m:,.0f} m, too large for objects; {_CHECKED_AREA_HINT}"
        )
    outer, inner = shapely.STRtree(shapes[~has_label]).query(shapes[has_label], "contains_properly")
    if len(set(inner)) > max(len(set(outer)), (~has_label).sum() / 2) and len(set(outer)) > len(bounds) / 2:
        raise InvalidFileError(
            file, f"has {label!r} polygons that enclose most of the other objects; {_CHECKED_AREA_HINT}"
        )


def _drop_duplicates(boxes: Sequence[BoxAnnotation]) -> tuple[BoxAnnotation, ...]:
    """Keep one box of an object that is in two layers, as after an export to a second format."""
    xyxy = np.array([box.xyxy for box in boxes]).reshape(-1, 4)
    keys = np.array([normalize_class_name(box.label) for box in boxes])
    outlines = np.asarray(shapely.box(*xyxy.T))
    first, second = shapely.STRtree(outlines).query(outlines)
    intersections = compute_intersections(xyxy[first], xyxy[second])
    is_same = intersections > _DUPLICATE_IOU * (
        compute_areas(xyxy)[first] + compute_areas(xyxy)[second] - intersections
    )
    duplicates = set(second[is_same & (first < second) & (keys[first] == keys[second])].tolist())
    return tuple(box for index, box in enumerate(boxes) if index not in duplicates)


def _restrict_to_checked_area(
    sample: Sample, sample_layers: Sequence[VectorLayer], area_layers: Sequence[VectorLayer]
) -> Sample:
    """Restrict `sample` to its checked area.

    The area comes from `sample_layers`, else from the `area_layers` in the directory of the labels, else from those
    that intersect the orthophoto.
    """
    orthophoto = sample.orthophoto
    if orthophoto is None or not orthophoto.crs:
        return sample
    layers = (
        [layer for layer in sample_layers if layer.checked_areas]
        or [layer for layer in area_layers if layer.file.parent == sample.annotations.file.parent]
        or [layer for layer in area_layers if _intersects_orthophoto(layer, orthophoto)]
    )
    sample = replace(sample, layer_files=tuple(dict.fromkeys(layer.file for layer in [*sample_layers, *layers])))
    unclassified = [
        shape for layer in sample_layers for shape in _project_shapes(layer, layer.unclassified_shapes, orthophoto)
    ]
    if not (layers or unclassified):
        return sample
    area: BaseGeometry = shapely.box(0, 0, *orthophoto.size_wh)
    if layers:
        area &= shapely.union_all([shape for layer in layers for shape in _project_areas(layer, orthophoto)])
    annotations = sample.annotations.resize(orthophoto.size_wh)
    xyxy = np.array([box.xyxy for box in annotations.boxes]).reshape(-1, 4).clip(0, orthophoto.size_wh * 2)
    outlines = np.asarray(shapely.box(*xyxy.T))
    is_checked = shapely.intersects_xy(area, *((xyxy[:, :2] + xyxy[:, 2:]) / 2).T)
    # An object on the boundary is shown whole or hidden whole, so that no part of one is trained as background.
    area -= shapely.union_all([*unclassified, *outlines[~is_checked]])
    area |= shapely.union_all(outlines[is_checked])
    boxes = tuple(box for box, is_kept in zip(annotations.boxes, is_checked, strict=True) if is_kept)
    return replace(
        sample,
        annotations=replace(annotations, boxes=boxes),
        checked_area=area,
        unchecked_count=int((~is_checked).sum()),
    )


def _project_areas(layer: VectorLayer, orthophoto: Orthophoto) -> GeometryArray:
    return _project_shapes(
        layer, [area.segmentize(area.length / _AREA_SEGMENT_COUNT) for area in layer.checked_areas], orthophoto
    )


def _check_duplicate_classes(samples: Iterable[Sample]) -> None:
    """Raise `InvalidFileError` if two directories label one class in the same area.

    Each sample would train the objects of the other as background.
    """
    samples_by_path = defaultdict(list)
    for sample in samples:
        if sample.annotations.format == "vector":
            for path in sample.media_files:
                samples_by_path[path].append(sample)
    for path, group in samples_by_path.items():
        for first, second in combinations(group, 2):
            keys = set(map(normalize_class_name, first.annotations.classes))
            shared_classes = [name for name in second.annotations.classes if normalize_class_name(name) in keys]
            if shared_classes and first.shares_pixels(path, second, path):
                raise InvalidFileError(
                    second.annotations.file,
                    f"labels {min(shared_classes)!r} on the same ground as {first.annotations.file}; "
                    "put both files in one directory, or give each a separate checked area",
                )
