"""The `vbd` command: exit codes, configuration files, help and completion."""

import json
import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

from tests.helpers.scenes import write_product
from tests.helpers.videos import make_indexed_frame, write_video
from vbd import workflows
from vbd.cli import main
from vbd.cli.config_file import read_config
from vbd.errors import InputError
from vbd.synthetic import drone_flight, drone_scene
from vbd.workflows import ScanSettings, TrainSettings


def run_cli(capsys, *arguments):
    with pytest.raises(SystemExit) as exit_info:
        main([str(argument) for argument in arguments])
    return exit_info.value.code, *capsys.readouterr()


def test_inspect_reads_each_kind_without_ray_or_torch(tmp_directory):
    write_video(tmp_directory / "v.mp4", map(make_indexed_frame, range(30)))
    (tmp_directory / "v.srt").write_text("1\n00:00:00,000 --> 00:00:01,000\nGPS(8.25,47.5,17) BAROMETER:30\n")
    box = '<box frame="0" xtl="1" ytl="1" xbr="5" ybr="5"/>'
    (tmp_directory / "v.xml").write_text(f'<annotations><track label="tire">{box}</track></annotations>')
    (tmp_directory / "card.json").write_text('{"format_version": 1, "classes": ["tire"]}')
    (tmp_directory / "traps.csv").write_text(
        "lat,lon,date,count\n43,11,2018-06-01,2\n44,12,2018-06-09,0\n43,11,2018-06-03,\n"
    )
    write_product(tmp_directory / "scenes", B04=500)
    program = (
        "import json, sys\nfrom vbd.workflows import inspect\nprint(json.dumps([inspect(p) for p in sys.argv[1:]]))\n"
        "assert not {'ray', 'torch', 'mlflow'} & set(sys.modules)"
    )
    paths = [str(tmp_directory / name) for name in ("v.mp4", "v.srt", "v.xml", "card.json", "traps.csv", "scenes")]
    video, log, labels, model, traps, scenes = json.loads(
        subprocess.check_output([sys.executable, "-c", program, *paths])
    )
    assert [video[key] for key in ("kind", "frames", "width", "height", "fps")] == ["video", 30, 128, 64, 24]
    assert (log["kind"], log["fixes"], log["first"]["lon"], log["first"]["yaw_deg"]) == ("flight_log", 1, 8.25, None)
    assert (labels["kind"], labels["boxes"], labels["tracks"], labels["classes"]) == ("labels", 1, 1, {"tire": 1})
    assert (model["kind"], model["classes"]) == ("model", ["tire"])
    assert [traps[key] for key in ("kind", "catches", "sites", "positive")] == ["traps", 2, 2, 1]
    assert traps["bounds"] == [11, 43, 12, 44]
    assert (traps["first_date"], traps["last_date"], len(traps["skipped"])) == ("2018-06-01", "2018-06-09", 1)
    assert [scenes["passes"][0][key] for key in ("date", "level", "bands")] == ["2018-06-01", "L2A", ["B04"]]


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("inspect missing.mp4", "does not exist"),
        ("inspect typo.yaml", "not a kind of file"),
        ("inspect newer", "upgrade vbd"),
        ("inspect models:/absent@champion", "MLflow registry"),
        ("drone scan v.mp4", "--out is required"),
        ("drone finetune empty --out out", "finished `vbd drone scan`"),
        ("drone scan v.mp4 --out out --model .", "holds no model"),
        ("drone scan v.mp4 --out out --model . --tau 7", "--tau is '7'"),
        ("drone scan --config typo.yaml", "did you mean 'overlap'"),
        ("drone scan --config missing.yaml", "cannot be read"),
        ("drone train . --out out --recipe huge", "--recipe is 'huge'"),
        ("drone train empty --out out", "holds no"),
        ("drone tune empty --out out", "finished `vbd drone train`"),
        ("drone evaluate empty --truth . --out out", "finished `vbd drone scan`"),
        ("drone train . --out out --lens typo.yaml", "vbd drone calibrate"),
        ("drone train . --out out --lens l.json --focal-mm 24", "leave out --focal-mm"),
        ("satellite extract --traps t.csv --scenes . --out out --window-px 64", "an odd one"),
        ("satellite extract --traps t.csv --scenes . --out out --column height=h", "ROLE=NAME"),
        ("satellite train empty --out out", "holds no dataset"),
        ("demo --out .", "did not write"),
    ],
)
def test_bad_input_gets_one_line_and_exit_code_2(tmp_directory, monkeypatch, capsys, arguments, expected_message):
    monkeypatch.chdir(tmp_directory)
    Path("typo.yaml").write_text("overlapp: 0.8")
    Path("newer").mkdir()
    Path("newer/card.json").write_text('{"format_version": 99}')
    Path("empty").mkdir()
    exit_code, _, error = run_cli(capsys, *arguments.split())
    assert exit_code == 2
    assert error.count("\n") == 1
    assert expected_message in error
    assert not Path("out").exists()


def test_recipe_fills_only_unset_settings():
    settings = TrainSettings.parse({"data": "a", "out": "b", "recipe": "paper", "steps": "7"})
    assert (settings.data, settings.steps, settings.batch_size, settings.weights) == (["a"], 7, 4, "coco")


@pytest.mark.parametrize(
    ("name", "config", "settings"),
    [
        ("drone_train", "drone_train", TrainSettings),
        ("drone_train", "drone_paper", TrainSettings),
        ("drone_tune", "drone_tune", workflows.TuneSettings),
        ("drone_finetune", "drone_finetune", workflows.FinetuneSettings),
        ("drone_scan", "drone_scan", ScanSettings),
        ("drone_evaluate", "drone_evaluate", workflows.DroneEvaluateSettings),
        ("satellite_extract", "satellite_extract", workflows.ExtractSettings),
        ("satellite_train", "satellite_train", workflows.SatelliteTrainSettings),
        ("satellite_compare", "satellite_table3", workflows.CompareSettings),
        ("satellite_compare", "satellite_table4", workflows.CompareSettings),
        ("satellite_evaluate", "satellite_evaluate", workflows.EvaluateSettings),
        ("satellite_predict", "satellite_predict", workflows.PredictSettings),
        ("satellite_scan", "satellite_scan", workflows.MapSettings),
    ],
)
def test_job_files_are_valid_and_flags_override_them(name, config, settings):
    script = Path(__file__).parents[2] / "jobs" / f"{name}.py"
    config = script.with_name(f"{config}.yaml")
    assert settings.parse(read_config(str(config))).out
    process = subprocess.run(
        [sys.executable, script, "--config", config, "--workers", "0"], capture_output=True, text=True
    )
    assert process.returncode == 2
    assert "--workers is '0'" in process.stderr


def test_config_file_matches_flags_in_any_encoding(tmp_directory):
    text = "# Voo de março\r\nInputs: [São José, 010]\r\nzone-name: no\r\nzones:\r\nTAU: 1e-1\r\nreview_video: Yes\r\n"
    flags = {"inputs": ["São José", "010"], "zone_name": "no", "tau": 0.1, "review_video": True}
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252"):
        (tmp_directory / "job.yaml").write_bytes(text.encode(encoding))
        file_values = read_config(str(tmp_directory / "job.yaml"))
        assert ScanSettings.parse(file_values | {"model": "m", "out": "o"}) == ScanSettings(**flags, model="m", out="o")
    (tmp_directory / "job.yaml").write_text("tau: 0.5\nmu: 0.2\ntau: 0.9")
    with pytest.raises(InputError, match="line 3 sets `tau` a second time"):
        read_config(str(tmp_directory / "job.yaml"))


@pytest.mark.slow
def test_ctrl_c_during_training_prints_one_line_and_exits_with_130(tmp_directory):
    scene = drone_scene.build_scene(1, row_count=1)
    for name, data in drone_flight.build_flight_files("v", scene, drone_flight.plan_survey_route(scene)).items():
        (tmp_directory / name).write_bytes(data)
    command = [sys.executable, "-m", "vbd", "drone", "train", str(tmp_directory / "v.mp4")]
    command += ["--out", str(tmp_directory / "out")]
    command += ["--recipe", "compact", "--weights", "random", "--crop-px", "64", "--steps", "100000"]
    # A shell starts background jobs with SIGINT ignored, and children inherit that.
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, start_new_session=True, preexec_fn=restore_sigint
    ) as process:
        try:
            while not list(tmp_directory.glob("out/work/training/*/status.json")):
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.2)
            os.killpg(process.pid, signal.SIGINT)  # A terminal signals the whole process group.
            log = process.communicate(timeout=120)[1]
        finally:
            process.kill()
    lines = [line for line in log.splitlines() if not line.startswith(("Started ", "Resampling: ", "Training: "))]
    assert lines == ["vbd: interrupted; run the same command again to resume"]
    assert process.returncode == 130


def test_shell_completes_commands_and_flags():
    def list_completions(line):
        variables = {"_VBD_COMPLETE": "complete_bash", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        return subprocess.check_output([sys.executable, "-m", "vbd"], env=os.environ | variables, text=True).split()

    assert list_completions("vbd drone t") == ["train", "tune"]
    assert list_completions("vbd satellite scan --dry") == ["--dry-run"]


def test_help_groups_options_by_settings_class_and_explains_the_thresholds(capsys):
    exit_code, output, _ = run_cli(capsys, "drone", "scan", "--help")
    panels = {panel.partition(" ─")[0]: panel for panel in output.split("╭─ ")[1:]}
    assert exit_code == 0
    assert list(panels) == [
        "Arguments", "Options", "Detection", "Field campaign", "Output", "Flight and camera", "Compute resources",
    ]  # fmt: skip
    assert "--out" in panels["Options"]
    assert "--model" in panels["Detection"]
    assert "--workers" in panels["Compute resources"]
    assert "A tube is" in " ".join(panels["Detection"].replace("│", " ").split())


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "vbd", "--help"]
    import_log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    modules = {line.rpartition("|")[2].strip() for line in import_log.splitlines()}
    assert "typer" in modules
    assert not modules & {"mlflow", "numpy", "pandas", "rasterio", "ray", "torch"}
