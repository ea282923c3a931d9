from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from beacon import Recipient, Status
from tests.system import new_email, new_phone

ZONE = ZoneInfo("Asia/Kathmandu")


def in_seconds(seconds):
    return (datetime.now(UTC) + timedelta(seconds=seconds)).replace(microsecond=0)


def quiet(start, end):
    return {
        "timezone": ZONE,
        "quiet_hours_start": start.astimezone(ZONE).time(),
        "quiet_hours_end": end.astimezone(ZONE).time(),
    }


def test_a_schedule_is_kept_and_its_user_is_resolved_only_when_it_falls_due(system):
    soon, later, phone = in_seconds(3), in_seconds(3 * 86400), new_phone()
    user = system.user(phone=new_phone())
    first, second = (system.send(user_id=user, scheduled_at=moment) for moment in (soon, later))
    assert system.wait_for_reason(second, "scheduled").due_at == later
    system.user(user, phone=phone)

    system.wait_for(first)
    [message] = system.sandbox.find(to=phone)
    assert (message.text, message.at >= soon.timestamp()) == (first, True)
    assert system.beacon.status(second).status is Status.CREATED


def test_a_promotion_waits_for_the_end_of_quiet_hours_and_a_code_does_not(system):
    end = in_seconds(4)
    stays, leaves = (system.user(email=new_email(), **quiet(in_seconds(-3600), end)) for _ in range(2))
    promo, unwanted = (system.send(type="PROMO", user_id=user) for user in (stays, leaves))
    assert system.wait_for_reason(promo, "quiet hours").due_at == end
    system.wait_for_reason(unwanted, "quiet hours")
    system.sql("DELETE FROM users WHERE id = %s", leaves)

    night = system.user(phone=new_phone(), **quiet(in_seconds(-3600), in_seconds(3600)))
    assert system.wait_for(system.send(user_id=night)).status is Status.SENT
    assert system.wait_for(promo).status is Status.SENT
    assert system.sandbox.find(containing=promo)[0].at >= end.timestamp()
    assert [each.reason for each in system.wait_for(unwanted).deliveries] == ["unknown user"]


def test_a_retry_or_a_schedule_that_falls_inside_quiet_hours_waits(system):
    start, end, phone = in_seconds(3), in_seconds(3600), new_phone()
    user = system.user(phone=phone, **quiet(start, end))
    system.sandbox.fail("twilio", status=503, retry_after=3, to=phone)
    retried = system.send(type="SYSTEM_ALERT", priority="low", user_id=user)
    scheduled = system.send(type="SYSTEM_ALERT", priority="low", user_id=user, scheduled_at=start)

    waiting = [system.wait_for_reason(key, "quiet hours") for key in (retried, scheduled)]
    assert [(each.attempts, each.due_at) for each in waiting] == [(1, end), (0, end)]
    assert system.texts(phone) == []


def test_a_schedule_in_the_distant_past_is_sent_now_and_still_retried(system):
    phone = new_phone()
    system.sandbox.fail("twilio", status=503, to=phone)
    key = system.send(to=Recipient(phone=phone), scheduled_at=in_seconds(-30 * 86400))
    assert [(each.status, each.attempts) for each in system.wait_for(key).deliveries] == [(Status.SENT, 2)]
