"""The layouts of tools and public datasets. A new one is a module here with a `read`, and needs no other change."""

import importlib
import pkgutil
from functools import cache
from typing import Protocol, cast

from privlabel.core.errors import PrivlabelError, first_line
from privlabel.importing.labels.source import Source
from privlabel.importing.labels.statements import Statements


class Format(Protocol):
    NAME: str

    def read(self, source: Source) -> Statements | None:
        """None if the file or the folder is not in this layout."""


@cache
def _formats() -> list[Format]:
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    return [cast(Format, importlib.import_module(f"{__name__}.{name}")) for name in names]


def read_known_format(source: Source) -> Statements | None:
    for layout in _formats():
        try:
            if statements := layout.read(source):
                return statements
        except (LookupError, TypeError, AttributeError) as error:
            lacking = f"lacks {error}" if isinstance(error, KeyError) else f"is malformed ({first_line(error)})"
            raise PrivlabelError(f"{source.name} looks like {layout.NAME}, but {lacking}. Export it again.") from error
    return None
