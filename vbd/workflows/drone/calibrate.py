"""`vbd drone calibrate`: estimate a lens model from one video. It takes seconds, and uses neither Ray nor MLflow."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from vbd.drone.camera.distortion import Lens
from vbd.drone.camera.lens_calibration import MIN_FULL_MODEL_EXTENT, calibrate_camera
from vbd.drone.media.video import open_video
from vbd.errors import InvalidFileError
from vbd.io.files import write_json
from vbd.io.manifest import hash_files
from vbd.io.paths import resolve_path
from vbd.runtime.staging_directory import back_up_file
from vbd.workflows.drone.settings import CalibrateSettings

_MAX_RMS_WIDTH_FRACTION = 0.0005
"""The largest reprojection error without a warning, as a fraction of the frame width: 2 px in 4K."""


def run(settings: CalibrateSettings) -> dict[str, Any]:
    """Write the calibration to `settings.out`, and return its fields with any notes."""
    output_path = resolve_path(settings.out)
    video = open_video(resolve_path(settings.video))
    try:
        if output_path.exists():
            Lens.from_file(output_path)
    except InvalidFileError:
        raise InvalidFileError(output_path, "exists and is not a calibration; give --out a new file") from None
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as executor:
        calibration = calibrate_camera(video, executor)
    notes = []
    if calibration.radial_coverage < MIN_FULL_MODEL_EXTENT:
        notes.append(
            f"the board went only {calibration.radial_coverage:.0%} of the way to the corners, "
            "so the lens model is extrapolated there"
        )
    if calibration.reprojection_error_px > max(_MAX_RMS_WIDTH_FRACTION * max(video.size_wh), 1):
        notes.append("the reprojection error is high; use a flat, stiff board, and move it slowly")
    result = calibration.lens.model_dump() | {
        "rms_px": calibration.reprojection_error_px,
        "focal_error_px": calibration.focal_error_px,
        "views": calibration.view_count,
        "board": calibration.board_size,
        "reach": calibration.radial_coverage,
    }
    # A single file has no manifest, so an earlier calibration always counts as the user's.
    previous_digests = hash_files(output_path.parent, [output_path.name])
    backups = [back_up_file(output_path.parent, name, digest) for name, digest in previous_digests.items()]
    write_json(output_path, result | {"notes": notes})
    notes += [f"the previous {output_path.name} is kept as {backup}" for backup in backups]
    return result | {"notes": notes}
