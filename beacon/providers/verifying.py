"""The checks that providers' webhooks have in common."""

import hmac
import re
import time
from typing import Annotated

from msgspec import Meta
from pydantic import SecretStr

from beacon.errors import BadSignature
from beacon.receipt import Event

Identifier = Annotated[str, Meta(pattern=r"\A[ -~]{0,998}\Z")]
"""A provider's id for a message or an event, fit to be stored."""

CHANGES_SUPPRESSIONS = frozenset(Event) - {Event.SENT, Event.DELIVERED, Event.FAILED}
"""These need a token, or a repeat could undo a later change. Repeating the others changes nothing."""

MISMATCH = "the signature doesn't match"

_CLOCK_ERROR = 3600


def required(key: SecretStr | None, setting: str = "webhook-key") -> str:
    if key is None:
        raise BadSignature(f"{setting} is not set")
    return key.get_secret_value()


def check_hmac(key: SecretStr | None, signed: bytes, algorithm: str, *signatures: str) -> None:
    """One of `signatures` must be the HMAC of `signed`, in hex."""
    expected = hmac.new(required(key).encode(), signed, algorithm).hexdigest()
    if not any(each.isascii() and hmac.compare_digest(each.lower(), expected) for each in signatures):
        raise BadSignature(MISMATCH)


def check_age(timestamp: str, *, hours: int) -> None:
    """`timestamp` is in seconds since the epoch."""
    if not re.fullmatch(r"[0-9]{1,12}", timestamp):
        raise BadSignature("the timestamp is missing or unreadable")
    if not -_CLOCK_ERROR <= time.time() - int(timestamp) <= hours * 3600:
        raise BadSignature(f"the timestamp is not from the last {hours} hours")
