"""Telling the host about dead letters and final statuses, at least once each."""

import logging
import time
from collections.abc import Callable, Sequence
from datetime import datetime

from beacon.errors import trace
from beacon.pipeline.host import time_limit
from beacon.pipeline.runtime import Runtime
from beacon.pipeline.turn import Turn, begin
from beacon.settlement import Settlement
from beacon.store import dead_letters, history

log = logging.getLogger("beacon")


def announce(runtime: Runtime, batch_id: str) -> None:
    if not (leased := begin(runtime, batch_id)):
        return
    turn, _ = leased
    letters = dead_letters.by_id(runtime.database, turn.lease.ids)
    if letters:
        first = letters[0]
        log.error(
            "%d dead letter(s), such as %r: %s. See `beacon dlq list`", len(letters), first.key, first.reason
        )
    _call(
        turn,
        "dead-letter",
        runtime.host.dead_letter_hook,
        [(each.id, each.failed_at, each) for each in letters],
    )


def report_statuses(runtime: Runtime, batch_id: str) -> None:
    if leased := begin(runtime, batch_id):
        turn, _ = leased
        changes = history.ended(runtime.database, turn.lease.ids)
        _call(turn, "status", runtime.host.status_hook, [(each.id, each.at, each) for each in changes])


def _call(
    turn: Turn, name: str, hook: Callable[..., object] | None, owed: Sequence[tuple[int, datetime, object]]
) -> None:
    runtime, retry = turn.runtime, turn.runtime.settings.retry
    for id, since, argument in owed:
        if hook is None:
            break
        if time.monotonic() > turn.deadline(0.5):
            turn.settlements.append(Settlement(id, due_at=turn.now))
            continue
        try:
            with runtime.host.context(), time_limit(runtime.settings.lease / 3):
                hook(argument)
        except Exception as error:
            turn.report(f"the {name} hook raised {trace(error)}")
            age = turn.now - since.timestamp()
            if age < retry.give_up_after:  # waiting for as long as it has already waited doubles the delay
                wait = min(max(age, retry.first_delay), retry.max_delay)
                turn.settlements.append(Settlement(id, due_at=turn.now + wait))
    turn.settle(retry=False)
