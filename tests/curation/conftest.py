import base64
import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest
import yaml
from huggingface_hub import constants
from huggingface_hub.utils import _http

from tests.helpers import running

REPOSITORY = "lab/set"
SHA = "a" * 40


class Hub:
    """What one dataset repository on the Hub does with the real client's requests."""

    def __init__(self):
        self.exists, self.private, self.gated = False, False, False
        self.commits, self.tags, self.converts, self.blobs = [], {}, [], set()
        self.requests, self.fail_at, self.status, self.deaf_to = [], None, 500, ()
        self.exposed = False

    @property
    def files(self):
        return self.commits[-1][1] if self.commits else {}

    def answer(self, method, path, body):
        if path == "/api/validate-yaml":
            licence = yaml.safe_load(json.loads(body)["content"].split("---")[1])["license"]
            known = licence in ("cc-by-4.0", "cc-by-nc-4.0", "cc0-1.0", "apache-2.0", "other", "unknown")
            return {} if known else {"errors": [{"message": '"license" must be one of [apache-2.0, mit]'}]}
        if path == "/api/repos/create":
            if not self.exists:
                self.exists, self.private = True, "visibility" not in self.deaf_to and b"private" in body
            return {"url": f"{constants.ENDPOINT}/datasets/{REPOSITORY}"}
        if not self.exists:
            return None
        action, _, rest = path.removeprefix(f"/api/datasets/{REPOSITORY}").lstrip("/").partition("/")
        return getattr(self, f"{method.lower()}_{re.sub('-', '_', action)}")(rest, body)

    def get_(self, *_):
        return {"id": REPOSITORY, "private": self.private, "gated": self.gated, "sha": SHA}

    get_revision = get_

    def put_settings(self, _, body):
        settings = {name: value for name, value in json.loads(body).items() if name not in self.deaf_to}
        self.gated = settings.get("gated", self.gated)
        self.private = settings["visibility"] == "private" if "visibility" in settings else self.private
        return {}

    def get_tree(self, *_):
        return [{"type": "file", "path": name, "size": len(data), "oid": SHA} for name, data in self.files.items()]

    def post_preupload(self, _, body):
        self.exposed |= self.gated != "manual"
        return {
            "files": [
                {"path": f["path"], "uploadMode": "regular", "shouldIgnore": False} for f in json.loads(body)["files"]
            ]
        }

    def post_commit(self, _, body):
        header, *operations = map(json.loads, body.splitlines())
        files = dict(self.files)
        for operation in operations:
            if operation["key"] == "file":
                files[operation["value"]["path"]] = data = base64.b64decode(operation["value"]["content"])
                self.blobs.add(hashlib.sha256(data).hexdigest())
            else:
                del files[operation["value"]["path"]]
        self.commits.append((header["value"]["summary"], files))
        return {"commitUrl": f"{constants.ENDPOINT}/datasets/{REPOSITORY}/commit/{SHA}", "commitOid": SHA}

    def get_commits(self, tag, _):
        return [
            {"id": SHA, "authors": [], "date": "2030-01-01T00:00:00.000Z", "title": self.tags[tag][0], "message": ""}
        ]

    def get_refs(self, *_):
        def refs(names, prefix):
            return [{"name": name, "ref": f"refs/{prefix}/{name}", "targetCommit": SHA} for name in names]

        kinds = {"branches": refs(["main"], "heads"), "tags": refs(self.tags, "tags")}
        return kinds | {"converts": refs(self.converts, "convert"), "pullRequests": refs(["1"], "pr")}

    def post_tag(self, _, body):
        self.tags[json.loads(body)["tag"]] = self.commits[-1]
        return {}

    def delete_tag(self, name, _):
        del self.tags[name]
        return {}

    def delete_branch(self, name, _):
        self.converts.remove(name.removeprefix("refs/convert/"))
        return {}

    def post_super_squash(self, _, body):
        self.commits = [(json.loads(body)["message"], self.files)]
        return {}

    def get_lfs_files(self, *_):
        return [
            {"fileOid": blob, "filename": "", "oid": SHA, "pushedAt": "2030-01-01T00:00:00.000Z", "size": 1}
            for blob in self.blobs
        ]

    def post_lfs_files(self, _, body):
        self.blobs -= set(json.loads(body)["deletions"]["sha"])
        return {}


@pytest.fixture
def hub(monkeypatch):
    state = Hub()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            path = unquote(urlsplit(self.path).path)
            state.requests.append(f"{self.command} {path}")
            failing = state.fail_at is not None and len(state.requests) > state.fail_at
            reply = {"error": "failed"} if failing else state.answer(self.command, path, body)
            self.send_response(state.status if failing else 404 if reply is None else 400 if "errors" in reply else 200)
            if reply is None:
                self.send_header("X-Error-Code", "RepoNotFound")
            self.end_headers()
            self.wfile.write(json.dumps({} if reply is None else reply).encode())

        do_POST = do_PUT = do_DELETE = do_GET

        def log_message(self, *_):
            pass

    with running(ThreadingHTTPServer(("127.0.0.1", 0), Handler)) as port:
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{port}")
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        monkeypatch.setattr(_http.time, "sleep", lambda _: None)
        monkeypatch.setenv("HF_TOKEN", "hf_test")
        yield state
