"""Encrypting every stored value anew under the first key, while the system runs."""

from collections import Counter
from dataclasses import dataclass, field

from beacon.encryption import Keyring
from beacon.errors import Corrupt, MissingKey
from beacon.store import resealing
from beacon.store.database import Database
from beacon.store.resealing import HEADER, TABLES, Replacement, SealedTable, StaleRow

PAGE = 2000
_PASSES = 4


@dataclass(slots=True)
class Rotation:
    rewritten: Counter[str] = field(default_factory=Counter)
    """Values by table."""
    unreadable: Counter[str] = field(default_factory=Counter)
    """Values by table and cause. They are left as they are."""
    settled: bool = False
    """Whether a whole pass found nothing more that it could rewrite."""


def rotate(database: Database, keyring: Keyring) -> Rotation:
    """Each page commits, and what is done is passed over, so a run that was stopped is resumed by another."""
    rotation = Rotation()
    for _ in range(_PASSES):
        rotation.unreadable.clear()
        if not sum(_rotate_table(database, keyring, table, rotation) for table in TABLES):
            rotation.settled = True
            break
    return rotation


def _rotate_table(database: Database, keyring: Keyring, table: SealedTable, rotation: Rotation) -> int:
    """Returns how many rows had a readable value under another key."""
    after, found = table.start, 0
    while True:
        with database.transaction() as transaction:
            stale, end = resealing.page(transaction, table, after, keyring.key_id, PAGE)
        if end is None:
            return found
        after = end
        resealed = (_resealed(keyring, table, row, rotation.unreadable) for row in stale)
        if rows := [row for row in resealed if any(row.new)]:
            found += len(rows)
            with database.transaction() as transaction:
                rotation.rewritten[table.name] += resealing.replace(transaction, table, rows)


def _resealed(keyring: Keyring, table: SealedTable, row: StaleRow, unreadable: Counter[str]) -> Replacement:
    replacement = Replacement(row.place, [], [])
    for prefix, sealed in zip(table.columns.values(), row.values, strict=True):
        old = new = None
        if sealed:
            binding = prefix + row.binding
            try:
                old, new = sealed[:HEADER], keyring.seal(keyring.open(sealed, binding), binding)
            except (MissingKey, Corrupt) as why:
                unreadable[f"{table.name}: {why}"] += 1
        replacement.old.append(old)
        replacement.new.append(new)
    return replacement
