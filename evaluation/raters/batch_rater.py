"""What encoders, detectors and VLMs share: they work on batches, here or on a cluster."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from privlabel.core.ratings.arrays import Run
from privlabel.models.choosing import LocalDetector, LocalEncoder, Model, Weights
from privlabel.models.cluster import Cluster
from privlabel.models.provenance import model_versions
from privlabel.models.residents import Loadable, Residents, Worker
from privlabel.study.database import Study
from privlabel.study.runs import note_provenance

Key = TypeVar("Key")
AnyModel = TypeVar("AnyModel", LocalEncoder, LocalDetector, Model)
# A CPU's cores are full with few images, and its caches hold few.
CPU_BATCH = 8


@dataclass
class BatchRater(Generic[AnyModel]):
    study: Study
    run: Run
    model: AnyModel
    residents: Residents
    cluster: Cluster | None

    @property
    def place(self) -> str:
        return f"on {self.cluster.workers} Ray workers" if self.cluster else self.model.place

    @property
    def is_remote(self) -> bool:
        return bool(self.cluster or self.model.engine.server)

    @property
    def weights(self) -> Sequence[Loadable]:
        return [] if self.is_remote else [self.model]

    def _batch_size(self, on_cpu: int, on_gpu: int, items: int) -> int:
        if self.cluster:  # A short block is shared among all workers.
            return min(on_gpu if self.cluster.has_gpus else on_cpu, math.ceil(items / self.cluster.workers))
        return on_cpu if "cpu" in self.model.footprint else on_gpu

    def _note_versions(self) -> None:
        note_provenance(self.study, self.run, self.cluster.versions if self.cluster else [model_versions()])

    def _map(self, make_worker: Callable[[Any], Worker], jobs: Iterable[tuple[Key, Any]]) -> Iterator[tuple[Key, Any]]:
        if self.cluster and isinstance(self.model, Weights):
            return self.cluster.map(self.model, make_worker, jobs)
        return self.residents.map(self.model, make_worker, jobs)


def as_jobs(batches: Iterable[Sequence[tuple[Key, Any]]]) -> Iterator[tuple[list[Key], list[Any]]]:
    return (([key for key, _ in batch], [item for _, item in batch]) for batch in batches)
