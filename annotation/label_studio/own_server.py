"""A study's own Label Studio, started on loopback with settings that suit private images."""

import json
import os
import re
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import filelock
import httpx

from privlabel.annotation.label_studio.client import OWN_SERVER, Server, existing_server
from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import log
from privlabel.core.system.files import cache_folder, make_private_folder, replacing
from privlabel.core.system.http import check_address
from privlabel.study.database import STUDY_WORK_FOLDER, Study, exclusively
from privlabel.study.outputs.staged_images import served_images

_START_SECONDS = 600
_INHERITED = ("PATH", "HOME", "LANG", "TMPDIR", "TEMP", "SYSTEMROOT", "USERPROFILE", "APPDATA", "LOCALAPPDATA")
_LAUNCHER = Path(__file__).parent / "server" / "launch.py"
VERSION = "1.23.2"


def make_work_folder(study: Study) -> Path:
    """Only its owner can look into it."""
    make_private_folder(folder := study.folder.resolve() / STUDY_WORK_FOLDER)
    return folder


def secrets_file(study: Study) -> Path:
    return study.folder / STUDY_WORK_FOLDER / "server.json"


def find_server(study: Study) -> Server:
    """The server that the environment names, else the study's own."""
    if url := os.environ.get("LABEL_STUDIO_URL"):
        return existing_server(url, os.environ.get("LABEL_STUDIO_API_KEY", ""))
    if not (saved := _saved(study)):
        raise PrivlabelError(
            "There is no Label Studio to talk to. Start one with `privlabel review serve` in another terminal, set "
            "LABEL_STUDIO_URL and LABEL_STUDIO_API_KEY, or work by file with `push --output` and `pull --from`."
        )
    return Server(OWN_SERVER, saved["url"], saved["public_url"], saved["token"])


@dataclass(frozen=True)
class OwnServer:
    server: Server
    email: str
    process: "subprocess.Popen[bytes]"
    log_file: Path

    def require_alive(self) -> None:
        if self.process.poll() is not None:
            raise PrivlabelError(
                f"Label Studio stopped. Its log is {self.log_file}. Run `privlabel review serve` again."
            )


@contextmanager
def run_server(study: Study, port: int, public_url: str | None, email: str) -> Iterator[OwnServer]:
    url = f"http://127.0.0.1:{port}"
    public_url = check_address(public_url, "--public-url") if public_url else url
    if urlsplit(public_url).path:
        raise PrivlabelError("--public-url cannot have a path. Give the server a host name or a port of its own.")
    if not re.fullmatch(r"[^@\s]+@[^@\s]+\.[^@\s]+", email):
        raise PrivlabelError(f"{email!r} is not an email address, which Label Studio needs for an account.")
    with exclusively(study.folder, "serving"):
        _require_free(port)
        python = _label_studio_python()
        _require_free(port)  # The installation can take minutes.
        fresh = {"email": email.lower(), "password": secrets.token_urlsafe(15), "token": secrets.token_hex(20)}
        saved = fresh | _saved(study) | {"url": url, "public_url": public_url}
        folder = make_work_folder(study)
        with replacing(secrets_file(study), private=True) as scratch:
            scratch.write_text(json.dumps(saved, indent=1), encoding="utf-8")
        served_images(study).mkdir(parents=True, exist_ok=True)
        log.info("Starting Label Studio. The first start takes about a minute.")
        arguments = ["start", "--no-browser", "--internal-host", "127.0.0.1", "--port", str(port)]
        with (
            (folder / "server.log").open("wb") as output,
            # In a session of its own, it is still there for a last snapshot after Ctrl-C.
            subprocess.Popen(
                [str(python), "-P", str(_LAUNCHER), *arguments],
                cwd=folder,
                env=_environment(folder, saved),
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            ) as process,
        ):
            own = OwnServer(
                Server(OWN_SERVER, url, public_url, saved["token"]), saved["email"], process, folder / "server.log"
            )
            try:
                _wait_until_healthy(own)
                yield own
            finally:
                process.terminate()


def _saved(study: Study) -> dict[str, Any]:
    path = secrets_file(study)
    try:
        return dict(json.loads(path.read_text(encoding="utf-8"))) if path.exists() else {}
    except (OSError, ValueError):
        raise PrivlabelError(
            f"Cannot read {path}. Run this as the user who started the server, or restore the file."
        ) from None


def _require_free(port: int) -> None:
    """Label Studio would silently move to the next port."""
    with socket.socket() as probe:
        if sys.platform != "win32":  # There this option would let a busy port be taken.
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port or -1))
        except (OSError, OverflowError):
            raise PrivlabelError(f"Port {port} is busy or not allowed. Choose another with --port.") from None


def _environment(folder: Path, saved: dict[str, Any]) -> dict[str, str]:
    """Built from nothing, because Label Studio also obeys bare names such as HOST and DEBUG."""
    settings = {
        "BASE_DATA_DIR": str(folder / "server"),
        "USERNAME": saved["email"],
        "PASSWORD": saved["password"],
        "USER_TOKEN": saved["token"],
        "ENABLE_LEGACY_API_TOKEN": "true",
        "DISABLE_SIGNUP_WITHOUT_LINK": "true",
        "LOCAL_FILES_SERVING_ENABLED": "true",
        "LOCAL_FILES_DOCUMENT_ROOT": str(folder / "served"),
        "COLLECT_ANALYTICS": "false",
        "SENTRY_DSN": "",
        "FRONTEND_SENTRY_DSN": "",
        "LATEST_VERSION_CHECK": "false",
        "FEATURE_FLAGS_OFFLINE": "true",
        "CORS_ALLOW_ALL_ORIGINS": "false",
        # Whoever opened a task and left would otherwise hold one of its places for a day.
        "TASK_LOCK_TTL": "0",
    }
    if saved["public_url"] != saved["url"]:
        settings |= {"HOST": saved["public_url"], "CSRF_TRUSTED_ORIGINS": saved["public_url"]}
        settings["SESSION_COOKIE_SECURE"] = "1" if saved["public_url"].startswith("https:") else "0"
    return (
        {name: os.environ[name] for name in _INHERITED if name in os.environ}
        | {f"LABEL_STUDIO_{name}": value for name, value in settings.items()}
        # The server fetches tips from GitHub, with no switch for it. A dead proxy stops that.
        | dict.fromkeys(("HTTPS_PROXY", "HTTP_PROXY"), "http://127.0.0.1:9")
        | {"LOG_LEVEL": "ERROR", "PYTHONUNBUFFERED": "1"}
    )


def _wait_until_healthy(own: OwnServer) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        own.require_alive()
        with suppress(httpx.TransportError):
            if httpx.get(f"{own.server.url}/health", trust_env=False).status_code < 400:
                return
        time.sleep(0.5)
    raise PrivlabelError(f"Label Studio did not start within {_START_SECONDS // 60} minutes. See {own.log_file}.")


def _label_studio_python() -> Path:
    """The interpreter of an environment with Label Studio, which is installed on first use."""
    cache = cache_folder()
    folder = cache / f"label-studio-{VERSION}"
    python = folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    finished = folder / "installed"
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(cache / "installing.lock"):
            if not (finished.exists() and python.exists()):
                log.info("Installing Label Studio %s in %s: 1 GB and a few minutes, once.", VERSION, folder)
                _run(sys.executable, "-m", "venv", "--clear", folder)
                _run(python, "-m", "pip", "install", "--quiet", f"label-studio=={VERSION}")
                finished.touch()
    except OSError as error:
        raise PrivlabelError(
            f"Cannot install in {cache}: {error.strerror}. Set PRIVLABEL_CACHE to another folder."
        ) from error
    return python


def _run(*command: str | Path) -> None:
    # With our PYTHONPATH, pip would take our packages for the new environment's.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    if result.returncode:
        reason = " ".join((result.stderr or result.stdout).strip().splitlines()[-2:])
        raise PrivlabelError(f"Installing Label Studio failed: {reason} It needs a network and 1 GB of disk.")
