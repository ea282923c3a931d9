"""The routing task: resolve a batch's users, and turn each notification into deliveries."""

from beacon import routing
from beacon.payload import Destination, Envelope
from beacon.pipeline.runtime import Runtime
from beacon.pipeline.turn import Retry, Turn, begin
from beacon.routing import Person, Undeliverable
from beacon.settlement import Delivery, postponed
from beacon.store.leases import NewDelivery


def route(runtime: Runtime, batch_id: str) -> Retry | None:
    if not (leased := begin(runtime, batch_id)):
        return None
    turn, notifications = leased
    due = _open_due(turn, notifications)
    users = runtime.host.resolve({each.user_id: None for each, _ in due if each.user_id})
    judge = turn.judge()
    new: list[NewDelivery] = []
    replaced = []
    for notification, envelope in due:
        user_id = notification.user_id
        if user_id and user_id not in users:
            turn.settlements.append(judge.put_back(notification))
        elif isinstance(person := users[user_id] if user_id else envelope.to, str):
            turn.settlements.append(judge.failed_for_now(notification, person))
        else:
            try:
                new += _deliveries(runtime, notification, envelope, person, judge.now)
            except Exception as why:
                turn.stop(notification, why)
            else:
                if notification.waited:
                    replaced.append(notification.id)
    return turn.settle(new, replaced, retry=True)


def _open_due(turn: Turn, notifications: list[Delivery]) -> list[tuple[Delivery, Envelope]]:
    due = []
    now = turn.now
    for notification in notifications:
        try:
            envelope = turn.runtime.payloads.open_envelope(notification.address, notification.row)
        except Exception as why:
            turn.stop(notification, why)
            continue
        if envelope.scheduled_at and envelope.scheduled_at > now:
            turn.settlements.append(postponed(notification, envelope.scheduled_at, "scheduled"))
        else:
            due.append((notification, envelope))
    return due


def _deliveries(
    runtime: Runtime, notification: Delivery, envelope: Envelope, person: Person | None, now: float
) -> list[NewDelivery]:
    deliveries = []
    seal, rank = runtime.payloads.seal_destination, notification.rank
    routes = routing.fan_out(envelope.channels, person, runtime.providers, now)
    for id, (channel, to) in enumerate(routes, notification.id + 1):
        if isinstance(to, Undeliverable):
            deliveries.append(
                NewDelivery(id, channel, rank, seal(Destination("", now), id), to.status, None, to.reason)
            )
        else:
            until = runtime.quiet_hours.held_until(notification.priority, to.timezone, to.quiet_hours, now)
            deliveries.append(
                NewDelivery(id, channel, rank, seal(to, id), None, until, "quiet hours" if until else None)
            )
    return deliveries
