import shlex

import pandas as pd
import pytest

import privlabel
from tests.annotation.conftest import ByFile, annotation
from tests.helpers import invoke, make_images, simulated_tables


def steps(study):
    commands = privlabel.status(study=study).next_steps
    return [command.removeprefix("privlabel ").partition(" --study")[0] for command in commands]


def follow(study, start):
    [command] = [command for command in privlabel.status(study=study).next_steps if f"privlabel {start}" in command]
    invoke(*shlex.split(command)[1:])


@pytest.mark.slow
def test_it_leads_from_votes_to_a_release(tmp_path):
    study, (_, labels, votes) = tmp_path / "my study", simulated_tables(30)
    privlabel.import_votes(votes, study=study)
    assert steps(study) == ["import images FOLDER", "browse", "import labels FILE", "report"]
    privlabel.import_images(make_images(tmp_path / "photos", *labels.index), study=study)
    assert steps(study)[-1] == "review push --selection unlabelled"
    privlabel.import_labels(labels, study=study)
    follow(study, "report")
    assert steps(study) == ["review serve", "review push"]

    review = ByFile(study, tmp_path)
    first, *others = review.push()
    assert steps(study) == ["report", "review pull --from EXPORT.json"]
    agreed = {key: [annotation(2, "present"), annotation(3, "present")] for key in others}
    review.pull(agreed | {first: [annotation(2, "present"), annotation(3, "absent")]})
    assert steps(study)[1:] == ["review push --adjudicate NUMBER --output CONFLICTS.json"]
    assert f"Review: {len(others)} present, 1 conflict." in str(privlabel.status(study=study))
    privlabel.review_decide(review.reviews.loc[[first]].assign(decision="absent"), study=study)
    assert steps(study)[1:] == ["review close", "release create VERSION --output FOLDER"]
    follow(study, "review close")
    privlabel.release_create("v1", study=study, output=tmp_path / "set")
    assert steps(study) == ["report"]
    assert "Releases: v1." in str(privlabel.status(study=study))


@pytest.mark.parametrize("options", [{"prompt": "paper", "calibrate": True}, {"preset": "paper", "parser": "rules"}])
@pytest.mark.slow
def test_its_command_continues_an_unfinished_run(photos, study, tiny_model, options):
    privlabel.import_images(photos, study=study)
    assert steps(study) == ["label"]
    privlabel.label(study=study, models=[tiny_model], attributes=["Gender"], limit=1, dtype="float32", **options)
    follow(study, "label")
    assert privlabel.runs_list(study=study)["votes"].tolist() == [3]
    assert not [step for step in steps(study) if step.startswith("label")]
    reworded = pd.DataFrame({"id": ["a4_gender"], "definition": ["Anyone."]})
    privlabel.import_labels(pd.DataFrame({"image": ["a"], "Gender": 1}), study=study, taxonomy=reworded)
    assert steps(study)[0].startswith("label --model")
