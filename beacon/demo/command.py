"""`beacon demo`."""

import signal

import click

_STOPS = (signal.SIGINT, signal.SIGTERM)


def _interrupt(*_: object) -> None:
    for number in _STOPS:  # A second signal must not cut the clearing up short.
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


@click.command()
@click.option("--once", is_flag=True, help="Exit after the tour; with 1 if a check failed.")
def demo(once: bool) -> None:
    """Tour the whole system on throwaway servers. Needs no config."""
    from beacon.demo.show import run

    for number in _STOPS:
        signal.signal(number, _interrupt)
    try:
        run(once=once)
    except KeyboardInterrupt:
        if once:
            raise
        click.echo("\nStopped.")
