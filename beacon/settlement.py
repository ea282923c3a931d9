"""What becomes of a delivery after each turn: an ending, or a time to try again."""

import random
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

from msgspec import Struct

from beacon.enums import PRIORITIES, Priority, Status
from beacon.message import Outcome, Verdict
from beacon.payload import notification_row
from beacon.request import DIGEST_PREFIX
from beacon.settings import Retry

MAX_DOUBTS = 3
CRASHES_BEFORE_ALONE = 2
MAX_CRASHES = 5
HOLD_SECONDS = 10.0
HIGH_RECEIPT_WAIT = 5.0

T = TypeVar("T")
Attempt = tuple[str | None, Outcome]
"""A provider's name, and its outcome."""

# Among several providers' outcomes the one that counts is the first here: a delivery that may have
# gone is not repeated, and one that some provider may yet take is not given up.
_PRECEDENCE = (
    Verdict.SENT,
    Verdict.UNKNOWN,
    Verdict.OPTED_OUT,
    Verdict.BAD_ADDRESS,
    Verdict.TRANSIENT,
    Verdict.ACCOUNT,
    Verdict.THROTTLED,
    Verdict.REJECTED,
    Verdict.NO_ROUTE,
)
_NOT_TAKEN = frozenset({Verdict.TRANSIENT, Verdict.ACCOUNT, Verdict.NO_ROUTE})
_ENDINGS = {
    Verdict.SENT: Status.SENT,
    Verdict.OPTED_OUT: Status.SUPPRESSED,
    Verdict.BAD_ADDRESS: Status.BOUNCED,
    Verdict.REJECTED: Status.FAILED,
    Verdict.NO_ROUTE: Status.FAILED,
}


class Delivery(Struct, gc=False):
    """A leased row: a delivery, or a notification that waits for fan-out."""

    id: int
    key: str
    user_id: str | None
    type: str
    rank: int
    waited: bool
    """Whether it was replayed or put off before its first attempt; before fan-out, whether it has a status."""
    attempts: int
    doubts: int
    crashes: int
    since: float
    """When it first fell due."""
    address: bytes
    """The sealed Destination, or before fan-out the sealed Envelope."""
    context: bytes
    """None, for a row that its batch had no room to load."""
    expires_at: float | None = None
    cancelled: bool = False
    step: int | None = None

    @property
    def is_digest(self) -> bool:
        return self.key.startswith(DIGEST_PREFIX)

    @property
    def priority(self) -> Priority:
        return PRIORITIES[self.rank]

    @property
    def row(self) -> bytes:
        return notification_row(self.key, self.user_id, self.type)


class Settlement(Struct, omit_defaults=True, gc=False):
    id: int
    status: Status | None = None
    """None leaves it open, until `due_at`."""
    reason: str | None = None
    provider: str | None = None
    message_id: str | None = None
    due_at: float | None = None
    attempts: int = 0
    """This and the next two are added to the row's counts."""
    doubts: int = 0
    crashes: int = 0
    since: float | None = None
    alone: bool = False
    retry: bool = False
    """Whether the task that settles it will itself come back for it."""
    destination: bytes | None = None
    matched_by_message_id: bool = False


class Receipts(NamedTuple):
    """What a channel's providers tell us afterwards."""

    wait: float = 0
    expected_from: frozenset[str] = frozenset()
    """The providers whose receipt can settle a doubt."""
    unechoed: frozenset[str] = frozenset()
    """Those whose receipts name only their own id."""


def decisive(attempts: Iterable[Attempt]) -> Attempt:
    return min(attempts, key=lambda attempt: _PRECEDENCE.index(attempt[1].verdict))


def in_order(providers: Sequence[T], delivery: Delivery) -> Sequence[T]:
    """The primary is first, except after a send that ended in doubt."""
    return providers[::-1] if delivery.doubts % 2 else providers


def falls_back(verdict: Verdict, priority: Priority) -> bool:
    """Whether the next provider is tried at once. Only HIGH passes over one that is merely busy."""
    return verdict in _NOT_TAKEN or (verdict is Verdict.THROTTLED and priority is Priority.HIGH)


def backoff(attempt: int, retry: Retry, jitter: float) -> float:
    """The wait after failed attempt number `attempt`: it doubles, and `jitter` (0 to 1) takes up to half off."""
    return min(retry.max_delay, retry.first_delay * 2.0 ** min(attempt - 1, 60)) * (1 - jitter / 2)


class Judge:
    """Settles the deliveries of one batch. They share a jitter, so those that fail together stay a batch."""

    def __init__(self, retry: Retry, now: float, receipts: Receipts) -> None:
        self.now = now
        self._receipts = receipts
        self._retry = retry
        self._jitter = random.random()

    def attempted(self, delivery: Delivery, provider: str | None, outcome: Outcome) -> Settlement:
        verdict = outcome.verdict
        settlement = Settlement(
            delivery.id,
            _ENDINGS.get(verdict),
            outcome.reason or None,
            provider,
            outcome.message_id,
            attempts=1,
        )
        if settlement.status:
            settlement.matched_by_message_id = provider in self._receipts.unechoed
            return settlement
        settlement.reason = outcome.reason or verdict.value
        wait = backoff(delivery.attempts + 1, self._retry, self._jitter)
        if verdict is Verdict.THROTTLED:
            settlement.attempts = 0
            wait = outcome.retry_after or self._retry.first_delay
        elif verdict is Verdict.UNKNOWN:
            settlement.doubts = 1
            wait = max(wait, self._receipt_wait(delivery, provider))
            if delivery.doubts + 1 >= MAX_DOUBTS:
                return _give_up(settlement, f"{MAX_DOUBTS} attempts that may have been sent")
        if delivery.attempts + settlement.attempts >= self._retry.attempts:
            return _give_up(settlement, f"{self._retry.attempts} attempts")
        if self.now - delivery.since >= self._retry.give_up_after:
            return _give_up(settlement, "give-up-after had passed")
        wait = max(wait, outcome.retry_after or 0)
        settlement.due_at = min(self.now + wait, delivery.since + self._retry.give_up_after)
        return settlement

    def _receipt_wait(self, delivery: Delivery, provider: str | None) -> float:
        """`provider` is None where it isn't known which one was called."""
        wait, expected_from, _ = self._receipts
        if not (provider in expected_from if provider else expected_from):
            return 0
        return min(wait, HIGH_RECEIPT_WAIT) if delivery.priority is Priority.HIGH else wait

    def failed_for_now(self, delivery: Delivery, reason: str) -> Settlement:
        """The host's own code raised: retried like a provider's passing fault."""
        return self.attempted(delivery, None, Outcome(Verdict.TRANSIENT, reason))

    def held(self, delivery: Delivery, reason: str) -> Settlement:
        """Our own set-up is at fault, so it waits for as long as that takes."""
        return Settlement(delivery.id, reason=reason, due_at=self.now + HOLD_SECONDS)

    def put_back(self, delivery: Delivery) -> Settlement:
        """Its turn ended before it was tried, so it keeps its place in the queue."""
        return Settlement(delivery.id, due_at=min(delivery.since, self.now))

    def crashed(self, delivery: Delivery, settlement: Settlement) -> Settlement:
        """Its worker died without an answer for it, and it may be the cause."""
        settlement.crashes = 1
        settlement.alone = delivery.crashes + 1 >= CRASHES_BEFORE_ALONE
        settlement.reason = settlement.reason or "its worker stopped"
        if settlement.status is None and delivery.crashes + 1 >= MAX_CRASHES:
            return _give_up(settlement, f"{MAX_CRASHES} lost workers")
        return settlement


def postponed(delivery: Delivery, until: float, reason: str) -> Settlement:
    """A schedule or quiet hours. The time to give up is counted from their end, if nothing was tried yet."""
    return Settlement(delivery.id, reason=reason, due_at=until, since=None if delivery.attempts else until)


def _give_up(settlement: Settlement, after: str) -> Settlement:
    settlement.status, settlement.due_at = Status.FAILED, None
    settlement.reason = f"{settlement.reason} (gave up after {after})"
    return settlement
