"""`beacon send`, `status` and `dlq`."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, TypeVar
from uuid import uuid4

import click
from msgspec import DecodeError, json

from beacon.cli.common import configured, json_option, print_json, print_table
from beacon.request import NotificationRequest, Recipient

Command = TypeVar("Command", bound=Callable[..., Any])


def _context(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> dict[str, object]:
    context: dict[str, object] = {}
    for value in values:
        if value.lstrip().startswith("{"):
            try:
                context |= json.Decoder(dict, float_hook=Decimal).decode(value)
            except DecodeError as error:
                raise click.BadParameter(str(error)) from None
        elif "=" in value:
            name, _equals, text = value.partition("=")
            context[name] = text
        else:
            raise click.BadParameter("write NAME=VALUE, or a JSON object")
    return context


context_option = click.option(
    "--context", multiple=True, callback=_context, help="NAME=VALUE or a JSON object; repeatable."
)


def limit_option(default: int) -> Callable[[Command], Command]:
    return click.option("--limit", type=click.IntRange(1, 10**9), default=default, show_default=True)


def show(
    found: object, as_json: bool, header: Sequence[str], rows: Iterable[Sequence[object]], empty: str
) -> None:
    if as_json:
        print_json(found)
    else:
        print_table(header, rows, empty=empty)


@click.command()
@click.option("--type", required=True, help="Such as OTP.")
@click.option("--user", help="The user's id; or give an address.")
@click.option("--phone")
@click.option("--email")
@click.option("--push-token", "push_tokens", multiple=True)
@click.option("--key", help="The idempotency key. Default: a random one.")
@context_option
@click.option("--channel", "channels", multiple=True, help="Repeatable. Default: the type's.")
@click.option("--priority", help="Default: the type's.")
@click.option("--at", type=datetime.fromisoformat, metavar="TIME", help="Such as 2030-01-31T09:00+01:00.")
@json_option
def send(
    type: str,
    user: str | None,
    phone: str | None,
    email: str | None,
    push_tokens: tuple[str, ...],
    key: str | None,
    context: dict[str, object],
    channels: tuple[str, ...],
    priority: str | None,
    at: datetime | None,
    as_json: bool,
) -> None:
    """Send one notification, in a transaction of its own."""
    addressed = bool(phone or email or push_tokens)
    if addressed == bool(user):
        raise click.UsageError("give either --user or an address (--phone, --email, --push-token)")
    request = NotificationRequest(
        idempotency_key=f"cli-{uuid4().hex[:12]}" if key is None else key,
        type=type,
        user_id=user,
        to=Recipient(phone=phone, email=email, push_tokens=push_tokens) if addressed else None,
        context=context,
        channels=channels or None,
        priority=priority,
        scheduled_at=at,
    )
    beacon = configured()
    with beacon.database.transaction() as transaction:
        response = beacon.send(transaction.connection, request)
    key = request.idempotency_key
    if as_json:
        print_json(
            {"id": response.id, "key": key, "status": response.status, "duplicate": response.duplicate}
        )
    else:
        click.echo(f"{key}: {'this key was already used' if response.duplicate else response.status}")


@click.command()
@click.argument("key")
@json_option
def status(key: str, as_json: bool) -> None:
    """Show what became of a notification. Exits with 1 if the key is unknown."""
    found = configured().status(key)
    if found is None:
        raise click.ClickException(f"no notification has the key {key!r}")
    if as_json:
        print_json(found)
        return
    click.echo(f"{found.key}: {found.status} ({found.type} for {found.user_id or 'an address'})")
    print_table(
        ("Channel", "Status", "Provider", "Attempts", "Due", "Reason"),
        ((d.channel, d.status, d.provider, d.attempts, d.due_at, d.reason) for d in found.deliveries),
        empty="It is waiting for a worker.",
    )


@click.group()
def dlq() -> None:
    """Dead letters: deliveries that failed for good."""


@dlq.command("list")
@click.option("--reason", help="Those of one group.")
@limit_option(1000)
@json_option
def list_dead_letters(reason: str | None, limit: int, as_json: bool) -> None:
    """List them, the latest first."""
    letters = configured().admin.dead_letters(reason=reason, limit=limit)
    rows = ((d.id, d.key, d.type, d.user_id, d.channel, d.failed_at, d.reason) for d in letters)
    show(
        letters,
        as_json,
        ("Id", "Key", "Type", "User", "Channel", "Failed", "Reason"),
        rows,
        "No dead letters.",
    )
    if len(letters) == limit:
        click.echo("There may be more: raise --limit.", err=True)


@dlq.command()
@json_option
def groups(as_json: bool) -> None:
    """Count the latest by reason."""
    found = configured().admin.dead_letter_groups()
    rows = ((f"{g.count:,}{'+' * g.partial}", g.latest, g.reason) for g in found)
    show(found, as_json, ("Count", "Latest", "Reason"), rows, "No dead letters.")


def _choosing(command: Command) -> Command:
    for option in (
        json_option,
        click.option("--all", "all", is_flag=True, help="Every one."),
        click.option("--reason", help="Those with exactly this reason."),
        click.option("--key", help="Those of one notification."),
        click.argument("ids", nargs=-1, type=click.IntRange(0, 2**63 - 1)),
    ):
        command = option(command)
    return command


@dlq.command()
@_choosing
def replay(as_json: bool, **choice: Any) -> None:
    """Try them again. Users are resolved afresh. Exits with 1 if none matches."""
    _change("replayed", configured().admin.replay, choice, as_json)


@dlq.command()
@_choosing
def discard(as_json: bool, **choice: Any) -> None:
    """Give them up for good. They stay FAILED. Exits with 1 if none matches."""
    _change("discarded", configured().admin.discard, choice, as_json)


def _change(done: str, action: Callable[..., int], choice: dict[str, Any], as_json: bool) -> None:
    if not any(choice.values()):
        raise click.UsageError("give ids, --key, --reason or --all")
    count = action(**choice)
    if not count and not choice["all"]:
        raise click.ClickException("no such dead letter")
    if as_json:
        print_json({done: count})
    else:
        click.echo(f"{done.capitalize()} {count}.")
