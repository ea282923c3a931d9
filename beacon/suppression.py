"""Why an address gets nothing more, and what each cause stops."""

from dataclasses import dataclass
from datetime import datetime

from beacon.enums import AnyCase, Channel


class Cause(AnyCase):
    BOUNCE = "bounce"
    """A hard bounce, an invalid number or a dead push token."""
    OPT_OUT = "opt-out"
    """The person texted STOP. START lifts it."""
    MANUAL = "manual"
    COMPLAINT = "complaint"
    UNSUBSCRIBE = "unsubscribe"
    """Stops only the types that are not transactional."""

    def stops(self, *, transactional: bool, mandatory: bool) -> bool:
        if self is Cause.UNSUBSCRIBE:
            return not (transactional or mandatory)
        return not (mandatory and self is Cause.COMPLAINT)


@dataclass(frozen=True, slots=True)
class Suppression:
    channel: Channel
    cause: Cause
    created_at: datetime
