"""The settings of the `vbd drone` commands."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_serializer, field_validator, model_validator

from vbd.workflows.drone.fieldwork_settings import FieldworkSettings
from vbd.workflows.settings import (
    DEFAULT_DRONE_MODEL_NAME,
    MODEL_NAME_PATTERN,
    JobSettings,
    OneOrMore,
    PathOrUri,
    PathOrUriList,
    Recipe,
    ReportSettings,
    Settings,
)

_STANDARD_RECIPE = {
    "architecture": "resnet50-fpn",
    "weights": "coco",
    "object_px": 40,
    "crop_px": 512,
    "learning_rate": 1e-4,
    "batch_size": 8,
    "steps": 5000,
}
_RECIPES: dict[str, dict[str, Any]] = {
    "standard": _STANDARD_RECIPE,
    "paper": {
        **_STANDARD_RECIPE,
        "networks": "per-class",
        "long_side_px": 1333,
        "frame_step": 24,
        "crop_px": 0,
        "optimizer": "sgd",
        "learning_rate": 0.002,
        "batch_size": 4,
        "steps": 10_000,
    },
}
"""The fields' own defaults are the recipe `compact`."""
_MOSAIC_HELP = (
    "Table with the columns video and frame, which lists the mosaic: a few frames that together cover the ground. "
    "By default, it is selected from camera motion."
)
_TAU_HELP = (
    "Confidence threshold τ: the minimum score of a detection. A lower value finds more objects, and more false "
    "positives."
)
_MU_HELP = (
    "Consistency threshold μ. A tube is one object's detections linked across video frames. It is kept if the object "
    "is detected in at least this fraction of the sampled frames that show its position. A lower value finds more "
    "objects, and more false positives."
)
_MIN_GSD_M = 0.0005
_MAX_GSD_M = 1


def _parse_gsd_entries(entries: list[str]) -> dict[str, float]:
    """Parse `[PATH=]METRES` entries. The value without a path has the key ""."""
    gsd_by_path: dict[str, float] = {}
    for entry in entries:
        path, _, text = entry.rpartition("=")
        try:
            gsd_m = float(text)
        except ValueError:
            raise ValueError("expected a number such as 0.05, or a path and a number such as chips=0.05") from None
        if not _MIN_GSD_M <= gsd_m <= _MAX_GSD_M:
            raise ValueError(f"expected {_MIN_GSD_M} to {_MAX_GSD_M} metres per pixel")
        if gsd_by_path.setdefault(path, gsd_m) != gsd_m:
            raise ValueError("has two values for the same data; name each dataset, as in chips=0.05")
    return gsd_by_path


def _convert_to_list(value: object) -> object:
    if value is None:
        return []
    return value if isinstance(value, list | tuple) else [value]


class FlightSettings(JobSettings):
    """Camera, flight log and frame sampling options, shared by training and scanning."""

    help_panel = "Flight and camera"

    gsd: float | None = Field(
        None,
        ge=_MIN_GSD_M,
        le=_MAX_GSD_M,
        description="Ground sample distance in metres per pixel, for images and for videos with no logged height.",
    )
    log: PathOrUri | None = Field(
        None, description="One CSV flight log for all videos, or the subtitle log of a single video."
    )
    log_start: float | None = Field(
        None, description="Start time of a single video, in seconds from the start of the log."
    )
    pitch: float | None = Field(
        None, ge=-120, le=0, description="Camera pitch in degrees, if not logged. -90 points straight down."
    )
    focal_mm: float | None = Field(None, ge=5, le=2000, description="35 mm equivalent focal length, if not logged.")
    lens: PathOrUri | None = Field(
        None, description="Calibration file from `vbd drone calibrate`, to correct lens distortion."
    )
    overlap: float | None = Field(
        None,
        ge=0.5,
        le=1,
        description="Minimum overlap of consecutive sampled frames, as a fraction; 1 samples every frame. By default "
        "0.7, or in a scan, the overlap that the model was tuned at.",
    )
    gps_error: float = Field(2.5, ge=0, le=50, description="95% error radius of the drone's GPS, in metres.")
    shard_seconds: float = Field(30, ge=1, description="Seconds of video per shard (unit of parallel work).")

    @model_validator(mode="after")
    def _check_single_focal_length(self) -> Self:
        if self.lens and self.focal_mm:
            raise ValueError("--lens holds the focal length; leave out --focal-mm")
        return self


class TuningObjectiveSettings(ReportSettings):
    """The objective of threshold tuning, and fixed thresholds that replace it."""

    help_panel = "Threshold tuning"

    beta: float = Field(
        1,
        gt=0,
        le=100,
        description="Beta of the F-beta score that tuning maximizes. A higher value favours recall: at 2, a false "
        "negative costs as much as four false positives.",
    )
    min_recall: float = Field(0, ge=0, le=1, description="Consider only thresholds that reach this recall.")
    tau: float | None = Field(
        None, ge=0.05, le=1, description=f"{_TAU_HELP} By default it is tuned, or 0.8 without tuning."
    )
    mu: float | None = Field(None, ge=0, le=1, description=f"{_MU_HELP} By default it is tuned, or 0.6 without tuning.")


class TrainSettings(TuningObjectiveSettings, FlightSettings):
    """The settings of `vbd drone train`."""

    positional = "data"
    recipes = _RECIPES
    help_panel = "Training"

    data: PathOrUriList = Field(
        min_length=1,
        description="Label files, videos, orthophotos, or directories or zip archives of labels and images.",
    )
    test: PathOrUriList = Field([], description="Held-out data to evaluate the model on. May be repeated.")
    gsd: Annotated[list[str], BeforeValidator(_convert_to_list)] = Field(  # type: ignore[assignment]
        [],
        description="Ground sample distance in metres per pixel, for files with no georeference or logged height. "
        "PATH=METRES sets it for one dataset. May be repeated.",
    )
    recipe: Recipe = Field(
        "compact", description="Named set of defaults, which any flag overrides. standard and paper need a GPU."
    )
    cv: Literal["none", "video", "blocks"] | None = Field(
        None,
        description="Cross-validation, which tunes the thresholds. video holds out each video in turn, and is the "
        "default with three or more. blocks holds out each block of the images' ground, also calibrates the scores, "
        "and is otherwise the default if images have 40 or more objects.",
    )
    block_count: int = Field(
        2, ge=2, le=20, description="Number of folds of --cv blocks. Training takes about this many times as long."
    )
    classes: Annotated[list[str], OneOrMore] = Field(
        [], description="Class to train on. By default, all. May be repeated."
    )
    class_field: str | None = Field(
        None,
        description="Attribute that holds the class in vector labels. By default, detected from the attribute names.",
    )
    name: str = Field(
        DEFAULT_DRONE_MODEL_NAME, pattern=MODEL_NAME_PATTERN, description="Model name in the MLflow registry."
    )
    seed: int = Field(0, ge=0, lt=2**31, description="Random seed for layer initialization and crop sampling.")
    train_on: Literal["frames", "mosaic", "both"] = Field(
        "frames",
        description="Frames to train on. both trains on frames, and trains a second model on the mosaic for the "
        "mosaic-level metrics only.",
    )
    mosaic: PathOrUri | None = Field(None, description=_MOSAIC_HELP)
    working_gsd: float | None = Field(
        None,
        ge=_MIN_GSD_M,
        le=_MAX_GSD_M,
        description="Model input resolution in metres per pixel. By default, derived from --object-px.",
    )
    architecture: Literal["resnet18-fpn", "resnet50-fpn"] = Field(
        "resnet18-fpn", description="Backbone of the Faster R-CNN detector."
    )
    networks: Literal["one", "per-class"] = Field("one", description="One network for all classes, or one per class.")
    weights: PathOrUri = Field("imagenet", description="Initial weights: coco, imagenet, random or a file.")
    object_px: int = Field(
        18,
        ge=8,
        le=256,
        description="Downsample images until the smaller objects of any class are about this many pixels wide.",
    )
    long_side_px: int | None = Field(
        None,
        ge=64,
        le=8192,
        description="Resize images to this long side in pixels, ignoring the ground sample distance.",
    )
    frame_step: int = Field(
        12, ge=1, description="Interval, in frames, between the video frames used for training and evaluation."
    )
    crop_px: int = Field(
        128,
        ge=0,
        le=2048,
        description="Side of the training crops in pixels. 0 trains on full images with random flips.",
    )
    optimizer: Literal["adamw", "sgd"] = Field(
        "adamw", description="adamw uses cosine learning-rate decay; sgd uses two step decays."
    )
    learning_rate: float = Field(1e-3, gt=0, description="Peak learning rate.")
    batch_size: int = Field(4, ge=1, le=4096, description="Crops per step, summed over all workers.")
    steps: int | None = Field(
        None, ge=1, description="Number of optimizer steps. By default, derived from the number of labeled objects."
    )

    @field_validator("gsd")
    @classmethod
    def _check_gsd(cls, entries: list[str]) -> list[str]:
        _parse_gsd_entries(entries)
        return entries

    @field_serializer("gsd")
    def _serialize_gsd(self, entries: list[str]) -> list[str] | float | None:
        """Without a path, `summary.json` and MLflow get a number or null, as for a scan."""
        return entries if any(self.gsd_by_path) else self.gsd_by_path.get("")

    @property
    def gsd_by_path(self) -> dict[str, float]:
        """The values of `gsd`. The key "" stands for all the data that no other key names."""
        return _parse_gsd_entries(self.gsd)


class TuneSettings(TuningObjectiveSettings):
    """The settings of `vbd drone tune`."""

    positional = "trained"

    trained: PathOrUri = Field(
        description="Output directory of a cross-validated `vbd drone train`, or of `vbd drone tune`."
    )
    name: str | None = Field(
        None,
        pattern=MODEL_NAME_PATTERN,
        description="Model name in the MLflow registry. By default, the name used in training.",
    )
    workers: int | None = Field(None, ge=1, description="Maximum number of workers.")


class FinetuneSettings(JobSettings):
    """The settings of `vbd drone finetune`."""

    positional = "scans"
    help_panel = "Training"

    scans: PathOrUriList = Field(
        min_length=1, description="Output directories of `vbd drone scan`, after `vbd drone review`."
    )
    model: PathOrUri | None = Field(None, description="Model to improve. By default, the one that the scans used.")
    name: str = Field(
        DEFAULT_DRONE_MODEL_NAME, pattern=MODEL_NAME_PATTERN, description="Model name in the MLflow registry."
    )
    steps: int = Field(160, ge=1, description="Number of optimizer steps.")
    learning_rate: float = Field(3e-4, gt=0, description="Peak learning rate.")
    seed: int = Field(0, ge=0, lt=2**31, description="Random seed for crop sampling.")


class ScanSettings(FieldworkSettings, FlightSettings):
    """The settings of `vbd drone scan`."""

    positional = "inputs"
    help_panel = "Detection"

    inputs: PathOrUriList = Field(
        min_length=1, description="Videos, geotagged photos, orthophotos, or directories of them."
    )
    model: PathOrUri = Field(
        "starter",
        description="Output directory of a training, tuning or fine-tuning, or models:/NAME@ALIAS. starter is the "
        "model for water tanks and pools that comes with vbd.",
    )
    recipe: Recipe | None = Field(
        None, description="Named set of defaults. paper samples every frame. By default, the model's recipe."
    )
    tau: float | None = Field(None, ge=0.05, le=1, description=f"{_TAU_HELP} By default, the model's value.")
    mu: float | None = Field(None, ge=0, le=1, description=f"{_MU_HELP} By default, the model's value.")
    window_px: int = Field(
        4096,
        ge=256,
        description="Side of an orthophoto shard (unit of parallel work), in pixels at the model's resolution.",
    )
    review_video: bool = Field(
        False, description="Also write each video with its tubes drawn on it. This decodes every frame."
    )


class DroneEvaluateSettings(JobSettings):
    """The settings of `vbd drone evaluate`."""

    positional = "scan"
    help_panel = "Evaluation"

    scan: PathOrUri = Field(description="Output directory of `vbd drone scan`.")
    truth: PathOrUriList = Field(
        min_length=1,
        description="Ground truth: label files or directories, or a GeoJSON file of sites. May be repeated.",
    )
    mosaic: PathOrUri | None = Field(None, description=_MOSAIC_HELP)
    frame_step: int | None = Field(
        None,
        ge=1,
        description="Interval, in frames, between the sampled frames that are evaluated. By default all are, or every "
        "24th with the paper recipe.",
    )
    tau: float | None = Field(None, ge=0.05, le=1, description=f"{_TAU_HELP} By default, the scan's value.")
    mu: float | None = Field(None, ge=0, le=1, description=f"{_MU_HELP} By default, the scan's value.")


class CalibrateSettings(Settings):
    """The settings of `vbd drone calibrate`."""

    positional = "video"

    video: PathOrUri = Field(
        description="Video of a chessboard, shown at many angles and in every corner of the frame."
    )
    out: PathOrUri = Field(description="Output JSON file, for use with --lens.")
