"""Match rows against subscriptions in memory, with Beacon's index and with mokaccino, and print their rates.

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

import click
from mokaccino import Document, Percolator, Query

from beacon.watch.rules.index import Index
from beacon.watch.rules.rows import Rows
from beacon.watch.rules.subscription import Subscription, comparable
from beacon.watch.rules.values import fold
from benchmarks.watch import data

RUN = 20_000
RUST_SAMPLE = 10
"""Rust alone is timed on one item in this many."""
CASES = {
    "mixed": (False, False),
    "mixed-shuffled": (False, True),
    "ranges": (True, False),
    "ranges-shuffled": (True, True),
}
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
    with timed(times, "build"):
        index.put_all(subscriptions)
    with timed(times, "match"):
        for run in runs:
            found += [(match.line, match.subscription.id) for match in index.apply(run, stored).matches]
    with timed(times, "change"):
        index.put_all(subscriptions[:1])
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
    subscriptions: list[Subscription], rows: list[tuple[int, data.Row]], times: Times
) -> Found:
    with timed(times, "peer build"):
        percolate = {name: each.percolate_list for name, each in percolators(subscriptions).items()}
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


def compare(case: str, row_count: int, subscription_count: int, peer_share: float) -> str:
    ranges_only, shuffled = CASES[case]
    rows = list(data.rows(row_count, shuffled=shuffled))
    subscriptions = data.subscriptions(subscription_count, ranges_only=ranges_only)
    items = sorted({item for item, _, _ in rows})
    shared = set(items[:: round(1 / peer_share)])
    peer_rows = [(line, row) for line, row in enumerate(rows) if row[0] in shared]
    times: Times = {}
    found = with_beacon(subscriptions, rows, times)
    expected = with_mokaccino(subscriptions, peer_rows, times)
    if sorted(match for match in found if rows[match[0]][0] in shared) != sorted(expected):
        raise click.ClickException(f"{case}: the matches differ")
    rate, peer_rate = len(rows) / times["match"], len(peer_rows) / times["peer match"]
    return (
        f"{case}: {len(found):,} matches, on {len(dict(found)) / len(rows):.1%} of rows\n"
        f"  Beacon     {rate:9,.0f} rows/s, {rate / peer_rate:.1f} times mokaccino;"
        f" built in {times['build']:.2f} s, one changed in {times['change'] * 1000:.1f} ms\n"
        f"  mokaccino  {peer_rate:9,.0f} rows/s, on {len(peer_rows):,} rows; built in {times['peer build']:.2f} s\n"
        f"  Rust alone {len(peer_rows) / times['rust']:9,.0f} rows/s"
    )


@click.command(help=__doc__)
@click.option("--rows", default=1_000_000, show_default=True)
@click.option("--subscriptions", default=100_000, show_default=True)
@click.option("--case", "cases", type=click.Choice(list(CASES)), multiple=True, default=list(CASES))
@click.option(
    "--peer-share",
    type=click.FloatRange(0, 1, min_open=True),
    help="Give mokaccino only this share of the items. Default: all, but 0.5% for ranges, where it is slow.",
)
def main(rows: int, subscriptions: int, cases: tuple[str, ...], peer_share: float | None) -> None:
    for case in cases:
        click.echo(compare(case, rows, subscriptions, peer_share or (0.005 if CASES[case][0] else 1)))


if __name__ == "__main__":
    main()
