"""Everything that a worker process holds. Connections open on first use, after any fork."""

import gc
import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from itertools import chain

from beacon.brokers import Broker
from beacon.client import Beacon
from beacon.enums import Channel
from beacon.errors import MissingKey
from beacon.lanes import BATCH_SIZE, Lane
from beacon.message import Message, Outcome
from beacon.pipeline.host import Host
from beacon.pipeline.redis_marks import RedisMarks
from beacon.ports import DedupStore
from beacon.provider_setup import open_configured, open_values
from beacon.providers import NotificationProvider, Provider
from beacon.providers.base import HttpProvider
from beacon.providers.bulk import BulkProvider
from beacon.quiet_hours import QuietHours
from beacon.settlement import Receipts
from beacon.store import cluster
from beacon.store.marks import PostgresMarks
from beacon.watch.notifiers import open_notifiers

_CHECK_IN_EVERY = 2.0
_COLLECT_EVERY = 20_000
"""New objects. A batch's all live until it ends, so looking for cycles among them sooner is wasted."""


class Runtime:
    def __init__(self, beacon: Beacon) -> None:
        self.beacon = beacon
        self.settings = settings = beacon.settings
        self.database = beacon.database
        self.payloads = beacon.payloads
        self.host = Host(settings, beacon.folder)
        self.quiet_hours = QuietHours(
            settings.sleeping_hours.start, settings.sleeping_hours.end, settings.default_timezone
        )
        self._checked_in = -_CHECK_IN_EVERY
        self._secret_is_current = False

    def load(self) -> None:
        """Load all that the settings name, so that a mistake stops the worker as it starts."""
        _ = self.providers, self.marks, self.beacon.catalog
        _ = (
            self.host.resolver,
            self.host.user_source,
            self.host.templates,
            self.host.dead_letter_hook,
            self.host.status_hook,
        )

    def prepare_to_fork(self) -> None:
        """What is loaded now is shared by a pool's processes."""
        self.load()
        import beacon.providers.engine  # noqa: F401

        gc.freeze()
        gc.set_threshold(_COLLECT_EVERY)

    @cached_property
    def providers(self) -> dict[Channel, list[Provider]]:
        """Each channel's providers, the primary first."""
        settings, folder = self.settings, self.beacon.folder
        with self.host.context():
            found = {
                channel: [open_configured(settings, folder, channel, role) for role in roles.by_role()]
                for channel, roles in settings.providers.items()
            }
            inbox = {"name": self.beacon.inbox, "max-in-flight": BATCH_SIZE}
            found[Channel.INBOX] = [open_values(settings, folder, Channel.INBOX, inbox, "inbox")]
            found[Channel.NOTIFIER] = open_notifiers(settings, folder)
        for provider in chain(*found.values()):
            if not isinstance(provider.protocol, HttpProvider | BulkProvider):
                provider.protocol = _InContext(provider.protocol, self.host.context)
        return found

    @cached_property
    def marks(self) -> DedupStore:
        store: DedupStore | None = self.host.port("dedup-store", "open", "claim", "record", "fence", "close")
        if store:
            return store
        settings = self.settings
        url = settings.redis_url or (settings.broker_url if settings.broker is Broker.REDIS else None)
        return RedisMarks(url.get_secret_value()) if url else PostgresMarks(self.database)

    @cached_property
    def receipts(self) -> dict[str, Receipts]:
        """By channel."""
        found = {}
        for channel, providers in self.providers.items():
            http = [each.protocol for each in providers if isinstance(each.protocol, HttpProvider)]
            found[channel.value] = Receipts(
                self.settings.receipt_wait,
                frozenset(each.name for each in http if each.expects_receipts),
                frozenset(each.name for each in http if not each.echoes_id),
            )
        return found

    def batch_size(self, lane: Lane) -> int:
        """Under a rate limit a batch is a fraction of a second's calls, so none holds its slot for long."""
        providers = next((found for channel, found in self.providers.items() if channel == lane.stage), None)
        rate = providers[0].options.rate_limit if providers else None
        return min(lane.batch_size, math.ceil(rate / 4)) if rate else lane.batch_size

    def check_in(self, worker: str, slots: int) -> None:
        """Tell the relay that this worker is alive, and how many batches it can run."""
        if time.monotonic() - self._checked_in >= _CHECK_IN_EVERY:
            with self.database.transaction() as transaction:
                cluster.check_in(transaction, worker, slots)
                if not self._secret_is_current:  # even an idle worker wraps it under a new first key
                    with suppress(MissingKey):  # deliveries report that
                        cluster.secret(transaction, self.payloads.keyring, is_worker=True)
                        self._secret_is_current = True
            self._checked_in = time.monotonic()


class _InContext:
    def __init__(
        self, provider: NotificationProvider, context: Callable[[], AbstractContextManager[object]]
    ) -> None:
        self._provider = provider
        self._context = context

    def send(self, message: Message) -> Outcome | str | None:
        with self._context():
            return self._provider.send(message)
