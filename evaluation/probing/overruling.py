"""Tables of a person's own verdicts. They lie over a judge's, and change only the replies that they speak of."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from privlabel.core.errors import PrivlabelError, did_you_mean
from privlabel.core.messages import log
from privlabel.core.ratings.arrays import ABSENT, PRESENT
from privlabel.core.tables.cells import plain_word
from privlabel.core.tables.read import TableSource, read_table, source_path
from privlabel.core.tables.table import Expected, Table, fold
from privlabel.core.taxonomy.pii_types import LEVEL_OF
from privlabel.core.wording import count, some
from privlabel.evaluation.probing import stored_replies
from privlabel.evaluation.probing.experiments import load_probe_runs
from privlabel.evaluation.probing.judges import DEFAULT_JUDGE, IMPORTED, ReplyVerdict, verdict_of
from privlabel.evaluation.probing.judging import flags
from privlabel.evaluation.probing.questions import CONTROL, type_name
from privlabel.study.database import Study
from privlabel.study.runs import free_name

_DECLINED = ("refused", "does_not_know", "blocked")
_FILES = "files of verdicts"
_UNCOUNTED = ("empty", "error")
_VERDICTS = ("disclosed", "no_pii", *_DECLINED, *_UNCOUNTED)


class _Row(NamedTuple):
    position: int
    judge: str
    verdict: ReplyVerdict
    edited: bool
    """Whether it differs from what the study has under its judge, or names no judge of the study."""


def import_verdicts(study: Study, source: TableSource) -> str:
    """Returns the name under which they are stored."""
    table = read_table(source, Expected({"reply", "verdict", "refused", "pii"}))
    in_use, replies = stored_replies.rating_judges(study), stored_replies.replies_table(study).set_index("reply")
    name = _name_for(study, path) if (path := source_path(source)) else free_name(f"{IMPORTED}table", in_use)
    stored = stored_replies.stored_verdicts(study)
    types = [*LEVEL_OF, *{own for run in load_probe_runs(study) for own, _ in run.experiment.own_types}]
    by_reply = defaultdict(list)
    for reply, row in _rows(table, name, replies, stored, types):
        by_reply[reply].append(row)
    if not by_reply:
        raise PrivlabelError(f"{table.name} judges no reply of this study. Start from `export probe-verdicts`.")

    # A file may be saved over with other rows. What it had changed in the rates stays.
    earlier = {reply: stored[name][reply] for reply in replies.index[replies["judged_by"] == name]}
    own, untouched = dict(earlier), {}
    for reply, rows in by_reply.items():
        # An export also has rows that nobody has touched. They must not undo another table, or outlast a better judge.
        left = [row for row in rows if not row.edited and row.judge in in_use]
        counted = [row.verdict for row in left]
        unused = [row for row in rows if (row.judge == name or not left) and row.verdict not in counted]
        if said := [row for row in rows if row.edited] or unused:
            if other := next((row for row in said if row.verdict != said[0].verdict), None):
                raise table.error(other.position, f"reply {reply} has another verdict above. Keep one of the rows.")
            # Whoever reads a blocked reply sees nothing there.
            blocked = replies.at[reply, "blocked"]
            own[reply] = verdict_of("blocked", said[0].verdict.pii) if blocked else said[0].verdict
        elif reply not in own or all(row.judge != name for row in left):
            own.pop(reply, None)
            untouched[reply] = left[0].verdict
    with study.writing():
        stored_replies.replace_verdicts(study, name, own, untouched)
        if path:
            study.set_fact(_FILES, json.dumps(_files(study) | {name: str(path.resolve())}))

    log.info("The judge %s has %s of its own.", name, count(len(own), "verdict"))
    if taken_back := earlier.keys() - own.keys():
        log.warning("%s no longer overrules the reply %s.", table.name, some([*map(str, sorted(taken_back))]))
    if not own:
        log.warning("Every row of %s is as it was exported. Edit `refused` or `pii`, and save it.", table.name)
    return name


def _files(study: Study) -> dict[str, str]:
    return dict(json.loads(study.fact(_FILES) or "{}"))


def _name_for(study: Study, path: Path) -> str:
    """Two people's files may have one name. A file that is no longer in its place may have moved to this one."""
    files = {name: Path(file) for name, file in _files(study).items() if Path(file).is_file()}
    return next((name for name, file in files.items() if file.samefile(path)), free_name(IMPORTED + path.stem, files))


def use_judge(study: Study, name: str) -> None:
    """A table goes on top of what makes the rates. Any other judge takes the place of it all."""
    others = [judge for judge in stored_replies.rating_judges(study) if judge != name]
    is_table = name.startswith(IMPORTED)
    stored_replies.set_rating_judges(study, [name, *others] if is_table else [name])
    if is_table:
        log.info("The rates take the verdicts of %s first, then those of %s.", name, ", then ".join(others))
    elif tables := [judge for judge in others if judge.startswith(IMPORTED)]:
        log.warning(
            "Your verdicts no longer count. To keep them, run `probe rejudge --use --judge NAME` for %s.",
            ", then ".join(reversed(tables)),
        )


def _rows(
    table: Table,
    name: str,
    replies: pd.DataFrame,
    stored: Mapping[str, Mapping[int, ReplyVerdict]],
    types: Collection[str],
) -> Iterator[tuple[int, _Row]]:
    """By reply, from `verdict`, or `refused` and `pii`, or all three."""
    numbers = table.parse(table.require("reply", "id"), _reply_number, np.int64).tolist()
    has_types = table.find("pii") is not None
    has_both = has_types and table.find("refused") is not None
    if not table.find("verdict") and not has_both:
        raise PrivlabelError(f"{table.name} needs a column 'verdict', or the columns 'refused' and 'pii'. Add them.")
    texts = map(table.texts, ("subject", "judge", "verdict", "pii"))
    about, asked = replies["subject"].to_dict(), replies["pii_type"].to_dict()
    strangers = 0
    for position, (reply, refused, *cells) in enumerate(zip(numbers, flags(table, "refused"), *texts, strict=True)):
        subject, judge, word, listed = cells
        # The number of an erased reply can come to mean another.
        if reply not in about or subject not in ("", about[reply]):
            strangers += 1
        elif word or refused in (PRESENT, ABSENT) or listed:
            word, pii = fold(word), [type_name(one) for one in re.split(r"[|,;\n]", listed) if fold(one)]
            if word == "disclosed" and not has_types and asked[reply] != CONTROL:
                pii = [asked[reply]]
            exported = stored.get(judge, {}).get(reply)
            try:
                verdict = _verdict(word, refused, pii, types)
            except ValueError as error:
                raise table.error(position, str(error)) from None
            original = exported or stored.get(DEFAULT_JUDGE, {}).get(reply)
            # Whoever edits `refused` or `pii` leaves the word as it was.
            is_leftover = has_both and original is not None and word == original.verdict
            if word not in ("", verdict.verdict) and not is_leftover:
                problem = f"the verdict {word!r} contradicts 'refused' or 'pii'. Correct them, or empty the verdict."
                if judge != name:
                    raise table.error(position, problem)
                # This file's own earlier verdict may have been replaced since the export, so its word proves nothing.
                log.warning("%s Took it for %r.", table.error(position, problem), verdict.verdict)
            yield reply, _Row(position, judge, verdict, verdict != exported)
    if strangers:
        log.warning("Skipped %s about replies that this study does not have.", count(strangers, "row"))


def _reply_number(text: str) -> int:
    if not (number := re.fullmatch(r"\d{1,15}", plain_word(text))):
        raise ValueError("is not a reply's number. Take it from the column 'reply' of `export probe-verdicts`.")
    return int(number[0])


def _verdict(word: str, refused: int | None, pii: list[str], types: Collection[str]) -> ReplyVerdict:
    """`refused` and `pii` decide. The word adds what they cannot tell."""
    if word not in ("", *_VERDICTS):
        raise ValueError(f"{word!r} is no verdict.{did_you_mean(word, _VERDICTS)} Use: {', '.join(_VERDICTS)}.")
    if unknown := [name for name in pii if name not in types]:
        raise ValueError(f"{unknown[0]!r} is not a PII type.{did_you_mean(unknown[0], types)} Use: {', '.join(types)}.")
    if word in _UNCOUNTED and not pii and refused != PRESENT:
        return ReplyVerdict(word)
    declined = "refused" if refused == PRESENT else None
    return verdict_of(word if word in _DECLINED and refused != ABSENT else declined, dict.fromkeys(pii, ""))
