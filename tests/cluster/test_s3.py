"""vbd's requests to a real S3 server, recorded by a relay on loopback."""

import json
import subprocess
import sys

import numpy as np
import pytest

from tests.cluster.deployment import get_s3_uri
from tests.helpers.relay import serve_relay
from tests.helpers.videos import write_video

READ_FRAME = """
import sys
from vbd.runtime.environment import prepare_environment
prepare_environment()
from vbd.drone.media.video import open_video
from vbd.io.hashing import fingerprint_file
from vbd.io.paths import resolve_path
path = resolve_path(sys.argv[1])
video = open_video(path)
print(fingerprint_file(path), next(video.read_frames([video.frame_count // 2]))[1].sum())
"""
LIST_AND_REMOVE = """
import sys
from vbd.runtime.environment import prepare_environment
prepare_environment()
from vbd.io.files import remove_path
from vbd.io.paths import list_files, resolve_path
print([file.name for file in list_files(resolve_path(sys.argv[1]), [".txt"])])
remove_path(resolve_path(sys.argv[1]))
"""


def run_python(deployment, code, *arguments, **variables):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.check_output(command, env=deployment.cluster.environment | variables, text=True)


@pytest.mark.parametrize("b_frames", ["0", "2"])
def test_frame_is_read_with_range_requests(deployment, tmp_directory, b_frames):
    noise = (np.random.default_rng(seed).integers(0, 255, (720, 1280, 3), np.uint8) for seed in range(120))
    video = write_video(
        tmp_directory / "noise.mp4", noise, options={"bf": b_frames, "b_strategy": "0", "preset": "ultrafast"}
    )
    deployment.s3.put_file(str(video), get_s3_uri("São José/noise.mp4"))
    with serve_relay(deployment.cluster.ports["s3"]) as traffic:
        remote_output = run_python(
            deployment, READ_FRAME, get_s3_uri("São José/noise.mp4"), AWS_ENDPOINT_URL=traffic.address
        )
    assert remote_output.split()[1] == run_python(deployment, READ_FRAME, video).split()[1]
    assert video.stat().st_size > 40e6
    assert sum(traffic.received) < video.stat().st_size / 3


@pytest.mark.parametrize("account", ["none", "unsigned", "pays"])
def test_listings_and_rasters_use_same_bucket_credentials(deployment, data_directory, account):
    scene = next((data_directory / "data/scenes").iterdir())
    deployment.s3.makedirs("public", exist_ok=True)
    deployment.s3.put_file(str(scene), f"public/scenes/{scene.name}")
    public_statement = {"Effect": "Allow", "Principal": "*", "Action": ["s3:GetObject", "s3:ListBucket"]}
    policy = {
        "Version": "2012-10-17",
        "Statement": [public_statement | {"Resource": ["arn:aws:s3:::public", "arn:aws:s3:::public/*"]}],
    }
    deployment.s3.call_s3("put_bucket_policy", Bucket="public", Policy=json.dumps(policy))
    variables = {
        "none": {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": "", "HOME": str(data_directory)},
        "unsigned": {"AWS_NO_SIGN_REQUEST": "YES", "AWS_SECRET_ACCESS_KEY": "wrong"},
        "pays": {"AWS_REQUEST_PAYER": "requester"},
    }[account]
    with serve_relay(deployment.cluster.ports["s3"]) as traffic:
        process = deployment.run_vbd(
            "inspect", "s3://public/scenes", "--json", AWS_ENDPOINT_URL=traffic.address, **variables
        )
    assert json.loads(process.stdout)["passes"][0]["bands"] == ["B02", "B03", "B04", "B8A", "B11"], process.stderr
    requests = traffic.sent.decode().lower().strip().split("\r\n\r\n")
    assert {"aiobotocore" in request for request in requests} == {True, False}  # Listings, and raster reads.
    for header in ("authorization:", "x-amz-request-payer: requester"):
        assert {header in request for request in requests} == {account == "pays"}


def test_name_with_glob_characters_is_listed_and_removed_literally(deployment):
    names = ["names/scan [1]*/a.txt", "names/scan [1]*/deep/b.txt", "names/scan 1/c.txt", "names/scan [1]* 2/d.txt"]
    for name in names:
        deployment.s3.pipe_file(get_s3_uri(name), b"")
    assert run_python(deployment, LIST_AND_REMOVE, get_s3_uri("names/scan [1]*")).strip() == "['a.txt', 'b.txt']"
    assert set(deployment.s3.find(get_s3_uri("names"))) == {f"vbd/{name}" for name in names[2:]}
