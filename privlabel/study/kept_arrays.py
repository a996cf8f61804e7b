"""What takes long to compute from a study, kept beside it under a digest of its input. All of it can be deleted.

A file is a line of JSON, and then the bytes of the arrays that it mentions. Large arrays stay on the disk.
"""

import hashlib
import json
import mmap
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
import pyarrow
from numpy.typing import NDArray

from privlabel.core.blockwise import in_blocks
from privlabel.core.errors import PrivlabelError
from privlabel.core.system.files import make_private_folder, replacing
from privlabel.study.database import KEPT_FOLDER, Study

Value = TypeVar("Value")
_MAPPED_FROM_BYTES = 32 << 20
_ALIGNMENT = 64


class _Mapped(np.ndarray[Any, Any]):
    """Indexing gives a plain copy, and hands the pages back. Otherwise one pass would make the whole array resident."""

    mapping: mmap.mmap | None = None
    """None in an array that was only derived from one."""
    identity = ""

    def __getitem__(self, index: Any) -> Any:
        if self.mapping is None:
            return np.asarray(self)[index]
        rows, *rest = index if isinstance(index, tuple) else (index,)
        if all(isinstance(part, int | slice) for part in rest) and (isinstance(rows, slice) or np.ndim(rows) == 1):
            chosen = np.arange(len(self))[rows]
            return in_blocks(len(chosen), lambda block: self._read((chosen[block], *rest)))
        return self._read(index)

    def __array_wrap__(self, array: NDArray[Any], _context: object = None, return_scalar: bool = False, /) -> Any:
        return np.asarray(array)[()] if return_scalar else np.asarray(array)

    def _read(self, index: Any) -> Any:
        values = np.asarray(self)[index].copy()
        if self.mapping is not None and hasattr(mmap, "MADV_DONTNEED"):
            self.mapping.madvise(mmap.MADV_DONTNEED)
        return values


def kept(study: Study, name: str, key: str, make: Callable[[], Value], kinds: Sequence[type] = ()) -> Value:
    """`make()`, unless that is what was last kept under this name and key. Do not write to its arrays.

    It can be made of arrays, of what JSON has, and of dataclasses of these `kinds`.
    """
    path = study.folder / KEPT_FOLDER / name
    with suppress(OSError, ValueError, KeyError, TypeError):  # There is none, or it is outdated or damaged.
        return cast(Value, _load(path, key, kinds))
    value = make()
    with suppress(PrivlabelError, OSError, ValueError):  # A full or read-only disk only costs time and memory.
        _save(path, key, value)
        value = cast(Value, _load(path, key, kinds))
    # What a step has freed would stay with this thread, and a fit's other threads would add theirs to it.
    for pool in (pyarrow.default_memory_pool(), pyarrow.system_memory_pool()):
        pool.release_unused()
    return value


def forget_kept(study: Study) -> None:
    shutil.rmtree(study.folder / KEPT_FOLDER, ignore_errors=True)


def digest(*values: object) -> str:
    """Of such values as `kept` takes."""

    def describe(array: NDArray[Any]) -> object:
        if isinstance(array, _Mapped) and array.identity:
            return array.identity
        return [array.dtype.str, array.shape, hashlib.sha256(_bytes_of(array)).hexdigest()]

    return hashlib.sha256(_outline(values, describe)).hexdigest()


def _outline(value: object, describe: Callable[[NDArray[Any]], object]) -> bytes:
    def plain(part: Any) -> object:
        if is_dataclass(part):
            return {"_kind": type(part).__name__} | {field.name: getattr(part, field.name) for field in fields(part)}
        return describe(part) if isinstance(part, np.ndarray) else part.item()

    return json.dumps(value, default=plain).encode()


def _is_uniform(array: NDArray[Any]) -> bool:
    """Whether it is one value, broadcast."""
    return array.size > 1 and not any(array.strides)


def _bytes_of(array: NDArray[Any]) -> memoryview:
    return np.ascontiguousarray(array.flat[:1] if _is_uniform(array) else array).reshape(-1).view(np.uint8).data


def _save(path: Path, key: str, value: object) -> None:
    contents: list[memoryview] = []
    places: dict[int, object] = {}

    def describe(array: NDArray[Any]) -> object:
        if id(array) not in places:
            start = sum(len(part) + -len(part) % _ALIGNMENT for part in contents)
            places[id(array)] = {"_array": [start, array.dtype.str, array.shape, _is_uniform(array)]}
            contents.append(_bytes_of(array))
        return places[id(array)]

    header = b"%b\n%b\n" % (key.encode(), _outline(value, describe))
    make_private_folder(path.parent)
    with replacing(path, private=True) as scratch, scratch.open("wb") as file:
        for part in (memoryview(header), *contents):
            file.write(part)
            file.write(bytes(-len(part) % _ALIGNMENT))


def _load(path: Path, key: str, kinds: Sequence[type]) -> object:
    with path.open("rb") as file:
        if file.readline(len(key) + 1) != b"%b\n" % key.encode():
            raise ValueError("It was made from something else.")
        outline, mapping = file.readline(), mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        first = file.tell() + -file.tell() % _ALIGNMENT

    def rebuild(part: dict[str, Any]) -> object:
        if "_kind" in part:
            return {kind.__name__: kind for kind in kinds}[part.pop("_kind")](**part)
        if "_array" not in part:
            return part
        start, dtype, shape, is_uniform = part["_array"]
        array = np.frombuffer(mapping, dtype, 1 if is_uniform else int(np.prod(shape)), first + start)
        if array.nbytes < _MAPPED_FROM_BYTES:
            return np.broadcast_to(array.copy().reshape(() if is_uniform else shape), shape)
        mapped = array.reshape(shape).view(_Mapped)
        mapped.mapping, mapped.identity = mapping, f"{path.name} {key} {start}"
        return mapped

    return json.loads(outline, object_hook=rebuild)
