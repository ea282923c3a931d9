"""Run the benchmarks that are named, or all of them, and write their figures into the docs.

Each is a module with `run(effort)`, which returns tables. Nothing else should run on the machine.
"""

import importlib
import resource
import time

import click

from benchmarks import report
from benchmarks.figures import Effort

NAMES = (
    "drain",
    "channels",
    "broadcast",
    "sending",
    "latency",
    "receipts",
    "clutter",
    "soak",
    "startup",
    "watch.matching",
    "watch.ingest",
    "watch.lookup",
    "watch.subscriptions",
    "chores",
    "queries",
)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option("--runs", type=click.IntRange(1), default=3, help="Runs to take the median of.")
@click.option(
    "--scale", type=click.FloatRange(0, 10, min_open=True), default=1.0, help="Multiplies the sizes."
)
def main(names: tuple[str, ...], runs: int, scale: float) -> None:
    # Each request in flight holds a socket, and the processes started here inherit this limit.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 20_000 if hard == resource.RLIM_INFINITY else min(20_000, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))

    effort = Effort(runs, scale)
    for name in names or NAMES:
        began = time.monotonic()
        tables = list(importlib.import_module(f"benchmarks.{name}").run(effort))
        click.echo(f"\n{name}, in {time.monotonic() - began:.0f} s\n")
        goals = [goal for table in tables for goal in table.goals]
        for table in [*tables, report.summary(goals)] if goals else tables:
            click.echo(table.markdown())
        if effort == Effort():  # a trial at another size isn't published
            results = report.load() | {name: tables}
            report.publish({each: results[each] for each in NAMES if each in results})


if __name__ == "__main__":
    main()
