"""`GET /{id}` under wrk: `beacon items serve` against a Flask view on gunicorn that reads a Redis hash."""

import json
import os
import subprocess
import sys
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from urllib.request import urlopen

import click
import psycopg
import redis
from flask import Flask, abort

from beacon.demo.web import wait_for_port
from beacon.embedded import Postgres, Process, Redis, free_port
from benchmarks import deployment
from benchmarks.watch import data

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


def measure(url: str, script: Path, connections: int, seconds: int) -> list[float]:
    """Requests a second, and p50 and p99 in milliseconds."""
    argv = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "-s", str(script), url]
    output = subprocess.run(argv, capture_output=True, text=True, check=True).stdout
    *figures, errors = map(float, output.splitlines()[-1].split())
    if errors:
        raise click.ClickException(f"some requests failed:\n{output}")
    return figures


@click.command(help=__doc__)
@click.option("--items", "count", default=200_000, show_default=True)
@click.option("--workers", default=2, show_default=True)
@click.option("--connections", default=32, show_default=True)
@click.option("--seconds", default=10, show_default=True)
@click.option("--rounds", default=3, show_default=True, help="The two take turns, and medians are shown.")
def main(count: int, workers: int, connections: int, seconds: int, rounds: int) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        database_url = stack.enter_context(Postgres()).create_database()
        redis_url = stack.enter_context(Redis()).url
        deployment.install(folder, database_url, redis_url, "", providers={}).close()
        items = load(count, database_url, redis_url)
        first, last = min(items, key=int), max(items, key=int)
        script = folder / "random.lua"
        script.write_text(SCRIPT % (int(first), int(last)))
        env = {"REDIS_URL": redis_url, "PYTHONPATH": str(Path(__file__).parents[2])}
        commands = {
            "beacon items serve": "beacon items serve --port {}",
            "Flask, gunicorn, Redis": "gunicorn benchmarks.watch.lookup:flask_app() --bind 127.0.0.1:{}",
        }
        urls = {}
        for name, command in commands.items():
            port = free_port()
            argv = [sys.executable, "-m", *command.format(port).split(), "--workers", str(workers)]
            server = stack.enter_context(Process(argv, cwd=folder, env=env, log=folder / f"{port}.log"))
            wait_for_port(server, port)
            urls[name] = f"http://127.0.0.1:{port}"
            with urlopen(f"{urls[name]}/{last}") as response:
                if json.load(response) != items[last]:
                    raise click.ClickException(f"{name} gave a wrong answer")
            measure(urls[name], script, connections, 1)  # to warm up
        runs = [[measure(url, script, connections, seconds) for url in urls.values()] for _ in range(rounds)]
    rates = []
    for name, figures in zip(urls, zip(*runs, strict=True), strict=True):
        rate, p50, p99 = map(median, zip(*figures, strict=True))
        rates.append(rate)
        click.echo(f"{name:24}{rate:9,.0f} a second   p50 {p50:.1f} ms   p99 {p99:.1f} ms")
    click.echo(f"Beacon's rate is {rates[0] / rates[1]:.1f} times the other's.")


if __name__ == "__main__":
    main()
