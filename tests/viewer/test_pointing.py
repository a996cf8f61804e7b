import io

import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

import privlabel
from privlabel.core.boxes import SIDES
from privlabel.evaluation.results import Results
from tests.planted_regions import (
    FACE,
    LOWER_LEFT,
    NUDITY,
    UPPER_RIGHT,
    add_detector,
    faces,
    outline_in,
    planted_study,
    stripes_in,
)

pytestmark = pytest.mark.slow


def shares(page, selector):
    """Of the photo, as the page has both."""
    photo, box = (page.locator(one).bounding_box() for one in ("#photo", selector))
    left, top = (box["x"] - photo["x"]) / photo["width"], (box["y"] - photo["y"]) / photo["height"]
    return left, top, left + box["width"] / photo["width"], top + box["height"] / photo["height"]


def seen(locator):
    return Image.open(io.BytesIO(locator.screenshot())).convert("RGB")


def test_the_open_photo_points_at_the_chosen_attribute(study, tmp_path, browser, monkeypatch):
    add_detector(planted_study(study, tmp_path / "photos"), faces())
    privlabel.import_labels(pd.DataFrame({"image": ["1.png"], NUDITY: 1}), study=study)
    found = Results.regions

    def with_own_box(results, *arguments, **options):
        own = {"image": 0, "attribute": results.taxonomy.ids.index(FACE), "source": "annotation"}
        own |= dict(zip(SIDES, UPPER_RIGHT, strict=True))
        return pd.concat([found(results, *arguments, **options), pd.DataFrame([own])], ignore_index=True)

    monkeypatch.setattr(Results, "regions", with_own_box)
    with privlabel.browse(study=study) as served, browser.new_page() as page:
        page.goto(f"{served.url}&attribute={FACE}&sort=name&open=0.png")
        enlarged = page.locator("#enlarged canvas")
        expect(page.locator("#enlarged span")).to_have_text(["Found", "Your box"])
        expect(page.locator(".why")).to_contain_text('The detector finds "human face" at the lower left')
        assert stripes_in(seen(enlarged)) == 15
        page.keyboard.type("+++")
        page.wait_for_function("() => viewer.zoom > 3")
        assert shares(page, "#boxes .found.chosen") == pytest.approx(LOWER_LEFT, abs=0.005)
        assert shares(page, "#boxes .own") == pytest.approx(UPPER_RIGHT, abs=0.005)
        page.keyboard.press("1")
        expect(page.locator("#boxes .chosen")).to_have_class("own chosen")
        page.locator("#attributes li[aria-selected=false]").first.click()
        expect(page.locator("#boxes div")).to_have_count(0)
        expect(enlarged).to_be_hidden()

        page.keyboard.press("ArrowRight")
        expect(page.locator("#boxes div")).to_have_count(1)
        expect(enlarged).to_be_hidden()
        page.keyboard.press("r")
        assert stripes_in(seen(enlarged)) == 15
        page.keyboard.press("w")
        expect(enlarged).to_be_hidden()

        tile = page.request.get(page.locator("#tile-2 img").evaluate("photo => photo.src")).body()
        assert outline_in(Image.open(io.BytesIO(tile))) == pytest.approx(LOWER_LEFT, abs=0.03)
