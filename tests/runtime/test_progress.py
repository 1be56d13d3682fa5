"""Progress output in logs and on terminals."""

import os
import pty
import subprocess
import sys

from vbd.runtime.progress import sanitize_for_terminal, track_progress


def test_log_output_is_throttled(capsys):
    with track_progress("Scanning", 1000) as report:
        for completed_count in range(1001):
            report(completed_count)
    assert capsys.readouterr().err == "Scanning: 0/1000\nScanning: 1000/1000\n"


def test_terminal_shows_progress_bar():
    reader, terminal = pty.openpty()
    code = "from vbd.runtime.progress import track_progress\nwith track_progress('Scanning', 4) as report: report(3)"
    subprocess.run([sys.executable, "-c", code], stderr=terminal, check=True, env=os.environ | {"TERM": "xterm"})
    assert "75%" in os.read(reader, 1 << 16).decode()


def test_control_characters_are_replaced():
    assert sanitize_for_terminal("São\x1b[2J\nJosé") == "São [2J José"
