"""Running commands and servers, and their time and peak memory as a user would meet them."""

import multiprocessing
import os
import socket
import subprocess
import sys
import time
from typing import NamedTuple


class Measured(NamedTuple):
    seconds: float
    gigabytes: float
    cpu_seconds: float


def measure(*arguments, serves=False):
    """Run privlabel. If it `serves`, only until it has printed its address."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "privlabel", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE if serves else subprocess.DEVNULL) as process:
        if is_serving := serves and process.stdout.readline():
            process.kill()
        _, status, usage = os.wait4(process.pid, 0)
    if status and not is_serving:
        sys.exit(f"Failed: {' '.join(command)}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return Measured(time.perf_counter() - started, peak, usage.ru_utime + usage.ru_stime)


def in_another_process(function, *arguments):
    """A command's peak memory starts from its parent's, which therefore stays small."""
    process = multiprocessing.Process(target=function, args=arguments)
    process.start()
    process.join()
    if process.exitcode:
        raise SystemExit(f"{function.__name__} failed.")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
