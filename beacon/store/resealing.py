"""Where sealed values are stored, and how to swap them while the system runs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple
from uuid import UUID

from msgspec import Struct

from beacon.encryption import KEY_ID_SIZE
from beacon.lanes import BATCH_BYTES
from beacon.payload import CONTEXT, ENVELOPE, delivery_row, inbox_row, notification_row
from beacon.store.cluster import SECRET_BINDING
from beacon.store.database import Transaction, as_json

HEADER = 16
"""A value's key id and random nonce: while they are unchanged, so is the value."""


class SealedTable(NamedTuple):
    name: str
    columns: Mapping[str, bytes]
    """Those that are sealed, each with what it puts before the row's binding."""
    start: Mapping[str, object]
    """The columns of an indexed order to walk in, and values that come before every row's."""
    bound_to: str
    binding: Callable[..., bytes]


_PARTS = {"envelope": ENVELOPE, "context": CONTEXT}

# In the order in which data flows, so a row that moves on meanwhile is met later.
TABLES = (
    SealedTable("outbox", _PARTS, {"id": UUID(int=0), "seq": 0}, "key, user_id, type", notification_row),
    SealedTable("notification", _PARTS, {"seq": 0}, "key, user_id, type", notification_row),
    SealedTable("notification_status", {"destination": b""}, {"id": 0}, "id AS delivery_id", delivery_row),
    SealedTable("inbox", {"content": b""}, {"delivery_id": 0}, "delivery_id AS id, user_id", inbox_row),
    SealedTable("secret", {"wrapped": b""}, {"only_row": False}, "0", lambda _: SECRET_BINDING),
)

# Values that are erased or under the first key come back NULL.
_STALE = f"CASE WHEN substring({{0}} FOR {KEY_ID_SIZE}) NOT IN (%(key_id)s, '') THEN {{0}} END AS {{0}}"
_NEXT_PAGE = f"""
SELECT * FROM (
    SELECT sum({{size}}) OVER (ROWS UNBOUNDED PRECEDING) - ({{size}}) < {BATCH_BYTES} AS fits, *
    FROM (
        SELECT ctid::text, {{stale}}, {{order}}, {{bound_to}}
        FROM beacon.{{table}} WHERE ({{order}}) > ({{after}}) ORDER BY {{order}} LIMIT %(limit)s) AS page
) AS sized WHERE fits
"""

# It waits for no lock, so it can't deadlock with the pipeline. What it skips is left for the next pass.
_UNCHANGED = f"(r.old[{{1}}] IS NULL OR substring(t.{{0}} FOR {HEADER}) = decode(r.old[{{1}}], 'base64'))"
_REPLACE_IF_UNCHANGED = """
WITH free AS MATERIALIZED (
    SELECT t.ctid AS place, r.new FROM json_to_recordset(%(rows)s::json) AS r(place tid, old text[], new text[])
    JOIN beacon.{table} AS t ON t.ctid = r.place WHERE {unchanged} FOR UPDATE OF t SKIP LOCKED
), replaced AS (
    UPDATE beacon.{table} AS t SET {changes} FROM free WHERE t.ctid = free.place RETURNING free.new
)
SELECT coalesce(sum(cardinality(array_remove(new, NULL))), 0) FROM replaced
"""


class StaleRow(NamedTuple):
    place: str
    binding: bytes
    values: Sequence[bytes | None]
    """One for each sealed column; None if it needs nothing."""


class Replacement(Struct, gc=False):
    """Each list has a place for each sealed column, which is None to leave it alone."""

    place: str
    old: list[bytes | None]
    """The headers of the values that are replaced."""
    new: list[bytes | None]


def page(
    transaction: Transaction, table: SealedTable, after: Mapping[str, Any], key_id: bytes, limit: int
) -> tuple[list[StaleRow], Mapping[str, object] | None]:
    """The page's rows that have a value under another key, and where it ended: None if it was empty."""
    statement = _NEXT_PAGE.format(
        table=table.name,
        size=" + ".join(f"coalesce(octet_length({name}), 0)" for name in table.columns),
        stale=", ".join(map(_STALE.format, table.columns)),
        order=", ".join(after),
        after=", ".join(f"%({name})s" for name in after),
        bound_to=table.bound_to,
    )
    rows = transaction.rows(statement, key_id=key_id, limit=limit, **after)
    order = 2 + len(table.columns)
    bound = order + len(after)
    stale = [StaleRow(row[1], table.binding(*row[bound:]), row[2:order]) for row in rows if any(row[2:order])]
    return stale, dict(zip(after, rows[-1][order:bound], strict=True)) if rows else None


def replace(transaction: Transaction, table: SealedTable, rows: Sequence[Replacement]) -> int:
    """A row's values change in one update. Returns how many values did."""
    places = [(name, place) for place, name in enumerate(table.columns, 1)]
    statement = _REPLACE_IF_UNCHANGED.format(
        table=table.name,
        unchanged=" AND ".join(_UNCHANGED.format(*each) for each in places),
        changes=", ".join(
            f"{name} = coalesce(decode(free.new[{n}], 'base64'), t.{name})" for name, n in places
        ),
    )
    return int(transaction.row(statement, rows=as_json(rows))[0])
