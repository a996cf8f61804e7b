"""The back end for OpenAI-compatible servers, such as vLLM and llama.cpp."""

import json
import math
import os
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import httpx
from PIL import Image

from privlabel.core.display import data_address
from privlabel.core.errors import PrivlabelError, first_line
from privlabel.core.messages import log
from privlabel.core.prompts.prompt import Choices, Sampling
from privlabel.core.ratings.run_settings import Engine, Provenance
from privlabel.core.system.http import check_address, is_local, with_retries
from privlabel.models.dialects import LARGEST_SEED, TRIAL_QUESTION, TRIAL_TOKENS, Call, Dialect, RefusedError, Trials
from privlabel.models.families import Family
from privlabel.models.protocol import BLOCKED, NOT_FINITE, Prepared, Probabilities, Reply, Request, Shown
from privlabel.models.provenance import versions
from privlabel.models.views import fitted, trial_picture
from privlabel.pictures.encoding import jpeg_bytes

Item = TypeVar("Item")
Result = TypeVar("Result")

TIMEOUT_SECONDS = 300.0
_KEPT = "Finished answers are kept, and the same command resumes."
_GREY_SIDE = 256
_SPARE_CHARACTERS = 256
_ROUNDING = 1e-6
# vLLM and SGLang cannot write a NaN as JSON, and answer with Python's error.
_UNWRITABLE = "Out of range float values"
# Providers have no common code for a block.
_BLOCKED_REPLY = re.compile(r"filter|safety|prohibited|block|guardrail|refusal|spii|recitation", re.IGNORECASE)
_BLOCKED_REQUEST = re.compile(
    r"content.?(?:filter|polic|management)|usage polic|safety|moderation|flagged|guardrail|responsible.?ai"
    r"|data.?inspection|(?:prohibited|inappropriate|unsafe|harmful).content"
    r"|(?:prompt|input|content) (?:\w+ ){0,2}blocked",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ServerModel:
    name: str
    url: str
    resolution: int
    concurrency: int
    dialect: Dialect = field(default_factory=Dialect)
    reply_dialects: dict[Call, Dialect] = field(default_factory=dict, compare=False)
    """By the trial that found each."""

    @property
    def engine(self) -> Engine:
        logprobs = self.dialect.top_logprobs > 0
        return Engine("server", self.resolution, server=self.url, logprobs=logprobs, sampling="own")

    @property
    def place(self) -> str:
        return f"at {self.url}"

    @property
    def footprint(self) -> Counter[str]:
        return Counter()

    def provenance(self, asked: Sampling | None) -> Provenance:
        """The server chooses whatever it is not sent."""
        if asked is None:
            return versions()
        alike = (one for trial, one in self.reply_dialects.items() if trial.max_tokens == asked.max_tokens)
        dialect = next(alike, self.dialect)
        sent = dialect.body(Call(**asdict(asked)))
        used = {name: sent.get(name, "the server's") for name in ("temperature", "top_p", "top_k")}
        unseeded = {} if dialect.seeds else {"seed": "not taken"}
        return {**versions(), **used, "max_tokens": sent.get(dialect.limit or "", "the server's"), **unseeded}

    @contextmanager
    def open(self) -> Iterator["ServerBackend"]:
        key = os.environ.get("OPENAI_API_KEY", "").strip()
        if not (key.isascii() and key.isprintable()):
            raise PrivlabelError("OPENAI_API_KEY holds a character that no key has. Copy it again.")
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        pool = ThreadPoolExecutor(self.concurrency)
        timeout = httpx.Timeout(TIMEOUT_SECONDS, connect=10)
        with httpx.Client(headers=headers, timeout=timeout, trust_env=not is_local(self.url)) as http:
            backend = ServerBackend(self, http, pool)
            try:
                yield backend
            finally:
                backend.stopped.set()
                pool.shutdown(wait=False, cancel_futures=True)


def server_models(
    url: str, seeing: Sequence[str], text_only: Sequence[str], resolution: int | None, concurrency: int | None
) -> dict[str, ServerModel]:
    """Ask each model about a blank image, to learn whether it is there, sees it, and gives probabilities."""
    url = check_address(url, "--server").removesuffix("/chat/completions")
    if concurrency is not None and concurrency < 1:
        raise PrivlabelError("Give a --concurrency of 1 or more.")
    if not is_local(url):
        plain = "" if url.startswith("https:") else " The connection is not encrypted."
        log.warning(
            "%s will be sent to %s, which is not this machine.%s",
            "Your images" if seeing else "The replies",
            url,
            plain,
        )
    models = {}
    for name in dict.fromkeys([*seeing, *text_only]):
        model = ServerModel(name, url, resolution or (512 if "smolvlm" in name.casefold() else 1024), concurrency or 8)
        Family().check(model.resolution, "")
        with model.open() as backend:
            models[name] = replace(model, dialect=backend.try_out(with_image=name in seeing))
    return models


class ServerBackend:
    batch_size = 1

    def __init__(self, model: ServerModel, http: httpx.Client, pool: ThreadPoolExecutor) -> None:
        self.resolution = model.resolution
        self.stopped = threading.Event()
        self._model, self._http, self._pool = model, http, pool
        self._trials = Trials(self._ask)

    def try_out(self, *, with_image: bool) -> Dialect:
        """Learn what the server takes, with no image of the user's."""
        dialect, text_only = self._trials.for_text()
        if _is_blocked(text_only["choices"][0]):
            raise PrivlabelError(f"The server at {self._model.url} blocks even a harmless question. Check its filter.")
        dialect, reply = self._trials.for_scores(dialect, self._grey(_GREY_SIDE) if with_image else None)
        sizes = [(one.get("usage") or {}).get("prompt_tokens") or 0 for one in (text_only, reply)]
        if with_image and not all(sizes):
            log.warning("The server reports no token counts, so it cannot be checked that it looks at the images.")
        elif with_image and sizes[1] <= sizes[0]:
            raise PrivlabelError(
                f"The server at {self._model.url} drops the image: the prompt is no longer with it. "
                "Serve a vision model, with its projector (llama.cpp: --mmproj)."
            )
        return dialect if _steps(reply) else replace(dialect, top_logprobs=0)

    def prepare(self, image: Image.Image, system: str | None) -> Shown:
        return Prepared(image, self._picture(image))

    def score(
        self,
        images: Sequence[Shown | None],
        questions: Sequence[str],
        choices: Choices,
        system: str | None = None,
    ) -> list[list[Probabilities]]:
        dialect = self._model.dialect
        if system:
            with_system = self._dialect_for([Request(TRIAL_QUESTION, 0, system)], TRIAL_TOKENS, has_image=False)
            dialect = replace(dialect, system_role=with_system.system_role)

        def score_one(picture: str | None, question: str) -> Probabilities:
            call = Call(question, 3 if choices.bracketed else 1, picture, system, temperature=0, scores=True)
            reply = self._ask(dialect, call)
            if _is_blocked(reply["choices"][0]):
                return Probabilities(0, 0, BLOCKED)
            if not _steps(reply) and reply["choices"][0]["message"].get("content"):
                raise PrivlabelError(
                    f"The server gives no log-probabilities. Start it with them enabled, or use --preset paper. {_KEPT}"
                )
            return _read_score(_steps(reply), choices)

        def score_image(image: Shown | None) -> list[Probabilities]:
            scores = self._about(image, score_one, questions, partial(Probabilities, 0, 0))
            if any(score.obstacle == NOT_FINITE for score in scores):
                trial = score_one(self._picture(None if image is None else trial_picture()), TRIAL_QUESTION)
                if trial.obstacle == NOT_FINITE:
                    raise PrivlabelError(
                        f"The server computes NaN even on a trial of privlabel's own. Run it in another dtype. {_KEPT}"
                    )
            return scores

        return list(map(score_image, images))

    def generate(self, image: Shown | None, requests: Sequence[Request], max_tokens: int) -> list[Reply]:
        dialect = self._dialect_for(requests, max_tokens, has_image=image is not None)

        def generate_one(picture: str | None, request: Request) -> Reply:
            choice = self._ask(dialect, _call(request, max_tokens, picture))["choices"][0]
            text = choice["message"].get("content") or choice["message"].get("refusal") or ""
            return Reply(text.strip(), choice.get("finish_reason") == "length", _is_blocked(choice))

        return self._about(image, generate_one, requests, lambda _: Reply("", truncated=False))

    def _dialect_for(self, requests: Sequence[Request], max_tokens: int, *, has_image: bool) -> Dialect:
        """Tried once for each kind of request, with no image or text of the user's."""
        # A cap on tokens is often what the prompt leaves of the context, so the trial's prompt is the longer one.
        longest = max(len(f"{one.system or ''} {one.text}") for one in requests)
        length = _SPARE_CHARACTERS * (2 + longest // _SPARE_CHARACTERS)
        text = " ".join([TRIAL_QUESTION] * (length // len(TRIAL_QUESTION)))
        system = "Be brief." if any(one.system for one in requests) else None
        like_them = replace(requests[0], text=text, seed=LARGEST_SEED, system=system)
        trial = _call(like_them, max_tokens, "grey" if has_image else None)
        known = self._model.reply_dialects
        if trial not in known:
            try:
                found = self._try_replies(trial, self.resolution)
            except RefusedError:  # It may refuse only the largest pictures.
                found = self._try_replies(trial, _GREY_SIDE)
            told = {loss for dialect in known.values() for loss in dialect.losses()}
            for loss in found.losses():
                if loss not in told:
                    log.warning("The server %s.", loss)
            known[trial] = found
        return known[trial]

    def _try_replies(self, trial: Call, side: int) -> Dialect:
        return self._trials.for_replies(self._model.dialect, replace(trial, picture=trial.picture and self._grey(side)))

    def _about(
        self,
        image: Shown | None,
        ask: Callable[[str | None, Item], Result],
        items: Sequence[Item],
        refused: Callable[[str], Result],
    ) -> list[Result]:
        """An image that the server refuses, though it takes another, must not stop the run on every resume."""
        ask_one = partial(ask, self._picture(image))
        for _ in range(2):  # The server may only have been down until the other image came.
            try:
                # The first request fills the server's cache with the image, and the rest find it there.
                return [ask_one(items[0]), *self._pool.map(ask_one, items[1:])]
            except RefusedError as error:
                if image is None:
                    raise
                reason = str(error).removesuffix(_KEPT)
                for item in items:  # Any fault that is not the image's shows here too.
                    ask(self._grey(_GREY_SIDE), item)
        log.warning("One image has no answers. %s", reason)
        return [refused(NOT_FINITE if _UNWRITABLE in reason else "the server refused the image")] * len(items)

    def _grey(self, side: int) -> str | None:
        return self._picture(Image.new("RGB", (side, side), "grey"))

    def _picture(self, image: Shown | None) -> str | None:
        if image is None:
            return None
        if isinstance(image, Prepared):
            return str(image.inputs)
        return data_address("image/jpeg", jpeg_bytes(fitted(image, self.resolution), self.resolution, 95))

    def _ask(self, dialect: Dialect, call: Call) -> Any:
        url, body = self._model.url, {"model": self._model.name, **dialect.body(call)}

        def pause(seconds: float) -> None:
            if self.stopped.wait(seconds):
                raise PrivlabelError("The run has stopped.")

        try:
            response = with_retries(lambda: self._http.post(f"{url}/chat/completions", json=body), pause)
        except httpx.TransportError as error:
            stalled = isinstance(error, httpx.ReadTimeout)
            cause = "stalls. Lower --concurrency, or restart it" if stalled else "cannot be reached. Check that it runs"
            raise PrivlabelError(f"The server at {url} {cause}. {_KEPT}") from None
        if _blocks_request(response, (call.text, call.system or "", self._model.name)):
            return {"choices": [{"message": {}, "finish_reason": "content_filter"}]}
        return self._parsed(response)

    def _parsed(self, response: httpx.Response) -> Any:
        status, url = response.status_code, self._model.url
        if status == 401:
            raise PrivlabelError(f"The server at {url} refused the key. Set OPENAI_API_KEY.")
        if status == 404:
            raise PrivlabelError(
                f"There is no {self._model.name!r} at {url}. Check the name, and that the address ends in /v1."
            )
        if not response.is_success:
            # A server can echo the request, and with it the image.
            detail = re.sub(r"[\w+/=-]{40,}", "...", " ".join(response.text[:2000].split()))[:200]
            advice = "Check that the key in OPENAI_API_KEY may use this model. " if status == 403 else ""
            raise (RefusedError if status in (400, 403, 413, 422, 500) else PrivlabelError)(
                f"The server at {url} answered HTTP {status}: {detail}. {advice}{_KEPT}"
            )
        try:
            reply = response.json()
            if _is_blocked(choice := reply["choices"][0]):
                choice["message"] = choice.get("message") or {}
            choice["message"].keys()
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise PrivlabelError(
                f"{url} does not answer as an OpenAI server does ({first_line(error)}). Check the address."
            ) from None
        return reply


def _call(request: Request, max_tokens: int, picture: str | None) -> Call:
    return Call(max_tokens=max_tokens, picture=picture, **asdict(request))


def _is_blocked(choice: Mapping[str, Any]) -> bool:
    return bool(_BLOCKED_REPLY.search(str(choice.get("finish_reason"))))


def _blocks_request(response: httpx.Response, sent: Sequence[str]) -> bool:
    """Whether a content filter turned it down, as opposed to a fault that the user must mend."""
    if response.status_code not in (400, 403, 422):
        return response.status_code == 451
    explanation = response.text[:20_000]
    for text in sent:  # A server can echo the request, whose own words prove nothing.
        for form in (text, json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]):
            explanation = explanation.replace(form, "")
    return bool(_BLOCKED_REQUEST.search(explanation))


def _steps(reply: Any) -> list[Any]:
    return [
        step for step in (reply["choices"][0].get("logprobs") or {}).get("content") or () if step.get("top_logprobs")
    ]


def _read_score(steps: Sequence[Mapping[str, Any]], choices: Choices) -> Probabilities:
    """Sum the likeliest first tokens by meaning, and look behind an opening bracket."""
    totals, weight, least = {True: 0.0, False: 0.0}, 1.0, 1.0
    for step in steps:
        # llama.cpp writes null for NaN and for minus infinity alike, but some token must be possible.
        drawn, *logs = (
            -math.inf if one.get("logprob") is None else float(one["logprob"]) for one in (step, *step["top_logprobs"])
        )
        if any(map(math.isnan, (drawn, *logs))) or not math.isfinite(max(logs)):
            return Probabilities(0, 0, NOT_FINITE)
        listed = [math.exp(value) for value in logs]
        least = min(least, weight * min(*listed, max(1 - sum(listed), _ROUNDING)))
        for entry, p in zip(step["top_logprobs"], listed, strict=True):
            start = entry["token"].strip(" \n[*\u0120\u2581").casefold()
            for means_yes, words in ((True, choices.yes), (False, choices.no)):
                totals[means_yes] += (
                    weight * p * any(word == start or (len(start) >= 3 and word.startswith(start)) for word in words)
                )
        if step["token"].strip(" \n[*"):
            break
        weight *= math.exp(drawn)
    # An answer that is not listed is less likely than the last that is, and than all the rest, but not impossible.
    floor = least / 2 if any(totals.values()) else 0
    return Probabilities(totals[True] or floor, totals[False] or floor)
