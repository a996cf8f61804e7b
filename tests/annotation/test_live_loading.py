"""A photo that has not loaded, in a real Label Studio's page."""

import base64
import re

import pytest
from playwright.sync_api import expect

import privlabel
from tests.annotation.label_studio import Annotator, address

pytestmark = pytest.mark.slow


def test_only_unsure_takes_a_click_until_the_photo_shows(live, guest, browser):
    person, held, photos = Annotator(browser, live.invite, "clicker@example.org"), [], []
    page = person.page

    def with_slow_photo(route):
        task = route.fetch().json()
        photos.append(base64.b64decode(task["data"]["image"].partition(",")[2]))
        route.fulfill(json=task | {"data": task["data"] | {"image": "/slow.png"}})

    def click(answer):
        box = page.locator(".task label", has_text=answer).first.bounding_box()
        page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)

    page.route(re.compile(r"/slow\.png"), lambda route: held.append(route))
    page.route(re.compile("id=next_task"), with_slow_photo, times=1)
    person.open(address(privlabel.review_push(study=guest, embed_images=True, annotators=1, budget=1)))
    chosen = page.locator(".task label:has(input:checked)")
    for answer in ("Unsure", "Present", "Absent"):
        click(answer)
    expect(chosen).to_contain_text("Unsure")
    for route in held:
        route.fulfill(body=photos[0], content_type="image/jpeg")
    person.press([])
    click("Present")
    expect(chosen).to_contain_text("Present")
    page.close()
