import html
import io
import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from statsmodels.stats.proportion import proportion_confint

import privlabel
from privlabel.core.plots import render
from privlabel.report.blocks import NAME, NOTE, SCORE, Column, DataTable
from privlabel.report.figures import confusion_matrices
from privlabel.report.page import escape
from tests.helpers import HOSTILE, make_images, simulated_tables

FOCUS_IS_IN_VIEW = """() => {
  const { left, right, top, bottom } = document.activeElement.getBoundingClientRect();
  return [left + 1, right - 1].every(x => document.elementFromPoint(x, (top + bottom) / 2) === document.activeElement);
}"""


def text_of(summary):
    return html.unescape(summary.report.read_text())


@pytest.fixture(scope="module")
def full_study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("full")
    _, labels, votes = simulated_tables(200)
    taxonomy = privlabel.taxonomy().replace({"name": {"Gender": HOSTILE}})
    privlabel.import_labels(labels, study=folder, taxonomy=taxonomy)
    privlabel.import_images(make_images(folder / "photos", *labels.index), study=folder)
    privlabel.import_votes(
        votes[votes["model"] == "alpha"].assign(run="first", p_present=lambda t: t.p_present**3), study=folder
    )
    privlabel.import_votes(votes.replace({"model": {"gamma": "_" + HOSTILE}}), study=folder)
    return folder


@pytest.mark.slow
def test_figures_and_tables_are_written_for_publishing(full_study, tmp_path):
    privlabel.write_report(study=full_study, figures=tmp_path, pairs=[("a4_gender", "Skin Color")], elbow={"human": 2})
    figures = {"precision-recall", "balanced-accuracy", "reliability", "unanimous-panel", "related-attributes"}
    assert {path.stem for path in tmp_path.glob("*.pdf")} == {path.stem for path in tmp_path.glob("*.svg")} == figures
    assert {"kappa", "metrics", "f1-macro", "model-tests", "pair-1", "runs-1-tests"} <= {
        p.stem for p in tmp_path.glob("*.tex")
    }
    kappa = privlabel.export("agreement", study=full_study, attributes=["a4_gender"]).loc[0, "fleiss_kappa"]
    assert f"{escape(HOSTILE)} & 200 & {kappa:.3f}" in (tmp_path / "kappa.tex").read_text()
    assert "elbow given" in (tmp_path / "implied-missed.tex").read_text()
    assert "Only Skin Color" in (tmp_path / "pair-1.tex").read_text()


@pytest.mark.parametrize(
    ("name", "attributes"), [("License Plate (Complete)", 5), ("Identification documentation photographs", 2)]
)
def test_titles_of_several_lines_stay_within_the_figure(name, attributes):
    counts = dict.fromkeys(["both_present", "only_human", "only_panel", "both_absent"], 1)
    table = pd.DataFrame({"name": [name] * attributes, **counts})
    drawn = render(lambda: confusion_matrices(table), "png")
    ink = np.asarray(Image.open(io.BytesIO(drawn)).convert("L")) < 255
    assert not ink[[0, -1]].any()
    assert not ink[:, [0, -1]].any()


def test_a_column_that_is_empty_in_every_row_is_left_out():
    frame = pd.DataFrame({"name": ["Sport", "Mail"], "group": "", "auc": np.nan, "n": [np.nan, 0], "note": ["few", ""]})
    group, auc, n = Column("group", "Group"), Column("auc", "ROC AUC", SCORE), Column("n", "n", SCORE)
    assert DataTable("seen", "", frame, [NAME, group, auc, n, NOTE]).shown_columns == [NAME, n, NOTE]


def test_latex_escaping():
    assert escape("50% of a_b\n\\input{x}") == r"50\% of a\_b \textbackslash{}input\{x\}"


@pytest.mark.slow
def test_no_images_leaves_out_every_photo(full_study, tmp_path):
    page = text_of(privlabel.write_report(study=full_study, output=tmp_path / "shared.html", images=False))
    assert set(re.findall(r"data:image/[a-z]+", page)) == {"data:image/svg"}


@pytest.mark.slow
def test_the_page_in_a_browser(full_study, browser):
    page = browser.new_page()
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    address = privlabel.write_report(study=full_study).report.as_uri()
    page.goto(address)
    assert (requests, errors) == ([address], [])
    assert page.locator("#suspects img.photo").count() == 12
    named = re.findall(r" in (\S+) \(labelled", page.locator("#findings li", has_text="likeliest label").inner_text())
    assert named == page.locator("#suspects article > .id").all_inner_texts()[:3]
    assert not re.search("p_error|panel", page.inner_text("main").partition("Chance of an error")[0])
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.locator("section").first.get_attribute("id") == "suspects"
    assert page.locator("section").last.get_attribute("id") == "method"
    assert HOSTILE in page.locator("#table-kappa").inner_text()
    assert page.locator("img[src=x]").count() == 0

    for descending in (False, True):
        page.locator("#table-metrics").get_by_role("button", name="Positives").click()
        positives = [int(text) for text in page.locator("#table-metrics td:nth-child(4)").all_inner_texts()]
        assert positives == sorted(positives, reverse=descending)
    assert len(set(positives)) > 2
    page.set_viewport_size({"width": 1265, "height": 800})  # 1280, less a scroll bar.
    for table in ("#table-runs", "#table-metrics"):
        assert page.locator(table).evaluate("table => table.offsetWidth <= table.parentElement.clientWidth")
    page.set_viewport_size({"width": 390, "height": 800})
    # Each is laid out for a phone, and neither cut nor shrunk.
    page.wait_for_function("[...document.querySelectorAll('.chart img')].every(i => i.naturalWidth <= i.width)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.locator("#table-metrics td").last.scroll_into_view_if_needed()
    assert 0 < page.locator("#table-metrics td:nth-child(2)").last.bounding_box()["x"] < 200
    headers = page.locator("#table-metrics th button")
    headers.last.focus()
    for _ in range(headers.count() - 1):
        page.keyboard.press("Shift+Tab")
        assert page.evaluate(FOCUS_IS_IN_VIEW)


_, LABELS, VOTES = simulated_tables(30)
BARE = VOTES.assign(answer=(VOTES["p_present"] > 0.5)).drop(columns="p_present")


@pytest.mark.parametrize(
    ("labels", "votes", "expected"),
    [
        (None, VOTES, ["This needs human labels", "does not mean safe", "no labels to measure that by"]),
        (LABELS, None, ["This needs votes", "Only Face (Partial)"]),
        (LABELS, VOTES[VOTES["model"] == "alpha"], ["needs at least two models"]),
        (LABELS, BARE, ["needs probabilities"]),
        (LABELS * 0, VOTES, ["no image is labelled present"]),
        (LABELS, BARE.assign(answer="absent"), ["every answer is the same", "never says present"]),
        (LABELS, BARE.assign(answer="none"), ["no image was answered by every model", "answered NONE in 180 of 180"]),
        (LABELS, pd.concat([BARE[:180].assign(answer="none"), BARE[180:-100]]), ["every answer is NONE"]),
        (LABELS, VOTES.assign(model="SmolVLM-" + VOTES["model"]), ["one family"]),
    ],
    ids=["no labels", "no votes", "one model", "bare", "no positives", "constant", "all none", "gaps", "family"],
)
@pytest.mark.slow
def test_a_part_that_lacks_something_says_what(study, labels, votes, expected):
    for function, table in ((privlabel.import_labels, labels), (privlabel.import_votes, votes)):
        if table is not None:
            function(table, study=study)
    page = text_of(privlabel.write_report(study=study))
    assert [phrase for phrase in expected if phrase not in page] == []
    assert not re.search(r"[ >](nan|inf|None|<NA>)\b(?!;)", page)
    for table in ("metrics", "agreement", "pairs", "suspects", "unanimity", "comparisons", "consensus", "replies"):
        assert len(privlabel.export(table, study=study).columns) > 2


@pytest.mark.parametrize("easy", ["attribute == 'a4_gender'", "image < '010'"])
@pytest.mark.slow
def test_a_model_does_not_lead_by_answering_only_what_is_easy(study, easy):
    right = LABELS.stack().rename("answer").rename_axis(["image", "attribute"]).reset_index()
    is_easy = right.eval(easy)
    broad = right.assign(model="broad", answer=right["answer"].where(is_easy, 1))
    narrow = right[is_easy].assign(model="narrow")
    narrow.iloc[0, 2] = 1 - narrow.iloc[0, 2]
    privlabel.import_labels(LABELS, study=study)
    privlabel.import_votes(pd.concat([narrow, broad]), study=study)
    assert [one.split()[0] for one in privlabel.write_report(study=study).findings if "F1" in one] == ["broad"]


def test_a_study_without_labels_shows_what_it_has_and_says_each_thing_once(study):
    privlabel.import_votes(VOTES.assign(model="SmolVLM-" + VOTES["model"]), study=study)
    page = text_of(privlabel.write_report(study=study))
    sections = ["seen", "findings", "counts", "agreement", "pairs", "lacking", "method"]
    assert re.findall(r'<section id="(\w+)"', page) == sections
    assert [page.count(text) for text in ("This needs human labels", "does not mean safe", "one family")] == [1, 1, 1]


@pytest.mark.slow
def test_labels_that_the_models_confirm_are_not_called_errors(study):
    privlabel.import_labels(LABELS, study=study)
    privlabel.import_votes(0.001 + 0.998 * LABELS, study=study, model="m")
    summary = privlabel.write_report(study=study)
    assert summary.findings[0].startswith("No label is likely to be wrong")
    assert "likeliest label" not in text_of(summary)
    assert "<article" not in text_of(summary).partition('<section id="seen"')[0]


@pytest.mark.slow
def test_precision_and_recall_have_exact_intervals(full_study):
    row = privlabel.export("metrics", study=full_study).iloc[0]
    hits = round(row["recall_present"] * row["positives"])
    for rate, cases in (("recall_present", row["positives"]), ("precision_present", row["said_present"])):
        expected = proportion_confint(hits, cases, method="beta")
        assert [row[f"{rate}_low"], row[f"{rate}_high"]] == pytest.approx(expected)


@pytest.mark.slow
def test_chosen_runs_of_one_model_are_drawn_at_a_columns_width(full_study, tmp_path):
    runs = privlabel.runs_list(study=full_study).query("model == 'alpha'")["run"].tolist()
    suspects = privlabel.export("suspects", study=full_study)
    privlabel.write_report(study=full_study, runs=runs, figures=tmp_path, figure_width="8.5cm", images=False)
    assert len(runs) == 2
    assert pd.read_csv(tmp_path / "balanced-accuracy.csv")["run"].unique().tolist() == runs
    kappa = privlabel.export("agreement", study=full_study, runs=runs)["fleiss_kappa"]
    assert pd.read_csv(tmp_path / "kappa.csv")["fleiss_kappa"].tolist() == pytest.approx(kappa.tolist())
    widths = {re.search(r'width="([\d.]+)pt"', path.read_text())[1][:5] for path in tmp_path.glob("*.svg")}
    assert widths == {"240.9"}
    assert privlabel.export("suspects", study=full_study).equals(suspects)


@pytest.mark.parametrize("width", ["wide", "85", "0.5in", float("nan")])
def test_a_width_that_no_page_has_is_refused(study, tmp_path, width):
    with pytest.raises(privlabel.PrivlabelError, match=r"like 3\.3in"):
        privlabel.write_report(study=study, figures=tmp_path, figure_width=width)


@pytest.mark.slow
def test_f1_is_shown_with_its_interval(full_study):
    row = privlabel.export("metrics", study=full_study).iloc[0]
    assert list(row.index[-2:]) == ["f1_macro_low", "f1_macro_high"]
    cell = '{f1_macro:.2f} <span class="interval">[{f1_macro_low:.2f}, {f1_macro_high:.2f}]'.format(**row)
    assert cell in privlabel.write_report(study=full_study, images=False).report.read_text()
