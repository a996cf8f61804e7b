import numpy as np
import pytest

from scripts.embed_captions import default_encoder, embed, texts_by_file

pytestmark = pytest.mark.slow


def test_the_package_has_what_the_default_encoder_makes_of_the_built_in_texts():
    checkpoint = default_encoder()
    wanted = texts_by_file(checkpoint)
    assert set(next(iter(wanted)).parent.iterdir()) == set(wanted), "Run: python -m scripts.embed_captions"
    fresh = embed(checkpoint, [text for texts in wanted.values() for text in texts[::-300]])
    assert np.concatenate([np.load(path)[::-300] for path in wanted]) == pytest.approx(fresh, abs=1e-3)
