"""The commands on the system as a whole: `beacon check`, `overview`, `pause` and the like."""

import click

from beacon.cli.common import (
    configured,
    context_option,
    json_option,
    limit_option,
    print_json,
    print_table,
    show,
)


@click.command()
@json_option
@click.pass_context
def check(context: click.Context, as_json: bool) -> None:
    """Find what is wrong with a set-up. Exits with 1 if there is a problem."""
    from beacon.admin.check import check

    findings = check(context.obj)
    if as_json:
        print_json(findings)
    else:
        for each in findings:
            click.echo(f"{each.result:8} {each.check}: {each.detail}")
            if each.fix:
                click.echo(f"{'':8} Fix: {each.fix}")
    context.exit(any(each.result == "problem" for each in findings))


@click.command()
@json_option
def overview(as_json: bool) -> None:
    """Show the backlog, dead letters and workers. Exits with 3 if no relay is running."""
    from beacon.admin import count_text

    found = configured().admin.overview()
    if as_json:
        print_json(found)
    else:
        print_table(
            ("Stage", "Backlog", "Due", "Oldest wait", "Paused"),
            (
                (
                    s.stage,
                    count_text(s.backlog),
                    count_text(s.due),
                    _age(s.oldest_wait),
                    "yes" if s.paused else None,
                )
                for s in found.stages
            ),
        )
        relay = "never ran" if found.relay_age is None else f"ran {_age(found.relay_age)} ago"
        click.echo(
            f"\nDead letters: {count_text(found.dead_letters)}. Workers: {found.workers}. The relay {relay}."
        )
    if not found.running:
        click.echo("Nothing is being sent: run `beacon check`.", err=True)
        raise click.exceptions.Exit(3)


@click.command()
@click.option("--minutes", type=int, default=60, show_default=True)
@json_option
def activity(minutes: int, as_json: bool) -> None:
    """Show how many deliveries reached each status, by minute and channel."""
    found = configured().admin.activity(minutes)
    rows = ((each.minute, each.channel, each.status, each.count) for each in found)
    show(found, as_json, ("Minute", "Channel", "Status", "Count"), rows, "No activity.")


@click.command()
@json_option
def providers(as_json: bool) -> None:
    """Show each provider's breaker. Exits with 3 if one is open."""
    found = configured().admin.providers()
    rows = ((p.channel, p.role, p.name, p.state, p.failures, p.reason or None) for p in found)
    show(
        found,
        as_json,
        ("Channel", "Role", "Provider", "Breaker", "Failures", "Reason"),
        rows,
        "No providers.",
    )
    if any(each.state in ("open", "probing") for each in found):
        raise click.exceptions.Exit(3)


@click.command()
@click.argument("channel")
def pause(channel: str) -> None:
    """Hold a channel's deliveries, HIGH too, until it is resumed."""
    click.echo("Paused." if configured().admin.pause(channel) else "Already paused.")


@click.command()
@click.argument("channel")
def resume(channel: str) -> None:
    """Send on a paused channel again."""
    click.echo("Resumed." if configured().admin.resume(channel) else "Not paused.")


@click.command()
@click.argument("type")
@click.argument("channel")
@click.option("--locale")
@context_option
@json_option
def preview(type: str, channel: str, locale: str | None, context: dict[str, object], as_json: bool) -> None:
    """Render a template, and send nothing. Exits with 1 if there is none."""
    content = configured().admin.preview(type, channel, locale, context)
    if as_json:
        print_json(content)
    else:
        parts = {"Subject": content.subject, "Text": content.text, "HTML": content.html}
        click.echo("\n\n".join(f"{name}:\n{text}" for name, text in parts.items() if text))


@click.command()
@limit_option(50)
@json_option
def files(limit: int, as_json: bool) -> None:
    """Show what waits, is being applied, failed or is done in the watched folder."""
    found = configured().admin.files(limit)
    rows = ((f.state, f.name, f.size, f.modified_at, f.rows) for f in found)
    show(found, as_json, ("State", "File", "Bytes", "Modified", "Rows applied"), rows, "No files.")


def _age(seconds: float | None) -> str | None:
    return None if seconds is None else f"{seconds:,.0f}s"


COMMANDS = (check, overview, activity, providers, pause, resume, preview, files)
