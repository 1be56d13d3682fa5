"""Run vbd and a peer on the same input, as whole commands, and print the table of docs/performance.md.

A peer that would take hours runs on a sample and is projected, unless you give --whole.
"""

from pathlib import Path

from benchmarks.commands import build_parser
from benchmarks.speed import drone, overhead, satellite, training
from benchmarks.speed.rows import TABLE_HEADER

ROWS = {
    "paper": drone.compare_with_paper,
    "tracker": drone.compare_with_tracker,
    "decoding": drone.compare_with_decoding,
    "orthophoto": drone.compare_with_sahi,
    "map": satellite.compare_with_torchgeo,
    "patches": satellite.compare_with_odc,
    "cross-validation": training.compare_with_plain_resnet,
    "detector": training.compare_with_plain_detector,
    "ray": overhead.compare_with_single_process,
}

parser = build_parser(__doc__)
parser.add_argument("rows", nargs="*", metavar="ROW", help=f"some of {', '.join(ROWS)}")
parser.add_argument("--whole", action="store_true", help="run every peer to its end")
parser.add_argument("--peer-python", type=Path, default=Path(".venv/peers/bin/python"), help="from `make peers`")
parser.add_argument(
    "--model", type=Path, help="a `compact` model for the orthophoto row; by default, that of benchmarks.site_accuracy"
)
args = parser.parse_args()
args.out = args.out.absolute()
args.shared = args.shared.absolute()
args.out.mkdir(parents=True, exist_ok=True)
print(TABLE_HEADER)
for compare in [ROWS[name] for name in args.rows or ROWS]:
    for row in compare(args):
        print(row, flush=True)
