"""The dead-letter task: tell the host about each dead letter, at least once."""

import logging
import time

from beacon.errors import trace
from beacon.pipeline.host import time_limit
from beacon.pipeline.runtime import Runtime
from beacon.pipeline.turn import Turn
from beacon.settlement import Settlement
from beacon.store import dead_letters, leases

log = logging.getLogger("beacon")


def announce(runtime: Runtime, batch_id: str) -> None:
    started = time.monotonic()
    with runtime.database.transaction() as transaction:
        lease = leases.lease_if_free(transaction, batch_id, runtime.settings.lease)
    if lease is None:
        return
    turn = Turn(runtime, lease, started)
    letters = dead_letters.by_id(runtime.database, lease.ids)
    if letters:
        first = letters[0]
        log.error(
            "%d dead letter(s), such as %r: %s. See `beacon dlq list`", len(letters), first.key, first.reason
        )
    hook, retry = runtime.host.dead_letter_hook, runtime.settings.retry
    for letter in letters if hook else ():
        if hook is None or time.monotonic() > turn.deadline(0.5):
            turn.settlements.append(Settlement(letter.id, due_at=turn.now))
            continue
        try:
            with runtime.host.context(), time_limit(runtime.settings.lease / 3):
                hook(letter)
        except Exception as error:
            turn.report(f"the dead-letter hook raised {trace(error)}")
            age = turn.now - letter.failed_at.timestamp()
            if age < retry.give_up_after:  # waiting for as long as it has already waited doubles the delay
                wait = min(max(age, retry.first_delay), retry.max_delay)
                turn.settlements.append(Settlement(letter.id, due_at=turn.now + wait))
    turn.settle(retry=False)
