import time
from datetime import UTC, datetime, timedelta

import pytest

from beacon import Channel, Recipient, Status
from beacon.admin import count_text, mask
from beacon.broadcast import BroadcastRequest
from beacon.errors import InvalidRequest, TemplateError
from beacon.store import dead_letters
from tests.system import new_phone, unique


def add_dead_letters(system, *reasons):
    """The last is the latest. Returns their ids."""
    for seq, reason in enumerate(reasons, 1):
        system.sql(
            "INSERT INTO beacon.notification (seq, created_at, id, priority, key, type, envelope, context)"
            " VALUES (%s, now(), gen_random_uuid(), 1, %s, 'OTP', '', '')",
            seq,
            f"dead-{seq}",
        )
        system.sql(
            "INSERT INTO beacon.notification_status (id, since, failed_at, channel, status, reason)"
            " VALUES (%s, now(), now(), 'sms', 'FAILED', %s)",
            seq * 1000 + 1,
            reason,
        )
    return [seq * 1000 + 1 for seq in range(1, len(reasons) + 1)]


def stage(system, name):
    return next(each for each in system.beacon.admin.overview().stages if each.stage == name)


def test_a_paused_channel_holds_its_work_until_it_is_resumed(system):
    admin, phone = system.beacon.admin, new_phone()
    assert admin.pause("SMS")
    try:
        assert not admin.pause("sms")
        key = system.send(to=Recipient(phone=phone))
        system.wait_for(key, Status.QUEUED)
        system.wait(lambda: (stage(system, "sms").oldest_wait or 0) > 0.5, "the delivery to wait")
        assert stage(system, "sms").paused
        assert system.texts(phone) == []
    finally:
        assert admin.resume("sms")
    system.wait_for(key, Status.SENT)
    assert not admin.resume("sms")
    assert admin.overview().running


def test_a_user_is_found_with_a_masked_timeline_and_counted_in_the_activity(system):
    admin, phone = system.beacon.admin, new_phone()
    user = system.user(phone=phone)
    keys = [system.send(user_id=user, channels=["sms"]) for _ in range(2)]
    for key in keys:
        system.wait_for(key, Status.SENT)
    assert [found.key for found in admin.search(user)] == keys[::-1]
    assert [found.key for found in admin.search(keys[0])] == keys[:1]
    (delivery,) = admin.timeline(keys[0]).deliveries
    assert [event.status for event in delivery.events] == [Status.CREATED, Status.SENT]
    assert delivery.address == f"+14•••{phone[-2:]}"
    assert admin.timeline("unknown") is None
    assert sum(a.count for a in admin.activity(5) if (a.channel, a.status) == ("sms", "SENT")) >= 2


def test_the_waiting_members_of_a_cancelled_broadcast_show_as_cancelled(system):
    now = datetime.now(UTC)
    start, end = (f"{now + timedelta(hours=hours):%H:%M}" for hours in (-1, 2))
    user = system.user(phone=new_phone(), timezone="UTC", quiet_hours_start=start, quiet_hours_end=end)
    key = unique()
    request = BroadcastRequest(idempotency_key=key, type="PROMO", channels=["sms"], audience=[user])
    with system.connect() as connection:
        system.beacon.broadcast(connection, request)
    member = f"{key}/{user}"
    system.wait(lambda: (found := system.beacon.status(member)) and found.status == "QUEUED", "quiet hours")
    assert [each.users for each in system.beacon.admin.broadcasts() if each.key == key] == [1]
    with system.connect() as connection:
        system.beacon.cancel(connection, key)
    (delivery,) = system.wait_for(member, Status.CANCELLED).deliveries
    assert (delivery.status, delivery.due_at) == (Status.CANCELLED, None)


def test_the_overview_counts_what_is_due_apart_and_stops_at_its_limit(idle):
    key = idle.send(user_id="ada")
    idle.sql(
        "INSERT INTO beacon.notification_queue SELECT n, now() + interval '1 h', 2, 'email'"
        " FROM generate_series(1, 100005) AS n"
        " UNION ALL VALUES (1, now() - interval '1 h', 1, 'sms'), (2, now() + interval '1 h', 0, 'sms')"
    )
    overview = idle.beacon.admin.overview()
    outbox, sms, email = (stage(idle, name) for name in ("outbox", "sms", "email"))
    assert (outbox.backlog, sms.backlog, sms.due, email.due, email.oldest_wait) == (1, 2, 1, 0, None)
    assert sms.oldest_wait >= 3600
    assert count_text(email.backlog) == "100,000+"
    assert (overview.workers, overview.relay_age, overview.running) == (0, None, False)
    assert [found.key for found in idle.beacon.admin.search("ada")] == [key]


def test_dead_letters_are_grouped_and_replayed_or_discarded_by_reason(idle):
    admin = idle.beacon.admin
    ids = add_dead_letters(idle, "50%", "refused", "50%", "other")
    assert [(g.reason, g.count) for g in admin.dead_letter_groups()] == [
        ("50%", 2),
        ("other", 1),
        ("refused", 1),
    ]
    assert [letter.id for letter in admin.dead_letters(reason="50%")] == [ids[2], ids[0]]
    assert admin.discard() == 0
    with pytest.raises(InvalidRequest, match="several ways"):
        admin.discard(reason="50%", all=True)
    assert (admin.replay(reason="50%"), admin.discard(reason="refused"), admin.replay([ids[1]])) == (2, 1, 0)
    statuses = idle.sql("SELECT status FROM beacon.notification_status ORDER BY id")
    assert statuses == [("QUEUED",), ("FAILED",), ("QUEUED",), ("FAILED",)]
    assert [letter.id for letter in dead_letters.latest(idle.beacon.database, 9)] == [ids[3]]
    assert (admin.discard(all=True), admin.overview().dead_letters) == (1, 0)


def test_breakers_files_suppressions_and_previews_need_no_worker(idle):
    idle.configure(watch={"folder": "shared"})
    admin = idle.beacon.admin
    state = f'{{"failures": 5, "open_until": {time.time() + 600}, "reason": "HTTP 503"}}'
    idle.sql("INSERT INTO beacon.provider_state VALUES ('sms:twilio', %s)", state)
    found = {each.name: (each.state, each.reason) for each in admin.providers()}
    assert found == {"twilio": ("open", "HTTP 503"), "sendgrid": ("closed", ""), "firebase": ("closed", "")}

    assert admin.files() == []
    places = {
        f".claimed/{1:012}-1-{'a' * 32}/a.csv": "applying",
        "IN/b.csv": "waiting",
        "FAILED/c.csv": "failed",
        "FAILED/c.1.report.csv": "report",
        "OUT/d.csv": "done",
    }
    for place in places:
        (path := idle.folder / "shared" / place).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("x")
    assert {f.name: f.state for f in admin.files()} == {
        p.split("/")[-1]: state for p, state in places.items()
    }

    idle.beacon.suppressions.add(new_phone())
    assert [(each.channel, each.cause) for each in admin.suppressions()] == [("sms", "manual")]

    idle.template("otp.fr", {"email": {"subject": "Le ${text}", "html": "<p>${text}</p>"}})
    content = admin.preview("otp", "email", "fr-CA", {"text": "a\n<b>"})
    assert (content.subject, content.html) == ("Le a <b>", "<p>a\n&lt;b&gt;</p>")
    with pytest.raises(TemplateError, match="no inbox template for OTP"):
        admin.preview("otp", "inbox")


@pytest.mark.parametrize(
    ("channel", "address", "shown"),
    [
        (Channel.EMAIL, "ada@lovelace.example.org", "a•••@l•••.org"),
        (Channel.PUSH, "short", "•••"),
        (Channel.PUSH, "0123456789abcdef", "•••cdef"),
        (Channel.CHAT, "slack://secret/token", "slack://•••"),
    ],
)
def test_a_masked_address_is_too_little_to_reach_anyone(channel, address, shown):
    assert mask(channel, address) == shown
