"""Grid search on Ray Tune."""

import logging
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from ray import tune
from upath import UPath

from vbd.errors import VbdError
from vbd.io.files import remove_path
from vbd.runtime.distributed import cluster
from vbd.runtime.distributed.cluster import build_storage_options
from vbd.runtime.distributed.shards import MAX_ATTEMPTS
from vbd.runtime.progress import track_progress

SharedData = TypeVar("SharedData")
Result = TypeVar("Result")


def run_grid_search(
    sweep: Callable[[SharedData, float], Iterable[Result]],
    shared: SharedData,
    values: Sequence[float],
    directory: UPath,
    max_workers: int | None,
) -> list[list[Result]]:
    """Run one Tune trial for each of `values`, and return the results of `sweep` for each, in order.

    `sweep(shared, value)` iterates over the remaining, cheaper parameters. `directory` holds Tune's temporary state.
    Raises `VbdError` if a trial fails `MAX_ATTEMPTS` times or the search is interrupted.
    """
    results: dict[float, dict[int, Result]] = {value: {} for value in values}

    def run_trial(config: dict[str, float], shared: SharedData) -> None:
        for index, result in enumerate(sweep(shared, config["value"])):
            tune.report({"number": index, "result": [result]})  # In a list, or Tune would flatten it.

    class Collector(tune.Callback):
        def on_trial_result(self, iteration: int, trials: Any, trial: Any, result: Any, **info: Any) -> None:
            results[trial.config["value"]][result["number"]] = result["result"][0]
            report_progress(sum(map(bool, results.values())))

    cluster.connect()
    logging.getLogger("ray.tune").setLevel(cluster.get_ray_log_level())
    remove_path(directory)
    with track_progress("Tuning", len(values)) as report_progress:
        result_grid = tune.Tuner(
            tune.with_parameters(run_trial, shared=shared),
            param_space={"value": tune.grid_search(list(values))},
            tune_config=tune.TuneConfig(reuse_actors=True, max_concurrent_trials=max_workers),
            run_config=tune.RunConfig(
                name="grid",
                **build_storage_options(directory),
                verbose=0,
                callbacks=[Collector()],
                failure_config=tune.FailureConfig(max_failures=MAX_ATTEMPTS - 1),
            ),
        ).fit()
    remove_path(directory)
    if result_grid.errors or result_grid.num_terminated < len(values):
        cause = str(result_grid.errors[0]).strip().splitlines()[-1] if result_grid.errors else "it was interrupted"
        raise VbdError(f"tuning failed: {cause}")
    return [[results_by_index[index] for index in sorted(results_by_index)] for results_by_index in results.values()]
