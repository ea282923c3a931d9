"""The commands on one notification: `beacon send`, `status`, `search`, `timeline` and `cancel`."""

from datetime import datetime
from uuid import uuid4

import click

from beacon.cli.common import (
    configured,
    context_option,
    json_option,
    limit_option,
    print_json,
    print_table,
    show,
    unknown_key,
)
from beacon.request import NotificationRequest, Recipient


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
        raise unknown_key(key)
    if as_json:
        print_json(found)
        return
    click.echo(f"{found.key}: {found.status} ({found.type} for {found.user_id or 'an address'})")
    print_table(
        ("Channel", "Status", "Provider", "Attempts", "Due", "Reason"),
        ((d.channel, d.status, d.provider, d.attempts, d.due_at, d.reason) for d in found.deliveries),
        empty="It is waiting for a worker. If that lasts, run `beacon check`.",
    )


@click.command()
@click.argument("key_or_user")
@limit_option(50)
@json_option
def search(key_or_user: str, limit: int, as_json: bool) -> None:
    """Find notifications by key or user id. Exits with 1 if there are none."""
    found = configured().admin.search(key_or_user, limit)
    rows = (
        (n.key, n.type, n.user_id, n.created_at, *delivery)
        for n in found
        for delivery in [(d.channel, d.status, d.reason) for d in n.deliveries] or [(None, n.status, None)]
    )
    header = ("Key", "Type", "User", "Created", "Channel", "Status", "Reason")
    show(found, as_json, header, rows, "No notification has that key or user id.")
    if not found:
        raise click.exceptions.Exit(1)


@click.command()
@click.argument("key")
@json_option
def timeline(key: str, as_json: bool) -> None:
    """Show each delivery's history. Exits with 1 if the key is unknown."""
    found = configured().admin.timeline(key)
    if found is None:
        raise unknown_key(key)
    rows = (
        (
            each.delivery.id,
            each.delivery.channel,
            each.address,
            e.at,
            e.status,
            e.provider,
            e.attempts,
            e.reason,
        )
        for each in found.deliveries
        for e in each.events
    )
    header = ("Delivery", "Channel", "To", "At", "Status", "Provider", "Attempts", "Reason")
    show(found, as_json, header, rows, f"It is {found.notification.status}, with no deliveries.")


@click.command()
@click.argument("key")
def cancel(key: str) -> None:
    """Stop what has not gone of a notification or broadcast. Exits with 1 if the key is unknown."""
    beacon = configured()
    if beacon.status(key) is None:
        raise unknown_key(key)
    with beacon.database.transaction() as transaction:
        beacon.cancel(transaction.connection, key)
    click.echo(f"{key}: whatever has not gone yet is cancelled.")


COMMANDS = (send, status, search, timeline, cancel)
