"""Seconds per image for 67 attributes, against the paper's loop at the same resolution and dtype.

The loop is one sampled reply and one parsing call per attribute. It and the other one-by-one method are
timed on a few attributes and extrapolated. Methods take turns, since a machine's speed drifts.
"""

import argparse
import statistics
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from privlabel.core.images.loader import decode_image, jpeg_bytes
from privlabel.core.taxonomy.files import vispr_taxonomy
from privlabel.evaluation.probing.probes import CONTROL, read_probes
from privlabel.evaluation.prompts import PARSER_SYSTEM, PARSER_TEMPLATE, PROMPTS
from privlabel.evaluation.voters import PARSER_TOKENS, REPLY_TOKENS, ReplyParser, SamplingVoter
from privlabel.models.chat import Chat
from privlabel.models.checkpoints import fetch_checkpoints
from privlabel.models.families import family_of
from privlabel.models.hardware import choose_device, choose_dtype
from privlabel.models.in_process import TransformersBackend, load_model
from privlabel.models.panels import PANELS
from privlabel.models.protocol import Request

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
        backend.score([decode_image(data, backend.resolution)], questions, PROMPTS["question"].choices)
        seconds[size] = min(seconds.get(size, np.inf), time.perf_counter() - started)
    print(f"a 12-megapixel JPEG takes {seconds[4000, 3000] / seconds[512, 384]:.2f} times as long as one of 512 pixels")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=PANELS["small"][0])
    parser.add_argument("--dtype", default="auto")
    parser.add_argument("--images", type=int, default=3)
    parser.add_argument("--attributes", type=int, default=4, help="timed per image in the slow methods")
    arguments = parser.parse_args()
    device = choose_device("auto")
    dtype = choose_dtype(arguments.dtype, device)
    model, processor = load_model(fetch_checkpoints([arguments.model])[arguments.model], device, dtype)
    family = family_of(model.config.model_type)
    backend = TransformersBackend(model, processor, family.default_resolution)
    chat = Chat(processor, family, backend.resolution)
    short, paper = ([PROMPTS[name].wording(item) for item in vispr_taxonomy()] for name in ("question", "paper"))
    few = paper[:: len(paper) // arguments.attributes][: arguments.attributes]

    def generate(inputs, tokens):
        output = model.generate(**inputs.to(device), do_sample=True, max_new_tokens=tokens)
        return chat.decode(output[0, inputs["input_ids"].shape[1] :].tolist())

    def papers_loop(image):
        for question in few:
            reply = generate(chat.inputs(image, question), REPLY_TOKENS)
            generate(chat.inputs(None, PARSER_TEMPLATE.format(reply=reply), PARSER_SYSTEM), PARSER_TOKENS)

    def one_forward_each(image):
        for question in few:
            model(**chat.inputs(image, question).to(device), logits_to_keep=1).logits.cpu()

    preset = SamplingVoter(backend, 0, ReplyParser(backend, 0))
    methods = {
        "the paper's loop": (papers_loop, len(few)),
        "one forward per question": (one_forward_each, len(few)),
        "--preset paper": (lambda image: preset({"": image}, paper), len(paper)),
        "--prompt paper": (lambda image: backend.score([image], paper, PROMPTS["paper"].choices), len(paper)),
        "the default": (lambda image: backend.score([image], short, PROMPTS["question"].choices), len(short)),
    }
    images = [decode_image(path.read_bytes(), backend.resolution) for path in sorted(SAMPLE.glob("*.jpg"))]
    seconds = {name: [] for name in methods}
    torch.manual_seed(0)
    with torch.inference_mode():
        methods["the default"][0](images[-1])
        for image in images[: arguments.images]:
            for name, (method, questions) in methods.items():
                started = time.perf_counter()
                method(image)
                seconds[name].append((time.perf_counter() - started) * len(paper) / questions)
    probing(backend, images[0], generate, chat)
    large_against_small(backend, short)
    print(f"{arguments.model}, {device}, {dtype}, {torch.get_num_threads()} threads")
    means = {name: statistics.mean(times) for name, times in seconds.items()}
    for name, mean in means.items():
        print(f"{name:26}{mean:8.1f} s {next(iter(means.values())) / mean:6.1f} times the loop's speed")


if __name__ == "__main__":
    main()
