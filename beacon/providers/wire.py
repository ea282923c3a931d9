"""The parts of HTTP that providers have in common."""

import math
import re
import string
import time
from base64 import b64encode
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import TypeVar

from msgspec import DecodeError, Raw
from msgspec.json import Decoder
from pydantic import SecretStr

from beacon.message import Outcome, Verdict
from beacon.providers.base import HttpResponse

T = TypeVar("T")

FORM = "application/x-www-form-urlencoded"
JSON = {"Content-Type": "application/json"}
MIN_WAIT = 1.0
MAX_WAIT = 3600.0

_LATEST_EPOCH_SECOND = 1e11
_SAFE = {char: char for char in string.ascii_letters + string.digits + "-._~"} | {" ": "+"}
_ESCAPES = [_SAFE.get(chr(byte), f"%{byte:02X}") for byte in range(256)]

_STATUSES = {
    401: (Verdict.ACCOUNT, "not authorised"),
    402: (Verdict.ACCOUNT, "payment required"),
    403: (Verdict.ACCOUNT, "forbidden"),
    404: (Verdict.ACCOUNT, "not found"),
    405: (Verdict.ACCOUNT, "method not allowed"),
    407: (Verdict.ACCOUNT, "the proxy wants credentials"),
    408: (Verdict.TRANSIENT, "request not received in time"),
    413: (Verdict.REJECTED, "too large"),
    429: (Verdict.THROTTLED, "too many requests"),
    451: (Verdict.ACCOUNT, "not allowed in this region"),
    503: (Verdict.TRANSIENT, "unavailable"),
}
_STATUS_CLASSES = {
    3: (Verdict.ACCOUNT, "redirected"),
    4: (Verdict.REJECTED, "refused"),
    5: (Verdict.UNKNOWN, "server error"),
}


def form_quote(text: str) -> str:
    """What `urllib.parse.quote_plus` returns, in less than half the time."""
    return text.encode().decode("latin-1").translate(_ESCAPES)


def seconds_left(expires_at: float, least: int, most: int) -> int:
    """The time until a message expires, within the range that a provider takes."""
    return min(max(math.ceil(expires_at - time.time()), least), most)


def safe_filename(name: str) -> str:
    """Without what would end or change the header that holds it, or name a folder."""
    return re.sub(r'[\x00-\x1f\x85\u2028\u2029"\\/;]|=(?=\?)', "_", name)


def basic_form_headers(user: str, password: SecretStr) -> dict[str, str]:
    login = b64encode(f"{user}:{password.get_secret_value()}".encode()).decode()
    return {"Authorization": f"Basic {login}", "Content-Type": FORM}


def decode(decoder: Decoder[T], body: bytes | Raw) -> T | None:
    """The JSON in `body`, or None: proxies and load balancers answer with pages of their own."""
    try:
        return decoder.decode(body)
    except (DecodeError, UnicodeDecodeError, RecursionError):
        return None


def meaning_of(text: str, meanings: Mapping[str, tuple[Verdict, str]]) -> tuple[Verdict, str] | None:
    """For a provider whose errors have no codes: the meaning of the first pattern that is in `text`."""
    return next((meanings[pattern] for pattern in meanings if re.search(pattern, text, re.IGNORECASE)), None)


def refusal(
    provider: str, response: HttpResponse, code: object = None, meaning: tuple[Verdict, str] | None = None
) -> Outcome:
    """The outcome of an answer that is no success. Without a `meaning`, its status decides."""
    verdict, phrase = (
        meaning
        or _STATUSES.get(response.status)
        or _STATUS_CLASSES.get(response.status // 100, (Verdict.UNKNOWN, "unreadable answer"))
    )
    return Outcome(
        verdict,
        f"{provider} {code or response.status}: {phrase}",
        retry_after=_wait(response) if verdict in (Verdict.THROTTLED, Verdict.TRANSIENT) else None,
    )


def _wait(response: HttpResponse) -> float | None:
    after = response.headers.get("Retry-After", "")
    try:
        if date := parsedate_tz(after):
            seconds = mktime_tz(date) - time.time()
        elif after:
            seconds = float(after)
        elif response.status == 429:
            # Other answers carry this header too, where it only says when the quota's window ends.
            reset = float(response.headers.get("X-RateLimit-Reset", ""))
            seconds = (reset / 1000 if reset > _LATEST_EPOCH_SECOND else reset) - time.time()  # Mailgun: ms
        else:
            return None
    except (ValueError, OverflowError):
        return None
    return None if math.isnan(seconds) else min(max(seconds, MIN_WAIT), MAX_WAIT)
