import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from threading import Event

from beacon.pipeline.fan_out import route
from beacon.pipeline.runtime import Runtime
from tests.care.steps import Users, command, count, publish, work

TABLES = ("outbox", "notification", "notification_status", "delivery_event", "cancellation", "inbox", "tally")


def fill(system, user):
    system.send(type="NOTE", user_id=user)
    system.send(type="NEWS", user_id=user)
    system.send(type="NOTE", user_id=user, scheduled_at=datetime.now(UTC) + timedelta(days=1))
    with system.connect() as connection:
        filters = [{"name": "price", "type": "int", "operator": "lt", "value": "5"}]
        system.beacon.subscriptions.add(connection, id=f"of-{user}", user_id=user, filters=filters)
    work(system.beacon)


def test_forgetting_erases_one_user_and_keeps_suppressions(quiet):
    quiet.beacon.suppressions.add("+14155550123")
    fill(quiet, "bob")
    bobs = [count(quiet, table) for table in TABLES]
    fill(quiet, "ada")
    quiet.send(type="NOTE", user_id="ada")

    result = command(quiet, "forget", "ada", "--json")
    assert json.loads(result.output) == {"notifications": 5, "inbox_entries": 1, "subscriptions": 1}
    assert [count(quiet, table) for table in TABLES] == bobs
    assert [bool(quiet.beacon.subscriptions.get(f"of-{user}")) for user in ("ada", "bob")] == [False, True]
    assert quiet.sql("SELECT id FROM beacon.subscription WHERE removed_at IS NOT NULL") == [("of-ada",)]
    assert quiet.beacon.suppressions.lookup("+14155550123")

    quiet.sql("UPDATE beacon.notification_queue SET due_at = now()")
    work(quiet.beacon)
    assert quiet.beacon.inbox.list("ada").entries == []
    assert quiet.beacon.forget("ada").notifications == 0


def test_what_a_worker_is_routing_meanwhile_is_erased_too_and_never_sent(quiet, monkeypatch):
    routing, resolve = Event(), Users.resolve

    def forget_while_resolving(self, user_id):
        routing.set()
        quiet.wait(lambda: count(quiet, "cancellation"), "forgetting to begin")
        return resolve(self, user_id)

    monkeypatch.setattr(Users, "resolve", forget_while_resolving)
    quiet.configure(lease="60s")
    quiet.send_all(quiet.request(type=type, user_id="ada") for type in ("NOTE", "NEWS"))
    [batch] = publish(quiet.beacon)
    with ThreadPoolExecutor() as pool:
        forgetting = pool.submit(lambda: routing.wait(20) and quiet.beacon.forget("ada"))
        route(Runtime(quiet.beacon), batch.id)
    assert forgetting.result().notifications == 3
    work(quiet.beacon)
    assert [count(quiet, table) for table in TABLES] == [0] * len(TABLES)
