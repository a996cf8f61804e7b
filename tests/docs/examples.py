"""The manual's examples, as a reader meets them."""

import re

from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NOT_RUN = {
    "scripts/test": "It is what runs this.",
    "pip install": "tests/test_package.py installs it.",
    "caddy ": "It needs a public host name.",
    "--public-url": "tests/annotation/test_live.py runs it behind a proxy.",
    "--server": "tests/models/test_server.py starts a server.",
    "--panel paper": "It needs GPUs. tests/models has the models' classes, and a local Ray cluster.",
}


def steps(page):
    """Each shell line, Python block and file to save, as its kind, its text and the file's name."""
    blocks = re.findall(r"(?:`(\S+)`:\n\n)?^```(\w*)\n(.*?)```", page.read_text(encoding="utf-8"), re.S | re.M)
    for name, kind, text in (block for block in blocks if block[1] != "text"):  # That is output.
        for part in text.splitlines() if kind == "sh" else [text]:
            yield kind, part, name
