import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps

import privlabel
from privlabel.pictures import copies
from tests.helpers import SAMPLE, picture
from tests.pictures.drawing import PEOPLE, SAME_PICTURE, SHARED_CONTENT, boxed, form, inbox, scanned, written_on


def grouped(table):
    return sorted(sorted(images) for _, images in table.groupby("group")["image"])


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SAMPLE, tmp_path / "images")


@pytest.mark.slow
def test_edited_copies_join_their_original_and_only_the_same_picture_is_spare(folder, tmp_path, said):
    for name in ("cat", "astronaut"):
        for edit, apply in (SAME_PICTURE | SHARED_CONTENT).items():
            apply(Image.open(folder / f"{name}.jpg")).save(folder / f"{name}-{edit}.jpg", quality=40)
    (folder / "broken.jpg").write_bytes((folder / "cat.jpg").read_bytes()[:3000])
    before = sorted(folder.iterdir())
    table = privlabel.dedup(folder, sheet=tmp_path / "sheet.html")
    assert grouped(table) == [sorted(path.name for path in folder.glob(f"{name}*")) for name in ("astronaut", "cat")]
    assert set(table.query("keep == 0")["image"]) == {
        f"{name}-{edit}.jpg" for name in ("cat", "astronaut") for edit in SAME_PICTURE
    }
    assert "broken.jpg: damaged" in said.text
    assert (tmp_path / "sheet.html").read_text().count("data:image/jpeg") == 24
    assert sorted(folder.iterdir()) == before


@pytest.mark.slow
def test_forms_and_blank_pages_stay_apart(tmp_path):
    for name in ("", "John Smith", "Joan Smith", "Mary Jones"):
        form(name).save(tmp_path / f"form {name}.png")
    form("John Smith").resize((560, 720)).save(tmp_path / "scan.jpg", quality=60)
    for seed in range(3):
        Image.new("RGB", (300, 400), (255 - seed,) * 3).save(tmp_path / f"blank{seed}.png")
        noise = np.random.default_rng(seed).normal(240, 3, (400, 300)).astype(np.uint8)
        Image.fromarray(noise).save(tmp_path / f"paper{seed}.png")
    assert grouped(privlabel.dedup(tmp_path)) == [["form John Smith.png", "scan.jpg"]]


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [lambda name, _: inbox(name, (1280, 720)), lambda name, seed: scanned(form(name), seed)],
    ids=["screenshots", "scans"],
)
def test_among_pages_of_one_form_only_a_pages_own_copies_join_it(page, tmp_path):
    for seed, name in enumerate(["", *PEOPLE[:5]]):
        page(name, seed).save(tmp_path / f"{seed}.png", compress_level=1)
    Image.open(tmp_path / "1.png").save(tmp_path / "again.jpg", quality=80)
    boxed(Image.open(tmp_path / "3.png")).save(tmp_path / "boxed.jpg", quality=90)
    Image.open(tmp_path / "4.png").rotate(3, Image.Resampling.BICUBIC).save(tmp_path / "tilted.jpg", quality=90)
    table = privlabel.dedup(tmp_path)
    assert grouped(table) == [["1.png", "again.jpg"], ["3.png", "boxed.jpg"], ["4.png", "tilted.jpg"]]
    assert len(table.query("keep == 0")) == 1


@pytest.mark.slow
def test_the_comparisons_grow_as_the_pages_of_one_form_do(tmp_path, monkeypatch):
    compared = []
    monkeypatch.setattr(copies, "relate", lambda *pair, relate=copies.relate: compared.append(1) or relate(*pair))
    for number in range(50):
        inbox(f"customer {number * 7919}", (640, 360)).save(tmp_path / f"{number}.png")
    Image.open(tmp_path / "41.png").save(tmp_path / "again.jpg", quality=80)
    assert grouped(privlabel.dedup(tmp_path)) == [["41.png", "again.jpg"]]
    assert len(compared) < 8 * 50


@pytest.mark.slow
def test_one_small_line_keeps_large_screenshots_apart(tmp_path):
    for name in PEOPLE[:2]:
        inbox(name, (3840, 2160)).save(tmp_path / f"{name}.png", compress_level=1)
    assert privlabel.dedup(tmp_path).empty


def card(name):
    """Its ground is a pattern, and its ink blue."""
    down, across = np.mgrid[:300, :480]
    ground = Image.fromarray((215 + 16 * np.sin(across / 7 + 3 * np.sin(down / 23))).astype(np.uint8)).convert("RGB")
    ground.paste(Image.open(SAMPLE / "rocket.jpg").resize((200, 280)), (10, 10))
    return written_on(written_on(ground, "MEMBER OF THE CLUB", (230, 30), 20), name, (230, 140), 26, "navy")


@pytest.mark.slow
def test_cards_of_one_pattern_stay_apart(tmp_path):
    for name in PEOPLE[1:]:
        card(name).save(tmp_path / f"{name}.png")
    assert privlabel.dedup(tmp_path).empty


@pytest.mark.slow
def test_a_part_or_a_thumbnail_without_the_entry_joins_no_pages(tmp_path):
    for name in PEOPLE[1:5]:
        inbox(name).save(tmp_path / f"{name}.png", compress_level=1)
    page = inbox(PEOPLE[1])
    page.crop((0, 135, 900, 720)).save(tmp_path / "below the sender.png")
    page.resize((160, 90)).save(tmp_path / "thumbnail.png")
    written_on(page, "checked by Sam", (700, 400)).save(tmp_path / "noted.png")
    ImageOps.expand(page, 50, "grey").save(tmp_path / "padded.png")
    groups = grouped(privlabel.dedup(tmp_path))
    assert [[name for name in group if name[0].isupper()] for group in groups] == [["Joan Smith.png"]]
    assert {"noted.png", "padded.png"} <= set(groups[0])


def test_a_line_of_text_or_a_later_page_is_never_spare(tmp_path):
    photo = Image.open(SAMPLE / "rocket.jpg")
    for name in PEOPLE[:2]:
        written_on(photo, name, (40, 200), 11).save(tmp_path / f"{name}.jpg", quality=90)
        photo.reduce(2).save(tmp_path / f"{name}.tif", save_all=True, append_images=[form(name)])
    assert privlabel.dedup(tmp_path)["keep"].tolist() == [1] * 4


def test_a_border_is_no_shared_content(tmp_path):
    for seed in range(2):  # A bird in a plain sky, with the black corners of one tilt.
        sky = Image.new("RGB", (480, 360), (120 + 20 * seed, 160, 220))
        sky.paste(picture(seed, (24, 18)), (120 + 200 * seed, 150))
        sky.rotate(8, Image.Resampling.BICUBIC).save(tmp_path / f"{seed}.jpg")
    assert privlabel.dedup(tmp_path).empty


@pytest.mark.parametrize("size", [(1, 1), (2, 700), (9, 9), (32, 32), (50, 3000), (36_000, 3)])
def test_any_shape_can_be_searched(tmp_path, size):
    noise = np.random.default_rng(0).integers(256, size=(-(-size[1] // 3), -(-size[0] // 3), 3), dtype=np.uint8)
    image = Image.fromarray(noise).resize(size, Image.Resampling.BICUBIC)
    for name in ("a.png", "a.bmp", "a.jpg"):
        image.save(tmp_path / name)
    Image.fromarray(np.roll(image, 1, axis=(0, 1))).save(tmp_path / "shifted.jpg")
    assert {"a.png", "a.bmp"} & set(privlabel.dedup(tmp_path).query("keep == 0")["image"])


@pytest.mark.slow
def test_spare_copies_do_not_chain(tmp_path):
    image = Image.open(SAMPLE / "coffee.jpg").reduce(2)
    for step in range(9):  # Each has a mark that is a little plainer than the last.
        Image.blend(image, boxed(image), step / 40).save(tmp_path / f"{step}.png")
    table = privlabel.dedup(tmp_path)
    assert 1 < table["keep"].sum() < len(table) == 9


def test_one_folder_against_another_and_the_cache(folder, tmp_path, monkeypatch):
    shutil.copy(folder / "rocket.jpg", folder / "rocket-again.jpg")
    assert grouped(privlabel.dedup(folder)) == [["rocket-again.jpg", "rocket.jpg"]]
    (tmp_path / "other").mkdir()
    ImageOps.mirror(Image.open(folder / "cat.jpg")).save(tmp_path / "other" / "new.jpg")
    hashed = []
    monkeypatch.setattr(
        copies, "_landmarks_of", lambda data, original=copies._landmarks_of: hashed.append(1) or original(data)
    )
    assert grouped(privlabel.dedup(folder, against=tmp_path / "other")) == [["cat.jpg", "new.jpg"]]
    assert len(hashed) == 1


def test_a_chain_of_copies_is_one_leak(tmp_path, study):
    image = Image.open(SAMPLE / "officer.jpg")
    for name in ("train/a.jpg", "train/b.jpg", "test/c.jpg"):
        (tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(tmp_path / "photos" / name, quality=92)
        image = image.crop(tuple(np.multiply(image.size * 2, (0.08, 0.08, 0.92, 0.92))))
    shutil.copy(SAMPLE / "cat.jpg", tmp_path / "photos" / "test")
    assert grouped(privlabel.dedup(tmp_path / "photos")) == [["test/c.jpg", "train/a.jpg", "train/b.jpg"]]
    across = privlabel.dedup(tmp_path / "photos" / "train", against=tmp_path / "photos" / "test")
    assert across[["image", "keep"]].to_numpy().tolist() == [["a.jpg", 1], ["b.jpg", 1], ["c.jpg", 1]]

    privlabel.import_images(tmp_path / "photos", study=study)
    labels = pd.DataFrame({"image": ["a", "b", "c", "cat"], "a4_gender": 1, "split": ["train"] * 2 + ["test"] * 2})
    privlabel.import_labels(labels, study=study)
    assert privlabel.splits_check(study=study)["image"].tolist() == ["a", "b", "c"]
    assert sorted(privlabel.splits_make(study=study, shares="x=1,y=1", replace=True)["images"]) == [1, 3]


@pytest.mark.parametrize("box", [(0, 0, 512, 512), (120, 330, 170, 380)], ids=["everywhere", "in one place"])
def test_a_picture_in_other_colours_is_kept_and_a_grey_one_is_not(tmp_path, box):
    original = Image.open(SAMPLE / "astronaut.jpg")
    light, blue, red = original.crop(box).convert("YCbCr").split()
    recoloured = original.copy()
    recoloured.paste(Image.merge("YCbCr", (light, red, blue)).convert("RGB"), box)
    grey = Image.fromarray(np.asarray(original).mean(axis=2).astype(np.uint8))
    for name, image in {"original": original, "recoloured": recoloured, "grey": grey}.items():
        image.save(tmp_path / f"{name}.png")
    table = privlabel.dedup(tmp_path)
    assert (len(table), table.query("keep == 0")["image"].tolist()) == (3, ["grey.png"])
