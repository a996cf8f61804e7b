"""What a report is made of, apart from how it is shown. All text here is plain, never markup."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd
from matplotlib.figure import Figure

from privlabel.core.boxes import Origin
from privlabel.core.ratings.arrays import ImageFile
from privlabel.core.taxonomy.attributes import Taxonomy
from privlabel.evaluation.shown_regions import Region
from privlabel.pictures.outlining import Outline


@dataclass(frozen=True)
class Text:
    text: str
    kind: Literal["plain", "warning", "missing", "heading", "verbatim"] = "plain"


@dataclass(frozen=True)
class Column:
    key: str
    title: str
    pattern: str | None = None
    """A format such as '{:.2f}' for numbers, or None for text."""
    interval: tuple[str, str] | None = None
    """The keys of the bounds to show after the value."""
    spread: str | None = None
    """The key of a standard deviation to show there."""

    def show(self, row: dict[Any, Any]) -> str:
        value = row[self.key]
        if pd.isna(value):
            return ""
        if self.pattern is None:
            return str(value)
        if self.spread:
            return f"{self.pattern.format(value)} \u00b1 {self.pattern.format(row[self.spread])}"
        bounds = [self.pattern.format(row[key]) for key in self.interval or () if not pd.isna(row[key])]
        return self.pattern.format(value) + (f" [{', '.join(bounds)}]" if bounds else "")


@dataclass(frozen=True)
class PValue(Column):
    pattern: str = "{:.4f}"

    def show(self, row: dict[Any, Any]) -> str:
        return "< 0.0001" if row[self.key] < 1e-4 else super().show(row)


def bounds_of(key: str) -> tuple[str, str]:
    return f"{key}_low", f"{key}_high"


COUNT, SCORE, SHARE = "{:,.0f}", "{:.2f}", "{:.1%}"
NAME = Column("name", "Attribute")
MODEL = Column("rater", "Model")
NOTE = Column("note", "Note")


@dataclass(frozen=True)
class DataTable:
    name: str
    """The name of its LaTeX file. Empty for a list of images, which nobody prints."""
    caption: str
    frame: pd.DataFrame
    columns: Sequence[Column]
    folded: bool = False

    @property
    def shown_columns(self) -> list[Column]:
        """Without the columns of text that are empty in every row."""
        return [column for column in self.columns if column.pattern or set(self.frame[column.key]) != {""}]

    @property
    def numbers(self) -> pd.DataFrame:
        """What it shows, unrounded."""
        keys = (key for column in self.columns for key in (column.key, *(column.interval or ()), column.spread))
        return self.frame[list(filter(None, keys))]


@dataclass(frozen=True)
class Chart:
    name: str
    caption: str
    draw: Callable[[], Figure]
    numbers: pd.DataFrame


@dataclass(frozen=True)
class Neighbour:
    file: ImageFile | None
    image: str
    label: str


@dataclass(frozen=True)
class Spot:
    """A place in a card's photo, to outline and enlarge."""

    outline: Outline
    caption: str
    is_text: bool = False
    """It is only outlined. Enlarged, a phone number could be read in a page that gets passed around."""


def spots_of(regions: Sequence[Region], taxonomy: Taxonomy) -> tuple[Spot, ...]:
    return tuple(
        Spot(
            Outline(one.box, one.is_own),
            taxonomy[one.attribute].name + ", your box" * one.is_own,
            one.source == Origin.OCR,
        )
        for one in regions
    )


@dataclass(frozen=True)
class Card:
    file: ImageFile | None
    image: str
    title: str = ""
    lines: Sequence[str] = ()
    tags: Sequence[str] = ()
    neighbours: Sequence[Neighbour] = ()
    spots: tuple[Spot, ...] = ()


@dataclass(frozen=True)
class Cards:
    cards: Sequence[Card]


Block = Text | DataTable | Chart | Cards


@dataclass
class Section:
    id: str
    title: str
    blocks: list[Block] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    """Plain sentences for the top of the report."""
    warnings: list[str] = field(default_factory=list)

    @property
    def needs(self) -> list[str]:
        return [block.text for block in self.blocks if isinstance(block, Text) and block.kind == "missing"]

    @property
    def is_empty(self) -> bool:
        return len(self.needs) == len(self.blocks)

    def add(self, *blocks: Block) -> None:
        self.blocks += blocks

    def lacking(self, what: str) -> "Section":
        """Say what this part needs, in place of the rest of it."""
        self.add(Text(what, "missing"))
        return self
