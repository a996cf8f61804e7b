"""Which edited copies are found and which are spare, false pairs, pages of one form, and how the time grows.

scripts/benchmark duplicates PHOTOS --augmented FOLDER --distinct FACES OTHER_SHOTS
"""

import argparse
import os
import resource
import tempfile
import time
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import imagehash
import numpy as np
from PIL import Image, ImageOps

from privlabel.core.ratings.arrays import ImageFile
from privlabel.importing.image_folders import scan_folder
from privlabel.pictures.cache import open_cache
from privlabel.pictures.candidate_pairs import find_candidates
from privlabel.pictures.copies import read_landmarks
from privlabel.pictures.copy_groups import find_duplicates
from privlabel.pictures.file_bytes import read_bytes
from tests.pictures.drawing import SAME_PICTURE, SHARED_CONTENT, form, inbox, scanned

EDITS = SAME_PICTURE | SHARED_CONTENT


def files_in(folder):
    listing = scan_folder(folder)
    return {path: listing.root / path for path in listing.paths}


def timed(paths):
    started = time.perf_counter()
    return find_duplicates(paths), time.perf_counter() - started


def score(found, origin):
    """The copies that are with their original, and the pairs of different origins."""
    joined = {name for group in found.groups for name in group if origin(name) in group and origin(name) != name}
    return joined, sum(origin(a) != origin(b) for group in found.groups for a, b in combinations(group, 2))


def recall(photos, scratch):
    paths, plain = dict(photos), {edit: [] for edit in EDITS}
    for name, path in photos.items():
        original = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
        for edit, apply in EDITS.items():
            copy = paths[f"{name}|{edit}"] = scratch / f"{len(paths)}.jpg"
            apply(original).save(copy, quality=30 if edit == "saved again" else 85)
            plain[edit].append(imagehash.phash(original) - imagehash.phash(Image.open(copy)) <= 10)
    found, seconds = timed(paths)
    print(f"{len(paths)} files took {seconds:.1f} s, and {timed(paths)[1]:.1f} s from the cache")
    joined, false_pairs = score(found, lambda name: name.partition("|")[0])
    print(f"{'':24}{'found':>8}{'spare':>8}{'pHash':>8}")
    for edit in EDITS:
        shares = [np.mean([f"{name}|{edit}" in among for name in photos]) for among in (joined, found.spares)]
        print(f"{edit:24}{shares[0]:8.2f}{shares[1]:8.2f}{np.mean(plain[edit]):8.2f}")
    print(f"false pairs: {false_pairs}")
    return [(path, paths[f"{name}|cropped to a third"]) for name, path in photos.items()]


def augmented(folder):
    """Its copies are named NAME_aug1.jpg and so on."""
    files = {Path(name).stem: path for name, path in files_in(folder).items()}
    joined, false_pairs = score(find_duplicates(files), lambda name: name.partition("_aug")[0])
    print(f"{folder}: {len(joined)} of {sum('_aug' in name for name in files)} copies, {false_pairs} false pairs")


def pages(number, scratch):
    """They differ in one line, and every tenth has a copy."""
    kinds = {"screenshots": lambda line, _: inbox(line), "scans": lambda line, seed: scanned(form(line), seed)}
    for kind, draw in kinds.items():
        random, paths = np.random.default_rng(number), {}
        for page in range(number):
            name = " ".join("".join(random.choice(list("aeioulmnrstkb"), random.integers(3, 9))).title() for _ in "ab")
            image = draw(name, page)
            for key, suffix in [(f"{page}", "png"), (f"{page}|copy", "jpg")][: 2 - bool(page % 10)]:
                paths[key] = scratch / f"{kind}-{number}-{len(paths)}.{suffix}"
                image.save(paths[key])
        found, seconds = timed(paths)
        joined, false_pairs = score(found, lambda name: name.partition("|")[0])
        copies = f"{len(joined)} of {len(paths) - number} copies"
        print(f"{number} {kind}: {copies}, {false_pairs} false pairs, {seconds:.0f} s")


def search_speed(pairs, sizes):
    """Real photos and their crops, among simulated ones: the photos' codes with a quarter of the bits flipped."""
    random = np.random.default_rng(0)
    files = [ImageFile(path, read_bytes(path)[1]) for pair in pairs for path in pair]
    with open_cache() as cache:
        landmarks, _ = read_landmarks(files, cache)
    real = [landmarks[file.sha256] for file in files]

    def flipped(codes):
        return codes ^ np.bitwise_and(*random.integers(2**64, size=(2, len(codes)), dtype=np.uint64))

    def simulated(one):
        keypoints = one.keypoints.copy()
        for name in ("even", "odd"):
            keypoints[name] = flipped(keypoints[name])
        return replace(one, keypoints=keypoints, hashes=flipped(one.hashes))

    for size in sizes:
        pictures = real + [simulated(real[number % len(real)]) for number in range(size - len(real))]
        started = time.perf_counter()
        candidates = find_candidates(pictures)
        seconds, originals = time.perf_counter() - started, np.arange(0, len(real), 2)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if os.uname().sysname == "Darwin" else 1e6)
        proposed = (candidates[originals, originals + 1] > 0).mean()
        print(f"searching {size:,} images: {seconds:.0f} s, {peak:.1f} GB, {proposed:.2f} of the crops proposed")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", help="a folder of different photos")
    parser.add_argument("--augmented", help="a folder of photos with copies that were made for training")
    parser.add_argument("--distinct", nargs="*", default=[], help="folders whose groups to print")
    parser.add_argument("--pages", type=int, nargs="*", default=[50, 400], help="pages of one form")
    parser.add_argument("--search", type=int, nargs="*", default=[10_000, 80_000], help="images in the timed search")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["PRIVLABEL_CACHE"] = scratch
        crops = recall(files_in(arguments.photos), Path(scratch))
        if arguments.augmented:
            augmented(arguments.augmented)
        for folder in arguments.distinct:
            found, seconds = timed(files_in(folder))
            print(f"{len(found.images)} images in {folder} took {seconds:.0f} s: {found.groups}")
        for number in arguments.pages:
            pages(number, Path(scratch))
        search_speed(crops, arguments.search)


if __name__ == "__main__":
    main()
