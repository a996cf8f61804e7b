"""Addresses, and requests that wait when a server asks them to and try again when it stumbles."""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from urllib.parse import urlsplit

import httpx

from privlabel.core.errors import PrivlabelError

ATTEMPTS = 5
FIRST_WAIT_SECONDS = 1.0
LONGEST_WAIT_SECONDS = 300
_PASSING = (408, 429, 500, 502, 503, 504)


def is_passing(response: httpx.Response) -> bool:
    return response.status_code in _PASSING


def with_retries(
    send: Callable[[], httpx.Response],
    pause: Callable[[float], object] = time.sleep,
    passes: Callable[[httpx.Response], bool] = is_passing,
) -> httpx.Response:
    """The first lasting response, or the last one. A wait that is too long to sit out is not cut short."""
    for attempt in range(ATTEMPTS - 1):
        wait = FIRST_WAIT_SECONDS * 2**attempt
        try:
            response = send()
        except httpx.TransportError:
            pause(wait)
            continue
        wait = max(wait, _retry_after(response))
        if not passes(response) or wait > LONGEST_WAIT_SECONDS:
            return response
        pause(wait)
    return send()


def _retry_after(response: httpx.Response) -> float:
    text = response.headers.get("retry-after", "0")
    try:
        return float(text) if text[:1].isdigit() else (parsedate_to_datetime(text) - datetime.now(UTC)).total_seconds()
    except (ValueError, TypeError):
        return 0


def check_address(url: str, setting: str) -> str:
    url = url.strip().rstrip("/")
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and "@" not in parts.netloc
    except ValueError:
        usable = False
    if not usable:
        raise PrivlabelError(f"{setting} must be an address that starts with http:// or https://, without a password.")
    return url


def is_local(url: str) -> bool:
    return urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")
