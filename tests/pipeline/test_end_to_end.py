from sqlalchemy.orm import Session

from beacon import Recipient, Status
from tests.system import new_email, new_phone, unique


def test_a_committed_notification_is_sent_and_a_rolled_back_one_is_not(system):
    phone = new_phone()
    kept, dropped = (system.request(to=Recipient(phone=phone)) for _ in range(2))
    with Session(system.engine) as session:
        system.beacon.send(session, dropped)
        session.rollback()
        system.beacon.send(session, kept)
        session.commit()

    assert system.wait_for(kept.idempotency_key).status is Status.SENT
    assert [message.text for message in system.sandbox.find(to=phone)] == [kept.idempotency_key]
    assert system.beacon.status(dropped.idempotency_key) is None


def test_a_user_is_reached_on_each_channel_and_device(system):
    user = system.user(phone=new_phone(), email=new_email(), push_tokens=[unique("token"), unique("token")])
    key = system.send(type="SECURITY_ALERT", user_id=user)

    deliveries = system.wait_for(key).deliveries
    assert [(each.provider, each.status, each.attempts) for each in deliveries] == [
        (provider, Status.SENT, 1) for provider in ("firebase", "firebase", "sendgrid", "twilio")
    ]
    assert len({message.to for message in system.sandbox.find(containing=key)}) == 4


def test_a_passing_fault_is_retried_and_a_lasting_one_is_a_dead_letter_until_replayed(system):
    passing, lasting = new_phone(), new_phone()
    system.sandbox.fail("twilio", status=503, times=2, to=passing)
    system.sandbox.fail("twilio", status=503, times=None, to=lasting)
    first, second = (system.send(to=Recipient(phone=phone)) for phone in (passing, lasting))

    assert [(each.status, each.attempts) for each in system.wait_for(first).deliveries] == [(Status.SENT, 3)]
    assert system.wait_for(second).status is Status.FAILED
    assert system.sandbox.requests(to=lasting) == 5
    hooked = system.folder / "dead-letters.jsonl"
    system.wait(lambda: hooked.exists() and second in hooked.read_text(), "the dead-letter hook")

    system.sandbox.recover()
    assert system.beacon.replay(key=second) == 1
    assert system.wait_for(second).status is Status.SENT
    assert len(system.sandbox.find(to=lasting)) == 1
