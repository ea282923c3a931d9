"""What each provider's webhook is taken to mean, and when it is believed."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beacon.errors import BadSignature
from beacon.receipt import Event, Receipt
from tests.webhooks import posts
from tests.webhooks.posts import mailgun, sendgrid, termii, twilio

ADA, PHONE = "ada@example.com", "+14155550123"
DELIVERED = {
    "twilio": lambda **signing: twilio("?id=ours", MessageSid="theirs", MessageStatus="delivered", **signing),
    "termii": lambda **signing: termii(message_id="theirs", status="Delivered", **signing),
    "sendgrid": lambda **signing: sendgrid(
        {"event": "delivered", "beacon_id": "ours", "sg_message_id": "theirs.recvd-1.0"}, **signing
    ),
    "mailgun": lambda **signing: mailgun(
        {
            "event": "delivered",
            "user-variables": {"beacon_id": "ours"},
            "message": {"headers": {"message-id": "theirs"}},
        },
        **signing,
    ),
}
every_provider = pytest.mark.parametrize("name", DELIVERED)


@every_provider
def test_a_receipt_carries_the_ids_that_find_its_delivery(name):
    (receipt,) = DELIVERED[name]().read()
    assert (receipt.event, receipt.message_id) == (Event.DELIVERED, "theirs")
    assert receipt.id == ("ours" if posts.protocol(name).echoes_id else None)
    assert bool(receipt.token) == (name == "mailgun")


@every_provider
def test_another_key_or_no_key_verifies_nothing(name):
    with pytest.raises(BadSignature, match="doesn't match"):
        DELIVERED[name](key="another").read()
    with pytest.raises(BadSignature, match="is not set"):
        DELIVERED[name](key="").read(keys={})


@every_provider
def test_receipts_are_expected_only_when_they_can_arrive_be_verified_and_name_the_delivery(name):
    assert posts.protocol(name).expects_receipts == (name != "termii")
    assert not posts.protocol(name, keys={}).expects_receipts
    assert not posts.protocol(name, webhook_url=None).expects_receipts


@pytest.mark.parametrize("name", ["twilio", "termii", "sendgrid"])
def test_an_altered_body_is_refused(name):
    post = DELIVERED[name]()
    with pytest.raises(BadSignature):
        post._replace(body=post.body.replace(b"theirs", b"others")).read()


def test_twilio_signs_the_id_in_the_query():
    with pytest.raises(BadSignature):
        DELIVERED["twilio"]()._replace(query="?id=other").read()


@every_provider
@settings(derandomize=True, max_examples=40, deadline=None)
@given(body=st.binary(), signature=st.text(st.characters(codec="latin-1", exclude_characters="\r\n")))
def test_rubbish_is_a_bad_signature_and_no_other_error(name, body, signature):
    post = DELIVERED[name]()
    headers = {key: signature if key.endswith("Signature") else value for key, value in post.headers.items()}
    with pytest.raises(BadSignature):
        post._replace(headers=headers, body=body).read()


@pytest.mark.parametrize(("name", "hours"), [("sendgrid", 25), ("mailgun", 9)])
def test_a_signature_outlasts_the_providers_retries_by_an_hour(name, hours):
    assert DELIVERED[name](hours_ago=hours - 0.1).read()
    for hours_ago in (hours + 0.1, -2):
        with pytest.raises(BadSignature, match=f"last {hours} hours"):
            DELIVERED[name](hours_ago=hours_ago).read()


def test_a_mailgun_subaccounts_event_is_verified_by_its_parents_key():
    assert DELIVERED["mailgun"](signed_as="parent-signature").read()


@pytest.mark.parametrize(
    ("status", "code", "event", "reason"),
    [
        ("queued", "", Event.SENT, ""),
        ("read", "", Event.DELIVERED, ""),
        ("canceled", "", Event.FAILED, "twilio: canceled"),
        ("undelivered", "30005", Event.FAILED, "twilio 30005: unknown handset"),
        ("undelivered", "99999", Event.FAILED, "twilio 99999: undelivered"),
        ("failed", PHONE, Event.FAILED, "twilio: failed"),
        ("failed", "21614", Event.BOUNCED, "twilio 21614: not a mobile number"),
        ("failed", "21610", Event.OPTED_OUT, "twilio 21610: opted out"),
    ],
)
def test_twilios_statuses(status, code, event, reason):
    post = twilio("?id=a", MessageSid="SM1", MessageStatus=status, ErrorCode=code, To=PHONE)
    token = f"SM1 {status}" if code.startswith("21") else None
    assert post.read() == [Receipt(event, "a", "SM1", PHONE, reason, event is Event.OPTED_OUT, token)]


@pytest.mark.parametrize(
    ("fields", "events"),
    [
        ({"Body": " stop\n"}, [Event.OPTED_OUT]),
        ({"Body": "Revoke"}, [Event.OPTED_OUT]),
        ({"Body": "ARRÊT", "OptOutType": "STOP"}, [Event.OPTED_OUT]),
        ({"Body": "Start"}, [Event.OPTED_IN]),
        ({"Body": "Don't stop"}, []),
        ({"Body": "YES", "OptOutType": "HELP"}, []),
    ],
)
def test_texts_to_our_twilio_number(fields, events):
    found = twilio(MessageSid="SM1", SmsStatus="received", From=PHONE, To="+14155550100", **fields).read()
    expected = [(event, PHONE, None, "SM1 received") for event in events]
    assert [(each.event, each.address, each.message_id, each.token) for each in found] == expected


@pytest.mark.parametrize(
    ("fields", "events"),
    [
        ({"status": "Message Sent"}, [Event.SENT]),
        ({"status": "DELIVERED | On the handset"}, [Event.DELIVERED]),
        ({"status": "Message Failed"}, [Event.FAILED]),
        ({"status": "DND Active on Phone Number"}, [Event.FAILED]),
        ({"status": "Something new"}, []),
        ({"status": "Delivered", "type": "inbound"}, []),
        ({"status": None}, []),
    ],
)
def test_termiis_statuses(fields, events):
    found = termii(message_id=10**24 + 7, **fields).read()
    assert [(each.event, each.message_id) for each in found] == [(each, str(10**24 + 7)) for each in events]


@pytest.mark.parametrize(
    ("fields", "event", "dropped"),
    [
        ({"event": "deferred"}, Event.SENT, False),
        ({"event": "bounce", "type": "bounce"}, Event.BOUNCED, False),
        ({"event": "bounce", "type": "blocked"}, Event.FAILED, False),
        ({"event": "bounce", "type": "something new"}, Event.FAILED, False),
        ({"event": "dropped", "reason": "Invalid"}, Event.BOUNCED, False),
        ({"event": "dropped", "reason": "Invalid SMTPAPI header"}, Event.FAILED, False),
        ({"event": "dropped", "reason": "Spam Reporting Address"}, Event.COMPLAINED, True),
        ({"event": "dropped", "reason": "Unsubscribed Address"}, Event.UNSUBSCRIBED, True),
        ({"event": "spamreport"}, Event.COMPLAINED, False),
        ({"event": "unsubscribe"}, Event.UNSUBSCRIBED, False),
    ],
)
def test_sendgrids_events(fields, event, dropped):
    (receipt,) = sendgrid({"email": ADA, "sg_event_id": "e1", "reason": f"550 {ADA}", **fields}).read()
    assert (receipt.event, receipt.dropped, receipt.address) == (event, dropped, ADA)
    assert receipt.token == (None if event in (Event.SENT, Event.FAILED) else "e1")
    assert ADA not in receipt.reason


def test_a_malformed_sendgrid_event_spoils_no_other():
    malformed = [7, None, [], {}, {"event": 1}, {"event": "bounce", "email": {}}, {"event": "\ud800"}]
    good = [{"event": "delivered", "beacon_id": id} for id in "ab"]
    post = sendgrid(good[0], *malformed, {"event": "delivered", "beacon_id": "\0"}, good[1])
    assert [receipt.id for receipt in post.read()] == ["a", "b"]


@pytest.mark.parametrize(
    ("fields", "event", "dropped"),
    [
        ({"event": "accepted"}, Event.SENT, False),
        ({"severity": "temporary", "reason": "bounce"}, Event.SENT, False),
        ({"reason": "bounce", "delivery-status": {"message": f"5.1.1 {ADA} 10.5.7.1"}}, Event.BOUNCED, False),
        ({"reason": "bounce", "delivery-status": {"message": "550 5.7.1 No"}}, Event.FAILED, False),
        ({"reason": "bounce", "delivery-status": {"enhanced-code": "5.7.26"}}, Event.FAILED, False),
        ({"reason": "suppress-complaint"}, Event.COMPLAINED, True),
        ({"reason": "suppress-unsubscribe"}, Event.UNSUBSCRIBED, True),
        ({"reason": "generic"}, Event.FAILED, False),
        ({"event": "complained", "user-variables": []}, Event.COMPLAINED, False),
    ],
)
def test_mailguns_events(fields, event, dropped):
    post = mailgun({"event": "failed", "severity": "permanent", "recipient": ADA, **fields}, token="t1")
    (receipt,) = post.read()
    assert (receipt.event, receipt.dropped, receipt.address, receipt.token) == (event, dropped, ADA, "t1")
    assert ADA not in receipt.reason
