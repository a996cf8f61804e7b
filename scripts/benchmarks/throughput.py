"""The default path's share of the device's measured matrix throughput, at the same dtype.

    scripts/benchmark throughput                    SmolVLM-256M, with its real weights
    scripts/benchmark throughput gemma qwen llama   the paper's families at full size, with random weights

The second needs no network.
"""

import argparse
import math
import sys
import time
from pathlib import Path

import torch
from PIL import Image
from torch.utils.flop_counter import FlopCounterMode

sys.path.insert(0, str(Path(__file__).parents[2]))

import random_models

from privlabel.core.prompts.prompt import Choices
from privlabel.models.checkpoints import fetch_checkpoints
from privlabel.models.families import family_of
from privlabel.models.hardware import choose_device, formats_of
from privlabel.models.in_process import TransformersBackend, load_model
from privlabel.models.panels import PANELS

CPU_ATTENTION = {
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: lambda q, k, v, *_, **__: 4 * math.prod(q) * k[2]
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


def int8_operations():
    integers = torch.randint(-63, 64, (2048, 2048), dtype=torch.int8)
    packed, steps, zeros = torch.ops.onednn.qlinear_prepack(integers, None), torch.ones(2048), torch.zeros(2048).long()
    arguments = (
        integers.view(torch.uint8),
        1.0,
        128,
        packed,
        steps,
        zeros,
        None,
        1.0,
        0,
        torch.float32,
        "none",
        [],
        "",
    )
    return 2 * 2048**3 / best_seconds(lambda: torch.ops.onednn.qlinear_pointwise(*arguments), 20)


def measure(name, device, asked, small):
    formats = formats_of(device)
    if name in random_models.FAMILIES:
        floats = getattr(torch, formats.choose_float(asked))
        model, processor = random_models.build(name, full=not small, device=device, dtype=floats)
    else:
        model, processor = load_model(fetch_checkpoints([name])[name], device, formats.choose_float(asked))
    family = family_of(model.config.model_type)
    dtype = formats.choose(asked, tolerates_int8=model.num_parameters() <= family.int8_up_to)
    backend = TransformersBackend(model, processor, family.default_resolution)
    photo = Image.open(Path(__file__).parents[2] / "datasets" / "sample" / "coffee.jpg").resize((1024, 768))

    def run(images=backend.batch_size):
        return backend.score([photo] * images, random_models.QUESTIONS, Choices(("yes",), ("no",)))

    run()
    with FlopCounterMode(display=False, custom_mapping=CPU_ATTENTION) as counter:
        run(1)
    operations = counter.get_total_flops()
    if dtype == "int8":
        backend.use_int8()
    each = best_seconds(run, 4) / backend.batch_size
    limit = int8_operations() if dtype == "int8" else matrix_flops(device, model.dtype)
    print(
        f"{name} in {dtype}, {'packed' if backend.is_packed else 'NOT PACKED'}, {backend.batch_size} per batch: "
        f"{each:.2f} s and {operations / 1e12:.2f} TOP per image, {operations / each / 1e9:,.0f} of "
        f"{limit / 1e9:,.0f} GOP/s = {operations / each / limit:.0%}"
    )
    if device.type == "cpu":
        print_profile(lambda: run(1))


def print_profile(run):
    """On one thread, as each image is in a run."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with torch.profiler.profile() as profile:
        run()
    torch.set_num_threads(threads)
    times = {event.key: event.self_cpu_time_total for event in profile.key_averages()}
    for operation in sorted(times, key=times.get, reverse=True)[:8]:
        print(f"{times[operation] / sum(times.values()):6.0%} {operation}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", default=PANELS["small"][:1])
    parser.add_argument("--dtype", default="auto")
    parser.add_argument("--cap-gb", type=float, help="use no more of the GPU's memory, such as 24")
    parser.add_argument("--small", action="store_true", help="tiny models, to try the script")
    arguments = parser.parse_args()
    device = choose_device("auto")
    if arguments.cap_gb:
        torch.cuda.set_per_process_memory_fraction(min(1, arguments.cap_gb * 2**30 / torch.cuda.mem_get_info()[1]))
    for name in arguments.models:
        try:
            measure(name, device, arguments.dtype, arguments.small)
        except torch.OutOfMemoryError:
            print(f"{name} does not fit unquantised")


if __name__ == "__main__":
    main()
