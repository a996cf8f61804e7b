"""Commands in processes of their own, which can be killed or starved. They fork from one that has its imports done."""

import importlib
import multiprocessing
import os
import resource
import signal
import sqlite3
import sys
import threading
import time
from dataclasses import dataclass

import psutil

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.faults.preloaded"])
_WRITES = ("BEGIN IMMEDIATE", "COMMIT", "INSERT", "UPDATE", "DELETE", "CREATE TABLE runs", "PRAGMA journal_mode")
_PATH_AT = {"os.rename": 1, "os.remove": 0}
"""Which detail of each audit event names the file."""


@dataclass(frozen=True)
class Outcome:
    code: int
    said: str
    steps: int
    """How many different writes it began, to the study or to files."""
    seconds: float


class Command:
    """Starts at once. `kill_at_step` and `kill_after` send SIGKILL; `limits` are resource limits, by name."""

    def __init__(self, folder, *arguments, kill_at_step=None, kill_after=None, offline=False, **limits):
        self._said, self._writer = _CONTEXT.Pipe(duplex=False)
        self._steps = _CONTEXT.RawValue("i")
        options = kill_at_step, kill_after, offline, limits
        self._process = _CONTEXT.Process(
            target=_child,
            args=(folder, list(map(str, arguments)), dict(os.environ), self._writer, self._steps, *options),
        )
        self._process.start()
        self.pid, self._started = self._process.pid, time.monotonic()
        self._writer.close()

    def wait(self):
        with open(self._said.fileno(), encoding="utf-8", closefd=False) as stream:
            said = stream.read()
        self._process.join()
        return Outcome(self._process.exitcode, said, self._steps.value, time.monotonic() - self._started)


def run(folder, *arguments, **options):
    return Command(folder, *arguments, **options).wait()


def succeed(folder, *arguments, **options):
    outcome = run(folder, *arguments, **options)
    assert outcome.code == 0, outcome.said
    return outcome


def refusal(outcome):
    """The message of a command that failed as a user should see it."""
    assert (outcome.code, "Traceback" in outcome.said) == (1, False), outcome.said
    return outcome.said.partition("Error: ")[2]


def leftovers(folder):
    return [path.name for path in folder.rglob("*") if path.suffix in (".partial", ".old")]


def _child(folder, arguments, environment, output, steps, kill_at_step, kill_after, offline, limits):
    from privlabel.cli.main import main

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    if "HF_ENDPOINT" in environment:  # The Hub's client has read its settings when it was preloaded.
        importlib.reload(importlib.import_module("huggingface_hub.constants"))
    for descriptor in (1, 2):
        os.dup2(output.fileno(), descriptor)
    sys.stdout, sys.stderr = (os.fdopen(descriptor, "w", 1, closefd=False) for descriptor in (1, 2))
    _watch_writes(steps, kill_at_step)
    if kill_after:
        timer = threading.Timer(kill_after, os.kill, [os.getpid(), signal.SIGKILL])
        timer.daemon = True
        timer.start()
    if offline:
        sys.addaudithook(_end_at_any_connection)
    for name, value in limits.items():
        if name == "RLIMIT_AS":  # On top of what the libraries have mapped.
            value += psutil.Process().memory_info().vms
        resource.setrlimit(getattr(resource, name), (value, value))
    sys.argv = ["privlabel", *arguments]
    main()


def _watch_writes(steps, kill_at_step):
    previous = None

    def step(what):
        nonlocal previous
        steps.value += what != previous
        previous = what
        if steps.value == kill_at_step:
            os.kill(os.getpid(), signal.SIGKILL)

    def connect(*arguments, original=sqlite3.connect, **options):
        db = original(*arguments, **options)
        db.set_trace_callback(lambda statement: statement.strip().startswith(_WRITES) and step(statement.strip()[:22]))
        return db

    sqlite3.connect = connect
    sys.addaudithook(lambda event, details: event in _PATH_AT and step(str(details[_PATH_AT[event]])))


def _end_at_any_connection(event, details):
    """Not an exception, which a library could take for being offline and swallow."""
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        print(f"It used the network: {event} {details}", flush=True)
        os._exit(99)
