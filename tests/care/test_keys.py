from contextlib import closing

import pytest

from beacon import Beacon, Status
from beacon.care import rotation
from beacon.encryption import generate_key
from beacon.errors import MissingKey
from beacon.pipeline.runtime import Runtime
from tests.care.steps import command, count, work


def with_keys(system, *keys):
    return closing(Beacon(system.settings | {"encryption-keys": list(keys)}, folder=system.folder))


def test_after_a_rotation_everything_works_without_the_old_key(quiet, monkeypatch):
    monkeypatch.setattr(rotation, "PAGE", 2)
    [old], new = quiet.settings["encryption-keys"], command(quiet, "keys", "generate").output.strip()
    quiet.beacon.suppressions.add("+14155550199")
    keys = [quiet.send(type="NOTE", user_id="ada") for _ in range(3)]
    work(quiet.beacon)
    quiet.sql("INSERT INTO beacon.pause VALUES ('inbox', 0, 'infinity')")
    keys.append(quiet.send(type="NOTE", user_id="ada"))
    work(quiet.beacon)
    keys += [quiet.send(type="NOTE", user_id="ada") for _ in range(3)]
    events = count(quiet, "delivery_event")

    quiet.configure(encryption_keys=[new, old])
    with quiet.connect() as busy:
        busy.execute("SELECT FROM beacon.notification_status ORDER BY id DESC LIMIT 1 FOR UPDATE")
        stopped = command(quiet, "keys", "rotate")
    assert (stopped.exit_code, "keep the old keys" in stopped.output) == (1, True)
    resumed = command(quiet, "keys", "rotate")
    assert resumed.exit_code == 0
    assert resumed.output.startswith("Re-encrypted 1 in notification_status\nEverything is under")
    assert count(quiet, "delivery_event") == events

    quiet.configure(encryption_keys=[new])
    quiet.sql("DELETE FROM beacon.pause")
    work(quiet.beacon)
    assert sorted(entry.text for entry in quiet.beacon.inbox.list("ada").entries) == sorted(keys)
    assert quiet.beacon.suppressions.lookup("+14155550199")


def test_a_rotation_leaves_alone_what_it_cannot_read_or_what_changes_under_it(quiet, monkeypatch):
    [old], resealed = quiet.settings["encryption-keys"], rotation._resealed
    erased = quiet.send(type="NOTE", user_id="ada")
    work(quiet.beacon)
    with with_keys(quiet, generate_key()) as stranger, quiet.connect() as connection:
        stranger.send(connection, quiet.request(type="NOTE", user_id="ada"))
    before = quiet.sql("SELECT envelope, context FROM beacon.outbox")

    def erase_meanwhile(keyring, table, *rest):
        if table.name == "notification":
            quiet.sql("UPDATE beacon.notification SET context = ''")
        return resealed(keyring, table, *rest)

    monkeypatch.setattr(rotation, "_resealed", erase_meanwhile)
    quiet.configure(encryption_keys=[generate_key(), old])
    result = command(quiet, "keys", "rotate")
    assert (result.exit_code, "Could not read 2 in outbox: encryption key" in result.output) == (1, True)
    assert quiet.sql("SELECT envelope, context FROM beacon.outbox") == before
    assert quiet.sql("SELECT key, context FROM beacon.notification") == [(erased, b"")]


def test_a_first_worker_with_the_wrong_key_holds_work_and_does_not_lock_the_right_one_out(quiet, caplog):
    with with_keys(quiet, generate_key()) as wrong:
        Runtime(wrong).check_in("first", 1)
        key = quiet.send(type="NOTE", user_id="ada")
        work(wrong)
        with pytest.raises(MissingKey, match="encryption-keys"):
            wrong.suppressions.add("+14155550199")
    [held] = quiet.beacon.status(key).deliveries
    assert (held.status, held.attempts) == (Status.CREATED, 0)
    assert "missing from encryption-keys" in held.reason
    assert held.reason in caplog.text

    quiet.sql("UPDATE beacon.notification_queue SET due_at = now()")
    work(quiet.beacon)
    assert [entry.text for entry in quiet.beacon.inbox.list("ada").entries] == [key]
