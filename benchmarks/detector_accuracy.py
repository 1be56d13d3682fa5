"""Train the compact detector on the real Campinas water tanks, and score it on their test split."""

import tempfile
from pathlib import Path

from benchmarks.commands import build_parser, build_vbd_command, measure_command, read_summary

if __name__ == "__main__":
    parser = build_parser(__doc__)
    parser.add_argument("--seed", default=0)
    args = parser.parse_args()
    tanks = args.shared / "data/drone/campinas/watertank"
    with tempfile.TemporaryDirectory() as output_directory:
        options = ["--test", tanks / "test", "--cv", "none", "--seed", args.seed, "--out", output_directory]
        run = measure_command(build_vbd_command("drone", "train", tanks / "train", *options))
        print(read_summary(Path(output_directory))["metrics"]["frame"], read_summary(Path(output_directory))["seconds"])
    print(f"{run.seconds:.0f} s, {run.peak_gb:.1f} GB")
