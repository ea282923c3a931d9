"""Match rows against subscriptions in memory, with Beacon's index and with mokaccino.

Each starts with no items and cold caches, keeps the items' attributes, reads values with Beacon's parsers through
a cache, and lists the matches. A run fails unless the lists agree. Times are CPU time, on one core.

mokaccino compares whole numbers, so it gets cents and day numbers. It has one percolator an attribute,
holding only the subscriptions that filter on it, and one document an item, which grows in place. It is spared
folding names, reporting unreadable values and copying attributes. "Rust alone" counts only its time in
`percolate_list`, over documents made beforehand.
"""

import gc
import json
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial

from mokaccino import Document, Percolator, Query

from beacon.watch.engine import Limits
from beacon.watch.rules.index import Index
from beacon.watch.rules.rows import Rows
from beacon.watch.rules.subscription import Subscription, comparable
from beacon.watch.rules.values import fold
from benchmarks.figures import Effort, Goal, Table
from benchmarks.watch import data

RUN = Limits().run
RUST_SAMPLE = 10
"""Rust alone is timed on one item in this many."""
RANGES_SAMPLE = 2000
"""With ranges alone mokaccino is slow, and is given one item in this many."""
Found = list[tuple[int, str]]
Times = dict[str, float]


@contextmanager
def timed(times: Times, step: str) -> Iterator[None]:
    gc.collect()
    gc.freeze()  # Neither side should pay for collecting the benchmark's own data.
    start = time.process_time()
    yield
    times[step] = time.process_time() - start
    gc.unfreeze()


def with_beacon(subscriptions: list[Subscription], rows: list[data.Row], times: Times) -> Found:
    runs = [
        Rows(range(len(rows))[at : at + RUN], *map(list, zip(*rows[at : at + RUN], strict=True)), [], 0)
        for at in range(0, len(rows), RUN)
    ]
    index, stored, found = Index(), {}, []
    index.update(subscriptions)
    with timed(times, "match"):
        for each in runs:
            found += [(match.line, match.subscription.id) for match in index.apply(each, stored).matches]
    return found


def field(type: str, text: str) -> str:
    value, _ = comparable(type, text)
    return str(value.toordinal() if type == "date" else int(value * 100))


def percolator(clauses: int) -> Percolator:
    """One that indexes this many clauses of each query."""
    state = json.loads(Percolator().to_json())
    state["perc"]["config"]["n_clause_matchers"] = clauses
    return Percolator.from_json(json.dumps(state))


def percolators(subscriptions: list[Subscription]) -> dict[str, Percolator]:
    # With equalities, one clause is mokaccino 0.9.1's fastest setting, and the others miss matches, as does
    # `optimized()`. With ranges alone, its default of three is the fastest.
    clauses = 1 if any(each.operator == "eq" for one in subscriptions for each in one.filters) else 3
    made, read = defaultdict(partial(percolator, clauses)), cache(field)
    for number, subscription in enumerate(subscriptions):
        parts = [Query.from_kv("item", subscription.item)] if subscription.item else []
        for each in subscription.filters:
            if each.type == "string":
                parts.append(Query.from_kv(each.name, fold(each.value)))
            else:
                compare = getattr(Query, f"from_k{each.operator}")
                parts.append(compare(each.name, int(read(each.type, each.value))))
        query = Query.from_and(parts) if len(parts) > 1 else parts[0]
        for name in {each.name for each in subscription.filters}:
            made[name].add_query_id(query, number)
    return made


def with_mokaccino(
    subscriptions: list[Subscription],
    peers: dict[str, Percolator],
    rows: list[tuple[int, data.Row]],
    times: Times,
) -> Found:
    percolate = {name: each.percolate_list for name, each in peers.items()}
    types = {each.name: each.type for subscription in subscriptions for each in subscription.filters}
    read = {name: fold if type == "string" else cache(partial(field, type)) for name, type in types.items()}
    name_items = any(each.item for each in subscriptions)

    def document(item: str, attributes: dict[str, str]) -> Document:
        made = Document()
        if name_items:
            made.add_value("item", item)
        for name, value in attributes.items():
            if name in read:
                made.add_value(name, read[name](value))
        return made

    stored, documents, found = defaultdict(dict), {}, []
    with timed(times, "peer match"):
        for line, (item, name, value) in rows:
            attributes = stored[item]
            previous, attributes[name] = attributes.get(name), value
            if previous == value or name not in read:
                continue
            if previous is None and item in documents:
                documents[item].add_value(name, read[name](value))
            else:
                documents[item] = document(item, attributes)
            for number in percolate[name](documents[item]):
                found.append((line, subscriptions[number].id))

    sample, calls = {item: {} for item in list(stored)[::RUST_SAMPLE]}, []
    for _, (item, name, value) in rows:
        if item in sample:
            sample[item][name] = value
            if name in read:
                calls.append((percolate[name], document(item, sample[item])))
    with timed(times, "rust"):
        for call, made in calls:
            call(made)
    times["rust"] *= len(stored) / len(sample)
    return found


def compare(
    subscriptions: list[Subscription], peers: dict[str, Percolator], rows: list[data.Row], sample: int
) -> dict[str, float]:
    """Rows a second. mokaccino is given one item in `sample`, and a few that matched."""
    times: Times = {}
    found = with_beacon(subscriptions, rows, times)
    shared = {*sorted({item for item, _, _ in rows})[::sample], *(rows[line][0] for line, _ in found[:30])}
    peer_rows = [(line, row) for line, row in enumerate(rows) if row[0] in shared]
    expected = with_mokaccino(subscriptions, peers, peer_rows, times)
    if not expected or sorted(match for match in found if rows[match[0]][0] in shared) != sorted(expected):
        raise RuntimeError("Beacon's matches differ from mokaccino's")
    return {
        "Beacon": len(rows) / times["match"],
        "mokaccino": len(peer_rows) / times["peer match"],
        "Its Rust calls alone": len(peer_rows) / times["rust"],
    }


def run(effort: Effort) -> list[Table]:
    count = effort.size(data.ROWS)
    orders = {"": list(data.rows(count)), ", rows shuffled": list(data.rows(count, shuffled=True))}
    lines, goals = [], []
    for kind, ranges_only in (("equality and ranges", False), ("ranges alone", True)):
        subscriptions = data.subscriptions(effort.size(data.SUBSCRIPTIONS), ranges_only=ranges_only)
        peers, sample = percolators(subscriptions), RANGES_SAMPLE if ranges_only else 1
        for order, rows in orders.items():
            rates = effort.medians(partial(compare, subscriptions, peers, rows, sample))
            lines.append([(kind + order).capitalize(), *(f"{rate:,.0f}" for rate in rates.values())])
            ratio = rates["Beacon"] / rates["mokaccino"]
            goals.append(Goal(f"Matching: {kind}{order}", ratio, "{:,.1f} times mokaccino", least=2))
    return [Table("watch-matching", ["Rows a second", *rates], lines, goals)]
