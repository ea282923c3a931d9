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
@click.option("--receipts-to", metavar="URL", help="Post signed receipts to this public-url, on loopback.")
@click.option("--fallbacks", is_flag=True, help="Print Termii and Mailgun as fallbacks.")
def sandbox(port: int, folder: Path, receipts_to: str | None, fallbacks: bool) -> None:
    """Stand in for the providers on a local port, until Ctrl-C."""
    import yaml

    from beacon.errors import InvalidRequest
    from beacon.sandbox.sandbox import Sandbox

    try:
        with suppress(KeyboardInterrupt), Sandbox(port) as running:
            running.post_receipts_to(receipts_to)
            settings: dict[str, object] = {"public-url": receipts_to} if receipts_to else {}
            settings["providers"] = running.providers(folder, fallbacks)
            section = yaml.safe_dump(settings, sort_keys=False)
            click.echo(f"# The sandbox is at {running.url} until Ctrl-C. Put this in beacon.yaml:\n{section}")
            while True:
                time.sleep(1)
    except (OSError, InvalidRequest) as error:
        raise click.ClickException(f"The sandbox can't start: {error}") from None
