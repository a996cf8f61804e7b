"""Runs in Label Studio's own environment, and starts it."""

import os
import threading


def end_with_parent() -> None:
    """Stdin closes when privlabel ends, even if that is killed."""
    os.read(0, 1)
    os._exit(0)


threading.Thread(target=end_with_parent, daemon=True).start()
os.environ["DJANGO_SETTINGS_MODULE"] = "privlabel_settings"

from label_studio.server import main  # noqa: E402

main()
