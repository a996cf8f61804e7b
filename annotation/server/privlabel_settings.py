"""Label Studio's settings, with this folder's templates in front of its own."""

from pathlib import Path

from label_studio.core.settings.label_studio import *  # noqa: F403
from label_studio.core.settings.label_studio import TEMPLATES

TEMPLATES[0]["DIRS"].insert(0, str(Path(__file__).parent))
