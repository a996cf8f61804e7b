from itertools import pairwise

import numpy as np
import pytest
import torch
from PIL import Image
from transformers import GenerationConfig

from privlabel.core.prompts.prompt import Sampling
from privlabel.core.prompts.prompt_files import PROMPTS
from privlabel.core.taxonomy.taxonomy_tables import vispr_taxonomy
from privlabel.evaluation.raters.reply_parser import PARSER_SYSTEM
from privlabel.models.checkpoints import fetch_checkpoints
from privlabel.models.choosing import choose_models
from privlabel.models.families import SmolVLM
from privlabel.models.in_process import TransformersBackend, load_model
from privlabel.models.protocol import Reply, Request
from privlabel.models.sampling import Sampler
from privlabel.study.kept_arrays import digest
from tests import tiny_models
from tests.helpers import SAMPLE, SMOLVLM, picture
from tests.shortcuts import remembering


def seen_in(pixel_values, patch_attention_mask, **_):
    return digest(pixel_values.numpy(), patch_attention_mask.numpy())


@pytest.fixture(scope="module")
def real():
    """It encodes the same pixels only once. That takes seconds, and the plain path asks for it with every question."""
    model, processor = load_model(fetch_checkpoints([SMOLVLM])[SMOLVLM], torch.device("cpu"), "float32")
    tower = model.model.vision_model
    tower.forward = remembering(tower.forward, seen_in)
    return model, processor


@pytest.fixture(scope="module", params=["tiny", pytest.param("real", marks=pytest.mark.slow)])
def built(request):
    return tiny_models.smolvlm() if request.param == "tiny" else request.getfixturevalue("real")


def sample(name):
    return Image.open(SAMPLE / f"{name}.jpg")


def wordings(prompt):
    return [PROMPTS[prompt].wording(attribute) for attribute in vispr_taxonomy()]


def logs(scores):
    return np.log([(score.yes, score.no) for score in scores[0]])


@pytest.mark.parametrize(
    ("prompt", "resolution", "step"), [("question", 512, 11), ("paper", 512, 22), ("question", 1024, 66)]
)
def test_packed_scores_equal_one_forward_per_question(built, prompt, resolution, step):
    questions, choices = wordings(prompt), PROMPTS[prompt].choices
    if built[0].name_or_path and step > 11:  # The real model takes half a minute over all, so it packs them only once.
        questions, step = questions[::11], step // 11
    packed = logs(TransformersBackend(*built, resolution).score([sample("officer")], questions, choices))[::step]
    plain = logs(
        TransformersBackend(*built, resolution, packed=False).score([sample("officer")], questions[::step], choices)
    )
    np.testing.assert_allclose(np.diff(packed), np.diff(plain), atol=1e-3, rtol=0)
    np.testing.assert_allclose(packed, plain, atol=1e-3, rtol=0)
    assert np.ptp(np.diff(plain)) > 0.01


@pytest.mark.parametrize("system", [None, PARSER_SYSTEM])
def test_packed_replies_equal_one_call_per_question(built, system):
    image = None if system else sample("cat")
    texts = ["Describe the image.", "Is it a dog?", "Is it a dog?", "Name its colours."]
    requests = [Request(text, seed, system) for seed, text in enumerate(texts)]
    packed = TransformersBackend(*built, 512).generate(image, requests, 12)
    assert packed == TransformersBackend(*built, 512, packed=False).generate(image, requests, 12)
    assert len(set(packed)) > 1


def test_a_reply_does_not_depend_on_its_batch():
    backend = TransformersBackend(*tiny_models.smolvlm(), 512)
    requests = [Request(text, seed) for seed, text in enumerate(wordings("paper")[:20])]
    together = backend.generate(sample("cat"), requests, 10)
    assert together[::-3] == backend.generate(sample("cat"), requests[::-3], 10)
    assert len({len(reply.text) for reply in together}) > 2


@pytest.mark.parametrize("temperature", [None, 0.7])
@pytest.mark.parametrize("own", [{"top_k": 1}, {"temperature": 1e-6}, {"top_p": 0.001}, {"do_sample": False}])
def test_seeds_give_different_replies_where_a_models_own_settings_are_greedy(own, temperature, said):
    model, processor = tiny_models.smolvlm()
    model.generation_config.update(**{"do_sample": True} | own)
    backend = TransformersBackend(model, processor, 512)
    assert len(set(backend.generate(None, [Request("Who?", seed, None, temperature) for seed in range(6)], 6))) > 2
    assert len(set(backend.generate(None, [Request("Who?", seed, None, 0) for seed in range(6)], 6))) == 1
    assert said.text.count("temperature 1") == (temperature is None and "do_sample" not in own)


def test_a_models_own_settings_hold_where_they_sample():
    sampler = Sampler(GenerationConfig(do_sample=True, top_k=2, temperature=0.5), Sampling())
    logits = torch.tensor([[2.0, 1.0, 0.99]]).log().expand(1000, -1)
    drawn = sampler.draw(logits, [], [np.random.default_rng(0)] * 1000)
    assert np.bincount(drawn) / 1000 == pytest.approx([0.8, 0.2], abs=0.03)


def test_scores_are_the_models_own_next_token_probabilities():
    model, processor = tiny_models.llava()
    inputs = processor(
        text="<s>user:<image>Is it?<end_of_utterance>\nAssistant:", images=sample("cat"), return_tensors="pt"
    )
    with torch.no_grad():
        p = model(**inputs).logits[0, -1].softmax(0)
    spelt = [processor.tokenizer.decode([token]).strip().lower() for token in range(len(p))]
    [[score]] = TransformersBackend(model, processor, 1024).score(
        [sample("cat")], ["Is it?"], PROMPTS["question"].choices
    )
    expected = [sum(p[token].item() for token, text in enumerate(spelt) if text == word) for word in ("yes", "no")]
    assert [score.yes, score.no] == pytest.approx(expected, rel=1e-4)


@pytest.mark.slow
def test_the_spellings_hold_nearly_all_of_the_reply_to_the_papers_prompt(real):
    [scores] = TransformersBackend(*real, 512).score(
        [sample("astronaut")], wordings("paper")[:5], PROMPTS["paper"].choices
    )
    assert all(0.9 < score.yes + score.no <= 1 for score in scores)


def saying(*words):
    """A model that says these tokens after its prompt, whatever it is asked. Its settings end only at the last."""
    model, processor = tiny_models.smolvlm()
    tokens = [processor.tokenizer.encode(word, add_special_tokens=False)[0] for word in (":", *words)]
    with torch.no_grad():
        for layer in model.get_decoder().layers:
            layer.self_attn.o_proj.weight.zero_(), layer.mlp.down_proj.weight.zero_()
        head = model.get_output_embeddings().weight.zero_()
        for place, (token, following) in enumerate(pairwise(tokens)):
            model.get_input_embeddings().weight[token] = torch.eye(32)[place]
            head[following, place] = 20
    model.generation_config.eos_token_id = model.config.text_config.eos_token_id = tokens[-1]
    return model, processor


@pytest.mark.parametrize("path", ["packed", "reusing", "plain"])
@pytest.mark.parametrize("known_to", ["tokenizer", "template"])
def test_a_reply_ends_with_the_models_turn(path, known_to, monkeypatch, said):
    model, processor = saying(" No", "<end_of_utterance>", " Yes", "<pad>")
    if known_to == "template":
        processor.tokenizer.eos_token = "<pad>"
    else:
        processor.chat_template = tiny_models.TEMPLATE.replace("<end_of_utterance>", "")
    monkeypatch.setattr(SmolVLM, "packs", path == "packed")
    backend = TransformersBackend(model, processor, 512, packed=path != "plain")
    for image in (picture(0), None):
        assert backend.generate(image, [Request("Is it?", 0)], 8) == [Reply("No", truncated=False)]
    assert "plain path" not in said.text


def test_replies_that_ran_past_their_turn_are_of_another_run(tiny_model, tmp_path):
    overrunning = tiny_models.save(saying(" No", "<pad>"), tmp_path)
    (tmp_path / "generation_config.json").unlink()
    models = choose_models({"models": [tiny_model, overrunning]}).seeing
    assert [model.engine.sampling for model in models] == [None, "one turn"]
