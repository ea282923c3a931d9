"""What holds for every built-in HTTP provider."""

import json
import subprocess
import sys
import time
from email.utils import formatdate
from urllib.parse import parse_qs, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beacon.message import Outcome, Verdict
from beacon.providers import BUILT_IN
from beacon.providers.base import HttpProvider
from beacon.providers.wire import form_quote

TEXT_IN = {
    "twilio": lambda body: parse_qs(body.decode())["Body"][0],
    "sendgrid": lambda body: json.loads(body)["content"][0]["value"],
    "firebase": lambda body: json.loads(body)["message"]["notification"]["body"],
    "termii": lambda body: json.loads(body)["sms"],
    "mailgun": lambda body: parse_qs(body.decode())["text"][0],
}
SUCCESS = {
    "twilio": (201, {"sid": "their-id"}),
    "sendgrid": (202, b"", ["x-message-id: their-id"]),
    "firebase": (200, {"name": "their-id"}),
    "termii": (200, {"code": "ok", "message_id": "their-id"}),
    "mailgun": (200, {"id": "<their-id>", "message": "Queued. Thank you."}),
}


@pytest.fixture(params=[name for name, kind in BUILT_IN.items() if issubclass(kind, HttpProvider)])
def name(request):
    return request.param


@pytest.mark.parametrize("text", ["Thanks 👩🏽‍🚀🎉", "رمز التحقق هو ١٢٣٤", 'a&To=+1 100% "q"\\\r\n${x}#;'])
def test_text_arrives_intact_with_our_id_and_theirs_comes_back(name, text, opened, serve, send, message):
    def handler(request):
        request.answer(*((200, {"access_token": "t"}) if "/token" in request.line else SUCCESS[name]))

    server = serve(handler)
    provider = opened(name, "https://shop.example.com/hooks", base_url=server.url)
    assert send(provider.transport, [message("our-id", text=text)]) == [Outcome(Verdict.SENT, "", "their-id")]
    assert TEXT_IN[name](server.requests[-1].body) == text
    assert (b"our-id" in server.requests[-1].body) == provider.protocol.echoes_id


@pytest.mark.parametrize(
    ("status", "verdict"),
    [
        (200, Verdict.UNKNOWN),
        (301, Verdict.ACCOUNT),
        (400, Verdict.REJECTED),
        (401, Verdict.ACCOUNT),
        (403, Verdict.ACCOUNT),
        (404, Verdict.ACCOUNT),
        (413, Verdict.REJECTED),
        (429, Verdict.THROTTLED),
        (451, Verdict.ACCOUNT),
        (500, Verdict.UNKNOWN),
        (502, Verdict.UNKNOWN),
        (503, Verdict.TRANSIENT),
        (504, Verdict.UNKNOWN),
    ],
)
def test_without_a_known_code_the_status_decides_and_no_text_is_quoted(name, status, verdict, classify):
    quoting = {
        "code": "ada@example.com",
        "message": "ada@example.com",
        "errors": [{"message": "ada@example.com"}],
        "error": {"details": [{"@type": "FcmError", "errorCode": "ada@example.com"}]},
    }
    for body in (b"", b"<h1>ada@example.com</h1>", b'{"sid": "\xff"}', b"[]", b'{"a":' * 9000, quoting):
        outcome = classify(name, status, body)
        assert outcome.verdict is verdict
        assert outcome.reason.startswith(f"{name} {status}: ")
        assert "ada" not in outcome.reason.replace("unreadable", "")


@pytest.mark.parametrize(("header", "wait"), [("7", 7), ("0", 1), ("-5", 1), ("1e99", 3600), ("inf", 3600)])
def test_retry_after_is_clamped(name, header, wait, classify):
    assert classify(name, 429, headers={"retry-after": header}).retry_after == wait


@pytest.mark.parametrize("header", ["soon", "nan", "", "Mon, 99 Jan 99999999999 00:00:00 GMT"])
def test_an_unreadable_retry_after_is_ignored(name, header, classify):
    assert classify(name, 503, headers={"Retry-After": header}).retry_after is None


def test_a_wait_may_be_given_as_a_date_or_an_epoch(name, classify):
    then = time.time() + 600
    epochs = [{"X-RateLimit-Reset": str(int(then * scale))} for scale in (1, 1000)]
    for headers in ({"Retry-After": formatdate(then, usegmt=True)}, *epochs):
        assert classify(name, 429, headers=headers).retry_after == pytest.approx(600, abs=20)


def test_secrets_are_not_printed(name, opened):
    assert "s3cret" not in repr(opened(name))


@settings(derandomize=True)
@given(st.text())
def test_form_quote_agrees_with_the_standard_library(text):
    assert form_quote(text) == quote_plus(text)


def test_importing_the_providers_loads_no_network_library():
    code = "import sys, beacon.providers; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "beacon.providers.twilio" in loaded
    assert not {"aiohttp", "uvloop", "twilio", "sendgrid", "google.auth"} & set(loaded)
