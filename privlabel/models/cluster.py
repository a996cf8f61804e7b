"""Replicas of a model on a Ray cluster. Workers get all that they need from the driver, and write nothing."""

import math
import os
import socket
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit
from uuid import uuid4

from privlabel.core.errors import PrivlabelError, first_line
from privlabel.core.messages import log
from privlabel.core.ratings.run_settings import Engine, Provenance
from privlabel.models.checkpoints import fetch_checkpoints
from privlabel.models.choosing import Weights
from privlabel.models.number_formats import Formats, common_formats
from privlabel.models.provenance import model_versions
from privlabel.models.residents import Residents, Worker

Item = TypeVar("Item")

_RETRIES = 3
_START_SECONDS = 3600  # A worker may have to download the model.
_CHUNK_BYTES = 256 << 20


@dataclass
class Cluster:
    workers: int
    has_gpus: bool
    cpus_each: int
    share_of_a_node: float
    formats: Formats
    versions: Sequence[Provenance]
    """Those on the workers' machines."""
    _replicas: list[Any] = field(default_factory=list)
    _shipped: dict[str, list[tuple[str, Any]]] = field(default_factory=dict)

    def map(
        self, model: Weights, make_worker: Callable[[Any], Worker], jobs: Iterable[tuple[Item, Any]]
    ) -> Iterator[tuple[Item, Any]]:
        """Send each job's payload to a replica, and yield its key with the result, once, as it finishes."""
        import ray

        task = _Task(uuid4().hex, _ShippedModel(model, sum(model.footprint.values()), self._files(model)), make_worker)
        waiting = iter(jobs)
        running: dict[Any, tuple[Item, Any]] = {}

        def feed(replica: Any) -> None:
            for key, payload in islice(waiting, 1):
                running[replica.run.remote(task, payload)] = key, replica

        try:
            for replica in self._started() * 2:  # Two each, so that none waits for the network.
                feed(replica)
            while running:
                finished, _ = ray.wait(list(running), timeout=_START_SECONDS)
                if not finished:
                    raise PrivlabelError(
                        "No worker has answered for an hour. Check `ray status`. Finished answers are kept."
                    )
                key, replica = running.pop(finished[0])
                if isinstance(result := ray.get(finished[0]), PrivlabelError):
                    raise result
                feed(replica)
                yield key, result
        except ray.exceptions.RayError as error:
            raise _failure(error) from None

    def close(self) -> None:
        import ray

        while self._replicas:
            ray.kill(self._replicas.pop())
        self._shipped.clear()

    def _started(self) -> list[Any]:
        import ray

        if not self._replicas:
            remote: Any = ray.remote(_Replica)
            placed = remote.options(
                num_cpus=self.cpus_each, num_gpus=int(self.has_gpus), max_restarts=-1, max_task_retries=_RETRIES
            )
            self._replicas = [placed.remote(self.cpus_each, self.share_of_a_node) for _ in range(self.workers)]
        return self._replicas

    def _files(self, model: Weights) -> list[tuple[str, Any]]:
        """In chunks, those of a model that the workers cannot download."""
        import ray

        if model.name not in self._shipped:
            files = self._shipped[model.name] = []
            for path in (
                filter(Path.is_file, model.checkpoint.folder.iterdir()) if Path(model.name).is_absolute() else ()
            ):
                with path.open("rb") as stream:
                    files += [(path.name, ray.put(chunk)) for chunk in iter(partial(stream.read, _CHUNK_BYTES), b"")]
        return self._shipped[model.name]


@contextmanager
def join_cluster(address: str, workers: int | None) -> Iterator[Cluster]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        raise PrivlabelError("This needs Ray. Install it with: pip install 'privlabel[ray]'") from None
    with ExitStack() as stack:
        if not ray.is_initialized():
            _connect(address)
            stack.callback(ray.shutdown)
        gpus, cpus = (int(ray.cluster_resources().get(kind, 0)) for kind in ("GPU", "CPU"))
        workers = (gpus or len([node for node in ray.nodes() if node["Alive"]])) if workers is None else workers
        if not 0 < workers <= (gpus or cpus):
            raise PrivlabelError(f"The cluster has room for {gpus or cpus} workers. Give --workers from 1 to that.")
        smallest_node = min(
            int(node["Resources"]["CPU"]) for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")
        )
        workers_on_it = math.ceil(workers * smallest_node / cpus)
        cpus_each = 1 if gpus else max(1, smallest_node // workers_on_it)
        formats, versions = zip(*_ask_the_nodes(has_gpus=bool(gpus)), strict=True)
        share = 1 if gpus else 1 / workers_on_it
        yield stack.enter_context(
            closing(Cluster(workers, bool(gpus), cpus_each, share, common_formats(formats), versions))
        )


def _ask_the_nodes(*, has_gpus: bool) -> list[tuple[Formats, Provenance]]:
    """The driver's own hardware and libraries say nothing about the workers'."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    ask: Any = ray.remote(_this_node)
    kind = "GPU" if has_gpus else "CPU"
    answers = []
    for node in ray.nodes():
        if node["Alive"] and node["Resources"].get(kind):
            on_that_node = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            answers.append(ask.options(num_cpus=0, num_gpus=int(has_gpus), scheduling_strategy=on_that_node).remote())
    try:
        return list(ray.get(answers, timeout=_START_SECONDS))
    except ray.exceptions.RayError as error:
        raise _failure(error) from None


def _this_node() -> tuple[Formats, Provenance]:
    from privlabel.models.hardware import choose_device, formats_of

    return formats_of(choose_device(_device_here())), model_versions()


def _device_here() -> str:
    import ray

    return "cuda" if ray.get_gpu_ids() else "cpu"


def _failure(error: Exception) -> PrivlabelError:
    return PrivlabelError(
        f"A Ray worker keeps failing: {str(error).strip().splitlines()[-1][:200]} Check that every machine "
        "has this privlabel and enough memory. Finished answers are kept."
    )


def _connect(address: str) -> None:
    import ray

    options: dict[str, Any] = {"logging_level": "ERROR", "log_to_driver": False}
    try:
        if address == "local":
            options |= {"include_dashboard": False, "_node_ip_address": "127.0.0.1"}
        elif address != "auto":
            # Ray itself would keep trying for minutes.
            parts = urlsplit(address if "//" in address else f"//{address}")
            socket.create_connection((parts.hostname or "", parts.port or 6379), timeout=10).close()
        if address != "local":
            log.warning("Your images will be sent to the workers of the Ray cluster at %s.", address)
        ray.init(address, **options)
    except (OSError, ValueError) as error:
        raise PrivlabelError(
            f"Cannot reach a Ray cluster at {address} ({first_line(error)}). Start one with `ray start --head`, "
            "or use --ray local."
        ) from None


@dataclass(frozen=True)
class _ShippedModel:
    """The driver's model, as a worker loads it."""

    model: Weights
    weight_bytes: int
    files: list[tuple[str, Any]]

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def engine(self) -> Engine:
        return self.model.engine

    @property
    def footprint(self) -> Counter[str]:
        return Counter({_device_here(): self.weight_bytes})

    @contextmanager
    def open(self) -> Iterator[Any]:
        import ray

        checkpoint = self.model.checkpoint
        with ExitStack() as opened:
            with tempfile.TemporaryDirectory() as folder:  # The copied files can go once they are loaded.
                if self.files:
                    checkpoint = replace(checkpoint, folder=Path(folder))
                else:
                    [checkpoint] = fetch_checkpoints([f"{checkpoint.model}@{checkpoint.revision}"]).values()
                for name, chunk in self.files:
                    with (checkpoint.folder / name).open("ab") as stream:
                        stream.write(ray.get(chunk))
                loaded = opened.enter_context(replace(self.model, checkpoint=checkpoint, device=_device_here()).open())
            yield loaded


class _Task(NamedTuple):
    token: str
    model: _ShippedModel
    make_worker: Callable[[Any], Worker]


class _Replica:
    def __init__(self, threads: int, share_of_the_node: float) -> None:
        import torch

        torch.set_num_threads(threads)
        self._residents, self._workers = Residents(share_of_the_node), dict[str, Worker]()

    def run(self, task: _Task, payload: Any) -> Any:
        try:
            with self._residents.using(task.model) as loaded:
                if task.token not in self._workers:
                    self._workers = {task.token: task.make_worker(loaded)}
                return self._workers[task.token](payload)
        except PrivlabelError as error:
            self._workers = {}
            return error  # Raised, it would come back wrapped in a traceback.
