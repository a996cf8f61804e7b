import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from transformers.models.auto import modeling_auto

from privlabel.models.choosing import choose_models
from privlabel.models.views import trial_picture
from tests import tiny_models

PHRASES = ["dog", "st. bernard", "a very long name of some rare kind of thing that goes on", "猫", "cat"]


def opened(folder):
    [model] = choose_models({"models": [folder], "dtype": "float32"}, encoders=True).detectors
    return model.open()


def test_every_detector_of_transformers_is_tried():
    assert set(tiny_models.DETECTORS) == set(modeling_auto.MODEL_FOR_ZERO_SHOT_OBJECT_DETECTION_MAPPING_NAMES)


@pytest.mark.parametrize(
    "kind", ["owlvit", *(pytest.param(one, marks=pytest.mark.slow) for one in tiny_models.DETECTORS[1:])]
)
def test_an_images_boxes_do_not_depend_on_its_batch(kind, tmp_path):
    picture = trial_picture()
    images = [picture, picture.resize((400, 150)), picture.rotate(90), picture.resize((3000, 2)), picture.rotate(180)]
    with opened(tiny_models.save(tiny_models.detector(kind), tmp_path / kind)) as detector:
        together = detector.propose(images, PHRASES)
        alone = [detector.propose([image], PHRASES)[0] for image in images]
    for one, other in zip(together, alone, strict=True):
        assert one.logits.shape == (len(one.boxes), len(PHRASES))
        assert (np.abs(one.logits.max(axis=0)) < 1000).all()
        assert (one.boxes[:, :2] >= 0).all() and (one.boxes[:, :2] <= one.boxes[:, 2:]).all() and one.boxes.max() <= 1  # noqa: PT018
        assert one.logits.max(axis=0) == pytest.approx(other.logits.max(axis=0), abs=1e-3)
    assert together[0].logits.max(axis=0) != pytest.approx(together[2].logits.max(axis=0), abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("kind", tiny_models.DETECTORS)
def test_boxes_and_scores_are_those_of_the_models_own_processor(kind, tmp_path, monkeypatch):
    monkeypatch.setattr("privlabel.models.detectors._WORDINGS", ["{}"])
    model, processor = built = tiny_models.detector(kind)
    image, phrases = trial_picture().resize((64, 64), Image.Resampling.BICUBIC), ["dog", "cat"]
    with opened(tiny_models.save(built, tmp_path / kind)) as detector:
        [found] = detector.propose([image], phrases)
    task = {"task": "Detect all objects."} if isinstance(processor, transformers.OmDetTurboProcessor) else {}
    task |= {"padding": True} if kind.startswith("owl") else {}
    with torch.inference_mode():
        outputs = model(**processor(images=image, text=[phrases], return_tensors="pt", **task))
    [theirs] = processor.post_process_grounded_object_detection(outputs, threshold=0, target_sizes=[(1, 1)])
    scores, boxes = theirs["scores"].numpy(), theirs["boxes"].clip(0, 1).numpy()
    ours = torch.tensor(found.logits.max(axis=1)).sigmoid().numpy()
    same = np.abs(boxes - found.boxes[ours.argmax()]).max(axis=1) < 1e-3
    # Grounding DINO's own score also covers the full stops.
    assert ours.max() <= scores[same].max() + 1e-4
    assert "grounding" in kind or ours.max() == pytest.approx(scores.max(), abs=1e-4)
