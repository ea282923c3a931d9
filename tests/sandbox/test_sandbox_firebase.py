import time

import pytest
import requests
from cryptography.hazmat.primitives.asymmetric import rsa
from google.auth import crypt, jwt

GOOD = {"token": "device-1", "notification": {"title": "Hello", "body": "Text"}}
GRANT = "urn:ietf:params:oauth:grant-type:jwt-bearer"


def exchange(sandbox, credentials, signer=None, grant=GRANT, age=0, lifetime=3600, **changes):
    issued = int(time.time()) - age
    claims = {
        "iss": credentials.service_account_email,
        "aud": "https://oauth2.googleapis.com/token",
        "scope": credentials.scopes[0],
        "iat": issued,
        "exp": issued + lifetime,
    }
    assertion = jwt.encode(signer or credentials.signer, claims | changes)
    return requests.post(f"{sandbox.url}/token", {"grant_type": grant, "assertion": assertion}).json()


def test_google_auth_gets_a_token_and_sends(sandbox, push):
    answer = push(GOOD | {"data": {"beacon_id": "d-1"}, "android": {"ttl": "300s", "priority": "high"}})
    [got] = sandbox.received
    assert answer.json() == {"name": got.message_id}
    assert (got.channel, got.to, got.subject, got.text, got.id) == (
        "push",
        "device-1",
        "Hello",
        "Text",
        "d-1",
    )
    assert sandbox.requests() == 1


def test_an_installation_id_is_a_target_too(sandbox, push):
    push({"fid": "install-1"})
    assert [got.to for got in sandbox.received] == ["install-1"]


def test_validate_only_sends_nothing(sandbox, push):
    assert push(GOOD, validate_only=True).ok
    assert sandbox.received == []


def test_the_size_limit_counts_bytes(push):
    assert push({"token": "a", "data": {"ab": "é" * 2047}}).status_code == 200
    assert push({"token": "a", "data": {"abc": "é" * 2047}}).status_code == 400


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"token": ""}, "exactly one"),
        ({"topic": "news"}, "exactly one"),
        ({"token": "not a token"}, "registration token"),
        ({"data": {"n": 12}}, "'message.data'"),
        ({"data": {"from": "a"}}, "payload key"),
        ({"data": {"google.x": "a"}}, "payload key"),
        ({"data": {"gcm.notification.x": "a"}}, "payload key"),
        ({"notification": {"text": "a"}}, "unknown field"),
        ({"notification": {"body": "x" * 4096}}, "too big"),
        ({"token": None, "topic": "news", "data": {"a": "x" * 2048}}, "too big"),
        ({"android": {"ttl": "300"}}, "ttl"),
        ({"android": {"ttl": "2419201s"}}, "ttl"),
        ({"apns": {"headers": {"apns-expiration": 1}}}, "message.apns.headers"),
    ],
)
def test_a_bad_message_is_an_invalid_argument(sandbox, push, changes, words):
    answer = push(GOOD | changes)
    error = answer.json()["error"]
    assert (answer.status_code, error["code"], error["status"]) == (400, 400, "INVALID_ARGUMENT")
    assert words in error["message"]
    assert sandbox.received == []


def test_a_send_needs_an_issued_token_and_the_right_project(sandbox, credentials):
    def status(project, token):
        url = f"{sandbox.url}/v1/projects/{project}/messages:send"
        return requests.post(
            url, json={"message": GOOD}, headers={"Authorization": f"Bearer {token}"}
        ).status_code

    token = exchange(sandbox, credentials)["access_token"]
    assert status(credentials.project_id, "made-up") == 401
    assert status("another", token) == 403
    assert status(credentials.project_id, token) == 200


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"iss": "other@example.com"}, "invalid_grant"),
        ({"aud": "https://example.com"}, "invalid_grant"),
        ({"age": 7200}, "invalid_grant"),
        ({"lifetime": 86400}, "invalid_grant"),
        ({"exp": "soon"}, "invalid_grant"),
        ({"scope": "email"}, "invalid_scope"),
        ({"grant": "password"}, "unsupported_grant_type"),
    ],
)
def test_a_wrong_claim_gets_no_token(sandbox, credentials, changes, error):
    assert exchange(sandbox, credentials, **changes)["error"] == error


def test_another_keys_signature_gets_no_token(sandbox, credentials):
    signer = crypt.RSASigner(rsa.generate_private_key(65537, 2048), "sandbox")
    assert "signature" in exchange(sandbox, credentials, signer)["error_description"]


@pytest.mark.parametrize("assertion", ["x", "a.b.c", "W10.W10.e30", "eyJhbGciOiJub25lIn0.e30."])
def test_what_is_not_a_signed_jwt_gets_no_token(sandbox, assertion):
    answer = requests.post(f"{sandbox.url}/token", {"grant_type": GRANT, "assertion": assertion})
    assert (answer.status_code, answer.json()["error"]) == (400, "invalid_grant")


@pytest.mark.parametrize(
    ("fault", "status", "codes"),
    [
        ({"code": "UNREGISTERED"}, "NOT_FOUND", ["UNREGISTERED"]),
        ({"status": 404}, "NOT_FOUND", []),
        ({"status": 429}, "RESOURCE_EXHAUSTED", ["QUOTA_EXCEEDED"]),
    ],
)
def test_a_fault_has_firebases_shape(sandbox, push, fault, status, codes):
    sandbox.fail("firebase", **fault)
    error = push(GOOD).json()["error"]
    assert error["status"] == status
    assert [
        each["errorCode"] for each in error.get("details", []) if each["@type"].endswith("FcmError")
    ] == codes
