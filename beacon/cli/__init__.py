"""The `beacon` command. Each subcommand imports what it needs when it runs, so `--help` stays quick."""

from pathlib import Path
from typing import Any

import click

from beacon.cli import care, notifications, operations, setup
from beacon.cli.broadcasts import broadcast
from beacon.cli.dead_letters import dlq
from beacon.cli.items import items
from beacon.cli.serve import serve
from beacon.cli.subscriptions import subscriptions
from beacon.cli.suppressions import suppressions
from beacon.cli.worker import worker
from beacon.demo.command import demo
from beacon.errors import BeaconError
from beacon.sandbox.command import sandbox


class _Beacon(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except BeaconError as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_Beacon)
@click.version_option(package_name="beacon-notifications")
@click.option(
    "--config", "-c", type=Path, help="The config file. Default: $BEACON_CONFIG, else ./beacon.yaml."
)
@click.pass_context
def main(context: click.Context, config: Path | None) -> None:
    """Send SMS, email and push if and only if your database transaction commits."""
    context.obj = config


for command in (
    demo,
    setup.init,
    setup.migrate,
    worker,
    care.grants,
    care.keys,
    care.forget,
    *notifications.COMMANDS,
    dlq,
    *operations.COMMANDS,
    broadcast,
    suppressions,
    subscriptions,
    items,
    serve,
    sandbox,
):
    main.add_command(command)
