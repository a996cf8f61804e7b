"""Replicas of a model on a Ray cluster. Workers get all that they need from the driver, and write nothing."""

import math
import os
import socket
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from privlabel.core.errors import PrivlabelError, first_line
from privlabel.core.messages import log
from privlabel.core.ratings.run_settings import Provenance
from privlabel.models.checkpoints import fetch_checkpoints
from privlabel.models.choosing import LocalDetector, LocalEncoder, LocalModel
from privlabel.models.number_formats import Formats, common_formats
from privlabel.models.provenance import model_versions

Item = TypeVar("Item")

_RETRIES = 3
_START_SECONDS = 3600  # A worker may have to download the model.
_CHUNK_BYTES = 256 << 20


@dataclass(frozen=True)
class Cluster:
    workers: int
    has_gpus: bool
    cpus_each: int
    formats: Formats
    versions: Sequence[Provenance]
    """Those on the workers' machines."""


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
        yield Cluster(workers, bool(gpus), cpus_each, common_formats(formats), versions)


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


class _Replica:
    def __init__(
        self,
        model: LocalModel | LocalEncoder | LocalDetector,
        files: list[tuple[str, Any]],
        make_worker: Callable[[Any], Callable[[Any], Any]],
        threads: int,
    ) -> None:
        self._recipe = model, files, make_worker, threads
        self._stack = ExitStack()
        self._worker: Callable[[Any], Any] | None = None

    def run(self, item: Any) -> Any:
        try:
            self._worker = self._worker or self._load()
            return self._worker(item)
        except PrivlabelError as error:
            return error  # Raised, it would come back wrapped in a traceback.

    def _load(self) -> Callable[[Any], Any]:
        import ray
        import torch

        model, files, make_worker, threads = self._recipe
        torch.set_num_threads(threads)
        checkpoint = model.checkpoint
        if files:
            checkpoint = replace(checkpoint, folder=Path(self._stack.enter_context(tempfile.TemporaryDirectory())))
            for name, chunk in files:
                with (checkpoint.folder / name).open("ab") as stream:
                    stream.write(ray.get(chunk))
        else:
            [checkpoint] = fetch_checkpoints([f"{checkpoint.model}@{checkpoint.revision}"]).values()
        with self._stack:  # The copied files can go once they are loaded.
            self._opened = replace(model, checkpoint=checkpoint, device=_device_here()).open()
            return make_worker(self._opened.__enter__())


def map_on_cluster(
    cluster: Cluster,
    model: LocalModel | LocalEncoder | LocalDetector,
    make_worker: Callable[[Any], Callable[[Any], Any]],
    jobs: Iterable[tuple[Item, Any]],
) -> Iterator[tuple[Item, Any]]:
    """Send each job's payload to a replica, and yield its key with the result, once, as it finishes."""
    import ray

    files = []
    if Path(model.name).is_absolute():
        for path in filter(Path.is_file, model.checkpoint.folder.iterdir()):
            with path.open("rb") as stream:
                files += [(path.name, ray.put(chunk)) for chunk in iter(partial(stream.read, _CHUNK_BYTES), b"")]
    remote: Any = ray.remote(_Replica)
    placed = remote.options(
        num_cpus=cluster.cpus_each, num_gpus=int(cluster.has_gpus), max_restarts=-1, max_task_retries=_RETRIES
    )
    replicas = [placed.remote(model, files, make_worker, cluster.cpus_each) for _ in range(cluster.workers)]
    waiting = iter(jobs)
    running: dict[Any, tuple[Item, Any]] = {}

    def feed(replica: Any) -> None:
        for key, payload in islice(waiting, 1):
            running[replica.run.remote(payload)] = key, replica

    try:
        for replica in replicas * 2:  # Two each, so that none waits for the network.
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
    finally:
        for replica in replicas:
            ray.kill(replica)
