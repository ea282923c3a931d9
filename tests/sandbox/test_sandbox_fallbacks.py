import json
import time

import pytest

ADA = "+14155550123"


def test_fallbacks_are_listed_only_when_asked_for(sandbox, tmp_path):
    def names(**options):
        section = sandbox.providers(tmp_path, **options)
        return [[stanza["name"] for stanza in roles.values()] for roles in section.values()]

    assert names() == [["twilio"], ["sendgrid"], ["firebase"]]
    assert names(fallbacks=True) == [["twilio", "termii"], ["sendgrid", "mailgun"], ["firebase"]]


def test_termii_records_a_text_under_the_number_with_its_plus(sandbox, termii):
    answer = termii(sms="مرحبا 🎉", type="unicode").json()
    [got] = sandbox.find(to=ADA, provider="termii")
    assert (answer["code"], answer["message_id"], got.text) == ("ok", got.message_id, "مرحبا 🎉")


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"api_key": "wrong"}, 401),
        ({"to": ADA}, 400),
        ({"to": [ADA[1:]] * 101}, 400),
        ({"from": "TwelveLetter"}, 400),
        ({"sms": ""}, 400),
        ({"channel": "pigeon"}, 400),
    ],
)
def test_termii_refuses(sandbox, termii, change, status):
    answer = termii(**change)
    assert (answer.status_code, sandbox.received) == (status, [])
    assert answer.json()["message"]


@pytest.mark.parametrize("files", [None, {"attachment": ("a.txt", b"\xff")}], ids=["form", "multipart"])
def test_mailgun_records_a_mail(sandbox, mailgun, files):
    answer = mailgun({"h:X-Note": "é", "v:beacon_id": "a-1"}, files=files)
    [got] = sandbox.received
    assert (got.to, got.text, got.headers, got.id) == ("ada@example.com", "Hello", {"X-Note": "é"}, "a-1")
    assert answer.json()["id"] == f"<{got.message_id}>"


def test_mailgun_fills_in_each_recipients_variables(sandbox, mailgun):
    variables = {"a@example.com": {"n": 1}, "b@example.com": {"n": 2}}
    mailgun(
        {"to": list(variables), "text": "No. %recipient.n%", "recipient-variables": json.dumps(variables)}
    )
    assert [got.text for got in sandbox.received] == ["No. 1", "No. 2"]


@pytest.mark.parametrize(
    "change",
    [
        {"to": ["ada@example.com", "nobody"]},
        {"from": ""},
        {"text": ""},
        {"h:X-Note": "a\r\nBcc: b@example.com"},
        {"v:big": "x" * 17_000},
        {"recipient-variables": "["},
    ],
)
def test_mailgun_refuses(sandbox, mailgun, change):
    answer = mailgun(change)
    assert (answer.status_code, sandbox.received) == (400, [])
    assert answer.json()["message"]


def test_mailgun_refuses_a_wrong_key_in_plain_text_and_throttles_in_milliseconds(sandbox, mailgun):
    answer = mailgun(auth=("api", "wrong"))
    assert (answer.status_code, answer.text) == (401, "Forbidden")
    sandbox.fail("mailgun", 429, retry_after=600)
    assert int(mailgun().headers["X-RateLimit-Reset"]) / 1000 == pytest.approx(time.time() + 600, abs=60)
