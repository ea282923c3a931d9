"""Subscriptions, and the plain statement of when one fires. The index must agree with this."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct

from beacon.watch.rules.values import Unreadable, amount, day, fold

TYPES = ("int", "string", "date")
COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    name: getattr(operator, name) for name in ("eq", "gt", "lt", "ge", "le")
}
MOVEMENTS: dict[str, Callable[[Any, Any], bool]] = {
    "changed": operator.ne,
    "increased": operator.gt,
    "decreased": operator.lt,
}
"""These take no value. They compare the row's value with the one before, so they hold only on that row."""


class Filter(Struct, frozen=True, omit_defaults=True, gc=False):
    name: str
    type: str
    operator: str
    value: str | None = None

    def holds(self, value: str | None, previous: str | None = None) -> bool:
        """`previous` is given only for the attribute that the row changes. Raises Unreadable for `value`."""
        if value is None:
            return False
        actual, unit = comparable(self.type, value)
        if self.operator in COMPARISONS:
            wanted, wanted_unit = comparable(self.type, self.value or "")
            return wanted_unit in ("", unit) and COMPARISONS[self.operator](actual, wanted)
        try:
            before, unit_before = comparable(self.type, previous) if previous is not None else (None, "")
        except Unreadable:
            return self.operator == "changed"
        if before is None:
            return False
        if unit and unit_before and unit != unit_before:
            return self.operator == "changed"
        return MOVEMENTS[self.operator](actual, before)


class Subscription(Struct, frozen=True, omit_defaults=True, kw_only=True, gc=False):
    id: str
    filters: tuple[Filter, ...]
    notifier: str | None = None
    """A name under `watch.notifiers`. Any other name labels lines in the file log."""
    user_id: str | None = None
    """Instead of a notifier: a user, reached as their preferences say."""
    type: str | None = None
    """The type of the user's notification; by default ITEM_MATCH."""
    item: str | None = None
    """Only this item."""
    becomes_true: bool = False
    """Fire only on a row before which the filters did not all hold."""

    def fires(self, item: str, attributes: Mapping[str, str], name: str, previous: str | None) -> bool:
        """Whether a row that changed `name` from `previous` fires it, leaving the item with `attributes`.

        `name` and the keys of `attributes` are folded.
        """
        if self.item not in (None, item) or all(fold(each.name) != name for each in self.filters):
            return False
        if not self._holds(attributes, name, previous):
            return False
        return not (self.becomes_true and self._holds({**attributes, name: previous}, name, None))

    def _holds(self, attributes: Mapping[str, str | None], changed: str, previous: str | None) -> bool:
        try:
            return all(
                each.holds(attributes.get(fold(each.name)), previous if fold(each.name) == changed else None)
                for each in self.filters
            )
        except Unreadable:
            return False


def comparable(type: str, text: str) -> tuple[Any, str]:
    """What `text` is compared by as this type, and its unit."""
    if type == "int":
        return amount(text)
    return (day(text) if type == "date" else fold(text)), ""
