"""The broker may repeat or lose anything. One worker with one slot does all the work here."""

from datetime import UTC, datetime, timedelta

import pytest
from redis import Redis

from beacon import Recipient, Status
from beacon.lanes import Batch, Lane
from beacon.tasks import Tasks
from tests.system import new_email, new_phone, unique


@pytest.fixture(scope="module")
def small(make_system):
    with make_system() as system:
        system.start_workers("-c", "1")
        yield system


def test_one_slot_is_enough_for_every_channel_and_a_retry(small):
    phone = new_phone()
    small.sandbox.fail("twilio", status=503, to=phone)
    user = small.user(phone=phone, email=new_email(), push_tokens=[unique()])
    key = small.send(type="SYSTEM_ALERT", user_id=user)
    assert [each.status for each in small.wait_for(key).deliveries] == [Status.SENT] * 3


def test_emptying_redis_loses_neither_published_tasks_nor_retries_nor_schedules(small):
    busy, retried, published, scheduled = phones = [new_phone() for _ in range(4)]
    small.sandbox.fail("twilio", status=503, retry_after=3, to=retried)
    small.sandbox.hang("twilio", to=busy)
    keys = small.send_all(
        [
            small.request(to=Recipient(phone=retried)),
            small.request(
                to=Recipient(phone=scheduled), scheduled_at=datetime.now(UTC) + timedelta(seconds=4)
            ),
        ]
    )
    small.wait(lambda: small.sandbox.requests(to=retried), "the first attempt")
    # The one slot is held by the HIGH batch, so the LOW one stays in Redis.
    keys += small.send_all(
        [
            small.request(to=Recipient(phone=busy)),
            small.request(to=Recipient(phone=published), priority="low"),
        ]
    )
    small.wait(lambda: small.sandbox.requests(to=busy), "the slot to be held")
    with Redis.from_url(small.broker.url) as redis:
        redis.flushall()
    small.sandbox.recover()

    assert {small.wait_for(key).status for key in keys} == {Status.SENT}
    assert [len(small.texts(phone)) for phone in phones] == [1] * 4


def test_a_task_that_arrives_again_during_and_after_its_run_sends_nothing(system):
    phone = new_phone()
    system.sandbox.hang("twilio", to=phone)
    key = system.send(to=Recipient(phone=phone))
    system.wait(lambda: system.sandbox.requests(to=phone), "the request")
    [(id,)] = system.sql("SELECT id::text FROM beacon.batch WHERE leased AND stage = 'sms'")
    tasks = Tasks(system.beacon)

    def repeat():
        tasks.publish(Batch(id, Lane("sms", 0)))
        system.wait_for(system.send(to=Recipient(phone=new_phone())))  # it queues behind the repeat

    with tasks.app:
        repeat()
        system.sandbox.recover()
        assert system.wait_for(key).status is Status.SENT
        repeat()
    assert system.sandbox.requests(to=phone) == 1
