"""Time every operator's query and dashboard page on a large database.

Of the deliveries, a tenth are dead letters and a fifth are waiting; a twentieth as many again are in the outbox.
"""

import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import click
from flask import Flask

from beacon import Beacon
from beacon.embedded import Postgres
from beacon.encryption import generate_key
from beacon.request import notification_id
from benchmarks.figures import Effort, Goal, Table

ROWS = 5_000_000
SHOWN = 8
KEY, USER, REASON = "key-1", "user-1", "refused 1"
PAGES = ("?span=day", f"search?q={KEY}", f"search?q={USER}", f"dead-letters?reason={REASON}")

# One delivery for each notification. The triggers are off, so the history is written here too.
NO_TRIGGERS = "SET session_replication_role = replica; SET synchronous_commit = off"
NOTIFICATIONS = """
INSERT INTO beacon.notification (seq, created_at, id, priority, key, user_id, type, envelope, context)
SELECT n, now(), lpad(to_hex(n), 32, '0')::uuid, 1, 'key-' || n, 'user-' || n / 100, 'PROMO', '',
       repeat('x', 100)::bytea
FROM generate_series(1, {rows}) AS n;
INSERT INTO beacon.broadcast (id, users) SELECT id, 1000 FROM beacon.notification WHERE seq BETWEEN 1001 AND 6000;
"""
THE_REST = """
INSERT INTO beacon.notification_status
    (id, since, due_at, failed_at, attempts, channel, status, provider, reason, destination)
SELECT n * 1000::bigint + 1, now(), CASE WHEN n % 10 > 7 THEN now() + make_interval(secs => n % 7200 - 3600) END,
       CASE WHEN n % 10 = 1 THEN now() - make_interval(secs => ({rows} - n) / 100.0) END, 1,
       ('{{sms,email,push}}'::text[])[n % 3 + 1],
       CASE WHEN n % 10 = 1 THEN 'FAILED' WHEN n % 10 > 7 THEN 'QUEUED' ELSE 'SENT' END, 'console',
       CASE WHEN n % 10 = 1 THEN 'refused ' || n % 7 END, repeat('x', 70)::bytea
FROM generate_series(1, {rows}) AS n;
INSERT INTO beacon.notification_queue
SELECT id, due_at, id / 1000 % 2 + 1, channel FROM beacon.notification_status WHERE status = 'QUEUED';
INSERT INTO beacon.delivery_event (delivery_id, at, attempts, status, reason)
SELECT id, now(), 1, 'QUEUED', 'HTTP 503' FROM beacon.notification_status WHERE status = 'FAILED';
INSERT INTO beacon.outbox (id, priority, key, user_id, type, envelope, context)
SELECT gen_random_uuid(), n % 3, 'new-' || n, 'user-' || n, 'PROMO', '', '' FROM generate_series(1, {rows} / 20) AS n;
INSERT INTO beacon.suppression (address, cause, channel)
SELECT int8send(n), 'bounce', 'email' FROM generate_series(1, {rows} / 20) AS n;
INSERT INTO beacon.activity (at, count, merged, channel, status)
SELECT date_trunc('minute', now()) - make_interval(mins => n), 100, true, channel, status
FROM generate_series(0, 2879) AS n, unnest('{{sms,email,push}}'::text[]) AS channel,
     unnest('{{SENT,DELIVERED,FAILED,RETRIED}}'::text[]) AS status;
"""


def load(beacon: Beacon, rows: int) -> None:
    def fill(script: str) -> None:
        with beacon.database.connect() as connection:
            connection.execute(NO_TRIGGERS)
            connection.execute(script.format(rows=rows).encode())

    with ThreadPoolExecutor() as pool:
        list(pool.map(fill, (NOTIFICATIONS, THE_REST)))
    with beacon.database.connect() as connection:
        for seq in range(1, 200):  # those that are searched for need their real ids
            id = notification_id(f"key-{seq}")
            connection.execute("UPDATE beacon.notification SET id = %s WHERE seq = %s", [id, seq])
        connection.execute("VACUUM ANALYZE")
        connection.execute("CHECKPOINT")


def queries(beacon: Beacon) -> dict[str, Callable[[], object]]:
    admin = beacon.admin
    assert len(admin.search(USER)) == 50
    return {
        "overview": admin.overview,
        "activity, 1 h": admin.activity,
        "activity, 48 h": partial(admin.activity, 2880),
        "providers": admin.providers,
        "search by key": partial(admin.search, KEY),
        "search by user": partial(admin.search, USER),
        "timeline": partial(admin.timeline, KEY),
        "dead letter groups": admin.dead_letter_groups,
        "dead letters": partial(admin.dead_letters, limit=1000),
        "dead letters of a reason": partial(admin.dead_letters, reason=REASON),
        "dead letters of a rare reason": partial(admin.dead_letters, reason="rare"),
        "suppressions": admin.suppressions,
        "broadcasts": admin.broadcasts,
        "files": admin.files,
    }


def pages(beacon: Beacon) -> dict[str, Callable[[], object]]:
    """Every page as it first opens, and those of PAGES."""
    app = Flask(__name__)
    app.register_blueprint(beacon.metrics_blueprint(authorize=lambda: True))
    app.register_blueprint(beacon.dashboard_blueprint(authorize=lambda: True))
    client = app.test_client()

    def get(path: str) -> None:
        if (status := client.get(path).status_code) != 200:
            raise click.ClickException(f"{path} answered {status}")

    paths = [
        rule.rule for rule in app.url_map.iter_rules() if "GET" in (rule.methods or ()) and not rule.arguments
    ]
    paths += [f"/dashboard/{page}" for page in PAGES]
    return {f"`{path}`": partial(get, path) for path in paths}


def milliseconds(query: Callable[[], object]) -> float:
    started = time.perf_counter()
    query()
    return (time.perf_counter() - started) * 1000


def run(effort: Effort) -> list[Table]:
    rows = max(effort.size(ROWS), 10_000)
    with Postgres() as postgres, tempfile.TemporaryDirectory() as folder:
        settings = {
            "database-url": postgres.create_database(),
            "encryption-keys": [generate_key()],
            "providers": {channel: {"primary": {"name": "console"}} for channel in ("sms", "email", "push")},
        }
        beacon = Beacon(settings, folder=Path(folder))
        beacon.migrate()
        load(beacon, rows)
        calls = queries(beacon) | pages(beacon)
        times = effort.medians(lambda: {name: milliseconds(call) for name, call in calls.items()})
        beacon.close()
    slowest = sorted(times, key=times.get, reverse=True)[:SHOWN]
    goal = Goal(
        f"The slowest operator's query, on {rows:,} deliveries", times[slowest[0]], "{:.0f} ms", most=300
    )
    header = [f"The slowest of {len(times)} queries and pages", "Milliseconds"]
    return [Table("queries", header, [[name, f"{times[name]:.0f}"] for name in slowest], [goal])]
