"""Fault injection into real file operations, through Python's audit hook."""

import errno
import sys
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field

_FILE_EVENTS = {"open", "os.rename", "os.remove", "os.rmdir", "shutil.rmtree"}
_faults_by_prefix = {}


@dataclass
class Fault:
    """The operation `first_failure_index` and all later ones fail, so no clean-up runs, as after `kill -9`."""

    first_failure_index: int | None
    operation_count: int = 0
    mutex: threading.Lock = field(default_factory=threading.Lock)

    def register_operation(self):
        """Count an operation, and return whether it fails."""
        with self.mutex:
            self.operation_count += 1
            return self.first_failure_index is not None and self.operation_count > self.first_failure_index


@contextmanager
def inject_fault(directory, first_failure_index):
    """Count this process's file operations under the local `directory`, and fail them from an index on."""
    fault = Fault(first_failure_index)
    _faults_by_prefix[f"{directory}/"] = fault
    try:
        yield fault
    finally:
        del _faults_by_prefix[f"{directory}/"]


def read_results(directory):
    """Return the files by relative path, without the summary, hidden files and `work/`."""
    names = (path.removeprefix(f"{directory.path}/") for path in directory.fs.find(directory.path))
    return {
        name: (directory / name).read_bytes()
        for name in names
        if not name.startswith(("work/", ".", "summary.json")) and "/." not in name
    }


def _audit(event, arguments):
    if event in _FILE_EVENTS:
        for prefix, fault in list(_faults_by_prefix.items()):
            if str(arguments[0]).startswith(prefix) and fault.register_operation():
                raise OSError(errno.EIO, "injected fault")


sys.addaudithook(_audit)
