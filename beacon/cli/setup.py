"""`beacon init` and `migrate`."""

import shlex
from pathlib import Path

import click

from beacon.cli.common import configured
from beacon.encryption import generate_key
from beacon.units import parse_duration

_STARTER = Path(__file__).parent.parent / "starter"


def _duration(text: str) -> float:
    seconds = parse_duration(text)
    if not 0 < seconds <= 86400:
        raise ValueError("it must be above zero, and at most 24h")
    return seconds


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default=".")
def init(folder: Path) -> None:
    """Write a starter config, resolver and templates. Existing files are kept."""
    for source in sorted([*_STARTER.rglob("*.yaml"), *_STARTER.glob("*.py")]):
        target = folder / source.relative_to(_STARTER)
        if target.exists():
            click.echo(f"kept   {target}")
            continue
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(source.read_bytes())
        except OSError as error:
            raise click.ClickException(f"can't write {target}: {error.strerror}") from None
        click.echo(f"wrote  {target}")
    go_there = "" if folder.samefile(".") else f"\n  cd {shlex.quote(str(folder))}"
    click.echo(
        f"""
Next, set these for every process. The key is new and is stored nowhere: keep it with your other secrets.
  export DATABASE_URL=postgresql://localhost/myapp
  export REDIS_URL=redis://localhost:6379/0
  export BEACON_KEY={generate_key()}
Then run these, the worker and beat each in a terminal of its own:{go_there}
  beacon migrate
  celery -A beacon worker     # prints each message, until you set real providers
  celery -A beacon beat
  beacon send --type OTP --phone +14155550123 --context code=123456
To do without Redis, delete broker-url from beacon.yaml, and run `beacon worker` in place of both
Celery commands. If nothing arrives, run `beacon check`."""
    )


@click.command()
@click.option("--sql", is_flag=True, help="Print the SQL that creates the schema, and connect to nothing.")
@click.option(
    "--lock-timeout",
    type=_duration,
    metavar="DURATION",
    help="How long to wait for a table that is in use. Default: 5s.",
)
def migrate(sql: bool, lock_timeout: float | None) -> None:
    """Create or upgrade the schema `beacon`."""
    from beacon import migrations

    seconds = lock_timeout or migrations.LOCK_TIMEOUT
    if sql:
        click.echo(migrations.script(seconds))
    else:
        migrations.upgrade(configured().database, seconds)
        click.echo("The schema is up to date.")
