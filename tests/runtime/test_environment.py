"""The scope of vbd's environment variables."""

import json
import os
import subprocess
import sys

from vbd.runtime.environment import scoped_environment


def test_python_api_leaves_environment_unchanged(tmp_directory):
    (tmp_directory / "card.json").write_text('{"format_version": 1, "classes": ["tire"]}')
    program = """
import json, os, sys
before = dict(os.environ)
import vbd.cli.app, vbd.workflows
after_import = dict(os.environ)
vbd.workflows.inspect(sys.argv[1])
print(json.dumps([before, after_import, dict(os.environ)]))
"""
    environment = {name: os.environ[name] for name in ("PATH", "HOME", "PYTHONPATH") if name in os.environ}
    output = subprocess.check_output([sys.executable, "-c", program, str(tmp_directory / "card.json")], env=environment)
    before, after_import, after_call = json.loads(output)
    assert after_import == before
    assert "AWS_EC2_METADATA_DISABLED" not in after_call
    assert "MLFLOW_DISABLE_TELEMETRY" not in after_call


def test_variables_last_until_outermost_scope_ends_and_user_values_are_kept(monkeypatch):
    monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
    monkeypatch.setenv("GOMP_SPINCOUNT", "5")
    with scoped_environment():
        with scoped_environment():
            assert os.environ["GOMP_SPINCOUNT"] == "5"
        assert os.environ["AWS_EC2_METADATA_DISABLED"] == "true"
    assert "AWS_EC2_METADATA_DISABLED" not in os.environ
    assert os.environ["GOMP_SPINCOUNT"] == "5"
