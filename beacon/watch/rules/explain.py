"""Why a subscription does or doesn't hold on an item as it stands."""

from collections.abc import Mapping

from msgspec import Struct

from beacon.watch.rules.subscription import MOVEMENTS, Filter, Subscription, comparable
from beacon.watch.rules.values import Unreadable, fold


class Finding(Struct, frozen=True, gc=False):
    filter: Filter
    holds: bool
    reason: str


class Explanation(Struct, frozen=True):
    subscription: Subscription
    holds: bool
    findings: list[Finding]
    """One for each filter."""


def explain(subscription: Subscription, attributes: Mapping[str, str]) -> Explanation:
    """The keys of `attributes` are folded."""
    findings = [_finding(each, attributes.get(fold(each.name))) for each in subscription.filters]
    return Explanation(subscription, all(each.holds for each in findings), findings)


def _finding(filter: Filter, value: str | None) -> Finding:
    if value is None:
        return Finding(filter, False, f"the item has no {filter.name}")
    stands = f"{filter.name} is {value!r}"
    try:
        holds = filter.holds(value)
    except Unreadable as error:
        return Finding(filter, False, f"{stands}, which is {error}")
    if filter.operator in MOVEMENTS:
        return Finding(filter, holds, f"{stands}; {filter.operator} holds only on a row that moves it")
    unit = comparable(filter.type, filter.value or "")[1]
    if unit not in ("", comparable(filter.type, value)[1]):
        return Finding(filter, holds, f"{stands}, which is not in {unit.upper()}")
    return Finding(
        filter, holds, f"{stands}, which is {'' if holds else 'not '}{filter.operator} {filter.value!r}"
    )
