"""What reaches an annotator's browser: a staged image, a question, and nothing about the case."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from privlabel.annotation.cases import Case, Role
from privlabel.core.messages import log, progress
from privlabel.core.ratings.arrays import ImageFile
from privlabel.core.system.files import make_private_folder, scratch_beside, write_bytes
from privlabel.core.system.parallel import WORKERS, map_ahead
from privlabel.pictures.loader import UnreadableImageError, data_address, decode_image, jpeg_bytes, load_image

LABEL_CONFIG = (Path(__file__).parent / "label_config.xml").read_text(encoding="utf-8")
NOTICE = (Path(__file__).parent / "notice.html").read_text(encoding="utf-8")
KEY_FIELD, WITHDRAWN_FIELD = "case_id", "withdrawn"
PLAIN_DOLLAR = "$\u2060"
"""In a choice, Label Studio takes `$word` for a field of the task. The invisible character stops that."""
_REASON_KEYS = "456789qwet"
_STAGED_PIXELS, _EMBEDDED_PIXELS = 2048, 1024


@dataclass(frozen=True)
class Staging:
    """Copies of images under opaque names: upright JPEG files without metadata."""

    folder: Path

    def stage(self, images: Mapping[str, ImageFile]) -> set[str]:
        """Write the copies that are missing, and return the names of all that are there."""

        def stage_one(name: str) -> UnreadableImageError | None:
            try:
                image = load_image(images[name], _STAGED_PIXELS)
            except UnreadableImageError as error:
                return error
            write_bytes(self.folder / name, jpeg_bytes(image, _STAGED_PIXELS, 90))
            return None

        if images:
            make_private_folder(self.folder)
        missing = [name for name in images if not (self.folder / name).is_file()]
        staged = set(images)
        with progress("Staging images", len(missing), "images") as advance:
            for name, error in zip(missing, map_ahead(stage_one, missing, WORKERS), strict=True):
                if error:
                    log.warning("Left out %s: %s. Import its folder again, then push again.", images[name].path, error)
                    staged.remove(name)
                advance(1)
        return staged

    def embedded(self, name: str) -> str:
        image = decode_image((self.folder / name).read_bytes(), _EMBEDDED_PIXELS)
        return data_address("image/jpeg", jpeg_bytes(image, _EMBEDDED_PIXELS, 80))

    def remove(self, names: Sequence[str]) -> int:
        """Delete these copies, and the folder if nothing else is in it. Returns how many there were."""
        present = [path for name in set(names) if (path := self.folder / name).is_file()]
        for path in present:
            path.unlink(missing_ok=True)
        for name in names:
            scratch_beside(self.folder / name).unlink(missing_ok=True)
        if self.folder.is_dir() and not any(self.folder.iterdir()):
            self.folder.rmdir()
        return len(present)


def build_task(case: Case, role: Role, address: Callable[[str], str]) -> dict[str, Any]:
    """Every field shows in Label Studio's Data Manager, so none may depend on the votes or the label."""
    wording = case.wording
    texts = dict.fromkeys([*wording.reasons, "Something else"])
    reasons = [{"value": text.replace("$", PLAIN_DOLLAR)} for text in texts]
    for reason, key in zip(reasons, _REASON_KEYS, strict=False):
        reason["hotkey"] = key
    # An attribute without a definition has its question as one.
    explanations = [text for text in (wording.definition, wording.guidance) if text != wording.question]
    return {
        "data": {
            KEY_FIELD: case.task_key(role),
            "image": address(case.staged_name),
            "question": wording.question,
            "definition": "\n\n".join(filter(None, explanations)),
            "reasons": reasons,
        }
    }


def withdrawn_data(key: str) -> dict[str, Any]:
    """What a task holds in place of its image and its question."""
    return {
        KEY_FIELD: key,
        WITHDRAWN_FIELD: "yes",
        "image": data_address("image/jpeg", jpeg_bytes(Image.new("RGB", (4, 3), "grey"), 4, 50)),
        "question": "This task was withdrawn.",
        "definition": "No answer to it counts.",
        "reasons": [],
    }
