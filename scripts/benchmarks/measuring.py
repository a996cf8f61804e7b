"""Time and peak memory of a command, as its user would meet them."""

import os
import subprocess
import sys
import time


def measure(*arguments):
    """Run privlabel, and return its seconds and its peak memory in GB."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "privlabel", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(command)}")
    return time.perf_counter() - started, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
