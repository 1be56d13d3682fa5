"""Timing asynchronous work, and comparing a device's results with the CPU's."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import torch

from vbd.ml.device import Device

CPU = Device.select_device(precision="float32")
MEASURED_S = 4


def measure_rate(function, thread_count=1):
    """Return the calls per second, after as long a warm-up. `function` gets the index of its call."""
    indices = itertools.count()

    def call_until(deadline):
        call_count = 0
        while time.perf_counter() < deadline:
            function(next(indices))
            call_count += 1
        return call_count

    with ThreadPoolExecutor(thread_count) as executor:
        for _ in range(2):
            start_time = time.perf_counter()
            call_count = sum(executor.map(call_until, [start_time + MEASURED_S] * thread_count))
            if torch.cuda.is_initialized():
                torch.cuda.synchronize()
    return call_count / (time.perf_counter() - start_time)


def measure_relative_error(compute_result, device):
    """Return the relative L2 distance between the results of `compute_result` for `device` and for the CPU."""
    results = []
    for target in (device, CPU):
        torch.manual_seed(0)
        results.append(torch.as_tensor(compute_result(target)).detach().float().cpu())
    actual, expected = results
    return float((actual - expected).norm() / expected.norm())
