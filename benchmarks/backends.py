"""Each backend's rate and latency, beside pgqueuer's rate."""

import statistics

import click

from benchmarks import drain, latency
from tests.servers import BACKENDS


@click.command(help=__doc__)
@click.option("--messages", default=50_000, show_default=True)
@click.option("--runs", default=3, show_default=True)
def main(messages: int, runs: int) -> None:
    contenders = {name: ("beacon", name) for name in BACKENDS} | {"pgqueuer": ("pgqueuer", "postgresql")}
    for delay in (0, 0.1):
        rates: dict[str, list[float]] = {name: [] for name in contenders}
        for _ in range(runs):
            for name, (contender, backend) in contenders.items():
                rates[name].append(drain.measure(contender, messages, delay, backend))
        click.echo(
            f"After {delay} s: { {name: round(statistics.median(each)) for name, each in rates.items()} }"
        )
    for backend in BACKENDS:
        with latency.running(backend) as system:
            codes = latency.summary(latency.time_codes(system, 100))
            click.echo(f"{backend}: {codes}; idle CPU {latency.idle_cpu(5):.1%}")


if __name__ == "__main__":
    main()
