"""What the sandbox has accepted, refused and counted."""

import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import msgspec

from beacon.message import Attachment

REFUSALS_KEPT = 1000
POLL_SECONDS = 0.005


class Received(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """A message that a provider accepted, as one recipient would get it."""

    provider: str
    channel: str
    to: str
    subject: str | None = None
    text: str | None = None
    html: str | None = None
    headers: dict[str, str] = {}
    data: dict[str, str] = {}
    sender: str | None = None
    sender_name: str | None = None
    reply_to: str | None = None
    attachments: tuple[Attachment, ...] = ()
    expires_at: float | None = None
    track_clicks: bool = True
    id: str | None = None
    message_id: str
    at: float = msgspec.field(default_factory=time.time)


class Refused(msgspec.Struct, frozen=True, kw_only=True):
    """A request that got an error, or no answer (then `status` is None)."""

    provider: str
    to: list[str]
    status: int | None
    code: int | str | None = None
    reason: str
    at: float = msgspec.field(default_factory=time.time)


class Filter(msgspec.Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True):
    to: str | None = None
    channel: str | None = None
    provider: str | None = None
    containing: str | None = None

    def matches(self, message: Received) -> bool:
        return (
            self.to in (None, message.to)
            and self.channel in (None, message.channel)
            and self.provider in (None, message.provider)
            and (
                self.containing is None
                or any(
                    self.containing in part for part in (message.subject, message.text, message.html) if part
                )
            )
        )


class Inbox:
    """Safe to use from any thread."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self.clear()

    def clear(self) -> None:
        with self._lock:
            self._messages: list[Received] = []
            self._by_address: defaultdict[str, list[Received]] = defaultdict(list)
            self._refusals: deque[Refused] = deque(maxlen=REFUSALS_KEPT)
            self._requests: Counter[tuple[str, str | None]] = Counter()
            self._providers: set[str] = set()

    def __len__(self) -> int:
        return len(self._messages)

    @contextmanager
    def request(self, provider: str, addresses: Iterable[str]) -> Iterator[None]:
        """Count a request. Other threads see the count and what the block records together."""
        with self._lock:
            self._providers.add(provider)
            for address in {None, *addresses}:
                self._requests[provider, address] += 1
            yield

    def accept(self, messages: Iterable[Received]) -> None:
        with self._lock:
            for message in messages:
                self._messages.append(message)
                self._by_address[message.to].append(message)

    def refuse(self, refusal: Refused) -> None:
        with self._lock:
            self._refusals.append(refusal)

    def requests(self, provider: str | None = None, to: str | None = None) -> int:
        with self._lock:
            return sum(self._requests[name, to] for name in self._providers if provider in (None, name))

    def refusals(self) -> list[Refused]:
        with self._lock:
            return list(self._refusals)

    def latest(self, count: int | None = None) -> list[Received]:
        with self._lock:
            return self._messages[0 if count is None else max(0, len(self._messages) - count) :]

    def find(self, wanted: Filter) -> list[Received]:
        return [message for message in self._candidates(wanted)[:] if wanted.matches(message)]

    def wait_for(self, count: int, timeout: float, wanted: Filter) -> list[Received]:
        deadline = time.monotonic() + timeout
        source: list[Received] = []
        found: list[Received] = []
        seen = 0
        while True:
            # The lists only grow, so each look starts where the last ended, unless `clear` replaced them.
            if (current := self._candidates(wanted)) is not source:
                source, found, seen = current, [], 0
            fresh = source[seen:]
            seen += len(fresh)
            found += filter(wanted.matches, fresh)
            if len(found) >= count:
                return found
            if time.monotonic() >= deadline:
                raise TimeoutError(
                    f"Wanted {count} matching {wanted!r} within {timeout} s, and found {len(found)}.\n"
                    + self._summary()
                )
            time.sleep(POLL_SECONDS)

    def _candidates(self, wanted: Filter) -> list[Received]:
        with self._lock:
            return self._messages if wanted.to is None else self._by_address.get(wanted.to, [])

    def _summary(self) -> str:
        lines = [f"The sandbox accepted {len(self)} messages from {self.requests()} requests. The latest:"]
        for message in self.latest(10):
            content = message.subject or message.text or message.html or ""
            lines.append(f"  accepted  {message.provider} {message.to} {content[:80]!r}")
        for refusal in self.refusals()[-10:]:
            lines.append(
                f"  refused   {refusal.provider} {refusal.to[:3]} {refusal.status} {refusal.reason!r}"
            )
        return "\n".join(lines)
