"""Time files from disk to committed items and outbox, beside PostgreSQL's bare COPY of the same rows.

Every run has a fresh database and a fresh process, whose peak memory is reported. The clock covers the survey,
the reading, the matching and every commit. It starts once the subscriptions are indexed, as they are in a
running worker. A run fails unless the database holds every item and every match.
"""

import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, nullcontext
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import click
import psycopg

from beacon import Beacon
from beacon.embedded import Postgres
from beacon.encryption import generate_key
from beacon.watch.engine import Engine, Source, notifying
from beacon.watch.files.reading import read_rows, survey
from beacon.watch.store import subscriptions as subscription_store
from benchmarks.watch import data

CASES = ("mixed", "ranges", "shuffled", "update", "subscriptions", "small-files", "memory")


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float = 0
    """Python's, without PostgreSQL's."""
    matches: int = 0
    megabytes: float = 0


def write_files(folder: Path, rows: int, files: int, shuffled: bool, seed: int) -> list[Path]:
    made = data.rows(rows, shuffled=shuffled, seed=seed)
    paths = [folder / f"{rows}-{files}-{shuffled}-{seed}-{number}.csv" for number in range(files)]
    for path in paths:
        data.write(path, islice(made, -(-rows // files)))
    return paths


def bare_copy(url: str, path: Path) -> Run:
    with psycopg.connect(url, autocommit=True) as connection, path.open("rb") as file:
        connection.execute(
            'CREATE TABLE bare (item text COLLATE "C", name text COLLATE "C", value text, PRIMARY KEY (item, name))'
        )
        connection.execute("CHECKPOINT")
        started = time.perf_counter()
        with connection.cursor().copy("COPY bare FROM STDIN (FORMAT csv)") as copy:
            while block := file.read(1 << 20):
                copy.write(block)
        return Run(time.perf_counter() - started)


def source(path: Path) -> Source:
    return Source(path.stem, lambda size: read_rows(path, survey(path), size))


def ingest(
    url: str,
    paths: list[Path],
    rows: int,
    subscriptions: int,
    ranges_only: bool = False,
    outbox: bool = True,
    earlier: tuple[Path, ...] = (),
) -> Run:
    items = -(-rows // len(data.ATTRIBUTES))
    settings = {"database-url": url, "broker-url": "redis://127.0.0.1:1", "encryption-keys": [generate_key()]}
    with closing(Beacon(settings)) as beacon, psycopg.connect(url, autocommit=True) as connection:
        beacon.migrate()
        made = data.subscriptions(subscriptions, items=items, ranges_only=ranges_only)
        with beacon.database.transaction() as transaction:
            subscription_store.replace_source(transaction, "benchmark", made)
        del made
        engine = Engine(beacon)
        engine.apply([Source("empty", lambda size: iter(())), *map(source, earlier)])
        connection.execute("TRUNCATE beacon.outbox")
        connection.execute("CHECKPOINT")

        started, cpu = time.perf_counter(), time.process_time()
        with nullcontext() if outbox else mock.patch.object(notifying, "notify", lambda *_: None):
            engine.apply([source(path) for path in paths])
        seconds, cpu = time.perf_counter() - started, time.process_time() - cpu

        results = engine.results([path.stem for path in paths]).values()
        found = sum(each.matches for each in results)
        counts = "SELECT (SELECT count(*) FROM beacon.item), (SELECT count(*) FROM beacon.outbox)"
        stored = connection.execute(counts).fetchone()
        if sum(each.rows for each in results) != rows or stored != (items, found if outbox else 0):
            raise RuntimeError(f"expected {items} items and {found} matches, but found {stored}")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Run(seconds, cpu, found, peak / (1 << 20 if sys.platform == "darwin" else 1 << 10))


def in_fresh_process(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments, **options).result()


class Bench:
    def __init__(self, postgres: Postgres, folder: Path, rows: int, subscriptions: int, repeats: int) -> None:
        self.postgres, self.folder = postgres, folder
        self.rows, self.subscriptions, self.repeats = rows, subscriptions, repeats
        self.files, self.copy, self.plain = cache(self._files), cache(self._copy), cache(self._plain)

    def case(self, name: str, small_files: int) -> str:
        """Runs it, and returns how it compares."""
        if name == "mixed":
            return self._beside_copy(self.plain())
        if name == "ranges":
            return self._beside_copy(self._ingest("ranges alone", self.files(), ranges_only=True))
        if name == "shuffled":
            return self._beside_copy(self._ingest("shuffled", self.files(shuffled=True)), shuffled=True)
        if name == "update":
            return self._beside_copy(self._ingest("second pass", self.files(seed=2), earlier=self.files()))
        if name == "subscriptions":
            many = self._ingest("mixed, no outbox", self.files(), outbox=False)
            few = self._ingest("100 subscriptions, no outbox", self.files(), outbox=False, subscriptions=100)
            return f"{many.seconds / few.seconds:.2f} times the time with 100 subscriptions"
        if name == "small-files":
            run = self._ingest(f"{small_files:,} files", self.files(count=small_files))
            return f"{run.seconds / self.plain().seconds:.2f} times the time of one file"
        run = self._ingest("ten times the rows", self.files(times=10), rows=self.rows * 10)
        return f"{run.megabytes / self.plain().megabytes:.2f} times the memory at ten times the rows"

    def _files(self, times: int = 1, count: int = 1, shuffled: bool = False, seed: int = 1) -> list[Path]:
        return in_fresh_process(write_files, self.folder, self.rows * times, count, shuffled, seed)

    def _plain(self) -> Run:
        return self._ingest("mixed", self.files())

    def _copy(self, shuffled: bool) -> Run:
        (path,) = self.files(shuffled=True) if shuffled else self.files()
        return self._median("bare COPY" + ", shuffled" * shuffled, self.rows, bare_copy, path=path)

    def _beside_copy(self, run: Run, shuffled: bool = False) -> str:
        return f"{self.copy(shuffled).seconds / run.seconds:.2f} times the rate of COPY"

    def _ingest(self, label: str, paths: list[Path], **options: Any) -> Run:
        options = {"paths": paths, "rows": self.rows, "subscriptions": self.subscriptions} | options
        return self._median(label, options["rows"], ingest, **options)

    def _median(self, label: str, count: int, function: Callable[..., Run], **options: Any) -> Run:
        runs = [
            in_fresh_process(function, self.postgres.create_database(), **options)
            for _ in range(self.repeats)
        ]
        run = statistics.median_low(runs)
        details = f"  {run.cpu_seconds:6.2f} s of CPU  {run.matches:7,} matches  {run.megabytes:4.0f} MB"
        click.echo(
            f"{label:30}{count / run.seconds:10,.0f} rows/s  {run.seconds:6.2f} s{details * bool(run.megabytes)}"
        )
        return run


@click.command(help=__doc__)
@click.argument("cases", nargs=-1, type=click.Choice(CASES))
@click.option("--rows", default=1_000_000, show_default=True)
@click.option("--subscriptions", default=100_000, show_default=True)
@click.option("--small-files", default=1000, show_default=True)
@click.option("--repeats", default=1, show_default=True, help="Runs of each, of which the median is shown.")
def main(cases: tuple[str, ...], rows: int, subscriptions: int, small_files: int, repeats: int) -> None:
    with tempfile.TemporaryDirectory(prefix="beacon-ingest-") as folder, Postgres() as postgres:
        bench = Bench(postgres, Path(folder), rows, subscriptions, repeats)
        comparisons = [f"{name}: {bench.case(name, small_files)}" for name in cases or CASES]
    click.echo("\n".join(["", *comparisons]))


if __name__ == "__main__":
    main()
