"""Receipts through the blueprint, into PostgreSQL."""

import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beacon import Recipient
from tests.system import new_email, new_phone, unique
from tests.webhooks.posts import mailgun, sendgrid, termii, twilio


def event(name, id, **fields):
    return {"event": name, "beacon_id": id, "sg_event_id": unique("event"), **fields}


def causes(shop, address):
    return {each.cause for each in shop.beacon.suppressions.lookup(address)}


def send_emails(shop, count):
    """Each delivery's key, id and address, once it is SENT."""
    addresses = [new_email() for _ in range(count)]
    keys = shop.send_all(shop.request(to=Recipient(email=each), channels=["email"]) for each in addresses)
    ids = [shop.wait_for(key, "SENT").deliveries[0].id for key in keys]
    return list(zip(keys, map(shop.beacon.signer.message_id, ids), addresses, strict=True))


def test_twilio_is_answered_with_empty_twiml_once_its_receipt_is_stored(sent, client):
    sms = sent("sms")
    answer = twilio(f"?id={sms.id}", MessageStatus="delivered").to(client)
    assert (answer.status_code, answer.mimetype, answer.text) == (200, "text/xml", "<Response/>")
    assert sms.record.status == "DELIVERED"


def test_a_forged_receipt_changes_nothing(sent, client):
    email = sent()
    assert sendgrid(event("bounce", email.id, email=email.address), key="other").to(client).status_code == 403
    assert (email.record.status, email.causes) == ("SENT", set())


def test_a_receipt_that_arrives_before_sent_is_recorded_is_kept(shop, sending, client):
    shop.sandbox.hang("sendgrid", accept=True)
    email = sending()
    assert email.record.status == "QUEUED"
    sendgrid(event("delivered", email.id)).to(client)
    shop.sandbox.recover()
    queued = "SELECT FROM beacon.notification_queue WHERE delivery_id = %s"
    shop.wait(lambda: not shop.sql(queued, email.record.id), "the sender to settle")
    assert email.record.status == "DELIVERED"
    assert len(shop.texts(email.address)) == 1


def test_an_early_termii_receipt_is_matched_once_termiis_id_is_known(shop, sending, client):
    shop.sandbox.fail("twilio", code=21408)
    shop.sandbox.hang("termii", accept=True)
    sms = sending("sms")
    assert termii(message_id=sms.message.message_id, status="Delivered").to(client).status_code == 200
    assert sms.record.status == "QUEUED"
    shop.sandbox.recover()
    assert shop.wait_for(sms.key, "DELIVERED").deliveries[0].provider == "termii"


def test_another_applications_receipts_and_malformed_ones_leave_the_rest_applied(sent, client):
    email, other = sent(), sent()
    foreign = event("delivered", f"0123456789ab-{other.record.id}")
    nameless = {"event": "delivered", "sg_message_id": "theirs.1"}
    unstorable = {"event": "bounce", "email": "\0"}
    post = sendgrid(foreign, nameless, unstorable, {"event": []}, event("delivered", email.id))
    assert post.to(client).status_code == 200
    assert (email.record.status, other.record.status) == ("DELIVERED", "SENT")


def test_a_late_bounce_without_our_id_suppresses_the_address(shop, client):
    address = new_email()
    sendgrid({"event": "bounce", "type": "bounce", "email": address.upper()}).to(client)
    assert causes(shop, address) == {"bounce"}


def test_twilios_21610_in_a_receipt_suppresses_the_delivery_and_the_number(sent, client):
    sms = sent("sms")
    twilio(f"?id={sms.id}", MessageStatus="failed", ErrorCode="21610", To=sms.address).to(client)
    assert (sms.record.status, sms.causes) == ("SUPPRESSED", {"opt-out"})


def test_a_repeated_stop_does_not_undo_a_later_start(shop, client):
    phone = new_phone()
    stop, start = (twilio(SmsStatus="received", From=phone, Body=word) for word in ("STOP", "START"))
    for post, expected in ((stop, {"opt-out"}), (start, set()), (stop, set())):
        assert post.to(client).status_code == 200
        assert causes(shop, phone) == expected


@pytest.mark.parametrize("first", [{"event": "delivered"}, {"event": "opened"}, "malformed"])
def test_a_mailgun_signature_serves_one_event(first, shop, client):
    address, token = new_email(), unique("token")
    complaint = {"event": "complained", "recipient": address}
    assert mailgun(first, token=token).to(client).status_code == 200
    mailgun(complaint, token=token).to(client)
    assert causes(shop, address) == set()
    mailgun(complaint).to(client)
    assert causes(shop, address) == {"complaint"}


def test_a_thousand_events_take_a_few_statements(shop, client, monkeypatch):
    emails = send_emails(shop, 1000)
    names = ["delivered", "bounce"] * 500
    post = sendgrid(*(event(name, id, email=to) for name, (_, id, to) in zip(names, emails, strict=True)))
    statements, execute = [], psycopg.Cursor.execute

    def counted(cursor, statement, *arguments, **options):
        statements.append(statement)
        return execute(cursor, statement, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(psycopg.Cursor, "execute", counted)
        assert post.to(client).status_code == 200
    assert 3 <= len(statements) <= 8
    assert [shop.beacon.status(key).status for key, _, _ in emails] == ["DELIVERED", "BOUNCED"] * 500


KINDS = {
    "processed": ("processed", {}),
    "deferred": ("deferred", {}),
    "delivered": ("delivered", {}),
    "blocked": ("bounce", {"type": "blocked"}),
    "expired": ("bounce", {"type": "expired"}),
    "bounce": ("bounce", {"type": "bounce"}),
    "spam": ("spamreport", {}),
    "dropped": ("dropped", {"reason": "Unsubscribed Address"}),
}
# The first of these that is reported decides.
ENDINGS = {
    "bounce": "BOUNCED",
    "delivered": "DELIVERED",
    "dropped": "SUPPRESSED",
    "blocked": "FAILED",
    "expired": "FAILED",
}
CAUSES = {"bounce": "bounce", "spam": "complaint", "dropped": "unsubscribe"}


def test_any_order_grouping_or_repetition_of_receipts_ends_the_same(shop, client):
    spare = send_emails(shop, 60)

    @settings(derandomize=True, max_examples=60, deadline=None)
    @given(st.lists(st.lists(st.tuples(st.sampled_from(list(KINDS)), st.booleans()), max_size=3), max_size=4))
    def check(groups):
        key, id, address = spare.pop() if spare else send_emails(shop, 1)[0]
        for group in groups:
            events = [
                event(KINDS[kind][0], id, email=address, **KINDS[kind][1])
                | ({"sg_event_id": id + kind} if same_event_id else {})
                for kind, same_event_id in group
            ]
            assert sendgrid(*events).to(client).status_code == 200
        kinds = {kind for group in groups for kind, _ in group}
        assert shop.beacon.status(key).status == next((ENDINGS[k] for k in ENDINGS if k in kinds), "SENT")
        assert causes(shop, address) == {CAUSES[kind] for kind in kinds & CAUSES.keys()}

    check()
