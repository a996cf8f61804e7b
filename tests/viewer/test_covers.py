import io
import re

import numpy as np
import pandas as pd
import pytest
from PIL import ExifTags, Image
from playwright.sync_api import expect

import privlabel
from privlabel.annotation.holding import open_gate
from privlabel.annotation.uncovered import FRAMES, UNCHECKED
from privlabel.core.taxonomy.attributes import FACES, SIGNATURE
from privlabel.evaluation import results
from privlabel.study.gate import Audience
from privlabel.study.holds import Hold
from privlabel.study.opening import open_study
from privlabel.study.stored_covers import load_coverings
from privlabel.study.stored_files import load_files
from tests.planted_covers import plant_covers
from tests.viewer.test_browse import Client

pytestmark = pytest.mark.slow

MAIL = "a35_mail"
ATTRIBUTES = (*FACES, SIGNATURE, MAIL)
NAMES = ["face.jpg", "letter.jpg", "plain.jpg", "signed.jpg"]
FACE, LETTER, PLAIN, SIGNED = range(4)
FOUND, SMALL, DRAWN = [0.1, 0.1, 0.4, 0.4], [0.2, 0.2, 0.25, 0.25], [0.45, 0.42, 0.6, 0.55]


@pytest.fixture
def redacted(study, tmp_path):
    """Each photo is stored on its side, and is 600 by 800 when upright."""
    (folder := tmp_path / "photos").mkdir()
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    for number, name in enumerate(NAMES):
        pixels = np.random.default_rng(number).integers(100, 250, size=(6, 8, 3), dtype=np.uint8)
        Image.fromarray(pixels).resize((800, 600), Image.Resampling.NEAREST).save(folder / name, exif=exif)
    privlabel.import_images(folder, study=study)
    votes = pd.DataFrame({"image": NAMES} | dict.fromkeys(ATTRIBUTES, 0.01))
    votes.loc[FACE, FACES[0]] = votes.loc[LETTER, MAIL] = votes.loc[SIGNED, SIGNATURE] = 0.99
    privlabel.import_votes(votes, study=study, model="m")
    doubts = {"signed.jpg": 0.9, "face.jpg": 0.5, "plain.jpg": 0.2}
    plant_covers(study, {"face.jpg": [FOUND, SMALL]}, ATTRIBUTES, doubts)
    return study


def stored(study, name):
    with open_study(study) as opened:
        [file] = (file for file in load_files(opened) if file.name == name)
        return load_coverings(opened, ATTRIBUTES)[file.found.sha256].covers


def left_out_of_a_release(study):
    with open_study(study) as opened:
        gate = open_gate(opened, Audience.RELEASE, covered=True)
        holds = {file.name: (gate.hold(file.found.sha256), file.found.sha256) for file in load_files(opened)}
        return {name: gate.reasons(hold)[sha256] for name, (hold, sha256) in holds.items() if hold}


def marks(client, image):
    return client.post("/tiles", cells=[[image, 0]]).json()[0]["redacted"]


def draw(client, image, **body):
    body = {"image": image, "digest": marks(client, image)["digest"], "box": DRAWN, "attribute": SIGNATURE} | body
    return client.post("/draw_cover", **body)


def is_black(data, box):
    image = Image.open(io.BytesIO(data)).convert("L")
    left, top, right, bottom = np.multiply(box, image.size * 2).astype(int)
    return np.asarray(image)[top + 8 : bottom - 8, left + 8 : right - 8].max() < 20


def test_the_page_leaves_out_what_a_release_does_after_every_edit_and_without_a_fit(redacted, monkeypatch):
    def left_out():
        with monkeypatch.context() as patch:
            patch.setattr(results, "kept_cell_scores", None)
            shown = {tile["name"]: tile["redacted"]["left_out"] for tile in client.shown(left_out="yes")}
        assert shown == left_out_of_a_release(redacted)
        return shown

    signature = privlabel.taxonomy()["id"].tolist().index(SIGNATURE)
    with privlabel.browse(study=redacted) as served:
        client = Client(served.url)
        before = {"letter.jpg": "a personal document: Mail", "signed.jpg": "seen but not located: Signature"}
        assert left_out() == before
        for edit in (
            lambda: draw(client, SIGNED),
            lambda: client.post("/label", cells=[[SIGNED, signature]], present=False),
            lambda: client.post("/withhold", cells=[[SIGNED, 0]], withheld=False),
        ):
            action = edit().json()
            assert list(left_out()) == ["letter.jpg"]
            client.post("/undo", **action)
            assert left_out() == before
        client.post("/withhold", cells=[[FACE, 0]], withheld=True)
        client.post("/withhold", cells=[[PLAIN, 0]], withheld=False)
        client.post("/label", cells=[[PLAIN, signature]], present=True)
        before |= {"face.jpg": Hold.WITHHELD, "plain.jpg": before["signed.jpg"]}
        assert left_out() == before
        action = client.post("/withhold", cells=[[PLAIN, 0]], withheld=False).json()
        assert "plain.jpg" not in left_out()
        client.post("/undo", **action)
        assert left_out() == before


def test_no_tile_has_stale_covers_and_no_bad_edit_is_stored(redacted):
    with privlabel.browse(study=redacted) as served:
        client = Client(served.url)

        def tile(digest=None):
            return client.get(f"/photo/{PLAIN}", look="released", digest=digest or marks(client, PLAIN)["digest"])

        first = marks(client, PLAIN)["digest"]
        assert not is_black(tile().content, DRAWN)
        action = draw(client, PLAIN).json()
        assert is_black(tile().content, DRAWN)
        assert [tile(first).status_code, draw(client, PLAIN, digest=first).status_code] == [409, 409]
        client.post("/undo", **action)
        assert not is_black(tile().content, DRAWN)

        for box in ([0.5, 0.5, 0.4, 0.6], [0, 0, 1, 1.1], [0, 0, 0, 1], [0, 0, 1], [0, 0, "1", 1], [0, 0, True, 1]):
            assert "shares from 0 to 1" in draw(client, PLAIN, box=box).json()["error"]
        assert "Unknown attribute" in draw(client, PLAIN, attribute="a4_gender").json()["error"]
        assert client.post("/remove_cover", image=PLAIN, digest=first, box=FOUND).status_code == 404
        privlabel.review_withhold(["plain.jpg"], study=redacted)
        assert "withheld" in draw(client, PLAIN).json()["error"]
        assert stored(redacted, "plain.jpg") == ()

        plant_covers(redacted, {}, FACES)
        assert marks(client, SIGNED)["outdated"]
        client.post("/reload")
        assert marks(Client(served.url), SIGNED)["left_out"] == ""


def test_a_file_of_which_no_copy_can_be_written_is_left_out(redacted, tmp_path):
    pages = [Image.new("RGB", (64, 64), colour) for colour in ("red", "blue")]
    pages[0].save(tmp_path / "photos" / "two.tif", save_all=True, append_images=pages[1:])
    pages[1].save(tmp_path / "photos" / "unchecked.png")
    privlabel.import_images(tmp_path / "photos", study=redacted)
    with privlabel.browse(study=redacted) as served:
        client = Client(served.url)
        assert [marks(client, image)["left_out"] for image in (4, 5)] == [FRAMES, UNCHECKED]
        assert "not checked yet" in draw(client, 5, digest="").json()["error"]


def on_screen(page, x, y):
    photo = page.locator("#photo").bounding_box()
    return photo["x"] + x * photo["width"], photo["y"] + y * photo["height"]


def drag(page, box):
    page.mouse.move(*on_screen(page, *box[2:]))
    page.mouse.down()
    page.mouse.move(*on_screen(page, *box[:2]), steps=3)
    page.mouse.up()


def shown(page, name, selector="#photo"):
    """The bytes of the image on the page, once it has loaded."""
    expect(photo := page.locator(f"{selector}:not(.loading)")).to_have_attribute("alt", name)
    return page.request.get(photo.evaluate("photo => photo.src")).body()


def test_covers_are_corrected_with_the_mouse_and_keys(redacted, browser):
    with privlabel.browse(study=redacted) as served, browser.new_page() as page:
        errors, fate, said = [], page.locator("#fate"), page.locator("#viewer .said")
        page.on("pageerror", errors.append)
        page.goto(served.url)
        order = ["signed.jpg", "face.jpg", "plain.jpg", "letter.jpg"]
        expect(page.locator(".caption .soft")).to_contain_text(order)
        expect(page.locator("#tile-0 .left-out")).to_have_text("Left out: seen but not located: Signature")
        assert is_black(shown(page, "face.jpg", "#tile-1 img"), FOUND)

        page.keyboard.press("Enter")
        shown(page, "signed.jpg")
        page.keyboard.type("+++")
        page.wait_for_function("() => viewer.zoom > 3")
        drag(page, [0.5, 0.5, 0.501, 0.501])
        drag(page, DRAWN)
        expect(fate).to_have_text("Kept, with 1 cover.")
        expect(said).to_contain_text("Repeat privlabel redact, or the release")
        [cover] = stored(redacted, "signed.jpg")
        assert (cover.box, cover.attributes) == (pytest.approx(DRAWN, abs=0.002), (SIGNATURE,))
        with open_study(redacted) as opened:
            [file] = (file for file in load_files(opened) if file.name == "signed.jpg")
            assert is_black(open_gate(opened, Audience.RELEASE, covered=True).copy(file.image), DRAWN)

        page.reload()
        expect(fate).to_have_text("Kept, with 1 cover.")
        expect(page.locator(".caption .soft")).to_contain_text(order)
        assert is_black(shown(page, "signed.jpg"), DRAWN)
        page.keyboard.type("cn")
        expect(page.locator("#picked")).to_have_text("Your box: Signature")
        assert not is_black(shown(page, "signed.jpg"), DRAWN)
        for key in ("ArrowRight", "Delete"):
            page.keyboard.press(key)
        expect(said).to_contain_text("Pick a cover first")
        shown(page, "face.jpg")
        page.mouse.click(*on_screen(page, 0.22, 0.22))
        page.keyboard.press("Delete")
        expect(fate).to_have_text("Kept, with 1 cover.")
        assert [list(cover.box) for cover in stored(redacted, "face.jpg")] == [FOUND]
        page.keyboard.press("u")
        expect(said).to_have_text("Undone: Removed a cover from face.jpg.")
        assert [len(stored(redacted, name)) for name in order] == [1, 2, 0, 0]

        for key in ("ArrowRight", "ArrowRight", "r"):
            page.keyboard.press(key)
        shown(page, "letter.jpg")
        expect(page.locator("#purpose")).to_have_value(FACES[0])
        drag(page, DRAWN)
        expect(page.locator("#covers div")).to_have_count(1)
        expect(fate).to_have_text("Left out: a personal document: Mail.")
        page.keyboard.press("i")
        expect(fate).to_have_text("Let in, with 1 cover.")
        assert (left_out_of_a_release(redacted), errors) == ({}, [])


def test_one_finger_draws_and_two_zoom(redacted, browser):
    with (
        privlabel.browse(study=redacted) as served,
        browser.new_page(viewport={"width": 390, "height": 700}, has_touch=True) as page,
    ):
        screen = page.context.new_cdp_session(page)

        def touch(*steps):
            for step, fingers in enumerate((*steps, [])):
                points = [dict(zip("xy", on_screen(page, *finger), strict=True)) for finger in fingers]
                kind = "touchEnd" if not fingers else "touchMove" if step else "touchStart"
                screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

        page.goto(f"{served.url}&look=released&open=plain.jpg")
        shown(page, "plain.jpg")
        touch([(0.4, 0.4), (0.6, 0.6)], [(0.3, 0.3), (0.7, 0.7)])
        page.wait_for_function("() => viewer.zoom > 1.5")
        touch([DRAWN[:2]], [DRAWN[2:]])
        expect(page.locator("#fate")).to_have_text("Kept, with 1 cover.")
        assert [cover.box for cover in stored(redacted, "plain.jpg")] == [pytest.approx(DRAWN, abs=0.005)]
        touch([(0.5, 0.5)])
        page.get_by_role("button", name=re.compile("Remove")).tap()
        expect(page.locator("#fate")).to_have_text("Kept, with 0 covers.")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
