"""The state that all workers share about each provider, and pauses of the relay."""

from collections.abc import Callable
from typing import TypeVar

from msgspec import json

from beacon.gate import State
from beacon.store.database import Database, as_json

T = TypeVar("T")

_READ = """
SELECT (SELECT state FROM beacon.provider_state WHERE name = %(name)s), date_part('epoch', clock_timestamp())
"""
_SWAP_IF_UNCHANGED = """
INSERT INTO beacon.provider_state AS old (name, state) VALUES (%(name)s, %(state)s)
ON CONFLICT (name) DO UPDATE SET state = excluded.state WHERE old.state = %(was)s
"""
_PAUSE_BULK = """
INSERT INTO beacon.pause (stage, from_rank, until) VALUES (%(stage)s, 1, to_timestamp(%(until)s))
ON CONFLICT (stage, from_rank) DO UPDATE SET until = excluded.until
"""


def change(database: Database, name: str, step: Callable[[State, float], T]) -> tuple[T, State]:
    """Apply `step` atomically. It takes no lock, so a frozen worker holds up nobody."""
    with database.autocommit() as connection:
        while True:
            was, now = connection.row(_READ, name=name)
            state = json.decode(was or "{}", type=State)
            result = step(state, now)
            stored = as_json(state)
            if stored == (was or "{}") or connection.run(
                _SWAP_IF_UNCHANGED, name=name, state=stored, was=was
            ):
                return result, state


def pause_bulk(database: Database, stage: str, until: float) -> None:
    """Keep the relay from publishing all but HIGH, so a backlog isn't churned while it can't be sent."""
    with database.autocommit() as connection:
        connection.run(_PAUSE_BULK, stage=stage, until=until)
