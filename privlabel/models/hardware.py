"""Choosing a device and a number format."""

import torch

from privlabel.core.errors import PrivlabelError, require_choice

DTYPES = ("auto", "float32", "bfloat16", "float16")


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    kind, _, index = name.partition(":")
    require_choice("device", kind, ("auto", "cpu", "cuda", "mps"))
    available = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if not (index or "0").isdigit() or int(index or 0) >= available.get(kind, 0):
        raise PrivlabelError(f"torch finds no device {name!r} on this machine. Leave --device out, or use cpu.")
    return torch.device(name)


def choose_dtype(name: str, device: torch.device) -> str:
    """bfloat16 where the hardware has it. Emulated, it is several times slower than float32."""
    require_choice("dtype", name, DTYPES)
    if name != "auto":
        return name
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    elif device.type == "mps":
        native = torch.backends.mps.is_macos_or_newer(14, 0)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return "bfloat16" if native else "float32"
