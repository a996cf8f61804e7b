"""How many search results a public figure's name has."""

import os
import time
from dataclasses import dataclass
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any

import httpx
import pandas as pd

from privlabel.core.errors import PrivlabelError, require_choice
from privlabel.core.messages import log, progress
from privlabel.core.system.http import check_address, is_local, with_retries
from privlabel.curation.subjects.records import Records
from privlabel.curation.subjects.table import PUBLIC, read_subjects

# MediaWiki allows 200 requests a minute.
SECONDS_BETWEEN_REQUESTS = 0.35
_ENDPOINTS = {"mediawiki": "https://en.wikipedia.org/w/api.php", "serpapi": "https://serpapi.com/search.json"}


@dataclass(frozen=True)
class Source:
    kind: str
    endpoint: str
    contact: str

    @property
    def name(self) -> str:
        """Two wikis are two sources."""
        return self.kind if self.endpoint == _ENDPOINTS[self.kind] else f"{self.kind}:{self.endpoint}"

    def parameters(self, query: str) -> dict[str, str]:
        if self.kind == "serpapi":
            return {"engine": "google", "q": query, "api_key": os.environ["SERPAPI_API_KEY"].strip()}
        search = {"action": "query", "list": "search", "srinfo": "totalhits", "srlimit": "1", "srprop": ""}
        return search | {"srsearch": query, "format": "json"}

    def read(self, reply: Any) -> int | None:
        try:
            if self.kind == "mediawiki":
                return int(reply["query"]["searchinfo"]["totalhits"])
            total = int(reply["search_information"]["total_results"])
        except (KeyError, TypeError, ValueError):
            return None
        # SerpApi is known to report 0 or 10 when it could not read the figure.
        return total if total > 10 else None


def choose_source(kind: str, endpoint: str | None, contact: str | None) -> Source:
    require_choice("source", kind, _ENDPOINTS)
    if kind == "mediawiki" and not (contact and contact.isascii() and contact.isprintable()):
        raise PrivlabelError("MediaWiki asks every client for a contact. Give --contact with your email address.")
    if kind == "serpapi" and not os.environ.get("SERPAPI_API_KEY"):
        raise PrivlabelError("SerpApi needs a key. Set SERPAPI_API_KEY, or use --source mediawiki.")
    return Source(kind, check_address(endpoint, "--endpoint") if endpoint else _ENDPOINTS[kind], contact or "")


def cached_counts(records: Records, source: str) -> dict[str, int]:
    """The latest count of each query."""
    return {entry["query"]: entry["count"] for entry in records.counts if entry["source"] == source}


def fetch_counts(table: Path, source: Source, records: Records, *, refresh: bool) -> pd.DataFrame:
    """Only public figures' queries are sent. Each count is saved as it comes, and a failed one stays unknown."""
    subjects = read_subjects(table, records.has_withdrawn)
    known = {} if refresh else cached_counts(records, source.name)
    queries = {s.query: s.key for s in subjects if s.basis == PUBLIC and s.query not in known}
    if queries:
        log.info("Sending the names of %d public figures to %s.", len(queries), source.endpoint)
    headers = {"User-Agent": f"privlabel/{version('privlabel')} ({source.contact})"}
    with (
        httpx.Client(headers=headers, timeout=60, trust_env=not is_local(source.endpoint)) as http,
        progress("Counting", len(queries), "names") as advance,
    ):
        for query, key in queries.items():
            if (total := _fetch(http, source, query)) is None:
                log.warning("%s gave no usable count for %s, so it stays unknown.", source.kind, query)
            else:
                entry = {"subject": key, "source": source.name, "query": query, "count": total}
                records.counts.append(entry | {"date": date.today().isoformat()})
                records.save(table)
            advance(1)
            time.sleep(SECONDS_BETWEEN_REQUESTS)
    frame = pd.DataFrame(records.counts, columns=["query", "count", "source", "date"])
    return frame[frame["source"] == source.name].drop_duplicates("query", keep="last", ignore_index=True)


def _fetch(http: httpx.Client, source: Source, query: str) -> int | None:
    kept = "The counts so far are kept, and the same command continues."
    try:
        response = with_retries(lambda: http.get(source.endpoint, params=source.parameters(query)))
    except httpx.TransportError:
        # Its own message can hold the address, and with it the key.
        raise PrivlabelError(f"Cannot reach {source.endpoint}. Check the network. {kept}") from None
    if response.status_code == 429:
        raise PrivlabelError(f"The quota or rate limit at {source.kind} is used up. Wait, or raise it. {kept}")
    if response.status_code in (401, 403):
        raise PrivlabelError(f"{source.kind} refused the request. Check the key or the contact. {kept}")
    try:
        return source.read(response.json()) if response.is_success else None
    except ValueError:
        return None
