"""Recall on edited copies, false merges, and the speed of the search.

scripts/benchmark duplicates PHOTOS --distinct FACES OTHER_SHOTS
"""

import argparse
import os
import resource
import tempfile
import time
from itertools import combinations
from pathlib import Path

import imagehash
import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from privlabel.curation.duplicates.fingerprints import CROPS, WHOLE, Fingerprint, in_pixels
from privlabel.curation.duplicates.groups import find_duplicates
from privlabel.curation.duplicates.search import find_candidates
from privlabel.importing.image_folders import scan_folder


def uneven_crop(image, random):
    left, top, right, bottom = random.uniform(0, 0.08, 4)
    return image.crop(in_pixels((left, top, 1 - right, 1 - bottom), image))


EDITS = {
    "JPEG quality 30": lambda image, _: image,
    "half size": lambda image, _: image.resize((image.width // 2, image.height // 2)),
    "grey": lambda image, _: image.convert("L"),
    "brighter": lambda image, _: ImageEnhance.Brightness(image).enhance(1.2),
    "mirrored": lambda image, _: ImageOps.mirror(image),
    "turned": lambda image, random: image.rotate(random.choice([90, 180, 270]), expand=True),
    "3% off each side": lambda image, _: image.crop(in_pixels((0.03, 0.03, 0.97, 0.97), image)),
    "0 to 8% off each side": uneven_crop,
    "white border": lambda image, _: ImageOps.expand(image, image.width // 12, "white"),
    "black bars": lambda image, _: ImageOps.pad(image, (max(image.size) + 40,) * 2, color="black"),
}


def files_in(folder):
    listing = scan_folder(folder)
    return {path: listing.root / path for path in listing.paths}


def recall(photos, scratch):
    random = np.random.default_rng(0)
    paths = {f"{name}|": path for name, path in photos.items()}
    plain = {edit: [] for edit in EDITS}
    for name, path in photos.items():
        original = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
        for edit, apply in EDITS.items():
            copy = paths[f"{name}|{edit}"] = scratch / f"{len(paths)}.jpg"
            apply(original, random).save(copy, quality=30 if "JPEG" in edit else 85)
            plain[edit].append(imagehash.phash(original) - imagehash.phash(Image.open(copy)) <= 10)
    started = time.perf_counter()
    groups = find_duplicates(paths).groups
    first = time.perf_counter() - started
    find_duplicates(paths)
    print(f"{len(paths)} files took {first:.1f} s, and {time.perf_counter() - started - first:.1f} s from the cache")
    group_of = {name: number for number, group in enumerate(groups) for name in group}
    found = {
        edit: [group_of.get(f"{name}|{edit}", -1) == group_of.get(f"{name}|") for name in photos] for edit in EDITS
    }
    print(f"{'recall':24}{'dedup':>8}{'pHash':>8}")
    for edit in EDITS:
        print(f"{edit:24}{np.mean(found[edit]):8.2f}{np.mean(plain[edit]):8.2f}")
    print(f"{'all':24}{np.mean(list(found.values())):8.3f}{np.mean(list(plain.values())):8.3f}")
    merges = sum(a.partition("|")[0] != b.partition("|")[0] for group in groups for a, b in combinations(group, 2))
    print(f"false merges: {merges}")


def recoloured(photos, scratch):
    """With Cb and Cr exchanged, which leaves the grey image as it is: everywhere, or in a square of a fifth a side."""
    for name, box in (("everywhere", WHOLE), ("in one place", (0.4, 0.4, 0.6, 0.6))):
        kept = []
        for path in photos.values():
            image = Image.open(path).convert("RGB")
            place = tuple(map(int, in_pixels(box, image)))
            light, blue, red = image.crop(place).convert("YCbCr").split()
            if np.abs(np.subtract(blue, red, dtype=int)).mean() > 10:  # Otherwise it was grey there.
                image.paste(Image.merge("YCbCr", (light, red, blue)).convert("RGB"), place)
                image.save(copy := scratch / f"{name}-{len(kept)}.jpg", quality=85)
                kept.append(not find_duplicates({"original": path, "copy": copy}).groups)
        print(f"recoloured {name}, and kept apart: {np.mean(kept):.2f} of {len(kept)}")


def search_speed(images):
    """On hashes of smooth random pictures, whose bits are as uneven as those of photos."""
    random = np.random.default_rng(0)
    falloff = 1 / (1 + np.add.outer(np.arange(8), np.arange(8))) ** 1.5
    signs = (-1.0) ** np.arange(8)

    def hashes(spectra):
        flat = spectra.reshape(images, 64)
        return np.packbits(flat > np.median(flat, axis=1, keepdims=True), axis=1).view(">u8")[:, 0].astype(np.uint64)

    spectra = random.laplace(size=(images, 8, 8)) * falloff
    spectra[:, 0, 0] = 100
    flips = [np.outer(rows, columns) for rows in (signs**2, signs) for columns in (signs**2, signs)]
    turned = np.column_stack([hashes(s * flip) for s in (spectra, spectra.transpose(0, 2, 1)) for flip in flips])
    cropped = np.column_stack([hashes(spectra + 0.4 * falloff * random.normal(size=spectra.shape)) for _ in CROPS])
    prints = [
        Fingerprint((1, 1), True, 0, [WHOLE], [t.tolist()], [c.tolist()], 0)
        for t, c in zip(turned, cropped, strict=True)
    ]
    started = time.perf_counter()
    candidates = find_candidates(prints)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if os.uname().sysname == "Darwin" else 1e6)
    print(
        f"searching {images:,} images: {time.perf_counter() - started:.0f} s, {peak:.2f} GB, "
        f"{len(candidates):,} candidates"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", help="a folder of different photos")
    parser.add_argument("--distinct", nargs="*", default=[], help="folders whose groups to print")
    parser.add_argument("--search", type=int, default=100_000, help="images in the timed search")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["PRIVLABEL_CACHE"] = scratch
        recall(files_in(arguments.photos), Path(scratch))
        recoloured(files_in(arguments.photos), Path(scratch))
        for folder in arguments.distinct:
            print(f"groups in {folder}: {find_duplicates(files_in(folder)).groups}")
    if arguments.search:
        search_speed(arguments.search)


if __name__ == "__main__":
    main()
