"""Encrypting every stored value anew under the first key, while the system runs."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from uuid import UUID

from beacon.encryption import KEY_ID_SIZE, Keyring
from beacon.errors import Corrupt, MissingKey
from beacon.lanes import BATCH_BYTES
from beacon.payload import CONTEXT, ENVELOPE, delivery_row, inbox_row, notification_row
from beacon.store.cluster import SECRET_BINDING
from beacon.store.database import Database, as_json

PAGE = 2000
_PASSES = 4
_HEADER = 16
"""A value's key id and random nonce: while they are unchanged, so is the value."""


class _Column(NamedTuple):
    table: str
    name: str
    order: str
    """An indexed order to walk in."""
    start: tuple[object, ...]
    bound_to: str
    binding: Callable[..., bytes]


def _part(prefix: bytes) -> Callable[..., bytes]:
    return lambda *row: prefix + notification_row(*row)


# In the order in which data flows, so a row that moves on meanwhile is met later.
_COLUMNS = (
    _Column("outbox", "envelope", "id, seq", (UUID(int=0), 0), "key, user_id, type", _part(ENVELOPE)),
    _Column("outbox", "context", "id, seq", (UUID(int=0), 0), "key, user_id, type", _part(CONTEXT)),
    _Column("notification", "envelope", "seq", (0,), "key, user_id, type", _part(ENVELOPE)),
    _Column("notification", "context", "seq", (0,), "key, user_id, type", _part(CONTEXT)),
    _Column("notification_status", "destination", "id", (0,), "id AS delivery_id", delivery_row),
    _Column("inbox", "content", "delivery_id", (0,), "delivery_id AS id, user_id", inbox_row),
    _Column("secret", "wrapped", "only_row", (False,), "0", lambda _: SECRET_BINDING),
)

# Values that are erased or under the first key come back NULL.
_NEXT_PAGE = f"""
SELECT * FROM (
    SELECT sum(coalesce(octet_length(sealed), 0)) OVER (ROWS UNBOUNDED PRECEDING)
           - coalesce(octet_length(sealed), 0) < {BATCH_BYTES} AS fits, *
    FROM (
        SELECT ctid::text, CASE WHEN substring({{name}} FOR {KEY_ID_SIZE}) NOT IN (%(key_id)s, '') THEN {{name}} END
               AS sealed, {{order}}, {{bound_to}}
        FROM beacon.{{table}} WHERE ({{order}}) > ({{after}}) ORDER BY {{order}} LIMIT %(limit)s) AS page
) AS sized WHERE fits
"""

# It waits for no lock, so it can't deadlock with the pipeline. What it skips is left for the next pass.
_REPLACE_IF_UNCHANGED = f"""
WITH free AS MATERIALIZED (
    SELECT t.ctid AS place, r.sealed
    FROM json_to_recordset(%(rows)s::json) AS r(place tid, header text, sealed text)
    JOIN beacon.{{table}} AS t ON t.ctid = r.place
    WHERE substring(t.{{name}} FOR {_HEADER}) = decode(r.header, 'base64') FOR UPDATE OF t SKIP LOCKED)
UPDATE beacon.{{table}} AS t SET {{name}} = decode(free.sealed, 'base64') FROM free WHERE t.ctid = free.place
"""


@dataclass(slots=True)
class Rotation:
    rewritten: Counter[str] = field(default_factory=Counter)
    """Values by table."""
    unreadable: Counter[str] = field(default_factory=Counter)
    """Values by table and cause. They are left as they are."""
    settled: bool = False
    """Whether a whole pass found nothing more that it could rewrite."""

    @property
    def old_keys_can_go(self) -> bool:
        return self.settled and not self.unreadable


def rotate(database: Database, keyring: Keyring) -> Rotation:
    """Each page commits, and what is done is passed over, so a run that was stopped is resumed by another."""
    rotation = Rotation()
    for _ in range(_PASSES):
        rotation.unreadable.clear()
        if not sum(_rotate_column(database, keyring, column, rotation) for column in _COLUMNS):
            rotation.settled = True
            break
    return rotation


def _rotate_column(database: Database, keyring: Keyring, column: _Column, rotation: Rotation) -> int:
    """Returns how many readable values it found under another key."""
    names = [f"after{place}" for place in range(len(column.start))]
    select = _NEXT_PAGE.format(**column._asdict(), after=", ".join(f"%({name})s" for name in names))
    after, found = dict(zip(names, column.start, strict=True)), 0
    while True:
        with database.transaction() as transaction:
            page = transaction.rows(select, key_id=keyring.key_id, limit=PAGE, **after)
        if not page:
            return found
        after = dict(zip(names, page[-1][3:], strict=False))
        if rows := _resealed(keyring, column, page, rotation.unreadable):
            found += len(rows)
            with database.transaction() as transaction:
                replace = _REPLACE_IF_UNCHANGED.format(**column._asdict())
                rotation.rewritten[column.table] += transaction.run(replace, rows=as_json(rows))


def _resealed(
    keyring: Keyring, column: _Column, page: list[Any], unreadable: Counter[str]
) -> list[dict[str, object]]:
    rows = []
    for _, place, sealed, *rest in page:
        if sealed is None:
            continue
        binding = column.binding(*rest[len(column.start) :])
        try:
            new = keyring.seal(keyring.open(sealed, binding), binding)
        except (MissingKey, Corrupt) as why:
            unreadable[f"{column.table}: {why}"] += 1
        else:
            rows.append({"place": place, "header": sealed[:_HEADER], "sealed": new})
    return rows
