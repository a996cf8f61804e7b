"""Time and memory of the analysis commands, on simulated labels, votes and embeddings for 67 attributes."""

import argparse
import multiprocessing
import tempfile
from pathlib import Path

from measuring import measure


def write_inputs(folder, images, pixels):
    import numpy as np
    import pandas as pd
    from PIL import Image
    from simulation import simulate_labels, simulate_votes

    random = np.random.default_rng(0)
    truth = simulate_labels(images, random)
    truth.where(random.random(truth.shape) > 0.1, 0).to_csv(folder / "labels.csv")
    votes = simulate_votes(truth, random)
    # As wide as what `export votes` writes for real models.
    models = votes["model"].astype("category")
    votes["model"] = models.cat.rename_categories("Publisher/{}-VLM-Instruct".format)
    votes["run"] = models.cat.rename_categories("{}-VLM-Instruct:question".format)
    votes["answer"] = pd.Categorical.from_codes((votes["p_present"] > 0.5).astype(int), ["absent", "present"])
    votes.to_csv(folder / "votes.csv", index=False)
    (folder / "images").mkdir()
    photo = Image.open(Path(__file__).parents[2] / "datasets" / "sample" / "astronaut.jpg").resize((320, 320))
    turned = [photo.rotate(angle) for angle in range(360)]
    for number, name in enumerate(truth.index[: images * pixels]):
        turned[number % 360].save(folder / "images" / f"{name}.jpg", comment=str(number))


def store_embeddings(folder):
    """The real encoders embed the captions and one image. The other images get vectors that lean to their captions."""
    import numpy as np
    from simulation import simulate_labels

    import privlabel
    from privlabel.evaluation.results import Results
    from privlabel.evaluation.scoring.captions import caption_directions, unit_length
    from privlabel.study.embeddings import load_caption_vectors, load_embeddings, save_embeddings
    from privlabel.study.opening import open_study

    privlabel.label(study=folder / "study", panel="quick", limit=1)
    random = np.random.default_rng(0)
    with open_study(folder / "study") as study:
        results = Results(study)
        contents = [file.content for file in results.catalog.files]
        truth = simulate_labels(len(contents), random).to_numpy(np.float32)  # As in `write_inputs`, by name.
        for run in results.runs:
            [(_, [real])] = load_embeddings(study, run)
            directions = caption_directions(results.taxonomy, load_caption_vectors(study, run))
            scenes = unit_length(random.normal(size=(100, real.shape[1])))
            leanings = scenes if directions is None else directions
            for rows in np.array_split(np.arange(len(contents)), len(contents) // 1000 + 1):
                whole = real[0] + 0.1 * truth[rows] @ leanings[: truth.shape[1]]
                whole += 0.08 * random.standard_normal((len(rows), len(scenes)), np.float32) @ scenes
                views = whole[:, None] + 0.02 * random.standard_normal((len(rows), *real.shape), np.float32)
                save_embeddings(study, run, zip((contents[row] for row in rows), unit_length(views), strict=True))


def in_another_process(function, *arguments):
    """A command's peak memory starts from its parent's, so this process stays small."""
    process = multiprocessing.Process(target=function, args=arguments)
    process.start()
    process.join()
    if process.exitcode:
        raise SystemExit(f"{function.__name__} failed.")


def run_commands(images, pixels):
    """Each command's seconds and peak memory."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        in_another_process(write_inputs, folder, images, pixels)
        results = {}
        if pixels:
            results["import images"] = measure("import", "images", folder / "images", "--study", folder / "study")
            in_another_process(store_embeddings, folder)
        commands = [
            ("import", "labels", folder / "labels.csv"),
            ("import", "votes", folder / "votes.csv"),
            *(("export", table) for table in ("metrics", "agreement", "suspects", "votes")),
            ("report",),
            ("status",),
        ]
        results |= {" ".join(command[:2]): measure(*command, "--study", folder / "study") for command in commands}
        print(f"At {images:,} images the page has {(folder / 'study' / 'report.html').stat().st_size / 1e6:.1f} MB.")
    seconds, peaks = zip(*results.values(), strict=True)
    return results | {"all": (sum(seconds), max(peaks))}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, nargs="+", default=[8000, 80_000])
    parser.add_argument("--no-pixels", action="store_true", help="no image files, and so no embeddings")
    arguments = parser.parse_args()
    sizes = [run_commands(images, not arguments.no_pixels) for images in arguments.images]
    print(" " * 18 + "".join(f"{images:>13,} images" for images in arguments.images) + "   last / first")
    for command in sizes[0]:
        cells = "".join(f"{size[command][0]:10.1f} s {size[command][1]:4.2f} GB" for size in sizes)
        print(f"{command:18}{cells}{sizes[-1][command][0] / sizes[0][command][0]:12.1f}")


if __name__ == "__main__":
    main()
