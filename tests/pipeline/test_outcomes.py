"""Every notification ends with a reason, and none holds up its neighbours."""

from decimal import Decimal

import pytest

from beacon import Channel, Recipient, Status
from tests.system import TEMPLATE, new_email, new_phone, unique


@pytest.mark.parametrize(
    ("user", "fields", "status", "reason"),
    [
        (None, {}, Status.FAILED, "unknown user"),
        ({}, {}, Status.SUPPRESSED, "no sms address; no push address"),
        ({"phone": "+14155550123"}, {"channels": []}, Status.SUPPRESSED, "channel list is empty"),
        ({"phone": "+14155550123", "channels": ["email"]}, {}, Status.SUPPRESSED, "turned sms off"),
        ({"phone": "555"}, {}, Status.FAILED, "invalid phone number"),
    ],
)
def test_a_notification_that_can_go_nowhere_ends_with_a_reason(system, user, fields, status, reason):
    key = system.send(user_id=unique() if user is None else system.user(**user), **fields)
    [delivery] = system.wait_for(key).deliveries
    assert delivery.status is status
    assert reason in delivery.reason
    assert system.sandbox.find(containing=key) == []


def test_a_resolver_that_raises_for_one_user_is_retried_for_that_user_alone(system):
    secret = new_phone()
    users = [
        system.user(phone=secret, trouble="raise"),
        system.user(phone=new_phone()),
        system.user(push_tokens=5),
    ]
    troubled, healthy, malformed = system.send_all(system.request(user_id=user) for user in users)

    assert [(each.status, each.attempts) for each in system.wait_for(healthy).deliveries] == [
        (Status.SENT, 1)
    ]
    for key, error in ((troubled, "RuntimeError"), (malformed, "push_tokens")):
        [delivery] = system.wait_for(key).deliveries
        assert (delivery.status, delivery.attempts) == (Status.FAILED, 5)
        assert error in delivery.reason
    assert secret not in system.worker.output + repr(system.beacon.status(troubled))

    system.user(users[0], phone=secret)
    assert system.beacon.replay(key=troubled) == 1
    assert system.wait_for(troubled).status is Status.SENT
    assert system.texts(secret) == [troubled]


def test_only_the_channel_that_failed_is_retried(system):
    phone, email = new_phone(), new_email()
    system.sandbox.fail("sendgrid", status=503, times=2, to=email)
    key = system.send(type="SYSTEM_ALERT", to=Recipient(phone=phone, email=email))
    attempts = {each.channel: (each.status, each.attempts) for each in system.wait_for(key).deliveries}
    assert attempts == {Channel.EMAIL: (Status.SENT, 3), Channel.SMS: (Status.SENT, 1)}
    assert (system.sandbox.requests(to=phone), system.texts(email)) == (1, [key])


def test_a_hanging_channel_does_not_hold_up_another(system):
    email, phone = new_email(), new_phone()
    system.sandbox.hang("sendgrid", to=email)
    promos = [system.send(type="PROMO", to=Recipient(email=email)) for _ in range(15)]
    system.wait(lambda: system.sandbox.requests(to=email), "a hanging request")
    assert system.wait_for(system.send(to=Recipient(phone=phone))).status is Status.SENT
    assert {system.beacon.status(key).status for key in promos} <= {Status.CREATED, Status.QUEUED}
    system.sandbox.recover()
    assert {system.wait_for(key).status for key in promos} == {Status.SENT}


def test_a_replay_sends_only_what_failed_to_the_address_that_the_user_has_now(system):
    old, new, email = new_phone(), new_phone(), new_email()
    system.sandbox.fail("twilio", status=400, to=old)
    user = system.user(phone=old, email=email)
    key = system.send(type="SYSTEM_ALERT", user_id=user)
    system.wait_for(key)
    assert [letter.channel for letter in system.dead_letters(key)] == [Channel.SMS]

    system.user(user, phone=new, email=email)
    assert [system.beacon.replay(key=key) for _ in range(2)] == [1, 0]
    system.wait_for(key)
    assert [system.texts(address) for address in (old, new, email)] == [[], [key], [key]]


def test_text_arrives_intact_at_the_clean_form_of_each_address(system):
    phone, email, text = new_phone(), new_email(), "رمزك 👩🏽‍🚀 <b>&+%20 ${text}"
    user = system.user(phone=f"+1 ({phone[2:5]}) {phone[5:8]}-{phone[8:]}", email=f"{email.upper()} ")
    system.wait_for(system.send(type="SYSTEM_ALERT", user_id=user, context={"text": text}))
    assert system.texts(phone) == system.texts(email) == [text]
    assert "&lt;b&gt;&amp;" in system.sandbox.find(to=email)[0].html


def test_each_locale_in_a_batch_gets_its_template_and_a_broken_one_fails_alone(system):
    system.template("otp.fr", {"sms": {"text": "Total : ${text}"}})
    system.template("otp.eo", TEMPLATE | {"sms": {"txet": "?"}})
    recipients = [Recipient(phone=new_phone(), locale=locale) for locale in ("fr-CA", "de", "eo")]
    keys = system.send_all(system.request(to=to, context={"text": Decimal("12.50")}) for to in recipients)
    *_, broken = (system.wait_for(key) for key in keys)
    assert [system.texts(to.phone) for to in recipients] == [["Total : 12.50"], ["12.50"], []]
    assert broken.status is Status.FAILED
    assert "otp.eo.yaml" in broken.deliveries[0].reason


@pytest.mark.parametrize("column", ["envelope", "context"])
def test_a_damaged_row_fails_alone(system, column):
    requests = [system.request(to=Recipient(phone=new_phone())) for _ in range(3)]
    keys = [request.idempotency_key for request in requests]
    with system.connect() as connection:
        system.beacon.send_many(connection, requests)
        connection.execute(f"UPDATE beacon.outbox SET {column} = {column} || 'x' WHERE key = %s", [keys[1]])
    assert [system.wait_for(key).status for key in keys] == [Status.SENT, Status.FAILED, Status.SENT]
    assert "decrypt" in system.dead_letters(keys[1])[0].reason
