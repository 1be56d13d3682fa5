"""`vbd satellite compare`: cross-validate every combination of inputs, heads and weights, as the paper's tables do."""

from itertools import product

from vbd.io.paths import resolve_path
from vbd.runtime.job import start_job
from vbd.runtime.summary import Summary
from vbd.satellite.data.dataset import Dataset
from vbd.satellite.evaluation.baselines import predict_baselines
from vbd.satellite.evaluation.metrics import cross_calibrate_logits
from vbd.satellite.evaluation.score_table import build_score_rows, format_scores_csv
from vbd.satellite.modeling.config import ModelConfig
from vbd.satellite.modeling.model_card import compute_catch_spectra
from vbd.workflows.job_request import build_job_request
from vbd.workflows.satellite.settings import CompareSettings
from vbd.workflows.satellite.training.cross_validation import cross_validate
from vbd.workflows.satellite.training.fold_evaluation import list_fold_notes, record_folds
from vbd.workflows.satellite.training.plan import SatelliteTrainingPlan


def run(settings: CompareSettings, start_time: float) -> Summary:
    """Write `table.csv`, with a row per baseline and variant. Each variant has a child run in MLflow."""
    dataset = Dataset.from_directory(resolve_path(settings.dataset))
    settings = settings.apply_recipe_defaults(dataset.metadata.recipe)
    plan = SatelliteTrainingPlan(dataset, settings)
    combinations = list(dict.fromkeys(product(settings.inputs, settings.heads, settings.weights)))
    variants = [plan.build_variant(*combination) for combination in combinations]

    spectra = compute_catch_spectra(dataset, ModelConfig(plan.patch_spec, "all", "mean"))

    request = build_job_request("satellite compare", settings, start_time, plan.metric_prefix)
    with start_job(request, [dataset.directory], []) as job:
        job.run.log_inputs("training", {str(dataset.directory): dataset.fingerprint})
        job.run.log_tags(plan.get_tags())
        results = cross_validate(job, plan, variants, has_final_model=False)
        baselines = predict_baselines(dataset.catches, plan.folds, settings.seed, spectra)
        metrics_by_model = {name: baseline.compute_metrics() for name, baseline in baselines.items()}
        labels = [{"model": name, "inputs": "", "head": "", "weights": ""} for name in baselines]
        for combination, result in zip(combinations, results, strict=True):
            name = " ".join(combination)
            variant_settings = dict(zip(("inputs", "head", "weights"), combination, strict=True))
            with job.run.start_child_run(name) as child_run:
                child_run.log_settings(settings.model_dump(exclude={"heads"}) | variant_settings)
                child_run.log_tags(plan.get_tags())
                predictions = cross_calibrate_logits(result.logits, dataset.catches.is_present, plan.folds)
                evaluation = record_folds(
                    child_run, plan, predictions, result.read_losses(), baselines, child_run.log_file
                )
                child_run.log_metrics(evaluation.summary_metrics, plan.metric_prefix)
            labels.append({"model": "network", **variant_settings})
            metrics_by_model[name] = evaluation.pooled_metrics
        job.publish_file("table.csv", format_scores_csv(build_score_rows(labels, list(metrics_by_model.values()))))
        job.summary.metrics = metrics_by_model
        job.summary.notes = list_fold_notes(plan)
    return job.summary
