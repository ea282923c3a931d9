import pytest

from beacon import Outcome, Status, Verdict
from beacon.settings import Retry
from beacon.settlement import Delivery, Judge, Receipts

NOW = 1000.0
JUDGE = Judge(Retry(), NOW, Receipts(60, expected_from=frozenset({"twilio"})))


def in_doubt(provider, rank=1, doubts=0):
    delivery = Delivery(1, "key", "user", "OTP", rank, False, 0, doubts, 0, NOW, b"", b"")
    return JUDGE.attempted(delivery, provider, Outcome(Verdict.UNKNOWN, "timed out"))


@pytest.mark.parametrize(("provider", "rank", "wait"), [("twilio", 1, 60), ("twilio", 0, 5), (None, 2, 60)])
def test_a_doubt_waits_for_a_receipt_but_only_briefly_for_high(provider, rank, wait):
    assert in_doubt(provider, rank).due_at == NOW + wait


def test_a_doubt_waits_only_its_backoff_where_no_receipt_can_come():
    assert NOW < in_doubt("termii").due_at <= NOW + 1


def test_the_third_doubt_is_a_dead_letter():
    assert [in_doubt("twilio", doubts=n).status for n in range(3)] == [None, None, Status.FAILED]
