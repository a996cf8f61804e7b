"""Time and memory of the analysis commands, on simulated labels and votes for 67 attributes and three models."""

import argparse
import multiprocessing
import tempfile
from pathlib import Path

from measuring import measure


def write_inputs(folder, images, pixels):
    import numpy as np
    from PIL import Image
    from simulation import simulate_labels, simulate_votes

    random = np.random.default_rng(0)
    truth = simulate_labels(images, random)
    truth.where(random.random(truth.shape) > 0.1, 0).to_csv(folder / "labels.csv")
    simulate_votes(truth, random).to_csv(folder / "votes.csv", index=False)
    (folder / "images").mkdir()
    photo = Image.open(Path(__file__).parents[2] / "datasets" / "sample" / "astronaut.jpg").resize((320, 320))
    for number, name in enumerate(truth.index[: images * pixels]):
        photo.rotate(number % 360).save(folder / "images" / f"{name}.jpg")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, nargs="+", default=[8000])
    parser.add_argument("--no-pixels", action="store_true", help="import no image files")
    arguments = parser.parse_args()
    for images in arguments.images:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            # A command's peak memory starts from its parent's, so this process stays small.
            writer = multiprocessing.Process(target=write_inputs, args=(folder, images, not arguments.no_pixels))
            writer.start()
            writer.join()
            commands = [
                *[("import", "images", folder / "images")] * (not arguments.no_pixels),
                ("import", "labels", folder / "labels.csv"),
                ("import", "votes", folder / "votes.csv"),
                ("export", "metrics"),
                ("export", "suspects"),
                ("export", "votes"),
                ("report",),
            ]
            print(f"{images:,} images")
            for command in commands:
                seconds, peak = measure(*command, "--study", folder / "study")
                print(f"  {' '.join(command[:2]):18}{seconds:7.1f} s {peak:5.2f} GB", flush=True)
            print(f"  the page has {(folder / 'study' / 'report.html').stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
