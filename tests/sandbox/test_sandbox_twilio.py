import re

import pytest
import requests
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from twilio.base.exceptions import TwilioRestException

GOOD = {"to": "+14155550123", "from_": "+15005550006", "body": "Hello"}


def refusal(twilio, **changes):
    with pytest.raises(TwilioRestException) as caught:
        twilio.messages.create(**GOOD | changes)
    return caught.value.status, caught.value.code


def test_the_sdk_sends_and_reads_the_answer(sandbox, twilio):
    callback = "https://app.example.com/hook?id=d-1#rc=5"
    sent = twilio.messages.create(**GOOD, status_callback=callback, validity_period=60)
    [got] = sandbox.received
    assert re.fullmatch("SM[0-9a-f]{32}", sent.sid)
    assert (sent.status, sent.body) == ("queued", "Hello")
    assert sent.date_created.timestamp() == int(got.at)
    assert (got.provider, got.channel, got.to, got.text) == ("twilio", "sms", GOOD["to"], "Hello")
    assert (got.id, got.message_id, got.data["ValidityPeriod"]) == ("d-1", sent.sid, "60")


@settings(derandomize=True, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck))
@given(st.text(min_size=1))
def test_any_text_is_recorded_as_it_was_sent(sandbox, twilio, text):
    twilio.messages.create(**GOOD | {"body": text})
    assert sandbox.received[-1].text == text


@pytest.mark.parametrize(
    "changes",
    [{"body": "é" * 1600}, {"from_": "MyApp"}, {"from_": None, "messaging_service_sid": "MG" + "1" * 32}],
)
def test_requests_within_the_rules_are_accepted(sandbox, twilio, changes):
    twilio.messages.create(**GOOD | changes)
    assert [got.id for got in sandbox.received] == [None]


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"to": ""}, 21604),
        ({"to": "0803 555 0123"}, 21211),
        ({"to": "+14155550123\n"}, 21211),
        ({"to": GOOD["from_"]}, 21266),
        ({"from_": ""}, 21603),
        ({"from_": "15005550006"}, 21212),
        ({"messaging_service_sid": "MG1"}, 21701),
        ({"body": ""}, 21602),
        ({"body": "x" * 1601}, 21617),
        ({"validity_period": 0}, 21624),
        ({"validity_period": 36001}, 21624),
        ({"status_callback": "https://my_app.example.com/"}, 21609),
        ({"status_callback": "/hook"}, 21609),
        ({"status_callback": "http://[oops"}, 21609),
    ],
)
def test_a_bad_request_gets_twilios_code(sandbox, twilio, changes, code):
    assert refusal(twilio, **changes) == (400, code)
    assert (sandbox.received, sandbox.requests("twilio")) == ([], 1)


def test_a_wrong_token_is_refused(sandbox, twilio):
    twilio.auth = (twilio.username, "wrong")
    assert refusal(twilio) == (401, 20003)
    assert sandbox.requests(to=GOOD["to"]) == 1


def test_another_accounts_path_is_not_found(twilio):
    twilio.account_sid = "AC" + "1" * 32
    assert refusal(twilio) == (404, 20404)


def test_json_is_not_read_as_a_form(twilio, sms):
    assert requests.post(sms.url, json={"To": GOOD["to"]}, auth=twilio.auth).json()["code"] == 21604


@pytest.mark.parametrize(
    ("fault", "expected"),
    [({}, (503, 20503)), ({"code": 21610}, (400, 21610)), ({"status": 429}, (429, 20429))],
)
def test_a_fault_has_twilios_shape(sandbox, twilio, fault, expected):
    sandbox.fail("twilio", **fault)
    assert refusal(twilio) == expected
