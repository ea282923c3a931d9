"""A provider may have taken a request that it never answered."""

import pytest

from beacon import Status
from tests.failover.steps import HIGH, MEDIUM, RECEIPT_WAIT, delivery, providers, send
from tests.system import new_email, new_phone


@pytest.mark.parametrize("delay", [0, 1], ids=["at once", "later"])
@pytest.mark.parametrize(("new_address", "primary"), [(new_phone, "twilio"), (new_email, "sendgrid")])
def test_a_receipt_settles_a_doubt_and_nothing_is_repeated(system, new_address, primary, delay):
    address = new_address()
    system.sandbox.post_receipts_to(system.public_url, delay)
    system.sandbox.reset(primary, accept=True)
    key = send(system, address, MEDIUM)
    assert delivery(system, key, Status.DELIVERED).provider == primary
    system.wait_until_idle()
    assert (system.sandbox.requests(), providers(system, address)) == (1, [primary])


def test_an_apps_acknowledgement_settles_a_push_in_doubt(system):
    system.sandbox.reset("firebase", accept=True)
    key = system.send(user_id=system.user(push_tokens=["phone-in-doubt"]), channels=["push"])
    delivery(system, key, Status.DELIVERED)
    system.wait_until_idle()
    assert system.texts("phone-in-doubt") == [key]


def test_with_no_receipt_it_is_repeated_after_the_wait_by_the_other_provider(system):
    phone, email = new_phone(), new_email()
    for primary in ("twilio", "sendgrid"):
        system.sandbox.reset(primary, accept=False)
    keys = {send(system, phone, HIGH): "termii", send(system, email, MEDIUM): "mailgun"}
    for key, fallback in keys.items():
        ended = delivery(system, key, Status.DELIVERED)
        assert (ended.provider, ended.attempts) == (fallback, 2)
    for reset in system.sandbox.refused:
        [repeat] = system.sandbox.find(to=reset.to[0])
        assert repeat.at - reset.at >= RECEIPT_WAIT
