"""A maintainer's folder with a table of made-up people, and a search that counts them."""

import json
import shutil
import time
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import privlabel
from privlabel.core.system import http
from privlabel.curation.subjects import counts
from tests.curation.hub import REPOSITORY
from tests.helpers import running

ADA, BO, CY, DI = "Ada Quill", "Bo Fenwick", "Cy Marlow", "Di Tarn"


class Project:
    def __init__(self, folder, table="subjects.csv"):
        self.folder, self.table, self.dataset = folder, folder / table, folder / "set"
        (folder / "photos").mkdir(parents=True, exist_ok=True)

    def photo(self, name):
        """The same name gives the same picture."""
        if not (path := self.folder / "photos" / f"{name}.png").exists():
            blocks = np.random.default_rng(zlib.crc32(name.encode())).integers(0, 256, (6, 6, 3), np.uint8)
            Image.fromarray(blocks).resize((48, 48), Image.Resampling.BICUBIC).save(path)
        return f"photos/{name}.png"

    def write(self, *people, **common):
        """Each is a name or a row. `photo` names another picture than the name's."""
        common = {"source": "made up", "licence": "CC0", "basis": "public figure", "tier": "high"} | common
        rows = [common | (one if isinstance(one, dict) else {"name": one}) for one in people]
        for row in rows:
            row["images"] = "|".join(map(self.photo, row.pop("photo", row["name"]).split("|")))
        pd.DataFrame(rows, dtype=object).to_csv(self.table, index=False)
        return self

    def build(self, **options):
        defaults = {"output": self.dataset, "contact": "me@example.org", "size": 32}
        return privlabel.subjects_build(self.table, **defaults | options)

    def publish(self, version="v1", repository=REPOSITORY):
        return privlabel.publish(self.dataset, repository, version=version)

    def remove(self, subject, **options):
        return privlabel.subjects_remove(self.table, subject, **options)

    def copy(self, name):
        return Project(shutil.copytree(self.folder, self.folder.with_name(name)), self.table.name)

    @property
    def private(self):
        return self.table.with_suffix(".private")

    @property
    def ids(self):
        return pd.read_csv(self.private / "names.csv").set_index("name")["subject_id"].to_dict()

    @property
    def tiers(self):
        """Of those in the dataset, by id."""
        rows = map(json.loads, (self.dataset / "test" / "metadata.jsonl").read_bytes().splitlines())
        return {row["subject_id"]: row["tier"] for row in rows}

    def written(self):
        """All that privlabel has written here, in lower case."""
        ours = [path for path in self.folder.glob("*/**/*") if path.is_file() and path.parent.name != "photos"]
        return b"".join(path.name.encode() + path.read_bytes() for path in ours).decode("latin-1").lower()


@contextmanager
def another_machine(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PRIVLABEL_CACHE", str(folder / "cache"))
        patch.setenv("PRIVLABEL_DATA", str(folder / "data"))
        yield


def holds(repo, text):
    return any(text in name or text.encode() in data for name, data in repo.everything())


def has_image_of(repo, subject):
    return any(subject in name for name, _ in repo.everything())


@contextmanager
def serving_search():
    """Replies as MediaWiki and SerpApi document them, after those in `script`: a status, a wait and a reply each."""
    state = SimpleNamespace(queries=[], script=[], times=[], agents=set())

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            parameters = parse_qs(urlsplit(self.path).query)
            state.queries.append(query := (parameters.get("srsearch") or parameters["q"])[0])
            state.times.append(time.monotonic())
            state.agents.add(self.headers["User-Agent"])
            found = {"total_results": 100, "organic_results_state": "Results for exact spelling"}
            good = {"query": {"searchinfo": {"totalhits": len(query)}}, "search_information": found}
            status, wait, reply = state.script.pop(0) if state.script else (200, 0, good)
            self.send_response(status)
            self.send_header("Retry-After", str(wait))
            self.end_headers()
            self.wfile.write(json.dumps(reply or good).encode())

        def log_message(self, *_):
            pass

    with running(ThreadingHTTPServer(("127.0.0.1", 0), Handler)) as port, pytest.MonkeyPatch.context() as patch:
        patch.setattr(counts, "SECONDS_BETWEEN_REQUESTS", 0)
        patch.setattr(http, "FIRST_WAIT_SECONDS", 0)
        patch.setenv("SERPAPI_API_KEY", "secret-key")
        state.url = f"http://127.0.0.1:{port}"
        state.wiki = {"source": "mediawiki", "contact": "me@example.org", "endpoint": state.url}
        state.google = {"source": "serpapi", "endpoint": state.url}
        yield state
