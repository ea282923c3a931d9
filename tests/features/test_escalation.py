from beacon import Status
from tests.features.steps import AFTER, cancel, statuses, wait_for_statuses
from tests.system import new_email, new_phone, unique


def on_call(flow, **events):
    """A user, and their addresses. `events` gives each channel's receipt; by default there is none."""
    to = {"push": unique("token"), "email": new_email(), "sms": new_phone()}
    for channel, address in to.items():
        flow.sandbox.report(address, events.get(channel, "none"))
    return flow.user(push_tokens=[to["push"]], email=to["email"], phone=to["sms"]), to


def test_each_step_goes_when_the_one_before_has_had_its_time(flow):
    key = flow.send(type="QUICK_PAGE", user_id=on_call(flow)[0])
    found = flow.wait_for(key, timeout=30)
    assert [each.status for each in found.deliveries] == [Status.SENT] * 3
    times = {
        each.channel: each.at - found.created_at.timestamp() for each in flow.sandbox.find(containing=key)
    }
    assert (times["email"] >= AFTER, times["sms"] >= 2 * AFTER) == (True, True)


def test_a_refusal_or_a_bounce_lets_the_next_step_go_at_once(flow):
    users = [on_call(flow, email="bounced") for _ in range(25)]
    for _, to in users:
        flow.sandbox.fail("firebase", code="UNREGISTERED", to=to["push"])
    for key in [flow.send(type="SLOW_PAGE", user_id=user) for user, _ in users]:
        wait_for_statuses(flow, key, push="BOUNCED", email="BOUNCED", sms="SENT")


def test_a_receipt_cancels_the_later_steps(flow):
    first = flow.send(type="SLOW_PAGE", user_id=on_call(flow, push="delivered")[0])
    user, to = on_call(flow, email="delivered")
    flow.sandbox.fail("firebase", code="UNREGISTERED", to=to["push"])
    second = flow.send(type="SLOW_PAGE", user_id=user)
    wait_for_statuses(flow, first, push="DELIVERED", email="CANCELLED", sms="CANCELLED")
    wait_for_statuses(flow, second, push="BOUNCED", email="DELIVERED", sms="CANCELLED")
    assert [len(flow.sandbox.find(containing=key)) for key in (first, second)] == [1, 1]


def test_reading_the_inbox_cancels_the_later_steps(flow):
    user, _ = on_call(flow)
    key = flow.send(type="SLOW_PAGE", user_id=user, channels=["inbox", "email", "sms"])
    wait_for_statuses(flow, key, inbox="SENT", email="QUEUED", sms="QUEUED")
    flow.beacon.inbox.mark_read(user)
    wait_for_statuses(flow, key, inbox="DELIVERED", email="CANCELLED", sms="CANCELLED")


def test_a_step_that_is_throttled_for_ever_does_not_hold_up_the_next(flow):
    user, to = on_call(flow)
    flow.sandbox.fail("twilio", status=429, retry_after=1, times=None, to=to["sms"])
    key = flow.send(type="QUICK_PAGE", user_id=user, channels=["push", "sms", "email"], priority="high")
    wait_for_statuses(flow, key, push="SENT", sms="QUEUED", email="SENT")


def test_a_channel_without_an_address_is_passed_over_and_cancel_stops_the_rest(flow):
    email = new_email()
    flow.sandbox.report(email, "none")
    key = flow.send(type="SLOW_PAGE", user_id=flow.user(email=email, phone=new_phone()))
    wait_for_statuses(flow, key, email="SENT", sms="QUEUED")
    cancel(flow, key)
    assert flow.wait_for(key).too_late == ["email"]
    assert statuses(flow, key)["sms"] == "CANCELLED"
