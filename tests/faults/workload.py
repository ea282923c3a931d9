"""A host that commits and rolls back notifications. Add a row to KINDS for a new way of sending."""

import itertools
import json
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import psycopg

from beacon import Recipient

# Written in each transaction that sends, so it knows how a commit ended even if the host never heard.
_ASKED = "CREATE TABLE asked (key text, channel text, address text)"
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
        return {_FIELDS[channel]: [to] if channel == "push" else to for channel, to in self.addresses.items()}


def to_guests(system, connection, type, people):
    requests = [system.request(p.key, type, to=Recipient(**p.fields)) for p in people]
    system.beacon.send_many(connection, requests)


def to_users(system, connection, type, people):
    _copy(connection, "users", [(p.key, json.dumps(p.fields)) for p in people])
    system.beacon.send_many(connection, [system.request(p.key, type, user_id=p.key) for p in people])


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
)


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
        system.sql(_ASKED)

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
        addresses = {"sms": f"+1415{2_000_000 + self.written}", "email": f"{key}@example.com", "push": key}
        return Person(key, {channel: addresses[channel] for channel in channels})


def _copy(connection, table, rows):
    with connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)
