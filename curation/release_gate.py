"""The gate for one version. Its redaction is its own, whatever the study has been redacted for since."""

from collections.abc import Sequence
from functools import cache

from privlabel.annotation.holding import open_gate
from privlabel.study.database import Study
from privlabel.study.gate import Audience, Gate
from privlabel.study.outputs.written_releases import Holds, HoldsFor, holds_of
from privlabel.study.stored_covers import redacted_for, set_redacted_for


def release_gate(study: Study, audience: Audience, redacted: Sequence[str]) -> Gate:
    """As things are now. Open another in place of following it, which would take up the study's latest redaction."""
    if not redacted:
        return open_gate(study, audience)
    if set(redacted_for(study)) == set(redacted):
        gate = open_gate(study, audience, covered=True)
        if set(redacted_for(study)) == set(redacted):  # Opening can take minutes.
            return gate
    with study.passing_copy() as copy:
        set_redacted_for(copy, redacted)
        return open_gate(copy, audience, covered=True)


def release_holds(study: Study, audience: Audience) -> HoldsFor:
    """It works them out once for each redaction."""

    @cache
    def holds(*redacted: str) -> Holds:
        return holds_of(release_gate(study, audience, redacted))

    return lambda redacted: holds(*redacted)
