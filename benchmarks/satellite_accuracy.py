"""Cross-validate the compact satellite model on generated catches, on random labels, and on real EuroSAT chips."""

import shutil

from benchmarks.archives import extract_and_train, prepare_archive
from benchmarks.commands import build_parser, read_summary

CHECKS = ("generated", "coin", "coin-paper-folds", "eurosat")


def prepare_inputs(args, check):
    """Return the traps, the scenes, and the options of the extraction and of the training."""
    if check == "eurosat":
        data_directory = args.shared / "data/satellite"
        chip_options = ["--pixel-m", 10, "--window-px", 56, "--context", "none"]
        return (
            data_directory / "traps/eurosat_farmland.csv",
            data_directory / "eurosat",
            chip_options,
            ["--head", "single", "--epochs", 30],
        )
    scenes = prepare_archive(args, "scenes")
    traps = scenes / ("traps.csv" if check == "generated" else "traps_coin.csv")
    train_options = ["--folds", "paper"] if check == "coin-paper-folds" else []
    return traps, scenes / "items.json", [], train_options


if __name__ == "__main__":
    parser = build_parser(__doc__)
    parser.add_argument("--check", choices=CHECKS, action="append", help="by default, all")
    args = parser.parse_args()
    for check in args.check or CHECKS:
        traps, scenes, extract_options, train_options = prepare_inputs(args, check)
        output_directory = args.out / check
        shutil.rmtree(output_directory, ignore_errors=True)
        runs = extract_and_train(
            output_directory, traps, scenes, ["--recipe", "compact", *extract_options], train_options
        )
        scores = read_summary(output_directory / "model")["metrics"]
        print(f"{check}: {read_summary(output_directory / 'dataset')['metrics']}")
        lower, upper = scores["intervals"]["roc_auc"]
        print(f"  has_skill: {scores['has_skill']}, ROC AUC interval {lower:.3f} to {upper:.3f}; {scores['folds']}")
        for name, row in {
            "model": scores,
            "fold mean": scores["fold_mean"],
            "fold std": scores["fold_std"],
            **scores["baselines"],
        }.items():
            print(f"  {name}: ROC AUC {row['roc_auc']:.3f}, AUPRC {row['auprc']:.3f}, F1 {row['f1']:.3f}")
        print(
            "  extract and train:",
            ", ".join(f"{run.seconds:.0f} s in {run.peak_gb:.1f} GB" for run in runs),
            flush=True,
        )
