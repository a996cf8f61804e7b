"""The time to a default audit's first report, against the time until its VLMs have seen every image."""

import argparse
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measuring import measure
from PIL import Image, ImageChops

from privlabel.models.panels import PANELS

SIZE = (4000, 3000)
FEW, MORE = 1, 4


def write_photos(sources, folder, count):
    """Enlarged, with enough grain to be as heavy to decode as a camera's files."""
    grain = Image.effect_noise(SIZE, 6).convert("RGB")

    def write(number):
        photo = Image.open(sources[number % len(sources)]).convert("RGB").resize(SIZE, Image.Resampling.BILINEAR)
        ImageChops.add(photo, grain, offset=-128).save(folder / f"{number}.jpg", quality=90, comment=str(number))

    folder.mkdir()
    with ThreadPoolExecutor() as pool:
        list(pool.map(write, range(count)))


def seconds_to_report(folder, study):
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", "privlabel", "audit", folder, "--study", study]) as audit:
        while not (study / "report.html").exists():
            if audit.poll() is not None:
                sys.exit("The audit ended without a report.")
            time.sleep(0.2)
        seconds = time.perf_counter() - started
        audit.terminate()
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of JPEG files to enlarge")
    parser.add_argument("--images", type=int, default=1000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "photos")
        write_photos(sorted(arguments.photos.rglob("*.jpg")), folder, arguments.images)
        megabytes = sum(path.stat().st_size for path in folder.iterdir()) / arguments.images / 1e6
        first = seconds_to_report(folder, Path(scratch, "study"))
        print(f"First report on {arguments.images:,} photos of {megabytes:.1f} MB: {first:.0f} s", flush=True)
        models = [word for model in PANELS["small"] for word in ("--model", model)]
        few, more = (
            measure("audit", folder, "--study", Path(scratch, str(limit)), "--limit", limit, *models)[0]
            for limit in (FEW, MORE)
        )
    pace = (more - few) / (MORE - FEW)
    print(
        f"The VLMs alone take {pace:.1f} s per image, so {pace * arguments.images / first:.0f} times as long for all."
    )


if __name__ == "__main__":
    main()
