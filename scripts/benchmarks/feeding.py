"""A whole `audit`, against a plain DataLoader that only decodes and resizes the same files.

    scripts/benchmark feeding                   two encoders that cost almost nothing
    scripts/benchmark feeding encoders          the default encoders at full size, for a GPU
    scripts/benchmark feeding qwen --images 400 --sizes mixed        also gemma, llama and detector

All weights are random, so it needs no network. Each time is per extra image: that of a large folder less a small one's.
"""

import argparse
import logging
import os
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import random_models
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset

import privlabel
from privlabel.core.messages import log
from privlabel.core.system.files import cache_folder
from privlabel.core.system.parallel import WORKERS
from privlabel.evaluation.raters import voters

IMAGES = {"640x480": 4000, "4000x3000": 600}
SMALL_SHARE = 1 / 3
"""The small folder too must fill the report, whose photos take seconds."""


def write_photo(folder, size, number):
    """Blots of all sizes and a camera's grain, which make a file as large as a photo's. None is a copy of another."""
    random = np.random.default_rng(number)
    if size == "mixed":  # Photos from the web have hundreds of shapes, and some kernels are built anew for each.
        size = (1024, int(random.choice([683, 768, random.integers(500, 1024)])))[:: random.choice([1, 1, -1])]
    else:
        size = tuple(map(int, size.split("x")))
    blots = Image.new("RGB", (1, 1), "grey")
    for side, share in ((4, 0.8), (16, 0.4), (64, 0.2), (256, 0.1)):
        finer = Image.fromarray(random.integers(0, 240, (side, side, 3), np.uint8))
        blots = Image.blend(blots.resize(finer.size, Image.Resampling.BICUBIC), finer, share)
    grain = random.integers(0, 16, (size[1], size[0], 1), np.uint8)
    pixels = np.asarray(blots.resize(size, Image.Resampling.BILINEAR)) + grain
    Image.fromarray(pixels).save(folder / f"{number:06}.jpg", quality=90)


class Photos(Dataset):
    def __init__(self, folder, drafts):
        self.paths, self.drafts = sorted(folder.iterdir()), drafts

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, number):
        with Image.open(self.paths[number]) as photo:
            if self.drafts:
                photo.draft("RGB", (224, 224))
            return torch.from_numpy(np.array(photo.convert("RGB").resize((224, 224), Image.Resampling.BILINEAR)))


def plain_loader(folder, drafts=False):
    """One that `drafts` decodes a JPEG at a fraction of its size, as privlabel does."""
    for _ in DataLoader(Photos(folder, drafts), batch_size=16, num_workers=WORKERS):
        pass


def save_models(names, folder):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    built = {}
    for name in names:
        if name in random_models.FAMILIES:
            built[name] = partial(random_models.build, name, full=True, device=device, dtype=torch.bfloat16)
        elif name == "detector":
            built[name] = random_models.detector
        else:
            full = name == "encoders"
            built |= {kind: partial(random_models.encoder, kind, full=full) for kind in ("siglip", "dinov2")}
    for name, build in built.items():
        for part in build():
            part.save_pretrained(folder / name)
    return [str(folder / name) for name in built]


def audit(models, folder, limit=None):
    privlabel.audit(folder, study=folder.with_name("study"), models=models, limit=limit)
    for landmarks in cache_folder().glob("pictures-*"):  # They would favour the later run.
        landmarks.unlink()
    shutil.rmtree(folder.with_name("study"))


def clocks():
    """Seconds on the wall, and of the CPU."""
    return np.array([time.perf_counter(), sum(os.times()[:4])])


def compare(models, size, images, scratch):
    large, small = scratch / size / "large", scratch / size / "small"
    large.mkdir(parents=True)
    small.mkdir()
    with ProcessPoolExecutor() as pool:
        list(pool.map(partial(write_photo, large, size), range(images), chunksize=8))
    for path in sorted(large.iterdir())[: int(SMALL_SHARE * images)]:
        os.link(path, small / path.name)
    audit(models, small, limit=20)  # The first includes imports, and captions that the machine then keeps.
    extra = {}
    loaders = {"plain loader": plain_loader, "drafting loader": partial(plain_loader, drafts=True)}
    for name, method in {**loaders, "audit": partial(audit, models)}.items():
        start, _, middle, _, end = clocks(), method(small), clocks(), method(large), clocks()
        extra[name] = wall, cpu = (end - 2 * middle + start) / (images - int(SMALL_SHARE * images))
        print(
            f"{size:10}{name:16}{1000 * wall:8.2f} ms {1 / wall:8.1f} a second {1000 * cpu:8.2f} ms of CPU; "
            f"all {images:,} in {(end - middle)[0]:.1f} s"
        )
    for name in loaders:
        wall, cpu = extra["audit"] / extra[name]
        print(f"{size:10}the audit takes {wall:.2f} times as long as the {name}, and {cpu:.2f} times its CPU")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", default=["tiny"])
    parser.add_argument("--sizes", nargs="+", default=list(IMAGES))
    parser.add_argument("--images", type=int, help="in the large folder")
    arguments = parser.parse_args()
    log.setLevel(logging.WARNING)
    voters.MIN_MASS = 0  # Random weights say neither yes nor no, for which a run is stopped.
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["PRIVLABEL_CACHE"] = str(Path(scratch) / "cache")
        models = save_models(arguments.models, Path(scratch))
        for size in arguments.sizes:
            compare(models, size, arguments.images or IMAGES.get(size, 500), Path(scratch))


if __name__ == "__main__":
    main()
