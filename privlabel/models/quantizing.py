"""Loading weights in few bits: those that `--quantize` rounds, and those that are published so."""

import re
from importlib.util import find_spec
from typing import Any

import torch
import transformers
from transformers.pytorch_utils import Conv1D
from transformers.quantizers.auto import AutoHfQuantizer
from transformers.quantizers.base import get_keys_to_not_convert

from privlabel.core.errors import PrivlabelError
from privlabel.models.checkpoints import Checkpoint
from privlabel.models.hardware import loading


def require_bitsandbytes() -> None:
    if not find_spec("bitsandbytes"):
        raise PrivlabelError("Quantised loading needs bitsandbytes. Install it with: pip install 'privlabel[quantize]'")


def published_method(checkpoint: Checkpoint, quantize: str | None) -> str | None:
    """How its files are quantised, if they are, and if they can be loaded with this option."""
    with loading(checkpoint):
        config = transformers.AutoConfig.from_pretrained(checkpoint.folder)
        parts = config, config.get_text_config(decoder=True)
        stored = next(filter(None, (getattr(part, "quantization_config", None) for part in parts)), None)
        if stored is None:
            return None
        is_known = AutoHfQuantizer.supports_quant_method(stored)
    method = str(stored.get("quant_method", "bitsandbytes"))
    if not is_known:  # transformers would take the rounded numbers for the weights.
        raise PrivlabelError(
            f"{checkpoint.model} is quantised with {method}, which this transformers cannot read. "
            "Choose its unquantised version, or run it with --server."
        )
    if quantize and method != "bitsandbytes":
        raise PrivlabelError(
            f"{checkpoint.model} is already quantised, with {method}. "
            "Leave out --quantize, or choose its unquantised version."
        )
    return method


def quantization_options(
    model_class: Any, checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype, quantize: str | None
) -> dict[str, Any]:
    """For `from_pretrained`. Weights that stay quantised cannot be moved later, so they get their device here."""
    method = published_method(checkpoint, quantize)
    if method == "fp8":
        # On a recent GPU transformers would keep FP8, and run kernels that it fetches from the Hub.
        return {"quantization_config": transformers.FineGrainedFP8Config(dequantize=True)}
    if method or not quantize:
        return {"device_map": device} if method else {}
    config = transformers.BitsAndBytesConfig(
        load_in_8bit=quantize == "8bit",
        load_in_4bit=quantize == "4bit",
        bnb_4bit_quant_type="nf4",
        bnb_4bit_compute_dtype=dtype,
        llm_int8_skip_modules=_left_unquantised(model_class, checkpoint, quantize),
    )
    return {"device_map": device, "quantization_config": config}


def _left_unquantised(model_class: Any, checkpoint: Checkpoint, quantize: str) -> list[str]:
    """Patterns for layers. Those outside a VLM's decoder are few, and some get inputs that bitsandbytes cannot take."""
    sees = model_class is transformers.AutoModelForImageTextToText
    with torch.device("meta"):
        model = model_class.from_config(transformers.AutoConfig.from_pretrained(checkpoint.folder))
    inside = set((model.get_decoder() if sees else model).modules()) - {model.get_output_embeddings()}
    # transformers takes each as a regular expression, and also as the end of a name.
    patterns = [
        re.escape(name) + "$"
        for name, part in model.named_modules()
        if isinstance(part, torch.nn.Linear | Conv1D)
        and (part not in inside or (quantize == "4bit" and not _fits_4bit(part)))
    ]
    return patterns if sees else patterns + get_keys_to_not_convert(model)  # Any list replaces that default.


def _fits_4bit(layer: torch.nn.Linear | Conv1D) -> bool:
    """bitsandbytes needs this shape on a CPU with AVX-512 bfloat16. It is asked everywhere, for the same results."""
    outputs, inputs = layer.weight.shape[:: -1 if isinstance(layer, Conv1D) else 1]
    return outputs % 32 == 0 and inputs % 64 == 0
