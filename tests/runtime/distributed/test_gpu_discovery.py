"""Selecting the GPUs that torch can use."""

import json
import subprocess
import sys

import pytest
import torch
from pydantic import TypeAdapter

from vbd.ml import gpu_support
from vbd.ml.device import Device
from vbd.ml.gpu_support import Gpu, GpuReport, GpuSelection, select_gpus
from vbd.runtime.distributed.gpu_discovery import list_device_ids

CUDA_13_ARCHITECTURES = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
V100 = Gpu("Tesla V100-SXM2-16GB", (7, 0))
GTX_1080 = Gpu("GeForce GTX 1080", (6, 1))
T4 = Gpu("Tesla T4", (7, 5))
L4 = Gpu("NVIDIA L4", (8, 9))
H100 = Gpu("NVIDIA H100", (9, 0))


def build_report(*gpus):
    return GpuReport(driver_cuda=(13, 0), torch_cuda=(13, 0), architectures=CUDA_13_ARCHITECTURES, gpus=list(gpus))


@pytest.mark.parametrize(
    ("report", "expected_indices", "expected_reason"),
    [
        (GpuReport(), [], None),
        (build_report(T4, L4, H100, Gpu("A later generation", (13, 0))), [0, 1, 2, 3], None),
        (GpuReport(architectures=["gfx90a"], gpus=[Gpu("AMD Instinct MI210", (9, 0))]), [0], None),
        (GpuReport(False, (13, 0), (12, 6), ["sm_60", "sm_70"], [V100, GTX_1080]), [0, 1], None),
        (GpuReport(is_apple_silicon=True), [], "the Apple GPU is not used"),
        (build_report(V100), [], "GPU 0 (Tesla V100-SXM2-16GB) is not used: it has compute capability 7.0"),
        (build_report(GTX_1080, L4), [1], "GPU 0 (GeForce GTX 1080) is not used: it has compute capability 6.1"),
        (GpuReport(driver_cuda=(12, 8), torch_cuda=(13, 0)), [], "supports CUDA 12.8, and this torch needs CUDA 13.0"),
        (GpuReport(driver_cuda=(13, 0)), [], "built without CUDA"),
        (GpuReport(error="torch failed to list the GPUs"), [], "torch failed to list the GPUs"),
    ],
)
def test_only_gpus_that_torch_can_use_are_selected(report, expected_indices, expected_reason):
    selection = select_gpus(report)
    assert selection.indices == expected_indices
    assert [expected_reason in reason for reason in selection.reasons] == ([True] if expected_reason else [])


def test_selected_devices_keep_their_visible_ids(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5,6")
    assert list_device_ids(GpuSelection([0, 2], [])) == ["3", "6"]
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    assert list_device_ids(GpuSelection([0, 2], [])) == ["0", "2"]


@pytest.mark.slow
def test_probe_process_matches_torch():
    output = subprocess.check_output([sys.executable, "-P", gpu_support.__file__])
    assert TypeAdapter(GpuReport).validate_python(json.loads(output)) == gpu_support.query_torch()


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_worker_with_unusable_gpu_runs_on_cpu():
    assert Device.select_device(use_gpu=True).torch_device.type == "cpu"
