import shlex

import pandas as pd
import pytest
from PIL import ExifTags, Image

import privlabel
from privlabel.models.detectors import TransformersDetector
from privlabel.models.panels import DETECTOR
from privlabel.models.protocol import Proposals, picture_of
from tests.helpers import SAMPLE, cli, invoke, picture

FACE, SIDES = "a9_face_complete", ["left", "top", "right", "bottom"]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "photos").mkdir()
    for number in range(3):
        picture(number, (200, 150)).save(tmp_path / "photos" / f"{number}.png")
    picture(9, (32, 32)).save(tmp_path / "photos" / "icon.png")
    return tmp_path / "photos"


@pytest.fixture
def looks(monkeypatch):
    """The whole pictures that a detector has been shown."""
    shown, propose = [], TransformersDetector.propose

    def noting(self, images, phrases, detail=1):
        shown.extend(images * (detail == 1))
        return propose(self, images, phrases, detail)

    monkeypatch.setattr(TransformersDetector, "propose", noting)
    return shown


@pytest.mark.slow
@pytest.mark.parametrize(("worth_a_report", "first"), [(3, [[4, 0, 0]]), (4, [])])
def test_a_report_comes_before_a_detector_with_much_to_do_and_another_before_the_vlm(
    folder, study, tiny_model, tiny_encoders, tiny_detector, monkeypatch, worth_a_report, first
):
    from privlabel.workflows import audit

    progress, report_on = [], audit.report_on

    def noting(results):
        progress.append(privlabel.runs_list(study=study)["images"].tolist())
        return report_on(results)

    monkeypatch.setattr(audit, "report_on", noting)
    monkeypatch.setattr("privlabel.evaluation.raters.schedule._WORTH_A_REPORT", worth_a_report)
    summary = privlabel.audit(
        folder, study=study, models=[tiny_model, tiny_detector, tiny_encoders[0]], attributes=FACE
    )
    assert progress == [*first, [4, 3, 0], [4, 3, 4]]
    assert (summary.detectors, summary.votes) == (["owlvit:regions"], 4)
    assert set(privlabel.export("votes", study=study)["model"]) == {tiny_model}


@pytest.mark.slow
def test_only_what_is_missing_is_looked_at_and_a_tiny_image_never(folder, study, tiny_detector, looks):
    options = {"study": study, "models": [tiny_detector], "taxonomy": ["cup", "Hot_dog"]}
    privlabel.audit(folder, attributes="cup", **options)
    assert privlabel.estimate(folder, attributes="cup", **options).table["embeddings"].tolist() == [0]
    assert privlabel.export("replies", study=study)[["image", "answer"]].to_numpy().tolist() == [["icon.png", "none"]]
    before = privlabel.export("regions", study=study)
    Image.open(folder / "0.png").save(folder / "the same pixels.bmp")
    picture(5, (150, 200)).save(folder / "new.png")
    privlabel.audit(folder, attributes="cup", **options)
    assert len(looks) == 4
    privlabel.audit(folder, **options)
    after = privlabel.export("regions", study=study)
    assert list(after) == ["image", "attribute", "source", "score", *SIDES]
    assert set(after["attribute"]) == {"cup", "Hot_dog"}
    kept = after[(after["attribute"] == "cup") & after["image"].isin(before["image"])]
    pd.testing.assert_frame_equal(kept.reset_index(drop=True), before, atol=0.02)
    assert privlabel.export("scores", study=study)["image"].nunique() == 5


def test_a_folder_of_tiny_images_loads_no_detector(photos, study, tiny_detector, monkeypatch, said):
    monkeypatch.setattr("privlabel.models.detectors.open_detector", None)
    privlabel.audit(photos, study=study, models=[tiny_detector])
    assert "passes over 3 images" in said.text
    assert "The audit goes on" not in said.text


@pytest.mark.slow
def test_an_image_that_the_detector_has_yet_to_see_is_not_cleared(
    folder, study, tiny_encoders, tiny_detector, tmp_path
):
    privlabel.audit(folder, study=study, models=[tiny_encoders[0], tiny_detector], taxonomy=["face"])
    privlabel.review_withhold(study=study, flagged=True, above=0.9999)
    picture(5, (200, 150)).save(folder / "late.png")
    privlabel.import_images(folder, study=study)
    privlabel.label(study=study, models=[tiny_encoders[0]])

    def released(version):
        privlabel.release_create(version, study=study, output=tmp_path / version, licence="cc-by-4.0")
        return len([*(tmp_path / version).rglob("*.jpg"), *(tmp_path / version).rglob("*.png")])

    assert released("v1") == 4
    [step] = [line for line in invoke("status", "--study", study).splitlines() if tiny_detector in line]
    invoke(*shlex.split(step.partition("privlabel ")[2]))
    assert released("v2") == 5


@pytest.mark.slow
def test_nan_on_one_image_is_noted_and_not_tried_again(folder, study, tiny_detector, monkeypatch):
    shown, propose = [], TransformersDetector.propose

    def overflowing(self, images, phrases, detail=1):
        shown.extend(images * (detail == 1))
        found = zip(images, propose(self, images, phrases, detail), strict=True)
        return [
            Proposals(one.logits * float("nan"), one.boxes) if picture_of(im).width == 150 else one for im, one in found
        ]

    monkeypatch.setattr(TransformersDetector, "propose", overflowing)
    picture(5, (150, 200)).save(folder / "odd.png")
    for _ in range(2):
        privlabel.audit(folder, study=study, models=[tiny_detector], taxonomy=["cup"])
    assert privlabel.export("replies", study=study).set_index("image")["reason"]["odd.png"] == "the model computed NaN"
    assert len(shown) == 4


@pytest.mark.slow
def test_the_real_panel_finds_a_small_face_in_a_large_turned_photo_and_none_on_a_cat(tmp_path, study):
    (folder := tmp_path / "photos").mkdir()
    Image.open(SAMPLE / "cat.jpg").save(folder / "cat.jpg")
    scene = Image.open(SAMPLE / "rocket.jpg").resize((3000, 2000))
    scene.save(folder / "nobody.jpg")
    scene.paste(Image.open(SAMPLE / "astronaut.jpg").resize((400, 400)), (2200, 1400))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    scene.transpose(Image.Transpose.ROTATE_90).save(folder / "turned.jpg", exif=exif)
    taxonomy = privlabel.taxonomy().query("id in ['a9_face_complete', 'a10_face_partial']")
    privlabel.audit(folder, study=study, panel="quick", taxonomy=taxonomy)
    flagged = privlabel.export("flagged", study=study)
    assert flagged["image"][flagged["score"] > 0.5].tolist() == ["turned.jpg"]
    regions = privlabel.export("regions", study=study, attributes=FACE).set_index("image")
    best = regions.loc[["turned.jpg"]].iloc[0]
    assert (best[SIDES] * (3000, 2000, 3000, 2000)).tolist() == pytest.approx([2338, 1450, 2412, 1538], abs=25)
    assert DETECTOR in cli("runs", "--study", study).stdout
