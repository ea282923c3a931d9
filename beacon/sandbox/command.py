"""`beacon sandbox`."""

import time
from contextlib import suppress
from pathlib import Path

import click


@click.command()
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, help="The port on 127.0.0.1. Default: a free one."
)
@click.option(
    "--folder",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
    help="Where to write sandbox-firebase.json. Default: here.",
)
def sandbox(port: int, folder: Path) -> None:
    """Stand in for the providers on a local port, until Ctrl-C."""
    import yaml

    from beacon.sandbox.sandbox import Sandbox

    try:
        with suppress(KeyboardInterrupt), Sandbox(port) as running:
            section = yaml.safe_dump({"providers": running.providers(folder)}, sort_keys=False)
            click.echo(f"# The sandbox is at {running.url} until Ctrl-C. Put this in beacon.yaml:\n{section}")
            while True:
                time.sleep(1)
    except OSError as error:
        raise click.ClickException(f"The sandbox can't start: {error}") from None
