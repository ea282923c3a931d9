"""The routing task: resolve a batch's users, and turn each notification into deliveries."""

from collections.abc import Callable

from beacon import routing
from beacon.payload import Destination
from beacon.pipeline.broadcasting import next_page
from beacon.pipeline.runtime import Runtime
from beacon.pipeline.tallying import Routed, tally
from beacon.pipeline.turn import Retry, Turn, begin
from beacon.routing import Person, Undeliverable
from beacon.settlement import Delivery, Settlement, postponed
from beacon.store import leases
from beacon.store.database import Transaction
from beacon.store.leases import NewDelivery

_Write = Callable[[Transaction], None]


def route(runtime: Runtime, batch_id: str) -> Retry | None:
    if not (leased := begin(runtime, batch_id)):
        return None
    turn, notifications = leased
    due, pages = _open_due(turn, notifications)
    routed = _fan_out(turn, due)

    def write(transaction: Transaction) -> list[Settlement]:
        for page in pages:
            page(transaction)
        capped = tally(turn, transaction, routed)
        ended = {each.id for each in capped}
        kept = [each for each in routed if each.notification.id not in ended]
        leases.add_deliveries(
            transaction,
            [delivery for each in kept for delivery in each.deliveries],
            replacing=[each.notification.id for each in kept if each.notification.waited and each.moves_on],
        )
        return capped

    return turn.settle(write, retry=True)


def _open_due(turn: Turn, notifications: list[Delivery]) -> tuple[list[Routed], list[_Write]]:
    """Put off what is scheduled, and give each broadcast its page."""
    due = []
    pages: list[_Write] = []
    now, runtime = turn.now, turn.runtime
    for row in notifications:
        try:
            envelope = runtime.payloads.open_envelope(row.address, row.row)
            if envelope.scheduled_at and envelope.scheduled_at > now:
                turn.settlements.append(postponed(row, envelope.scheduled_at, "scheduled"))
            elif envelope.audience and pages:  # one page is work enough for a turn
                turn.settlements.append(turn.judge().put_back(row))
            elif envelope.audience:
                pages.append(next_page(turn, row, envelope, envelope.audience))
            else:
                each = Routed(row, envelope, turn.kind(row), [], [])
                if row.user_id and (each.kind.digest or each.kind.cap):
                    each.subjects = [runtime.beacon.signer.tally_hash(row.type, f"user:{row.user_id}")]
                due.append(each)
        except Exception as why:
            turn.stop(row, why)
    return due, pages


def _fan_out(turn: Turn, due: list[Routed]) -> list[Routed]:
    sending = [each for each in due if not each.joins_digest]
    users = turn.runtime.host.resolve({id: None for each in sending if (id := each.notification.user_id)})
    judge = turn.judge()
    for each in sending:
        row, user_id = each.notification, each.notification.user_id
        if user_id and user_id not in users:
            turn.settlements.append(judge.put_back(row))
        elif isinstance(person := users[user_id] if user_id else each.envelope.to, str):
            turn.settlements.append(judge.failed_for_now(row, person))
        else:
            try:
                each.deliveries = _deliveries(turn.runtime, each, person, judge.now)
            except Exception as why:
                turn.stop(row, why)
    return due


def _deliveries(runtime: Runtime, routed: Routed, person: Person | None, now: float) -> list[NewDelivery]:
    row, kind = routed.notification, routed.kind
    seal = runtime.payloads.seal_destination
    routes = routing.fan_out(routed.envelope.channels, person, runtime.providers, now, row.type, kind)
    deliveries = []
    steps: dict[str, int] = {}
    for id, (channel, to) in enumerate(routes, row.id + 1):
        if isinstance(to, Undeliverable):
            nowhere = seal(Destination("", now), id)
            deliveries.append(NewDelivery(id, channel, row.rank, nowhere, to.status, None, to.reason))
            continue
        new = NewDelivery(id, channel, row.rank, seal(to, id))
        if until := runtime.quiet_hours.held_until(row.priority, to.timezone, to.quiet_hours, now):
            new.due_at, new.reason = until, "quiet hours"
        if kind.escalate:
            new.step = steps.setdefault(channel, len(steps))
            if new.step:
                new.due_at, new.reason = now + kind.escalate.after * new.step, routing.NEXT_STEP
        if new.due_at and row.expires_at:
            new.due_at = min(new.due_at, row.expires_at)
        if kind.cap and not row.user_id:
            routed.subjects.append(runtime.beacon.signer.tally_hash(row.type, f"{channel}:{to.address}"))
        deliveries.append(new)
    return deliveries
