"""`vbd register`, against a real MLflow store."""

import ast
import json
import shutil
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

from tests.helpers.scenes import offset_to_lonlat, write_product
from vbd import workflows
from vbd.cli import main
from vbd.errors import InputError, VbdError
from vbd.runtime import mlflow_registry
from vbd.runtime.mlflow_tracking import create_mlflow_client
from vbd.serving import drone, satellite


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """A client of a new store. Each test uses its own model names, so its version numbers start at 1."""
    previous_uri = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else None
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("VBD_HOME", str(tmp_path_factory.mktemp("home")))
        monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
        mlflow.set_tracking_uri(None)
        yield create_mlflow_client()
    mlflow.set_tracking_uri(previous_uri)


def register_model(model, **settings):
    return workflows.register(workflows.RegisterSettings(model=model, **settings))


def run_command(capsys, *arguments):
    with pytest.raises(SystemExit) as exit_info:
        main(["register", *map(str, arguments)])
    return exit_info.value.code, capsys.readouterr()


def read_model_files(model):
    with mlflow_registry.fetch_model(str(model)) as (model_directory, _):
        return {path.name: path.read_bytes() for path in model_directory.iterdir()}


def update_card(model_directory, **values):
    card_path = model_directory / "card.json"
    card_path.write_text(json.dumps(json.loads(card_path.read_bytes()) | values))


def test_version_with_obsolete_imports_loads_after_reregistering(client, stored_models, capsys):
    source_directory = stored_models / "drone-model"
    original = register_model(source_directory)
    assert original.model == "models:/vbd-drone/1"
    client.set_registered_model_alias("vbd-drone", "production", 1)
    client.set_model_version_tag("vbd-drone", 1, "approved_by", "field team")
    artifact_directory = Path(
        mlflow.artifacts.download_artifacts(client.get_model_version_download_uri("vbd-drone", 1))
    )
    (artifact_directory / "drone_entry.py").write_text("from vbd.removed_module import read_weights\n")
    with pytest.raises(mlflow.MlflowException, match="Failed to import code model"):
        mlflow.pyfunc.load_model(original.model)

    exit_code, output = run_command(capsys, "models:/vbd-drone@production")

    assert exit_code == 0
    assert "Registered models:/vbd-drone/1 as models:/vbd-drone/2" in output.out
    assert "set_registered_model_alias('vbd-drone', 'production', 2)" in output.out
    assert int(client.get_model_version_by_alias("vbd-drone", "production").version) == 1
    assert client.get_model_version("vbd-drone", 2).tags == {"approved_by": "field team"}
    assert read_model_files("models:/vbd-drone/2") == read_model_files(source_directory)
    image = (np.arange(64 * 64 * 3).reshape(1, 64, 64, 3) ** 2 % 251).astype(np.uint8)
    detections = mlflow.pyfunc.load_model("models:/vbd-drone/2").predict(image, params={"gsd": 0.0703, "tau": 0.05})
    assert list(detections.columns) == ["image", "label", "score", "xtl", "ytl", "xbr", "ybr"]
    assert detections.score.max() == pytest.approx(0.6192, abs=0.02)


def test_satellite_model_without_skill_is_tagged_and_gated(client, stored_models, tmp_directory):
    model_directory = Path(shutil.copytree(stored_models / "satellite-model", tmp_directory / "model"))
    update_card(model_directory, intervals={"roc_auc": [0.4, 0.99]})
    write_product(tmp_directory / "scenes", B02=500, B03=800, B04=850, B8A=2500, B11=2000, SCL=4)
    longitude, latitude = offset_to_lonlat(2000, 2000)
    points = pd.DataFrame({"latitude": [latitude], "longitude": [longitude], "date": ["2018-06-02"]})
    params = {"scenes": str(tmp_directory / "scenes")}

    result = register_model(model_directory)

    assert result.model == "models:/vbd-satellite/1"
    assert "no skill" in result.notes[0]
    assert client.get_model_version("vbd-satellite", 1).tags["vbd.has_skill"] == "false"
    model = mlflow.pyfunc.load_model(result.model)
    with pytest.raises(InputError, match="no skill"):
        model.predict(points, params=params)
    predictions = model.predict(points, params=params | {"allow_unskilled": True})
    assert predictions.clear_views[0] == 1
    assert 0 < predictions.probability[0] < 1


def test_training_directory_keeps_its_name_and_uploads_only_model(client, stored_models, tmp_directory):
    shutil.copytree(stored_models / "satellite-model", tmp_directory / "model")
    (tmp_directory / "summary.json").write_text('{"model": "models:/imicola/7"}')
    (tmp_directory / "model/held_out.csv").write_text("latitude,longitude\n43.04,12.05\n")

    result = register_model(tmp_directory)

    assert result.model == "models:/imicola/1"
    assert result.notes == []
    assert client.get_model_version("imicola", 1).tags["vbd.has_skill"] == "true"
    assert read_model_files(result.model) == read_model_files(stored_models / "satellite-model")
    assert client.list_artifacts(result.mlflow_run_id) == []
    assert client.get_run(result.mlflow_run_id).data.tags["vbd.model"] == result.model
    assert register_model(result.model).model == "models:/imicola/2"
    assert register_model(result.model, name="midges").model == "models:/midges/1"


@pytest.mark.parametrize(
    ("card_values", "arguments", "expected_message"),
    [
        ({"weights_sha256": "0"}, [], "is not the file that the card describes"),
        ({"format_version": 99}, [], "upgrade vbd"),
        ({"task": "satellite"}, [], "card.json: does not match"),
        ({}, ["--name", "a/b"], "--name is 'a/b'"),
    ],
)
def test_invalid_input_is_rejected_before_mlflow_is_called(
    stored_models, tmp_directory, capsys, monkeypatch, card_values, arguments, expected_message
):
    monkeypatch.setattr("vbd.workflows.run_register.start_run", lambda *_: pytest.fail("a run was started"))
    update_card(Path(shutil.copytree(stored_models / "drone-model", tmp_directory / "model")), **card_values)
    exit_code, output = run_command(capsys, tmp_directory, *arguments)
    assert exit_code == 2
    assert expected_message in output.err


def test_registry_error_fails_run(client, stored_models, monkeypatch):
    def raise_error(*_):
        raise mlflow.MlflowException("permission denied")

    monkeypatch.setattr(mlflow_registry, "register_model", raise_error)
    with pytest.raises(VbdError, match=r"did not register .*permission denied"):
        register_model(stored_models / "drone-model")
    assert client.get_run(mlflow.last_active_run().info.run_id).info.status == "FAILED"


@pytest.mark.parametrize(
    ("entry_script", "expected_import"),
    [
        (drone.ENTRY_SCRIPT, "from vbd.serving.drone import DroneModel"),
        (satellite.ENTRY_SCRIPT, "from vbd.serving.satellite import SatelliteModel"),
    ],
)
def test_entry_script_imports_only_its_public_class(entry_script, expected_import):
    """Registered versions store these imports, so changing one breaks them."""
    statements = ast.parse(entry_script.read_text()).body
    imports = [ast.unparse(node) for node in statements if isinstance(node, ast.Import | ast.ImportFrom)]
    assert imports == ["from mlflow.models import set_model", expected_import]
