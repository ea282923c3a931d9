"""Posts receipts back to the application, until it takes them."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Annotated

import aiohttp
from aiohttp import web
from msgspec import Meta, Struct
from yarl import URL

from beacon.errors import InvalidRequest
from beacon.sandbox.faults import Seconds
from beacon.sandbox.inbox import Received
from beacon.sandbox.provider import Event, Fate, Post, Provider

CONCURRENCY = 16
BATCH_SECONDS = 0.05
RETRY_SECONDS = 0.1
TIMEOUT_SECONDS = 15


class Destination(Struct, frozen=True, forbid_unknown_fields=True):
    public_url: str | None
    delay: Seconds = 0


class Report(Struct, frozen=True, forbid_unknown_fields=True):
    to: str
    event: Event | int
    code: int | None = None


class Reply(Struct, frozen=True, forbid_unknown_fields=True):
    from_number: Annotated[str, Meta(min_length=1)]
    text: str


@dataclass
class _Round:
    """What is owed since the last `clear`. Work left over from an earlier round is dropped."""

    pending: int = 0
    batches: dict[tuple[Provider, str], list[Fate]] = field(default_factory=dict)


class Courier:
    """`follow` is called on the server's thread, and the rest on any."""

    def __init__(self) -> None:
        self._destination = Destination(None)
        self._reports: dict[str, tuple[Event, int | None]] = {}
        self._round = _Round()
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._queue: asyncio.Queue[tuple[_Round, Post]] = asyncio.Queue()

    @property
    def pending(self) -> int:
        return self._round.pending

    def aim(self, destination: Destination) -> None:
        if destination.public_url is not None and not _is_loopback(destination.public_url):
            raise InvalidRequest("The sandbox posts receipts only to loopback, such as http://127.0.0.1:8000")
        self._destination = destination

    def report(self, report: Report) -> None:
        event = report.event
        self._reports[report.to] = ("failed", event) if isinstance(event, int) else (event, report.code)

    def clear(self) -> None:
        self._reports = {}
        self._round = _Round()

    def follow(self, provider: Provider, messages: list[Received]) -> None:
        """Owe a receipt for each of these accepted messages, if receipts are on."""
        destination = self._destination
        if destination.public_url is None:
            return
        fates = [Fate(each, *self._reports.get(each.to, ("delivered", None))) for each in messages]
        if fates := [fate for fate in fates if fate.event != "none"]:
            owed = self._round
            self._count(owed, len(fates))
            target = (provider, _webhook(destination.public_url, provider))
            asyncio.get_running_loop().call_later(destination.delay, self._gather, owed, target, fates)

    def send(self, provider: Provider, make: Callable[[str], Post]) -> None:
        """Owe one post, which `make` builds for the provider's webhook URL."""
        public_url, loop, owed = self._destination.public_url, self._loop, self._round
        if public_url is None or loop is None:
            raise InvalidRequest("Receipts are off: start the sandbox, and tell it where to post them")
        post = make(_webhook(public_url, provider))
        self._count(owed, 1)
        loop.call_soon_threadsafe(self._queue.put_nowait, (owed, post))

    async def running(self, app: web.Application) -> AsyncIterator[None]:
        """An aiohttp clean-up context. What is still owed at its end is dropped."""
        self._queue = asyncio.Queue()
        self._loop = asyncio.get_running_loop()
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(TIMEOUT_SECONDS)) as session:
            carriers = [asyncio.create_task(self._carry(session)) for _ in range(CONCURRENCY)]
            yield
            self._loop, self._round = None, _Round()
            for carrier in carriers:
                carrier.cancel()
            await asyncio.wait(carriers)

    def _gather(self, owed: _Round, target: tuple[Provider, str], fates: list[Fate]) -> None:
        first = target not in owed.batches
        owed.batches.setdefault(target, []).extend(fates)
        if first:
            wait = BATCH_SECONDS if target[0].batches_receipts else 0
            asyncio.get_running_loop().call_later(wait, self._flush, owed, target)

    def _flush(self, owed: _Round, target: tuple[Provider, str]) -> None:
        provider, webhook = target
        fates = owed.batches.pop(target)
        posts = [post for post in provider.receipts(fates, webhook) if _is_loopback(post.url)]
        self._count(owed, sum(post.events for post in posts) - len(fates))
        for post in posts:
            self._queue.put_nowait((owed, post))

    async def _carry(self, session: aiohttp.ClientSession) -> None:
        while True:
            owed, post = await self._queue.get()
            if owed is not self._round:
                continue
            if await _taken(session, post):
                self._count(owed, -post.events)
            else:
                # To the back of the queue, so that a post which always fails holds up no other.
                await asyncio.sleep(RETRY_SECONDS)
                self._queue.put_nowait((owed, post))

    def _count(self, owed: _Round, change: int) -> None:
        with self._lock:
            owed.pending += change


async def _taken(session: aiohttp.ClientSession, post: Post) -> bool:
    # The URL goes as it was signed, and a redirect could lead off this machine.
    with suppress(aiohttp.ClientError, OSError, ValueError):
        url = URL(post.url, encoded=True)
        async with session.post(url, data=post.body, headers=post.headers, allow_redirects=False) as answer:
            await answer.read()
            return 200 <= answer.status < 300
    return False


def _webhook(public_url: str, provider: Provider) -> str:
    return f"{public_url.rstrip('/')}/notifications/webhooks/{provider.name}"


def _is_loopback(text: str) -> bool:
    try:
        url = URL(text, encoded=True)
        host = url.host or ""
        return url.scheme in ("http", "https") and (host == "localhost" or ip_address(host).is_loopback)
    except ValueError:
        return False
