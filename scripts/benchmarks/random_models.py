"""The paper's three model families with random weights: at full size for speed, or small for the tests.

Speed does not depend on the weights.
"""

import csv
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

with (Path(__file__).parents[2] / "privlabel" / "core" / "taxonomy" / "vispr.csv").open(encoding="utf-8") as stream:
    QUESTIONS = [f"{row['question']} Answer yes or no." for row in csv.DictReader(stream)]

SMALL_TEXT = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 4,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "vocab_size": 1024,
    "initializer_range": 0.2,
}
SMALL_VISION = {"hidden_size": 16, "intermediate_size": 32}
IDS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}


def train_tokenizer(size, special=(), **named):
    """Byte-level BPE on the questions. With room for every word, it cuts them as a real tokenizer does."""
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    tokens = ["<pad>", "<s>", "<end_of_utterance>", *special, *named.values()]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=size, special_tokens=tokens, initial_alphabet=alphabet, show_progress=False
    )
    core.train_from_iterator(
        [*["Yes No yes no Yes No Present Absent present absent\nAssistant"] * 500, *QUESTIONS], trainer
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core,
        pad_token="<pad>",
        bos_token="<s>",
        eos_token="<end_of_utterance>",
        extra_special_tokens=named,
    )


def template(image, system=None, opening="", reply="Assistant:"):
    """By default it takes only lists of parts. `system` prints that message, and `opening` goes before them all."""
    parts = (
        "{% for c in m.content %}{% if c.type == 'image' %}" + image + "{% else %}{{ c.text }}{% endif %}{% endfor %}"
    )
    if system:
        parts = "{% if m.role == 'system' %}" + system + "{% else %}" + parts + "{% endif %}"
    turns = "{% for m in messages %}{{ m.role }}:" + parts + "<end_of_utterance>\n{% endfor %}"
    return f"<s>{opening}{turns}{reply}"


# As in the real templates: Llama's prints whatever it is given as the system message, and the date before it.
ANY_FORM = "{{ m.content if m.content is string else m.content[0].text }}"
TODAY = "{{ strftime_now('%d %b %Y') }}"
LLAMA_TEMPLATE = template("<|image|>", system="Today Date: " + TODAY + " {{ m.content | trim }}")


def _gemma(full):
    words = train_tokenizer(1000, boi_token="<boi>", eoi_token="<eoi>", image_token="<soft>")
    side, tokens = (896, 256) if full else (64, 16)
    images = transformers.Gemma3ImageProcessor(size={"height": side, "width": side})
    text = {
        "hidden_size": 2560,
        "intermediate_size": 10240,
        "num_hidden_layers": 34,
        "num_attention_heads": 8,
        "num_key_value_heads": 4,
        "sliding_window": 1024,
        "vocab_size": 262208,
    }
    vision = {
        "hidden_size": 1152,
        "intermediate_size": 4304,
        "num_hidden_layers": 27,
        "num_attention_heads": 16,
        "patch_size": 14,
    }
    if not full:  # A window shorter than the image, and than a question.
        text = SMALL_TEXT | {
            "head_dim": 16,
            "sliding_window": 12,
            "layer_types": ["sliding_attention", "full_attention"] * 2,
        }
        vision = SMALL_VISION | {"num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 16}
    config = transformers.Gemma3Config(
        text_config=text | IDS,
        vision_config=vision | {"image_size": side, "vision_use_head": False},
        mm_tokens_per_image=tokens,
        boi_token_index=words.boi_token_id,
        eoi_token_index=words.eoi_token_id,
        image_token_index=words.image_token_id,
    )
    return config, transformers.Gemma3Processor(images, words, template("<boi>", ANY_FORM), image_seq_length=tokens)


def _qwen(full):
    words = train_tokenizer(1000, ["<start>", "<stop>"], image_token="<|image_pad|>", video_token="<|video_pad|>")
    text = {
        "hidden_size": 3584,
        "intermediate_size": 18944,
        "num_hidden_layers": 28,
        "num_attention_heads": 28,
        "num_key_value_heads": 4,
        "vocab_size": 152064,
    }
    vision = {"hidden_size": 1280, "intermediate_size": 3420, "depth": 32, "num_heads": 16}
    if not full:
        text, vision = SMALL_TEXT, SMALL_VISION | {"depth": 2, "num_heads": 2, "fullatt_block_indexes": [1]}
    rope = {
        "rope_type": "default",
        "rope_theta": 1e6 if full else 100,
        "mrope_section": [16, 24, 24] if full else [2, 3, 3],
    }
    config = transformers.Qwen2_5_VLConfig(
        text_config=text | IDS | {"rope_parameters": rope},
        vision_config=vision | {"out_hidden_size": text["hidden_size"]},
        image_token_id=words.image_token_id,
        video_token_id=words.video_token_id,
        vision_start_token_id=3,
        vision_end_token_id=4,
    )
    images = transformers.Qwen2VLImageProcessor(size={"shortest_edge": 56**2, "longest_edge": 3584**2})
    return config, transformers.Qwen2_5_VLProcessor(
        images,
        words,
        transformers.Qwen2VLVideoProcessor(),
        chat_template=template("<start><|image_pad|><stop>", ANY_FORM),
    )


def _llama(full):
    words = train_tokenizer(1000, image_token="<|image|>")
    side = 560 if full else 70
    text, vision = {}, {}  # transformers' defaults are the 11B model's.
    if not full:
        text = SMALL_TEXT | {"cross_attention_layers": [1, 3]}
        depths = {"num_hidden_layers": 2, "num_global_layers": 1, "intermediate_layers_indices": [0]}
        vision = SMALL_VISION | depths | {"attention_heads": 2, "vision_output_dim": 32}
    config = transformers.MllamaConfig(
        text_config=text | IDS, vision_config=vision | {"image_size": side}, image_token_index=words.image_token_id
    )
    images = transformers.MllamaImageProcessor(size={"height": side, "width": side})
    return config, transformers.MllamaProcessor(images, words, chat_template=LLAMA_TEMPLATE)


FAMILIES = {"gemma": _gemma, "qwen": _qwen, "llama": _llama}


def build(family, *, full=False, device="cpu", dtype=torch.float32):
    return with_random_weights(*FAMILIES[family](full), device, dtype)


def with_random_weights(config, processor, device="cpu", dtype=torch.float32):
    torch.manual_seed(0)
    with torch.device(device):
        model = transformers.AutoModelForImageTextToText.from_config(config, dtype=dtype).eval()
    with torch.no_grad():
        # These start at zero, which would leave the model blind, and so any test of its sight empty.
        for name, weight in model.named_parameters():
            if name.endswith(("attn_gate", "mlp_gate", "mm_input_projection_weight")):
                weight.normal_(0.5 * (weight.numel() == 1), 0.1)
    model.generation_config.eos_token_id = 2
    return model, processor


TINY_TOWER = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}


def encoder(kind, *, full):
    """One of the two default encoders. A tiny one takes the same 224 pixels, in a few large patches."""
    torch.manual_seed(0)
    words, tower = train_tokenizer(1000), {} if full else TINY_TOWER | {"patch_size": 56}
    if kind == "siglip":
        text = IDS | {"vocab_size": 1024} | ({} if full else TINY_TOWER)
        config = transformers.SiglipConfig(text_config=text, vision_config=tower)
        parts = transformers.SiglipImageProcessor(resample=2), words
    else:
        config = transformers.Dinov2Config(**tower or {"hidden_size": 384, "num_attention_heads": 6, "image_size": 518})
        parts = (transformers.BitImageProcessor(size={"shortest_edge": 256}, crop_size=224),)
    return transformers.AutoModel.from_config(config), *parts


def detector():
    """OWL-ViT base."""
    torch.manual_seed(0)
    words = train_tokenizer(1000)
    config = transformers.OwlViTConfig(text_config=IDS | {"vocab_size": 1024})
    processor = transformers.OwlViTProcessor(transformers.OwlViTImageProcessor(), words)
    model = transformers.AutoModelForZeroShotObjectDetection.from_config(config)
    with torch.no_grad():  # A real one finds little of most things. Sorting out thousands of boxes would be the work.
        model.class_head.logit_shift.weight.zero_()
        model.class_head.logit_scale.weight.zero_()
        model.class_head.logit_shift.bias.fill_(-6)
    return model, processor
