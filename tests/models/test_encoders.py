import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import privlabel
from privlabel.models.choosing import choose_models
from privlabel.models.encoders import TransformersEncoder
from tests import tiny_models
from tests.helpers import SAMPLE, picture

pytestmark = pytest.mark.slow


def opened(model):
    [encoder] = choose_models({"models": [model], "dtype": "float32"}, encoders=True).encoders
    return encoder.open()


@pytest.mark.parametrize("kind", ["siglip", "clip", "dinov2", "mae", "resnet"])
def test_each_kind_embeds_the_whole_picture_whatever_is_beside_it(kind, tmp_path):
    edged = picture(0, (200, 48))
    edged.paste("white", (0, 0, 30, 48))
    images = [picture(0, (200, 48)), edged, picture(1), picture(2, (1, 1)), picture(3, (4000, 3))]
    with opened(tiny_models.save(tiny_models.encoder(kind), tmp_path)) as encoder:
        vectors = encoder.embed_images(images)
        np.testing.assert_allclose(encoder.embed_images(images[2:]), vectors[2:], atol=1e-5)
        if kind in ("siglip", "clip"):
            texts = encoder.embed_texts(["a cat", "A longer caption, and then some"])
            np.testing.assert_allclose(encoder.embed_texts(["A Cat"]), texts[:1], atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=-1), 1, atol=1e-5)
    assert np.abs(vectors[0] - vectors[1]).max() > 1e-4


def test_siglips_first_view_is_its_own_embedding(tiny_encoders):
    image, folder = picture(0, (48, 48)), tiny_encoders[0]
    inputs = transformers.AutoImageProcessor.from_pretrained(folder)(image, return_tensors="pt")
    own = transformers.AutoModel.from_pretrained(folder).get_image_features(**inputs).pooler_output.detach()[0]
    with opened(folder) as encoder:
        [views] = encoder.embed_images([image])
    np.testing.assert_allclose(views[0], own / own.norm(), atol=1e-5)
    assert len(np.unique(views.round(5), axis=0)) == 10


def test_vit_mae_sees_every_patch_and_starts_a_run_of_its_own(tmp_path):
    model, processor = tiny_models.encoder("mae")
    folder, image = tiny_models.save((model, processor), tmp_path), picture(0, (48, 48))
    model.config.mask_ratio = 0.0
    whole = model(**processor(image, return_tensors="pt")).last_hidden_state.detach()[0, 0]
    [chosen] = choose_models({"models": [folder], "dtype": "float32"}, encoders=True).encoders
    with chosen.open() as encoder:
        first, second = (encoder.embed_images([image])[0, 0] for _ in range(2))
    assert (first == second).all()
    np.testing.assert_allclose(first, whole / whole.norm(), atol=1e-5)
    assert chosen.engine.sampling == "unmasked"


def test_any_other_encoder_that_draws_at_random_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("privlabel.models.encoders.masks_at_random", lambda _: False)
    folder = tiny_models.save(tiny_models.encoder("mae"), tmp_path)
    with pytest.raises(privlabel.PrivlabelError, match="differently in each pass"), opened(folder):
        pass


def test_missing_weights_are_refused_only_if_they_are_used(tmp_path):
    config = transformers.ViTConfig(**tiny_models.VISION, image_size=48, patch_size=8)
    without_pooler = transformers.ViTModel(config, add_pooling_layer=False)
    folder = tiny_models.save((without_pooler, tiny_models.encoder("mae")[1]), tmp_path)
    with opened(folder) as encoder:
        assert np.isfinite(encoder.embed_images([picture(0)])).all()
    weights = load_file(file := tmp_path / "model.safetensors")
    save_file({name: one for name, one in weights.items() if "projection.weight" not in name}, tmp_path / "fewer")
    (tmp_path / "fewer").replace(file)
    with pytest.raises(privlabel.PrivlabelError, match="lacks weights"), opened(folder):
        pass


def test_an_encoder_that_always_gives_nan_is_refused(tmp_path):
    model, processor = tiny_models.encoder("dinov2")
    model.layernorm.weight.data[0] = torch.nan
    folder = tiny_models.save((model, processor), tmp_path)
    with pytest.raises(privlabel.PrivlabelError, match="no finite embedding"), opened(folder):
        pass


def test_a_batch_that_does_not_fit_is_halved(tiny_encoders, monkeypatch):
    def small_memory(self, images, views=TransformersEncoder._views):
        if len(images) > 2:
            raise RuntimeError("MPS backend out of memory")
        return views(self, images)

    images = [picture(seed) for seed in range(5)]
    with opened(tiny_encoders[1]) as encoder:
        expected = encoder.embed_images(images)
        monkeypatch.setattr(TransformersEncoder, "_views", small_memory)
        np.testing.assert_allclose(encoder.embed_images(images), expected, atol=1e-5)


def test_an_encoder_cannot_be_probed(photos, study, tiny_encoders):
    for options in ({"models": tiny_encoders}, {"panel": "quick"}):
        with pytest.raises(privlabel.PrivlabelError, match="gives no replies"):
            privlabel.probe_run(photos, study=study, **options)


def test_the_real_encoders_know_the_samples_documents(study):
    own = privlabel.taxonomy().query("id in ['a30_credit_card', 'a31_passport', 'a37_receipt', 'a38_ticket']")
    privlabel.audit(SAMPLE, study=study, panel="quick", taxonomy=own, labels=False)
    scores = privlabel.export("scores", study=study).pivot(index="image", columns="attribute", values="score")
    assert scores.idxmax()[scores.max() > 0.5].to_dict() == {
        "a30_credit_card": "specimen-card.jpg",
        "a37_receipt": "specimen-receipt.jpg",
        "a38_ticket": "specimen-boarding-pass.jpg",
    }
    assert (scores[~scores.index.str.startswith("specimen")] < 0.5).all(axis=None)
