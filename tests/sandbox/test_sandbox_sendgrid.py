import json
import time

import pytest
import requests
from python_http_client.exceptions import HTTPError
from sendgrid import SendGridAPIClient
from sendgrid.helpers.mail import CustomArg, Header, Mail

ADA = {"email": "ada@example.com"}
TEXT = {"type": "text/plain", "value": "Hi -name-"}
HTML = {"type": "text/html", "value": "<p>Hi</p>"}
GOOD = {
    "personalizations": [{"to": [ADA]}],
    "from": {"email": "noreply@example.com"},
    "subject": "Hello",
    "content": [TEXT],
}


def refusal(client, mail):
    with pytest.raises(HTTPError) as caught:
        client.send({key: value for key, value in mail.items() if value is not None})
    return caught.value


def personal(**fields):
    return {"personalizations": [{"to": [ADA], **fields}]}


def test_the_sdk_sends_and_reads_the_answer(sandbox, sendgrid):
    mail = Mail("noreply@example.com", "ada+a@example.com", "Héllo", "Text", "<p>Html</p>")
    mail.custom_arg = CustomArg("beacon_id", "d-1")
    mail.header = Header("X-Order", "7")
    answer = sendgrid.send(mail)
    [got] = sandbox.received
    assert (answer.status_code, answer.body, answer.headers["X-Message-Id"]) == (202, b"", got.message_id)
    assert (got.to, got.subject, got.text, got.html) == ("ada+a@example.com", "Héllo", "Text", "<p>Html</p>")
    assert (got.id, got.headers, got.channel) == ("d-1", {"X-Order": "7"}, "email")


def test_a_batch_is_one_request_and_a_message_for_each_recipient(sandbox, sendgrid):
    batch = [
        {"to": [ADA], "substitutions": {"-name-": r"Ada\1"}, "custom_args": {"beacon_id": "a"}},
        {"to": [{"email": "bo@example.com"}], "bcc": [{"email": "cy@example.com"}], "subject": "Own"},
    ]
    sendgrid.send(GOOD | {"personalizations": batch, "custom_args": {"beacon_id": "all"}})
    assert [(got.to, got.subject, got.text, got.id) for got in sandbox.received] == [
        ("ada@example.com", "Hello", r"Hi Ada\1", "a"),
        ("bo@example.com", "Own", "Hi -name-", "all"),
        ("cy@example.com", "Own", "Hi -name-", "all"),
    ]
    assert sandbox.requests() == sandbox.requests(to="cy@example.com") == 1


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"personalizations": None}, "personalizations"),
        ({"personalizations": ["ada"]}, "personalizations.0"),
        ({"personalizations": [{"to": [ADA]}] * 1001}, "personalizations"),
        ({"personalizations": [{"to": [ADA, {"email": "b@example.com"}]}] * 501}, "personalizations"),
        (personal(to=[]), "personalizations.0.to"),
        (personal(to=[{}]), "personalizations.0.to.0.email"),
        (personal(to=[ADA, {"email": "bo@example"}]), "personalizations.0.to.1.email"),
        (personal(to=[{"email": "a..b@example.com"}]), "personalizations.0.to.0.email"),
        (personal(cc=[ADA]), "personalizations.0"),
        (personal(custom_args={"n": 1}), "personalizations.0.custom_args"),
        (personal(custom_args={"n": "é" * 5000}), "personalizations.0.custom_args"),
        (personal(substitutions={"n": "x" * 10_000}), "personalizations.0.substitutions"),
        (personal(headers={"X-A": "1\r\nBcc: b@example.com"}), "personalizations.0.headers"),
        ({"from": None}, "from"),
        ({"from": {"email": "noreply"}}, "from.email"),
        ({"subject": None}, "subject"),
        ({"subject": ""}, "subject"),
        ({"content": None}, "content"),
        ({"content": [TEXT | {"value": ""}]}, "content.0.value"),
        ({"content": [HTML, TEXT]}, "content"),
        ({"headers": {"Reply-To": "b@example.com"}}, "headers"),
        ({"categories": ["a", "a"]}, "categories"),
        ({"send_at": 2**40}, "send_at"),
        ({"template_id": "d-1"}, "template_id"),
        ({"attachments": [{"content": "!", "filename": "a"}]}, "attachments.0.content"),
    ],
)
def test_a_bad_request_is_refused_whole_and_names_the_field(sandbox, sendgrid, changes, field):
    error = refusal(sendgrid, GOOD | changes)
    assert (error.status_code, json.loads(error.body)["errors"][0]["field"]) == (400, field)
    assert (sandbox.received, sandbox.requests("sendgrid")) == ([], 1)


def test_a_wrong_key_is_refused(sandbox):
    assert refusal(SendGridAPIClient("wrong", host=sandbox.url), GOOD).status_code == 401


@pytest.mark.parametrize(
    ("body", "content_type", "status"),
    [
        (lambda: b"{", "application/json", 400),
        (lambda: b'{"subject": "\xff"}', "application/json", 400),
        (lambda: b'{"a":' + b"[" * 100_000, "application/json", 400),
        (lambda: json.dumps(GOOD), "text/plain", 415),
        (lambda: b" " * (30 * 2**20 + 1), "application/json", 413),
    ],
)
def test_an_unreadable_body_is_refused(sandbox, sendgrid, body, content_type, status):
    headers = {"Authorization": f"Bearer {sendgrid.api_key}", "Content-Type": content_type}
    answer = requests.post(f"{sandbox.url}/v3/mail/send", body(), headers=headers)
    assert (answer.status_code, len(answer.json()["errors"]), sandbox.requests()) == (status, 1, 1)


def test_sandbox_mode_checks_a_mail_without_sending_it(sandbox, sendgrid):
    assert sendgrid.send(GOOD | {"mail_settings": {"sandbox_mode": {"enable": True}}}).status_code == 200
    assert sandbox.received == []


def test_a_rate_limit_says_when_it_resets(sandbox, sendgrid):
    sandbox.fail("sendgrid", 429, retry_after=30)
    before = time.time()
    error = refusal(sendgrid, GOOD)
    assert error.status_code == 429
    assert before + 30 <= int(error.headers["X-RateLimit-Reset"]) <= time.time() + 31
