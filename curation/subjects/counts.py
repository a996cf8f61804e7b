"""How many search results a public figure's name has."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any

import httpx
import pandas as pd

from privlabel.core.errors import PrivlabelError, require_choice
from privlabel.core.messages import log, progress
from privlabel.core.system.http import check_address, is_local, is_passing, with_retries
from privlabel.core.tables.table import fold
from privlabel.core.wording import count, some
from privlabel.curation.subjects.records import Records
from privlabel.curation.subjects.subject_table import PUBLIC, Subject

# MediaWiki allows 200 requests a minute.
SECONDS_BETWEEN_REQUESTS = 0.35
_ENDPOINTS = {"mediawiki": "https://en.wikipedia.org/w/api.php", "serpapi": "https://serpapi.com/search.json"}
_DESCRIPTIONS = {"mediawiki": "the search of the English Wikipedia (MediaWiki)", "serpapi": "Google through SerpApi"}
# MediaWiki sends these with status 200.
_BUSY = (
    "cirrussearch-too-busy",
    "cirrussearch-backend-error",
    "maxlag",
    "ratelimited",
    "readonly",
    "internal_api_error",
)
# Values of SerpApi's `organic_results_state`.
_EMPTY = ("Fully empty", "Empty showing fixed spelling results")
_EXACT = ("Results for exact spelling", "Showing results for exact spelling despite spelling suggestion")
_MOST_FAILURES_IN_A_ROW = 3
_KEPT = "The counts so far are kept, and the same command continues."


class _QueryError(Exception):
    """The source has given an error, which may be about this query alone."""


class _NoCountError(Exception):
    """The source has answered, but not with a count for this query."""


class _OtherSpellingError(_NoCountError):
    """An earlier count may then be for that spelling too."""


@dataclass(frozen=True)
class SearchEngine:
    kind: str
    endpoint: str
    contact: str

    @property
    def name(self) -> str:
        """Two wikis are two sources."""
        return self.kind if self.endpoint == _ENDPOINTS[self.kind] else f"{self.kind}:{self.endpoint}"

    @property
    def key(self) -> str:
        return os.environ["SERPAPI_API_KEY"].strip() if self.kind == "serpapi" else ""

    def parameters(self, query: str) -> dict[str, str]:
        if self.kind == "serpapi":
            # `nfpr` asks Google not to correct the spelling, which it may do all the same.
            return {"engine": "google", "q": query, "nfpr": "1", "api_key": self.key}
        search = {"action": "query", "list": "search", "srinfo": "totalhits", "srlimit": "1", "srprop": ""}
        return search | {"srsearch": query, "format": "json"}


def describe_source(name: str) -> str:
    kind, _, endpoint = name.partition(":")
    return f"the number of results in {f'{kind} at {endpoint}' if endpoint else _DESCRIPTIONS[kind]}"


def choose_source(kind: str, endpoint: str | None, contact: str | None) -> SearchEngine:
    require_choice("source", kind, _ENDPOINTS)
    if kind == "mediawiki" and not (contact and contact.isascii() and contact.isprintable()):
        raise PrivlabelError("MediaWiki asks every client for a contact. Give --contact with your email address.")
    if kind == "serpapi" and not os.environ.get("SERPAPI_API_KEY", "").strip():
        raise PrivlabelError("SerpApi needs a key. Set SERPAPI_API_KEY, or use --source mediawiki.")
    return SearchEngine(kind, check_address(endpoint, "--endpoint") if endpoint else _ENDPOINTS[kind], contact or "")


def cached_counts(records: Records, source: str) -> dict[str, dict[str, Any]]:
    """Each query's entry."""
    return {entry["query"]: entry for entry in records.counts if entry["source"] == source}


def fetch_counts(
    table: Path, subjects: Iterable[Subject], source: SearchEngine, records: Records, *, refresh: bool
) -> pd.DataFrame:
    """Only public figures' queries are sent. Each count is saved as it comes, and a failed one stays unknown."""
    names = {subject.query: fold(subject.name) for subject in subjects if subject.basis == PUBLIC}
    known = {query: entry for query, entry in cached_counts(records, source.name).items() if query in names}
    if refresh and not any(entry.get("due") for entry in known.values()):  # Or else the last one goes on.
        for entry in known.values():
            entry["due"] = True
    queries = [query for query in names if query not in known or (refresh and known[query].get("due"))]
    if queries:
        log.info("Sending the names of %s to %s.", count(len(queries), "public figure"), source.endpoint)
    headers = {"User-Agent": f"privlabel/{version('privlabel')} ({source.contact})"}
    failures, in_a_row = {}, 0
    with (
        httpx.Client(headers=headers, timeout=60, trust_env=not is_local(source.endpoint)) as http,
        progress("Counting", len(queries), "names") as advance,
        _saving(table, records) as save,
    ):
        for query in queries:
            old, in_a_row = known.get(query, {}), in_a_row + 1
            try:
                new = {"count": _fetch(http, source, query), "date": date.today().isoformat()}
                new |= {"subject": names[query], "source": source.name, "query": query}
            except _QueryError as error:
                failures[query] = str(error)
                if in_a_row == _MOST_FAILURES_IN_A_ROW:
                    break
            except _NoCountError as error:
                new = {} if isinstance(error, _OtherSpellingError) else {k: v for k, v in old.items() if k != "due"}
                outcome = "The earlier count stays" if new else "Give a `query`, or a `tier`"
                log.warning("No count for %s: %s. %s.", query, error, outcome)
            if query not in failures:
                records.counts = [entry for entry in (*records.counts, new) if entry and entry is not old]
                save()
                in_a_row = 0
            advance(1)
            time.sleep(SECONDS_BETWEEN_REQUESTS)
        else:  # A query that always fails must not keep the next refresh from starting.
            for query in failures.keys() & known.keys():
                known[query].pop("due", None)
    if failures:
        raise PrivlabelError(
            f"{source.kind} gave an error for {some(list(failures), 3)}: {some(sorted(set(failures.values())), 3)}. "
            f"Check --endpoint and the `query` column. {_KEPT}"
        )
    return pd.DataFrame(cached_counts(records, source.name).values(), columns=["query", "count", "source", "date"])


@contextmanager
def _saving(table: Path, records: Records) -> Iterator[Callable[[], None]]:
    """Yields a function that saves, unless that would take over a tenth of the time. The end always saves."""
    next_at = 0.0

    def save() -> None:
        nonlocal next_at
        if (started := time.monotonic()) >= next_at:
            records.save(table)
            next_at = started + 10 * (time.monotonic() - started)

    try:
        yield save
    finally:
        records.save(table)


def _fetch(http: httpx.Client, source: SearchEngine, query: str) -> int:
    try:
        response = with_retries(lambda: http.get(source.endpoint, params=source.parameters(query)), passes=_is_busy)
    except httpx.TransportError:
        # Its own message can hold the address, and with it the key.
        raise PrivlabelError(f"Cannot reach {source.endpoint}. Check the network. {_KEPT}") from None
    said = _error_in(response).replace(source.key, "KEY") if source.key else _error_in(response)
    cause = said or f"status {response.status_code}"
    if response.status_code == 429:
        raise PrivlabelError(
            f"The quota or rate limit at {source.kind} is used up ({cause}). Wait, or raise it. {_KEPT}"
        )
    if response.status_code in (401, 403):
        raise PrivlabelError(f"{source.kind} refused the request ({cause}). Check the key or the contact. {_KEPT}")
    if _is_busy(response):
        raise PrivlabelError(f"{source.endpoint} is still busy or down ({cause}). Try again later. {_KEPT}")
    if not response.is_success:
        raise _QueryError(cause)
    try:
        reply = response.json()
        return _serpapi_count(reply) if source.kind == "serpapi" else int(reply["query"]["searchinfo"]["totalhits"])
    except (KeyError, TypeError, ValueError, AttributeError):
        raise _QueryError(said or "its reply is no search result") from None


def _error_in(response: httpx.Response) -> str:
    """MediaWiki's code and explanation, or SerpApi's sentence."""
    with suppress(KeyError, TypeError, ValueError):
        error = response.json()["error"]
        words = f"{error.get('code', 'error')}: {error.get('info', '')}" if isinstance(error, dict) else str(error)
        return " ".join(words.split()).rstrip(".:")[:300]
    return ""


def _is_busy(response: httpx.Response) -> bool:
    return is_passing(response) or _error_in(response).startswith(_BUSY)


def _serpapi_count(reply: Any) -> int:
    found = reply["search_information"]
    state = found.get("organic_results_state")
    if state in _EMPTY:
        return 0
    if state not in _EXACT and (state or found.get("showing_results_for")):
        raise _OtherSpellingError(
            f"Google showed the results of {found.get('showing_results_for', 'another spelling')}"
        )
    # SerpApi is known to report these when it could not read the figure.
    if found.get("total_results") in (None, 0, 10):
        raise _NoCountError("SerpApi could not read Google's figure")
    return int(found["total_results"])
