"""Detection of the GPUs that the installed torch can use.

Ray and `torch.cuda.is_available` also count unsupported ones. Run as a script, this file prints the machine's
`GpuReport` as JSON.
"""

import ctypes
import json
import re
import sys
from dataclasses import asdict, dataclass, field


@dataclass(frozen=True)
class Gpu:
    """A device's name and its CUDA compute capability, as (major, minor)."""

    name: str
    capability: tuple[int, int]


@dataclass(frozen=True)
class GpuReport:
    """What the driver library and torch report.

    `driver_cuda` is the newest CUDA version that the NVIDIA driver supports, and `torch_cuda` the version that torch
    was built for. `architectures` is `torch.cuda.get_arch_list()`, and `gpus` has the devices that torch sees.
    """

    is_apple_silicon: bool = False
    driver_cuda: tuple[int, int] | None = None
    torch_cuda: tuple[int, int] | None = None
    architectures: list[str] = field(default_factory=list)
    gpus: list[Gpu] = field(default_factory=list)
    error: str = ""


@dataclass(frozen=True)
class GpuSelection:
    """`indices` are the usable devices, as torch numbers them. `reasons` say why each other device is not used."""

    indices: list[int]
    reasons: list[str]


def select_gpus(report: GpuReport) -> GpuSelection:
    """Return the devices of `report` that torch can use, and the reason for excluding each other one."""
    if report.is_apple_silicon:
        return GpuSelection([], ["the Apple GPU is not used: vbd supports only CUDA devices"])
    if report.error:
        return GpuSelection([], [f"no GPU is used: {report.error}"])
    if report.driver_cuda and not report.torch_cuda and not report.gpus:
        return GpuSelection([], ["no GPU is used: this torch was built without CUDA; install a CUDA build"])
    if report.driver_cuda and report.torch_cuda and report.driver_cuda[0] < report.torch_cuda[0] and not report.gpus:
        reason = "no GPU is used: the NVIDIA driver supports CUDA {}.{}, and this torch needs CUDA {}.{}".format(
            *report.driver_cuda, *report.torch_cuda
        )
        return GpuSelection([], [f"{reason}; update the driver, or install a torch built for it"])
    selection = GpuSelection([], [])
    for index, gpu in enumerate(report.gpus):
        # A ROCm build has no CUDA version, and names its architectures differently.
        if not report.torch_cuda or any(_can_run(name, gpu.capability) for name in report.architectures):
            selection.indices.append(index)
        else:
            selection.reasons.append(
                f"GPU {index} ({gpu.name}) is not used: it has compute capability {gpu.capability[0]}."
                f"{gpu.capability[1]}, and this torch was built for {', '.join(report.architectures)}"
            )
    return selection


def read_driver_cuda_version() -> tuple[int, int] | None:
    """Return the newest CUDA version that the NVIDIA driver supports, or None without a driver."""
    try:
        library = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    version = ctypes.c_int()
    if library.cuDriverGetVersion(ctypes.byref(version)) or not version.value:
        return None
    return version.value // 1000, version.value % 1000 // 10


def query_torch() -> GpuReport:
    """Import torch and report its CUDA build and devices."""
    import torch

    torch_cuda = None
    if torch.version.cuda:
        major, minor = torch.version.cuda.split(".")[:2]
        torch_cuda = int(major), int(minor)
    device_count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return GpuReport(
        driver_cuda=read_driver_cuda_version(),
        torch_cuda=torch_cuda,
        architectures=torch.cuda.get_arch_list(),
        gpus=[
            Gpu(torch.cuda.get_device_name(index), torch.cuda.get_device_capability(index))
            for index in range(device_count)
        ],
    )


def _can_run(architecture: str, capability: tuple[int, int]) -> bool:
    """A binary (`sm_`) runs on later minor versions of its major version, and PTX (`compute_`) on all later ones."""
    match = re.fullmatch(r"(sm|compute)_(\d+)(\d)[a-z]?", architecture)
    if not match:
        return False
    target = int(match[2]), int(match[3])
    return capability >= target and (match[1] == "compute" or capability[0] == target[0])


if __name__ == "__main__":
    print(json.dumps(asdict(query_torch())))
