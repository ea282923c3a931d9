"""What applying a run of rows gives: the items that changed, the matches and the problems."""

from collections.abc import Collection
from typing import NamedTuple

from msgspec import Struct

from beacon.watch.rules.rows import Problem
from beacon.watch.rules.subscription import Subscription


class Match(Struct, gc=False):
    subscription: Subscription
    line: int
    item: str
    attribute: str
    value: str
    previous: str | None
    attributes: dict[str, str]
    """As they stood after the row."""


class Applied(NamedTuple):
    changed: Collection[str]
    """The ids of the items whose attributes changed."""
    matches: list[Match]
    """In the order of the rows, then of the subscriptions' ids."""
    problems: list[Problem]
    """Values that a filter can't read, which are still stored, and attributes past the limit, which are not."""
