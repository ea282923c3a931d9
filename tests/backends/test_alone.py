"""Several `beacon worker`s on PostgreSQL alone."""

from signal import SIGKILL

import psutil
import pytest

from beacon import Recipient, Status
from beacon.admin.check import check
from tests.system import new_email, new_phone

RATE = 100


@pytest.fixture(scope="module")
def alone(make_system):
    watch = {"folder": "items", "notify-output-file": "matches.log", "settle": "100ms"}
    with make_system(backend="postgresql", watch=watch, breaker={"cool-down": "1h"}) as system:
        assert [each.fix for each in check(system.config) if each.check == "workers"] == [
            "run `beacon worker` with this config"
        ]
        system.settings["providers"]["sms"]["primary"]["rate-limit"] = f"{RATE}/s"
        system.configure()
        system.start_workers("--concurrency", "6", count=2)
        system.wait(lambda: len(system.sql("SELECT FROM beacon.worker")) == 2, "both workers")
        yield system


def test_a_rate_limit_holds_for_all_workers_together(alone):
    keys = alone.send_all(alone.request(to=Recipient(phone=new_phone())) for _ in range(4 * RATE))
    assert {alone.wait_for(key).status for key in keys} == {Status.SENT}
    times = [message.at for message in alone.sandbox.received if message.text in set(keys)]
    assert len(times) == len(keys)
    assert max(times) - min(times) > 2.5  # a worker each at the full rate would need under 2 s


def test_a_file_in_the_watched_folder_is_applied_once(alone):
    filters = [{"name": "price", "type": "int", "operator": "lt", "value": "10"}]
    with alone.connect() as connection:
        alone.beacon.subscriptions.add(connection, notifier="buyers", filters=filters)
    (alone.folder / "items/IN/prices.csv").write_text("1,price,5\n2,price,50\n")
    log = alone.folder / "matches.log"
    alone.wait(lambda: log.exists() and log.read_text() and list(alone.folder.glob("items/OUT/*")), "a match")
    alone.wait_until_idle()
    assert len(log.read_text().splitlines()) == 1


def test_a_code_passes_a_channel_that_hangs(alone):
    alone.sandbox.hang("sendgrid", times=None)
    try:
        for _ in range(12):
            before = alone.sandbox.requests("sendgrid")
            alone.send(type="PROMO", to=Recipient(email=new_email()))
            alone.wait_for_outbox()
        assert alone.sandbox.requests("sendgrid") >= before > 0
        key = alone.send(to=Recipient(phone=new_phone()))
        assert alone.wait_for(key).status is Status.SENT
        assert alone.sql("SELECT FROM beacon.batch WHERE leased AND stage = 'email'")
    finally:
        alone.sandbox.recover()
    alone.wait_until_idle()


def test_a_breaker_that_one_worker_opened_stops_the_other(alone):
    first, second = alone.workers
    second.stop()
    alone.sandbox.fail("firebase", status=503, times=None)
    alone.send_all(alone.request(to=Recipient(push_tokens=[f"token-{n}"])) for n in range(10))
    alone.wait(lambda: "its breaker is open" in first.output, "the breaker")
    first.stop()
    asked = alone.sandbox.requests("firebase")
    second.start()
    alone.wait_for_reason(alone.send(to=Recipient(push_tokens=["late"])), "breaker")
    assert alone.sandbox.requests("firebase") == asked


def test_the_pool_ends_with_its_parent(alone):
    alone.start_workers("--concurrency", "3")
    alone.worker.wait_for_log("working on PostgreSQL alone")
    children = [psutil.Process(pid) for pid in alone.worker.children()]
    assert len(children) == 3
    alone.worker.signal(SIGKILL)

    def ended(child):
        return not child.is_running() or child.status() == psutil.STATUS_ZOMBIE

    alone.wait(lambda: all(map(ended, children)), "the pool to end")
