"""The time of --help, and the peak memory of an audit as its folder grows."""

import argparse
import statistics
import tempfile
from pathlib import Path

from measuring import measure
from PIL import Image

SAMPLE = Path(__file__).parents[2] / "datasets" / "sample"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[2, 12], help="numbers of 12-megapixel images")
    arguments = parser.parse_args()
    print(f"--help: {statistics.median(measure('--help')[0] for _ in range(7)):.2f} s")
    photos = sorted(SAMPLE.glob("*.jpg"))
    peaks = []
    for size in arguments.sizes:
        with tempfile.TemporaryDirectory() as scratch:
            for n in range(size):
                Image.open(photos[n % len(photos)]).resize((4000, 3000 + n)).save(Path(scratch, f"{n}.jpg"))
            peaks.append(measure("audit", scratch, "--study", Path(scratch, "study"))[1])
        print(f"{size} images: {peaks[-1]:.2f} GB, {peaks[-1] / peaks[0]:.2f} times the first")


if __name__ == "__main__":
    main()
