"""Logging a job to MLflow. Only the driver logs."""

import json
import os
import shlex
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import mlflow
from filelock import FileLock
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunTag
from mlflow.exceptions import MlflowException
from mlflow.utils.credentials import get_default_host_creds
from mlflow.utils.rest_utils import http_request

from vbd.errors import VbdError
from vbd.io.hashing import compute_cache_key
from vbd.redaction import redact, summarize_exception
from vbd.runtime.environment import get_vbd_home
from vbd.runtime.mlflow_privacy import PrivacyFilter

Result = TypeVar("Result")
CHECK_SETTINGS_HINT = "check MLFLOW_TRACKING_URI, MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD"
_HEALTH_CHECK_TIMEOUT_S = 8
_MAX_PARAM_LENGTH = 6000
_CURVE_POINT_COUNT = 200


def create_mlflow_client() -> mlflow.MlflowClient:
    """Return a client of the configured tracking store, or else of a SQLite store in `get_vbd_home()`."""
    home = get_vbd_home()
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not mlflow.is_tracking_uri_set():
        mlflow.set_tracking_uri(_get_default_uri())
    # A server that is down should fail the job in seconds; MLflow's own retries take minutes.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")
    # The first client creates the tables, which two jobs must not do at once.
    with FileLock(home / "mlflow.lock"):
        return mlflow.MlflowClient()


def require_server(uri: str) -> None:
    """Raise `VbdError` if the server at `uri` is unusable. MLflow's own requests would wait minutes for it."""
    try:
        response = http_request(
            get_default_host_creds(uri), "/health", "GET", max_retries=1, timeout=_HEALTH_CHECK_TIMEOUT_S
        )
    except MlflowException as error:
        cause = type(error.__context__ or error).__name__
        raise VbdError(f"MLflow at {redact(uri)} does not answer ({cause}); check MLFLOW_TRACKING_URI") from None
    if response.status_code == 403 and "Host" in response.text:
        raise VbdError(f"MLflow at {redact(uri)} refuses that host name; add it to the server's --allowed-hosts")


def build_ui_command() -> str:
    """Return the shell command that opens MLflow's UI, or an instruction if a tracking server is in use."""
    uri = mlflow.get_tracking_uri()
    if uri.startswith("http"):
        return "open the server in MLFLOW_TRACKING_URI"
    program = Path(sys.executable).with_name("mlflow")
    store = shlex.quote(uri) if uri.startswith("sqlite") else '"$MLFLOW_TRACKING_URI"'
    variables = "MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI="
    executable = shlex.quote(str(program)) if program.exists() else "mlflow"
    return f"{variables} {executable} ui --backend-store-uri {store}"


@dataclass(frozen=True)
class MlflowRun:
    """An MLflow run whose logging never fails the job. After the first error, no further request is sent.

    Settings, tags, files and the summary pass through `privacy_filter`. Child runs share it, and `errors`.
    """

    client: mlflow.MlflowClient
    id: str
    experiment_id: str
    tags: Mapping[str, str]
    errors: list[str] = field(default_factory=list)
    privacy_filter: PrivacyFilter = field(default_factory=PrivacyFilter)

    def send_request(self, function: Callable[..., Result], *arguments: Any, **options: Any) -> Result | None:
        """Call `function` unless a request has failed. On failure, append to `errors` and return None."""
        try:
            return None if self.errors else function(*arguments, **options)
        except Exception as error:  # The server, its database and its file store each have their own errors.
            self.errors.append(summarize_exception(error))
            return None

    @contextmanager
    def start_child_run(self, name: str) -> Iterator["MlflowRun"]:
        """Yield a nested run. If the block raises, the child is terminated with its parent."""
        tags = {**self.tags, "mlflow.parentRunId": self.id}
        created_run = self.send_request(self.client.create_run, self.experiment_id, run_name=name, tags=tags)
        child = replace(self, id=created_run.info.run_id if created_run else "")
        yield child
        self.send_request(self.client.set_terminated, child.id)

    def terminate(self, status: str) -> None:
        """End this run and its descendants if they are still running. A run that is not in this store is ignored."""
        with suppress(MlflowException):
            info = self.client.get_run(self.id).info
            if info.status == "RUNNING":
                self.client.set_terminated(self.id, status)
            query = f"tags.`mlflow.parentRunId` = '{self.id}' and attributes.status = 'RUNNING'"
            for child in self.client.search_runs([info.experiment_id], query):
                MlflowRun(self.client, child.info.run_id, self.experiment_id, {}).terminate(status)

    def log_settings(self, settings: Mapping[str, object]) -> None:
        settings = self.privacy_filter.filter_settings(settings)
        params = [Param(name, str(redact(value))[:_MAX_PARAM_LENGTH]) for name, value in settings.items()]
        self.send_request(self.client.log_batch, self.id, params=params)

    def log_inputs(self, context: str, digests: Mapping[str, str]) -> None:
        """Log input datasets. `digests` maps each URI to its fingerprint."""
        inputs = []
        for uri, digest in redact(dict(digests)).items():
            source_type = "s3" if "://" in uri else "local"
            dataset = Dataset(uri[-500:], digest[:32], source_type, json.dumps({"uri": uri}))  # MLflow's length limits.
            inputs.append(DatasetInput(dataset, [InputTag("mlflow.data.context", context)]))
        self.send_request(self.client.log_inputs, self.id, inputs)

    def log_metrics(self, metrics: Mapping[str, Any], prefix: str = "") -> None:
        """Log nested `metrics`, with their keys joined by slashes."""
        self._log_batch([(name, value, 0) for name, value in _flatten_metrics(metrics, prefix)])

    def log_tags(self, tags: Mapping[str, str]) -> None:
        tags = self.privacy_filter.filter_tags(tags)
        run_tags = [RunTag(f"vbd.{name}", value) for name, value in tags.items()]
        self.send_request(self.client.log_batch, self.id, tags=run_tags)

    def log_curve(self, name: str, values: Sequence[float], subkeys: Sequence[str] = ()) -> None:
        """Log `values`, one per step, averaged over windows to about `_CURVE_POINT_COUNT` points."""
        window_size = max(len(values) // _CURVE_POINT_COUNT, 1)
        windows = {start: values[start : start + window_size] for start in range(0, len(values), window_size)}
        self.log_points(
            name, {start + len(window): sum(window) / len(window) for start, window in windows.items()}, subkeys
        )

    def log_points(self, name: str, values_by_step: Mapping[int, float], subkeys: Sequence[str] = ()) -> None:
        path = "/".join(map(_sanitize_metric_name, [name, *subkeys]))
        self._log_batch([(path, value, step) for step, value in values_by_step.items()])

    def log_table(self, name: str, rows: Sequence[Mapping[str, object]]) -> None:
        """Log `rows` as a table that MLflow's UI can compare across runs."""
        if self.privacy_filter.allows_artifact(name):
            columns = {column: [row[column] for row in rows] for column in rows[0]}
            self.send_request(self.client.log_table, self.id, columns, name)

    def log_summary(self, name: str, summary: Mapping[str, Any]) -> None:
        self.send_request(self.client.log_dict, self.id, redact(self.privacy_filter.filter_summary(summary)), name)

    def log_file(self, name: str, data: bytes) -> None:
        def upload() -> None:
            with tempfile.TemporaryDirectory() as directory:
                path = Path(directory, Path(name).name)
                path.write_bytes(data)
                self.client.log_artifact(self.id, str(path))

        if self.privacy_filter.allows_artifact(name):
            self.send_request(upload)

    def _log_batch(self, points: list[tuple[str, float, int]]) -> None:
        timestamp_ms = int(time.time() * 1000)
        metrics = [Metric(name, value, timestamp_ms, step) for name, value, step in points]
        self.send_request(self.client.log_batch, self.id, metrics)


@contextmanager
def start_run(
    name: str, previous_run_id: str | None, tags: Mapping[str, str], log_locations: bool = False
) -> Iterator[MlflowRun]:
    """Yield a new run, nested under the active run or MLFLOW_RUN_ID if there is one.

    `previous_run_id`, the output directory's last run, is marked as killed if it is still running. Raises `VbdError`
    if MLflow refuses the new run.
    """
    try:
        client = create_mlflow_client()
        active_run = mlflow.active_run()
        parent_id = active_run.info.run_id if active_run else os.environ.get("MLFLOW_RUN_ID")
        experiment_id = client.get_run(parent_id).info.experiment_id if parent_id else _get_or_create_experiment(client)
        parent_tags = {"mlflow.parentRunId": parent_id} if parent_id else {}
        run_id = client.create_run(experiment_id, run_name=name, tags={**tags, **parent_tags}).info.run_id
        mlflow.start_run(run_id, experiment_id, nested=True)  # Models are logged to the active run.
    except MlflowException as error:
        raise VbdError(f"MLflow refused to start a run ({summarize_exception(error)}); {CHECK_SETTINGS_HINT}") from None
    run = MlflowRun(client, run_id, experiment_id, tags, privacy_filter=PrivacyFilter(log_locations))
    status = "KILLED"
    try:
        if previous_run_id:
            MlflowRun(client, previous_run_id, experiment_id, {}).terminate("KILLED")
        yield run
        status = "FAILED" if run.errors else "FINISHED"
    except Exception:
        status = "FAILED"
        raise
    finally:
        try:
            mlflow.end_run(status)
        except MlflowException as error:
            run.errors.append(summarize_exception(error))
        else:
            if status != "FINISHED":
                run.terminate(status)


def _get_default_uri() -> str:
    return f"sqlite:///{get_vbd_home() / 'mlflow.db'}"


def _get_or_create_experiment(client: mlflow.MlflowClient) -> str:
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME", "vbd")
    artifacts = (get_vbd_home() / "artifacts").as_uri() if mlflow.get_tracking_uri() == _get_default_uri() else None
    if client.get_experiment_by_name(name) is None:
        with suppress(MlflowException):  # Another job has just created it.
            return str(client.create_experiment(name, artifacts))
    experiment = client.get_experiment_by_name(name)
    if experiment is None or experiment.lifecycle_stage != "active":
        raise VbdError(f"the MLflow experiment {name!r} is deleted or inaccessible; set MLFLOW_EXPERIMENT_NAME")
    return str(experiment.experiment_id)


def _flatten_metrics(metrics: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    """Yield a metric for each leaf. A list is an interval, whose bounds are named `lower` and `upper`."""
    for key, value in metrics.items():
        name = prefix + _sanitize_metric_name(key)
        if isinstance(value, list):
            value = dict(zip(("lower", "upper"), value, strict=True))
        yield from _flatten_metrics(value, f"{name}/") if isinstance(value, Mapping) else [(name, float(value))]


def _sanitize_metric_name(key: str) -> str:
    """Replace characters that MLflow rejects, as in class names. A changed name gets a hash suffix to stay unique."""
    name = "".join(character if character.isalnum() or character in "_- " else "_" for character in key[:80])
    return name if name == key else f"{name}-{compute_cache_key(key)[:4]}"
