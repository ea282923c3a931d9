import pytest

from beacon import Beacon, Recipient, Status
from beacon.encryption import generate_key
from tests.system import new_phone


@pytest.mark.parametrize("backend", ["redis", "postgresql"])
def test_users_whose_resolver_hangs_or_dies_become_dead_letters_and_their_neighbours_are_sent(
    make_system, backend
):
    with make_system(backend=backend, lease="1500ms") as system:
        batches = {
            trouble: system.send_all(
                system.request(user_id=system.user(phone=new_phone(), trouble=each), priority=priority)
                for each in (trouble, None, None)
            )
            for trouble, priority in (("hang", "high"), ("die", "low"))
        }
        system.start_workers()
        for troubled, *neighbours in batches.values():
            assert [system.wait_for(key, timeout=40).status for key in neighbours] == [Status.SENT] * 2
            [delivery] = system.wait_for(troubled, timeout=60).deliveries
            assert delivery.status is Status.FAILED
            assert "gave up" in delivery.reason


def test_work_waits_for_a_missing_key_and_the_old_key_can_go_after_a_rotation(idle):
    [old], new = idle.settings["encryption-keys"], generate_key()
    phone = new_phone()

    def restart_with(*keys):
        idle.worker.kill()
        idle.configure(encryption_keys=list(keys))
        idle.worker.start()

    idle.start_workers("-c", "4")
    early = idle.request(to=Recipient(phone=phone))
    with idle.connect() as connection:
        Beacon(idle.settings | {"encryption-keys": [new]}).send(connection, early)
    assert idle.wait_for(idle.send(to=Recipient(phone=new_phone()))).status is Status.SENT
    held = idle.wait_for_reason(early.idempotency_key, "missing from encryption-keys")
    assert (held.status, held.attempts) == (Status.CREATED, 0)

    restart_with(new, old)
    idle.sql("UPDATE beacon.notification_queue SET due_at = now()")
    assert idle.wait_for(early.idempotency_key).status is Status.SENT

    restart_with(new)
    assert idle.wait_for(idle.send(to=Recipient(phone=phone)), timeout=12).status is Status.SENT
