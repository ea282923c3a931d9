"""`GET /{id}` under wrk: `beacon items serve` against a Flask view on gunicorn that reads a Redis hash."""

import json
import os
import subprocess
import sys
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

import psycopg
import redis
from flask import Flask, abort

from beacon.demo.web import wait_for_port
from beacon.embedded import Postgres, Process, Redis, free_port
from benchmarks import deployment
from benchmarks.figures import Effort, Goal, Table
from benchmarks.watch import data

ITEMS, WORKERS, CONNECTIONS, SECONDS = 200_000, 2, 32, 2
OURS, PEER = "`beacon items serve`", "A Flask view on gunicorn that reads a Redis hash"
COMMANDS = {
    OURS: "beacon items serve --port {}",
    **{
        f"{PEER}, {kind} workers": f"gunicorn benchmarks.watch.lookup:flask_app() -k {kind} --bind 127.0.0.1:{{}}"
        for kind in ("sync", "gthread", "gevent")
    },
}
SCRIPT = """
request = function() return wrk.format("GET", "/" .. math.random(%d, %d)) end
done = function(summary, latency)
  local e = summary.errors
  print(summary.requests / summary.duration * 1e6, latency:percentile(50) / 1000, latency:percentile(99) / 1000,
        e.connect + e.read + e.write + e.status + e.timeout)
end
"""


def flask_app() -> Flask:
    app = Flask(__name__)
    hashes = redis.Redis.from_url(os.environ["REDIS_URL"], decode_responses=True)
    app.add_url_rule("/<id>", "item", lambda id: hashes.hgetall(id) or abort(404))
    return app


def load(count: int, database_url: str, redis_url: str) -> dict[str, dict[str, str]]:
    items: dict[str, dict[str, str]] = defaultdict(dict)
    for id, name, value in data.rows(count * len(data.ATTRIBUTES)):
        items[id][name] = value
    with psycopg.connect(database_url, autocommit=True) as connection:
        with connection.cursor().copy("COPY beacon.item FROM STDIN") as copy:
            for id, attributes in items.items():
                copy.write_row((id, json.dumps(attributes)))
        connection.execute("VACUUM ANALYZE beacon.item")
    with redis.Redis.from_url(redis_url) as client, client.pipeline(transaction=False) as pipeline:
        for id, attributes in items.items():
            pipeline.hset(id, mapping=attributes)
        pipeline.execute()
    return items


def measure(url: str, script: Path, seconds: int) -> dict[str, float]:
    """Requests a second, and p50 and p99 in milliseconds."""
    argv = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "-s", str(script), url]
    output = subprocess.run(argv, capture_output=True, text=True, check=True).stdout
    *figures, errors = map(float, output.splitlines()[-1].split())
    if errors:
        raise RuntimeError(f"some requests failed:\n{output}")
    return dict(zip(("rate", "p50", "p99"), figures, strict=True))


def run(effort: Effort) -> list[Table]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        database_url = stack.enter_context(Postgres()).create_database()
        redis_url = stack.enter_context(Redis()).url
        deployment.install(folder, database_url, redis_url, "", providers={}).close()
        items = load(effort.size(ITEMS), database_url, redis_url)
        first, last = min(items, key=int), max(items, key=int)
        script = folder / "random.lua"
        script.write_text(SCRIPT % (int(first), int(last)))
        env = {"REDIS_URL": redis_url, "PYTHONPATH": str(Path(__file__).parents[2])}
        urls = {}
        for name, command in COMMANDS.items():
            port = free_port()
            argv = [sys.executable, "-m", *command.format(port).split(), "--workers", str(WORKERS)]
            server = stack.enter_context(Process(argv, cwd=folder, env=env, log=folder / f"{port}.log"))
            wait_for_port(server, port)
            urls[name] = f"http://127.0.0.1:{port}"
            with urlopen(f"{urls[name]}/{last}") as response:
                if json.load(response) != items[last]:
                    raise RuntimeError(f"{name} gave a wrong answer")
            measure(urls[name], script, 1)  # to warm up
        found = effort.medians(
            lambda: {
                (name, figure): value
                for name, url in urls.items()
                for figure, value in measure(url, script, effort.size(SECONDS)).items()
            }
        )
    rows = [
        [name, f"{found[name, 'rate']:,.0f}", f"{found[name, 'p50']:.1f} ms", f"{found[name, 'p99']:.1f} ms"]
        for name in COMMANDS
    ]
    fastest = max(found[name, "rate"] for name in COMMANDS if name != OURS)
    goals = [
        Goal("`GET /{id}`", found[OURS, "rate"] / fastest, "{:.1f} times Flask and Redis", least=2),
        Goal("`GET /{id}`, p99", found[OURS, "p99"], "{:.1f} ms", most=5),
    ]
    return [Table("watch-lookup", ["Server", "Requests a second", "p50", "p99"], rows, goals)]
