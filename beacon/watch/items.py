"""`beacon.items`: items as they stand."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from msgspec import json

from beacon.errors import DatabaseUnavailable
from beacon.watch.rules.explain import Explanation, explain
from beacon.watch.rules.values import fold
from beacon.watch.store import subscriptions as subscription_store

if TYPE_CHECKING:
    from beacon.client import Beacon

# The subquery keeps this to one index look-up for each id, whatever the table's statistics say.
_LOOK_UP = """
SELECT wanted, (SELECT attributes FROM beacon.item WHERE id = wanted)
FROM json_array_elements_text(%(ids)s::json) AS wanted"""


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
        wanted = json.encode([id for id in ids if id.isprintable() or _storable(id)]).decode()
        database = self._beacon.database
        try:
            with database.autocommit() as session:
                return dict(session.rows(_LOOK_UP, ids=wanted))
        except DatabaseUnavailable:  # The connection may date from before a restart; a transaction checks it.
            with database.transaction() as transaction:
                return dict(transaction.rows(_LOOK_UP, ids=wanted))

    def explain(self, id: str | int) -> list[Explanation] | None:
        """Why each subscription does or doesn't hold, except those for another item. None if it is unknown."""
        attributes = self.get(id)
        if attributes is None:
            return None
        folded = {fold(name): value for name, value in attributes.items()}
        with self._beacon.database.transaction() as transaction:
            subscriptions = subscription_store.page(transaction, {}, "", None)
        return [explain(each, folded) for each in subscriptions if each.item in (None, str(id))]


def _storable(id: str) -> bool:
    """One id that PostgreSQL refuses would fail the query for all the others."""
    return not any(char == "\x00" or "\ud800" <= char <= "\udfff" for char in id)
