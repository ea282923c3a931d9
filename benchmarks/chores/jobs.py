"""Each job fills the system to a size, and yields the seconds of each piece of work. A wrong result raises."""

import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import TypeVar

from beacon import NotificationRequest, Status, context, outbox
from beacon.payload import Destination, Envelope
from beacon.request import notification_id
from beacon.store import broadcasts
from beacon.store.database import Transaction
from benchmarks import workload
from benchmarks.chores.site import ROTATED, Site, expect
from benchmarks.drain import check_exactly_once

T = TypeVar("T")
Timings = Iterator[tuple[str, float]]

PRUNING = "Prune as many notifications"
_EVENTS_EACH = 10
_USER = "1"
_BROADCAST = "sale"

_AGE = """
BEGIN; SET LOCAL session_replication_role = replica;
UPDATE beacon.notification_status SET updated_at = now() - interval '31 days';
COMMIT
"""
_WAITING_TO_PRUNE = (
    "SELECT count(*) FROM pg_locks WHERE relation = 'beacon.pruning'::regclass AND NOT granted"
)


def digests_for_many(site: Site, size: int) -> Timings:
    yield f"Digest events, {_EVENTS_EACH} for each user", _digests(site, size, lambda n: n // _EVENTS_EACH)


def digests_for_one(site: Site, size: int) -> Timings:
    yield "Digest events, all for one user", _digests(site, size, lambda _: int(_USER))


def _digests(site: Site, size: int, user_of: Callable[[int], int]) -> float:
    started = site.send(_request("COMMENT", n, user_of(n)) for n in range(size))
    site.wait_until_idle()
    seconds = time.monotonic() - started
    heard = Counter((to, line) for to, text in site.new_messages().elements() for line in text.splitlines())
    wanted = Counter((workload.address(user_of(n)), workload.context(n)["order"]) for n in range(size))
    expect("the digests' lines", heard, wanted)
    return seconds


def inbox(site: Site, size: int) -> Timings:
    """One user's inbox, from its filling to their erasure."""
    inbox = site.beacon.inbox
    started = site.send(_request("NOTE", n, int(_USER)) for n in range(size))
    site.wait_until_idle()
    yield "Deliver to one user's inbox", time.monotonic() - started

    page, seconds = _quick(lambda: inbox.list(_USER))
    expect("a page's entries", len(page.entries), min(size, 20))
    yield "List a page of that inbox", seconds
    unread, seconds = _quick(lambda: inbox.unread(_USER))
    expect("unread entries", unread, size)
    yield "Count its unread entries", seconds
    marked, seconds = _timed(lambda: inbox.mark_read(_USER, [entry.id for entry in page.entries]))
    expect("entries marked", marked, len(page.entries))
    yield "Mark a page read", seconds

    command = [sys.executable, "-m", "beacon", "-c", str(site.beacon.folder / ROTATED), "keys", "rotate"]
    output, seconds = _timed(lambda: subprocess.check_output(command, text=True))
    expect("the inbox was re-encrypted", f"Re-encrypted {size:,} in inbox" in output, True)
    yield "`beacon keys rotate`, with those notifications and entries", seconds

    rest, seconds = _timed(lambda: inbox.mark_read(_USER))
    expect("entries marked", marked + rest, size)
    yield "Mark all read", seconds
    erased, seconds = _timed(lambda: site.beacon.forget(_USER))
    expect("what was erased", (erased.notifications, erased.inbox_entries), (size, size))
    yield "`forget` that user", seconds


def failed_broadcast(site: Site, size: int) -> Timings:
    """A broadcast of which every delivery is a dead letter, from its replay to its pruning."""
    beacon, before = site.beacon, site.sent()
    _load_failed_broadcast(site, size)
    started = time.monotonic()
    expect("dead letters replayed", beacon.replay(all=True), size)
    yield "Replay dead letters: the call", time.monotonic() - started
    site.wait_for(site.sent, before + size)
    yield "Replay dead letters: until all are sent", time.monotonic() - started
    check_exactly_once(site.new_messages(), size)

    progress, seconds = _quick(lambda: beacon.broadcast_progress(_BROADCAST))
    expect("the progress", (progress.waiting, progress.deliveries), (0, {Status.SENT: size}))
    yield "The progress of a broadcast to as many", seconds

    site.database.execute(_AGE)
    with site.database.transaction():  # the clock starts as upkeep, which has come round, is let through
        site.database.execute("LOCK beacon.pruning; UPDATE beacon.pruning SET due_at = '-infinity'")
        site.wait_for(lambda: site.value(_WAITING_TO_PRUNE), 1)
    started = time.monotonic()
    site.wait_for(lambda: site.value("SELECT (due_at > now())::int FROM beacon.pruning"), 1)
    yield PRUNING, time.monotonic() - started
    left = site.value("SELECT count(*) FROM beacon.notification_status WHERE channel IS NOT NULL")
    expect("deliveries left", left, 0)


def _load_failed_broadcast(site: Site, size: int) -> None:
    """As workers would have left it a month ago. The broadcast itself has seq 1, and its users follow."""
    payloads, id, envelope = site.beacon.payloads, notification_id(_BROADCAST), Envelope(("sms",))
    long_ago = site.value("SELECT (now() - interval '31 days')::text")
    columns = "seq, created_at, broadcast, id, priority, key, user_id, type, envelope, context"
    with site.database.transaction(), site.database.cursor() as cursor:
        with cursor.copy(f"COPY beacon.notification ({columns}) FROM STDIN") as copy:
            copy.write_row((1, long_ago, None, id, 1, _BROADCAST, None, "SHIPPED", b"", b""))
            for n in range(size):
                packed = context.pack(workload.context(n))
                row = outbox.row(payloads, f"{_BROADCAST}/{n}", str(n), "SHIPPED", 1, envelope, packed)
                own = row.id, 1, row.key, row.user_id, row.type, row.envelope, row.context
                copy.write_row((n + 2, long_ago, id, *own))
        broadcasts.move_on(Transaction(site.database), id, size, str(size - 1))
        columns = "id, since, failed_at, channel, status, reason, destination"
        with cursor.copy(f"COPY beacon.notification_status ({columns}) FROM STDIN") as copy:
            copy.write_row((1000, long_ago, None, None, "SENT", None, None))
            for n in range(size):
                delivery = (n + 2) * 1000 + 1
                to = payloads.seal_destination(Destination(workload.address(n), 0), delivery)
                copy.write_row((delivery, long_ago, long_ago, "sms", "FAILED", "HTTP 503", to))
        cursor.execute("DELETE FROM beacon.notification_queue")  # their hook was called back then


def _request(type: str, number: int, user: int) -> NotificationRequest:
    return NotificationRequest(
        idempotency_key=f"event-{number}", user_id=str(user), type=type, context=workload.context(number)
    )


def _timed(call: Callable[[], T]) -> tuple[T, float]:
    started = time.monotonic()
    return call(), time.monotonic() - started


def _quick(call: Callable[[], T]) -> tuple[T, float]:
    """The median of five calls, for one that changes nothing."""
    results, seconds = zip(*(_timed(call) for _ in range(5)), strict=True)
    return results[-1], statistics.median(seconds)
