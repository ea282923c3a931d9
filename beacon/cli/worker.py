"""`beacon worker`."""

import logging

import click

from beacon.cli.common import configured
from beacon.errors import BeaconError, trace


@click.command()
@click.option("--concurrency", type=click.IntRange(1), help="Processes. Default: 10, plus 2 a core, to 32.")
@click.option(
    "--loglevel",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    default="warning",
    show_default=True,
)
def worker(concurrency: int | None, loglevel: str) -> None:
    """Run the pipeline without Celery: on PostgreSQL alone, Kafka or your own queue."""
    from beacon.pipeline.duties import SLOTS
    from beacon.pipeline.runtime import Runtime
    from beacon.worker import Worker

    logging.basicConfig(level=loglevel.upper(), format="%(asctime)s %(levelname)s %(process)d %(message)s")
    try:
        Worker(Runtime(configured()), concurrency or SLOTS).run()
    except BeaconError:
        raise
    except Exception as error:  # its text may quote a credential
        raise click.ClickException(trace(error)) from None
