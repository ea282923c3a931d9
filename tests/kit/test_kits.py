"""Each rule is checked in both kits, which holds the light one to the real pipeline."""

import subprocess
import sys
from datetime import UTC, datetime, time, timedelta

import pytest
from sqlalchemy.orm import Session

from beacon import BeaconError, BroadcastRequest, Recipient, Status, Verdict
from beacon.testing import LightKit, NeedsFullKit
from tests.kit.conftest import request


@pytest.fixture(params=["beacon_kit", "beacon_full_kit"])
def kit(request):
    return request.getfixturevalue(request.param)


def ending(kit, key):
    [delivery] = kit.beacon.status(key).deliveries
    return delivery.status, delivery.attempts, delivery.reason


def test_a_key_is_sent_once_and_its_code_can_be_read(kit, send):
    assert [send(context={"text": "Use 048213"}).duplicate for _ in range(2)] == [False, True]
    message = kit.assert_sent(times=1, user_id="ada", channel="SMS", to="+1 415 555 0123", containing="Use")
    assert (message.key, message.provider, kit.otp(user_id="ada")) == ("k", "twilio", "048213")
    assert send().duplicate
    assert ending(kit, "k") == (Status.SENT, 1, None)
    assert kit.beacon.status("other") is None
    for miss in ({"user_id": "bo"}, {"channel": "email"}, {"to": "a@example.com"}, {"containing": "x"}):
        kit.assert_not_sent(**miss)


def test_a_failed_assertion_shows_what_was_sent_and_why_the_rest_was_not(kit, send, sqlite):
    send("hello")
    send("stranger", user_id="bo")
    send("abroad", to=Recipient(phone="+2348031234567"))
    with Session(sqlite) as session:
        kit.beacon.send(session, request("undone"))
        session.rollback()
        kit.beacon.send(session, request("forgotten"))
        with pytest.raises(AssertionError) as failure:
            kit.assert_sent(channel="email")
    assert str(failure.value).splitlines() == [
        "expected at least 1 message(s) with channel='email', and found 0",
        "Sent:",
        "  hello: OTP by sms to +14155550123 (user ada): 'hello'",
        "Not sent:",
        "  stranger: it is FAILED (unknown user)",
        "  abroad: sms is SUPPRESSED (the number's country is not in sms-countries)",
        "  forgotten: its transaction is still open",
        "  undone: its transaction was rolled back",
    ]
    for wrong in (kit.assert_not_sent, kit.otp, lambda: kit.assert_sent(times=2)):
        with pytest.raises(AssertionError, match="hello"):
            wrong()
    with pytest.raises(TypeError, match="unknown filter user"):
        kit.assert_not_sent(user="ada")


def test_quiet_hours_hold_a_promotion_and_the_user_is_resolved_again(kit, send, users):
    users.fields["ada"] |= {"timezone": "UTC", "quiet_hours_start": time(22), "quiet_hours_end": time(7)}
    kit.advance(to=datetime.combine(kit.now.date() + timedelta(1), time(23), UTC))
    send("sale", "PROMO")
    kit.advance(hours=7)
    assert ending(kit, "sale") == (Status.QUEUED, 0, "quiet hours")
    users.fields["ada"]["email"] = "new@example.com"
    kit.advance(hours=5)
    assert kit.assert_sent(times=1, to="new@example.com").at.hour == 7


def test_a_schedule_is_kept_unless_it_is_cancelled(kit, send, sqlite):
    for key in ("kept", "dropped"):
        send(key, scheduled_at=kit.now + timedelta(days=1))
    kit.advance(hours=23)
    assert ending(kit, "kept") == (Status.CREATED, 0, "scheduled")
    with Session(sqlite) as session:
        kit.beacon.cancel(session, "kept")
        session.rollback()
        kit.beacon.cancel(session, "dropped")
        session.commit()
    assert ending(kit, "dropped") == (Status.CANCELLED, 0, "cancelled")
    kit.advance(hours=1)
    assert [each.key for each in kit.sent()] == ["kept"]


def test_a_failing_provider_is_passed_over_retried_and_given_up_on(kit, send):
    kit.fail(provider="twilio")
    send("code")
    assert kit.beacon.status("code").deliveries[0].provider == "termii"
    kit.fail("email", times=1)
    send("late", "PAYMENT_RECEIPT")
    assert ending(kit, "late")[:2] == (Status.QUEUED, 1)
    kit.advance(minutes=1)
    assert ending(kit, "late")[:2] == (Status.SENT, 2)
    kit.fail("email")
    send("never", "PAYMENT_RECEIPT")
    send("brief", "PAYMENT_RECEIPT", expires_at=kit.now + timedelta(seconds=20))
    kit.advance(hours=1)
    assert ending(kit, "never")[:2] == (Status.FAILED, 3)
    assert ending(kit, "brief")[:2] == (Status.EXPIRED, 1)
    kit.recover()
    kit.fail("email", Verdict.BAD_ADDRESS)
    send("dead", "PAYMENT_RECEIPT")
    assert ending(kit, "dead")[0] is Status.BOUNCED
    with pytest.raises(ValueError, match="no such provider"):
        kit.fail("push")


def test_the_full_kit_gathers_caps_escalates_and_broadcasts(beacon_full_kit, send, sqlite):
    kit = beacon_full_kit
    for key, type in (
        ("a", "GATHERED"),
        ("b", "GATHERED"),
        ("c", "CAPPED"),
        ("d", "CAPPED"),
        ("e", "CHASED"),
    ):
        send(key, type)
    assert sorted(each.key for each in kit.sent()) == ["c", "e"]
    kit.advance(hours=1)
    assert kit.assert_sent(times=1, type="GATHERED", user_id="ada").text == "a\nb"
    inbox, email, sms = kit.sent(key="e")
    assert [each.channel for each in (inbox, email, sms)] == ["inbox", "email", "sms"]
    assert round((sms.at - inbox.at) / timedelta(minutes=1)) == 20
    assert kit.beacon.inbox.unread("ada") == 1
    kit.advance(days=1)
    send("f", "CAPPED")
    with Session(sqlite) as session, session.begin():
        everyone = BroadcastRequest(
            idempotency_key="all", type="OTP", audience=["ada"], context={"text": "hi"}
        )
        kit.beacon.broadcast(session, everyone)
    assert sorted(each.key for each in kit.sent(channel="sms")) == ["all/ada", "c", "e", "f"]


def test_a_receipt_moves_a_status_and_a_bounce_suppresses(beacon_full_kit, send):
    kit = beacon_full_kit
    send("first", "PAYMENT_RECEIPT")
    kit.receipt(kit.assert_sent())
    assert ending(kit, "first")[0] is Status.DELIVERED
    kit.receipt(kit.assert_sent(), "bounced")
    send("second", "PAYMENT_RECEIPT")
    assert ending(kit, "second")[0] is Status.SUPPRESSED


def test_a_long_outage_is_crossed_in_one_advance(kit, send):
    kit.fail()
    for number in range(8):  # enough to open a breaker
        send(number, "PAYMENT_RECEIPT")
    kit.advance(days=2)
    assert {kit.beacon.status(number).status for number in range(8)} == {Status.FAILED}


@pytest.mark.parametrize("type", ["GATHERED", "CAPPED", "CHASED"])
def test_the_light_kit_names_the_full_one_for_what_it_cannot_do(beacon_kit, send, type):
    send(type=type)
    for look in (beacon_kit.sent, beacon_kit.assert_not_sent, lambda: beacon_kit.beacon.inbox.unread("ada")):
        with pytest.raises(NeedsFullKit, match="beacon_full_kit"):
            look()


def test_the_light_kit_refuses_a_broadcast(beacon_kit, sqlite):
    with Session(sqlite) as session, session.begin():
        beacon_kit.beacon.broadcast(
            session, BroadcastRequest(idempotency_key="b", type="OTP", audience=["ada"])
        )
    with pytest.raises(NeedsFullKit, match="broadcast"):
        beacon_kit.run()


def test_the_light_kit_points_out_a_key_used_for_two_users(beacon_kit, send):
    send()
    send(user_id="bo")
    with pytest.raises(AssertionError, match="two recipients"):
        beacon_kit.run()


def test_the_beacon_is_given_back_as_it_was(beacon_instance, send):
    before = dict(vars(beacon_instance))
    with LightKit(beacon_instance) as kit:
        send()
        kit.advance(days=1)
        with pytest.raises(BeaconError, match="one kit at a time"), LightKit(beacon_instance):
            pass
    assert vars(beacon_instance) == before


def test_the_plugin_does_not_load_beacon():
    code = "import sys, pytest_beacon; assert 'beacon' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_both_kits_turn_to_the_fallback_after_the_same_verdicts(kit, send):
    verdicts = [Verdict.ACCOUNT, Verdict.NO_ROUTE, Verdict.REJECTED, Verdict.UNKNOWN, Verdict.THROTTLED]
    for verdict in verdicts:
        kit.fail("sms", verdict, provider="twilio", times=1)
        send(verdict.value)
        kit.advance(minutes=5)
    assert [each.key for each in kit.sent(provider="termii")] == [
        "account",
        "no route",
        "unknown",
        "throttled",
    ]
    kit.assert_not_sent(provider="twilio")
