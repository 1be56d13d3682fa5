"""The printed results of the `vbd satellite` commands."""

from collections.abc import Mapping

from vbd.cli.output.terminal import print_footer, print_line
from vbd.runtime.summary import Summary


def print_extraction(summary: Summary) -> int:
    counts = summary.metrics
    catches = f"{counts['catches']} catches at {counts['sites']} sites, {counts['positive']} of them positive"
    patches = f"{counts['patches_read']} of their {counts['patches']} patches"
    if summary.status == "planned":
        print_line(f"Found {catches}; {patches} are to be read, with up to {counts['gigabytes']:,} GB of pixels")
        return 0
    print_line(f"Kept {catches}")
    if counts["patches"]:
        print_line(f"Read {patches} from the scenes")
    return print_footer(summary)


def print_satellite_training(summary: Summary) -> int:
    print_metrics("Held out", summary.metrics)
    lower, upper = summary.metrics["intervals"]["roc_auc"]
    verdict = "has skill" if summary.metrics["has_skill"] else "has no skill"
    print_line(f"The model {verdict}: the 95% interval of its ROC AUC is {lower:.3f} to {upper:.3f}")
    for name, metrics in summary.metrics["components"].items():
        print_metrics(f"Component {name}, weight {summary.metrics['weights'][name]:.2f}", metrics)
    if counts := summary.metrics.get("counts"):
        print_line(f"The 90% interval holds {counts['interval_coverage']:.1%} of the held-out counts")
    for name, metrics in summary.metrics["baselines"].items():
        print_metrics(f"Baseline, {name.replace('_', ' ')}", metrics)
    print_line(f"Registered as {summary.model}")
    return print_footer(summary)


def print_model_comparison(summary: Summary) -> int:
    for name, metrics in summary.metrics.items():
        print_metrics(name, metrics)
    return print_footer(summary)


def print_satellite_evaluation(summary: Summary) -> int:
    print_metrics(f"{summary.model}, on {summary.metrics['catches']} catches", summary.metrics)
    return print_footer(summary)


def print_prediction(summary: Summary) -> int:
    print_line(f"Scored {summary.metrics['scored']} of {summary.metrics['rows']} rows")
    return print_footer(summary)


def print_satellite_scan(summary: Summary) -> int:
    """Print the map's size and coverage. Skipped inputs set the exit code only for a withheld or stalled map."""
    metrics = summary.metrics
    print_line(
        f"Cells: {metrics['cells']:,}; dates: {metrics['dates']}; passes: {metrics['passes']}; "
        f"products: {metrics['products']:,}; shards: {summary.shards['total']}; "
        f"pixels to read: {metrics['gigabytes']:,} GB"
    )
    if summary.status == "planned":
        return 0
    print_line(
        f"{metrics['share_not_seen']:.1%} not seen, {metrics['share_unlike_training']:.1%} unlike the training data"
    )
    age = f"; the newest imagery is {metrics['imagery_age_days']} days old" if "imagery_age_days" in metrics else ""
    print_line(f"Maps published: {metrics['published']}; withheld: {metrics['withheld']}{age}")
    exit_code = print_footer(summary)
    # A scheduler must not treat one bad scene as an outage.
    return exit_code if metrics["withheld"] or metrics["is_stalled"] else 0


def print_metrics(title: str, metrics: Mapping[str, float]) -> None:
    labels = {"roc_auc": "ROC AUC", "auprc": "AUPRC", "f1": "F1", "precision": "precision", "recall": "recall"}
    values = ", ".join(f"{label} {metrics[name]:.3f}" for name, label in labels.items() if name in metrics)
    print_line(f"{title}: {values}")
