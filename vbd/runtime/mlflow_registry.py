"""Registering models in MLflow, and fetching them from a directory or a `models:/` URI."""

import re
import shutil
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import requires, version
from pathlib import Path
from typing import TYPE_CHECKING

from upath import UPath

import vbd
from vbd.errors import InputError, InvalidFileError, VbdError
from vbd.io.paths import resolve_path
from vbd.ml.model_card import STARTER_DIRECTORY, STARTER_MODEL, find_model_directory
from vbd.redaction import summarize_exception

if TYPE_CHECKING:
    from mlflow.entities.model_registry import ModelVersion
    from mlflow.models import ModelSignature


def register_model(
    name: str,
    files: Mapping[str, bytes],
    entry_script: Path,
    signature: "ModelSignature",
    tags: Mapping[str, str] | None = None,
) -> str:
    """Add a version to the active run, and return its URI.

    `tags` are set on the version. `mlflow.pyfunc` runs `entry_script` to load it.
    """
    import mlflow.pyfunc

    # MLflow's warnings here are advice to a model's author, such as to add an example that would be a user's image.
    with tempfile.TemporaryDirectory() as temporary_directory, warnings.catch_warnings(record=True):
        model_directory = Path(temporary_directory, "model")
        model_directory.mkdir()
        for filename, data in files.items():
            (model_directory / filename).write_bytes(data)
        # Bundle the package with the model, since a package index may hold an unrelated package named vbd.
        code_directory = shutil.copytree(
            Path(vbd.__file__).parent,
            Path(temporary_directory, "vbd"),
            ignore=lambda *_: ["__pycache__", STARTER_DIRECTORY.name],
        )
        model_info = mlflow.pyfunc.log_model(
            name="model",
            python_model=str(entry_script),
            artifacts={"model": str(model_directory)},
            code_paths=[str(code_directory)],
            signature=signature,
            pip_requirements=_list_requirements(),
        )
    client = mlflow.MlflowClient()
    with suppress(mlflow.MlflowException):  # The name exists; any other cause shows in the next call.
        client.create_registered_model(name)
    version_tags = dict(tags or {})
    model_version = client.create_model_version(
        name, model_info.model_uri, model_info.run_id, tags=version_tags, model_id=model_info.model_id
    )
    return f"models:/{name}/{model_version.version}"


@contextmanager
def fetch_model(uri: str) -> Iterator[tuple[UPath, str]]:
    """Yield the model's directory and a URI that pins its version. No code stored with the model is run.

    Raises `InvalidFileError` if `uri` names no vbd model, and `VbdError` if MLflow fails.
    """
    if not uri.startswith("models:/"):
        model_directory = find_model_directory(resolve_path(uri))
        if uri == STARTER_MODEL:
            if model_directory:
                raise InputError(
                    f"{uri} names both vbd's starter model and {model_directory}; give that path as --model, or run "
                    "in another directory to use vbd's"
                )
            yield STARTER_DIRECTORY, uri
            return
        if model_directory is None:
            raise InvalidFileError(uri, "holds no model; give the --out directory of a training, or models:/NAME@ALIAS")
        yield model_directory, str(model_directory)
        return

    # Imported late: MLflow takes seconds to import, and a model directory does not need it.
    import mlflow
    from mlflow.store.artifact.utils.models import get_model_name_and_version

    from vbd.runtime.mlflow_tracking import CHECK_SETTINGS_HINT, create_mlflow_client

    with tempfile.TemporaryDirectory() as temporary_directory:
        try:
            version_uri = "models:/" + "/".join(map(str, get_model_name_and_version(create_mlflow_client(), uri)))
            artifacts_uri = f"{version_uri}/artifacts"  # The bundled copy of vbd would cost a request per module.
            if mlflow.artifacts.list_artifacts(artifacts_uri):
                mlflow.artifacts.download_artifacts(artifacts_uri, dst_path=temporary_directory)
        except mlflow.MlflowException as error:
            if error.error_code in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
                raise InvalidFileError(uri, f"is not in the MLflow registry ({summarize_exception(error)})") from None
            raise VbdError(
                f"MLflow did not return {uri} ({summarize_exception(error)}); {CHECK_SETTINGS_HINT}"
            ) from None
        model_directory = find_model_directory(UPath(temporary_directory, "artifacts"))
        if model_directory is None:
            raise InvalidFileError(uri, "is not a vbd model")
        yield model_directory, version_uri


def find_model_version(uri: str) -> "ModelVersion | None":
    """Return the registry entry of `models:/NAME/VERSION`, or None if `uri` has another form, such as a path."""
    match = re.fullmatch(r"models:/([^/]+)/(\d+)", uri)
    if match is None:
        return None

    import mlflow

    from vbd.runtime.mlflow_tracking import CHECK_SETTINGS_HINT, create_mlflow_client

    try:
        return create_mlflow_client().get_model_version(match[1], match[2])
    except mlflow.MlflowException as error:
        raise VbdError(
            f"MLflow did not return the entry of {uri} ({summarize_exception(error)}); {CHECK_SETTINGS_HINT}"
        ) from None


def _list_requirements() -> list[str]:
    """Return vbd's dependencies other than Ray, pinned to the installed versions."""
    names = [re.split(r"[^\w.-]", line)[0] for line in requires("vbd") or [] if "extra ==" not in line]
    return [f"{name}=={version(name).partition('+')[0]}" for name in names if name != "ray"]
