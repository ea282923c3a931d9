"""The tour on a terminal."""

import shlex
import sys
import time

from rich.console import Console
from rich.text import Text

from beacon.demo.stage import Stage, open_stage
from beacon.demo.tour import STEPS, CheckFailed, Step
from beacon.sandbox.inbox import Received


def run(*, once: bool) -> None:
    console = Console(highlight=False, markup=False, soft_wrap=True)
    console.print("Beacon", style="bold")
    console.print(
        "Starting PostgreSQL, Redis, a Celery worker, beat and beacon serve on this machine.", style="dim"
    )
    console.print("A sandbox stands in for Twilio, Termii, SendGrid, Mailgun and Firebase.", style="dim")
    with open_stage() as stage:
        for number, step in enumerate(STEPS, 1):
            _take(console, stage, number, step)
        console.print(f"\nAll {len(STEPS)} steps passed.", style="bold green")
        if not once:
            _invite(console, stage)
            while True:
                stage.require_running()
                time.sleep(0.5)


def _take(console: Console, stage: Stage, number: int, step: Step) -> None:
    console.print(f"\n{number}. {step.__doc__}", style="bold")
    try:
        for line in step(stage):
            console.print("  ", _message(line) if isinstance(line, Received) else line)
    except (CheckFailed, TimeoutError) as error:
        raise CheckFailed(f"step {number} failed. {error}") from None


def _message(message: Received) -> Text:
    return Text.assemble(
        (f"> {message.provider:<9}", "green"), (f"{message.to:<17}", "dim"), (message.text or "", "cyan")
    )


def _invite(console: Console, stage: Stage) -> None:
    beacon = shlex.join([sys.executable, "-m", "beacon", "-c", str(stage.config)])
    console.print(Text.assemble("\nSee what the providers received at ", (stage.sandbox.url, "bold cyan")))
    console.print(Text.assemble("Open the dashboard at ", (stage.dashboard_url, "bold cyan")))
    console.print("If it asks, log in as admin, with the password in that link.", style="dim")
    console.print("Send your own from another terminal:\n")
    console.print(f"  {beacon} send --type OTP --user ada --key hello --context code=123456", style="cyan")
    console.print(f"  {beacon} status hello", style="cyan")
    console.print("\nCtrl-C stops everything and removes its data.", style="dim")
