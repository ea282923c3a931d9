"""`python -m tests.faults`: the long run, without receipts and then with them."""

import shutil
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

import click

from tests.faults.faults import FAULTS
from tests.faults.runner import Plan, run
from tests.servers import BACKENDS

MODES = {"off": [False], "on": [True], "both": [False, True]}


def play(plan):
    """Run a plan and print its figures. Returns whether every rule held."""
    title = f"receipts {'on' if plan.receipts else 'off'}"
    folder = Path(tempfile.mkdtemp(prefix="beacon-faults-"))
    started = time.monotonic()
    with redirect_stdout(sys.stderr):  # only the figures go to standard output
        verdict = run(plan, folder, say=lambda line: print(f"{title}: {line}"))
    counts = verdict.figures | {rule: len(cases) for rule, cases in verdict.violations.items()}
    lines = [f"\n{title}, seed {plan.seed}, {time.monotonic() - started:.0f} s"]
    lines += [f"  {name:<36}{count:>9,}" for name, count in counts.items()]
    lines += [f"BROKEN: {rule}, such as {cases[:3]}" for rule, cases in verdict.broken.items()]
    if verdict.broken:
        lines.append(f"The logs are in {folder}")
    else:
        shutil.rmtree(folder)
    click.echo("\n".join(lines))
    return not verdict.broken


@click.command(context_settings={"show_default": True})
@click.option("--notifications", type=click.IntRange(min=1), default=100_000, help="How many to commit.")
@click.option("--faults", type=click.IntRange(min=1), default=50)
@click.option("--seed", default=1)
@click.option("--receipts", type=click.Choice(list(MODES)), default="both")
@click.option("--only", type=click.Choice(list(FAULTS)), multiple=True, help="Use just these faults.")
@click.option("--backend", type=click.Choice(list(BACKENDS)), default="redis")
def main(notifications, faults, seed, receipts, only, backend):
    """Break real processes while notifications flow, and judge by what the providers received."""
    plans = [Plan(notifications, faults, seed, backend, mode, only) for mode in MODES[receipts]]
    held = [play(plan) for plan in plans]
    raise SystemExit(0 if all(held) else 1)


if __name__ == "__main__":
    main()
