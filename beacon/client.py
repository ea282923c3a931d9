"""The object that a host holds."""

import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from beacon import host_transaction, outbox
from beacon.broadcast import BroadcastPreview, BroadcastProgress, BroadcastRequest
from beacon.encryption import Keyring
from beacon.errors import InvalidRequest
from beacon.loading import load_port
from beacon.payload import Payloads
from beacon.records import DeadLetter, NotificationStatus
from beacon.request import NotificationRequest, NotificationResponse, identifier, notification_id
from beacon.signing import Signer
from beacon.store import broadcasts, dead_letters, statuses
from beacon.suppression_list import SuppressionList

if TYPE_CHECKING:
    from flask import Blueprint, Flask

    from beacon.admin import Admin
    from beacon.care.forgetting import Forgotten
    from beacon.catalog import Catalog
    from beacon.inbox import Inbox
    from beacon.providers import Provider
    from beacon.store.database import Database
    from beacon.watch.items import Items
    from beacon.watch.subscriptions import Subscriptions


class Beacon:
    """Connects to nothing until it is used. Safe to share among threads, and across a fork."""

    def __init__(self, settings: Mapping[str, Any], *, folder: Path | None = None) -> None:
        """`settings` has the keys of beacon.yaml; its paths and modules are found from `folder`."""
        from beacon.settings import Settings  # Pydantic takes longer to import than all the rest.

        self.folder = folder or Path.cwd()
        self.settings = Settings.read(settings, folder=self.folder)
        self.payloads = Payloads(Keyring([key.get_secret_value() for key in self.settings.encryption_keys]))
        # The test kit replaces these two.
        self.writer: host_transaction.Writer = host_transaction
        self.clock: Callable[[], float] = time.time
        self.suppressions = SuppressionList(self)
        self._providers: dict[str, Provider] = {}

    @classmethod
    def from_config(cls, path: str | os.PathLike[str] | None = None) -> Self:
        """Read `path`, else $BEACON_CONFIG, else ./beacon.yaml. It may also be `module:callable`."""
        from beacon.config_file import read_config

        settings, folder = read_config(path)
        return cls(settings, folder=folder)

    @cached_property
    def catalog(self) -> "Catalog":
        from beacon.catalog import Catalog

        registry = self.settings.type_registry
        return Catalog(
            self.settings.types,
            registry and load_port(registry, "get", folder=self.folder, at="type-registry"),
        )

    @cached_property
    def database(self) -> "Database":
        """Beacon's own connections, which `send` never uses."""
        from beacon.store.database import Database

        return Database(self.settings.database_url.get_secret_value())

    @cached_property
    def signer(self) -> Signer:
        from beacon.store import cluster

        with self.database.transaction() as transaction:
            return Signer(cluster.secret(transaction, self.payloads.keyring))

    @cached_property
    def subscriptions(self) -> "Subscriptions":
        from beacon.watch.subscriptions import Subscriptions

        return Subscriptions(self)

    @cached_property
    def admin(self) -> "Admin":
        from beacon.admin import Admin

        return Admin(self)

    @cached_property
    def inbox(self) -> "Inbox":
        from beacon.inbox import Inbox

        return Inbox(self)

    @cached_property
    def items(self) -> "Items":
        from beacon.watch.items import Items

        return Items(self)

    def send(self, transaction: object, request: NotificationRequest) -> NotificationResponse:
        """Send `request` if, and only if, `transaction` commits.

        `transaction` is a SQLAlchemy Session, scoped_session or Connection, a psycopg connection or Django's.
        """
        return self._write(transaction, [request])[0]

    def send_many(
        self, transaction: object, requests: Iterable[NotificationRequest]
    ) -> list[NotificationResponse]:
        """Like `send`, in one statement. If any request is invalid, none is written."""
        return self._write(transaction, requests)

    async def send_async(self, transaction: object, request: NotificationRequest) -> NotificationResponse:
        """`send`, for SQLAlchemy's AsyncSession and AsyncConnection, and psycopg's AsyncConnection."""
        return (await self.send_many_async(transaction, [request]))[0]

    async def send_many_async(
        self, transaction: object, requests: Iterable[NotificationRequest]
    ) -> list[NotificationResponse]:
        if not (rows := outbox.outbox_rows(requests, self.catalog, self.payloads, self.clock())):
            return []
        return outbox.responses(
            rows, await self.writer.execute_async(transaction, outbox.INSERT, outbox.argument(rows))
        )

    def broadcast(self, transaction: object, request: BroadcastRequest) -> NotificationResponse:
        """Write one row. If it commits, workers give each user of the audience a notification."""
        if not isinstance(request, BroadcastRequest):
            raise InvalidRequest(f"expected a BroadcastRequest, not {type(request).__name__}")
        if request.packed_audience().user_ids is None and self.settings.user_source is None:
            raise InvalidRequest(
                "set `user-source`, or give the broadcast a list of user ids as its audience"
            )
        return self._write(transaction, [request])[0]

    def preview_broadcast(self, request: BroadcastRequest, *, samples: int = 3) -> BroadcastPreview:
        """A dry run: the size of the audience, and what its first users would get."""
        from beacon.pipeline.broadcasting import preview

        return preview(self, request, samples)

    def broadcast_progress(self, key: str) -> BroadcastProgress | None:
        return broadcasts.progress(self.database, identifier(key, "key"))

    def cancel(self, transaction: object, key: str) -> None:
        """If `transaction` commits, stop whatever of this notification or broadcast has not gone yet."""
        self.writer.execute(transaction, outbox.CANCEL, notification_id(identifier(key, "key")))

    async def cancel_async(self, transaction: object, key: str) -> None:
        await self.writer.execute_async(transaction, outbox.CANCEL, notification_id(identifier(key, "key")))

    def _write(
        self, transaction: object, requests: Iterable[NotificationRequest | BroadcastRequest]
    ) -> list[NotificationResponse]:
        if not (rows := outbox.outbox_rows(requests, self.catalog, self.payloads, self.clock())):
            return []
        return outbox.responses(rows, self.writer.execute(transaction, outbox.INSERT, outbox.argument(rows)))

    def status(self, key: str) -> NotificationStatus | None:
        """What has become of a committed notification; None if the key is unknown."""
        return statuses.by_key(self.database, identifier(key, "key"))

    def dead_letters(self, *, limit: int = 100) -> list[DeadLetter]:
        """The latest deliveries that failed for good."""
        return dead_letters.latest(self.database, limit)

    def replay(self, ids: Sequence[int] = (), *, key: str | None = None, all: bool = False) -> int:
        """Try dead letters again, chosen by id, by key or all of them. Returns how many were reopened."""
        return dead_letters.replay(self.database, ids, key, everything=all)

    def webhooks_blueprint(self) -> "Blueprint":
        """Receipts, unsubscribe links and push acknowledgements, all under /notifications."""
        from beacon.webhooks import blueprint

        return blueprint(self)

    def api_blueprint(self) -> "Blueprint":
        """Send, status and cancel under /api/v1, for callers that hold one of `api-tokens`."""
        from beacon.api import blueprint

        return blueprint(self)

    def metrics_blueprint(self, *, authorize: Callable[[], object]) -> "Blueprint":
        """/metrics behind `authorize`, and the public /healthz."""
        from beacon.admin.metrics import blueprint

        return blueprint(self, authorize)

    def inbox_blueprint(self, *, current_user: Callable[[], object]) -> "Blueprint":
        """`current_user` is called for each request, and returns the signed-in user's id or None."""
        from beacon.inbox.web import blueprint

        return blueprint(self, current_user)

    def items_blueprint(
        self, *, authorize: Callable[[], object] | None = None, public: bool = False
    ) -> "Blueprint":
        """`GET /<id>`. It needs `authorize`, which is called for each request, or `public=True`."""
        from beacon.watch.web import items_blueprint

        return items_blueprint(self, authorize=authorize, public=public)

    def subscriptions_blueprint(self, *, authorize: Callable[[], object]) -> "Blueprint":
        from beacon.watch.web import subscriptions_blueprint

        return subscriptions_blueprint(self, authorize=authorize)

    def dashboard_blueprint(self, *, authorize: Callable[[], object]) -> "Blueprint":
        """The dashboard, under /dashboard unless given another `url_prefix`."""
        from beacon.admin.dashboard import blueprint

        return blueprint(self, authorize)

    def exempt_public_paths(self, app: "Flask") -> None:
        """Let the routes of `webhooks_blueprint`, and no others, past the app's login and CSRF checks."""
        from beacon.webhooks import exempt

        exempt(app)

    def provider(self, name: str) -> "Provider | None":
        if name not in self._providers:
            from beacon.provider_setup import open_named

            if not (provider := open_named(self.settings, self.folder, name)):
                return None
            self._providers[name] = provider
        return self._providers[name]

    def forget(self, user_id: str) -> "Forgotten":
        """Erase a user's notifications, inbox and subscriptions, in transactions of Beacon's own."""
        from beacon.care.forgetting import forget

        return forget(self, user_id)

    def migrate(self) -> None:
        """Create or upgrade the schema `beacon`. Safe to run twice at once."""
        from beacon.migrations import upgrade

        upgrade(self.database)

    def close(self) -> None:
        """Close Beacon's idle connections."""
        self.database.close()
