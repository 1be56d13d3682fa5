"""An image that cannot be read in one run is read again in the next."""

import os

import numpy as np
import pytest
from PIL import Image

from vbd import workflows
from vbd.runtime.distributed.resources import WorkerResources
from vbd.runtime.distributed.shards import Shard, run_shards
from vbd.workflows.drone.inference.shard_files import read_encoded_images, read_error_reasons
from vbd.workflows.drone.training.resampling import FrameResampler, FrameSelection


def write_image(path, seed):
    Image.fromarray(np.random.default_rng(seed).integers(0, 256, (64, 64, 3), np.uint8)).save(str(path))


def test_resampling_retries_missing_image(tmp_directory):
    shard = Shard("images", "", "key", [FrameSelection(tmp_directory / name, {0: 1.0}) for name in ("a.png", "b.png")])

    def run_resampling():
        return run_shards(
            "Test", [shard], FrameResampler, tmp_directory / "work", WorkerResources(1, 1, use_gpu=False), "local"
        ).result_files["key"]

    write_image(tmp_directory / "a.png", 0)
    assert list(map(bool, read_error_reasons(run_resampling()))) == [False, True]
    write_image(tmp_directory / "b.png", 1)
    assert len(read_encoded_images(run_resampling())) == 2


@pytest.mark.slow
def test_rescan_retries_unreadable_photo_with_unchanged_size_and_mtime(tmp_directory, stored_models):
    (tmp_directory / "photos").mkdir()
    for seed in range(2):
        write_image(tmp_directory / f"photos/{seed}.png", seed)
    photo = tmp_directory / "photos/1.png"
    content = photo.read_bytes()
    settings = workflows.ScanSettings(
        inputs=tmp_directory / "photos", model=stored_models / "drone-model", gsd=0.07, out=tmp_directory / "out"
    )

    def list_unreadable(photo_bytes):
        photo.write_bytes(photo_bytes)
        os.utime(photo.path, (1e9, 1e9))
        summary = workflows.drone_scan(settings)
        return [entry.input for entry in summary.skipped if "cannot be read" in entry.reason]

    assert list_unreadable(content[:100].ljust(len(content), b"\0")) == [str(photo)]
    assert list_unreadable(content) == []
