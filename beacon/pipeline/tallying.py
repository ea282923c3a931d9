"""Digests and frequency caps: the routing decisions that depend on a person's other notifications."""

from msgspec import Struct, json

from beacon import context, outbox
from beacon.catalog import Cap, Digest, NotificationType
from beacon.enums import Status
from beacon.errors import Corrupt, MissingKey
from beacon.host_transaction import execute
from beacon.payload import Envelope
from beacon.pipeline.turn import Turn
from beacon.request import DIGEST_PREFIX, MAX_ATTACHMENT_BYTES, notification_id
from beacon.settlement import Delivery, Settlement
from beacon.store import tallies
from beacon.store.database import Transaction
from beacon.store.leases import NewDelivery


class Routed(Struct, gc=False):
    notification: Delivery
    envelope: Envelope
    kind: NotificationType
    deliveries: list[NewDelivery]
    subjects: list[bytes]
    """Whom it counts against, for its type's cap or digest."""

    @property
    def joins_digest(self) -> bool:
        return bool(self.kind.digest and self.notification.user_id and not self.notification.is_digest)

    @property
    def moves_on(self) -> bool:
        return bool(self.deliveries) or self.joins_digest


class _OpenDigest(Struct):
    id: str
    closes_at: float
    members: int = 0
    size: int = 0

    def takes(self, size: int, limits: Digest, now: float) -> bool:
        return now < self.closes_at and self.members < limits.max and self.size + size <= MAX_ATTACHMENT_BYTES


class _Tally(Struct, omit_defaults=True):
    sent: list[float] = []
    digests: dict[str, _OpenDigest] = {}
    """By priority and channels, so that each member goes as it was asked to."""


def tally(turn: Turn, transaction: Transaction, routed: list[Routed]) -> list[Settlement]:
    """Put notifications into their digests, and return the endings of those that can't join or that pass a cap.

    A digest that falls due takes its person's lock too. So whoever joined it in time has committed before
    it is sent, and whoever gets the lock afterwards finds it closed.
    """
    counted = sorted((each for each in routed if each.subjects), key=lambda each: each.notification.id)
    if not counted:
        return []
    joiners = tallies.joiners(transaction, [e.notification.id // 1000 for e in counted if e.joins_digest])
    locked = tallies.lock(transaction, {subject for each in counted for subject in each.subjects})
    states = {subject: json.decode(state or "{}", type=_Tally) for subject, state in locked.items()}
    now = turn.now
    keep_until: dict[bytes, float] = {}
    joined, opened, ended = {}, [], []
    for each in counted:
        kind, row, own = each.kind, each.notification, [states[subject] for subject in each.subjects]
        span = max(kind.digest.window if kind.digest else 0, kind.cap.per if kind.cap else 0)
        keep_until |= dict.fromkeys(each.subjects, now + span)
        if kind.digest and each.joins_digest:
            seq, way = row.id // 1000, f"{row.rank} {' '.join(each.envelope.channels)}"
            if problem := _problem(turn, row, joiners[seq].suspect):
                ended.append(Settlement(row.id, Status.FAILED, problem))
                continue
            digest = own[0].digests.get(way)
            if not (digest and digest.takes(joiners[seq].size, kind.digest, now)):
                opened.append(_digest_row(turn, each, now + kind.digest.window))
                digest = own[0].digests[way] = _OpenDigest(opened[-1].id, now + kind.digest.window)
            digest.members += 1
            digest.size += joiners[seq].size
            joined[seq] = digest.id
            continue
        if row.is_digest:  # closed here and not by time alone, on which two workers differ a little
            id = notification_id(row.key)
            own[0].digests = {way: other for way, other in own[0].digests.items() if other.id != id}
        if kind.cap and each.deliveries and not _count_if_under(kind.cap, own, now):
            ended.append(Settlement(row.id, Status.SUPPRESSED, f"over the frequency cap of {row.type}"))
    tallies.store(
        transaction, {key: (json.encode(states[key]).decode(), at) for key, at in keep_until.items()}
    )
    if joined:
        tallies.join(transaction, joined)
    if opened:
        execute(transaction.connection, outbox.INSERT, outbox.argument(opened))
    return ended


def _problem(turn: Turn, row: Delivery, sealed: bytes | None) -> str | None:
    """What a broadcast found wrong with this user's context. In a digest, it would fail the other members too."""
    try:
        extras = turn.runtime.payloads.open_context(sealed, row.row).get(context.EXTRAS, {}) if sealed else {}
    except MissingKey:  # its digest is held until the key is back
        return None
    except Corrupt as why:
        return str(why)
    problem: str | None = extras.get("problem")
    return problem


def _digest_row(turn: Turn, first: Routed, closes_at: float) -> outbox.OutboxRow:
    row, envelope = first.notification, Envelope(first.envelope.channels, None, closes_at)
    key = f"{DIGEST_PREFIX}{row.id // 1000}"
    return outbox.row(turn.runtime.payloads, key, row.user_id, row.type, row.rank, envelope, context.pack({}))


def _count_if_under(cap: Cap, states: list[_Tally], now: float) -> bool:
    for state in states:
        state.sent = [at for at in state.sent if at > now - cap.per]
    if any(len(state.sent) >= cap.count for state in states):
        return False
    for state in states:
        state.sent.append(round(now, 3))
    return True
