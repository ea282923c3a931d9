"""Dedup marks in PostgreSQL, for installations without Redis."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import json

from beacon.errors import DatabaseUnavailable
from beacon.ports import Marks
from beacon.store.database import Database, Transaction, as_json

# Only a claim waits for the disk. If a crash takes anything else, the result is at worst a doubt.
_NO_WAIT = "set_config('synchronous_commit', 'off', true)"

_OPEN = f"""
WITH opened AS (INSERT INTO beacon.marked_lease (lease) VALUES (%(lease)s) ON CONFLICT DO NOTHING)
SELECT {_NO_WAIT}
"""
_CLAIM = "SELECT beacon.claim(%(lease)s, %(keys)s::jsonb)"
_RECORD = f"SELECT beacon.record(%(lease)s, %(outcomes)s), {_NO_WAIT}"
_FENCE = """
INSERT INTO beacon.marked_lease (lease, opened, fenced) VALUES (%(lease)s, false, true)
ON CONFLICT (lease) DO UPDATE SET fenced = true RETURNING opened
"""
_MARKS = "SELECT coalesce(outcomes, claimed::text) FROM beacon.mark WHERE lease = %(lease)s ORDER BY seq"
_CLOSE = f"SELECT beacon.forget_marks(%(lease)s), {_NO_WAIT}"
_PRUNE = """
SELECT beacon.forget_marks(lease) FROM beacon.marked_lease
WHERE created_at < now() - interval '7 days' ORDER BY created_at LIMIT 100
"""


class PostgresMarks:
    def __init__(self, database: Database) -> None:
        self._database = database

    def open(self, lease: str) -> None:
        self._run(_OPEN, lease=lease)

    def claim(self, lease: str, keys: Sequence[str]) -> bool:
        return bool(self._run(_CLAIM, lease=lease, keys=as_json(dict.fromkeys(keys, ""))))

    def record(self, lease: str, outcomes: Mapping[str, str]) -> None:
        self._run(_RECORD, lease=lease, outcomes=as_json(outcomes))

    def fence(self, lease: str) -> Marks:
        try:
            with self._database.transaction() as transaction:
                (opened,) = transaction.row(_FENCE, lease=lease)
                rows = transaction.rows(_MARKS, lease=lease)
        except DatabaseUnavailable as error:
            raise ConnectionError(str(error)) from None
        return Marks({key: value for (row,) in rows for key, value in json.decode(row).items()}, opened)

    def close(self, lease: str) -> None:
        self._run(_CLOSE, lease=lease)

    def _run(self, statement: str, **arguments: object) -> Any:
        try:
            with self._database.autocommit() as connection:
                return connection.row(statement, **arguments)[0]
        except DatabaseUnavailable as error:
            raise ConnectionError(str(error)) from None


def prune(transaction: Transaction) -> None:
    """Forget the leases that no worker closed."""
    transaction.run(_PRUNE)
