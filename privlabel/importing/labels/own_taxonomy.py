"""The taxonomy that labels or votes make for themselves, where the user has given none."""

import difflib
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

from privlabel.core.errors import PrivlabelError, did_you_mean
from privlabel.core.messages import log
from privlabel.core.tables.limits import MAX_COLUMNS
from privlabel.core.tables.table import fold
from privlabel.core.taxonomy.attributes import SAFE_NAMES, Attribute, Taxonomy
from privlabel.core.taxonomy.taxonomy_tables import vispr_taxonomy
from privlabel.core.wording import count, some
from privlabel.importing.labels.candidate import Setting
from privlabel.importing.labels.statements import Question


def taxonomy_for(name: str, questions: Sequence[Question], setting: Setting, *, apart: bool = False) -> Taxonomy:
    """The setting's taxonomy, with the classes that it lacks if it is open. The built-in one is never added to.

    `apart` gives each question with several classes a group of its own.
    """
    if not setting.is_open:
        return setting.taxonomy
    is_built_in = setting.taxonomy == vispr_taxonomy()
    if is_built_in and _are_built_in(questions):
        return setting.taxonomy
    earlier = [] if is_built_in else [setting.taxonomy[position] for position in setting.taxonomy.own]
    attributes = {_spelling(one.name): one for one in earlier}
    ids = {fold(one.id) for one in earlier}
    several = apart and any(len(question.classes) > 1 for question in questions)
    for question in questions:
        group = _group(question, attributes, several, bool(earlier))
        for title in question.classes:
            if _spelling(title) not in attributes:
                attribute = Attribute.named(title, group)
                if not fold(attribute.id) or fold(attribute.id) in ids:
                    attribute = replace(attribute, id=f"{attribute.id} {len(attributes) + 1}")
                attributes[_spelling(title)] = attribute
                ids.add(fold(attribute.id))
        if len(attributes) > MAX_COLUMNS:
            raise PrivlabelError(
                f"{name} has over {MAX_COLUMNS:,} classes. Check --column, or choose some with --taxonomy."
            )
    _describe(name, [one.name for one in earlier], [one.name for one in attributes.values()][len(earlier) :])
    return Taxonomy(tuple(attributes.values())).covering(setting.covered)


def _spelling(name: str) -> str:
    """Case and spacing do not tell classes apart. The signs of A+ and A- do."""
    return re.sub(r"[\s_]+|(?<=\w)-(?=\w)", " ", unicodedata.normalize("NFKC", name).casefold()).strip(" .")


def _group(question: Question, attributes: dict[str, Attribute], several: bool, is_later: bool) -> str:
    """A list says nothing of the classes of another group, such as those of an unrelated file."""
    if known := [attributes[key] for title in question.classes if (key := _spelling(title)) in attributes]:
        return known[0].group
    groups = {one.group for one in attributes.values()}
    if not several and (not groups or (len(groups) == 1 and (len(question.classes) == 1 or not is_later))):
        return groups.pop() if groups else ""
    title = question.title or "other"
    return f"{title} {len(groups) + 1}" if title in groups else title


def _are_built_in(questions: Sequence[Question]) -> bool:
    vispr = vispr_taxonomy()
    names = list(dict.fromkeys(title for question in questions for title in question.classes))
    if {fold(name) for name in names} & {*vispr.ids, "a0_safe"}:
        return True
    unknown = [name for name in names if vispr.find(name) is None and fold(name) not in SAFE_NAMES]
    misspelt = (difflib.get_close_matches(fold(name), vispr.positions, 1, 0.8) for name in unknown)
    # A column that is no attribute is skipped, where a list with such a class could only be refused.
    are_columns = all(question.kind == "cells" and question.declared for question in questions)
    known = sum(vispr.find(name) is not None for name in names)
    return not names or (known > 0 and all(misspelt)) or (are_columns and 2 * known > len(names))


def _describe(name: str, earlier: list[str], added: list[str]) -> None:
    if not added:
        return
    if earlier:
        log.warning("%s adds %s to the taxonomy.%s", name, some(added), did_you_mean(added[0], earlier))
    else:
        log.info("The taxonomy is made from %s: %s.", count(len(added), "class", "classes"), some(added, 12))
    if all(map(str.isdigit, added)):
        log.warning("Models cannot recognise a class by its number. Name the classes with --taxonomy: `id, name`.")
