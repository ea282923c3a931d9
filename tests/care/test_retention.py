from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

from beacon import BroadcastRequest, Status
from beacon.care import retention
from tests.care.steps import age, count, one_pass, work

LATER = datetime.now(UTC) + timedelta(days=90)


def known(system, *keys):
    return [key for key in keys if system.beacon.status(key)]


def test_what_ended_long_ago_goes_from_behind_what_is_open_and_frees_its_key(quiet, monkeypatch):
    monkeypatch.setattr(retention, "PAGE", 3)
    scheduled = [quiet.send(type="NOTE", user_id="ada", scheduled_at=LATER) for _ in range(7)]
    ended = [quiet.send(type="NOTE", user_id="ada") for _ in range(7)]
    late = quiet.send(type="NOTE", user_id="bob")
    work(quiet.beacon)
    with quiet.connect() as connection:
        for key in (ended[0], "never-sent"):
            quiet.beacon.cancel(connection, key)
    age(quiet, 29)
    one_pass(quiet)
    assert known(quiet, *ended) == ended

    quiet.beacon.inbox.mark_read("bob")
    age(quiet, 2)
    one_pass(quiet)
    assert known(quiet, *scheduled, *ended, late) == [*scheduled, late]
    assert [count(quiet, table) for table in ("notification_status", "cancellation", "inbox")] == [8, 0, 8]
    assert (
        count(quiet, "delivery_event WHERE delivery_id / 1000 NOT IN (SELECT seq FROM beacon.notification)")
        == 0
    )

    age(quiet, 340)
    one_pass(quiet)
    assert count(quiet, "inbox") == 0
    quiet.send(ended[0], type="NOTE", user_id="ada")
    work(quiet.beacon)
    assert quiet.beacon.status(ended[0]).status is Status.SENT


def test_a_digest_and_a_broadcast_keep_their_members_until_they_have_ended(quiet):
    members = [quiet.send(type="NEWS", user_id="ada") for _ in range(2)]
    request = BroadcastRequest(idempotency_key="all", type="NOTE", audience=["ada", "bob"], pace="1/h")
    with quiet.connect() as connection:
        quiet.beacon.broadcast(connection, request)
    work(quiet.beacon)
    keys = [*members, "all", "all/ada"]
    assert quiet.beacon.status("all/ada").status is Status.SENT
    age(quiet, 31)
    one_pass(quiet)
    assert known(quiet, *keys) == keys

    quiet.sql("UPDATE beacon.notification_status SET status = 'CANCELLED' WHERE status = 'CREATED'")
    one_pass(quiet)
    assert known(quiet, *keys) == ["all"]
    one_pass(quiet)
    assert [count(quiet, table) for table in ("notification", "notification_status", "broadcast")] == [
        0,
        0,
        0,
    ]


def test_a_delivery_reopened_while_it_is_being_pruned_stays(quiet):
    key = quiet.send(type="NOTE", user_id="ada")
    work(quiet.beacon)
    age(quiet, 31)
    with ThreadPoolExecutor() as pool, quiet.connect() as replay:
        replay.execute("UPDATE beacon.notification_status SET status = 'QUEUED'")
        pruning = pool.submit(retention.prune, quiet.beacon.database, quiet.beacon.settings)
        quiet.wait(lambda: quiet.sql("SELECT FROM pg_locks WHERE NOT granted"), "pruning to wait")
    pruning.result()
    assert quiet.beacon.status(key).status is Status.QUEUED


def test_a_context_is_erased_once_every_delivery_is_confirmed(quiet):
    quiet.template("note", {"inbox": {"title": "Note", "text": "${text}"}, "sms": {"text": "${text}"}})
    whole = quiet.send(type="NOTE", user_id="ada")
    quiet.send(type="NOTE", user_id="ada", channels=["inbox", "sms"])
    quiet.send(type="NOTE", user_id="bob")
    work(quiet.beacon)
    assert quiet.beacon.inbox.mark_read("ada") == 2
    one_pass(quiet)
    assert quiet.sql("SELECT key FROM beacon.notification WHERE context = ''") == [(whole,)]
    assert whole in [entry.text for entry in quiet.beacon.inbox.list("ada").entries]
