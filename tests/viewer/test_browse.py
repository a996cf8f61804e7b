import io
import re
import signal
import subprocess
from types import SimpleNamespace
from unittest.mock import Mock
from urllib.parse import parse_qs, urlsplit

import httpx
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

import privlabel
from privlabel.core.taxonomy.one_class import NONE_OF_THESE
from privlabel.study.database import labelling_lock
from privlabel.viewer import browse, gallery
from privlabel.viewer.search import TextSearch
from tests.annotation.conftest import ByFile
from tests.helpers import COMMAND, HOSTILE, cells, make_images, simulated_tables

pytestmark = pytest.mark.slow

GENDER, NUDITY = "a4_gender", "a12_semi_nudity"
TRUTH, LABELS, VOTES = simulated_tables(40)


@pytest.fixture
def full(study, tmp_path):
    """Image 000 is labelled as nudity."""
    privlabel.import_images(make_images(tmp_path / "photos", *LABELS.index), study=study)
    taxonomy = privlabel.taxonomy().replace({"name": {"Gender": HOSTILE}})
    privlabel.import_labels(LABELS.assign(**{NUDITY: [1] + [0] * 39}), study=study, taxonomy=taxonomy)
    privlabel.import_votes(VOTES, study=study)
    return study


class Client:
    def __init__(self, url):
        self.http = httpx.Client(base_url=url.partition("?")[0], trust_env=False, timeout=120)
        self.parameters = {"token": parse_qs(urlsplit(url).query)["token"][0]}
        self.parameters["edition"] = re.search(r'"edition": "(\w+)"', self.get("/").text)[1]

    def get(self, path, headers=None, **parameters):
        return self.http.get(path, params=self.parameters | parameters, headers=headers)

    def post(self, path, headers=None, **body):
        return self.http.post(path, params=self.parameters, json=body, headers=headers)

    def shown(self, **view):
        found = self.get("/view", **view).json()
        return self.post("/tiles", cells=list(zip(found["images"], found["attributes"], strict=True))).json()

    def sharpness(self, image, **parameters):
        return sharpness(self.get(f"/photo/{image}", **parameters).content)


def sharpness(jpeg):
    return np.abs(np.diff(np.asarray(Image.open(io.BytesIO(jpeg)), float), axis=1)).max()


@pytest.fixture
def client(full):
    with privlabel.browse(study=full) as served:
        yield Client(served.url)


def test_a_withheld_image_has_left_the_report_and_the_tasks_when_the_page_hears_back(full, tmp_path, monkeypatch):
    monkeypatch.setattr(browse, "_follow_up", lambda *_, **__: None)  # As if the terminal were closed.
    review = ByFile(full, tmp_path)
    review.push(selection="ranked", budget=1, controls=0)
    page, [name] = privlabel.write_report(study=full).report, review.reviews["image"]
    assert f'alt="{name}"' in page.read_text()
    with privlabel.browse(study=full) as served:
        Client(served.url).post("/withhold", cells=[[int(name[:3]), 0]], withheld=True).raise_for_status()
    assert (f'alt="{name}"' in page.read_text(), list(tmp_path.glob("tasks-images/*"))) == (False, [])


def test_views_agree_with_the_exports(full, client):
    suspects = privlabel.export("suspects", study=full, attributes=[GENDER]).query("label == 0 and p_error >= 0.01")
    shown = client.shown(attribute=GENDER, label="absent", p_error=0.01, sort="p_error")
    assert [tile["name"] for tile in shown] == suspects["image"].tolist() != []
    best = privlabel.export("scores", study=full).groupby("image")["score"].max()
    shown = client.shown(attribute="group:Personal Description", score=0.5)
    assert [tile["name"] for tile in shown] == best[best >= 0.5].sort_values(ascending=False).index.tolist()
    assert [tile["name"] for tile in client.shown(text="03", sort="name")][:2] == ["003.jpg", "030.jpg"]
    assert "Did you mean" in client.get("/view", label="presnt").json()["error"]


def test_only_the_holder_of_the_address_gets_anything_and_only_the_studys_images(full, client, tmp_path):
    for path in ("/", "/static/page.js", "/photo/1", "/view"):
        assert client.get(path).status_code == 200
        assert client.get(path, token="wrong").status_code == 403
        assert client.get(path, headers={"Host": "example.org"}).status_code == 403
    assert client.post("/label", {"Origin": "http://localhost:1"}, cells=[[1, 0]], present=True).status_code == 403
    assert [client.get(path).status_code for path in ("/photo/40", "/photo/-1")] == [404, 404]
    assert client.post("/label", cells=[[1, 999]], present=True).status_code == 400
    privlabel.import_images(make_images(tmp_path / "photos", "0.jpg"), study=full)
    client.post("/reload")
    assert client.post("/label", cells=[[1, 0]], present=True).status_code == 409


def test_sensitive_pixels_need_a_click_and_withheld_ones_a_request_of_their_own(full, client):
    assert client.sharpness(0, full=1) < 30 < client.sharpness(0, reveal=1)
    assert client.sharpness(1) > 30
    privlabel.review_withhold(["001.jpg"], study=full)
    assert client.sharpness(1, reveal=1, full=1) < 30 < client.sharpness(1, reveal="withheld", full=1)
    assert max(client.sharpness(1, reveal="withheld"), client.sharpness(1, full=1)) < 30


def test_an_edit_changes_the_label_and_no_estimate(full, client, tmp_path):
    review = ByFile(full, tmp_path)
    review.push(budget=60, random=1)
    review.push(selection="sample", attributes=[GENDER], min_votes=0, per_attribute=5)
    review.answer_truly(TRUTH)

    def estimates():
        bounds = review.export("progress")[["found", "left_high"]]
        return [bounds.to_csv(), review.export("missing-labels").to_csv(), review.export("panel-right").to_csv()]

    before, ids = estimates(), privlabel.taxonomy()["id"].tolist()
    drawn = review.reviews.query("verdict == 'absent'")
    edited = [[int(image[:3]), ids.index(attribute)] for image, attribute in cells(drawn)]
    with labelling_lock(full):
        action = client.post("/label", cells=edited, present=True).json()["action"]
    assert {cells(review.export("labels"))[cell] for cell in cells(drawn)} == {1}
    assert (review.export("changes")["how"] == "edit, not blind").sum() == len(edited)
    assert estimates() == before
    client.post("/undo", action=action)
    assert {cells(review.export("labels"))[cell] for cell in cells(drawn)} == {0}


def test_undoing_a_withholding_leaves_no_exemption_behind(full, client, tmp_path):
    Image.open(tmp_path / "photos" / "001.jpg").resize((128, 96)).save(tmp_path / "photos" / "copy.jpg")
    privlabel.import_images(tmp_path / "photos", study=full)
    client.post("/undo", **client.post("/withhold", cells=[[1, 0]], withheld=True).json())
    privlabel.review_withhold(["copy.jpg"], study=full)
    assert set(privlabel.export("flagged", study=full).query("withheld == 1")["image"]) == {"001.jpg", "copy.jpg"}


def test_editing_every_label_proves_nothing(full, client, tmp_path):
    review = ByFile(full, tmp_path)
    review.push(budget=30)
    before = review.answer_truly(TRUTH).progress.iloc[0]
    positions = [privlabel.taxonomy()["id"].tolist().index(name) for name in TRUTH]
    client.post("/label", cells=[[image, position] for image in range(40) for position in positions], present=True)
    after = review.export("progress").iloc[0]
    assert (after["found"], after["left_high"]) == (before["found"], 39 * 6 - 30)


def test_an_image_that_gets_a_class_loses_its_other(study, tmp_path):
    names = [f"{n:02}.jpg" for n in range(30)]
    privlabel.import_images(make_images(tmp_path / "photos", *names), study=study)
    labels = pd.DataFrame(np.eye(2, dtype=int)[np.arange(30) % 2], pd.Index(names, name="image"), ["cat", "dog"])
    privlabel.import_labels(
        labels, study=study, taxonomy=pd.DataFrame({"id": ["cat", "dog"], "question": ["C?", "D?"]})
    )
    with privlabel.browse(study=study) as served:
        Client(served.url).post("/label", cells=[[0, 1]], present=True)
    assert cells(privlabel.export("labels", study=study)[:2]) == {("00.jpg", "cat"): 0, ("00.jpg", "dog"): 1}


def test_a_suggestion_is_shown_and_accepted(study, tmp_path, browser, monkeypatch):
    names, pets = [f"{n:02}.jpg" for n in range(30)], ["cat", "dog"] * 15
    privlabel.import_images(make_images(tmp_path / "photos", *names), study=study)
    privlabel.import_labels(pd.DataFrame({"image": names, "label": pets}), study=study)
    cat = np.array([0.02, 0.98, *[0.9, 0.1] * 14])
    privlabel.import_votes(pd.DataFrame({"image": names, "cat": cat, "dog": 1 - cat}), study=study, model="m")
    ranking = gallery.suspects_table

    def suggesting(*arguments, **options):
        table = ranking(*arguments, **options)
        return table.assign(suggested=np.where(table["image"] == "00.jpg", NONE_OF_THESE, "cat"))

    def present():
        return privlabel.export("labels", study=study)["label"].tolist()[:6]

    monkeypatch.setattr(gallery, "suspects_table", suggesting)
    with privlabel.browse(study=study) as served:
        page = browser.new_page()
        page.goto(f"{served.url}&sort=name&open=00.jpg")
        expect(page.locator("#suggested")).to_have_text(NONE_OF_THESE)
        page.get_by_role("button", name="Accept").click()
        expect(page.locator("#attributes")).to_contain_text("none of theseedited")
        expect(page.locator("#suggestion")).to_be_hidden()
        for key in ("ArrowRight", "s", "ArrowRight", "3"):
            page.keyboard.press(key)
        expect(page.locator("#tile-2")).to_contain_text("none of these")
        assert present() == [0, 0, 1, 0, 0, 0]
        page.keyboard.press("u")
        expect(page.locator("#viewer .said")).to_have_text("Undone: Marked as none of these: 02.jpg.")
        assert present() == [0, 0, 1, 0, 1, 0]
        page.close()


def test_only_a_study_with_classes_has_none_of_these(client):
    assert "None of these" not in client.get("/").text
    assert "is not a class" in client.post("/no_class", cells=[[1, 0]]).json()["error"]


def test_searches_use_the_stored_embeddings(study, photos, tiny_encoders):
    Image.open(photos / "b.png").save(photos / "z.bmp")
    privlabel.audit(photos, study=study, models=tiny_encoders, attributes=[GENDER])
    with privlabel.browse(study=study) as served:
        client = Client(served.url)
        assert {tile["name"] for tile in client.shown(like="z.bmp")[:2]} == {"b.png", "z.bmp"}
        assert [tile["name"] for tile in client.shown(text="trip/")] == ["trip/c.jpg"]
        assert len(client.shown(text="a dog")) < len(client.shown(text="a dog", all="yes")) == 4


def test_a_part_of_a_name_does_not_outrank_the_picture(monkeypatch):
    names = ["specimen-card.jpg", "my-car.jpg", "street.jpg", "road.jpg", "cat.jpg", "dog.jpg"]
    run, search = Mock(), TextSearch(None)
    vectors = {run: np.array([[0.01], [0.02], [0.12], [0.14], [0.03], [0.0]])}
    shown = SimpleNamespace(ratings=SimpleNamespace(images=names), vectors=vectors, captions=[run.name])
    monkeypatch.setattr(search, "_encoder", lambda run: SimpleNamespace(embed_texts=lambda texts: np.ones((1, 1))))
    likeness = pd.Series(search.like_text(shown, "car", narrow=True), names)
    assert likeness.dropna().sort_values(ascending=False).index.tolist() == ["road.jpg", "street.jpg", "my-car.jpg"]


@pytest.mark.parametrize("width", [1280, 390])
def test_by_keyboard_in_a_browser(full, browser, width):
    with subprocess.Popen([*COMMAND, "browse", "--study", full], stdout=subprocess.PIPE, text=True) as process:
        try:
            look_around(
                browser.new_page(viewport={"width": width, "height": 700}), process.stdout.readline().strip(), full
            )
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0


def look_around(page, url, study):
    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    def labels():
        return privlabel.export("labels", study=study, attributes=[GENDER])["label"].tolist()

    requests, errors, said = [], [], page.locator("footer .said")
    page.on("request", lambda request: requests.append(urlsplit(request.url).netloc))
    page.on("pageerror", errors.append)
    page.goto(f"{url}&sort=name&attribute={GENDER}")
    expect(page.locator("#tile-0")).to_contain_text(HOSTILE)
    expect(page.locator("#tile-0")).to_have_attribute("data-mark", re.compile("Semi-nudity"))
    assert page.locator(".tile").count() < 40
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.locator("#tile-0 img").click()
    expect(page.locator("#tile-0")).to_have_attribute("data-mark", "")

    press("c")
    expect(said).to_contain_text("no redaction. Run privlabel redact")
    before = labels()
    press("Shift+ArrowRight", "Shift+ArrowRight", "2")
    page.get_by_role("button", name="Label as absent").click()
    expect(said).to_contain_text("absent in 3 images")
    assert labels() == [0, 0, 0, *before[3:]] != before
    press("u", "Escape", "End", "w")
    expect(page.locator("#tile-39")).to_have_attribute("data-mark", "Withheld")
    assert labels() == before
    assert privlabel.export("flagged", study=study).query("withheld == 1")["image"].tolist() == ["039.jpg"]

    press("u", "Enter", "ArrowLeft")
    expect(page).to_have_url(re.compile(f"attribute={GENDER}.*open=038.jpg"))
    page.reload()
    chosen = page.locator("#attributes [aria-selected=true]")
    alpha = VOTES.query("image == '038.jpg' and attribute == @GENDER and model == 'alpha'")["p_present"].item()
    expect(chosen).to_contain_text(f"alpha{alpha:.2f}")
    expect(chosen).to_contain_text("of 3 models")
    page.wait_for_function("() => document.getElementById('canvas').style.width")
    fitted = page.locator("#photo").bounding_box()["width"]
    press("+")
    expect(page.locator("#canvas")).to_have_css("width", re.compile(rf"^{int(1.5 * fitted) // 10}\dpx"))
    press("Escape")
    expect(page.locator("#viewer")).to_be_hidden()
    assert (set(requests), errors, page.locator("img[src=x]").count()) == ({urlsplit(url).netloc}, [], 0)
    assert privlabel.export("flagged", study=study)["withheld"].sum() == 0
    page.close()
