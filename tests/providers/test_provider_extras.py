"""What a message holds besides its text, from each provider to the sandbox."""

import json
import time

import pytest

from beacon.enums import Priority
from beacon.message import Attachment, Verdict
from beacon.providers import BUILT_IN, open_provider
from beacon.sandbox import Sandbox

ADDRESSES = {"sms": "+14155550123", "email": "ada@example.com", "push": "token-1"}
DAY = 86400


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox() as sandbox:
        yield sandbox


@pytest.fixture
def arrives(sandbox, tmp_path, send, message):
    def arrives(name, **fields):
        channel = BUILT_IN[name].channel
        [values] = [v for v in sandbox.providers(tmp_path, True)[channel].values() if v["name"] == name]
        provider = open_provider(values, channel, at=name, folder=tmp_path, webhook_url=lambda _: None)
        [outcome] = send(provider.transport, [message(to=ADDRESSES[channel], subject="News", **fields)])
        provider.transport.close()
        assert outcome.verdict is Verdict.SENT, sandbox.refusals
        return sandbox.received[-1]

    return arrives


@pytest.mark.parametrize("name", ["sendgrid", "mailgun"])
def test_an_email_keeps_its_sender_reply_to_files_and_links(name, arrives):
    files = (
        Attachment("reçu 1.pdf", bytes(range(256)) * 40_000, "application/pdf"),
        Attachment("b", b"\r\n--"),
    )
    fields = {"sender": "pay@example.com", "sender_name": "Zoë, Billing", "reply_to": "help@example.com"}
    fields |= {"attachments": files, "track_clicks": False, "text": "Grüße"}
    received = arrives(name, **fields)
    assert {key: getattr(received, key) for key in fields} == fields


@pytest.mark.parametrize("name", ["sendgrid", "mailgun"])
def test_a_plain_email_has_none_of_them(name, arrives):
    mail = arrives(name)
    assert (mail.sender, mail.reply_to, mail.attachments) == ("noreply@example.com", None, ())
    assert (mail.track_clicks, mail.expires_at) == (True, None)


@pytest.mark.parametrize("name", ["sendgrid", "mailgun"])
def test_a_filename_stays_a_filename(name, arrives):
    [file] = arrives(name, attachments=[Attachment('../a"; name="to\\', b"x")]).attachments
    assert file.filename == ".._a__ name=_to_"


@pytest.mark.parametrize(
    ("name", "sender", "used"),
    [("twilio", "Shop", "Shop"), ("termii", "Shop", "Shop"), ("termii", "+14155550100", "Sandbox")],
)
def test_an_sms_comes_from_the_types_sender_if_the_provider_can_use_it(name, sender, used, arrives):
    assert arrives(name, sender=sender).sender == used


@pytest.mark.parametrize(
    ("name", "asked", "given"),
    [
        ("twilio", 600, 600),
        ("twilio", -5, 1),
        ("twilio", DAY, 36_000),
        ("mailgun", 10, 300),
        ("mailgun", 5400, 5400),
        ("mailgun", DAY, DAY),
        ("mailgun", 2 * DAY, None),
        ("firebase", 600, 600),
        ("firebase", -5, 0),
        ("firebase", 99 * DAY, 28 * DAY),
    ],
)
def test_expiry_is_passed_on_within_the_providers_range(name, asked, given, arrives):
    received = arrives(name, expires_at=time.time() + asked)
    left = received.expires_at and received.expires_at - received.at
    assert left == (None if given is None else pytest.approx(given, abs=20))


def test_an_urgent_push_expires_on_every_platform(opened, message):
    then = int(time.time()) + 600
    request = opened("firebase").protocol.build(message(priority=Priority.HIGH, expires_at=then))
    push = json.loads(request.body)["message"]
    assert push["apns"]["headers"] == {"apns-priority": "10", "apns-expiration": str(then)}
    assert push["android"] == {"priority": "high", "ttl": f"{push['webpush']['headers']['TTL']}s"}
