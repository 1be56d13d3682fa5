"""Train the compact detector on `dataset_v2/train` of github.com/rafael-b-g/sp-pools as published, and score `val`.

Other options are passed to `vbd drone train`.
"""

from pathlib import Path

from benchmarks.commands import build_parser, build_vbd_command, measure_command, read_summary

if __name__ == "__main__":
    parser = build_parser(__doc__)
    parser.add_argument("dataset", type=Path, help="the dataset_v2 directory")
    parser.add_argument("--cv", default="blocks", help="none gives the same AP50 in less than half of the time")
    args, training_options = parser.parse_known_args()
    output_directory = args.out / "sp-pools"
    options = ["--test", args.dataset / "val", "--gsd", 0.1, "--cv", args.cv, "--out", output_directory]
    run = measure_command(build_vbd_command("drone", "train", args.dataset / "train", *options, *training_options))
    result = read_summary(output_directory)
    print(result["status"], result["metrics"]["frame"], result["seconds"])
    print(f"{run.seconds:.0f} s, {run.peak_gb:.1f} GB")
