"""Fetching models from the MLflow registry."""

import pytest

from vbd.errors import InvalidFileError
from vbd.runtime import mlflow_registry
from vbd.runtime.mlflow_tracking import create_mlflow_client


def register_files(name, directory, contents):
    for path, content in contents.items():
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_text(content)
    client = create_mlflow_client()
    client.create_registered_model(name)
    client.create_model_version(name, directory.as_uri())
    return f"models:/{name}/1"


def test_fetch_downloads_card_but_not_code(tmp_path):
    uri = register_files("with-code", tmp_path, {"artifacts/model/card.json": "{}", "code/vbd/module.py": ""})
    with mlflow_registry.fetch_model(uri) as (directory, _):
        assert [path.name for path in directory.parent.parent.rglob("*") if path.is_file()] == ["card.json"]


def test_non_vbd_model_is_rejected(tmp_path):
    uri = register_files("foreign", tmp_path, {"MLmodel": ""})
    with pytest.raises(InvalidFileError, match="is not a vbd model"), mlflow_registry.fetch_model(uri):
        pass
