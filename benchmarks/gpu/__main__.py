"""Check inference and training of both networks on a GPU against float32 on the CPU, and time them without Ray.

Weights and pixels are random. `--device cpu` tries the same code on small inputs.
"""

import argparse
import os
from dataclasses import replace

import torch

from benchmarks.gpu import drone, satellite
from vbd.ml.device import Device

MAX_RELATIVE_ERROR = 0.05

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
parser.add_argument("--precision", choices=["auto", "float32", "bfloat16", "float16"], default="auto")
args = parser.parse_args()
use_gpu = args.device == "cuda"
device = Device.select_device(use_gpu=use_gpu, precision=args.precision)
if device.torch_device.type != args.device:
    raise SystemExit("torch cannot use a GPU here; --device cpu runs without one")
if not use_gpu:
    device = replace(device, batch_pixel_count=1 << 20)
print(torch.cuda.get_device_name() if use_gpu else "CPU", f"with {os.cpu_count()} cores, in {device.dtype}", flush=True)

errors = {}
for pipeline in (satellite, drone):
    for name, error in pipeline.measure_errors(device).items():
        errors[name] = error
        print(f"{name}: differs from the CPU by {error:.2%}", flush=True)
for pipeline in (satellite, drone):
    for name, unit, rate, peer_name, peer_rate in pipeline.measure_rates(device, is_small=not use_gpu):
        print(f"{name}: {rate:.1f} {unit}, {rate / peer_rate:.2f} times {peer_name} ({peer_rate:.1f})", flush=True)
if failed_names := [name for name, error in errors.items() if not error <= MAX_RELATIVE_ERROR]:
    raise SystemExit(f"over the limit of {MAX_RELATIVE_ERROR:.0%}: {', '.join(failed_names)}")
