"""Digests and frequency caps: the routing decisions that depend on a person's other notifications."""

from msgspec import Struct, json

from beacon import context, outbox
from beacon.catalog import NotificationType
from beacon.enums import Status
from beacon.host_transaction import execute
from beacon.payload import Envelope
from beacon.pipeline.turn import Turn
from beacon.request import DIGEST_PREFIX, notification_id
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


class _Tally(Struct, omit_defaults=True):
    sent: list[float] = []
    digest: str = ""
    closes_at: float = 0
    members: int = 0


def tally(turn: Turn, transaction: Transaction, routed: list[Routed]) -> list[Settlement]:
    """Put notifications into their digests, and return the endings of those that pass a cap.

    A digest that falls due takes its person's lock too. So whoever joined it in time has committed before
    it is sent, and whoever gets the lock afterwards finds it closed.
    """
    counted = [each for each in routed if each.subjects]
    if not counted:
        return []
    locked = tallies.lock(transaction, {subject for each in counted for subject in each.subjects})
    states = {subject: json.decode(state or "{}", type=_Tally) for subject, state in locked.items()}
    now = turn.now
    keep_until: dict[bytes, float] = {}
    joined, opened, capped = {}, [], []
    for each in counted:
        kind, row, own = each.kind, each.notification, [states[subject] for subject in each.subjects]
        span = max(kind.digest.window if kind.digest else 0, kind.cap.per if kind.cap else 0)
        keep_until |= dict.fromkeys(each.subjects, now + span)
        if kind.digest and each.joins_digest:
            [state] = own
            if state.closes_at <= now or state.members >= kind.digest.max:
                key = f"{DIGEST_PREFIX}{row.id // 1000}"
                state.digest, state.closes_at, state.members = (
                    notification_id(key),
                    now + kind.digest.window,
                    0,
                )
                envelope = Envelope(each.envelope.channels, None, state.closes_at)
                opened.append(
                    outbox.row(
                        turn.runtime.payloads,
                        key,
                        row.user_id,
                        row.type,
                        row.rank,
                        envelope,
                        context.pack({}),
                    )
                )
            state.members += 1
            joined[row.id // 1000] = state.digest
        elif kind.cap and each.deliveries:
            for state in own:
                state.sent = [at for at in state.sent if at > now - kind.cap.per]
            if any(len(state.sent) >= kind.cap.count for state in own):
                capped.append(Settlement(row.id, Status.SUPPRESSED, f"over the frequency cap of {row.type}"))
            else:
                for state in own:
                    state.sent.append(round(now, 3))
    tallies.store(
        transaction, {key: (json.encode(states[key]).decode(), at) for key, at in keep_until.items()}
    )
    if joined:
        tallies.join(transaction, joined)
    if opened:
        execute(transaction.connection, outbox.INSERT, outbox.argument(opened))
    return capped
