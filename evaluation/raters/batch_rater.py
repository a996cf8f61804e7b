"""What encoders and detectors share: they run through transformers, in batches, here or on a cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from typing import Any, Generic, TypeVar

from privlabel.core.ratings.arrays import Run
from privlabel.models.choosing import LocalDetector, LocalEncoder
from privlabel.models.cluster import Cluster, map_on_cluster
from privlabel.models.provenance import model_versions
from privlabel.study.database import Study
from privlabel.study.runs import note_provenance

Key = TypeVar("Key")
Local = TypeVar("Local", LocalEncoder, LocalDetector)
Worker = Callable[[Sequence[Any]], Any]
# A CPU's cores are full with few images, and its caches hold few.
CPU_BATCH = 8


@dataclass
class BatchRater(Generic[Local]):
    study: Study
    run: Run
    model: Local
    cluster: Cluster | None
    _opened: Callable[[], Any] = field(init=False)

    @property
    def place(self) -> str:
        return f"on {self.cluster.workers} Ray workers" if self.cluster else self.model.place

    @property
    def is_remote(self) -> bool:
        return self.cluster is not None

    @contextmanager
    def kept_loaded(self) -> Iterator[None]:
        """`rate` and `complete` work within this. The model is loaded when one first needs it."""
        with ExitStack() as stack:
            self._opened = cache(lambda: stack.enter_context(self.model.open()))
            yield

    def _note_versions(self) -> None:
        note_provenance(self.study, self.run, self.cluster.versions if self.cluster else [model_versions()])

    def _in_batches(
        self, make_worker: Callable[[Any], Worker], items: Iterator[tuple[Key, Any]], on_cpu: int, on_gpu: int
    ) -> Iterable[tuple[Sequence[Key], Any]]:
        """What the worker makes of each batch of these sizes, with the batch's keys."""
        size = on_gpu if (self.cluster.has_gpus if self.cluster else self.model.device != "cpu") else on_cpu

        def batches() -> Iterator[tuple[Sequence[Key], Sequence[Any]]]:
            while batch := list(islice(items, size)):
                yield [key for key, _ in batch], [item for _, item in batch]

        if self.cluster:
            return map_on_cluster(self.cluster, self.model, make_worker, batches())
        return ((keys, make_worker(self._opened())(batch)) for keys, batch in batches())
