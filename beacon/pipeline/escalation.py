"""When the later steps of an escalation go."""

from collections import defaultdict

from beacon.enums import Status
from beacon.pipeline.turn import Turn
from beacon.routing import NEXT_STEP
from beacon.settlement import Delivery, Settlement, postponed
from beacon.store import leases

_HOPEFUL = (Status.QUEUED, Status.SENT)


def due_steps(turn: Turn, deliveries: list[Delivery]) -> list[Delivery]:
    """A step goes once the one before has failed or had its time, and never once an earlier one got through."""
    later = {each.id // 1000 for each in deliveries if each.step}
    if not later:
        return deliveries
    siblings = defaultdict(list)
    with turn.runtime.database.transaction() as transaction:
        for seq, number, status, since in leases.steps(transaction, later):
            siblings[seq].append((number, status, since))
    due, now = [], turn.now
    for delivery in deliveries:
        step, escalate = delivery.step or 0, turn.kind(delivery).escalate
        earlier = [each for each in siblings[delivery.id // 1000] if each[0] < step]
        began = [since for number, status, since in earlier if number == step - 1 and status in _HOPEFUL]
        if any(status == Status.DELIVERED for _, status, _ in earlier):
            turn.settlements.append(
                Settlement(delivery.id, Status.CANCELLED, "an earlier channel got through")
            )
        elif escalate and began and not delivery.attempts and max(began) + escalate.after > now:
            turn.settlements.append(postponed(delivery, max(began) + escalate.after, NEXT_STEP))
        else:
            if step and not delivery.attempts:  # the next step's time counts from here
                delivery.since = turn.began[delivery.id] = now
            due.append(delivery)
    return due
