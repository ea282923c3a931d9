from beacon import Recipient, Status
from tests.features.steps import (
    cancel,
    in_seconds,
    send_at_once,
    send_on_two_routing_tasks,
    statuses,
    wait_for_statuses,
)
from tests.system import new_email, new_phone


def reader(flow, **fields):
    email = new_email()
    return flow.user(email=email, **fields), email


def test_events_of_two_users_on_concurrent_routing_tasks_make_one_digest_each(flow):
    readers = [reader(flow) for _ in range(2)]
    requests = [flow.request(type="COMMENT", user_id=readers[n % 2][0], priority="high") for n in range(62)]
    keys = send_on_two_routing_tasks(flow, requests)
    for key in keys:
        flow.wait_for(key, Status.DELIVERED)
    assert [flow.texts(email) for _, email in readers] == [["\n".join(keys[n::2])] for n in range(2)]


def test_every_event_is_sent_once_when_some_arrive_as_the_window_closes(flow):
    readers = [reader(flow) for _ in range(2)]
    requests = [
        flow.request(type="COMMENT", user_id=readers[n % 2][0], scheduled_at=in_seconds(n * 0.04))
        for n in range(120)
    ]
    keys = send_at_once(flow, requests)
    for key in keys:
        flow.wait_for(key, Status.DELIVERED)
    for place, (_, email) in enumerate(readers):
        assert sorted("\n".join(flow.texts(email)).split()) == sorted(keys[place::2])


def test_a_full_digest_begins_another_and_a_lone_member_goes_as_itself(flow):
    user, email = reader(flow)
    texts = ["<b>", "A & B", "${count}", "alone"]
    flow.send_all(flow.request(type="LIKE", user_id=user, context={"text": text}) for text in texts)
    found = {each.subject: each for each in flow.sandbox.wait_for(2, to=email, timeout=30)}
    assert found.keys() == {"3 new", "About alone"}
    assert found["3 new"].text == "<b>\nA & B\n${count}"
    assert found["3 new"].html == "<div><p>&lt;b&gt;</p>\n<p>A &amp; B</p>\n<p>${count}</p></div>"


def test_cancelled_and_expired_members_are_left_out_and_each_keeps_its_channels(flow):
    phone = new_phone()
    (user, email), (other, unused) = reader(flow, phone=phone), reader(flow)
    options = [{}, {}, {}, {"expires_at": in_seconds(3)}, {"channels": ["sms"]}, {"user_id": other}]
    first, unwanted, last, late, texted, only = flow.send_all(
        flow.request(type="COMMENT", **{"user_id": user} | each) for each in options
    )
    flow.wait_for_outbox()
    for key in (unwanted, only):
        cancel(flow, key)
    ends = [flow.wait_for(key).status for key in (unwanted, late, only)]
    assert ends == [Status.CANCELLED, Status.EXPIRED, Status.CANCELLED]
    for key in (first, texted):
        flow.wait_for(key, Status.DELIVERED)
    assert (flow.texts(email), flow.texts(phone), flow.texts(unused)) == ([f"{first}\n{last}"], [texted], [])


def test_a_cancelled_member_says_so_long_before_its_digest_is_due(flow):
    key = flow.send(type="WEEKLY", user_id=reader(flow)[0])
    flow.wait_for_reason(key, "scheduled")
    cancel(flow, key)
    assert flow.wait_for(key).status is Status.CANCELLED


def test_a_member_cancelled_between_two_channels_was_too_late_for_the_first(flow):
    phone = new_phone()
    user, _ = reader(flow, phone=phone)
    flow.sandbox.fail("twilio", status=503, retry_after=1, times=None, to=phone)
    kept, unwanted = flow.send_all(
        flow.request(type="COMMENT", user_id=user, channels=["email", "sms"]) for _ in range(2)
    )
    flow.wait_for_reason(unwanted, "503")
    wait_for_statuses(flow, unwanted, email="DELIVERED", sms="QUEUED")
    cancel(flow, unwanted)
    wait_for_statuses(flow, unwanted, email="DELIVERED", sms="CANCELLED")
    flow.sandbox.recover()
    wait_for_statuses(flow, kept, email="DELIVERED", sms="DELIVERED")
    assert (flow.texts(phone), flow.beacon.status(unwanted).too_late) == ([kept], ["email"])
    assert statuses(flow, unwanted)["sms"] == "CANCELLED"


def test_someone_who_is_not_a_user_gets_no_digest(flow):
    key = flow.send(type="WEEKLY", to=Recipient(email=new_email()))
    assert flow.wait_for(key).status in (Status.SENT, Status.DELIVERED)
