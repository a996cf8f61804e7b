"""The attributes that a study asks about."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from privlabel.core.arguments import as_list
from privlabel.core.errors import PrivlabelError, did_you_mean
from privlabel.core.tables.table import fold

# VISPR marks an image without any private attribute with a label of its own.
SAFE_NAMES = frozenset({"a0_safe", "safe"})
IDENTIFYING = "identifying"
"""The name of the next set. It has faces, plates, signatures, fingerprints, the text that OCR reads, and documents."""
FACES, PLATES = ("a9_face_complete", "a10_face_partial"), ("a103_license_plate_complete", "a104_license_plate_partial")
SIGNATURE = "a8_signature"
DOCUMENTS = (
    "a29_ausweis", "a30_credit_card", "a31_passport", "a32_drivers_license", "a33_student_id", "a35_mail",
    "a37_receipt", "a38_ticket",
)  # fmt: skip
PERSONAL_TEXT = (
    "a19_name_full", "a20_name_first", "a21_name_last", "a24_birth_date", "a49_phone", "a78_address_home_complete",
    "a79_address_home_partial", "a85_username", "a90_email",
)  # fmt: skip
WHEREABOUTS = ("a74_address_current_complete", "a75_address_current_partial", "a82_date_time")
IDENTIFYING_IDS = (*FACES, *PLATES, SIGNATURE, "a7_fingerprint", *PERSONAL_TEXT, *WHEREABOUTS, *DOCUMENTS)
FOR_REDACTION = "For redaction"
"""The group of the built-in attributes that a redaction has added to a user's own."""
# In an id or a name, these give a kind whatever `sensitive` says. They cover the built-in ids and names.
_SENSITIVE_WORDS = {
    "nudity": re.compile(r"(^|_)(nudity|nudes?|naked|topless|nsfw)(_|$)"),
    "documents": re.compile(
        r"(^|_)(passport|ausweis|(credit|identity|id)_(card|document)|student_id|driv\w+_licen[cs]e"
        r"|national_id(entification)?(_|$))"
    ),
}
# In `sensitive`, these do too.
_OTHER_WORDS = {
    "nudity": re.compile(r"nudit.*|nackt.*|desnud.*|porn.*|erotic|(sexual|explicit|adult)(_content)?"),
    "documents": re.compile(r"do[ck]ument.*"),
}
_NOT_SENSITIVE = re.compile(
    r"[0_]+|n_?a|nan|null|n|f|no|none|false|off|absent|safe|public|nein|falsch|non|faux|falso|n[aã]o|ne[eij]?"
    r"|nie|ei|нет|否|いいえ|(no|not|non|in)_?(sensitive|nudity|nude|nsfw)|[-\u2013\u2014✗✘❌☐]"
)


def _words(name: str) -> str:
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).lower().split())


@dataclass(frozen=True)
class Attribute:
    id: str
    name: str
    question: str
    definition: str
    group: str = ""
    related: tuple[str, ...] = ()
    """The sets of attributes that tend to appear together, and that this one belongs to."""
    guidance: str = ""
    reasons: tuple[str, ...] = ()
    """What an annotator can give as the reason for answering Absent."""
    sensitive: str = ""
    """As the user wrote it: a yes, a no, or kinds of content such as nudity. `sensitivities` has what follows."""
    captions: tuple[str, ...] = ()
    """What a photo that shows it might be called, for encoders."""
    phrases: tuple[str, ...] = ()
    """What a detector looks for, such as "license plate"."""

    @property
    def words(self) -> str:
        """Its name as lower-case words."""
        return _words(self.name)

    @property
    def sensitivities(self) -> list[str]:
        """The kinds of content for which a report blurs images and a review can leave them out.

        First those that the id or the name suggests. `sensitive` can only add to them.
        """
        names = fold(f"{self.id} {self.name}")
        words = (fold(cell) or cell.strip() for cell in re.split("[|,;]", self.sensitive))
        said = [word for word in words if word and not _NOT_SENSITIVE.fullmatch(word)]
        suggested = [kind for kind, pattern in _SENSITIVE_WORDS.items() if pattern.search(names)]
        meant = [
            kind
            for kind, pattern in _SENSITIVE_WORDS.items()
            if any(pattern.search(word) or _OTHER_WORDS[kind].fullmatch(word) for word in said)
        ]
        return [*suggested, *meant, *said]

    @property
    def sensitivity(self) -> str:
        """The first of `sensitivities`, or empty."""
        return next(iter(self.sensitivities), "")

    @classmethod
    def named(cls, name: str, group: str = "") -> "Attribute":
        """One that is known by its name alone. Its captions follow from the name and the question."""
        question = f'Does this image show "{_words(name)}"?'
        return cls(" ".join(name.replace(",", " ").split()), name, question, question, group)

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> "Attribute":
        """The reverse of `asdict`, after a trip through JSON."""
        values: dict[str, Any] = {name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()}
        return cls(**values)


@dataclass(frozen=True)
class Taxonomy:
    attributes: tuple[Attribute, ...]

    def __iter__(self) -> Iterator[Attribute]:
        return iter(self.attributes)

    def __len__(self) -> int:
        return len(self.attributes)

    def __getitem__(self, position: int) -> Attribute:
        return self.attributes[position]

    @property
    def ids(self) -> list[str]:
        return [attribute.id for attribute in self]

    @property
    def is_made_from_names(self) -> bool:
        """Whether labels made it, so that later ones may add to it."""
        own = (self[position] for position in self.own)
        return all(replace(Attribute.named(one.name, one.group), id=one.id) == one for one in own)

    @property
    def own(self) -> list[int]:
        """The positions of those that labels and audits are about, unless they name others."""
        return [position for position, attribute in enumerate(self) if attribute.group != FOR_REDACTION]

    def covering(self, attributes: Iterable[Attribute]) -> "Taxonomy":
        """With those of a redaction's attributes that it lacks."""
        added = (replace(one, group=FOR_REDACTION) for one in attributes if one.id not in self.ids)
        return Taxonomy((*self, *added))

    def to_ask(self, names: str | Sequence[str] | None) -> list[int]:
        return self.own if names is None else self.select(names)

    @cached_property
    def positions(self) -> dict[str, int]:
        """Each attribute's position, by its folded name and by its folded id."""
        by_name = {fold(attribute.name): position for position, attribute in enumerate(self)}
        by_name.pop("", None)  # A name of symbols alone must not match an empty cell.
        return by_name | {fold(attribute.id): position for position, attribute in enumerate(self)}

    def find(self, name: str) -> int | None:
        """The position of an attribute, given by id or name in any letter case."""
        return self._spellings.get(name.casefold(), self.positions.get(fold(name)))

    @cached_property
    def _spellings(self) -> dict[str, int]:
        """Classes such as A+ and A- differ in nothing that `fold` keeps."""
        by_name = {attribute.name.casefold(): position for position, attribute in enumerate(self)}
        return by_name | {attribute.id.casefold(): position for position, attribute in enumerate(self)}

    def hint(self, name: str, *, groups: bool = False) -> str:
        """What to tell someone who named an attribute that does not exist."""
        names = [text for attribute in self for text in (attribute.id, attribute.name)]
        if groups:
            names += [IDENTIFYING, *(attribute.group for attribute in self)]
        return did_you_mean(name, names) + " `privlabel taxonomy` lists the attributes."

    def select(self, names: str | Sequence[str] | None) -> list[int]:
        """The positions of the named attributes or groups, in the order given; all of them for None."""
        if names is None:
            return list(range(len(self)))
        chosen = []
        for name in filter(None, as_list(names, ",")):
            position = self.find(name)
            group = [
                own for own, attribute in enumerate(self) if attribute.group and fold(attribute.group) == fold(name)
            ]
            if position is None and not group and fold(name) == IDENTIFYING:
                group = self._identifying()
            if position is None and not group:
                raise PrivlabelError(f"Unknown attribute {name!r}.{self.hint(name, groups=True)}")
            chosen += group if position is None else [position]
        if not chosen:
            raise PrivlabelError("No attribute is named. Give ids separated by commas, or leave the option out.")
        return list(dict.fromkeys(chosen))

    def _identifying(self) -> list[int]:
        if members := [position for position, attribute in enumerate(self) if attribute.id in IDENTIFYING_IDS]:
            return members
        raise PrivlabelError(
            f"{IDENTIFYING!r} is a set of built-in attributes, and this taxonomy has none of them. Name its own, "
            "or use a new --study."
        )

    def mask(self, positions: Sequence[int]) -> NDArray[np.bool_]:
        """(attributes,): true at these positions."""
        return np.isin(np.arange(len(self)), positions)

    def sensitive(self, kind: str | None = None) -> list[int]:
        """The positions of the attributes with this kind of sensitive content, or with any."""
        kinds = (attribute.sensitivities for attribute in self)
        return [position for position, own in enumerate(kinds) if own and kind in (None, *own)]

    def related_sets(self) -> dict[str, list[int]]:
        """The positions in each set of related attributes."""
        sets: dict[str, list[int]] = {}
        for position, attribute in enumerate(self):
            for name in attribute.related:
                sets.setdefault(name, []).append(position)
        return sets
