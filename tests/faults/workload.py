"""A host that commits and rolls back notifications. Add a row to KINDS for a new way of sending."""

import itertools
import json
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import psycopg

from beacon import BroadcastRequest, Recipient

# Written in each transaction that sends, so it knows how a commit ended even if the host never heard.
_ASKED = "CREATE TABLE asked (key text, channel text, address text)"
_MEMBERS = "CREATE TABLE members (audience text, id text, PRIMARY KEY (audience, id))"
# The workload's key for each notification that carries one: `n7` for `all-n5/n7`, for `n7+again`,
# and for the digest that gathered `n7`.
_CARRIERS = r"""
CREATE VIEW carriers AS
SELECT substring(n.key FROM 'n\d+(?=\+|$)') AS key, coalesce(digest.seq, n.seq) AS seq
FROM beacon.notification AS n LEFT JOIN beacon.notification AS digest ON digest.id = n.digest
WHERE n.user_id IS NOT NULL OR n.key NOT LIKE 'all-%'
"""
_FIELDS = {"sms": "phone", "email": "email", "push": "push_tokens"}
_TRICKLE_SECONDS = 1.5
_TRICKLE_TRANSACTIONS = 15
_ROLLBACK_SHARE = 0.2


class Person(NamedTuple):
    key: str
    """The notification's key, which is also its text."""
    addresses: dict[str, str]

    @property
    def fields(self):
        outside = ((channel, to) for channel, to in self.addresses.items() if channel in _FIELDS)
        return {_FIELDS[channel]: [to] if channel == "push" else to for channel, to in outside}


def to_guests(system, connection, type, people):
    requests = [system.request(p.key, type, to=Recipient(**p.fields)) for p in people]
    system.beacon.send_many(connection, requests)


def to_users(system, connection, type, people):
    _copy(connection, "users", [(p.key, json.dumps(p.fields)) for p in people])
    system.beacon.send_many(connection, [system.request(p.key, type, user_id=p.key) for p in people])


def by_broadcast(system, connection, type, people):
    name = f"all-{people[0].key}"
    _copy(connection, "users", [(p.key, json.dumps(p.fields)) for p in people])
    _copy(connection, "members", [(name, p.key) for p in people])
    system.beacon.broadcast(connection, BroadcastRequest(idempotency_key=name, type=type, audience=name))


def twice(system, connection, type, people):
    """For a type capped at one. Both have the same text, so a broken cap shows as a repeat."""
    to_users(system, connection, type, people)
    again = [system.request(f"{p.key}+again", type, user_id=p.key, context={"text": p.key}) for p in people]
    system.beacon.send_many(connection, again)


def beside_cancelled(system, connection, type, people):
    """The cancelled ones' texts are owed to nobody, so they would show as strays."""
    to_users(system, connection, type, people)
    for person in people[::10]:
        key = f"{person.key}-cancelled"
        system.beacon.send(connection, system.request(key, type, user_id=person.key))
        system.beacon.cancel(connection, key)


class Kind(NamedTuple):
    type: str
    channels: tuple[str, ...]
    send: Callable


KINDS = (
    Kind("OTP", ("sms",), to_guests),
    Kind("PAYMENT_FAILED", ("sms", "email", "push"), to_users),
    Kind("PAYMENT_RECEIPT", ("email",), to_users),
    Kind("ORDER_CONFIRMATION", ("email",), to_guests),
    Kind("ENGAGEMENT", ("push",), to_users),
    Kind("PROMO", ("email",), to_guests),
    Kind("PROMO", ("email", "push"), by_broadcast),
    Kind("GATHERED", ("sms",), to_users),
    Kind("CAPPED", ("sms",), twice),
    Kind("ESCALATED", ("push", "sms"), to_users),
    Kind("ENGAGEMENT", ("push",), beside_cancelled),
    Kind("NOTED", ("push", "inbox"), to_users),
)

TYPES = {
    "GATHERED": {"channels": ["sms"], "digest": {"window": "500ms"}},
    "CAPPED": {"channels": ["sms"], "cap": {"count": 1, "per": "1h"}},
    "NOTED": {"channels": ["push", "inbox"]},
    "ESCALATED": {"channels": ["push", "sms"], "escalate": {"after": "500ms"}},
}


class Step(NamedTuple):
    """One transaction."""

    kind: Kind
    size: int
    commits: bool


def wave(random, size, kinds):
    """Steps that commit `size` notifications: half at once, then a trickle, with rollbacks among it."""
    steps = [Step(random.choice(kinds), size - size // 2, True)]
    cuts = sorted(random.randint(0, size // 2) for _ in range(_TRICKLE_TRANSACTIONS - 1))
    for start, end in itertools.pairwise([0, *cuts, size // 2]):
        if random.random() < _ROLLBACK_SHARE:
            steps.append(Step(random.choice(kinds), end - start + 1, False))
        if end > start:
            steps.append(Step(random.choice(kinds), end - start, True))
    return steps


class Host:
    def __init__(self, system):
        self.written = 0
        """How many notifications it began to send, committed or not."""
        self._system = system
        for statement in (_ASKED, _MEMBERS, _CARRIERS):
            system.sql(statement)

    def play(self, steps):
        for step in steps:
            self._system.wait(lambda step=step: self._try(step), "the database", 60)
            time.sleep(_TRICKLE_SECONDS / len(steps))

    def committed(self):
        """The address of every delivery that must be made, by key and channel."""
        return {(key, channel): to for key, channel, to in self._system.sql("SELECT * FROM asked")}

    def _try(self, step):
        """Each try has new keys, so a transaction that a crash undid is judged as a rollback."""
        with suppress(psycopg.OperationalError), self._system.connect() as connection:
            people = [self._person(step.kind.channels) for _ in range(step.size)]
            _copy(connection, "asked", [(p.key, *each) for p in people for each in p.addresses.items()])
            step.kind.send(self._system, connection, step.kind.type, people)
            if not step.commits:
                time.sleep(0.05)  # long enough for the relay to look
                connection.rollback()
            connection.commit()
            return True
        return False

    def _person(self, channels):
        self.written += 1
        key = f"n{self.written}"
        addresses = {"sms": f"+1415{2_000_000 + self.written}", "email": f"{key}@example.com"}
        return Person(key, {channel: addresses.get(channel, key) for channel in channels})


def _copy(connection, table, rows):
    with connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)
