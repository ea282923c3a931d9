"""`beacon.subscriptions`: who is told about which items."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from beacon.errors import InvalidRequest
from beacon.request import identifier
from beacon.watch.collector import collector_paused
from beacon.watch.rules.subscription import Subscription
from beacon.watch.store import subscriptions as store
from beacon.watch.subscriptions.checking import check_limit, checked, fields_of, identifiers

if TYPE_CHECKING:
    from beacon.client import Beacon


class Subscriptions:
    def __init__(self, beacon: "Beacon") -> None:
        self._beacon = beacon

    def add(
        self, transaction: object, subscription: Subscription | Mapping[str, Any] | None = None, **fields: Any
    ) -> Subscription:
        """Add it, or replace the one with its id, if `transaction` commits. Returns it as stored.

        Keywords are its fields, or override those of `subscription`. `transaction` is as for `Beacon.send`.
        """
        if subscription is not None and fields:
            fields = fields_of(subscription) | fields
        stored = checked(self._beacon, fields or subscription or {})
        store.put(transaction, stored)
        return stored

    def remove(self, transaction: object, id: str) -> bool:
        """Remove it if `transaction` commits. Returns False if there is none."""
        return store.remove(transaction, identifier(id, "id"))

    def get(self, id: str) -> Subscription | None:
        id = identifier(id, "id")
        with self._beacon.database.transaction() as transaction:
            return store.get(transaction, id)

    @collector_paused()
    def apply(self, file: str | os.PathLike[str], *, source: str | None = None) -> store.Tally:
        """Make the file's subscriptions current, all or none. Those from anywhere else stay.

        `source` is the name under which they are remembered: by default the file's path, from the config's
        folder if it is inside it.
        """
        from beacon.watch.subscriptions.formats import read_entries

        path = Path(file)
        source = self._source(path) if source is None else identifier(source, "source")
        found: dict[str, Subscription] = {}
        try:
            for place, entry in enumerate(read_entries(path), 1):
                each = checked(self._beacon, entry, place)
                if found.setdefault(each.id, each) != each:
                    raise InvalidRequest(f"subscription {place}: an earlier one has the id {each.id!r}")
            with self._beacon.database.transaction() as transaction:
                return store.replace_source(transaction, source, found.values())
        except InvalidRequest as error:
            raise InvalidRequest(f"{path}: {error}") from None

    def list(
        self,
        *,
        user_id: str | None = None,
        notifier: str | None = None,
        item: str | None = None,
        after: str | None = None,
        limit: int | None = None,
    ) -> list[Subscription]:
        """The committed ones that have the given fields, in order of id, from the one `after` an id."""
        wanted = identifiers(user_id=user_id, notifier=notifier, item=item)
        item, after = wanted.pop("item", None), identifier(after, "after") if after else ""
        check_limit(limit)
        with self._beacon.database.transaction() as transaction:
            return store.page(transaction, wanted, item, after, limit)

    def _source(self, path: Path) -> str:
        # The file itself may be a link, whose target changes with each release.
        path, folder = path.parent.resolve() / path.name, self._beacon.folder.resolve()
        return str(path.relative_to(folder) if path.is_relative_to(folder) else path)
