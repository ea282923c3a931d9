"""One request carries many emails."""

from beacon import Status
from tests.failover.steps import MEDIUM, delivery, open_breakers, request
from tests.system import new_email


def send_emails(system, addresses):
    return system.send_all([request(system, address, MEDIUM) for address in addresses])


def test_a_bad_address_fails_alone_and_costs_the_others_no_attempt(system):
    addresses = [new_email() for _ in range(30)]
    system.sandbox.fail("sendgrid", status=400, to=addresses[0])
    bad, *good = send_emails(system, addresses)
    delivery(system, bad, Status.FAILED)
    ended = [delivery(system, key, Status.DELIVERED) for key in good]
    assert {(each.provider, each.attempts) for each in ended} == {("sendgrid", 1)}
    assert sorted(message.text for message in system.sandbox.received) == sorted(good)
    assert len(system.sandbox.refused[0].to) == 30


def test_one_failed_request_leaves_the_breaker_closed(system):
    system.sandbox.fail("sendgrid", status=503)
    keys = send_emails(system, [new_email() for _ in range(30)])
    assert {delivery(system, key, Status.DELIVERED).provider for key in keys} == {"mailgun"}
    assert open_breakers(system) == set()


def test_an_outage_opens_the_breakers_before_a_batch_has_used_up_its_attempts(system):
    for provider in ("sendgrid", "mailgun"):
        system.sandbox.fail(provider, times=None)
    keys = send_emails(system, [new_email() for _ in range(30)])
    system.wait(lambda: open_breakers(system) == {"sendgrid", "mailgun"}, "both breakers to open")
    system.sandbox.recover()
    assert max(delivery(system, key, Status.DELIVERED).attempts for key in keys) <= 3


def test_an_email_that_spoils_every_request_holding_it_takes_no_other_with_it(make_system):
    with make_system(backend="postgresql", breaker={"cool-down": "100ms"}) as system:
        addresses = [new_email() for _ in range(30)]
        system.sandbox.fail("sendgrid", status=500, times=None, to=addresses[0])
        spoiler, *others = send_emails(system, addresses)
        system.start_workers()
        assert {system.wait_for(key).status for key in others} == {Status.SENT}
        assert system.wait_for(spoiler).status is Status.FAILED
