"""The kit with no server: production's rules, applied to one notification at a time."""

import os
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NoReturn

from msgspec.structs import replace

from beacon import guard_rails, routing
from beacon.catalog import NotificationType
from beacon.composing import Composer
from beacon.enums import PRIORITIES, Channel, Status
from beacon.errors import BeaconError, describe
from beacon.lanes import ROUTING, Batch, Lane
from beacon.message import Message, Verdict
from beacon.outbox import OutboxRow
from beacon.payload import Destination, Envelope, notification_row
from beacon.pipeline.runtime import Runtime
from beacon.pipeline.turn import Turn
from beacon.records import DeliveryStatus, NotificationStatus, overall
from beacon.request import notification_id
from beacon.routing import Person, Undeliverable
from beacon.settlement import Attempt, Delivery, Judge, Settlement, decisive, falls_back, in_order, postponed
from beacon.signing import Signer
from beacon.store.leases import Lease
from beacon.testing.kit import Kit
from beacon.testing.ledger import Write

_GONE = (Status.SENT, Status.BOUNCED)


class NeedsFullKit(BeaconError):
    def __init__(self, what: str) -> None:
        super().__init__(f"{what} needs PostgreSQL: use the fixture beacon_full_kit (beacon.testing.FullKit)")


class _NoDatabase:
    def close(self) -> None:
        """There is nothing to close."""

    def __getattr__(self, name: str) -> NoReturn:
        raise NeedsFullKit("reading or writing Beacon's tables")


class _ResolverFailed(Exception):
    pass


@dataclass
class _Job:
    """A delivery; or, with no channel, a notification that isn't fanned out yet."""

    row: Delivery
    due_at: float | None
    updated_at: float
    channel: Channel | None = None
    to: Destination | None = None
    status: Status = Status.CREATED
    reason: str | None = None
    provider: str | None = None


@dataclass
class _Notification:
    row: OutboxRow
    envelope: Envelope
    kind: NotificationType
    created_at: float
    jobs: list[_Job] = field(default_factory=list)


class LightKit(Kit):
    """What depends on other notifications (digests, caps, escalation, broadcasts) is left to `FullKit`."""

    def _set_up(self, cleanup: ExitStack) -> None:
        vars(self.beacon).update(database=_NoDatabase(), signer=Signer(os.urandom(32)))
        self._runtime = Runtime(self.beacon)
        self._runtime.receipts = {}  # no fake sends any, and asking the real providers would need credentials
        self._notifications: dict[str, _Notification] = {}
        self._cancelled: dict[str, float] = {}
        self._refusal: Exception | None = None

    def _work(self, committed: list[Write]) -> None:
        __tracebackhide__ = True
        for write in committed:
            if not write.rows:
                self._cancelled.setdefault(write.argument, self._time())
            for row in write.rows:
                self._admit(row)
        if self._refusal:  # at every look, so that no later assertion passes for want of this
            raise self._refusal
        _ = self._host.resolver, self._host.templates  # a mistake in the settings fails the test
        for notification in self._notifications.values():
            while job := next((job for job in notification.jobs if self._is_due(notification, job)), None):
                if settlement := self._turn(notification, job):
                    self._settle(job, settlement)

    def _admit(self, row: OutboxRow) -> None:
        binding = notification_row(row.key, row.user_id, row.type)
        envelope = self.beacon.payloads.open_envelope(row.envelope, binding)
        kind, now = self.beacon.catalog.require(row.type), self._time()
        needs = {
            "broadcast": envelope.audience,
            "digest": kind.digest,
            "frequency cap": kind.cap,
            "escalation": kind.escalate,
        }
        if feature := next((name for name, used in needs.items() if used), None):
            self._refusal = NeedsFullKit(f"the {feature} of {row.type} (key {row.key!r})")
        elif first := self._notifications.get(row.key):
            if (first.row.user_id, first.row.type, first.envelope.to) != (row.user_id, row.type, envelope.to):
                self._refusal = AssertionError(
                    f"the key {row.key!r} was used for two recipients or types: the second is a dead letter"
                )
        else:
            id = (len(self._notifications) + 1) * 1000
            fields = row.key, row.user_id, row.type, row.priority, False, 0, 0, 0, now
            job = _Job(Delivery(id, *fields, row.envelope, row.context, row.expires_at), now, now)
            self._notifications[row.key] = _Notification(row, envelope, kind, now, [job])

    def _is_due(self, notification: _Notification, job: _Job) -> bool:
        return job.due_at is not None and (
            job.due_at <= self._time() or notification.row.id in self._cancelled
        )

    def _turn(self, notification: _Notification, job: _Job) -> Settlement | None:
        row = job.row
        row.cancelled = notification.row.id in self._cancelled
        batch = Batch("", Lane(job.channel or ROUTING, row.rank))
        turn = Turn(self._runtime, Lease(batch, [row.id], self._time()), time.monotonic())
        if not turn.still_wanted([row]):
            return turn.settlements[0]
        judge = turn.judge()
        if (scheduled_at := notification.envelope.scheduled_at) and scheduled_at > judge.now:
            return postponed(row, scheduled_at, "scheduled")
        try:
            if job.channel and job.to:
                return self._deliver(notification, job, job.channel, job.to, judge)
            self._fan_out(notification, row, judge.now)
        except Undeliverable as why:
            return Settlement(row.id, why.status, why.reason)
        except _ResolverFailed as why:
            return judge.failed_for_now(row, str(why))
        except Exception as why:
            return judge.failed_for_now(row, f"can't prepare it: {describe(why)}")
        return None

    def _person(self, notification: _Notification) -> Person | None:
        if not (user_id := notification.row.user_id):
            return notification.envelope.to
        if isinstance(user := self._host.resolve([user_id])[user_id], str):
            raise _ResolverFailed(user)
        return user

    def _fan_out(self, notification: _Notification, row: Delivery, now: float) -> None:
        person, served = self._person(notification), self._providers.names
        routes = routing.fan_out(
            notification.envelope.channels, person, served, now, row.type, notification.kind
        )
        notification.jobs = []
        for id, (channel, to) in enumerate(routes, row.id + 1):
            job = _Job(replace(row, id=id, attempts=0, since=now), now, now, channel, status=Status.QUEUED)
            if isinstance(to, Undeliverable):
                self._settle(job, Settlement(id, to.status, to.reason))
            else:
                job.to = to
            notification.jobs.append(job)

    def _deliver(
        self, notification: _Notification, job: _Job, channel: Channel, to: Destination, judge: Judge
    ) -> Settlement:
        beacon, row, kind = self.beacon, job.row, notification.kind
        if row.waited and row.user_id:
            job.to = to = routing.refresh(channel, to, self._person(notification), judge.now, row.type, kind)
        if until := self._runtime.quiet_hours.held_until(
            row.priority, to.timezone, to.quiet_hours, judge.now
        ):
            return postponed(row, until, "quiet hours")
        guard_rails.check(beacon.settings, channel, to.address)
        composer = Composer(self._host.templates, channel, beacon.signer, beacon.settings.public_url)
        with self._host.context():
            context = beacon.payloads.open_context(row.context, row.row)
            message = composer.compose(row.id, row.type, kind, row.priority, to, context).joined()
        message.expires_at = row.expires_at
        return judge.attempted(row, *decisive(self._offer(row, message)))

    def _offer(self, row: Delivery, message: Message) -> list[Attempt]:
        attempts: list[Attempt] = []
        names = self._providers.names[message.channel]
        for name in in_order(names, row):
            attempts.append((name, outcome := self._providers.answer(name, message)))
            if outcome.verdict is Verdict.SENT:
                self._record(row.key, row.user_id, name, message)
            if not falls_back(outcome.verdict, row.priority):
                break
        return attempts

    def _settle(self, job: _Job, settlement: Settlement) -> None:
        row, due_at = job.row, settlement.due_at
        row.attempts += settlement.attempts
        row.doubts += settlement.doubts
        row.since, row.waited = settlement.since or row.since, job.channel is not None
        job.status, job.reason = settlement.status or job.status, settlement.reason
        job.provider, job.updated_at = settlement.provider or job.provider, self._time()
        job.due_at = due_at and min(due_at, row.expires_at or due_at)

    def _next_due(self) -> float | None:
        jobs = (job for each in self._notifications.values() for job in each.jobs)
        return min((job.due_at for job in jobs if job.due_at), default=None)

    def _status(self, key: str) -> NotificationStatus | None:
        if not (found := self._notifications.get(key)):
            return None
        deliveries = [
            DeliveryStatus(
                id=job.row.id,
                channel=job.channel,
                status=job.status,
                provider=job.provider,
                attempts=job.row.attempts,
                due_at=_moment(job.due_at) if job.due_at else None,
                reason=job.reason,
                provider_message_id=None,
                updated_at=_moment(job.updated_at),
            )
            for job in found.jobs
        ]
        cancelled_at = self._cancelled.get(found.row.id)
        return NotificationStatus(
            id=notification_id(key),
            key=key,
            status=overall(each.status for each in deliveries),
            type=found.row.type,
            user_id=found.row.user_id,
            priority=PRIORITIES[found.row.priority],
            created_at=_moment(found.created_at),
            deliveries=deliveries,
            cancelled_at=_moment(cancelled_at) if cancelled_at else None,
            too_late=[
                job.channel for job in found.jobs if cancelled_at and job.channel and job.status in _GONE
            ],
        )


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
