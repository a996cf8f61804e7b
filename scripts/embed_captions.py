"""Embeds the built-in captions and names of things with the default encoder, so that no user has to wait for that.

Run it after changing any of them: python -m scripts.embed_captions
"""

import numpy as np

from privlabel.core.system.parallel import batched
from privlabel.core.taxonomy.taxonomy_tables import vispr_taxonomy
from privlabel.evaluation.raters.encoder_rater import packaged_vectors
from privlabel.evaluation.scoring.captions import texts_to_embed
from privlabel.evaluation.scoring.none_of_these import vocabulary
from privlabel.models.checkpoints import fetch_checkpoints
from privlabel.models.encoders import input_side, open_encoder
from privlabel.models.panels import ENCODERS


def default_encoder():
    return fetch_checkpoints(ENCODERS[:1])[ENCODERS[0]]


def texts_by_file(checkpoint):
    lists = texts_to_embed(vispr_taxonomy()), list(vocabulary().values())
    return {packaged_vectors(checkpoint, texts): texts for texts in lists}


def embed(checkpoint, texts):
    with open_encoder(checkpoint, "cpu", "float32", input_side(checkpoint)) as encoder:
        return np.concatenate([encoder.embed_texts(batch) for batch in batched(texts, 64)])


def main():
    checkpoint = default_encoder()
    wanted = texts_by_file(checkpoint)
    for path, texts in wanted.items():
        if not path.exists():
            np.save(path, embed(checkpoint, texts).astype(np.float16))
    for outdated in set(path.parent.glob("*.npy")) - set(wanted):
        outdated.unlink()


if __name__ == "__main__":
    main()
