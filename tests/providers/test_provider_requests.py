"""Our requests beside those that the makers' SDKs send to the same loopback server."""

import json
from base64 import b64encode
from html import unescape
from urllib.parse import parse_qs

import pytest
from cryptography.hazmat.primitives import serialization
from google.auth import jwt
from sendgrid import SendGridAPIClient
from sendgrid.helpers.mail import CustomArg, Mail
from twilio.rest import Client

from beacon.enums import Priority

TEXT = "مرحبا 🎉 a&b=c+d 100%"


def essentials(request, parse):
    headers = request.headers
    return request.line, headers["Authorization"], headers["Content-Type"], parse(request.body.decode())


@pytest.mark.parametrize(
    ("keys", "login", "arguments"),
    [
        ({}, ("AC123", "s3cret"), {"from_": "+14155550100"}),
        (
            {"api_key": "SK1", "api_secret": "other", "from_number": None, "messaging_service_sid": "MG1"},
            ("SK1", "other", "AC123"),
            {"messaging_service_sid": "MG1"},
        ),
        (
            {"webhook_url": "https://shop.example.com/a%20b/twilio"},
            ("AC123", "s3cret"),
            {
                "from_": "+14155550100",
                "status_callback": "https://shop.example.com/a%20b/twilio?id=d-1#rc=5&rp=ct,rt,5xx",
            },
        ),
    ],
)
def test_twilio_is_sent_what_its_sdk_would_send(keys, login, arguments, opened, serve, send, message):
    server = serve(lambda request: request.answer(201, {"sid": "SM1"}))
    sdk = Client(*login)
    sdk.api.base_url = server.url
    sdk.http_client.session.trust_env = False
    sdk.messages.create(to="+14155550123", body=TEXT, **arguments)
    send(opened("twilio", base_url=server.url, **keys).transport, [message(text=TEXT)])
    theirs, ours = server.requests
    assert essentials(ours, parse_qs) == essentials(theirs, parse_qs)


@pytest.mark.parametrize(("text", "html"), [(TEXT, ""), ("", "<p>é</p>"), (TEXT, "<p>é</p>")])
def test_sendgrid_is_sent_what_its_sdk_would_send(text, html, opened, serve, send, message, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = serve(lambda request: request.answer(202))
    mail = Mail(("shop@example.com", "Shop"), "ada@example.com", "Hi 🎉", text or None, html or None)
    mail.personalizations[0].add_custom_arg(CustomArg("beacon_id", "d-1"))
    SendGridAPIClient("SG.s3cret", host=server.url).send(mail)
    email = message(to="ada@example.com", subject="Hi 🎉", text=text, html=html)
    send(opened("sendgrid", base_url=server.url).transport, [email])
    theirs, ours = server.requests
    assert essentials(ours, json.loads) == essentials(theirs, json.loads)


def test_firebase_is_sent_one_message_for_one_token(opened, message):
    request = opened("firebase").protocol.build(message(to="device", subject="Hi"))
    assert request.url == "https://fcm.googleapis.com/v1/projects/shop/messages:send"
    assert json.loads(request.body) == {
        "message": {
            "token": "device",
            "notification": {"title": "Hi", "body": "Hello"},
            "data": {"beacon_id": "d-1"},
        }
    }


def test_an_urgent_push_to_an_installation_id_is_urgent_on_android_and_apple(opened, message):
    request = opened("firebase", target="fid").protocol.build(message(to="device", priority=Priority.HIGH))
    assert json.loads(request.body)["message"] == {
        "fid": "device",
        "notification": {"body": "Hello"},
        "data": {"beacon_id": "d-1"},
        "android": {"priority": "high"},
        "apns": {"headers": {"apns-priority": "10"}},
    }


def test_the_token_request_is_signed_with_the_service_accounts_key(opened, rsa_key):
    request = opened("firebase").protocol.token_exchange.build()
    form = parse_qs(request.body.decode())
    public = rsa_key.public_key().public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.PKCS1)
    claims = jwt.decode(form["assertion"][0], certs={"key-1": public}, audience=request.url)
    assert request.url == "http://127.0.0.1/token"
    assert form["grant_type"] == ["urn:ietf:params:oauth:grant-type:jwt-bearer"]
    assert claims["iss"] == "beacon@shop.example.com"
    assert claims["scope"] == "https://www.googleapis.com/auth/cloud-platform"
    assert claims["exp"] - claims["iat"] == 3600


def test_twilio_is_asked_for_no_callback_that_could_not_be_verified(opened, message):
    twilio = opened("twilio", "https://shop.example.com", auth_token=None, api_key="SK1", api_secret="other")
    assert b"StatusCallback" not in twilio.protocol.build(message()).body


@pytest.mark.parametrize(("text", "kind"), [("Code: 12\n", "plain"), (TEXT, "unicode"), ("`a`", "unicode")])
def test_termii_is_sent_a_number_without_its_plus_on_the_transactional_route(text, kind, opened, message):
    request = opened("termii").protocol.build(message(text=text))
    assert request.url == "https://v3.api.termii.com/api/sms/send"
    assert json.loads(request.body) == {
        "api_key": "s3cret",
        "from": "Shop",
        "to": "14155550123",
        "sms": text,
        "type": kind,
        "channel": "dnd",
    }


def test_mailgun_is_sent_one_form_for_one_recipient(opened, message):
    email = message(
        to="a+b@example.com", subject="Hi 🎉", text="", html="<p>é</p>", headers={"X-Shop": "a&b"}
    )
    request = opened("mailgun", from_name="Shop, Inc.").protocol.build(email)
    assert request.url == "https://api.mailgun.net/v3/mg.example.com/messages"
    assert request.headers["Authorization"] == "Basic " + b64encode(b"api:s3cret").decode()
    assert parse_qs(request.body.decode(), keep_blank_values=True) == {
        "from": ['"Shop, Inc." <shop@example.com>'],
        "to": ["a+b@example.com"],
        "subject": ["Hi 🎉"],
        "html": ["<p>é</p>"],
        "v:beacon_id": ["d-1"],
        "h:X-Shop": ["a&b"],
    }


@pytest.mark.parametrize(
    "variable",
    ["%recipient%", "%recipient.a%", "%recipient_email%", "%unsubscribe_url%", "%tag_unsubscribe_url%"],
)
def test_text_that_looks_like_a_mailgun_variable_reads_the_same_and_is_not_one(variable, opened, message):
    link = "https://example.com/?q=%20unsubscribe_url%20recipient%20"
    text = f"100% {variable}{variable[1:]} {link}"
    request = opened("mailgun").protocol.build(message(subject=text, text=text, html=text))
    form = {name: value for name, (value,) in parse_qs(request.body.decode()).items()}
    for part in ("subject", "text", "html"):
        assert variable not in form[part]
        assert link in form[part]
    assert form["subject"] == form["text"]
    assert form["text"].replace("\N{WORD JOINER}", "") == unescape(form["html"]) == text


def test_an_emails_headers_go_to_sendgrid(opened, message):
    request = opened("sendgrid").protocol.build(
        message(headers={"List-Unsubscribe": "<https://example.com>"})
    )
    assert json.loads(request.body)["headers"] == {"List-Unsubscribe": "<https://example.com>"}


def test_a_pushs_data_goes_to_firebase_and_cannot_replace_our_id(opened, message):
    request = opened("firebase").protocol.build(message(data={"order": "7", "beacon_id": "other"}))
    assert json.loads(request.body)["message"]["data"] == {"order": "7", "beacon_id": "d-1"}


def test_a_push_can_be_acknowledged_only_where_there_is_a_public_url(opened):
    assert opened("firebase", "https://shop.example.com").protocol.expects_receipts
    assert not opened("firebase").protocol.expects_receipts
