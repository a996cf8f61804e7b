"""Driving a real Label Studio: its server through `review serve`, and its pages as an annotator."""

import os
import re
import shutil
import signal
import ssl
import subprocess
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pandas as pd
import trustme
from playwright.sync_api import expect

import privlabel
from tests.helpers import COMMAND, MACHINE_CACHE, make_images, running

PASSWORD = "correct-horse-battery"
FACE = "a10_face_partial"
WITHHOLD, SUBMIT = "Control+Shift+H", "Control+Enter"


def small_study(folder):
    """Four images that the panel disputes, and two controls."""
    names = [f"telling name {n}.png" for n in range(6)]
    study = folder / "study"
    privlabel.import_images(make_images(folder / "photos", *names), study=study)
    privlabel.import_labels(pd.DataFrame({"image": names, FACE: 0}), study=study)
    votes = pd.DataFrame({"image": names, "attribute": FACE, "p_present": [0.9] * 4 + [0.1] * 2})
    privlabel.import_votes(pd.concat(votes.assign(model=model) for model in "ab"), study=study)
    return study


def reviews(study):
    return privlabel.export("reviews", study=study).set_index("case_id")


def address(pushed):
    return pushed.destination.split()[-1]


def project_of(pushed):
    return int(address(pushed).split("/")[-2])


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.3)


@contextmanager
def serve(study, *options):
    """Yields the process and the invite link."""
    command = [*COMMAND, "review", "serve", "--study", study, *map(str, options)]
    environment = os.environ | {"PRIVLABEL_CACHE": str(MACHINE_CACHE)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            printed = process.stdout.readline() + process.stdout.readline()
            yield process, re.search(r"\S+signup\S+", printed)[0]
        finally:
            process.send_signal(signal.SIGTERM)


@contextmanager
def serve_new(started_once, study, *options):
    """A server without projects or annotators. Making its database takes most of a minute, so only the first does."""
    if started_once.exists():
        shutil.copytree(started_once, study / "review")
    with serve(study, *options) as serving:
        if not started_once.exists():
            shutil.copytree(study / "review", started_once)
        yield serving


def tls_proxy(port):
    """A reverse proxy that ends TLS and keeps the Host header, as Caddy does."""

    class Forwarder(BaseHTTPRequestHandler):
        def do_GET(self):
            upstream = HTTPConnection("127.0.0.1", port)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            upstream.request(self.command, self.path, body, dict(self.headers))
            response = upstream.getresponse()
            self.send_response(response.status)
            for name, value in response.getheaders():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(response.read())

        do_POST = do_PATCH = do_GET

        def log_message(self, *_):
            pass

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("localhost").configure_cert(context)
    server = ThreadingHTTPServer(("127.0.0.1", 0), Forwarder)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    return running(server)


class Annotator:
    def __init__(self, browser, invite, email):
        self.page = browser.new_page(viewport={"width": 1400, "height": 900}, ignore_https_errors=True)
        self.task = None
        self.page.set_default_timeout(60_000)
        self.page.goto(invite)
        self.page.fill("#email", email)
        self.page.fill("#password", PASSWORD)
        self.page.select_option("#how_find_us", index=1)
        with self.page.expect_navigation():
            self.page.click("button[type=submit]")

    def open(self, address, *, by_button=False, behind_the_notice=()):
        """Read the notice, which must hide the first image, and return it."""
        with self.next_task():
            self.page.goto(address.partition("/data")[0] if by_button else address)
            if by_button:
                self.page.get_by_text("Label All Tasks", exact=True).click()
        notice = self.page.get_by_text("These are private photos")
        text = notice.inner_text()
        expect(self.page.locator(".lsf-modal-ls")).to_have_css("background-color", "rgb(58, 61, 68)", timeout=60_000)
        if behind_the_notice:
            self.image_width()
            self.press(behind_the_notice)
        self.page.keyboard.press("Escape")
        notice.wait_for(state="hidden")
        return text

    def image_width(self):
        """Of the picture that the page has decoded."""
        return self.page.wait_for_function("document.querySelector('img[alt=image]')?.naturalWidth").json_value()

    @property
    def key(self):
        return self.task["data"]["case_id"]

    def press(self, keys):
        self.page.locator(".lsf-current-task__task-id", has_text=re.compile(rf"^{self.task['id']}\d+ of")).wait_for()
        self.page.wait_for_function("!Htx.isLoading && Htx.annotationStore.selected?.names.get('image').imageIsLoaded")
        for key in keys:
            self.page.keyboard.press(key)
            self.page.wait_for_timeout(150)

    def answer(self, keys, note=None):
        self.press(keys)
        if note:
            self.page.keyboard.type(note)
            self.page.keyboard.press("Enter")
            self.page.get_by_placeholder("A note").wait_for(state="hidden")
            self.page.keyboard.press(SUBMIT)
            expect(self.page.locator("#about-keys")).to_contain_text(note)
        with self.next_task():
            self.page.keyboard.press(SUBMIT)

    @contextmanager
    def next_task(self):
        with self.page.expect_response(lambda response: "next_task" in response.url) as waiting:
            yield
        self.task = waiting.value.json() if waiting.value.ok else None


class FormAnnotator:
    """Makes the requests that the pages would, which is far quicker than a browser."""

    def __init__(self, invite, email):
        self._http = httpx.Client(base_url=invite.partition("/user/")[0], trust_env=False, timeout=60)
        self._http.get(invite)
        form = {"email": email, "password": PASSWORD, "how_find_us": "Other", "elaborate": "Invited"}
        assert self._post(invite, data=form).is_redirect

    def open_tasks(self, project):
        counts = self._http.get(f"/api/projects/{project}/").json()
        return counts["queue_total"] - counts["queue_done"]

    def answer_all(self, project, choose):
        """`choose` gives the answer for a case's key."""
        while (response := self._http.get(f"/api/projects/{project}/next/")).is_success:
            task = response.json()
            value = {"choices": [choose(task["data"]["case_id"])]}
            result = [{"from_name": "answer", "to_name": "image", "type": "choices", "value": value}]
            self._post(f"/api/tasks/{task['id']}/annotations/", json={"result": result}).raise_for_status()

    def _post(self, address, **body):
        return self._http.post(address, headers={"X-CSRFToken": self._http.cookies["csrftoken"]}, **body)
