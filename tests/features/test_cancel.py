from beacon import Recipient, Status
from tests.features.steps import cancel, in_seconds, quiet_now, statuses, wait_for_statuses
from tests.system import new_email, new_phone


def test_a_notification_cancelled_before_fan_out_is_never_sent(flow):
    phone = new_phone()
    request = flow.request(to=Recipient(phone=phone))
    with flow.connect() as connection:
        flow.beacon.send(connection, request)
        flow.beacon.cancel(connection, request.idempotency_key)
    found = flow.wait_for(request.idempotency_key)
    assert (found.status, found.too_late, flow.texts(phone)) == (Status.CANCELLED, [], [])
    assert found.cancelled_at


def test_a_cancellation_that_is_rolled_back_stops_nothing(flow):
    key = flow.send(to=Recipient(phone=new_phone()), scheduled_at=in_seconds(1))
    with flow.connect() as connection:
        flow.beacon.cancel(connection, key)
        found = flow.wait_for(key, Status.DELIVERED)
        connection.rollback()
    assert found.cancelled_at is flow.beacon.status(key).cancelled_at is None


def test_what_is_scheduled_held_or_between_retries_is_cancelled_without_waiting_for_its_time(flow):
    phone = new_phone()
    flow.sandbox.fail("twilio", status=503, retry_after=600, to=phone)
    waiting = {
        "scheduled": flow.send(to=Recipient(phone=new_phone()), scheduled_at=in_seconds(3600)),
        "quiet hours": flow.send(type="PROMO", user_id=flow.user(email=new_email(), **quiet_now())),
        "503": flow.send(to=Recipient(phone=phone)),
    }
    for reason, key in waiting.items():
        flow.wait_for_reason(key, reason)
        cancel(flow, key)
    for key in waiting.values():
        [delivery] = flow.wait_for(key).deliveries
        assert (delivery.status, delivery.due_at) == (Status.CANCELLED, None)
        assert flow.sandbox.find(containing=key) == []


def test_the_status_names_the_channels_that_it_was_too_late_for(flow):
    email, phone = new_email(), new_phone()
    flow.sandbox.fail("twilio", status=503, retry_after=600, to=phone)
    key = flow.send(type="SECURITY_ALERT", to=Recipient(email=email, phone=phone))
    flow.wait_for_reason(key, "503")
    wait_for_statuses(flow, key, email="DELIVERED", sms="QUEUED")
    cancel(flow, key)
    assert flow.wait_for(key).too_late == ["email"]
    assert statuses(flow, key) == {"email": "DELIVERED", "sms": "CANCELLED"}


def test_cancellations_that_race_their_notifications_are_reported_truly(flow):
    phones = [new_phone() for _ in range(40)]
    keys = []
    for number, phone in enumerate(phones):
        keys.append(flow.send(to=Recipient(phone=phone)))
        cancel(flow, keys[-1 - number % 2 * min(number, 4)])
    for key, phone in zip(keys, phones, strict=True):
        found = flow.wait_for(key)
        sent = found.status is not Status.CANCELLED
        assert flow.texts(phone) == [key] * sent
        assert bool(found.too_late) == bool(sent and found.cancelled_at)
