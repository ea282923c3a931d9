"""Each provider's own error codes."""

import pytest

from beacon.message import Verdict

TWILIO = {
    Verdict.BAD_ADDRESS: "21211 21614",
    Verdict.OPTED_OUT: "21610",
    Verdict.REJECTED: "21602 21604 21617 30019 30004 30005 30006 30036",
    Verdict.ACCOUNT: "20003 20005 10001 30002 20404 21212 21603 21606 21703 21704 21608 21609 30032 30034"
    " 63038 21659 21660",
    Verdict.NO_ROUTE: "21408 21612 30007",
    Verdict.THROTTLED: "20429 21611 30001 14107 30022",
    Verdict.TRANSIENT: "20503 30003 30008 30017",
    Verdict.UNKNOWN: "20500",
}


@pytest.mark.parametrize("verdict", TWILIO)
def test_twilios_code_decides(verdict, classify):
    status = 403 if verdict is Verdict.REJECTED else 400  # A status that would say otherwise.
    for code in TWILIO[verdict].split():
        outcome = classify("twilio", status, {"code": int(code), "message": "+14155550123 is wrong"})
        assert (code, outcome.verdict) == (code, verdict)
        assert outcome.reason.startswith(f"twilio {code}: ")
        assert "4155550123" not in outcome.reason


def test_a_twilio_code_that_we_do_not_know_is_recorded_and_never_suppresses(classify):
    outcome = classify("twilio", 400, {"code": 99999})
    assert (outcome.verdict, outcome.reason) == (Verdict.REJECTED, "twilio 99999: refused")


def fcm(code, text="device-token is wrong", field=None):
    details = [{"@type": "type.googleapis.com/google.firebase.fcm.v1.FcmError", "errorCode": code}]
    if field:
        bad = {"@type": "type.googleapis.com/google.rpc.BadRequest", "fieldViolations": [{"field": field}]}
        details.insert(0, bad)
    return {"error": {"message": text, "details": details}}


@pytest.mark.parametrize(
    ("status", "body", "verdict"),
    [
        (404, fcm("UNREGISTERED"), Verdict.BAD_ADDRESS),
        (404, {"error": {"status": "NOT_FOUND"}}, Verdict.ACCOUNT),
        (400, fcm("INVALID_ARGUMENT"), Verdict.REJECTED),
        (400, fcm("INVALID_ARGUMENT", field="message.data[0].value"), Verdict.REJECTED),
        (400, fcm("INVALID_ARGUMENT", field="message.token"), Verdict.BAD_ADDRESS),
        (400, fcm("INVALID_ARGUMENT", "The registration token is not a valid one"), Verdict.BAD_ADDRESS),
        (403, fcm("SENDER_ID_MISMATCH"), Verdict.NO_ROUTE),
        (401, fcm("THIRD_PARTY_AUTH_ERROR"), Verdict.NO_ROUTE),
        (401, fcm("APNS_AUTH_ERROR"), Verdict.NO_ROUTE),
        (429, fcm("QUOTA_EXCEEDED"), Verdict.THROTTLED),
        (503, fcm("UNAVAILABLE"), Verdict.TRANSIENT),
        (500, fcm("INTERNAL"), Verdict.UNKNOWN),
    ],
)
def test_firebases_code_decides(status, body, verdict, classify):
    outcome = classify("firebase", status, body)
    assert outcome.verdict is verdict
    assert "device-token" not in outcome.reason


def test_firebases_quota_is_waited_out_for_a_minute_when_it_names_no_time(classify):
    assert classify("firebase", 429, fcm("QUOTA_EXCEEDED")).retry_after == 60


@pytest.mark.parametrize(
    ("name", "status", "text", "verdict"),
    [
        ("termii", 400, "Insufficient balance", Verdict.ACCOUNT),
        ("termii", 200, "Insufficient balance", Verdict.ACCOUNT),
        ("termii", 400, "Your account is not active", Verdict.ACCOUNT),
        ("termii", 422, "Invalid Sender Id", Verdict.ACCOUNT),
        ("termii", 400, "You are not set up on this route", Verdict.ACCOUNT),
        ("termii", 400, "Country Inactive", Verdict.NO_ROUTE),
        ("termii", 500, "Service temporarily unavailable", Verdict.TRANSIENT),
        ("termii", 422, "Invalid phone number", Verdict.REJECTED),
        ("mailgun", 400, "Domain mg.example.com is not allowed to send", Verdict.ACCOUNT),
        ("mailgun", 400, "Sandbox subdomains are for test purposes only", Verdict.ACCOUNT),
        ("mailgun", 400, "'from' parameter is not a valid address", Verdict.ACCOUNT),
        ("mailgun", 400, "'to' parameter is not a valid address: sandbox@", Verdict.REJECTED),
    ],
)
def test_where_there_are_no_codes_the_text_decides(name, status, text, verdict, classify):
    assert classify(name, status, {"message": text}).verdict is verdict


def test_termiis_id_keeps_every_digit_when_it_comes_as_a_number(classify):
    assert classify("termii", 200, {"message_id": 10**24 + 7}).message_id == str(10**24 + 7)
