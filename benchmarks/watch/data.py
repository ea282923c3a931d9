"""A seeded catalogue of products, and subscriptions that about 1% of its rows fire when there are 100,000."""

import csv
import random
from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from itertools import islice
from pathlib import Path

from beacon.watch.rules.subscription import Filter, Subscription

ROWS, SUBSCRIPTIONS = 1_000_000, 100_000
Row = tuple[str, str, str]
ATTRIBUTES = ("title", "brand", "list price", "stock", "release date")
BRANDS = 5000
DAYS = 9000
NEWEST = date(2025, 12, 31)


def rows(count: int, *, shuffled: bool = False, seed: int = 1) -> Iterator[Row]:
    """Five rows an item, streamed unless shuffled. Another seed gives the same items other prices and stock."""
    made = islice(_rows(count // len(ATTRIBUTES) + 1, seed), count)
    if not shuffled:
        return made
    mixed = list(made)
    random.Random(seed).shuffle(mixed)
    return iter(mixed)


def write(path: Path, rows: Iterable[Row]) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def subscriptions(
    count: int, *, items: int = ROWS // len(ATTRIBUTES), ranges_only: bool = False
) -> list[Subscription]:
    rng = random.Random(2)
    made = []
    for number in range(count):
        item, filters = (None, _ranges(rng)) if ranges_only else _mixed(rng, items)
        made.append(Subscription(id=f"s{number}", filters=filters, notifier="log", item=item))
    return made


def _rows(items: int, seed: int) -> Iterator[Row]:
    lasting, passing = random.Random(0), random.Random(seed)
    for number in range(items):
        values = (
            _title(number),
            _brand(lasting),
            f"{_price(passing):.2f} USD",
            str(int(passing.expovariate(1 / 150))),
            _day(lasting.randrange(DAYS)),
        )
        for name, value in zip(ATTRIBUTES, values, strict=True):
            yield _item(number), name, value


def _mixed(rng: random.Random, items: int) -> tuple[str | None, tuple[Filter, ...]]:
    kind = rng.random()
    bargain = _cost("lt", _price(rng) / 6)
    if kind < 0.3:
        return _item(rng.randrange(items)), (bargain,)
    if kind < 0.6:
        return None, (Filter("title", "string", "eq", _title(rng.randrange(items * 2))), bargain)
    brand = Filter("brand", "string", "eq", f"Brand {rng.randrange(BRANDS)}")
    if kind < 0.8:
        return None, (brand, bargain, Filter("release date", "date", "ge", _day(rng.randrange(365))))
    low = _price(rng)
    plenty = Filter("stock", "int", "gt", str(rng.randrange(200, 600, 10)))
    return None, (brand, _cost("ge", low), _cost("le", low * 1.1), plenty)


def _ranges(rng: random.Random) -> tuple[Filter, ...]:
    """Bands lie among the catalogue's values, so no one filter rules a row out. They are narrow to keep to 1%."""
    kind = rng.random()
    if kind < 0.3:
        return _cost("lt", rng.uniform(0.5, 2.5)), Filter("stock", "int", "gt", str(rng.randrange(900, 3000)))
    if kind < 0.4:
        return (Filter("release date", "date", "gt", _day(-rng.randrange(700))),)
    low, age = _price(rng), rng.randrange(DAYS)
    return (
        _cost("ge", low),
        _cost("le", low * 1.003),
        Filter("release date", "date", "ge", _day(age + 6)),
        Filter("release date", "date", "le", _day(age)),
    )


def _item(number: int) -> str:
    return str(1_000_000 + number)


def _title(number: int) -> str:
    return f"The Collected Works, Volume {number}"


def _brand(rng: random.Random) -> str:
    """A few brands have many products."""
    return f"Brand {int(BRANDS * rng.random() ** 2)}"


def _price(rng: random.Random) -> float:
    return rng.lognormvariate(3.5, 1)


def _cost(operator: str, price: float) -> Filter:
    return Filter("list price", "int", operator, f"{price:.2f}")


def _day(age: int) -> str:
    return f"{NEWEST - timedelta(age):%d-%m-%Y}"
