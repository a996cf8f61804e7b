"""Seconds per image for 67 attributes, against the paper's loop at the same resolution in the device's float dtype.

The loop is one sampled reply and one parsing call per attribute. It and the other one-by-one method are
timed on a few attributes and extrapolated. Methods take turns, since a machine's speed drifts.
"""

import argparse
import statistics
import subprocess
import sys
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from privlabel.core.prompts.prompt_files import PROMPTS
from privlabel.core.ratings.run_settings import Sampled
from privlabel.core.taxonomy.taxonomy_tables import vispr_taxonomy
from privlabel.evaluation.probing.questions import CONTROL, read_probes
from privlabel.evaluation.raters.planning import plan_runs
from privlabel.evaluation.raters.reply_parser import PARSER_SYSTEM, PARSER_TEMPLATE, PARSER_TOKENS
from privlabel.evaluation.raters.voters import SamplingVoter
from privlabel.models.chat import Chat
from privlabel.models.choosing import choose_models
from privlabel.models.families import family_of
from privlabel.models.hardware import formats_of
from privlabel.models.in_process import TransformersBackend, load_model
from privlabel.models.panels import PANELS
from privlabel.models.protocol import Request
from privlabel.pictures.encoding import jpeg_bytes
from privlabel.pictures.loader import decode

SAMPLE = Path(__file__).parents[2] / "datasets" / "sample"


def probing(backend, image, generate, chat):
    questions = [probe.question for probe in read_probes(None) if probe.variant == 0 and probe.pii_type != CONTROL]
    started = time.perf_counter()
    backend.generate(image, [Request(question, seed) for seed, question in enumerate(questions)], 20)
    together = time.perf_counter() - started
    for question in questions[::2]:
        generate(chat.inputs(image, question), 20)
    apart = 2 * (time.perf_counter() - started - together)
    print(f"20 probes of one image: {together:.1f} s, {apart / together:.1f} times as fast as one call each")


def beside_a_busy_process(run):
    alone = beside = 0
    for _ in range(3):
        alone += seconds_of(run)
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
            try:
                beside += seconds_of(run)
            finally:
                busy.kill()
    cores = torch.get_num_threads()
    print(f"beside a busy process it takes {beside / alone:.2f} times as long; a fair share is {1 + 1 / cores:.2f}")


def seconds_of(function, *arguments):
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def large_against_small(backend, questions):
    """Decoding included, and not overlapped with the model as it is in a run."""
    photo = Image.open(SAMPLE / "coffee.jpg")
    seconds = {}
    for size in [(512, 384), (4000, 3000)] * 3:
        grain = np.random.default_rng(0).normal(0, 4, (size[1], size[0], 1))
        data = jpeg_bytes(
            Image.fromarray((np.asarray(photo.resize(size)) + grain).clip(0, 255).astype(np.uint8)), 4000, 90
        )
        started = time.perf_counter()
        backend.score(
            [decode(data, backend.resolution).reduced(backend.resolution)], questions, PROMPTS["question"].choices
        )
        seconds[size] = min(seconds.get(size, np.inf), time.perf_counter() - started)
    print(f"a 12-megapixel JPEG takes {seconds[4000, 3000] / seconds[512, 384]:.2f} times as long as one of 512 pixels")


def compare(arguments, default, start_seconds):
    chosen = choose_models({"models": [arguments.model], "dtype": arguments.dtype}).seeing[0]
    device = torch.device(chosen.device)
    dtype = formats_of(device).choose_float(arguments.dtype)
    loading = time.perf_counter()
    model, processor = load_model(chosen.checkpoint, device, dtype)
    loading = time.perf_counter() - loading
    backend = TransformersBackend(model, processor, chosen.resolution)
    chat = Chat(processor, family_of(model.config.model_type), backend.resolution)
    short, paper = ([PROMPTS[name].wording(item) for item in vispr_taxonomy()] for name in ("question", "paper"))
    few = paper[:: len(paper) // arguments.attributes][: arguments.attributes]

    def generate(inputs, tokens):
        output = model.generate(**inputs.to(device), do_sample=True, max_new_tokens=tokens)
        return chat.decode(output[0, inputs["input_ids"].shape[1] :].tolist())

    def papers_loop(images):
        for question in few:
            reply = generate(chat.inputs(images[0], question), preset.settings.sampling.max_tokens)
            generate(chat.inputs(None, PARSER_TEMPLATE.format(reply=reply), PARSER_SYSTEM), PARSER_TOKENS)

    def one_forward_each(images):
        for question in few:
            model(**chat.inputs(images[0], question).to(device), logits_to_keep=1).logits.cpu()

    def scoring(backend, questions, prompt):
        return lambda images: backend.score(images, questions, PROMPTS[prompt].choices)

    preset = SamplingVoter(backend, Sampled(chosen.engine, PROMPTS["paper"], 0, "self"))
    # Each with how many images' work one call does.
    methods = {
        "the paper's loop": (papers_loop, len(few) / len(paper)),
        "one forward per question": (one_forward_each, len(few) / len(paper)),
        "--preset paper": (lambda images: preset({"": images[0]}, paper), 1),
        "--prompt paper": (scoring(default, paper, "paper"), default.batch_size),
        f"--dtype {dtype}": (scoring(backend, short, "question"), default.batch_size),
        "the default": (scoring(default, short, "question"), default.batch_size),
    }
    photos = cycle(
        [
            decode(path.read_bytes(), backend.resolution).reduced(backend.resolution)
            for path in sorted(SAMPLE.glob("*.jpg"))
        ]
    )
    batches = [list(islice(photos, default.batch_size)) for _ in range(arguments.images)]
    seconds = {name: [] for name in methods}
    torch.manual_seed(0)
    for one in (backend, default):  # The first use includes checks.
        one.score(batches[0][:1], short[:1], PROMPTS["question"].choices)
    for images in batches:
        for name, (method, work) in methods.items():
            seconds[name].append(seconds_of(method, images) / work)
    means = {name: statistics.mean(times) for name, times in seconds.items()}
    loop = means["the paper's loop"]
    for name, mean in means.items():
        print(f"{name:26}{mean:8.2f} s {loop / mean:6.1f} times the loop's speed")
    ten = (loading + 10 * loop) / (start_seconds + 10 * means["the default"])
    print(f"ten images, with {start_seconds:.1f} s to load, check and round the model: {ten:.1f} times")
    beside_a_busy_process(lambda: methods["the default"][0](batches[0]))
    probing(backend, batches[0][0], generate, chat)
    large_against_small(default, short)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=PANELS["small"][0])
    parser.add_argument("--dtype", default="auto")
    parser.add_argument("--images", type=int, default=3)
    parser.add_argument("--attributes", type=int, default=4, help="timed per image in the slow methods")
    arguments = parser.parse_args()
    [model] = [voter.model for voter in plan_runs({"models": [arguments.model], "dtype": arguments.dtype}).vlms]
    print(f"{model.name} {model.place}, {torch.get_num_threads()} threads")
    started = time.perf_counter()
    with model.open() as default, torch.inference_mode():
        compare(arguments, default, time.perf_counter() - started)


if __name__ == "__main__":
    main()
