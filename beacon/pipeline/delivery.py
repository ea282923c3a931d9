"""The channel task: take a batch of deliveries to their provider."""

from typing import Any

from msgspec import Struct

from beacon import guard_rails, routing
from beacon.composing import Composer
from beacon.enums import Channel, Status
from beacon.errors import MissingKey
from beacon.message import Message
from beacon.payload import Destination, notification_row
from beacon.pipeline.escalation import Escalations
from beacon.pipeline.runtime import Runtime
from beacon.pipeline.sending import send
from beacon.pipeline.turn import Retry, Turn, begin
from beacon.request import notification_id
from beacon.routing import Undeliverable
from beacon.settlement import Delivery, postponed
from beacon.store import suppressions, tallies

RESOLVE_AGAIN_AFTER = 60.0


class _Addressed(Struct, gc=False):
    delivery: Delivery
    to: Destination
    address_hash: bytes = b""


def deliver(runtime: Runtime, batch_id: str) -> Retry | None:
    if not (leased := begin(runtime, batch_id)):
        return None
    turn, deliveries = leased
    channel = Channel(turn.batch.lane.stage)
    escalations = Escalations(turn)
    addressed = _decrypt(turn, escalations.due(deliveries))
    addressed, changed = _resolve_again(turn, channel, addressed)
    addressed = _outside_quiet_hours(turn, addressed)
    addressed = _not_suppressed(turn, channel, addressed)
    send(turn, channel, _render(turn, channel, addressed))
    for settlement in turn.settlements if changed else ():
        settlement.destination = changed.get(settlement.id)
    retry = turn.settle(retry=True)
    turn.forget_marks()
    escalations.wake_overtaken()
    return retry


def _decrypt(turn: Turn, deliveries: list[Delivery]) -> list[_Addressed]:
    addressed = []
    open_destination = turn.runtime.payloads.open_destination
    for delivery in deliveries:
        try:
            addressed.append(_Addressed(delivery, open_destination(delivery.address, delivery.id)))
        except Exception as why:
            turn.stop(delivery, why)
    return addressed


def _resolve_again(
    turn: Turn, channel: Channel, addressed: list[_Addressed]
) -> tuple[list[_Addressed], dict[int, bytes]]:
    """After a long wait or a replay the user may have changed. Also returns the new destinations, sealed."""
    judge = turn.judge()
    fresh, stale = [], []
    for each in addressed:
        old = each.delivery.waited or each.to.resolved_at < judge.now - RESOLVE_AGAIN_AFTER
        if old and each.delivery.user_id:
            stale.append((each, each.delivery.user_id))
        else:
            fresh.append(each)
    users = turn.runtime.host.resolve({user_id: None for _, user_id in stale})
    changed = {}
    for each, user_id in stale:
        if user_id not in users:
            turn.settlements.append(judge.put_back(each.delivery))
        elif isinstance(user := users[user_id], str):
            turn.settlements.append(judge.failed_for_now(each.delivery, user))
        else:
            try:
                each.to = routing.refresh(
                    channel, each.to, user, judge.now, each.delivery.type, turn.kind(each.delivery)
                )
            except Exception as why:
                turn.stop(each.delivery, why)
            else:
                changed[each.delivery.id] = turn.runtime.payloads.seal_destination(each.to, each.delivery.id)
                fresh.append(each)
    return fresh, changed


def _outside_quiet_hours(turn: Turn, addressed: list[_Addressed]) -> list[_Addressed]:
    awake = []
    now, held_until = turn.now, turn.runtime.quiet_hours.held_until
    for each in addressed:
        if until := held_until(each.delivery.priority, each.to.timezone, each.to.quiet_hours, now):
            turn.settlements.append(postponed(each.delivery, until, "quiet hours"))
        else:
            awake.append(each)
    return awake


def _not_suppressed(turn: Turn, channel: Channel, addressed: list[_Addressed]) -> list[_Addressed]:
    runtime = turn.runtime
    try:
        address_hash = runtime.beacon.signer.address_hash
    except MissingKey as why:
        for each in addressed:
            turn.stop(each.delivery, why)
        return []
    for each in addressed:
        each.address_hash = address_hash(channel, each.to.address)
    with runtime.database.transaction() as transaction:
        causes = suppressions.causes(transaction, [each.address_hash for each in addressed])
    allowed = []
    for each in addressed if causes else ():
        kind = turn.kind(each.delivery)
        if stops := [
            cause
            for cause in causes.get(each.address_hash, ())
            if cause.stops(transactional=kind.is_transactional, mandatory=kind.mandatory)
        ]:
            turn.stop(
                each.delivery, Undeliverable(Status.SUPPRESSED, f"the address is suppressed: {stops[0]}")
            )
        else:
            allowed.append(each)
    return allowed if causes else addressed


def _render(turn: Turn, channel: Channel, addressed: list[_Addressed]) -> list[tuple[Delivery, Message]]:
    if not addressed:
        return []
    runtime = turn.runtime
    signer = runtime.beacon.signer
    composer = Composer(runtime.host.templates, channel, signer, runtime.settings.public_url)
    digests = _digest_members(turn, channel, addressed)
    messages = []
    with runtime.host.context():
        for each in addressed:
            delivery = each.delivery
            if (members := digests.get(delivery.id, ())) is None:
                turn.settlements.append(turn.judge().put_back(delivery))
                continue
            try:
                if channel not in runtime.providers:
                    raise Undeliverable(Status.FAILED, f"no provider for {channel}")
                guard_rails.check(runtime.settings, channel, each.to.address)
                context: dict[str, Any] | list[dict[str, Any]]
                if delivery.id in digests:
                    context = [
                        runtime.payloads.open_context(
                            sealed, notification_row(key, delivery.user_id, delivery.type)
                        )
                        for key, sealed in members
                    ]
                else:
                    context = runtime.payloads.open_context(delivery.context, delivery.row)
                message = composer.compose(
                    delivery.id, delivery.type, turn.kind(delivery), delivery.priority, each.to, context
                )
                message.expires_at = delivery.expires_at
                messages.append((delivery, message))
            except Exception as why:
                turn.stop(delivery, why)
    return messages


def _digest_members(
    turn: Turn, channel: Channel, addressed: list[_Addressed]
) -> dict[int, list[tallies.Member] | None]:
    digests = {e.delivery.id: notification_id(e.delivery.key) for e in addressed if e.delivery.is_digest}
    if not digests:
        return {}
    with turn.runtime.database.transaction() as transaction:
        return tallies.members(transaction, channel, digests)
