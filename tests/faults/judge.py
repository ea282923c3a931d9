"""The verdict on a run. What was owed comes from the host's table, and what was sent from the sandbox."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from tests.faults import leases
from tests.faults.faults import LATENCY, MAX_IN_FLIGHT, SPOILED

# Termii's receipts give only the id that was in its answer, so they can't stand in for a lost one.
NOT_VOUCHED_FOR = frozenset({"termii"})
SEND_BATCHES = frozenset({"sendgrid", "mailgun"})

_UNFINISHED = """
SELECT DISTINCT asked.key FROM asked
LEFT JOIN (carriers AS n JOIN beacon.notification_status AS s ON s.id / 1000 = n.seq)
ON n.key = asked.key AND coalesce(s.channel, asked.channel) = asked.channel
WHERE coalesce(s.status, 'CREATED') IN ('CREATED', 'QUEUED')
"""

_SPARED = """
SELECT n.key, s.channel FROM carriers AS n JOIN beacon.notification_status AS s ON s.id / 1000 = n.seq
WHERE s.step > 0 AND s.status = 'CANCELLED' AND s.id / 1000 IN (
    SELECT id / 1000 FROM beacon.notification_status WHERE step = 0 AND status = 'DELIVERED')
"""


class Copy(NamedTuple):
    """One arrival of a delivery at a provider."""

    key: str
    channel: str
    provider: str
    at: float


@dataclass
class Doubt:
    """Of these arrivals, at most `limit` were in flight at a fault, and may be repeated."""

    copies: set[Copy]
    limit: int


@dataclass
class Verdict:
    figures: dict[str, int]
    violations: dict[str, list]
    """Each rule, with the cases that broke it."""

    @property
    def broken(self):
        return {rule: cases for rule, cases in self.violations.items() if cases}


def judge(system, host, strikes, stalls, *, receipts):
    owed = host.committed()
    keys = {key for key, _ in owed}
    arrivals, strays = defaultdict(list), []
    spared = set(system.sql(_SPARED))  # later steps of escalations whose first got through
    for copy, to in _arrivals(system):
        if owed.get((copy.key, copy.channel)) == to:
            arrivals[copy.key, copy.channel].append(copy)
        else:
            strays.append(copy)
    repeated = [copy for copies in arrivals.values() for copy in copies[:-1]]
    vouched = {copy for copy in repeated if receipts and copy.provider not in NOT_VOUCHED_FOR}
    expired = leases.expired(system)
    doubts = [*_held_by_workers(expired, strikes, arrivals), *_held_by_providers(strikes, stalls, arrivals)]
    statuses = system.sql("SELECT status, count(*) FROM beacon.notification_status GROUP BY 1 ORDER BY 1")
    return Verdict(
        {
            "faults": len(strikes),
            "unplanned stalls of the sandbox": len(stalls),
            "notifications committed": len(keys),
            "notifications rolled back": host.written - len(keys),
            "deliveries owed": len(owed),
            **{f"deliveries {status}": count for status, count in statuses},
            "leases that ran out": len(expired),
            "in flight at the faults": sum(min(doubt.limit, len(doubt.copies)) for doubt in doubts),
            "duplicates": len(repeated),
            **{f"duplicates after {name}": n for name, n in Counter(c.provider for c in repeated).items()},
        },
        {
            "lost": sorted(owed.keys() - arrivals.keys() - spared),
            "sent for a rollback": [copy for copy in strays if copy.key not in keys],
            "sent to a wrong address": [copy for copy in strays if copy.key in keys],
            "without a final status": [key for (key,) in system.sql(_UNFINISHED)],
            "repeated in spite of receipts": sorted(vouched),
            "repeated though not in flight": unexcused(repeated, doubts),
        },
    )


def _arrivals(system):
    for message in system.sandbox.received:
        yield Copy(message.text, message.channel, message.provider, message.at), message.to
    for (user_id,) in system.sql("SELECT DISTINCT user_id FROM beacon.inbox"):
        for entry in system.beacon.inbox.list(user_id).entries:
            yield Copy(entry.text, "inbox", "inbox", entry.created_at.timestamp()), user_id


def unexcused(repeated, doubts):
    """Charge each repeat to a fault that had it in flight, so one fault's slack can't cover for another."""
    room = [doubt.limit for doubt in doubts]
    places = {copy: [n for n, doubt in enumerate(doubts) if copy in doubt.copies] for copy in repeated}
    left = []
    for copy in sorted(repeated, key=lambda copy: len(places[copy])):
        place = max(places[copy], key=room.__getitem__, default=None)
        if place is None or not room[place]:
            left.append(copy)
        else:
            room[place] -= 1
    return left


def _held_by_workers(expired, strikes, arrivals):
    """A stopped worker leaves `max-in-flight` requests a batch in doubt; without its marks, all that it sent."""
    for lease in expired:
        during = [each.fault for each in strikes if each.began <= lease.ended and each.ended >= lease.began]
        sent = {
            copy
            for key in lease.keys
            for copy in arrivals.get((key, lease.channel), ())
            if lease.began <= copy.at <= lease.ended
        }
        if any(fault.loses_marks for fault in during):
            yield Doubt(sent, len(sent))
        elif any(fault.stops_worker for fault in during):
            yield Doubt(sent, MAX_IN_FLIGHT)


def _held_by_providers(strikes, stalls, arrivals):
    def between(began, ended):
        return {copy for copies in arrivals.values() for copy in copies if began <= copy.at <= ended}

    for strike in strikes:
        if strike.fault.loses_answers:
            each = MAX_IN_FLIGHT if strike.provider in SEND_BATCHES else 1
            sent = between(strike.began - LATENCY, strike.ended)
            yield Doubt({copy for copy in sent if copy.provider == strike.provider}, SPOILED * each)
    for span in stalls:
        sent = between(*span)
        yield Doubt(sent, len(sent))
