"""The counts behind charts and metrics, and the changes that the status hook is told of."""

from collections.abc import Sequence

from beacon.enums import Channel, Status
from beacon.records import StatusChange
from beacon.store.database import Database, Transaction, id_array

_MERGE = """
WITH taken AS (
    DELETE FROM beacon.activity WHERE ctid = ANY(ARRAY(
        SELECT ctid FROM beacon.activity WHERE {} ORDER BY at LIMIT 20000 FOR UPDATE SKIP LOCKED))
    RETURNING *
)
INSERT INTO beacon.activity (at, merged, channel, status, count)
SELECT {}, true, channel, status, sum(count) FROM taken GROUP BY 1, channel, status
"""
_INTO_MINUTES = _MERGE.format("NOT merged AND at < date_trunc('minute', now())", "date_trunc('minute', at)")
_OLD = "at < date_trunc('hour', now()) - interval '48 hours'"
_INTO_TOTALS = _MERGE.format(
    f"{_OLD} AND EXISTS (SELECT FROM beacon.activity WHERE at > 'epoch' AND {_OLD})", "timestamptz 'epoch'"
)

_ENDED = """
SELECT s.id, n.key, n.type, n.user_id, s.channel, s.status, s.provider, s.reason, s.updated_at
FROM beacon.notification_status AS s JOIN beacon.notification AS n ON n.seq = s.id / 1000
WHERE s.id = ANY(%(ids)s::bigint[]) AND s.status NOT IN ('CREATED', 'QUEUED')
"""


def merge_activity(transaction: Transaction) -> None:
    transaction.run(_INTO_MINUTES)
    transaction.run(_INTO_TOTALS)


def ended(database: Database, ids: Sequence[int]) -> list[StatusChange]:
    with database.transaction() as transaction:
        return [
            StatusChange(id, key, type, user_id, channel and Channel(channel), Status(status), *rest)
            for id, key, type, user_id, channel, status, *rest in transaction.rows(_ENDED, ids=id_array(ids))
        ]
