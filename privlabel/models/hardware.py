"""Choosing a device and a number format, and fitting a model into its memory."""

import ctypes
import gc
import json
import platform
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import torch
from safetensors import SafetensorError

from privlabel.core.errors import PrivlabelError, first_line, require_choice
from privlabel.models.checkpoints import Checkpoint
from privlabel.models.number_formats import Formats

Item = TypeVar("Item")
Result = TypeVar("Result")

# Only CUDA's allocator has an error class for it. These are the words of Apple's GPUs, the CPU and CUDA's libraries.
_LACK_OF_MEMORY = re.compile("out of memory|Invalid buffer size|can't allocate memory|not enough memory|ALLOC_FAILED")


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    kind, _, index = name.partition(":")
    require_choice("device", kind, ("auto", "cpu", "cuda", "mps"))
    available = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if not (index or "0").isdigit() or int(index or 0) >= available.get(kind, 0):
        raise PrivlabelError(f"torch finds no device {name!r} on this machine. Leave --device out, or use cpu.")
    return torch.device(name)


def keep_freed_memory() -> None:
    """glibc hands each large tensor back to the system, and faulting its pages in again is slow."""
    if platform.libc_ver()[0] == "glibc":
        m_trim_threshold, m_mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(m_mmap_threshold, 32 << 20)
        ctypes.CDLL(None).mallopt(m_trim_threshold, 256 << 20)


def free_memory() -> None:
    """What `keep_freed_memory` and torch hold on to would otherwise count beside the next model's weights."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
    if torch.cuda.is_available():
        torch.cuda.empty_cache()
    elif torch.backends.mps.is_available():
        torch.mps.empty_cache()


def is_lack_of_memory(error: Exception) -> bool:
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or (
        isinstance(error, RuntimeError) and bool(_LACK_OF_MEMORY.search(str(error)))
    )


def in_halves(work: Callable[[Sequence[Item]], Result], items: Sequence[Item]) -> list[Result]:
    """The result of the whole batch, or of each of the parts that fit in memory."""
    try:
        with torch.inference_mode():
            return [work(items)]
    except (RuntimeError, MemoryError) as error:
        if len(items) == 1 or not is_lack_of_memory(error):
            raise
    free_memory()  # Only here has the exception let go of the failed batch's tensors.
    half = len(items) // 2
    return [*in_halves(work, items[:half]), *in_halves(work, items[half:])]


@contextmanager
def naming_lack_of_memory(checkpoint: Checkpoint, device: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_lack_of_memory(error):
            raise
        raise too_large(checkpoint.model, device, "") from error


@contextmanager
def loading(checkpoint: Checkpoint) -> Iterator[None]:
    """Keep transformers quiet, and name the model whose files it cannot load."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    except Exception as error:  # Each of transformers, tokenizers and safetensors has errors of its own.
        if isinstance(error, PrivlabelError) or is_lack_of_memory(error):
            raise
        raise PrivlabelError(
            f"Cannot load {checkpoint.model}: {first_line(error).rstrip('.:')}. {_remedy(checkpoint, error)}"
        ) from error


def _remedy(checkpoint: Checkpoint, error: BaseException) -> str:
    """A folder may be the only copy of a model, and a download takes long, so neither is given up lightly."""
    if isinstance(error, ImportError):
        return "Its files are sound. Install the package that it needs."
    if not isinstance(error, SafetensorError | OSError | json.JSONDecodeError | UnicodeDecodeError):
        return "Upgrade transformers, or choose another --model."
    if Path(checkpoint.model).is_absolute():
        return "A file is missing or damaged. Save or copy the model there again."
    return f"If a file is damaged, run `hf cache rm model/{checkpoint.model}`, and the next run fetches it again."


def formats_of(device: torch.device) -> Formats:
    if device.type == "cuda":
        with torch.cuda.device(device):
            return Formats(bfloat16=torch.cuda.is_bf16_supported(including_emulation=False))
    if device.type == "mps":
        return Formats(bfloat16=torch.backends.mps.is_macos_or_newer(14, 0))
    has_int8 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512") and torch.backends.mkldnn.is_available()
    return Formats(torch.cpu._is_avx512_bf16_supported(), has_int8)


def too_large(model: str, device: str, detail: str) -> PrivlabelError:
    return PrivlabelError(
        f"{model} does not fit on {device}{detail}. Try --quantize 4bit, a lower --resolution or a smaller model. "
        "Finished answers are kept."
    )


def require_room(checkpoint: Checkpoint, device: str, dtype: str, quantize: str | None) -> None:
    """On a CPU the system would kill the process without a word."""
    import psutil

    on_gpu = torch.device(device).type == "cuda"
    room = torch.cuda.get_device_properties(device).total_memory if on_gpu else psutil.virtual_memory().total
    if (needed := checkpoint.weight_bytes(dtype, quantize)) > room:
        raise too_large(checkpoint.model, device, f": its weights take {needed / 1e9:.1f} GB of {room / 1e9:.1f}")
