import shutil

import pandas as pd
import pytest

import privlabel
from privlabel import PrivlabelError
from privlabel.core.ratings.run_settings import Called
from privlabel.evaluation.raters.function_rater import Method
from privlabel.evaluation.raters.planning import NAMED_METHODS
from privlabel.models.in_process import TransformersBackend
from privlabel.study.database import labelling_lock
from privlabel.study.votes import Vote
from tests.helpers import cells, dump, invoke, make_images, picture

TWO = ["a4_gender", "a59_sports"]


@pytest.fixture
def asked(monkeypatch):
    """The number of questions that come with each image that the real back end is shown."""
    sizes = []
    for name in ("score", "generate"):
        method = getattr(TransformersBackend, name)

        def counting(self, image, questions, *rest, original=method):
            sizes.extend([len(questions)] * (len(image) if isinstance(image, list) else image is not None))
            return original(self, image, questions, *rest)

        monkeypatch.setattr(TransformersBackend, name, counting)
    return sizes


@pytest.fixture
def audit(photos, study, tiny_model):
    def run(**options):
        defaults = {"folder": photos, "study": study, "models": [tiny_model], "attributes": TWO, "dtype": "float32"}
        return privlabel.audit(**(defaults | options))

    return run


@pytest.mark.slow
def test_an_audit_takes_the_folders_labels_and_any_model(audit, photos, study, tiny_model, other_model):
    (photos / "Labels.CSV").write_text("image,Gender\na,1\nb,0\ngone,1\n")
    (photos / "broken.jpg").write_text("junk")
    summary = audit(models=[tiny_model, other_model])
    assert (summary.images, summary.labels, summary.votes) == (3, 3, 12)
    for part in ("broken.jpg (not an image", "1 labelled id without an imported image: gone", "1 image without labels"):
        assert part in str(summary)
    assert summary.report.is_file()
    assert privlabel.export("votes", study=study)["p_present"].nunique() == 12


@pytest.mark.slow
def test_only_missing_cells_are_computed(audit, photos, asked):
    def cost(**options):
        asked.clear()
        audit(**options)
        return asked

    assert cost(limit=2) == [2, 2]
    assert cost() == [2]
    assert cost(attributes=[*TWO, "Tattoo"]) == [1, 1, 1]
    assert cost(taxonomy=pd.DataFrame({"id": ["a4_gender"], "question": ["Anyone?"]})) == [1, 1, 1]
    assert cost(taxonomy=privlabel.taxonomy()) == []
    shutil.copy(photos / "a.jpg", photos / "copy.jpg")
    picture(9).save(photos / "b.png")
    assert cost() == [2]


@pytest.mark.slow
def test_another_wording_is_another_run_and_both_stay_whole(audit, study):
    first = audit().panel
    reworded = pd.DataFrame({"id": ["a4_gender"], "question": ["Anyone?"]})
    second = audit(taxonomy=reworded, attributes=TWO[:1]).panel
    votes = privlabel.export("votes", study=study, runs=[*first, *second])
    distinct = votes.groupby(["attribute", "image"])["p_present"].nunique()
    assert (len(votes), distinct["a4_gender"].min(), distinct["a59_sports"].max()) == (12, 2, 1)
    assert audit(taxonomy=privlabel.taxonomy()).panel == first


@pytest.mark.slow
def test_a_moved_folder_is_repointed_and_keeps_its_votes(audit, photos, study, tmp_path, asked):
    audit()
    before = privlabel.export("votes", study=study)
    photos.rename(tmp_path / "moved")
    with pytest.raises(PrivlabelError, match="Re-point"):
        privlabel.label(study=study)
    audit(folder=tmp_path / "moved")
    assert len(asked) == 3
    assert privlabel.export("votes", study=study).equals(before)
    (tmp_path / "moved" / "a.jpg").unlink()
    assert audit(folder=tmp_path / "moved").skipped == {"a.jpg": "the file is no longer in its folder"}


def test_a_file_changed_after_its_import_gets_no_votes_under_the_old_hash(photos, study, tiny_model):
    privlabel.import_images(photos, study=study)
    picture(9).save(photos / "a.jpg")
    summary = privlabel.label(study=study, models=[tiny_model], attributes=TWO)
    assert (summary.votes, summary.skipped) == (4, {"a.jpg": "the file changed after it was imported"})


@pytest.mark.slow
def test_label_joins_the_panel_and_audit_sets_it(audit, study, tiny_model, other_model):
    audit()
    assert privlabel.label(study=study, models=[other_model], attributes=TWO).panel == [
        "tiny:question",
        "other:question+32px",
    ]
    assert privlabel.label(study=study, models=[tiny_model], attributes=TWO, prompt="paper").panel == [
        "other:question+32px",
        "tiny:paper",
    ]
    assert audit(calibrate=True).panel == ["tiny:question+calibrated"]
    assert len(privlabel.runs_list(study=study)) == 4


@pytest.mark.slow
def test_sampling_depends_on_the_cell_and_the_seed_alone(audit, study, tmp_path):
    def replies(folder):
        return cells(privlabel.export("replies", study=folder).assign(both=lambda t: t.reply + t.parser_reply), "both")

    audit(preset="paper")
    audit(preset="paper", study=tmp_path / "pieces", attributes=TWO[1:], limit=2)
    audit(preset="paper", study=tmp_path / "pieces")
    audit(preset="paper", study=tmp_path / "reseeded", seed=1)
    assert replies(study) == replies(tmp_path / "pieces") != replies(tmp_path / "reseeded")


@pytest.mark.slow
def test_replies_are_parsed_again_without_the_images(audit, photos, study, tmp_path, other_model, asked):
    audit(preset="paper", parser=other_model, study=tmp_path / "direct")
    audit(preset="paper", parser="rules")
    asked.clear()
    audit(preset="paper")
    shutil.rmtree(photos)
    assert privlabel.runs_reparse("tiny:sampled+rules", study=study, parser=other_model).panel == ["tiny:sampled+other"]
    assert asked == []
    assert privlabel.export("replies", study=study).equals(privlabel.export("replies", study=tmp_path / "direct"))
    page = privlabel.write_report(study=study).report.read_text()
    assert "are read without the paper" in page
    assert "in place of the model itself" in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folder": "no-such-folder"}, "There is no folder"),
        ({"attributes": ["a4_gendre"]}, "Did you mean 'a4_gender'"),
        ({"labels": pd.DataFrame({"image": ["z"], "Gender": [1]})}, "matches no image"),
        ({"labels": pd.DataFrame({"image": ["a", "a"], "Gender": [1, 0]})}, "contradict"),
        ({"labels": "nowhere.csv"}, "There is no file"),
        ({"panel": "smal"}, "Did you mean 'small'"),
        ({"prompt": "short"}, "neither a file nor a built-in"),
        ({"parser": "rules"}, "Add --preset paper"),
        ({"preset": "paper", "calibrate": True}, "Leave out"),
        ({"resolution": 700}, "tiles of 512"),
        ({"device": "cuda:99"}, "no device"),
        ({"limit": 0}, "1 or more"),
    ],
)
def test_bad_input_leaves_no_study(audit, study, options, message):
    with pytest.raises(PrivlabelError, match=message):
        audit(**options)
    assert not study.exists()


def test_a_folder_without_usable_images_is_refused(audit, tmp_path, study):
    (tmp_path / "empty").mkdir()
    with pytest.raises(PrivlabelError, match="no images"):
        audit(folder=tmp_path / "empty")
    (tmp_path / "empty" / "a.jpg").touch()
    with pytest.raises(PrivlabelError, match="the file is empty"):
        audit(folder=tmp_path / "empty")
    assert not study.exists()


def test_a_busy_study_can_be_read_but_not_labelled(audit, study):
    audit(limit=1)
    before = dump(study)
    with labelling_lock(study):
        with pytest.raises(PrivlabelError, match="Another process is labelling"):
            audit()
        assert privlabel.write_report(study=study).votes == 2
    assert dump(study) == before


@pytest.mark.slow
def test_a_dry_run_counts_what_is_left_and_stores_nothing(audit, photos, study, tiny_model):
    options = {"study": study, "models": [tiny_model], "attributes": TWO, "dtype": "float32"}
    assert privlabel.estimate(photos, **options).table["questions"].tolist() == [6]
    assert not study.exists()
    audit(attributes=TWO[:1])
    before = dump(study)
    estimate = privlabel.estimate(**options)
    assert "3 questions left, 0.0 GB to download" in str(estimate)
    assert estimate.table.loc[0, "seconds"] > 0
    assert dump(study) == before


def test_a_dry_run_reads_only_the_first_images_and_loads_no_weights(photos, study, tiny_model, monkeypatch):
    monkeypatch.setattr("privlabel.workflows.dry_run._READING_SECONDS", 0)
    monkeypatch.setattr("privlabel.models.in_process.load_model", None)
    (photos / "trip" / "c.jpg").write_text("Only reading it would show that it is no image.")
    here = privlabel.estimate(photos, study=study, models=[tiny_model], attributes=TWO)
    monkeypatch.setattr("privlabel.evaluation.raters.costs.download_bytes", lambda _: 2e9)
    absent = privlabel.estimate(photos, study=study, models=[tiny_model], attributes=TWO)
    assert [one.table["questions"].tolist() for one in (here, absent)] == [[6], [6]]
    assert absent.table.loc[0, "seconds"] > 0
    assert "in all, after 2.0 GB of downloads" in str(absent)


def test_a_method_beside_ocr_is_a_rater(photos, study, monkeypatch):
    def load(_):
        return lambda images, questions: [[Vote(1, 0.75)] for _ in images]

    dark = Method("dark", Called("dark 1"), lambda attribute: "dark" if attribute.id == "a4_gender" else None, load)
    monkeypatch.setitem(NAMED_METHODS, "dark", lambda: dark)
    privlabel.import_images(photos, study=study)
    assert privlabel.label(study=study, models=["dark"]).panel == ["dark"]
    assert privlabel.export("votes", study=study)["p_present"].tolist() == [0.75] * 3


@pytest.mark.slow
def test_quantised_loading_is_a_run_of_its_own(audit, study):
    audit()
    exact = privlabel.export("votes", study=study)["p_present"]
    assert audit(quantize="8bit").panel == ["tiny:question+8bit"]
    assert 0 < (privlabel.export("votes", study=study)["p_present"] - exact).abs().max() < 0.2


@pytest.mark.slow
def test_a_dry_run_on_a_release_counts_its_own_attributes(photos, study, tmp_path, tiny_model):
    privlabel.import_images(photos, study=study)
    privlabel.import_labels(pd.DataFrame({"image": ["a", "b"], "a4_gender": 1}), study=study)
    folder = privlabel.release_create("v1", study=study, output=tmp_path / "set").folder
    assert privlabel.estimate(folder, study=tmp_path / "new", models=[tiny_model]).table["questions"].tolist() == [3]


def test_a_folders_labels_do_not_stand_in_the_way_of_ones_own_attributes(photos, study, tiny_model, said):
    own = pd.DataFrame({"id": ["dog"], "question": ["Is there a dog?"]})
    (photos / "labels.csv").write_text("image,a4_gender\na,1\n")
    summary = privlabel.audit(photos, study=study, models=[tiny_model], taxonomy=own)
    assert (summary.labels, summary.votes) == (0, 3)
    assert "goes on without labels" in said.text
    (photos / "labels.csv").write_text("image,dog\na,perhaps\n")
    with pytest.raises(privlabel.PrivlabelError, match=r"row 2.*--no-labels"):
        privlabel.audit(photos, study=study, models=[tiny_model])
    assert "0 labels, 3 votes" in invoke("audit", photos, "--study", study, "--model", tiny_model, "--no-labels")


@pytest.mark.slow
def test_a_repeated_audit_keeps_later_corrections_and_takes_an_edited_file(photos, study, tiny_model):
    def label_after_audit(text):
        (photos / "labels.csv").write_text(f"image,a4_gender\n{text}\n")
        privlabel.audit(photos, study=study, models=[tiny_model], attributes=["Gender"], limit=1)
        return privlabel.export("labels", study=study)["label"][0]

    assert label_after_audit("a,0") == 0
    privlabel.import_labels(pd.DataFrame({"image": ["a"], "a4_gender": 1}), study=study)
    assert [label_after_audit(text) for text in ("a,0", "a,1", "a,0")] == [1, 1, 0]


def test_a_second_folder_cannot_bring_labels_under_the_first_ones_keys(photos, study, tmp_path, tiny_model):
    privlabel.import_images(photos, study=study)
    other = make_images(tmp_path / "other", "z.jpg", "a.jpg")
    (other / "labels.csv").write_text("image,a4_gender\na.jpg,1\n")
    with pytest.raises(privlabel.PrivlabelError, match=r"has another a\.jpg"):
        privlabel.audit(other, study=study, models=[tiny_model])
    assert privlabel.status(study=study).images == 3
