"""Finding this machine's usable GPUs without importing torch or Ray in the driver."""

import os
import platform
import subprocess
import sys
from functools import cache

from pydantic import TypeAdapter, ValidationError

from vbd.ml import gpu_support
from vbd.ml.gpu_support import GpuReport, GpuSelection, read_driver_cuda_version, select_gpus

_PROBE_TIMEOUT_S = 300


def find_usable_gpus() -> GpuSelection:
    """Return this machine's visible GPUs that torch can use, and the reason for each exclusion."""
    return select_gpus(_probe_machine(os.environ.get("CUDA_VISIBLE_DEVICES")))


def list_device_ids(selection: GpuSelection) -> list[str]:
    """Return the selected devices as entries of CUDA_VISIBLE_DEVICES."""
    visible_ids = os.environ.get("CUDA_VISIBLE_DEVICES")
    return [visible_ids.split(",")[index] if visible_ids else str(index) for index in selection.indices]


@cache
def _probe_machine(visible_ids: str | None) -> GpuReport:
    """Query torch in a child process, and only where there is a GPU driver, since the import takes seconds."""
    if sys.platform == "darwin":
        return GpuReport(is_apple_silicon=platform.machine() == "arm64")
    if visible_ids == "" or not (read_driver_cuda_version() or os.path.exists("/dev/kfd")):
        return GpuReport()
    try:
        probe = subprocess.run(
            [sys.executable, "-P", gpu_support.__file__], capture_output=True, text=True, timeout=_PROBE_TIMEOUT_S
        )
    except subprocess.TimeoutExpired:
        return GpuReport(error=f"torch did not list the GPUs within {_PROBE_TIMEOUT_S} s")
    try:
        return TypeAdapter(GpuReport).validate_json(probe.stdout.strip().rpartition("\n")[2])
    except ValidationError:
        last_line = probe.stderr.strip().rpartition("\n")[2]
        return GpuReport(error=f"torch failed to list the GPUs ({last_line or probe.returncode})")
