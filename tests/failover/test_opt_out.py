import json

import pytest
import requests

from beacon import Status
from tests.failover.steps import HIGH, LOW, MEDIUM, causes, delivery, providers, send, wait_for_receipts
from tests.system import new_email, new_phone, unique


def assert_suppressed(system, address, type=HIGH):
    before = system.sandbox.requests(to=address)
    assert "suppressed" in delivery(system, send(system, address, type), Status.SUPPRESSED).reason
    assert system.sandbox.requests(to=address) == before


def test_21610_in_the_reply_suppresses_with_no_retry_and_no_fallback(system):
    phone = new_phone()
    system.sandbox.fail("twilio", code=21610)
    delivery(system, send(system, phone), Status.SUPPRESSED)
    assert causes(system, phone) == ["opt-out"]
    assert_suppressed(system, phone)
    assert system.sandbox.requests() == 1


@pytest.mark.parametrize("answered", [True, False], ids=["sent", "in doubt"])
def test_21610_in_a_receipt_suppresses_with_no_retry_and_no_fallback(system, answered):
    phone = new_phone()
    system.sandbox.report(phone, 21610)
    if not answered:
        system.sandbox.reset("twilio", accept=True)
    delivery(system, send(system, phone), Status.SUPPRESSED)
    assert causes(system, phone) == ["opt-out"]
    assert_suppressed(system, phone)
    system.wait_until_idle()
    assert system.sandbox.requests() == 1


def test_stop_suppresses_a_number_and_start_lifts_that(system):
    phone = new_phone()
    system.sandbox.text_back(phone, "STOP")
    wait_for_receipts(system)
    assert_suppressed(system, phone)
    system.sandbox.text_back(phone, "START")
    wait_for_receipts(system)
    delivery(system, send(system, phone), Status.DELIVERED)


@pytest.mark.parametrize("provider", ["sendgrid", "mailgun"])
@pytest.mark.parametrize(
    ("event", "status", "cause"),
    [("bounced", Status.BOUNCED, "bounce"), ("complained", Status.DELIVERED, "complaint")],
)
def test_a_bounce_or_a_complaint_suppresses_the_address(system, provider, event, status, cause):
    email = new_email()
    system.sandbox.report(email, event)
    if provider == "mailgun":
        system.sandbox.fail("sendgrid")
    delivery(system, send(system, email, MEDIUM), status)
    wait_for_receipts(system)
    assert (providers(system, email), causes(system, email)) == ([provider], [cause])
    assert_suppressed(system, email)


def test_a_block_fails_the_delivery_and_suppresses_nobody(system):
    email = new_email()
    system.sandbox.report(email, "failed")
    delivery(system, send(system, email, MEDIUM), Status.FAILED)
    assert causes(system, email) == []


@pytest.mark.parametrize("provider", ["sendgrid", "mailgun"])
def test_only_a_post_unsubscribes_and_only_from_promotions(system, provider):
    email = new_email()
    if provider == "mailgun":
        system.sandbox.fail("sendgrid")
    send(system, email, LOW)
    [promotion] = system.sandbox.wait_for(to=email, provider=provider)
    assert promotion.headers["List-Unsubscribe-Post"] == "List-Unsubscribe=One-Click"
    url = promotion.headers["List-Unsubscribe"].strip("<>")
    assert url.startswith(system.public_url)

    assert "<form" in requests.get(url).text
    assert causes(system, email) == []

    assert requests.post(url, {"List-Unsubscribe": "One-Click"}).status_code == 200
    assert_suppressed(system, email, LOW)
    for key in [send(system, email, type) for type in (MEDIUM, HIGH)]:
        delivery(system, key, Status.DELIVERED)
    assert [message.headers for message in system.sandbox.find(to=email)[1:]] == [{}, {}]


def test_a_template_can_show_the_unsubscribe_link(system):
    system.template("engagement", {"email": {"subject": "News", "text": "Leave: ${unsubscribe_url}"}})
    send(system, new_email(), "ENGAGEMENT")
    [message] = system.sandbox.wait_for()
    assert message.text == "Leave: " + message.headers["List-Unsubscribe"].strip("<>")


def test_only_the_dead_one_of_three_push_tokens_is_retired(system):
    dead, *alive = tokens = [unique("token") for _ in range(3)]
    user = system.user(push_tokens=tokens)
    system.sandbox.fail("firebase", code="UNREGISTERED", to=dead)
    for fate in (Status.BOUNCED, Status.SUPPRESSED):
        key = system.send(user_id=user, channels=["push"])
        system.wait_for(key, Status.DELIVERED)
        wait_for_receipts(system)
        statuses = [each.status for each in system.beacon.status(key).deliveries]
        assert sorted(statuses) == sorted([fate, Status.DELIVERED, Status.DELIVERED])
    assert [system.sandbox.requests(to=token) for token in tokens] == [1, 2, 2]
    assert [causes(system, token) for token in (dead, *alive)] == [["bounce"], [], []]


def test_the_command_adds_looks_up_and_removes_an_address_however_it_is_spelt(system):
    def run(*arguments):
        result = system.cli("suppressions", *arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    email = new_email()
    run("add", f" {email.upper()} ", "--cause", "complaint")
    [found] = json.loads(run("lookup", email, "--json"))
    assert (found["channel"], found["cause"]) == ("email", "complaint")
    assert_suppressed(system, email)
    run("remove", email, "--channel", "email")
    delivery(system, send(system, email), Status.DELIVERED)

    refused = system.cli("suppressions", "add", "0803", "--channel", "sms")
    assert refused.returncode != 0
    assert "Traceback" not in refused.stderr


def test_removing_one_cause_leaves_the_others(system):
    suppressions, phone = system.beacon.suppressions, new_phone()
    suppressions.add(f"+1 ({phone[2:5]}) {phone[5:8]}-{phone[8:]}")
    suppressions.add(phone, cause="opt-out")
    suppressions.remove(phone, cause="opt-out")
    assert causes(system, phone) == ["manual"]
    assert_suppressed(system, phone)
