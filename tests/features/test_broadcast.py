"""Broadcasts, through real workers."""

import json
from collections import Counter
from itertools import count

import pytest

from beacon import BroadcastRequest, InvalidRequest, Recipient, Status
from beacon.broadcast import MAX_LISTED_USERS, member_key
from tests.system import new_phone, unique

SOURCE = '''
import os
import signal
from pathlib import Path

import psycopg

PAGE = """
SELECT id, context FROM members WHERE audience = coalesce(%s, 'all') AND id > %s ORDER BY id LIMIT %s
"""


class Members:
    """Pages of at most ten. Past the first, a file named after the audience makes it raise or die."""

    def page(self, audience, after, limit):
        trouble = Path(__file__).with_name(f"{audience}.trouble")
        if after and trouble.exists():
            if trouble.read_text() == "raise":
                raise RuntimeError(f"can't reach {after}@example.com")
            trouble.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        with psycopg.connect(os.environ["HOST_DATABASE_URL"]) as connection:
            return connection.execute(PAGE, [audience, after or "", min(limit, 10)]).fetchall()
'''
_phones = (f"+1415{number}" for number in count(2_000_000))


@pytest.fixture(scope="module")
def started(make_system):
    types = {
        "NEWS": {"priority": "low", "channels": ["sms"]},
        "STRICT": {"channels": ["sms"], "requires": ["text"]},
        "GATHERED": {"channels": ["sms"], "digest": {"window": "200ms"}},
        "GATHERED_SLOWLY": {"channels": ["sms"], "digest": {"window": "2s"}},
    }
    with make_system(types=types, user_source="members:Members") as system:
        (system.folder / "members.py").write_text(SOURCE)
        system.sql("CREATE TABLE members (audience text, id text, context jsonb)")
        for name in types:
            system.template(name.lower(), {"sms": {"text": "${text}"}})
        system.settings["providers"]["sms"]["primary"]["max-in-flight"] = 5
        system.configure()
        system.start_workers()
        yield system


@pytest.fixture
def system(started):
    yield started
    started.sandbox.recover()


def audience(system, size, name=None, own=lambda number: None, **fields):
    """Adds users to a new audience. Returns its name, and their phones by id."""
    name = name or unique("audience")
    phones = {f"{name}-{number:04}": next(_phones) for number in range(size)}
    with system.connect() as connection, connection.cursor() as cursor:
        users = [(id, json.dumps({"phone": phone, **fields})) for id, phone in phones.items()]
        cursor.executemany("INSERT INTO users VALUES (%s, %s)", users)
        members = [(name, id, json.dumps(own(number))) for number, id in enumerate(phones)]
        cursor.executemany("INSERT INTO members VALUES (%s, %s, %s)", members)
    return name, phones


def request(key=None, **fields):
    key = key or unique("broadcast")
    return BroadcastRequest(idempotency_key=key, **{"type": "NEWS", "context": {"text": key}, **fields})


def broadcast(system, key=None, **fields):
    asked = request(key, **fields)
    with system.connect() as connection:
        system.beacon.broadcast(connection, asked)
    return asked.idempotency_key


def ended(system, key):
    def progress():
        found = system.beacon.broadcast_progress(key)
        busy = found.status == Status.CREATED or found.waiting or Status.QUEUED in found.deliveries
        return None if busy else found

    return system.wait(progress, f"{key} to end", 90)


def heard(system, text):
    return Counter(message.to for message in system.sandbox.find(containing=text))


def test_a_broadcast_is_one_row_and_reaches_all_users_only_if_it_commits(system):
    _, phones = audience(system, 25, "all")
    undone, kept = request(), request()
    with system.connect() as connection:
        system.beacon.broadcast(connection, undone)
        connection.rollback()
        system.beacon.broadcast(connection, kept)
        written = "SELECT key FROM beacon.outbox WHERE key LIKE %s"
        assert len(connection.execute(written, [f"{kept.idempotency_key}%"]).fetchall()) == 1
        assert system.beacon.broadcast(connection, kept).duplicate
    progress = ended(system, kept.idempotency_key)
    assert (progress.status, progress.users, progress.deliveries) == (Status.SENT, 25, {Status.SENT: 25})
    assert heard(system, kept.idempotency_key) == Counter(phones.values())
    assert system.beacon.broadcast_progress(undone.idempotency_key) is None


def test_a_list_reaches_each_of_its_users_once_and_an_unknown_one_fails_alone(system):
    _, phones = audience(system, 3)
    first, second, _ = phones
    key = broadcast(system, audience=[second, first, "nobody", second])
    assert ended(system, key).deliveries == {Status.SENT: 2, Status.FAILED: 1}
    assert heard(system, key) == {phones[first]: 1, phones[second]: 1}
    assert system.beacon.status(f"{key}/{first}").status == Status.SENT
    assert system.beacon.broadcast_progress(f"{key}/{first}") is None


def test_each_user_may_have_a_context_and_a_bad_one_fails_alone(system):
    contexts = [{"text": "first"}, {}, "not a mapping", {"text": "x" * 300_000}, {"text": "last"}]
    name, phones = audience(system, 5, own=contexts.__getitem__)
    key = broadcast(system, type="STRICT", context={}, audience=name)
    assert ended(system, key).deliveries == {Status.SENT: 2, Status.FAILED: 3}
    assert [system.texts(phone) for phone in phones.values()] == [["first"], [], [], [], ["last"]]
    for id, reason in zip(list(phones)[1:], ("requires", "mapping", "limit"), strict=False):
        assert reason in system.beacon.status(f"{key}/{id}").deliveries[0].reason


def test_a_bad_context_fails_alone_and_spares_the_digest_that_it_would_join(system):
    name, phones = audience(system, 1, own=lambda _: "not a mapping")
    [(user, phone)] = phones.items()
    good = system.send(type="GATHERED_SLOWLY", user_id=user)
    bad = broadcast(system, type="GATHERED_SLOWLY", audience=name)
    assert system.wait_for(good).status == Status.SENT
    assert system.texts(phone) == [good]
    assert ended(system, bad).deliveries == {Status.FAILED: 1}
    [letter] = [each for each in system.beacon.dead_letters() if each.user_id == user]
    assert (letter.key, "mapping" in letter.reason) == (f"{bad}/{user}", True)


def test_a_source_that_keeps_raising_is_a_dead_letter_whose_replay_goes_on_from_there(system):
    name, phones = audience(system, 25)
    (trouble := system.folder / f"{name}.trouble").write_text("raise")
    key = broadcast(system, audience=name)
    progress = ended(system, key)
    assert (progress.status, progress.users) == (Status.FAILED, 10)
    assert "RuntimeError" in progress.reason
    assert "0009@example.com" not in progress.reason + system.worker.output
    trouble.unlink()
    assert system.beacon.replay(key=key) == 1
    assert ended(system, key).users == 25
    assert heard(system, key) == Counter(phones.values())


def test_after_a_sigkill_between_pages_nobody_is_missed_or_repeated(system):
    name, phones = audience(system, 35)
    (trouble := system.folder / f"{name}.trouble").write_text("die")
    key = broadcast(system, audience=name)
    assert ended(system, key).users == 35
    assert not trouble.exists()
    assert heard(system, key) == Counter(phones.values())


def test_a_dry_run_counts_and_renders_and_writes_nothing(system, monkeypatch):
    monkeypatch.setenv("HOST_DATABASE_URL", system.database_url)
    name, phones = audience(system, 25, own=lambda number: {"text": f"for {number}"})
    asked = request(audience=name)
    preview = system.beacon.preview_broadcast(asked, samples=2)
    assert preview.users == 25
    assert [(m.to, m.text) for m in preview.samples] == list(
        zip(phones.values(), ["for 0", "for 1"], strict=False)
    )
    assert system.beacon.status(asked.idempotency_key) is None
    with pytest.raises(InvalidRequest, match="requires"):
        system.beacon.preview_broadcast(request(type="STRICT", context={}, audience=list(phones)))


def test_a_pace_spreads_the_users(system):
    name, _ = audience(system, 9)
    key = broadcast(system, audience=name, pace="8/s")
    assert ended(system, key).deliveries == {Status.SENT: 9}
    since_the_start = """
    SELECT date_part('epoch', max(created_at) - min(created_at)) FROM beacon.notification WHERE key LIKE %s
    """
    assert system.sql(since_the_start, f"{key}%")[0][0] >= 1


def test_the_commands_cancel_a_broadcast_and_show_how_far_it_got(system):
    name, phones = audience(system, 5)
    key = broadcast(system, audience=name, pace="1/h")
    system.wait_for(f"{key}/{next(iter(phones))}", Status.SENT, timeout=60)
    assert system.cli("cancel", key).returncode == 0
    assert ended(system, key).status == Status.CANCELLED
    shown = json.loads(system.cli("broadcast", "progress", key, "--json").stdout)
    assert (shown["status"], shown["users"], shown["deliveries"]) == ("CANCELLED", 1, {"SENT": 1})
    assert heard(system, key).total() == 1
    assert "no notification" in system.cli("cancel", "unknown").stderr


def test_a_cancel_stops_deliveries_that_are_waiting(system):
    name, phones = audience(system, 3)
    for phone in phones.values():
        system.sandbox.fail("twilio", 503, times=None, to=phone, retry_after=600)
    key = broadcast(system, audience=name)
    system.wait(lambda: any(system.sandbox.requests(to=phone) for phone in phones.values()), "a try", 60)
    with system.connect() as connection:
        system.beacon.cancel(connection, key)
    assert ended(system, key).deliveries == {Status.CANCELLED: 3}


def test_when_a_third_fail_they_are_counted_and_a_replay_sends_only_those(system):
    name, phones = audience(system, 30)
    for phone in list(phones.values())[::3]:
        system.sandbox.fail("twilio", 400, times=None, to=phone)  # ten 503s at once would open the breaker
    key = broadcast(system, audience=name)
    assert ended(system, key).deliveries == {Status.SENT: 20, Status.FAILED: 10}
    system.sandbox.recover()
    assert system.beacon.replay(key=key) == 10
    assert ended(system, key).deliveries == {Status.SENT: 30}
    assert heard(system, key) == Counter(phones.values())


def test_users_whose_notification_joins_a_digest_are_counted_by_its_outcome(system):
    name, _ = audience(system, 3)
    assert ended(system, broadcast(system, type="GATHERED", audience=name)).deliveries == {Status.SENT: 3}


def test_a_login_code_overtakes_a_broadcast(system):
    _, phones = audience(system, 600)
    system.sandbox.slow("twilio", 0.3)  # so the broadcast would take half a minute
    key = broadcast(system, audience=list(phones))
    system.wait(lambda: heard(system, key), "the broadcast to begin", 60)
    code = system.send(to=Recipient(phone=new_phone()))
    system.wait(lambda: heard(system, code), "the code", 60)
    system.sandbox.recover()
    assert ended(system, key).users == 600
    order = [message.text for message in system.sandbox.received if message.text in (key, code)]
    assert order[-1] == key


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"pace": "fast"}, "pace"),
        ({"pace": 0}, "pace"),
        ({"pace": "0/s"}, "pace"),
        ({"audience": ""}, "audience"),
        ({"audience": b"all"}, "audience"),
        ({"audience": iter(["u1"])}, "audience"),
        ({"audience": [None]}, "user id"),
        ({"audience": range(MAX_LISTED_USERS + 1)}, "at most"),
    ],
)
def test_a_bad_broadcast_is_refused_before_any_sql(system, fields, problem):
    with pytest.raises(InvalidRequest, match=problem):
        system.beacon.broadcast(None, request(**fields))


def test_long_keys_stay_within_the_limit_and_apart():
    keys = {member_key("k" * 255, "u" * 254 + last) for last in "ab"}
    assert [len(key) <= 255 for key in keys] == [True, True]
