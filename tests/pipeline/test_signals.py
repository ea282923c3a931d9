import json

import pytest
from opentelemetry.sdk.trace import TracerProvider

from beacon import Beacon, Channel, Recipient, Status
from beacon.receipt import Event, Receipt
from beacon.store import history, receipts
from tests.system import new_phone


@pytest.fixture(scope="module")
def host(make_system):
    types = {"LATER": {"channels": ["sms"]}}
    with make_system(status_hook="traced_host:on_status", hold_unknown="4s", types=types) as system:
        system.start_workers()
        system.wait(lambda: system.sql("SELECT FROM beacon.relay_seen"), "the relay")
        yield system


def lines(system, name):
    path = system.folder / name
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def heard(system, key, count):
    def statuses():
        found = [line["status"] for line in lines(system, "statuses.jsonl") if line["key"] == key]
        return len(found) >= count and found

    return system.wait(statuses, "the status hook")


def test_the_hook_hears_each_final_status_even_after_it_raised_and_the_timeline_keeps_the_rest(host):
    phone, beacon = new_phone(), host.beacon
    (host.folder / "fail-once").touch()
    host.sandbox.fail("twilio", status=503, to=phone)
    key = host.send(to=Recipient(phone=phone))
    assert heard(host, key, 1) == ["SENT"]
    [delivery] = beacon.status(key).deliveries
    receipt = Receipt(Event.DELIVERED, beacon.signer.message_id(delivery.id))
    receipts.record(beacon.database, beacon.signer, "twilio", Channel.SMS, [receipt])
    assert heard(host, key, 2) == ["SENT", "DELIVERED"]
    earlier = host.sql(
        "SELECT status, attempts FROM beacon.delivery_event WHERE delivery_id = %s ORDER BY at", delivery.id
    )
    assert earlier == [("QUEUED", 1), ("SENT", 2)]
    assert heard(host, host.send(user_id="nobody"), 1) == ["FAILED"]


def test_each_provider_call_is_a_span_of_the_trace_that_sent_it(host):
    phone = new_phone()
    host.sandbox.fail("twilio", status=503, to=phone)
    with TracerProvider().get_tracer("host").start_as_current_span("checkout") as parent:
        key = host.send(to=Recipient(phone=phone))
    host.wait_for(key)
    spans = lines(host, "spans.jsonl")
    sender = parent.get_span_context()
    assert [span["attributes"]["beacon.outcome"] for span in spans] == ["transient", "sent"]
    assert {(int(s["context"]["trace_id"], 16), int(s["parent_id"], 16)) for s in spans} == {
        (sender.trace_id, sender.span_id)
    }
    assert phone[1:] not in json.dumps(spans)


def test_an_unknown_template_or_type_is_held_for_a_roll_out_and_then_a_dead_letter(host):
    newer = Beacon(host.settings | {"types": {"NEWER": {"channels": ["sms"]}}}, folder=host.folder)
    request = host.request(type="NEWER", to=Recipient(phone=new_phone()))
    with host.connect() as connection:
        newer.send(connection, request)
    later = host.send(type="LATER", to=Recipient(phone=new_phone()))

    assert host.wait_for_reason(later, "no sms template for LATER").status is Status.QUEUED
    host.template("later", {"sms": {"text": "${text}"}})
    assert host.wait_for(later).status is Status.SENT
    [ended] = host.wait_for(request.idempotency_key).deliveries
    assert (ended.status, ended.reason) == (Status.FAILED, "unknown type NEWER")
    assert (ended.updated_at - host.beacon.status(request.idempotency_key).created_at).total_seconds() >= 4


def test_merging_activity_keeps_every_total(idle):
    idle.sql(
        """INSERT INTO beacon.activity (at, channel, status, count)
           SELECT now() - n * interval '20 s', 'sms', 'SENT', 2 FROM generate_series(1, 15000) AS n"""
    )
    for _ in range(2):
        with idle.beacon.database.transaction() as transaction:
            history.merge_activity(transaction)
    [(total, rows, old)] = idle.sql(
        "SELECT sum(count), count(*), count(*) FILTER (WHERE at = 'epoch') FROM beacon.activity"
    )
    assert (total, old) == (30000, 1)
    assert 48 * 60 <= rows <= 49 * 60 + 5
