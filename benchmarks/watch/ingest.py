"""Files from disk to committed items and outbox, beside PostgreSQL's bare COPY of the same rows.

Every run has a fresh process, whose peak memory is reported. The clock covers the survey, the reading, the
matching and every commit. It starts once the subscriptions are indexed, as they are in a running worker.
A run fails unless the database holds every item, and every match that the engine reported, of which there
must be some. Whether they are the right ones is checked by `matching`.
"""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, nullcontext
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest import mock

import psycopg

from beacon import Beacon
from beacon.embedded import Postgres
from beacon.encryption import generate_key
from beacon.watch.engine import Engine, Source, notifying
from beacon.watch.engine.item_file import ItemFile
from beacon.watch.store import subscriptions as subscription_store
from benchmarks.figures import Effort, Goal, Table
from benchmarks.watch import data

SMALL_FILES, FEW = 1000, 100
MIXED, RANGES, SHUFFLED = "Equality and ranges", "Ranges alone", "Rows shuffled"
UPDATE, SPLIT = "Updating the same items (one run)", f"As {SMALL_FILES:,} files"
MANY_QUIET, FEW_QUIET = "Without the outbox", f"Without the outbox, {FEW} subscriptions"
COPY, SHUFFLED_COPY, LARGE = "Bare COPY", "Bare COPY, rows shuffled", "Ten times the rows (one run)"
# On Linux a spawned process's peak memory starts at its parent's. One from a fork server starts afresh.
_PROCESSES = multiprocessing.get_context("forkserver")


class Case(NamedTuple):
    url: str
    paths: list[Path]
    rows: int
    outbox: bool = True
    keeps_items: bool = False
    """Those that the last case left in its database."""


def open_beacon(url: str) -> closing[Beacon]:
    return closing(Beacon({"database-url": url, "encryption-keys": [generate_key()]}))


def subscribe(url: str, count: int, ranges_only: bool = False) -> str:
    with open_beacon(url) as beacon:
        beacon.migrate()
        made = data.subscriptions(count, ranges_only=ranges_only)
        with beacon.database.transaction() as transaction:
            subscription_store.replace_source(transaction, "benchmark", made)
    return url


def write_files(stem: Path, rows: int, files: int = 1, **options: Any) -> list[Path]:
    made = data.rows(rows, **options)
    paths = [stem.with_suffix(f".{number}.csv") for number in range(files)]
    for path in paths:
        data.write(path, islice(made, -(-rows // files)))
    return paths


def bare_copy(case: Case) -> dict[str, float]:
    with psycopg.connect(case.url, autocommit=True) as connection, case.paths[0].open("rb") as file:
        connection.execute(
            'CREATE TABLE bare (item text COLLATE "C", name text COLLATE "C", value text, PRIMARY KEY (item, name))'
        )
        connection.execute("CHECKPOINT")
        started = time.perf_counter()
        with connection.cursor().copy("COPY bare FROM STDIN (FORMAT csv)") as copy:
            while block := file.read(1 << 20):
                copy.write(block)
        seconds = time.perf_counter() - started
        connection.execute("DROP TABLE bare")
    return {"rate": case.rows / seconds}


def ingest(case: Case) -> dict[str, float]:
    with open_beacon(case.url) as beacon, psycopg.connect(case.url, autocommit=True) as connection:
        connection.execute(
            "TRUNCATE beacon.outbox, beacon.file_progress" + ", beacon.item" * (not case.keeps_items)
        )
        engine = Engine(beacon)
        engine.apply([Source("empty", lambda size, line: iter(()))])
        connection.execute("CHECKPOINT")

        started = time.perf_counter()
        with nullcontext() if case.outbox else mock.patch.object(notifying, "notify", lambda *_: None):
            engine.apply([ItemFile(path.stem, path).source for path in case.paths])
        seconds = time.perf_counter() - started

        results = engine.results([path.stem for path in case.paths]).values()
        wanted = -(-case.rows // len(data.ATTRIBUTES)), sum(each.matches for each in results) * case.outbox
        counts = "SELECT (SELECT count(*) FROM beacon.item), (SELECT count(*) FROM beacon.outbox)"
        stored = connection.execute(counts).fetchone()
        if sum(each.rows for each in results) != case.rows or stored != wanted:
            raise RuntimeError(f"expected {wanted} items and matches, but found {stored}")
        if case.outbox and not stored[1]:
            raise RuntimeError("nothing matched")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {"rate": case.rows / seconds, "MiB": peak / (1 << 20 if sys.platform == "darwin" else 1 << 10)}


def cases(postgres: Postgres, folder: Path, rows: int, subscriptions: int) -> dict[str, Case]:
    with ProcessPoolExecutor(2, _PROCESSES) as pool:
        jobs = [
            pool.submit(write_files, folder / "large", rows * 10),
            pool.submit(write_files, folder / "plain", rows),
            pool.submit(write_files, folder / "shuffled", rows, shuffled=True),
            pool.submit(write_files, folder / "later", rows, seed=2),
            pool.submit(write_files, folder / "split", rows, min(SMALL_FILES, max(1, rows // SMALL_FILES))),
            pool.submit(subscribe, postgres.create_database(), subscriptions),
            pool.submit(subscribe, postgres.create_database(), subscriptions, ranges_only=True),
            pool.submit(subscribe, postgres.create_database(), FEW),
        ]
        large, plain, shuffled, later, split, mixed, ranges, few = (job.result() for job in jobs)
    return {
        SHUFFLED_COPY: Case(few, shuffled, rows),
        SHUFFLED: Case(mixed, shuffled, rows),
        COPY: Case(few, plain, rows),
        MIXED: Case(mixed, plain, rows),
        RANGES: Case(ranges, plain, rows),
        SPLIT: Case(mixed, split, rows),
        MANY_QUIET: Case(mixed, plain, rows, outbox=False),
        FEW_QUIET: Case(few, plain, rows, outbox=False),
        UPDATE: Case(mixed, later, rows, keeps_items=True),
        LARGE: Case(mixed, large, rows * 10),
    }


def measure(named: dict[str, Case]) -> Iterator[tuple[tuple[str, str], float]]:
    for name, case in named.items():
        work: Callable[[Case], dict[str, float]] = bare_copy if name in (COPY, SHUFFLED_COPY) else ingest
        with ProcessPoolExecutor(1, _PROCESSES) as pool:
            for figure, value in pool.submit(work, case).result().items():
                yield (name, figure), value


def run(effort: Effort) -> list[Table]:
    with TemporaryDirectory(prefix="beacon-ingest-") as folder, Postgres() as postgres:
        named = cases(postgres, Path(folder), effort.size(data.ROWS), effort.size(data.SUBSCRIPTIONS))
        once = {name: named.pop(name) for name in (UPDATE, LARGE)}
        found = effort.medians(lambda: dict(measure(named))) | dict(measure(once))
    rates = {name: found[name, "rate"] for name in named | once}
    shares = {
        name: rate / rates[SHUFFLED_COPY if name in (SHUFFLED, SHUFFLED_COPY) else COPY]
        for name, rate in rates.items()
    }
    memory = {name: f"{value:.0f} MiB" for (name, figure), value in found.items() if figure == "MiB"}
    rows = [
        [name, f"{rate:,.0f}", f"{shares[name]:.2f}", memory.get(name, "")] for name, rate in rates.items()
    ]
    goals = [
        *(
            Goal(f"Ingest: {name.lower()}", shares[name], "{:.2f} of COPY's rate", least=0.4)
            for name in (MIXED, RANGES, SHUFFLED)
        ),
        Goal(
            "Ingest with 100,000 subscriptions",
            rates[FEW_QUIET] / rates[MANY_QUIET],
            f"{{:.2f}} times the time with {FEW}",
            most=1.5,
        ),
        Goal("Ingest of 1,000 files", rates[MIXED] / rates[SPLIT], "{:.2f} times the time of one", most=1.5),
        Goal(
            "Ingest of ten times the rows",
            found[LARGE, "MiB"] / found[MIXED, "MiB"],
            "{:.2f} times the memory",
            most=1.2,
        ),
    ]
    return [
        Table("watch-ingest", ["Case", "Rows a second", "Share of COPY's rate", "Peak memory"], rows, goals)
    ]
