"""Made-up labels and panels, for benchmarks that need thousands of images and no model."""

import numpy as np
import pandas as pd
from scipy.special import expit

from privlabel.core.taxonomy.taxonomy_tables import vispr_taxonomy


def simulate_labels(images: int, random: np.random.Generator) -> pd.DataFrame:
    """Wide labels for all 67 attributes. Those of a group go together, and most are rare, as in VISPR."""
    taxonomy = vispr_taxonomy()
    causes = {}
    columns = {}
    for attribute in taxonomy:
        group = attribute.related[0] if attribute.related else attribute.group
        cause = causes.setdefault(group, random.normal(size=images))
        threshold = random.uniform(-0.2, 0.8) if group == "human" else random.uniform(1.4, 2.6)
        columns[attribute.id] = 0.8 * cause + 0.6 * random.normal(size=images) > threshold
    return pd.DataFrame(columns, index=pd.Index([f"{n:06}" for n in range(images)], name="image")).astype(int)


def simulate_votes(truth: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """Long votes of three models that lean toward present, differ per attribute, and share half their noise."""
    signs = 2 * truth.to_numpy() - 1
    shared = random.normal(size=signs.shape)
    ease = random.uniform(0.7, 1.3, signs.shape[1])
    cells = {
        "image": pd.Categorical(truth.index).repeat(signs.shape[1]),
        "attribute": pd.Categorical(truth.columns).take(np.tile(np.arange(signs.shape[1]), len(signs))),
    }
    frames = []
    for model, skill, lean in (("strong", 2.2, 0.3), ("middling", 1.8, 0.9), ("weak", 1.4, 1.4)):
        bias = lean + random.normal(0, 0.7, signs.shape[1])
        noise = 1.2 * (shared + random.normal(size=signs.shape))
        p_present = expit(skill * ease * signs + bias + noise).round(6)
        frames.append(pd.DataFrame({**cells, "model": model, "p_present": p_present.ravel()}))
    return pd.concat(frames, ignore_index=True)
