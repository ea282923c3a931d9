"""The steps of the tour. Each has its title as its docstring, and yields the lines that it has checked."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

from beacon import NotificationRequest, Recipient, Status
from beacon.demo.stage import Stage
from beacon.demo.users import ADA
from beacon.errors import BeaconError
from beacon.sandbox.inbox import Received
from beacon.suppression import Cause

Step = Callable[[Stage], Iterator[str | Received]]

_SAMPLES = Path(__file__).with_name("samples")

# Never more than four hours apart, so it is always deep night in one of them.
_ZONES = (
    "Pacific/Honolulu",
    "America/Los_Angeles",
    "America/New_York",
    "America/Sao_Paulo",
    "Atlantic/Reykjavik",
    "Africa/Nairobi",
    "Asia/Dhaka",
    "Asia/Tokyo",
    "Pacific/Auckland",
)


class CheckFailed(BeaconError):
    """The system did not do what the tour says."""


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise CheckFailed(f"{what}: expected {wanted!r}, found {found!r}")


def commit(stage: Stage) -> Iterator[str | Received]:
    """A transaction commits"""
    stage.commit(_receipt("receipt-1", "12.50"))
    yield "Ada pays 12.50 EUR. Her receipt is sent in the transaction, which commits."
    stage.reached("receipt-1", Status.DELIVERED)
    yield from _arrived(stage, "12.50 EUR", "email", "push")


def rollback(stage: Stage) -> Iterator[str | Received]:
    """A transaction rolls back"""
    with suppress(_Declined), stage.transaction() as transaction:
        stage.beacon.send(transaction, _receipt("receipt-2", "99.00"))
        raise _Declined
    yield "Ada pays 99.00 EUR. After send(), her card is declined."
    _overtake(stage, "receipt-3", "3.20")
    expect("the status of receipt-2", stage.beacon.status("receipt-2"), None)
    _arrived(stage, "99.00 EUR")
    yield "No provider hears of it, though the receipt for her next payment has arrived."


def repeated_key(stage: Stage) -> Iterator[str | Received]:
    """A key is repeated"""
    duplicates = [stage.commit(_receipt("receipt-4", "45.00")).duplicate for _ in range(3)]
    expect("duplicate", duplicates, [False, True, True])
    yield "A request is retried: receipt-4 is committed three times."
    stage.reached("receipt-4", Status.DELIVERED)
    _overtake(stage, "receipt-5", "7.80")
    yield from _arrived(stage, "45.00 EUR", "email", "push")
    yield "Each channel got it once."


def failover(stage: Stage) -> Iterator[str | Received]:
    """A provider fails"""
    stage.sandbox.fail("twilio", status=503)
    stage.commit(_code("login-1", 482913))
    yield "Ada asks for a code, and Twilio answers 503."
    [delivery] = stage.reached("login-1", Status.DELIVERED).deliveries
    expect("the provider and its attempts", (delivery.provider, delivery.attempts), ("termii", 1))
    yield from _arrived(stage, "482913", "sms")
    yield "Termii took it at once, and its signed report says that it was delivered."


def retry(stage: Stage) -> Iterator[str | Received]:
    """Both providers fail"""
    for provider in ("twilio", "termii"):
        stage.sandbox.fail(provider, status=503)
    stage.commit(_code("login-2", 906152))
    yield "Ada asks for another, and both answer 503."
    [delivery] = stage.reached("login-2", Status.DELIVERED).deliveries
    expect("the provider and its attempts", (delivery.provider, delivery.attempts), ("twilio", 2))
    yield from _arrived(stage, "906152", "sms")
    yield "The second attempt got through."


def bounce(stage: Stage) -> Iterator[str | Received]:
    """An email bounces"""
    address = "gone@example.com"
    stage.sandbox.report(address, "bounced")
    stage.commit(_receipt("receipt-6", "18.00", to=Recipient(email=address)))
    stage.reached("receipt-6", Status.BOUNCED)
    yield from _arrived(stage, "18.00 EUR", "email")
    causes = [each.cause for each in stage.beacon.suppressions.lookup(address)]
    expect("the address's suppressions", causes, [Cause.BOUNCE])
    yield "SendGrid takes a guest's receipt, then reports that the mailbox doesn't exist."
    stage.commit(_receipt("receipt-7", "64.00", to=Recipient(email=address)))
    stage.reached("receipt-7", Status.SUPPRESSED)
    expect("requests for the address", stage.sandbox.requests(to=address), 1)
    yield "The address is suppressed: the next email to it reaches no provider."


def quiet_hours(stage: Stage) -> Iterator[str | Received]:
    """It is night"""
    night = where_it_is_night(datetime.now(UTC))
    kai = Recipient(phone="+14155550177", email="kai@example.com", timezone=str(night.tzinfo))
    sale = {"title": "Sale", "message": "Half price today"}
    stage.commit(NotificationRequest(idempotency_key="promo-1", type="PROMO", to=kai, context=sale))
    stage.commit(NotificationRequest(idempotency_key="login-3", type="OTP", to=kai, context={"code": 775104}))
    yield f"It is {night:%H:%M} for Kai, in {night.tzinfo}. He is sent a promotion, then a code."
    stage.reached("login-3", Status.DELIVERED)
    yield from _arrived(stage, "775104", "sms")
    [held] = stage.reached("promo-1", Status.QUEUED).deliveries
    morning = night.replace(hour=7, minute=0, second=0, microsecond=0)
    expect("the promotion's wait", (held.reason, held.due_at), ("quiet hours", morning))
    _arrived(stage, sale["message"])
    yield f"The code went at once. The promotion is held until {morning:%H:%M}, his time."


def watched_items(stage: Stage) -> Iterator[str | Received]:
    """Item files arrive"""

    def matches() -> list[dict[str, str]]:
        lines = stage.beacon.settings.watch.notify_output_file.read_text().splitlines()
        return sorted(map(json.loads, lines), key=lambda match: match["notifier"])

    stage.beacon.subscriptions.apply(_SAMPLES / "subscriptions.yaml")
    stage.drop(_SAMPLES / "file_1.csv")
    yield "Three subscriptions are loaded, and file_1.csv, with two books, is dropped into IN/."
    first = matches()
    wanted = [("collectors", "publisher"), ("victorians", "release date"), ("whale-watch", "title")]
    expect("the matches", [(match["notifier"], match["attribute"]) for match in first], wanted)
    for match in first:
        yield f"> {match['notifier']:<13}{match['item']}: {match['attribute']} is {match['value']}"
    stage.drop(_SAMPLES / "file_2.csv")
    expect("the matches after file_2.csv", matches(), first)
    expect("the price", (stage.beacon.items.get("2701") or {}).get("list price"), "11 USD")
    yield "file_2.csv raises the price of 2701 to 11 USD. No subscription holds, so nobody is told."


STEPS: list[Step] = [commit, rollback, repeated_key, failover, retry, bounce, quiet_hours, watched_items]


def where_it_is_night(now: datetime) -> datetime:
    """`now`, in the zone that has most lately passed midnight."""
    return min((now.astimezone(ZoneInfo(name)) for name in _ZONES), key=lambda there: there.hour)


class _Declined(Exception):
    pass


def _receipt(key: str, amount: str, to: Recipient | None = None) -> NotificationRequest:
    context = {"amount": Decimal(amount), "currency": "EUR"}
    return NotificationRequest(
        idempotency_key=key,
        type="PAYMENT_RECEIPT",
        user_id=None if to else ADA.user_id,
        to=to,
        context=context,
    )


def _code(key: str, code: int) -> NotificationRequest:
    return NotificationRequest(
        idempotency_key=key, type="OTP", user_id=ADA.user_id, channels=["sms"], context={"code": code}
    )


def _overtake(stage: Stage, key: str, amount: str) -> None:
    """See a later receipt through, so that an earlier one has had its chance to arrive."""
    stage.commit(_receipt(key, amount))
    stage.reached(key, Status.DELIVERED)
    _arrived(stage, f"{amount} EUR", "email", "push")


def _arrived(stage: Stage, text: str, *channels: str) -> list[Received]:
    """The sandbox's messages that hold `text`, which must be one on each of `channels` and no more."""
    messages = sorted(stage.sandbox.find(containing=text), key=lambda message: message.channel)
    expect(f"messages with {text!r}", [message.channel for message in messages], sorted(channels))
    return messages
