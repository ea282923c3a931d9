"""The table of subscriptions. A removed one leaves a tombstone, from which workers learn that it has gone."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct, json

from beacon import host_transaction
from beacon.errors import InvalidRequest
from beacon.store.database import Transaction, as_json
from beacon.watch.rules.subscription import Subscription

_decode = json.Decoder(Subscription).decode

_PUT = """
INSERT INTO beacon.subscription AS old (id, definition)
SELECT CAST(definition AS json) ->> 'id', definition FROM CAST(%s AS text) AS definition
ON CONFLICT (id) DO UPDATE
SET definition = excluded.definition, written_by = excluded.written_by,
    sources = array_remove(old.sources, '') || excluded.sources
RETURNING id"""

_REMOVE = """
UPDATE beacon.subscription
SET definition = NULL, sources = '{}', written_by = pg_current_xact_id(), removed_at = now()
WHERE id = %s AND definition IS NOT NULL
RETURNING id"""

# Each of these two is one statement, so that the snapshot is the very one that the rows were read in.
_EVERYTHING = """
SELECT pg_current_snapshot()::text, NULL
UNION ALL
SELECT NULL, definition FROM beacon.subscription WHERE definition IS NOT NULL"""

# What the old snapshot couldn't see had either not begun or not ended. Its xmin is no use as a bound: one long
# transaction would hold it back, and every later row would be read again each time.
# No new snapshot is given if a tombstone that the old one may not have seen has been pruned since.
_CHANGED = """
SELECT pg_current_snapshot()::text, NULL, NULL FROM beacon.subscription_pruning
WHERE only_row AND (
    pruned_by IS NULL OR pg_visible_in_snapshot(pruned_by, %(since)s::pg_snapshot)
    OR pruned_by >= pg_snapshot_xmax(pg_current_snapshot())  -- it was restored from another cluster
    OR pruned_through < pg_snapshot_xmin(%(since)s::pg_snapshot))
UNION ALL
SELECT NULL, id, definition FROM beacon.subscription
WHERE written_by >= pg_snapshot_xmax(%(since)s::pg_snapshot)
  AND written_by < pg_snapshot_xmax(pg_current_snapshot())
UNION ALL
SELECT NULL, id, definition FROM beacon.subscription
WHERE written_by = ANY (ARRAY(SELECT pg_snapshot_xip(%(since)s::pg_snapshot)))"""

_PRUNE = """
WITH pruned AS (
    DELETE FROM beacon.subscription WHERE id = ANY (ARRAY(
        SELECT id FROM beacon.subscription WHERE definition IS NULL AND removed_at < now() - interval '1 hour'
        ORDER BY removed_at LIMIT 10000 FOR UPDATE SKIP LOCKED))
    RETURNING written_by)
UPDATE beacon.subscription_pruning
SET pruned_by = pg_current_xact_id(),
    pruned_through = greatest(pruned_through, (SELECT written_by FROM pruned ORDER BY 1 DESC LIMIT 1))
WHERE only_row AND EXISTS (SELECT FROM pruned)"""

_GET = "SELECT definition FROM beacon.subscription WHERE id = %(id)s AND definition IS NOT NULL"

_PAGE = """
SELECT definition FROM beacon.subscription
WHERE id > %(after)s AND definition IS NOT NULL
  AND (%(item)s::text IS NULL OR coalesce(definition::json ->> 'item', '') = %(item)s)
  AND (%(id)s::text IS NULL OR id = %(id)s)
  AND (%(user_id)s::text IS NULL OR definition::json ->> 'user_id' = %(user_id)s)
  AND (%(notifier)s::text IS NULL OR definition::json ->> 'notifier' = %(notifier)s)
ORDER BY id LIMIT %(limit)s"""

_ONE_FILE_AT_A_TIME = "SELECT pg_advisory_xact_lock(hashtextextended('beacon.subscription', 0))"

_OF_SOURCE = "SELECT id, definition FROM beacon.subscription WHERE %(source)s = ANY (sources)"

_PUT_UNLESS_ANOTHERS = """
INSERT INTO beacon.subscription AS old (id, definition, sources)
SELECT key, value, ARRAY[%(source)s::text] FROM json_each_text(%(definitions)s::json)
ON CONFLICT (id) DO UPDATE
SET definition = excluded.definition, written_by = excluded.written_by,
    sources = CASE WHEN old.definition = excluded.definition THEN old.sources END || excluded.sources
WHERE old.definition IS NULL OR old.definition = excluded.definition OR %(source)s = ANY (old.sources)
RETURNING id"""

_SOURCES = "SELECT sources FROM beacon.subscription WHERE id = %(id)s"

_LET_GO = """
UPDATE beacon.subscription
SET sources = array_remove(sources, %(source)s), written_by = pg_current_xact_id(), removed_at = now(),
    definition = CASE WHEN cardinality(sources) > 1 THEN definition END
WHERE id = ANY (ARRAY(SELECT json_array_elements_text(%(ids)s::json))) AND %(source)s = ANY (sources)"""


class Changes(NamedTuple):
    put: list[Subscription]
    removed: list[str]
    token: str
    """The `since` of the next call."""
    whole: bool
    """Whether `put` is every subscription, so that any other has gone."""


class Tally(Struct, frozen=True):
    """What applying a file did to that file's subscriptions."""

    added: int
    changed: int
    removed: int
    unchanged: int


def changes(transaction: Transaction, since: str | None) -> Changes:
    """What has committed since an earlier call, in whatever order. With None, or after too long, everything."""
    rows = [] if since is None else transaction.rows(_CHANGED, since=since)
    if whole := not any(row[0] for row in rows):
        rows = transaction.rows(_EVERYTHING)
    return Changes(
        put=[_decode(row[-1]) for row in rows if row[-1]],
        removed=[row[1] for row in rows if not row[0] and not row[-1]],
        token=next(row[0] for row in rows if row[0]),
        whole=whole,
    )


def prune_tombstones(transaction: Transaction) -> None:
    """Their age only spares busy workers from reading everything again: `changes` is right at any age."""
    transaction.run(_PRUNE)


def put(holder: object, subscription: Subscription) -> None:
    """In the host's transaction."""
    host_transaction.execute(holder, _PUT, as_json(subscription))


def remove(holder: object, id: str) -> bool:
    """In the host's transaction."""
    return bool(host_transaction.execute(holder, _REMOVE, id))


def get(transaction: Transaction, id: str) -> Subscription | None:
    row = transaction.row(_GET, id=id)
    return _decode(row[0]) if row else None


def page(
    transaction: Transaction, wanted: dict[str, str], item: str | None, after: str, limit: int | None
) -> list[Subscription]:
    """In order of id, those whose fields have the `wanted` values. An empty `item` asks for those that name none."""
    fields = {name: wanted.get(name) for name in ("id", "user_id", "notifier")}
    rows = transaction.rows(_PAGE, **fields, item=item, after=after, limit=limit)
    return [_decode(definition) for (definition,) in rows]


def replace_source(transaction: Transaction, source: str, subscriptions: Iterable[Subscription]) -> Tally:
    """Make these the subscriptions of `source`, writing only the difference."""
    wanted = {each.id: as_json(each) for each in subscriptions}
    transaction.run(_ONE_FILE_AT_A_TIME)
    held = dict(transaction.rows(_OF_SOURCE, source=source))
    differing = {id: definition for id, definition in wanted.items() if held.get(id) != definition}
    written = transaction.rows(_PUT_UNLESS_ANOTHERS, source=source, definitions=as_json(differing))
    if len(written) < len(differing):
        taken = min(differing.keys() - {id for (id,) in written})
        owner = transaction.row(_SOURCES, id=taken)[0][0] or "Python or HTTP"
        raise InvalidRequest(
            f"subscription {taken!r}: a different one from {owner} has this id; remove that, or choose another id"
        )
    removed = transaction.run(_LET_GO, source=source, ids=as_json(list(held.keys() - wanted.keys())))
    added = len(wanted.keys() - held.keys())
    return Tally(added, len(differing) - added, removed, len(wanted) - len(differing))
