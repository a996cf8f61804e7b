"""Runs in Label Studio's own environment, and starts it with this folder's templates in front of its own."""

import os
import sys
import threading
from pathlib import Path


def end_with_parent() -> None:
    """Stdin closes when privlabel ends, even if that is killed."""
    os.read(0, 1)
    os._exit(0)


def start() -> None:
    from django.conf import settings
    from label_studio import server

    sys.path.insert(0, server.LS_PATH)
    os.environ["DJANGO_SETTINGS_MODULE"] = "label_studio.core.settings.label_studio"
    settings.TEMPLATES[0]["DIRS"].insert(0, str(Path(__file__).parent))
    server.main()


threading.Thread(target=end_with_parent, daemon=True).start()
start()
