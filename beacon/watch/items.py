"""`beacon.items`: items as they stand."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from msgspec import json

from beacon.errors import DatabaseUnavailable
from beacon.watch.rules.explain import Explanation, explain
from beacon.watch.rules.values import fold
from beacon.watch.store import items as item_store
from beacon.watch.store import subscriptions as subscription_store
from beacon.watch.subscriptions.checking import check_limit, identifiers

if TYPE_CHECKING:
    from beacon.client import Beacon


class Items:
    """Nothing is cached, so a change is seen as soon as it has committed."""

    def __init__(self, beacon: "Beacon") -> None:
        self._beacon = beacon

    def get(self, id: str | int) -> dict[str, str] | None:
        """The item's attributes as they were typed; None if it is unknown."""
        text = self.as_json([str(id)]).get(str(id))
        return None if text is None else json.decode(text, type=dict[str, str])

    def as_json(self, ids: Iterable[str]) -> dict[str, str | None]:
        """Many items in one query, each as a JSON object. An unknown id is left out, or has None."""
        wanted = list(ids)
        database = self._beacon.database
        try:
            with database.autocommit() as session:
                return item_store.look_up(session, wanted)
        except DatabaseUnavailable:  # The connection may date from before a restart; a transaction checks it.
            with database.transaction() as transaction:
                return item_store.look_up(transaction, wanted)

    def explain(
        self,
        id: str | int,
        *,
        subscription: str | None = None,
        user_id: str | None = None,
        notifier: str | None = None,
        limit: int = 1000,
    ) -> list[Explanation] | None:
        """Why subscriptions do or don't hold, the nearest to holding first. None if the item is unknown.

        Of those with the given id, user and notifier, it examines up to `limit`: the ones that name the item,
        then the ones that name none, in order of id.
        """
        wanted = identifiers(id=subscription, user_id=user_id, notifier=notifier)
        check_limit(limit)
        attributes = self.get(id)
        if attributes is None:
            return None
        folded = {fold(name): value for name, value in attributes.items()}
        found: list[Explanation] = []
        for item in (str(id), ""):
            with self._beacon.database.transaction() as transaction:
                page = subscription_store.page(transaction, wanted, item, "", limit - len(found))
            found += [explain(each, folded) for each in page]
        return sorted(found, key=lambda each: sum(not finding.holds for finding in each.findings))
