"""Real transformers classes, built small and with random weights."""

import string

import torch
import transformers

from scripts.benchmarks.random_models import template, train_tokenizer

TEMPLATE = template("<image>")
TEXT = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
VISION = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}


def tokenizer():
    """Small enough that some answers take several tokens."""
    return train_tokenizer(400, ["<image>", "<fake_token_around_image>", "<global-img>"])


def _text_config(words):
    return transformers.LlamaConfig(
        **TEXT, num_key_value_heads=2, vocab_size=len(words), initializer_range=0.2, pad_token_id=0, eos_token_id=2
    )


def smolvlm(seed=0, tile=512):
    words = tokenizer()
    processor = transformers.Idefics3Processor(
        transformers.Idefics3ImageProcessor(max_image_size={"longest_edge": tile}),
        words,
        image_seq_len=4,
        chat_template=TEMPLATE,
    )
    config = transformers.Idefics3Config(
        vision_config={**VISION, "image_size": tile, "patch_size": tile // 4},
        text_config=_text_config(words),
        image_token_id=words.convert_tokens_to_ids("<image>"),
        scale_factor=2,
        pad_token_id=0,
    )
    return _finished(transformers.Idefics3ForConditionalGeneration, config, processor, seed)


def llava(seed=0):
    words = tokenizer()
    images = transformers.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32)
    processor = transformers.LlavaProcessor(
        images,
        words,
        patch_size=16,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=TEMPLATE,
    )
    config = transformers.LlavaConfig(
        vision_config=transformers.CLIPVisionConfig(**VISION, image_size=32, patch_size=16),
        text_config=_text_config(words),
        image_token_id=words.convert_tokens_to_ids("<image>"),
        vision_feature_layer=-1,
    )
    return _finished(transformers.LlavaForConditionalGeneration, config, processor, seed)


def _finished(model_class, config, processor, seed):
    torch.manual_seed(seed)
    model = model_class(config).eval()
    # Pull the answers and the end of a reply toward the likely tokens, as training would.
    with torch.no_grad():
        model.get_input_embeddings().weight[:, 0] += 2
        head = model.get_output_embeddings().weight
        head[:, 0] = 0
        for word in (" Yes", " No", " Present", " Absent", "<end_of_utterance>"):
            head[processor.tokenizer.encode(word, add_special_tokens=False)[0], 0] = 3
    model.generation_config.eos_token_id = processor.tokenizer.eos_token_id
    return model, processor


def save(built, folder):
    for part in built:
        part.save_pretrained(folder)
    return str(folder)


def encoder(kind):
    """'siglip' or 'clip', which have a text side, or 'dinov2', 'mae' or 'resnet'."""
    torch.manual_seed(0)
    words, vision = tokenizer(), {**VISION, "image_size": 48, "patch_size": 8}
    text = {**VISION, "vocab_size": len(words), "max_position_embeddings": 16, "bos_token_id": 1, "eos_token_id": 2}
    square = transformers.SiglipImageProcessor(size={"height": 48, "width": 48})
    cropping = transformers.CLIPImageProcessor(size={"shortest_edge": 56}, crop_size=48)
    config, *processors = {
        "siglip": (transformers.SiglipConfig(text_config=text, vision_config=vision), square, words),
        "clip": (transformers.CLIPConfig(text_config=text, vision_config=vision, projection_dim=16), cropping, words),
        "dinov2": (transformers.Dinov2Config(**vision), cropping),
        "mae": (transformers.ViTMAEConfig(**vision, initializer_range=0.3), square),
        "resnet": (transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1]), square),
    }[kind]
    return transformers.AutoModel.from_config(config).eval(), *processors


DETECTORS = ("owlvit", "owlv2", "grounding-dino", "mm-grounding-dino", "omdet-turbo")


def detector(kind, patch_size=8):
    torch.manual_seed(0)
    words = tokenizer()
    text = {**VISION, "vocab_size": len(words), "max_position_embeddings": 16, "bos_token_id": 1, "eos_token_id": 2}
    swin = transformers.SwinConfig(embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, window_size=2, out_indices=[2, 3, 4])
    if kind.startswith("owl"):
        name = {"owlvit": "OwlViT", "owlv2": "Owlv2"}[kind]
        vision = {**VISION, "image_size": 64, "patch_size": patch_size}
        config = getattr(transformers, f"{name}Config")(text_config=text, vision_config=vision, projection_dim=16)
        images = getattr(transformers, f"{name}ImageProcessor")(size={"height": 64, "width": 64})
        processor = getattr(transformers, f"{name}Processor")(images, words)
    elif kind == "omdet-turbo":
        sizes = dict.fromkeys(["d_model", "encoder_hidden_dim", "decoder_hidden_dim"], 64)
        config = transformers.OmDetTurboConfig(
            text_config={**text, "model_type": "clip_text_model", "max_position_embeddings": 77, "hidden_size": 32},
            backbone_config=swin,
            image_size=128,
            apply_layernorm_after_vision_backbone=False,
            text_projection_in_dim=32,
            text_projection_out_dim=32,
            class_embed_dim=32,
            encoder_in_channels=[16, 32, 64],
            vision_features_channels=[64] * 3,
            decoder_num_layers=1,
            num_queries=12,
            **sizes,
        )
        images = transformers.DetrImageProcessor(size={"height": 128, "width": 128})
        processor = transformers.OmDetTurboProcessor(images, words)
    else:
        # The model knows these by their places in BERT's vocabulary.
        marks = {0: "[PAD]", 100: "[UNK]", 101: "[CLS]", 102: "[SEP]", 103: "[MASK]", 1012: ".", 1029: "?"}
        marks |= dict(enumerate([*string.ascii_lowercase, *(f"##{one}" for one in string.ascii_lowercase)], 200))
        words = transformers.BertTokenizer(vocab={marks.get(n, f"[unused{n}]"): n for n in range(1030)})
        config = transformers.AutoConfig.for_model(
            kind,
            text_config={**VISION, "model_type": "bert", "vocab_size": 1030},
            backbone_config=swin,
            d_model=32,
            encoder_layers=1,
            decoder_layers=2,
            encoder_ffn_dim=32,
            decoder_ffn_dim=32,
            num_queries=12,
            max_text_len=24,
        )
        images = transformers.GroundingDinoImageProcessor(size={"shortest_edge": 128, "longest_edge": 192})
        processor = transformers.GroundingDinoProcessor(images, words)
    model = transformers.AutoModelForZeroShotObjectDetection.from_config(config).eval()
    if kind.startswith("owl"):  # As drawn, its heads give nothing but 0 and 1.
        for weights in (*model.box_head.parameters(), *model.class_head.parameters()):
            weights.data.normal_(std=0.05)
        model.class_head.logit_shift.bias.data.fill_(-2.3)
    return model, processor


def flux():
    import diffusers

    torch.manual_seed(0)
    words = tokenizer()
    words.model_max_length = 77
    clip = transformers.CLIPTextConfig(**TEXT, vocab_size=len(words), projection_dim=32, bos_token_id=1, eos_token_id=2)
    t5 = transformers.T5Config(vocab_size=len(words), d_model=32, d_ff=32, num_layers=1, num_heads=2, d_kv=8)
    return diffusers.FluxPipeline(
        scheduler=diffusers.FlowMatchEulerDiscreteScheduler(),
        vae=diffusers.AutoencoderKL(block_out_channels=(4,), latent_channels=1, norm_num_groups=1, shift_factor=0.1),
        text_encoder=transformers.CLIPTextModel(clip),
        tokenizer=words,
        text_encoder_2=transformers.T5EncoderModel(t5),
        tokenizer_2=words,
        transformer=diffusers.FluxTransformer2DModel(
            in_channels=4,
            num_layers=1,
            num_single_layers=1,
            attention_head_dim=16,
            num_attention_heads=2,
            joint_attention_dim=32,
            pooled_projection_dim=32,
            axes_dims_rope=(4, 4, 8),
        ),
    )
