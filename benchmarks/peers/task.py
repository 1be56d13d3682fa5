"""A peer is a script that does not import vbd. It reads its task from a JSON file, and writes its result there."""

import json
import sys
import time
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

_TASK_PATH = Path(sys.argv[1])
task = SimpleNamespace(**json.loads(_TASK_PATH.read_text()))
_result = {"projected_s": 0.0}


def iter_sample(items, count, sample_size):
    """Yield `sample_size` of the `count` items, and extrapolate the time of the rest from all but the first."""
    for index, item in enumerate(islice(items, count if task.whole else sample_size)):
        if index == 1:
            start_time = time.perf_counter()
        yield item
    if index + 1 < count:
        _result["projected_s"] += (time.perf_counter() - start_time) / index * (count - index - 1)


def write_result(**results):
    _TASK_PATH.write_text(json.dumps(_result | results))
