"""What the server needs from each provider's stand-in."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

import msgspec
from aiohttp import web

from beacon.sandbox.inbox import Received

_ATOM = r"[\w!#$%&'*+/=?^`{|}~-]+"
_LABEL = r"[^\W_]+(?:-+[^\W_]+)*"
EMAIL = re.compile(rf"{_ATOM}(?:\.{_ATOM})*@{_LABEL}(?:\.{_LABEL})+")
HEADER_NAME = re.compile(r"[!-9;-~]+")
JSON = {"Content-Type": "application/json"}

Event = Literal["delivered", "bounced", "failed", "complained", "none"]


class Refusal(Exception):
    """An error answer, before a provider gives it its shape."""

    def __init__(
        self, status: int, reason: str, *, code: int | str | None = None, field: str | None = None
    ) -> None:
        super().__init__(reason)
        self.status = status
        self.reason = reason
        self.code = code
        self.field = field


class Accepted(NamedTuple):
    messages: list[Received]
    response: web.Response


class Fate(NamedTuple):
    """What becomes of an accepted message."""

    message: Received
    event: Event
    code: int | None

    @property
    def arrives(self) -> bool:
        return self.event in ("delivered", "complained")


class Post(NamedTuple):
    """A signed request to the application."""

    url: str
    body: bytes
    headers: dict[str, str]
    events: int = 1


class Provider(ABC):
    """One provider's protocol. It only judges requests: the server records them and applies the faults."""

    name: ClassVar[str]
    channel: ClassVar[str]
    path: ClassVar[str]
    statuses: ClassVar[dict[int | str, int]] = {}
    """The HTTP status of each error code that doesn't come with a 400."""
    batches_receipts: ClassVar[bool] = False

    @abstractmethod
    def settings(self, url: str, folder: Path) -> dict[str, str]:
        """Its keys in beacon.yaml, other than `name` and `base-url`."""

    async def parse(self, request: web.Request) -> dict[str, Any] | None:
        """The body's fields, or None if it can't be read."""
        try:
            return msgspec.json.decode(await request.read(), type=dict[str, Any])
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return None

    @abstractmethod
    def addresses(self, fields: dict[str, Any]) -> list[str]:
        """Whom a request is for, as far as can be told. It may be one that `accept` will refuse."""

    @abstractmethod
    def accept(self, request: web.Request, fields: dict[str, Any] | None) -> Accepted:
        """Judge a send request, raising `Refusal` where the real service would refuse it."""

    @abstractmethod
    def error_body(self, refusal: Refusal) -> object:
        """The JSON that the real service sends with an error."""

    @abstractmethod
    def receipts(self, fates: list[Fate], webhook: str) -> list[Post]:
        """The posts that report these fates. `webhook` is the URL set in the provider's dashboard."""

    def error_response(self, refusal: Refusal) -> web.Response:
        return json_response(self.error_body(refusal), refusal.status)

    def retry_headers(self, seconds: float) -> dict[str, str]:
        return {"Retry-After": str(math.ceil(seconds))}

    def other_routes(self) -> Iterable[web.RouteDef]:
        return ()


def json_response(body: object, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(body), status=status, content_type="application/json")


def bearer_token(request: web.Request) -> str | None:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token if scheme.lower() == "bearer" else None


def byte_size(pairs: dict[str, str]) -> int:
    return sum(len(key.encode()) + len(value.encode()) for key, value in pairs.items())


def is_header(name: str, value: str) -> bool:
    return bool(HEADER_NAME.fullmatch(name)) and "\r" not in value and "\n" not in value
