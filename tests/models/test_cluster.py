"""On a real Ray cluster of two workers, started here."""

import pandas as pd
import psutil
import pytest

import privlabel
from privlabel.evaluation.raters import vlm_rater
from scripts.benchmarks.measuring import free_port
from tests.helpers import make_images, picture


@pytest.mark.slow
def test_a_killed_worker_costs_a_retry_and_results_match_one_process(
    tmp_path, study, tiny_model, tiny_encoders, tiny_detector, monkeypatch
):
    folder = make_images(tmp_path / "photos", *(f"{n}.jpg" for n in range(11)))
    for n in range(3):
        picture(20 + n, (200, 150)).save(folder / f"{n}.jpg")
    options = {"models": [tiny_model, tiny_encoders[0], tiny_detector], "dtype": "float32"}
    saved, workers = [], []

    def save_then_kill(*arguments, save=vlm_rater.save_votes):
        save(*arguments)
        saved.append(arguments[2])
        if len(saved) == 2:
            workers.extend(
                child for child in psutil.Process().children(recursive=True) if "_Replica" in " ".join(child.cmdline())
            )
            workers[0].kill()

    with monkeypatch.context() as patch:
        patch.setattr(vlm_rater, "save_votes", save_then_kill)
        privlabel.audit(folder, study=study, ray="local", workers=2, **options)
    assert (len(workers), len(saved), len(set(saved))) == (2, 11, 11)
    privlabel.audit(folder, study=tmp_path / "alone", **options)
    assert len(privlabel.export("regions", study=study))
    for table, tolerance in (("votes", 1e-4), ("scores", 1e-2), ("regions", 1e-3)):
        pd.testing.assert_frame_equal(
            *(privlabel.export(table, study=s) for s in (study, tmp_path / "alone")), atol=tolerance
        )


def test_an_unreachable_cluster_is_named(photos, study, tiny_model):
    with pytest.raises(privlabel.PrivlabelError, match="ray start --head"):
        privlabel.audit(photos, study=study, models=[tiny_model], ray=f"127.0.0.1:{free_port()}")
    assert not study.exists()
