"""The default path's share of the device's measured matrix throughput, at the same dtype.

    scripts/benchmark throughput                    SmolVLM-256M, with its real weights
    scripts/benchmark throughput gemma qwen llama   the paper's families at full size, with random weights

The second needs no network. With only torch, transformers and pillow: python scripts/benchmarks/throughput.py gemma
"""

import argparse
import sys
import time
from pathlib import Path

import torch
from PIL import Image
from torch.utils.flop_counter import FlopCounterMode, sdpa_flop_count

sys.path.insert(0, str(Path(__file__).parents[2]))

import random_models

from privlabel.models.checkpoints import fetch_checkpoints
from privlabel.models.families import family_of
from privlabel.models.hardware import choose_device, choose_dtype
from privlabel.models.in_process import TransformersBackend, load_model
from privlabel.models.panels import PANELS
from privlabel.models.protocol import Choices

CPU_ATTENTION = {
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: lambda q, k, v, *_, **__: sdpa_flop_count(q, k, v)
}


def best_seconds(function, repeats):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return min(times)


def matrix_flops(device, dtype):
    side = 2048 if device.type == "cpu" else 8192
    a, b = torch.randn(2, side, side, device=device, dtype=dtype)
    return 10 * 2 * side**3 / best_seconds(lambda: [a @ b for _ in range(10)][-1][0, 0].item(), 3)


def measure(name, device, dtype, small):
    if name in random_models.FAMILIES:
        model, processor = random_models.build(name, full=not small, device=device, dtype=getattr(torch, dtype))
    else:
        model, processor = load_model(fetch_checkpoints([name])[name], device, dtype)
    backend = TransformersBackend(model, processor, family_of(model.config.model_type).default_resolution)
    photo = Image.open(Path(__file__).parents[2] / "datasets" / "sample" / "coffee.jpg").resize((1024, 768))

    def run():
        return backend.score([photo] * backend.batch_size, random_models.QUESTIONS, Choices(("yes",), ("no",)))

    run()
    with FlopCounterMode(display=False, custom_mapping=CPU_ATTENTION) as counter:
        run()
    seconds, limit = best_seconds(run, 4), matrix_flops(device, model.dtype)
    each, rate = seconds / backend.batch_size, counter.get_total_flops() / seconds
    print(
        f"{name}, {'packed' if backend.is_packed else 'PLAIN'}, {backend.batch_size} per batch: {each:.2f} s and "
        f"{rate * each / 1e12:.2f} TFLOP per image, {rate / 1e9:,.0f} of {limit / 1e9:,.0f} GFLOP/s = "
        f"{rate / limit:.0%}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", default=PANELS["small"][:1])
    parser.add_argument("--cap-gb", type=float, help="use no more of the GPU's memory, such as 24")
    parser.add_argument("--small", action="store_true", help="tiny models, to try the script")
    arguments = parser.parse_args()
    device = choose_device("auto")
    if arguments.cap_gb:
        torch.cuda.set_per_process_memory_fraction(min(1, arguments.cap_gb * 2**30 / torch.cuda.mem_get_info()[1]))
    for name in arguments.models:
        try:
            measure(name, device, choose_dtype("auto", device), arguments.small)
        except torch.OutOfMemoryError:
            print(f"{name} does not fit unquantised")


if __name__ == "__main__":
    main()
