"""A licence as people write it, as the Hub's card wants it, and whether it forbids commercial use."""

import re

# The Hub refuses any other value in a card's `license`. These are the ones of its list that suit data.
_ON_THE_HUB = """
    apache-2.0 mit bsd bsd-2-clause bsd-3-clause isc unlicense mpl-2.0 gfdl gpl gpl-2.0 gpl-3.0 lgpl-2.1 lgpl-3.0
    agpl-3.0 eupl-1.1 eupl-1.2 etalab-2.0 openrail c-uda odc-by odbl pddl cdla-sharing-1.0 cdla-permissive-1.0
    cdla-permissive-2.0 cc cc0-1.0 cc-by-2.0 cc-by-2.5 cc-by-3.0 cc-by-4.0 cc-by-sa-3.0 cc-by-sa-4.0 cc-by-nc-2.0
    cc-by-nc-3.0 cc-by-nc-4.0 cc-by-nd-4.0 cc-by-nc-nd-3.0 cc-by-nc-nd-4.0 cc-by-nc-sa-2.0 cc-by-nc-sa-3.0
    cc-by-nc-sa-4.0 unknown
"""
# SPDX and the Hub differ on whether these carry a version.
_OTHER_NAMES = {"cc0": "cc0-1.0", "odc-by-1.0": "odc-by", "odbl-1.0": "odbl", "pddl-1.0": "pddl"}


def hub_licence(written: str | None) -> str:
    """'cc-by-4.0' for 'CC BY 4.0'. For what the Hub does not list it is 'other', and the card's text has the name."""
    if not written:
        return "unknown"
    words = [word for word in re.split(r"[\s,_-]+", written.casefold()) if word not in ("", "license", "licence")]
    name = "-".join(words)
    return name if name in _ON_THE_HUB.split() else _OTHER_NAMES.get(name, "other")


def added_terms(*, is_licensed: bool, about_privacy: bool, screened: bool) -> str:
    """What a release asks of its users. A licence is whole as it is, so beside one that is only a request."""
    if is_licensed:
        request = " The maintainer asks, though not as a condition, that you do not use it to identify anyone."
        return f"You may use and share this dataset as far as the licences on its card allow.{request * about_privacy}"
    # A screening is done so that the images can be shared.
    return f"Do not use this dataset to identify anyone{'' if screened else ', and do not pass it on'}."


def is_non_commercial(licence: str) -> bool:
    return bool(re.search(r"no[nt]?[\W_]*(for\W)?commercial|(?<![a-z])nc(?![a-z])", licence.casefold()))
