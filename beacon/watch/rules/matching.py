"""Applying a run of rows to their items, and collecting the matches."""

from collections.abc import Callable, Collection, Container, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct

from beacon.watch.rules.keys import Key, why_unreadable
from beacon.watch.rules.rows import Problem, Rows
from beacon.watch.rules.subscription import Subscription
from beacon.watch.rules.tables import Search
from beacon.watch.rules.values import fold

MAX_ATTRIBUTES = 1000
_QUOTED_LENGTH = 200
_by_id = attrgetter("id")

Items = dict[str, dict[str, str]]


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


class Plan(NamedTuple):
    """What to do with a row of one attribute."""

    readings: Sequence[tuple[str, Callable[[str], Key], Callable[[str], bool]]]
    """Each type that filters read it as, how to read it, and whether they do for a given item."""
    searches: Sequence[tuple[set[str], Search]]
    """Each with the attributes that it needs."""
    searches_if_named: Sequence[tuple[set[str], Search]]
    """Instead, for an item that some subscription names."""


Planner = Callable[[str, Mapping[str, str]], Plan]
"""Takes an attribute's folded name, and how each folded name is spelt in the items."""


def apply(rows: Rows, stored: Items, planner: Planner, named: Container[str]) -> Applied:
    """Nearly always a run spells each name one way, and its items are searched as they are, with no folded copy."""
    names = set(rows.names)
    in_use = names.union(*filter(None, map(stored.get, set(rows.items))))
    folded = {name: fold(name) for name in in_use}
    spellings = {key: name for name, key in folded.items()}
    if len(spellings) == len(folded):
        plans = {name: planner(folded[name], spellings) for name in names}
        return _apply(rows, rows.names, stored, plans, named)

    spellings = {key: key for key in spellings}
    plans = {key: planner(key, spellings) for key in {folded[name] for name in names}}
    first_typed = {item: {folded[name]: name for name in stored.get(item, ())} for item in set(rows.items)}
    copies = {
        item: {key: stored[item][name] for key, name in typed.items()} for item, typed in first_typed.items()
    }
    for item, name in zip(rows.items, rows.names, strict=True):
        first_typed[item].setdefault(folded[name], name)

    def as_typed(item: str, attributes: dict[str, str]) -> dict[str, str]:
        return {first_typed[item][key]: value for key, value in attributes.items()}

    applied = _apply(rows, [folded[name] for name in rows.names], copies, plans, named, as_typed)
    for item in applied.changed:
        stored.setdefault(item, {}).update(as_typed(item, copies[item]))
    return applied


def _apply(
    rows: Rows,
    keys: list[str],
    items: Items,
    plans: Mapping[str, Plan],
    named: Container[str],
    snapshot: Callable[[str, dict[str, str]], dict[str, str]] = lambda _, attributes: attributes.copy(),
) -> Applied:
    """`keys` holds each row's name as `items` and `plans` spell it."""
    changed: set[str] = set()
    matches: list[Match] = []
    problems: list[Problem] = []
    fired: list[Subscription] = []
    steps = {key: plan[:] for key, plan in plans.items()}  # Plain tuples unpack faster.
    last_item = None
    for line, item, name, key, value in zip(
        rows.lines, rows.items, rows.names, keys, rows.values, strict=True
    ):
        if item != last_item:
            last_item, is_named = item, item in named
            attributes = items.setdefault(item, {})
            present = attributes.keys()
        previous = attributes.get(key)
        if previous is None and len(attributes) >= MAX_ATTRIBUTES:
            reason = f"not applied: an item has at most {MAX_ATTRIBUTES:,} attributes"
            problems.append(_problem(line, reason, item, name, value))
            continue
        readings, searches, searches_if_named = steps[key]
        for type, read, concerns in readings:
            if read(value) is None and concerns(item):
                reason = f"stored, but no {type} filter can match it: {why_unreadable(type, value)}"
                problems.append(_problem(line, reason, item, name, value))
                break
        if value == previous:
            continue
        attributes[key] = value
        changed.add(item)
        for needs, search in searches_if_named if is_named else searches:
            if present >= needs and (found := search(item, attributes, previous)):
                fired += found
        if fired:
            after = snapshot(item, attributes)
            for subscription in sorted(fired, key=_by_id):
                matches.append(Match(subscription, line, item, name, value, previous, after))
            fired.clear()
    return Applied(changed, matches, problems)


def _problem(line: int, reason: str, *fields: str) -> Problem:
    return Problem(line, reason, ",".join(fields)[:_QUOTED_LENGTH])
