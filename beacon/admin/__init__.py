"""`beacon.admin`: what an operator can see and repair. The dashboard and the commands both stand on it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from beacon.enums import Channel, Status
from beacon.errors import BeaconError, Corrupt, InvalidRequest, MissingKey, TemplateError, describe
from beacon.gate import State
from beacon.monitoring import (
    COUNT_LIMIT,
    Activity,
    Backlog,
    BroadcastSummary,
    DeliveryTimeline,
    Event,
    Overview,
    ProviderHealth,
    Timeline,
    WatchedFile,
    count_text,
)
from beacon.pipeline.host import Host
from beacon.records import DeadLetter, DeliveryStatus, NotificationStatus
from beacon.request import identifier, type_name
from beacon.store import dead_letters, monitoring, statuses
from beacon.store.dead_letters import DeadLetterGroup
from beacon.suppression import Suppression
from beacon.templates import Content

if TYPE_CHECKING:
    from beacon.client import Beacon

__all__ = [
    "COUNT_LIMIT",
    "Activity",
    "Admin",
    "Backlog",
    "BroadcastSummary",
    "DeadLetterGroup",
    "DeliveryTimeline",
    "Event",
    "Overview",
    "ProviderHealth",
    "Timeline",
    "WatchedFile",
    "count_text",
]

MAX_MINUTES = 48 * 60
_STALE_BREAKER = 3600.0


class Admin:
    def __init__(self, beacon: "Beacon") -> None:
        self._beacon = beacon
        self._database = beacon.database

    @cached_property
    def _host(self) -> Host:
        return Host(self._beacon.settings, self._beacon.folder)

    def overview(self) -> Overview:
        with self._database.transaction() as transaction:
            return monitoring.overview(transaction, self._beacon.settings.channels)

    def activity(self, minutes: int = 60) -> list[Activity]:
        """Counts by minute, channel and status, the oldest first. The last minute is the one under way."""
        if not 1 <= minutes <= MAX_MINUTES:
            raise InvalidRequest(f"minutes must be from 1 to {MAX_MINUTES}")
        with self._database.transaction() as transaction:
            return monitoring.activity(transaction, minutes)

    def providers(self) -> list[ProviderHealth]:
        """The configured providers, then any other whose breaker was lately open. It opens none of them."""
        with self._database.transaction() as transaction:
            gates = monitoring.gates(transaction)
        found = []
        for channel, providers in self._beacon.settings.providers.items():
            for role, values in providers.by_role().items():
                name = str(getattr(values["name"], "name", values["name"]))
                found.append(_health(name, channel, role, *gates.pop(f"{channel}:{name}", (State(), 0.0))))
        for full_name, (state, now) in gates.items():
            if state.open_until > now - _STALE_BREAKER:
                stage, _, name = full_name.partition(":")
                found.append(_health(name, Channel(stage), None, state, now))
        return found

    def search(self, key_or_user_id: str, limit: int = 50) -> list[NotificationStatus]:
        """The notification with this key, then this user's, the latest first."""
        wanted = identifier(key_or_user_id, "the key or user id")
        with self._database.transaction() as transaction:
            keys = dict.fromkeys([wanted, *monitoring.keys_of_user(transaction, wanted, limit)])
            return [found for key in keys if (found := statuses.read(transaction, key))][:limit]

    def timeline(self, key: str) -> Timeline | None:
        with self._database.transaction() as transaction:
            if not (found := statuses.read(transaction, identifier(key, "key"))):
                return None
            ids = [delivery.id for delivery in found.deliveries]
            earlier = monitoring.earlier_events(transaction, ids)
            destinations = monitoring.destinations(transaction, ids)
        deliveries = []
        for each in found.deliveries:
            sealed, dead = destinations.get(each.id, (None, False))
            latest = Event(each.updated_at, each.status, each.provider, each.attempts, each.reason)
            events = [
                event
                for event in (*earlier[each.id], latest)
                if event.reason or event.status != Status.CREATED
            ]
            first = Event(found.created_at, Status.CREATED)
            deliveries.append(DeliveryTimeline(each, self._masked(each, sealed), [first, *events], dead))
        return Timeline(found, deliveries)

    def dead_letter_groups(self) -> list[DeadLetterGroup]:
        """The latest dead letters by reason, the largest group first."""
        return dead_letters.groups(self._database)

    def dead_letters(self, *, reason: str | None = None, limit: int = 100) -> list[DeadLetter]:
        """The latest first. With `reason`, those of that group."""
        return dead_letters.latest(self._database, limit, reason)

    def replay(
        self, ids: Sequence[int] = (), *, key: str | None = None, reason: str | None = None, all: bool = False
    ) -> int:
        """Try dead letters again, chosen in one of these ways. Returns how many."""
        return dead_letters.replay(self._database, ids, key, reason, everything=all)

    def discard(
        self, ids: Sequence[int] = (), *, key: str | None = None, reason: str | None = None, all: bool = False
    ) -> int:
        """Give dead letters up: they stay FAILED, but leave the list and can't be replayed."""
        return dead_letters.discard(self._database, ids, key, reason, everything=all)

    def suppressions(self, limit: int = 100) -> list[Suppression]:
        """The latest first. Only hashes of the addresses are kept, so none can be shown."""
        with self._database.transaction() as transaction:
            return monitoring.suppressions(transaction, limit)

    def broadcasts(self, limit: int = 100) -> list[BroadcastSummary]:
        """Those that have begun, the latest first."""
        with self._database.transaction() as transaction:
            return monitoring.broadcasts(transaction, limit)

    def pause(self, channel: Channel | str) -> bool:
        """Hold the channel's deliveries, HIGH too. Returns False if it was paused already."""
        wanted = Channel(channel)
        with self._database.transaction() as transaction:
            return monitoring.set_paused(transaction, wanted, True)

    def resume(self, channel: Channel | str) -> bool:
        """Returns False if it wasn't paused."""
        wanted = Channel(channel)
        with self._database.transaction() as transaction:
            return monitoring.set_paused(transaction, wanted, False)

    def preview(
        self,
        type: str,
        channel: Channel | str,
        locale: str | None = None,
        context: Mapping[str, Any] | None = None,
    ) -> Content:
        """Render a template as a worker would. Raises TemplateError if there is none, or it fails."""
        type, channel = type_name(type), Channel(channel)
        templates = self._host.templates
        try:
            with self._host.context():
                template = templates.resolve(type, channel, locale or None)
                if template is None:
                    raise TemplateError(f"no {channel} template for {type}")
                content = template.render(context or {})
        except BeaconError:
            raise
        except Exception as error:
            raise TemplateError(f"the template raised {describe(error)}") from None
        return Content(content.text, " ".join(content.subject.split()), content.html)

    def files(self, limit: int = 50) -> list[WatchedFile]:
        """The watched folder: what is being applied, waits, has failed and is done; `limit` of each."""
        from beacon.admin.files import files

        try:
            return files(self._database, self._beacon.settings.watch.folder, limit)
        except OSError as error:
            raise BeaconError(f"the watched folder can't be read: {error.strerror}") from None

    def _masked(self, delivery: DeliveryStatus, sealed: bytes | None) -> str | None:
        if sealed and delivery.channel:
            with suppress(MissingKey, Corrupt):
                return mask(
                    delivery.channel, self._beacon.payloads.open_destination(sealed, delivery.id).address
                )
        return None


def mask(channel: Channel, address: str) -> str:
    """Enough of an address to confirm one that a user quotes, and too little to reach them."""
    match channel:
        case Channel.SMS:
            return f"{address[:3]}•••{address[-2:]}"
        case Channel.EMAIL:
            domain = address.rpartition("@")[2]
            return f"{address[:1]}•••@{domain[:1]}•••.{domain.rpartition('.')[2]}"
        case Channel.PUSH:
            return f"•••{address[-4:] if len(address) >= 16 else ''}"
        case Channel.CHAT:
            return f"{address.partition(':')[0]}://•••"
    return address  # a user's id or a notifier's name


def _health(name: str, channel: Channel, role: str | None, gate: State, now: float) -> ProviderHealth:
    if gate.open_until:
        cooling = gate.open_until > now
        return ProviderHealth(
            name, channel, role, "open" if cooling else "probing", gate.failures, gate.reason
        )
    throttled = gate.throttled_until > now
    return ProviderHealth(name, channel, role, "throttled" if throttled else "closed", gate.failures, "")
