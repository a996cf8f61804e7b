"""The models that are loaded. They stay for as long as they fit beside the next."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, Protocol, TypeVar

from privlabel.core.ratings.run_settings import Engine
from privlabel.core.system.parallel import usable_memory

Key = TypeVar("Key")
Worker = Callable[[Any], Any]

_OF_A_GPU, _OF_THE_MEMORY = 0.6, 0.5
"""The share of what is free that weights may take together. The rest is for batches, images and the report."""


class Loadable(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def engine(self) -> Engine: ...

    @property
    def footprint(self) -> Counter[str]:
        """The bytes of its weights, by device."""

    def open(self) -> AbstractContextManager[Any]: ...


class Residents:
    def __init__(self, share: float = 1) -> None:
        """`share` is this process's part of the machine."""
        self._share = share
        self._loaded: dict[tuple[str, Engine], tuple[Loadable, Any, ExitStack]] = {}
        self._room: dict[str, float] = {}

    def fit_together(self, models: Iterable[Loadable]) -> bool:
        """On a GPU, which nothing else needs, one alone counts as fitting."""
        footprints = {_key(model): model.footprint for model in models}.values()
        total = sum(footprints, Counter[str]())
        self._room |= {device: self._share * _room_on(device) for device in total.keys() - self._room.keys()}
        return (len(footprints) < 2 and "cpu" not in total) or all(
            total[device] <= self._room[device] for device in total
        )

    def make_room(self, models: Sequence[Loadable]) -> None:
        if not self.fit_together([*models, *(model for model, _, _ in self._loaded.values())]):
            self.close(but=models)

    @contextmanager
    def using(self, model: Loadable) -> Iterator[Any]:
        if (key := _key(model)) not in self._loaded:
            self.make_room([model])
            stack = ExitStack()
            self._loaded[key] = model, stack.enter_context(model.open()), stack
        try:
            yield self._loaded[key][1]
        except Exception:
            with self._loaded.pop(key)[2] if key in self._loaded else ExitStack():  # It explains a lack of memory.
                raise

    def map(
        self, model: Loadable, make_worker: Callable[[Any], Worker], jobs: Iterable[tuple[Key, Any]]
    ) -> Iterator[tuple[Key, Any]]:
        """Each job's key, with what the model's worker makes of its payload."""
        worker = None
        for key, payload in jobs:
            with self.using(model) as loaded:
                worker = worker or make_worker(loaded)
                result = worker(payload)
            yield key, result

    def close(self, but: Iterable[Loadable] = ()) -> None:
        for key in self._loaded.keys() - set(map(_key, but)):
            self._loaded.pop(key)[2].close()


def _key(model: Loadable) -> tuple[str, Engine]:
    return model.name, model.engine


def _room_on(device: str) -> float:
    if not device.startswith("cuda"):  # Apple's GPUs share the CPU's memory.
        return _OF_THE_MEMORY * usable_memory()
    import torch

    return _OF_A_GPU * torch.cuda.mem_get_info(device)[0]
