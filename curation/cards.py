"""Dataset cards, with their licences, and the files that every dataset of ours shares."""

import hashlib
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import yaml

from privlabel.core.images.dataset_folders import CARD, MANIFEST
from privlabel.core.messages import progress
from privlabel.core.ratings.arrays import ImageFile
from privlabel.core.system.files import write_bytes, write_text
from privlabel.core.system.parallel import WORKERS, map_ahead
from privlabel.core.taxonomy.taxonomy_tables import is_about_privacy
from privlabel.core.wording import count
from privlabel.pictures.file_bytes import UnreadableImageError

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


def plain(value: object) -> str:
    """Text that Markdown shows as it is."""
    return re.sub(r"([\\`*_\[\]<>|&#!~$])", r"\\\1", " ".join(str(value).split()))


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    finalize=plain,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)


def write_card(folder: Path, template: str, header: Mapping[str, Any], **values: Any) -> None:
    form = {"extra_gated_fields": {"Affiliation": "text", "Purpose": "text", "I accept these terms": "checkbox"}}
    front_matter = yaml.safe_dump({**header, **form}, sort_keys=False, allow_unicode=True)
    values["about_privacy"] = "taxonomy" not in values or is_about_privacy(values["taxonomy"])
    body = _TEMPLATES.get_template(template).render(values, count=count)
    write_text(folder / CARD, f"---\n{front_matter}---\n\n{body}" if header else body)


def split_config(folder: Path, splits: Sequence[str], pattern: str) -> list[dict[str, Any]]:
    """Tells `load_dataset` which files hold each split. Call it once they are written.

    `datasets` caches a local folder by its name and this configuration alone. Without the digest, a rewritten
    dataset would load with its old labels, and with subjects who have withdrawn.
    """
    digest = hashlib.sha256()
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        # An image's name says what is in it.
        content = b"" if path.suffix == ".jpg" else path.read_bytes()
        digest.update(path.relative_to(folder).as_posix().encode() + content)
    files = [{"split": split, "path": pattern.format(split)} for split in splits]
    return [{"config_name": "default", "description": f"Content {digest.hexdigest()[:16]}", "data_files": files}]


def keep_only(folder: Path, files: Collection[str]) -> None:
    """Clear away what a stopped attempt left."""
    for path in sorted(folder.rglob("*"), reverse=True):
        if path.is_file() and path.relative_to(folder).as_posix() not in files and path != folder / MANIFEST:
            path.unlink()
        elif path.is_dir() and not any(path.iterdir()):
            path.rmdir()


def write_images(folder: Path, files: Mapping[str, ImageFile], encode: Callable[[ImageFile], bytes]) -> dict[str, str]:
    """Make `folder` hold these images and nothing else. Returns the reason for each that failed.

    A path must say what is in it, because one that a stopped attempt has written is kept.
    """
    keep_only(folder, files)

    def write(name: str) -> str | None:
        try:
            if not (folder / name).exists():
                write_bytes(folder / name, encode(files[name]))
        except UnreadableImageError as error:
            return str(error)
        return None

    failed = {}
    with progress("Writing images", len(files), "images") as advance:
        for name, problem in zip(files, map_ahead(write, files, WORKERS), strict=True):
            if problem:
                failed[name] = problem
            advance(1)
    return failed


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
    # A screening or a redaction is done so that the images can be shared.
    return f"Do not use this dataset to identify anyone{'' if screened else ', and do not pass it on'}."


def is_non_commercial(licence: str) -> bool:
    return bool(re.search(r"no[nt]?[\W_]*(for\W)?commercial|(?<![a-z])nc(?![a-z])", licence.casefold()))
