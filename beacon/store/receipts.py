"""Applying receipts. Any order or repetition of them ends in the same state."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct

from beacon.addresses import normalise
from beacon.enums import Channel, Status
from beacon.errors import InvalidRequest
from beacon.receipt import Event, Receipt
from beacon.signing import Signer
from beacon.store import suppressions
from beacon.store.database import Database, Transaction, as_json
from beacon.suppression import Cause

# A receipt moves a status only rightwards: proof of delivery beats any failure, and a late bounce beats that.
_ORDER = ("CREATED", "QUEUED", "SENT", "EXPIRED", "CANCELLED", "FAILED", "SUPPRESSED", "DELIVERED", "BOUNCED")
_PLACE = f"array_position(ARRAY{list(_ORDER)}, {{}})"
_STATUSES = {
    Event.SENT: Status.SENT,
    Event.DELIVERED: Status.DELIVERED,
    Event.FAILED: Status.FAILED,
    Event.BOUNCED: Status.BOUNCED,
}
_CAUSES = {
    Event.BOUNCED: Cause.BOUNCE,
    Event.COMPLAINED: Cause.COMPLAINT,
    Event.UNSUBSCRIBED: Cause.UNSUBSCRIBE,
    Event.OPTED_OUT: Cause.OPT_OUT,
}
_ABOUT_ADDRESSES = {*_CAUSES, Event.OPTED_IN}
_NEED_NO_REASON = {Status.SENT, Status.DELIVERED}
_UNNAMED = 0
"""Stands for the delivery of a receipt that echoes no id."""

_SPEND_IF_NEW = """
INSERT INTO beacon.receipt_token (token) SELECT json_array_elements_text(%(tokens)s::json) ORDER BY 1
ON CONFLICT DO NOTHING RETURNING token
"""

# Rows are locked in id order, as a settlement locks them. What is said about the message that a replay
# replaced is old news, unless it proves delivery. Between two reasons for one status, spelling decides.
_MOVE_FORWARD_ONLY = f"""
UPDATE beacon.notification_status AS s
SET status = r.status, reason = r.reason, provider = coalesce(r.provider, s.provider),
    message_id = coalesce(r.message_id, s.message_id), due_at = NULL, updated_at = now(),
    failed_at = CASE WHEN r.status = 'FAILED' THEN coalesce(s.failed_at, now()) END
FROM json_to_recordset(%(rows)s::json) AS r(id bigint, status text, reason text, provider text, message_id text)
WHERE s.id = r.id
  AND ({_PLACE.format("r.status")}, r.reason COLLATE "C") > ({_PLACE.format("s.status")}, s.reason COLLATE "C")
  AND (r.status = 'DELIVERED' OR (r.message_id = s.replayed_message_id) IS NOT TRUE)
"""

_KEEP_EARLY = """
INSERT INTO beacon.early_receipt (provider, message_id, status, reason)
SELECT * FROM json_to_recordset(%(rows)s::json) AS r(provider text, message_id text, status text, reason text)
RETURNING ctid::text
"""
_DUE_EARLY = """
SELECT ctid::text FROM beacon.early_receipt WHERE due_at <= now() ORDER BY due_at LIMIT 5000 FOR UPDATE SKIP LOCKED
"""
_TAKE_IF_MATCHED = """
DELETE FROM beacon.early_receipt AS e USING beacon.notification_status AS s
WHERE e.ctid = ANY(%(places)s::tid[]) AND s.matched_by_message_id AND s.message_id = e.message_id
  AND s.provider = e.provider
RETURNING s.id, e.status, e.reason, e.provider, e.message_id
"""
# After a day it must be another application's.
_DROP_OLD = """
DELETE FROM beacon.early_receipt WHERE ctid = ANY(%(places)s::tid[]) AND created_at < now() - interval '1 day'
"""
_TRY_LATER = """
UPDATE beacon.early_receipt SET due_at = now() + (now() - created_at) / 2 WHERE ctid = ANY(%(places)s::tid[])
"""
_PRUNE_TOKENS = """
DELETE FROM beacon.receipt_token WHERE token = ANY(ARRAY(
    SELECT token FROM beacon.receipt_token WHERE created_at < now() - interval '7 days'
    ORDER BY created_at LIMIT 5000 FOR UPDATE SKIP LOCKED))
"""


class Move(Struct, omit_defaults=True, gc=False):
    id: int
    status: str
    reason: str | None = None
    provider: str | None = None
    message_id: str | None = None


def record(
    database: Database,
    signer: Signer,
    provider: str | None,
    channel: Channel,
    receipts: Sequence[Receipt],
    *,
    echoes_id: bool = True,
) -> None:
    """Store a verified webhook's receipts in one transaction. Those of other installations are passed over."""
    with database.transaction() as transaction:
        moves, unmatched, about_addresses = [], [], []
        for receipt in _unseen(transaction, provider, receipts):
            id = signer.delivery_id(receipt.id) if receipt.id else _UNNAMED
            if id is None:
                continue
            if move := _move(id, receipt, provider):
                if id != _UNNAMED:
                    moves.append(move)
                elif move.message_id and not echoes_id:
                    unmatched.append(move)
            if receipt.address and receipt.event in _ABOUT_ADDRESSES:
                about_addresses.append(receipt)
        _change_suppressions(transaction, signer, channel, about_addresses)
        if unmatched:
            moves += _match(transaction, transaction.rows(_KEEP_EARLY, rows=as_json(unmatched)))
        move_forward(transaction, moves)


def move_forward(transaction: Transaction, moves: list[Move]) -> None:
    moves.sort(key=lambda move: (move.id, _ORDER.index(move.status), move.reason or ""))
    if furthest := {move.id: move for move in moves}:
        transaction.run(_MOVE_FORWARD_ONLY, rows=as_json(list(furthest.values())))


def match_early(database: Database) -> None:
    with database.transaction() as transaction:
        if due := transaction.rows(_DUE_EARLY):
            move_forward(transaction, _match(transaction, due))
            for statement in (_DROP_OLD, _TRY_LATER):
                transaction.run(statement, places=[place for (place,) in due])


def prune_tokens(database: Database) -> None:
    with database.transaction() as transaction:
        transaction.run(_PRUNE_TOKENS)


def _unseen(transaction: Transaction, provider: str | None, receipts: Sequence[Receipt]) -> Sequence[Receipt]:
    tokens = {each.token: f"{provider}:{_storable(each.token)}" for each in receipts if each.token}
    if not tokens:
        return receipts
    new = {token for (token,) in transaction.rows(_SPEND_IF_NEW, tokens=as_json(list(tokens.values())))}
    return [each for each in receipts if not each.token or tokens[each.token] in new]


def _move(id: int, receipt: Receipt, provider: str | None) -> Move | None:
    status = Status.SUPPRESSED if receipt.dropped else _STATUSES.get(receipt.event)
    if status is None:
        return None
    reason = None if status in _NEED_NO_REASON else receipt.reason or receipt.event.value
    return Move(id, status, reason, provider, _storable(receipt.message_id))


def _change_suppressions(
    transaction: Transaction, signer: Signer, channel: Channel, receipts: list[Receipt]
) -> None:
    suppressed = []
    for receipt in receipts:
        with suppress(InvalidRequest):  # we can't have sent to such an address
            address = signer.address_hash(channel, normalise(channel, receipt.address))
            if receipt.event is Event.OPTED_IN:
                suppressions.remove(transaction, address, Cause.OPT_OUT)
            else:
                suppressed.append((address, _CAUSES[receipt.event]))
    suppressions.add(transaction, channel, suppressed)


def _storable(text: str | None) -> str | None:
    return text[:255].replace("\0", "") if text else None


def _match(transaction: Transaction, places: list[tuple[str]]) -> list[Move]:
    return [Move(*row) for row in transaction.rows(_TAKE_IF_MATCHED, places=[place for (place,) in places])]
