from datetime import timedelta

from beacon import Recipient, Status
from tests.features.steps import in_seconds, quiet_now
from tests.system import new_email, new_phone


def test_what_is_late_held_or_between_retries_ends_when_it_expires(flow):
    phone = new_phone()
    flow.sandbox.fail("twilio", status=503, retry_after=600, to=phone)
    keys = [
        flow.send(to=Recipient(phone=new_phone()), expires_at=in_seconds(-1)),
        flow.send(to=Recipient(phone=phone), expires_at=in_seconds(2)),
        flow.send(
            type="PROMO", user_id=flow.user(email=new_email(), **quiet_now()), expires_at=in_seconds(2)
        ),
    ]
    for key in keys:
        assert flow.wait_for(key).status is Status.EXPIRED
        assert flow.sandbox.find(containing=key) == []
    assert flow.dead_letters(*keys) == []


def test_a_code_lasts_ten_minutes_from_when_it_falls_due(flow):
    phone, due = new_phone(), in_seconds(1)
    flow.sandbox.fail("twilio", status=503, retry_after=3000, to=phone)
    key = flow.send(to=Recipient(phone=phone), scheduled_at=due)
    assert abs(flow.wait_for_reason(key, "503").due_at - due - timedelta(minutes=10)) < timedelta(seconds=5)


def test_the_provider_is_told_how_long_is_left(flow):
    phone = new_phone()
    flow.send(to=Recipient(phone=phone))
    [message] = flow.sandbox.wait_for(to=phone, timeout=20)
    assert 570 < int(message.data["ValidityPeriod"]) <= 600
