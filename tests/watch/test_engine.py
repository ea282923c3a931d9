import json
import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from beacon.errors import DatabaseUnavailable
from beacon.watch.engine import Engine, Limits, Source, notifying
from beacon.watch.rules.rows import Problem, Rows
from beacon.watch.rules.subscription import Filter, Subscription
from beacon.watch.rules.values import fold
from beacon.watch.store import progress as progress_store
from beacon.watch.store import subscriptions as subscription_store

ITEMS = ["1", "2", "a", "A", "tab\there", "back\\slash", "\\.", "\\N", 'quo"te\r\n', "é€😀"]
NAMES = ["price", "Price", "title", "date"]
VALUES = ["", "5", "10", "10 USD", "20", "x", "X", "20-09-2011", "2012-01-01", 'a\\n"\t\n\u2028\x01']
FILTERS = [
    *(Filter("price", "int", op, value) for op in ("eq", "gt", "le") for value in ("5", "10")),
    *(Filter("price", "int", op) for op in ("changed", "increased", "decreased")),
    Filter("title", "string", "eq", "x"),
    Filter("title", "string", "ge", "1"),
    Filter("date", "date", "lt", "2011-12-01"),
]
ANY_PRICE = Subscription(id="any", notifier="log", filters=(Filter("price", "int", "ge", "0"),))
SMALL = Limits(run=20, rows=40)


@pytest.fixture(scope="module")
def shared(make_system):
    with make_system() as system:
        yield system


@pytest.fixture
def clean(shared):
    empty(shared)
    return shared


def empty(system):
    tables = ["item", "file_progress", "file_problem", "subscription", "outbox"]
    with system.beacon.database.transaction() as transaction:
        for table in tables:
            transaction.run(f"DELETE FROM beacon.{table}")


def source(id, lines, before_run=lambda: None):
    """Each line is (item, name, value), or None for a bad row. They are numbered 2, 4, 6..."""

    def read(size, applied_line):
        numbered = [(2 * number, row) for number, row in enumerate(lines, 1)]
        for at in range(0, len(numbered), size):
            before_run()
            run = numbered[at : at + size]
            columns = [[(line, *row)[column] for line, row in run if row] for column in range(4)]
            yield Rows(*columns, [Problem(line, "bad", "\0") for line, row in run if not row], run[-1][0])

    return Source(id, read)


def subscribe(system, subscription):
    with system.beacon.database.transaction() as transaction:
        subscription_store.put(transaction.connection, subscription)


def stored(system):
    """Items, and the keys in the outbox, which keeps repeats."""
    with system.beacon.database.transaction() as transaction:
        items = {id: json.loads(text) for id, text in transaction.rows("SELECT * FROM beacon.item")}
        return items, sorted(key for (key,) in transaction.rows("SELECT key FROM beacon.outbox"))


class Scan:
    """Every row against every subscription."""

    def __init__(self, *subscriptions):
        self.subscriptions = {each.id: each for each in subscriptions}
        self.items, self.keys, self.reached = {}, [], {}

    def apply(self, file_id, lines, up_to=None):
        for number, row in enumerate(lines, 1):
            if row and self.reached.get(file_id, 0) < 2 * number and (up_to is None or 2 * number <= up_to):
                self.reached[file_id] = 2 * number
                self._row(f"match:{file_id}:{2 * number}", *row)

    def _row(self, prefix, item, name, value):
        attributes = self.items.setdefault(item, {})
        name = next((each for each in attributes if fold(each) == fold(name)), name)
        previous, attributes[name] = attributes.get(name), value
        folded = {fold(key): each for key, each in attributes.items()}
        for each in self.subscriptions.values():
            if value != previous and each.fires(item, folded, fold(name), previous):
                self.keys.append(f"{prefix}:{each.id}")

    @property
    def outcome(self):
        return self.items, sorted(self.keys)


def prices(count, seed=0):
    rng = random.Random(seed)
    return [(str(rng.randrange(30)), "price", str(rng.randrange(4))) for _ in range(count)]


def expected(**files):
    scan = Scan(ANY_PRICE)
    for id, lines in files.items():
        scan.apply(id, lines)
    return scan.outcome


def random_subscription(rng):
    return Subscription(
        id=f"s{rng.randrange(8)}",
        notifier="log",
        filters=tuple(rng.sample(FILTERS, rng.choice([1, 1, 2]))),
        item=rng.choice([None, None, None, rng.choice(ITEMS)]),
        becomes_true=rng.random() < 0.3,
    )


class Crash(Exception):
    pass


@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.integers(0, 2**32))
def test_it_agrees_with_a_plain_scan_through_stops_crashes_and_subscription_changes(shared, seed):
    rng, scan = random.Random(seed), Scan()
    empty(shared)

    def line():
        return None if rng.random() < 0.1 else (rng.choice(ITEMS), rng.choice(NAMES), rng.choice(VALUES))

    def new_engine():
        sizes = {name: rng.choice([1, 3, 10, 100]) for name in ("run", "rows", "items", "matches")}
        return Engine(shared.beacon, Limits(**sizes))

    def crash():
        if rng.random() < 0.1:
            raise Crash

    files = {f"f{n}": [line() for _ in range(rng.choice([0, 1, 10, 40]))] for n in range(rng.randint(1, 4))}
    engines, done = [new_engine(), new_engine()], False
    while not done:
        for _ in range(rng.randrange(3) if scan.subscriptions else 6):
            subscribe(shared, subscription := random_subscription(rng))
            scan.subscriptions[subscription.id] = subscription
        if scan.subscriptions.pop(gone := f"s{rng.randrange(20)}", None):
            with shared.beacon.database.transaction() as transaction:
                subscription_store.remove(transaction.connection, gone)
                if rng.random() < 0.5:
                    transaction.run("UPDATE beacon.subscription SET removed_at = '-infinity'")
                    subscription_store.prune_tombstones(transaction)
        sources = [source(id, lines, crash) for id, lines in files.items()]
        try:
            done = rng.choice(engines).apply(sources, until=rng.choice([None, 0]))
        except Crash:
            engines[0] = new_engine()
        for id, progress in engines[0].results(list(files)).items():
            scan.apply(id, files[id], up_to=None if done else progress.line)
        assert stored(shared) == scan.outcome
    for id, lines in files.items():
        result = engines[0].result(id)
        assert result.rows == len(lines) - lines.count(None)
        assert result.matches == sum(key.startswith(f"match:{id}:") for key in scan.keys)
        bad = [problem.line for problem in engines[0].problems(id) if problem.reason == "bad"]
        assert bad == [2 * number for number, row in enumerate(lines, 1) if not row]


def test_two_engines_racing_on_the_same_files_write_each_match_once(clean):
    subscribe(clean, ANY_PRICE)
    files = {f"f{n}": prices(200, n) for n in range(4)}
    both_reading = threading.Barrier(2)

    def race(limits):
        start = iter([both_reading.wait])
        sources = [source(id, lines, lambda: next(start, int)()) for id, lines in files.items()]
        return Engine(clean.beacon, limits).apply(sources)

    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(race, [SMALL, Limits(run=17, rows=30)]))
    assert stored(clean) == expected(**files)


def test_an_engine_that_wakes_after_its_file_was_finished_and_forgotten_writes_nothing(clean):
    subscribe(clean, ANY_PRICE)
    first, second = prices(100), prices(100, 1)
    other = Engine(clean.beacon)

    def overtake():
        other.apply([source("first", first), source("second", second)])
        other.forget("first", "second")

    assert Engine(clean.beacon, SMALL).apply([source("first", first, overtake)])
    assert stored(clean) == expected(first=first, second=second)


def test_no_more_of_a_file_is_applied_once_it_is_forgotten(clean):
    engine = Engine(clean.beacon)
    assert engine.apply([source("f", [None, *prices(5)], lambda: Engine(clean.beacon).forget("f"))])
    assert stored(clean) == ({}, [])
    assert engine.problems("f") == []


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_sigkill_between_the_outbox_and_the_commit_loses_and_repeats_nothing(clean):
    subscribe(clean, ANY_PRICE)
    lines = prices(300)
    if not (child := os.fork()):
        try:
            notify, calls = notifying.notify, iter(range(3))

            def notify_then_die(*arguments):
                notify(*arguments)
                if next(calls) == 2:
                    os.kill(os.getpid(), signal.SIGKILL)

            notifying.notify = notify_then_die
            Engine(clean.beacon, Limits(run=20, matches=30)).apply([source("f", lines)])
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    engine = Engine(clean.beacon)
    assert 0 < engine.result("f").rows < len(lines)
    assert engine.apply([source("f", lines)])
    assert stored(clean) == expected(f=lines)


def test_a_writer_that_froze_in_the_middle_of_a_copy_is_rolled_back(clean):
    subscribe(clean, ANY_PRICE)
    lines, engine = prices(10), Engine(clean.beacon, Limits(frozen_seconds=0.5))
    with pytest.raises(DatabaseUnavailable), clean.beacon.database.transaction() as frozen:
        progress_store.replace_version(frozen, progress_store.version(frozen))
        with frozen.connection.cursor().copy("COPY beacon.item FROM STDIN") as copy:
            copy.write("lost\t{}\n")
            done = engine.apply([source("f", lines)], until=time.monotonic() + 10)
    assert done
    assert stored(clean) == expected(f=lines)


def test_problems_past_the_limit_are_counted_and_bad_values_dont_crowd_out_bad_rows(clean):
    subscribe(clean, ANY_PRICE)
    engine = Engine(clean.beacon, Limits(run=2, rows=2, problems=3))
    engine.apply([source("f", [(str(n), "price", "free") for n in range(5)] + [None] * 4)])
    result = engine.result("f")
    assert (result.rows, result.bad_values, result.bad_rows, result.unlisted) == (5, 5, 4, 3)
    assert [problem.line for problem in engine.problems("f")] == [2, 4, 6, 12, 14, 16]


def test_small_files_share_a_transaction_and_are_reported_in_order(clean):
    ids, reported = [f"f{n}" for n in range(50)], []
    Engine(clean.beacon).apply(
        [source(id, prices(20)) for id in ids], on_progress=lambda id, file: reported.append((id, file.done))
    )
    assert reported == [(id, True) for id in ids]
    assert clean.sql("SELECT count(DISTINCT xmin::text) FROM beacon.file_progress") == [(1,)]


def test_a_file_is_resumed_from_its_last_committed_line(clean):
    engine, asked = Engine(clean.beacon, SMALL), []
    file = source("f", prices(500))
    assert not engine.apply([file], until=0)
    line = engine.result("f").line
    assert engine.apply([file._replace(read=lambda size, line: asked.append(line) or file.read(size, line))])
    assert asked == [line]
    assert engine.result("f").rows == 500
