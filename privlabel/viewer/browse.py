"""Serving the page on which to look through a study."""

import secrets
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from werkzeug.serving import WSGIRequestHandler, make_server

from privlabel.annotation.holding import enforce_holds, show_study, take_back_copies
from privlabel.core.commands import command
from privlabel.core.display import Displayed
from privlabel.core.errors import PrivlabelError
from privlabel.core.messages import log
from privlabel.core.system.files import PathLike
from privlabel.study.opening import clear_outputs, open_study
from privlabel.study.outputs.written_releases import name_outdated_releases
from privlabel.viewer.gallery import Gallery, load_gallery
from privlabel.viewer.routes import Viewer, make_app
from privlabel.viewer.search import TextSearch

_LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Browsing(Displayed):
    url: str
    """With the token, which admits whoever has it."""

    def __str__(self) -> str:
        return self.url

    def wait(self) -> None:
        """Block until interrupted."""
        threading.Event().wait()


class _Unlogged(WSGIRequestHandler):
    def log(self, *_: object) -> None:
        """Addresses hold the token, and what was searched for."""


@command("browse")
@contextmanager
def browse(*, study: PathLike, port: int = 0) -> Iterator[Browsing]:
    """Look through the images in a browser, until Ctrl-C: filter, search, correct and withhold.

    In Python, it serves them for the length of a `with` block.

    Args:
        port: The port on 127.0.0.1; 0 takes a free one.

    Examples:
        privlabel browse --study my-study
    """
    with ExitStack() as stack:
        try:
            listener = stack.enter_context(socket.create_server((_LOOPBACK, port), backlog=128))
        except (OSError, OverflowError):
            raise PrivlabelError(f"Port {port} is busy or not allowed. Choose another --port, or none.") from None
        if not (gallery := _load(study)).usable.any():
            raise PrivlabelError("The study has no images. Add them with `privlabel import images FOLDER`.")
        # The search for copies can take minutes. If it is cut short, the next command resumes it.
        followers = ThreadPoolExecutor(1)
        stack.callback(followers.shutdown, cancel_futures=True)

        def after_holding(*, may_be_sensitive: bool = False) -> None:
            with open_study(study) as opened:
                clear_outputs(opened)  # Before the page says that it is done.
            followers.submit(_follow_up, study, may_be_sensitive=may_be_sensitive)

        token, port = secrets.token_urlsafe(24), listener.getsockname()[1]
        viewer = Viewer(Path(study).expanduser(), gallery, TextSearch(stack), partial(_load, study), after_holding)
        app = make_app(viewer, token)
        server = make_server(_LOOPBACK, port, app, threaded=True, request_handler=_Unlogged, fd=listener.fileno())
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield Browsing(f"http://{_LOOPBACK}:{port}/?token={token}")
        finally:
            server.shutdown()


def _load(folder: PathLike) -> Gallery:
    with show_study(folder) as study:
        return load_gallery(study.require_own())


def _follow_up(folder: PathLike, *, may_be_sensitive: bool) -> None:
    try:
        with open_study(folder) as study:
            (enforce_holds if may_be_sensitive else take_back_copies)(study)
            name_outdated_releases(study)
    except PrivlabelError as error:
        log.warning("%s", error)
