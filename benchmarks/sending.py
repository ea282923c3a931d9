"""What `send` and `send_many` cost the host, beside a bare INSERT and Celery's `delay()`.

Each call builds its request or row, and runs in an open transaction. The ways take turns in short blocks,
and a run's figure is its median block. The commit that ends a block is not timed: the host pays for it anyway.
No worker runs.

The goal's INSERT is `session.execute(statement, row)`, with `statement = insert(table)` built once. Its table
has only a primary key. SQL written out by hand returns no id and is quicker still, and is shown too.
"""

import asyncio
import itertools
import json
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import django
import psycopg
import redis
import sqlalchemy as sa
from celery import Celery
from django.conf import settings
from django.db.utils import ConnectionHandler
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

from beacon import Beacon
from beacon.embedded import Postgres, Redis
from benchmarks import deployment, workload
from benchmarks.figures import Effort, Goal, Table

BLOCK = 100
BLOCKS = 30
SESSION = "`Session`, against `insert(table)`"
CELERY = "Celery's `delay()` to Redis"

_MESSAGE = sa.Table(
    "message",
    sa.MetaData(),
    sa.Column("id", sa.BigInteger, primary_key=True),
    sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.func.now()),
    *(sa.Column(name, sa.Text) for name in ("key", "user_id", "type", "context")),
)
_INSERT = "INSERT INTO message (key, user_id, type, context) VALUES ({})"
_INSERT_BY_DRIVER = _INSERT.format("%(key)s, %(user_id)s, %(type)s, %(context)s")
_INSERT_BY_TEXT = sa.text(_INSERT.format(":key, :user_id, :type, :context"))
_INSERT_BY_TABLE = sa.insert(_MESSAGE)

Block = Callable[[list[int]], float]
"""Makes one call for each number, and returns the seconds that they took."""


class Way(NamedTuple):
    send: Block
    insert: Block


def run(effort: Effort) -> list[Table]:
    with (
        tempfile.TemporaryDirectory(prefix="beacon-sending-") as folder,
        Postgres() as postgres,
        Redis() as broker,
        closing(deployment.install(Path(folder), postgres.url, broker.url, "http://127.0.0.1")) as beacon,
        psycopg.connect(postgres.url, autocommit=True) as database,
    ):
        url = postgres.url.replace("postgresql:", "postgresql+psycopg:")
        engine = sa.create_engine(url, poolclass=sa.StaticPool)
        _MESSAGE.create(engine)
        tables = [
            _one_at_a_time(effort, beacon, engine, database, broker.url),
            _many(effort, beacon, engine, database),
        ]
        engine.dispose()
    return tables


def _one_at_a_time(
    effort: Effort, beacon: Beacon, engine: sa.Engine, database: psycopg.Connection, broker_url: str
) -> Table:
    numbers, blocks = itertools.count(), effort.size(BLOCKS)
    with ExitStack() as stack:
        ways = dict(_ways(stack, beacon, engine))
        timed = {(name, part): block for name, way in ways.items() for part, block in way._asdict().items()}
        timed[CELERY, "send"] = _celery(stack, broker_url)

        def microseconds(blocks: int) -> dict[tuple[str, str], float]:
            seconds = defaultdict(list)
            for _, (name, block) in itertools.product(range(blocks), timed.items()):
                seconds[name].append(block(list(itertools.islice(numbers, BLOCK))))
            return {name: 1e6 * statistics.median(each) / BLOCK for name, each in seconds.items()}

        microseconds(1)  # to connect, and fill each library's caches
        took = effort.medians(partial(microseconds, blocks))

    calls = (1 + effort.runs * blocks) * BLOCK
    _check_outbox(database, calls * len(ways))
    assert database.execute("SELECT count(*) FROM message").fetchone()[0] == calls * len(ways)
    with redis.from_url(broker_url) as queue:
        assert queue.llen("celery") == calls

    ratios = {name: took[name, "send"] / took[name, "insert"] for name in ways}
    rows = [
        [name, f"{took[name, 'send']:.0f}", f"{took[name, 'insert']:.0f}", f"{ratio:.2f}"]
        for name, ratio in ratios.items()
    ]
    work, lead = "`send` in an open Session", took[CELERY, "send"] / took[SESSION, "send"]
    return Table(
        "send",
        ["Through", "Sending, µs", "A bare INSERT, µs", "Ratio"],
        [*rows, [CELERY, f"{took[CELERY, 'send']:.0f}", "", ""]],
        [
            Goal(f"{work}, against an INSERT", ratios[SESSION], "{:.2f} times its cost", most=1.5),
            Goal(f"{work}, against Celery's `delay()`", lead, "{:.2f} times as fast", least=1),
        ],
    )


def _ways(stack: ExitStack, beacon: Beacon, engine: sa.Engine) -> Iterator[tuple[str, Way]]:
    def way(holder, bare: Callable[[dict[str, str]], object]) -> Way:
        return Way(
            _block(lambda number: beacon.send(holder, deployment.request(number)), holder.commit),
            _block(lambda number: bare(_row(number)), holder.commit),
        )

    session = stack.enter_context(Session(stack.enter_context(engine.connect())))
    yield SESSION, way(session, partial(session.execute, _INSERT_BY_TABLE))
    yield "`Session`, against `text()`", way(session, partial(session.execute, _INSERT_BY_TEXT))

    url = beacon.settings.database_url.get_secret_value()
    connection = stack.enter_context(psycopg.connect(url))
    yield "psycopg connection", way(connection, partial(connection.execute, _INSERT_BY_DRIVER))

    wrapper = stack.enter_context(closing(_django_connection(url)))

    def insert_by_django(row: dict[str, str]) -> None:
        with wrapper.cursor() as cursor:
            cursor.execute(_INSERT_BY_DRIVER, row)

    yield "Django's `connection`", way(wrapper, insert_by_django)
    yield "`send_async`, `AsyncSession`", _asynchronous(stack, beacon, engine)


def _django_connection(url: str):
    if not settings.configured:
        settings.configure()
        django.setup()
    login = {key.upper().removeprefix("DB"): value for key, value in conninfo_to_dict(url).items()}
    default = {"ENGINE": "django.db.backends.postgresql", "AUTOCOMMIT": False, **login}
    return ConnectionHandler({"default": default})["default"]


def _asynchronous(stack: ExitStack, beacon: Beacon, engine: sa.Engine) -> Way:
    runner = stack.enter_context(asyncio.Runner())
    async_engine = create_async_engine(engine.url)
    stack.callback(lambda: runner.run(async_engine.dispose()))

    async def block(call, numbers: list[int]) -> float:
        async with AsyncSession(async_engine) as session, session.begin():
            await session.connection()
            started = time.perf_counter()
            for number in numbers:
                await call(session, number)
            return time.perf_counter() - started

    send = partial(block, lambda session, number: beacon.send_async(session, deployment.request(number)))
    bare = partial(block, lambda session, number: session.execute(_INSERT_BY_TABLE, _row(number)))
    return Way(lambda numbers: runner.run(send(numbers)), lambda numbers: runner.run(bare(numbers)))


def _celery(stack: ExitStack, broker_url: str) -> Block:
    app = stack.enter_context(Celery(broker=broker_url, set_as_current=False))

    @app.task(name="notify", ignore_result=True, shared=False)
    def notify(key: str, user_id: str, type: str, context: dict[str, str]) -> None:
        """Never run, as there is no worker."""

    return _block(lambda n: notify.delay(f"shipped-{n}", str(n), "SHIPPED", workload.context(n)))


def _block(call: Callable[[int], object], commit: Callable[[], object] = lambda: None) -> Block:
    def block(numbers: list[int]) -> float:
        started = time.perf_counter()
        for number in numbers:
            call(number)
        seconds = time.perf_counter() - started
        commit()
        return seconds

    return block


def _row(number: int) -> dict[str, str]:
    context = json.dumps(workload.context(number))
    return {"key": f"shipped-{number}", "user_id": str(number), "type": "SHIPPED", "context": context}


def _many(effort: Effort, beacon: Beacon, engine: sa.Engine, database: psycopg.Connection) -> Table:
    def rate(size: int) -> float:
        with Session(engine) as session:
            session.connection()
            started = time.perf_counter()
            responses = beacon.send_many(session, [deployment.request(number) for number in range(size)])
            session.commit()
            seconds = time.perf_counter() - started
        assert [response.duplicate for response in responses] == [False] * size
        _check_outbox(database, size)
        return size / seconds

    usual, large = effort.size(10_000), effort.size(100_000)
    rate(usual)  # not counted, as with the single calls
    rates = effort.medians(lambda: {size: rate(size) for size in (usual, large)})
    return Table(
        "send-many",
        ["Requests in one `send_many`", "A second, with the commit"],
        [[f"{size:,}", f"{rate:,.0f}"] for size, rate in rates.items()],
        [Goal(f"`send_many` of {usual:,}", rates[usual], "{:,.0f} a second", least=40_000)],
    )


def _check_outbox(database: psycopg.Connection, expected: int) -> None:
    """It must hold each notification once. It is left empty."""
    found = database.execute("SELECT count(*), count(DISTINCT id) FROM beacon.outbox WHERE NOT duplicate")
    assert found.fetchone() == (expected, expected), "the outbox doesn't hold what was sent"
    database.execute("TRUNCATE beacon.outbox")
