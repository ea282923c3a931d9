"""Known addresses and a known context go down every path, and must be readable nowhere."""

import subprocess
from base64 import b64encode, urlsafe_b64encode
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote_to_bytes
from urllib.request import urlopen

import pytest
import redis

from beacon import Recipient, Status
from beacon.tasks import Tasks
from tests.faults.stalls import repeating

# The fixed parts of the planted values. Each case puts its own number after them.
PHONE, MAILBOX, TOKEN, TEXT = "41586753", "plantedmailbox", "plantedpushtoken", "plantedcontext"
PLANTED = (PHONE, MAILBOX, TOKEN, TEXT)
CONTROL = "readablecontrol"


def spellings(secret):
    raw = secret.encode()
    yield from (raw, raw.hex().encode(), raw.hex().upper().encode())
    for encode in (b64encode, urlsafe_b64encode):
        for skip in range(3):  # it may begin anywhere in a group of three bytes
            yield encode(raw[skip:][: (len(raw) - skip) // 3 * 3])


def holds(haystack, secret):
    haystack = unquote_to_bytes(haystack)
    return any(spelling in haystack for spelling in spellings(secret))


@pytest.mark.parametrize("before", [b"", b"a", b"ab"])
@pytest.mark.parametrize(
    "encode",
    [bytes, b64encode, lambda raw: raw.hex().encode(), lambda raw: b"%" + raw.hex("%").encode()],
    ids=["plain", "base64", "hex", "percent"],
)
def test_the_search_sees_through_encodings(encode, before):
    assert holds(encode(before + f"+1{PHONE}01".encode()), PHONE)
    assert not holds(encode(before + b"+14155550123"), PHONE)


@contextmanager
def redis_commands(system):
    seen = []
    with (
        redis.Redis.from_url(system.broker.url, encoding_errors="replace") as client,
        client.monitor() as monitor,
        repeating(lambda: monitor.connection.can_read(0.1) and seen.append(monitor.next_command())),
    ):
        yield seen


@contextmanager
def celery_events(app):
    seen = []

    def listen():
        try:
            connection.drain_events(timeout=0.1)
        except TimeoutError:
            return

    with app.connection() as connection:
        receiver = app.events.Receiver(connection, handlers={"*": seen.append})
        with receiver.consumer_context(wakeup=False) as (connection, _, _), repeating(listen):
            yield seen


def contact(number):
    return {
        "phone": f"+1{PHONE}{number:02}",
        "email": f"{MAILBOX}{number}@example.com",
        "push_tokens": [f"{TOKEN}{number}"],
    }


def take_every_path(system):
    sandbox, expected = system.sandbox, {}

    def send(status, person, channel, type="PAYMENT_FAILED", **user):
        to = {"user_id": system.user(**person, **user)} if user else {"to": Recipient(**person)}
        key = system.send(type=type, channels=[channel], context={"text": TEXT}, **to)
        expected[key] = status
        return key

    def wait():
        for key, status in expected.items():
            system.wait_for(key, status, timeout=40)

    good, refused, bouncing, reset, blocked = map(contact, range(5))
    sandbox.fail("sendgrid", status=400, code=f"{refused['email']} can't have {TEXT}", to=refused["email"])
    sandbox.fail("twilio", code=21211, to=refused["phone"])
    sandbox.fail("firebase", status=503, to=refused["push_tokens"][0], times=None)
    sandbox.reset("sendgrid", accept=False, to=reset["email"])
    sandbox.report(bouncing["email"], "bounced")
    sandbox.report(bouncing["phone"], 21211)
    system.beacon.suppressions.add(blocked["email"])

    send(Status.DELIVERED, good, "sms")
    send(Status.DELIVERED, good, "email", type="PROMO", locale="en")
    send(Status.DELIVERED, good, "push")
    send(Status.FAILED, refused, "email")
    send(Status.BOUNCED, refused, "sms")
    send(Status.FAILED, refused, "push")  # by way of the careless fallback
    send(Status.BOUNCED, bouncing, "email")
    send(Status.BOUNCED, bouncing, "sms")
    send(Status.DELIVERED, reset, "email")
    send(Status.SUPPRESSED, blocked, "email")
    send(Status.FAILED, good, "sms", trouble="raise")
    send(Status.FAILED, {"email": f"{MAILBOX}@@example.com"}, "email", locale="en")
    dead = send(Status.FAILED, good, "email", type="SYSTEM_ALERT")
    wait()

    [promotion] = sandbox.find(to=good["email"])
    urlopen(promotion.headers["List-Unsubscribe"].strip("<>"), b"List-Unsubscribe=One-Click").close()
    sandbox.text_back(good["phone"], "STOP")
    system.wait(lambda: not sandbox.pending_receipts, "the receipts")
    send(Status.SUPPRESSED, good, "email", type="PROMO")
    send(Status.SUPPRESSED, good, "sms")
    assert system.beacon.replay(key=dead) == 1
    wait()


def test_no_address_or_context_is_readable_in_the_database_redis_events_or_logs(
    make_system, tmp_path, monkeypatch
):
    (tmp_path / "sitecustomize.py").write_text("import logging\nlogging.basicConfig(level='DEBUG')\n")
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{Path(__file__).parents[2]}")
    careless = "tests.faults.careless_host"
    settings = {
        "template_resolver": f"{careless}:Templates",
        "dead_letter_hook": f"{careless}:on_dead_letter",
        "retry": {"attempts": 2, "first-delay": "100ms", "max-delay": "1s"},
        "receipt_wait": "500ms",
        "breaker": {"failures": 100},
    }
    with make_system(receipts=True, fallbacks=True, **settings) as system:
        system.settings["providers"]["push"]["fallback"] = {"name": f"{careless}:Provider"}
        system.configure()
        (system.folder / "planted.txt").write_text(" ".join(PLANTED))
        app = Tasks(system.beacon).app
        with app, redis_commands(system) as commands, celery_events(app) as events:
            beat = system.celery("beat", "--loglevel", "DEBUG")
            worker = system.celery("worker", "--loglevel", "DEBUG", "--task-events", "--concurrency", "6")
            take_every_path(system)
            system.wait(lambda: "the dead-letter hook raised" in worker.output, "the hook")

            # The control goes where Beacon hides nothing: in a key, and in a task's argument.
            system.send(CONTROL, user_id="nobody")
            app.send_task("beacon.route", (CONTROL,), queue="beacon.relay")
            system.wait(lambda: CONTROL in repr(events) and CONTROL in worker.output, "the control")
            system.wait_for(CONTROL)

        dump = [system.postgres.program("pg_dump"), "--schema=beacon", system.database_url]
        places = {
            "database": subprocess.run(dump, capture_output=True, text=True, check=True).stdout,
            "redis": repr(commands),
            "events": repr(events),
            "logs": worker.output + beat.output + system.web.output,
            "sandbox": repr(system.sandbox.received),
        }
        assert "DEBUG" in worker.output and "DEBUG" in beat.output

    found = {
        place: {secret for secret in (*PLANTED, CONTROL) if holds(text, secret)}
        for place, text in places.items()
    }
    assert found == {**{place: {CONTROL} for place in places}, "sandbox": set(PLANTED)}
