"""Generated Sentinel-2 archives, and the models that several benchmarks share."""

import subprocess
import sys

from benchmarks.commands import build_vbd_command, format_flags, measure_command

SHORT_TRAINING_SETTINGS = {"epochs": 4, "batch_size": 4, "fold_count": 2, "components": "imagery"}
IMAGERY_ONLY = "--components", "imagery"


def prepare_archive(args, name, *options):
    directory = args.out / name
    if not (directory / "traps_coin.csv").exists():
        subprocess.run(
            [sys.executable, args.shared / "tools/make_scenes.py", directory, *map(str, options)], check=True
        )
    return directory


def prepare_full_size_archive(args):
    return prepare_archive(args, "real-sized", "--km", 109.8, "--dates", 6)


def write_trap_subset(args, count):
    """Write the catches of the first `count` farms of the full-size archive, and return the file's path."""
    header, *rows = (prepare_full_size_archive(args) / "traps.csv").read_text().splitlines()
    path = args.out / f"farms-{count}.csv"
    path.write_text("\n".join([header, *(row for row in rows if row < f"farm-{count:03}")]))
    return path


def prepare_standard_dataset(args):
    output_directory = args.out / "standard/dataset"
    if not (output_directory / "summary.json").exists():
        scenes = prepare_full_size_archive(args) / "items.json"
        options = ["--traps", write_trap_subset(args, 40), "--scenes", scenes, "--out", output_directory]
        measure_command(build_vbd_command("satellite", "extract", *options))
    return output_directory


def prepare_standard_model(args):
    """Return a `standard` model trained for 0.1 epochs, since the weights do not affect the speed."""
    output_directory = args.out / "standard/model"
    if not (output_directory / "summary.json").exists():
        options = "--epochs", 0.1, "--batch-size", 2, "--fold-count", 2, *IMAGERY_ONLY
        measure_command(
            build_vbd_command("satellite", "train", prepare_standard_dataset(args), *options, "--out", output_directory)
        )
    return output_directory


def build_short_training_args(args):
    """Return the arguments of a command that gives a `standard` model some skill."""
    return "satellite", "train", prepare_standard_dataset(args), *format_flags(SHORT_TRAINING_SETTINGS)


def extract_and_train(output_directory, traps, scenes, extract_options=(), train_options=()):
    """Write `dataset/` and a `model/` of imagery alone, and return the measurements of both commands."""
    extract_arguments = [
        "extract",
        "--traps",
        traps,
        "--scenes",
        scenes,
        "--out",
        output_directory / "dataset",
        *extract_options,
    ]
    train_arguments = [
        "train",
        output_directory / "dataset",
        "--out",
        output_directory / "model",
        *IMAGERY_ONLY,
        *train_options,
    ]
    return [
        measure_command(build_vbd_command("satellite", *arguments))
        for arguments in (extract_arguments, train_arguments)
    ]


def prepare_compact_model(args):
    """Return a `compact` model of the default archive, training it on first use."""
    scenes = prepare_archive(args, "scenes")
    output_directory = args.out / "generated"
    if not (output_directory / "model/summary.json").exists():
        extract_and_train(output_directory, scenes / "traps.csv", scenes / "items.json", ["--recipe", "compact"])
    return output_directory / "model"


def build_scan_command(output_directory, area, scenes, model, *options):
    """Return the command that maps the latest pass. It accepts unskilled models, since some are barely trained."""
    inputs = ["--area", area, "--date", "latest", "--scenes", scenes, "--model", model]
    return build_vbd_command("satellite", "scan", *inputs, "--out", output_directory, "--allow-unskilled", *options)
