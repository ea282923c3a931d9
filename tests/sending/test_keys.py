"""One key, one notification."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from psycopg import IsolationLevel

from beacon import Recipient, Status
from tests.system import new_phone

LEVELS = [IsolationLevel.READ_COMMITTED, IsolationLevel.REPEATABLE_READ, IsolationLevel.SERIALIZABLE]


@pytest.mark.parametrize("level", LEVELS, ids=lambda level: level.name)
def test_twenty_threads_with_the_same_keys_in_opposite_orders_never_wait_and_send_each_once(system, level):
    phone = new_phone()
    requests = [system.request(to=Recipient(phone=phone)) for _ in range(10)]
    keys = [request.idempotency_key for request in requests]
    all_written = Barrier(20, timeout=30)  # a thread that waited for another's commit would break it

    def host(number):
        with system.connect() as connection:
            connection.isolation_level = level
            ordered = requests[:: 1 if number % 2 else -1]
            duplicates = {system.beacon.send(connection, request).duplicate for request in ordered}
            all_written.wait()
        return duplicates

    with ThreadPoolExecutor(20) as pool:
        duplicates = set().union(*pool.map(host, range(20)))

    assert duplicates == {None if level is IsolationLevel.SERIALIZABLE else False}
    system.wait_for_outbox()
    assert {system.wait_for(key).status for key in keys} == {Status.SENT}
    assert sorted(system.texts(phone)) == sorted(keys)
    assert not system.dead_letters(*keys)


def test_a_key_that_was_already_sent_is_a_duplicate_whatever_its_context(system):
    phone = new_phone()
    key = system.send(to=Recipient(phone=phone))
    first = system.wait_for(key)
    with system.connect() as connection:
        again = system.beacon.send(connection, system.request(key, to=Recipient(phone=phone), context={}))
    system.wait_for_outbox()

    assert (again.id, again.duplicate) == (first.id, True)
    assert system.beacon.status(key) == first
    assert system.texts(phone) == [key]
    assert not system.dead_letters(key)


def test_the_first_of_two_twins_wins_even_if_the_second_is_more_urgent(system):
    to = Recipient(phone=new_phone())
    first = system.request(to=to, priority="low")
    second = system.request(first.idempotency_key, to=to, context={"text": "second"})
    with system.connect() as connection:
        system.beacon.send_many(connection, [first, second])
    system.wait_for(first.idempotency_key)
    assert system.texts(to.phone) == [first.idempotency_key]


@pytest.mark.parametrize("other", ["user", "address", "type"])
def test_a_key_reused_for_something_else_is_one_dead_letter_that_can_be_replayed(system, other):
    phone, other_phone = new_phone(), new_phone()
    first = {"to": Recipient(phone=phone)} if other == "address" else {"user_id": system.user(phone=phone)}
    second = {
        "user": {"user_id": system.user(phone=other_phone)},
        "address": {"to": Recipient(phone=other_phone)},
        "type": first | {"type": "SYSTEM_ALERT"},
    }[other]
    key = system.send(**first)
    for _ in range(2):
        system.send(key, **second)
    system.wait_for_outbox()

    assert system.wait_for(key).status is Status.SENT
    [letter] = system.dead_letters(key)
    assert "already used" in letter.reason
    assert [message.to for message in system.sandbox.find(containing=key)] == [phone]
    assert system.beacon.replay([letter.id]) == 1
    assert system.sandbox.wait_for(2, containing=key)[1].to == (phone if other == "type" else other_phone)
