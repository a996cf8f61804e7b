"""The arrays that a shared copy has in place of its embeddings. Their rows are the images of its catalog."""

import io
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from privlabel.study.database import Study


def save_frozen(study: Study, arrays: Mapping[str, ArrayLike]) -> None:
    for name, array in arrays.items():
        np.save(buffer := io.BytesIO(), array, allow_pickle=False)
        study.db.execute("INSERT INTO frozen VALUES (?, ?)", (name, zlib.compress(buffer.getvalue(), 1)))


def load_frozen(study: Study, prefix: str) -> dict[str, NDArray[Any]]:
    """Those whose names begin so, by the rest of their names."""
    rows = study.db.execute("SELECT name, array FROM frozen WHERE instr(name, ?) = 1", (prefix,))
    return {name.removeprefix(prefix): np.load(io.BytesIO(zlib.decompress(blob))) for name, blob in rows}
