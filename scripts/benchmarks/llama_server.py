"""The default path against llama.cpp's server with prefix caching, on SmolVLM-256M. Needs `pip install gguf`.

llama.cpp shows the model other input than transformers does: a space before the image, two line breaks, and for a
picture of one tile that tile twice. So its log-odds are also compared with transformers' on that very input.
"""

import argparse
import copy
import json
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import gguf
import httpx
import numpy as np
import torch
from measuring import free_port
from PIL import Image

from privlabel.core.prompts.prompt_files import PROMPTS
from privlabel.core.taxonomy.taxonomy_tables import vispr_taxonomy
from privlabel.evaluation.raters.planning import plan_runs
from privlabel.models.checkpoints import fetch_checkpoints
from privlabel.models.in_process import load_model
from privlabel.models.panels import PANELS
from privlabel.pictures.encoding import jpeg_bytes
from privlabel.pictures.loader import decode

MODEL = PANELS["small"][0]
SAMPLE = Path(__file__).parents[2] / "datasets" / "sample"
QUESTIONS = [PROMPTS["question"].wording(attribute) for attribute in vispr_taxonomy()]
TILE = "<fake_token_around_image><row_1_col_1><image>"
WHOLE = "<fake_token_around_image><global-img><image><fake_token_around_image>"


def finish(writer, tensors, architecture, layers):
    names = gguf.get_tensor_name_map(architecture, layers)
    for name, tensor in tensors.items():
        values, target = tensor.numpy(), names.get_name(name, try_suffixes=(".weight", ".bias"))
        if values.ndim == 2 and "position" not in name:
            writer.add_tensor(
                target, gguf.quantize(values, gguf.GGMLQuantizationType.Q8_0), raw_dtype=gguf.GGMLQuantizationType.Q8_0
            )
        else:
            writer.add_tensor(target, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def export(folder):
    """The same weights as two GGUF files, in 8 bits."""
    checkpoint = fetch_checkpoints([MODEL])[MODEL]
    model, processor = load_model(checkpoint, torch.device("cpu"), "float32")
    weights, text, vision = model.state_dict(), model.config.text_config, model.config.vision_config

    writer = gguf.GGUFWriter(folder / "text.gguf", "llama")
    writer.add_context_length(8192)
    writer.add_embedding_length(text.hidden_size)
    writer.add_block_count(text.num_hidden_layers)
    writer.add_feed_forward_length(text.intermediate_size)
    writer.add_head_count(text.num_attention_heads)
    writer.add_head_count_kv(text.num_key_value_heads)
    writer.add_layer_norm_rms_eps(text.rms_norm_eps)
    writer.add_rope_freq_base(text.rope_parameters["rope_theta"])
    tokenizer = processor.tokenizer
    merges = json.loads((checkpoint.folder / "tokenizer.json").read_text())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(list(range(text.vocab_size))))
    added = set(tokenizer.added_tokens_decoder)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if n in added else gguf.TokenType.NORMAL for n in range(text.vocab_size)]
    )
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
    writer.add_chat_template(processor.chat_template)
    tensors = {
        name.replace("text_model.", ""): value
        for name, value in weights.items()
        if "text_model" in name or "lm_head" in name
    }
    for name, value in tensors.items():
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp rotates neighbours, and transformers halves.
            tensors[name] = value.view(-1, 2, text.head_dim // 2, text.hidden_size).transpose(1, 2).reshape(value.shape)
    finish(writer, tensors, gguf.MODEL_ARCH.LLAMA, text.num_hidden_layers)

    writer = gguf.GGUFWriter(folder / "vision.gguf", "clip")
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type("idefics3")
    writer.add_vision_use_gelu(True)
    writer.add_vision_image_size(vision.image_size)
    writer.add_vision_preproc_image_size(vision.image_size)
    writer.add_vision_patch_size(vision.patch_size)
    writer.add_vision_embedding_length(vision.hidden_size)
    writer.add_vision_feed_forward_length(vision.intermediate_size)
    writer.add_vision_projection_dim(text.hidden_size)
    writer.add_vision_block_count(vision.num_hidden_layers)
    writer.add_vision_head_count(vision.num_attention_heads)
    writer.add_vision_attention_layernorm_eps(vision.layer_norm_eps)
    writer.add_vision_projector_scale_factor(model.config.scale_factor)
    writer.add_vision_image_mean([0.5] * 3)
    writer.add_vision_image_std([0.5] * 3)
    tensors = {name: value for name, value in weights.items() if "vision_model" in name or "connector" in name}
    finish(writer, tensors, gguf.MODEL_ARCH.MMPROJ, vision.num_hidden_layers)


@contextmanager
def serving(program):
    port = free_port()
    with tempfile.TemporaryDirectory() as scratch:
        export(folder := Path(scratch))
        files = ["-m", folder / "text.gguf", "--mmproj", folder / "vision.gguf"]
        options = f"--host 127.0.0.1 --port {port} -np 1 -t {torch.get_num_threads()}".split()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([program, *files, *options], **quiet) as process:
            try:
                httpx.Client(transport=httpx.HTTPTransport(retries=8)).get(f"http://127.0.0.1:{port}/health")
                yield {"server": f"http://127.0.0.1:{port}/v1", "concurrency": 1}
            finally:
                process.kill()


def timed(options, images, questions=QUESTIONS):
    """Seconds per image, and the log-odds."""
    with plan_runs({"models": [MODEL], **options}).vlms[0].model.open() as backend:
        started = time.perf_counter()
        scores = backend.score(images, questions, PROMPTS["question"].choices)
        seconds = (time.perf_counter() - started) / len(images)
    return seconds, np.log([score.yes / score.no for image in scores for score in image])


@torch.inference_mode()
def reference(images, opening):
    """The log-odds of transformers in float32 behind this opening, with none of privlabel's fast path."""
    model, processor = load_model(fetch_checkpoints([MODEL])[MODEL], torch.device("cpu"), "float32")

    def tokens(text):
        return processor.tokenizer(text, add_special_tokens=False, return_tensors="pt")["input_ids"]

    yes, no = tokens(" Yes No")[0]
    odds = []
    for image in images:
        pixels = processor.image_processor([image], do_image_splitting=False, size={"longest_edge": 512})[
            "pixel_values"
        ]
        pixels = torch.as_tensor(pixels[0][0]).repeat(1, "".join(opening).count("<image>"), 1, 1, 1)
        prefix = torch.cat([tokens(piece.replace("<image>", "<image>" * 64)) for piece in opening], dim=1)
        cache = model(input_ids=prefix, pixel_values=pixels, use_cache=True).past_key_values
        for question in QUESTIONS:
            own = tokens(f"{question}<end_of_utterance>\nAssistant:")
            logits = model(input_ids=own, cache=copy.deepcopy(cache), logits_to_keep=1).logits[0, -1]
            odds.append(float(logits[yes] - logits[no]))
    return odds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("llama_server", help="the program")
    program = parser.parse_args().llama_server
    print(subprocess.run([program, "--version"], capture_output=True, text=True).stderr.strip())
    # Square, so that no resizing differs.
    images = [Image.open(SAMPLE / name).convert("RGB").resize((512, 512)) for name in ("astronaut.jpg", "officer.jpg")]
    as_sent = [decode(jpeg_bytes(image, 512, 95), 512).reduced(512) for image in images]
    ours, our_odds = timed({}, images)
    agreement = np.corrcoef(our_odds, reference(images, ["<|im_start|>User:", WHOLE]))[0, 1]
    print(f"in process: {ours:.1f} s, correlation {agreement:.3f} with transformers")
    with serving(program) as options:
        theirs, their_odds = timed(options, images)
        encoding, _ = timed(options, [image.rotate(90) for image in images], QUESTIONS[:1])
    on_its_input = reference(as_sent, ["<|im_start|>User: ", TILE, "\n\n", WHOLE])
    print(f"server: {theirs:.1f} s, {theirs / ours:.1f} times as long")
    print(f"without its second tile, about {(theirs - encoding / 2) / ours:.1f} times")
    print(f"it correlates at {np.corrcoef(their_odds, our_odds)[0, 1]:.3f} with ours")
    print(f"and at {np.corrcoef(their_odds, on_its_input)[0, 1]:.3f} with transformers on its input")


if __name__ == "__main__":
    main()
