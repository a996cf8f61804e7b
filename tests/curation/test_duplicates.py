import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageFont, ImageOps

import privlabel
from privlabel.curation.duplicates import groups
from privlabel.curation.duplicates.search import MAX_DISTANCE, close_pairs
from tests.helpers import SAMPLE

EDITS = {
    "small": lambda image: image.resize((image.width // 2, image.height // 2)),
    "grey": lambda image: image.convert("L"),
    "brighter": lambda image: ImageEnhance.Brightness(image).enhance(1.2),
    "mirrored": ImageOps.mirror,
    "turned": lambda image: image.transpose(Image.Transpose.ROTATE_90),
    "cropped": lambda image: image.crop((20, 5, image.width - 10, image.height - 25)),
    "bordered": lambda image: ImageOps.expand(image, 40, "white"),
}


def grouped(table):
    return sorted(sorted(images) for _, images in table.groupby("group")["image"])


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SAMPLE, tmp_path / "images")


def test_edited_copies_join_their_original_which_is_kept(folder, tmp_path, said):
    for name in ("cat", "astronaut"):
        for edit, apply in EDITS.items():
            apply(Image.open(folder / f"{name}.jpg")).save(folder / f"{name}-{edit}.jpg", quality=40)
    (folder / "broken.jpg").write_bytes((folder / "cat.jpg").read_bytes()[:3000])
    before = sorted(folder.iterdir())
    table = privlabel.dedup(folder, sheet=tmp_path / "sheet.html")
    assert grouped(table) == [sorted(path.name for path in folder.glob(f"{name}*")) for name in ("astronaut", "cat")]
    assert table.query("keep == 1")["image"].tolist() == ["astronaut.jpg", "cat.jpg"]
    assert "broken.jpg: damaged" in said.text
    assert (tmp_path / "sheet.html").read_text().count("data:image/jpeg") == 16
    assert sorted(folder.iterdir()) == before


def form(name):
    page = Image.new("RGB", (700, 900), "white")
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(16)
    draw.rectangle((40, 40, 660, 130), "navy")
    for row, value in enumerate(["Example Street", name, "Exampleton", "None"]):
        draw.rectangle((250, 200 + 150 * row, 640, 250 + 150 * row), outline="black")
        draw.text((60, 215 + 150 * row), f"Field {row}", "black", font)
        draw.text((260, 215 + 150 * row), value, "black", font)
    return page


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


def test_groups_do_not_chain(tmp_path):
    wide = Image.open(SAMPLE / "coffee.jpg")
    for step in range(9):
        wide.crop((16 * step, 0, 16 * step + 300, 400)).save(tmp_path / f"{step}.png")
    steps = [[int(name[0]) for name in group] for group in grouped(privlabel.dedup(tmp_path))]
    assert steps
    assert max(np.ptp(group) for group in steps) <= 4


def test_one_folder_against_another_and_the_cache(folder, tmp_path, monkeypatch):
    shutil.copy(folder / "rocket.jpg", folder / "rocket-again.jpg")
    assert grouped(privlabel.dedup(folder)) == [["rocket-again.jpg", "rocket.jpg"]]
    (tmp_path / "other").mkdir()
    ImageOps.mirror(Image.open(folder / "cat.jpg")).save(tmp_path / "other" / "new.jpg")
    hashed = []
    monkeypatch.setattr(
        groups, "fingerprint", lambda data, original=groups.fingerprint: hashed.append(1) or original(data)
    )
    assert grouped(privlabel.dedup(folder, against=tmp_path / "other")) == [["cat.jpg", "new.jpg"]]
    assert len(hashed) == 1


def test_the_search_misses_no_pair_within_seven_bits():
    random = np.random.default_rng(0)
    entries = random.integers(2**64, size=800, dtype=np.uint64)
    flips = np.array([sum(1 << int(bit) for bit in random.permutation(64)[: n % 16]) for n in range(800)], np.uint64)
    distances = np.bitwise_count((entries ^ flips)[:, None] ^ entries)
    found = np.zeros(distances.shape, bool)
    for queries, matches in close_pairs(entries ^ flips, entries):
        found[queries, matches] = True
    assert found[distances <= 7].all()
    assert not found[distances > MAX_DISTANCE].any()


def test_a_chain_of_copies_is_one_leak(tmp_path, study):
    image = Image.open(SAMPLE / "officer.jpg")
    for name in ("train/a.jpg", "train/b.jpg", "test/c.jpg"):
        (tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(tmp_path / "photos" / name, quality=92)
        image = image.crop(tuple(np.multiply(image.size * 2, (0.08, 0.08, 0.92, 0.92))))
    shutil.copy(SAMPLE / "cat.jpg", tmp_path / "photos" / "test")
    assert grouped(privlabel.dedup(tmp_path / "photos")) == [["train/a.jpg", "train/b.jpg"]]
    across = privlabel.dedup(tmp_path / "photos" / "train", against=tmp_path / "photos" / "test")
    assert across[["image", "keep"]].to_numpy().tolist() == [["a.jpg", 1], ["b.jpg", 0], ["c.jpg", 1]]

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
    assert (len(table), table.query("keep == 0")["image"].tolist()) == (2, ["grey.png"])
    (tmp_path / "grey.png").unlink()
    assert groups.find_duplicates({path.stem: path for path in tmp_path.glob("*.png")}).families != []
