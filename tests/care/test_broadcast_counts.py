"""A broadcast's progress comes from running counts, which must follow whatever happens to its members."""

from itertools import groupby

from beacon import BroadcastRequest, Status
from beacon.pipeline.fan_out import route
from beacon.pipeline.runtime import Runtime
from beacon.pipeline.upkeep import keep_up
from tests.care.steps import age, count, one_pass, publish, work

USERS = ["ada", "bob", "cy", "di"]


def broadcast(system, key, **fields):
    request = BroadcastRequest(idempotency_key=key, **{"type": "NOTE", "audience": USERS, **fields})
    with system.connect() as connection:
        system.beacon.broadcast(connection, request)


def progress(system, key):
    """The same before and after upkeep has merged the counts."""
    before = system.beacon.broadcast_progress(key)
    keep_up(Runtime(system.beacon))
    assert system.beacon.broadcast_progress(key) == before
    return before.waiting, before.deliveries


def test_the_counts_follow_members_from_the_outbox_to_their_pruning(quiet):
    quiet.template("note", {"inbox": {"title": "Note", "text": "Hello"}, "sms": {"text": "${text}"}})
    quiet.send("all/di", type="NOTE", user_id="di")  # so the broadcast's is a repeat
    work(quiet.beacon)
    broadcast(quiet, "all", channels=["inbox", "sms"], context={"text": ""})
    for channel in ("inbox", "sms"):
        quiet.beacon.admin.pause(channel)
    seen = []
    while batches := publish(quiet.beacon):
        seen.append(progress(quiet, "all"))
        for batch in batches:
            route(Runtime(quiet.beacon), batch.id)
            seen.append(progress(quiet, "all"))
    assert [state for state, _ in groupby(seen)] == [(0, {}), (3, {}), (0, {Status.QUEUED: 6})]

    for channel in ("inbox", "sms"):
        quiet.beacon.admin.resume(channel)
    broadcast(quiet, "other")
    work(quiet.beacon)
    assert progress(quiet, "all") == (0, {Status.SENT: 3, Status.FAILED: 3})
    quiet.beacon.inbox.mark_read("ada")
    quiet.beacon.forget("bob")
    assert quiet.beacon.replay(key="all/cy") == 1
    assert progress(quiet, "all") == (0, dict.fromkeys(["SENT", "DELIVERED", "FAILED", "QUEUED"], 1))
    assert progress(quiet, "other") == (0, {Status.SENT: 2, Status.DELIVERED: 1})

    work(quiet.beacon)
    quiet.sql("UPDATE beacon.notification_status SET status = 'BOUNCED' WHERE channel = 'inbox'")  # in one go
    assert progress(quiet, "all") == (0, {Status.BOUNCED: 2, Status.FAILED: 2})
    assert progress(quiet, "other") == (0, {Status.BOUNCED: 3})
    age(quiet, 31)
    one_pass(quiet)
    assert progress(quiet, "all") == (0, {})
    one_pass(quiet)
    assert count(quiet, "broadcast_count") == 0


def test_members_in_digests_count_as_their_digests_do(quiet):
    broadcast(quiet, "all", type="NEWS")
    work(quiet.beacon)
    assert progress(quiet, "all") == (4, {})
    for (key,) in quiet.sql("SELECT key FROM beacon.notification WHERE user_id = 'ada' AND digest IS NULL"):
        with quiet.connect() as connection:
            quiet.beacon.cancel(connection, key)
    keep_up(Runtime(quiet.beacon))
    assert progress(quiet, "all") == (3, {Status.CANCELLED: 1})
