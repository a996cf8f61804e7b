"""The versions that a run records."""

from functools import cache
from importlib.metadata import version

from privlabel.core.ratings.run_settings import Provenance


@cache
def versions(*libraries: str) -> Provenance:
    return {library: version(library) for library in ("privlabel", *libraries)}


def model_versions() -> Provenance:
    return versions("torch", "transformers")
