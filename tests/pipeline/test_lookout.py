"""A row is found however long its transaction took, by a relay that knows its place or has been told it."""

import pytest

from beacon import Recipient
from beacon.lanes import Lane
from beacon.pipeline import lookout
from beacon.pipeline.lookout import Lookout
from beacon.store import cluster
from beacon.store.queue import OUTBOX
from tests.system import new_phone

HIGH = Lane(OUTBOX, 0)


@pytest.fixture(scope="module")
def still(make_system):
    with make_system(backend="postgresql") as system:
        yield system


def commit_one_written_ago(system, seconds):
    system.sql("DELETE FROM beacon.outbox")
    system.send(to=Recipient(phone=new_phone()))
    system.sql("UPDATE beacon.outbox SET created_at = now() - make_interval(secs => %s)", seconds)


def new_relay(system):
    watcher = Lookout(system.beacon.database)
    with system.beacon.database.transaction() as transaction:
        watcher.take_over(*cluster.relay_ran(transaction, status_hook=False))
    return watcher


@pytest.mark.parametrize("age", [0, 5, 50, 86400])
def test_a_row_that_commits_behind_the_relays_place_is_found(still, age):
    still.sql("DELETE FROM beacon.outbox")
    watcher = new_relay(still)
    assert not watcher.look().heads
    commit_one_written_ago(still, age)
    still.wait(lambda: HIGH in watcher.look().heads, "the row")


def test_a_costly_sweep_is_not_repeated_by_the_next_relay_until_it_is_due(still, monkeypatch):
    monkeypatch.setattr(lookout, "_SWEEP_SHARE", 1e-9)
    monkeypatch.setattr(lookout, "_LONGEST_REST", 3)
    still.sql("DELETE FROM beacon.outbox; DELETE FROM beacon.relay_seen")
    new_relay(still).look()
    commit_one_written_ago(still, 86400)
    assert not new_relay(still).look().heads
    still.wait(lambda: HIGH in new_relay(still).look().heads, "the next sweep")
