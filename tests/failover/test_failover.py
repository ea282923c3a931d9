import time

import pytest

from beacon import Status
from tests.failover.steps import (
    COOL_DOWN,
    HIGH,
    MEDIUM,
    causes,
    delivery,
    open_breakers,
    providers,
    request,
    send,
    send_texts,
)
from tests.system import new_email, new_phone


@pytest.mark.parametrize(
    ("new_address", "primary", "fallback", "fault"),
    [
        (new_phone, "twilio", "termii", {"status": 503}),
        (new_phone, "twilio", "termii", {"code": 21408}),
        (new_phone, "twilio", "termii", {"status": 429, "retry_after": 1}),
        (new_email, "sendgrid", "mailgun", {"status": 503}),
    ],
    ids=["sms down", "no route", "a throttled code", "email down"],
)
def test_the_fallback_delivers_within_the_first_attempt(system, new_address, primary, fallback, fault):
    address = new_address()
    system.sandbox.fail(primary, **fault)
    ended = delivery(system, send(system, address), Status.DELIVERED)
    assert (ended.provider, ended.attempts) == (fallback, 1)
    assert (system.sandbox.requests(primary), providers(system, address)) == (1, [fallback])


@pytest.mark.parametrize(
    ("new_address", "primary", "fallback", "fault"),
    [
        (new_phone, "twilio", "termii", {"code": 20003}),
        (new_email, "sendgrid", "mailgun", {"status": 401, "code": "Maximum credits exceeded"}),
    ],
    ids=["key revoked", "credit gone"],
)
def test_a_refused_account_fails_over_loudly_and_suppresses_nobody(
    system, new_address, primary, fallback, fault
):
    address, logged = new_address(), len(system.worker.output)
    system.sandbox.fail(primary, times=None, **fault)
    assert delivery(system, send(system, address), Status.DELIVERED).provider == fallback
    assert causes(system, address) == []
    lines = system.worker.output[logged:].splitlines()
    assert [line for line in lines if "ERROR" in line and f"{primary} refuses our account" in line]


def test_an_open_breaker_spares_the_primary_until_a_probe_closes_it(system):
    system.sandbox.fail("twilio", times=None)
    for key in send_texts(system, 5):
        assert delivery(system, key, Status.DELIVERED).provider == "termii"
    assert open_breakers(system) == {"twilio"}

    start = time.monotonic()
    send_texts(system, 30)
    system.sandbox.wait_for(35, provider="termii")
    probes = system.sandbox.requests("twilio") - 5
    assert probes <= 1 + (time.monotonic() - start) / COOL_DOWN

    system.sandbox.recover()
    system.wait(
        lambda: delivery(system, send(system, new_phone()), Status.DELIVERED).provider == "twilio", "a probe"
    )
    assert open_breakers(system) == set()


def test_with_both_providers_down_work_waits_and_drains_and_then_the_primary_goes_first(system):
    for provider in ("twilio", "termii"):
        system.sandbox.fail(provider, times=None)
    keys = send_texts(system, 20, MEDIUM) + send_texts(system, 5, HIGH)
    system.wait(lambda: open_breakers(system) == {"twilio", "termii"}, "both breakers to open")
    # Five attempts, which is all that a delivery has here, would be spent in half this time.
    time.sleep(4)
    waiting = [system.beacon.status(key).deliveries[0] for key in keys]
    assert {each.status for each in waiting} == {Status.QUEUED}
    assert sum(each.attempts for each in waiting) < 2 * len(keys)

    system.sandbox.recover()
    for key in keys:
        system.wait_for(key, Status.DELIVERED)
    assert sorted(message.text for message in system.sandbox.received) == sorted(keys)

    system.wait(
        lambda: delivery(system, send(system, new_phone()), Status.DELIVERED).provider == "twilio", "a probe"
    )
    assert {delivery(system, key, Status.DELIVERED).provider for key in send_texts(system, 5)} == {"twilio"}


def test_probing_an_open_breaker_does_not_use_up_a_deliverys_attempts(system):
    for provider in ("twilio", "termii"):
        system.sandbox.fail(provider, times=None)
    numbers = [new_phone() for _ in range(5)]
    keys = system.send_all(request(system, number) for number in numbers)
    system.wait(lambda: open_breakers(system) == {"twilio", "termii"}, "both breakers to open")
    for number in numbers[1:]:  # This leaves one delivery to make every probe.
        system.beacon.suppressions.add(number)

    def probed_six_times():
        return system.sandbox.requests("twilio") >= 5 + 6 or system.dead_letters(keys[0])

    system.wait(probed_six_times, "more probes than it has attempts")
    system.sandbox.recover()
    assert system.dead_letters(keys[0]) == []
    system.wait_for(keys[0], Status.DELIVERED)


def test_a_run_of_bad_numbers_leaves_the_breaker_closed(system):
    system.sandbox.fail("twilio", code=21211, times=12)
    numbers = [new_phone() for _ in range(12)]
    for key in system.send_all(request(system, number) for number in numbers):
        system.wait_for(key, Status.BOUNCED)
    assert (open_breakers(system), system.sandbox.requests("termii")) == (set(), 0)
    assert causes(system, numbers[0]) == ["bounce"]
    assert delivery(system, send(system, new_phone()), Status.DELIVERED).provider == "twilio"


def test_a_run_of_429s_is_waited_out_as_asked_and_leaves_the_breaker_closed(system):
    logged = len(system.worker.output)
    system.sandbox.fail("twilio", status=429, retry_after=2, times=12)
    keys = send_texts(system, 12, MEDIUM)
    system.wait_for_reason(keys[0], "429")
    keys += send_texts(system, 1, MEDIUM)
    ended = [delivery(system, key, Status.DELIVERED) for key in keys]
    assert {(each.provider, each.attempts) for each in ended} == {("twilio", 1)}
    assert system.sandbox.received[0].at - system.sandbox.refused[0].at >= 2
    assert "breaker is open" not in system.worker.output[logged:]
