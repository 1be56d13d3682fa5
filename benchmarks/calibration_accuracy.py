"""Calibrate from generated chessboard videos, filmed through known lenses."""

import json

from benchmarks.commands import build_parser, build_vbd_command, measure_command
from tests.helpers.chessboards import write_chessboard_video

if __name__ == "__main__":
    args = build_parser(__doc__).parse_args()
    phantom = json.loads((args.shared / "data/drone/mbg_boxes/calibration_phantom4.json").read_text())
    lenses = {
        "phantom-4": (phantom["image_size"], phantom["camera_matrix"], phantom["dist"]),
        "barrel": ((1920, 1080), [[1250, 0, 970], [0, 1250, 530], [0, 0, 1]], [-0.26, 0.09, 0.001, -0.001, -0.01]),
    }
    args.out.mkdir(parents=True, exist_ok=True)
    for name, (size_wh, matrix, coefficients) in lenses.items():
        video = write_chessboard_video(args.out / f"board-{name}.mp4", size_wh, matrix, coefficients, seed=1)
        output_path = args.out / f"{name}.json"
        seconds = measure_command(build_vbd_command("drone", "calibrate", video, "--out", output_path)).seconds
        calibration = json.loads(output_path.read_text())
        focal_px = calibration["camera_matrix"][0][0]
        print(
            f"{name}: focal length {focal_px:.1f} px against {matrix[0][0]:.1f}, off by "
            f"{focal_px / matrix[0][0] - 1:.3%}; reprojection error {calibration['rms_px']:.2f} px; {seconds:.1f} s"
        )
