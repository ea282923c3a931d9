"""What every application sends to a customer whom it has just stored."""

from itertools import count

from beacon import Beacon, NotificationRequest

beacon = Beacon.from_config()
phones = (f"+1415{number}" for number in count(2_000_000))


class Refused(Exception):
    """Rolls a sign-up back."""


def welcome(name):
    return NotificationRequest(idempotency_key=name, type="OTP", user_id=name, context={"text": name})
