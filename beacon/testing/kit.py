"""What both kits share: taking over a Beacon, the clock and the assertions."""

import signal
import time
from abc import ABC, abstractmethod
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from typing import Any, Self, TypedDict, Unpack

from beacon.client import Beacon
from beacon.enums import Channel, Status
from beacon.errors import BeaconError
from beacon.message import Message, Verdict
from beacon.records import NotificationStatus
from beacon.request import identifier, require_zone, type_name
from beacon.testing.fates import owner
from beacon.testing.host import HostInTest
from beacon.testing.ledger import Ledger, Write
from beacon.testing.providers import FakeProviders, Sent

_LEASE = 3600.0
"""Long enough to sit at a breakpoint in a resolver."""
_STOPS = 50
"""`advance` stops at this many due times exactly, and then covers what is left in as many strides."""


class Filters(TypedDict, total=False):
    user_id: object
    channel: Channel | str
    type: str
    key: object
    to: str
    provider: str
    containing: str
    """Looked for in the subject, the text and the HTML."""


class Kit(ABC):
    """Use it as a context manager. Work is done when the test looks: in `sent`, an assertion or `status`."""

    def __init__(self, beacon: Beacon) -> None:
        self.beacon = beacon
        self._offset = 0.0
        self._sent: list[Sent] = []
        self._running = False

    def __enter__(self) -> Self:
        beacon = self.beacon
        if isinstance(beacon.writer, Ledger):
            raise BeaconError("this Beacon is already taken over: use one kit at a time")
        with ExitStack() as cleanup:
            cleanup.callback(setattr, beacon, "__dict__", vars(beacon))
            bound_to_database = ("database", "signer", "subscriptions", "items", "inbox")
            beacon.__dict__ = {k: v for k, v in vars(beacon).items() if k not in bound_to_database}
            beacon.settings = beacon.settings.model_copy(update={"lease": _LEASE})
            beacon.writer = self._ledger = Ledger(cleanup)
            beacon.clock = self._time
            vars(beacon)["status"] = self._status_now
            self._providers = FakeProviders(beacon.settings)
            self._host = HostInTest(beacon.settings, beacon.folder)
            self._set_up(cleanup)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def use_app(self, app: Any) -> None:
        """Run the resolver in this Flask app's context, in place of the app that the settings name."""
        self._host.app = app

    def never_commits(self, connection: object) -> None:
        """For a bare connection whose transaction is the test's own: what isn't rolled back counts as committed."""
        self._ledger.never_commit.append(owner(connection))

    def fail(
        self,
        channel: Channel | str | None = None,
        verdict: Verdict | str = Verdict.TRANSIENT,
        *,
        provider: str | None = None,
        times: int | None = None,
    ) -> None:
        """From now on, providers answer with `verdict`: for `times` calls, or until `recover`."""
        self.run()
        self._providers.fail(Channel(channel) if channel else None, provider, Verdict(verdict), times)

    def recover(self) -> None:
        self.run()
        self._providers.faults.clear()

    @property
    def now(self) -> datetime:
        """The real time, plus all that was advanced."""
        return datetime.fromtimestamp(self._time(), UTC)

    def advance(self, by: timedelta = timedelta(), /, *, to: datetime | None = None, **units: float) -> None:
        """Move on `to` a moment, or by a timedelta or its units, doing on the way what falls due."""
        self.run()
        if to is not None:
            require_zone(to, "to")
        seconds = (by + timedelta(**units)).total_seconds() + (to.timestamp() - self._time() if to else 0)
        if seconds < 0:
            raise ValueError(f"the clock only moves forward, and it is {self.now:%Y-%m-%d %H:%M:%S} UTC")
        end, stops, stride = self._offset + seconds, 0, 0.0
        while self._offset < end:
            due_at = self._next_due()
            wanted = end if due_at is None else due_at - time.time() + 0.001
            self._offset = min(end, max(wanted, self._offset + stride))
            self.run()
            if (stops := stops + 1) == _STOPS:
                stride = (end - self._offset) / _STOPS

    def run(self) -> None:
        """Do all that is committed and due."""
        __tracebackhide__ = True
        if self._running:  # the host's resolver or hook has asked for a status
            return
        self._running = True
        alarm = signal.getitimer(signal.ITIMER_REAL)  # a test's time-out, which the resolver's replaces
        try:
            self._work(self._ledger.take_committed())
            while committed := self._ledger.take_committed():
                self._work(committed)
        finally:
            self._running = False
            signal.setitimer(signal.ITIMER_REAL, *alarm)

    def sent(self, **filters: Unpack[Filters]) -> list[Sent]:
        """The messages that match every filter, oldest first."""
        __tracebackhide__ = True
        if unknown := filters.keys() - Filters.__annotations__:
            raise TypeError(f"unknown filter {min(unknown)}: use {', '.join(Filters.__annotations__)}")
        wanted: dict[str, Any] = dict(filters)
        for name, tidy in (("channel", Channel), ("type", type_name)):
            if name in wanted:
                wanted[name] = tidy(wanted[name])
        for name in ("user_id", "key"):
            if name in wanted:
                wanted[name] = identifier(wanted[name], name)
        to, part = wanted.pop("to", None), wanted.pop("containing", "")
        self.run()
        return [
            each
            for each in self._sent
            if all(getattr(each, name) == value for name, value in wanted.items())
            and (to is None or each.is_to(to))
            and any(part in text for text in (each.subject, each.text, each.html))
        ]

    def assert_sent(self, *, times: int | None = None, **filters: Unpack[Filters]) -> Sent:
        """At least one message matches, or exactly `times`. Returns the latest."""
        __tracebackhide__ = True
        if times is not None and times < 1:
            raise ValueError("times must be at least 1: use assert_not_sent for none")
        found = self.sent(**filters)
        if not found or times not in (None, len(found)):
            raise AssertionError(self._report(f"{times or 'at least 1'}", filters, found))
        return found[-1]

    def assert_not_sent(self, **filters: Unpack[Filters]) -> None:
        __tracebackhide__ = True
        if found := self.sent(**filters):
            raise AssertionError(self._report("no", filters, found))

    def otp(self, **filters: Unpack[Filters]) -> str:
        """The code in the latest message that matches; by default, of the type OTP."""
        __tracebackhide__ = True
        filters.setdefault("type", "OTP")
        return self.assert_sent(**filters).code

    def _report(self, expected: str, filters: Filters, found: list[Sent]) -> str:
        wanted = ", ".join(f"{name}={value!r}" for name, value in filters.items())
        unsent = [
            f"{key}: {each.channel or 'it'} is {each.status}"
            + (f" ({each.reason})" if each.reason else "")
            + (f", due at {each.due_at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC" if each.due_at else "")
            for key in self._ledger.keys
            if (status := self._status(key))
            for each in status.deliveries
            if each.status not in (Status.SENT, Status.DELIVERED)
        ]
        unsent += [f"{row.key}: its transaction is still open" for w in self._ledger.open for row in w.rows]
        unsent += [f"{key}: its transaction was rolled back" for key in self._ledger.rolled_back]
        lines = [f"expected {expected} message(s){wanted and ' with '}{wanted}, and found {len(found)}"]
        lines += ["Sent:", *(f"  {each}" for each in self._sent)] if self._sent else ["Nothing was sent."]
        lines += ["Not sent:", *(f"  {each}" for each in unsent)] if unsent else []
        return "\n".join(lines)

    def _time(self) -> float:
        return time.time() + self._offset

    def _record(self, key: str, user_id: str | None, provider: str, message: Message) -> None:
        content = message.to, message.subject, message.text, message.html
        self._sent.append(
            Sent(key, user_id, message.type, message.channel, provider, *content, self.now, message)
        )

    def _status_now(self, key: str) -> NotificationStatus | None:
        self.run()
        return self._status(identifier(key, "key"))

    @abstractmethod
    def _set_up(self, cleanup: ExitStack) -> None: ...

    @abstractmethod
    def _work(self, committed: list[Write]) -> None:
        """Take these in, and work until nothing is due."""

    @abstractmethod
    def _next_due(self) -> float | None: ...

    @abstractmethod
    def _status(self, key: str) -> NotificationStatus | None: ...
