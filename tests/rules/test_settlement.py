import pytest
from hypothesis import given
from hypothesis import strategies as st

from beacon import Outcome, Status, Verdict
from beacon.settings import Retry
from beacon.settlement import MAX_DOUBTS, Delivery, Judge, Receipts, backoff
from tests.rules import seeded

RETRY = Retry()
OPEN_VERDICTS = [Verdict.TRANSIENT, Verdict.THROTTLED, Verdict.UNKNOWN, Verdict.ACCOUNT]


def fresh():
    counts = {"attempts": 0, "doubts": 0, "crashes": 0}
    return Delivery(1, "key", "user", "OTP", 0, waited=False, since=0, address=b"", context=b"", **counts)


def history(outcomes, retry=RETRY):
    """Each settlement of one delivery that meets these outcomes, each when it falls due."""
    delivery, now, settlements = fresh(), 0, []
    for outcome in outcomes:
        settled = Judge(retry, now, Receipts()).attempted(delivery, "twilio", outcome)
        settlements.append(settled)
        if settled.status:
            break
        assert now < settled.due_at <= retry.give_up_after
        delivery.attempts += settled.attempts
        delivery.doubts += settled.doubts
        now = settled.due_at
    return settlements


@seeded
@given(st.integers(1, 20) | st.integers(1, 10**6), st.floats(0, 1))
def test_backoff_doubles_up_to_its_cap_and_jitter_takes_off_at_most_half(attempt, jitter):
    longest = backoff(attempt, RETRY, 0)
    assert backoff(1, RETRY, 0) == RETRY.first_delay
    assert backoff(attempt + 1, RETRY, 0) == min(2 * longest, RETRY.max_delay)
    assert longest / 2 == backoff(attempt, RETRY, 1) <= backoff(attempt, RETRY, jitter) <= longest


@seeded
@given(st.lists(st.sampled_from(OPEN_VERDICTS), min_size=1, max_size=5))
def test_a_delivery_that_is_never_taken_ends_as_failed_within_every_limit(verdicts):
    retry = Retry.read({"attempts": 8, "give-up-after": "2m"})
    settlements = history(map(Outcome, verdicts * 200), retry)
    assert settlements[-1].status is Status.FAILED
    assert "gave up" in settlements[-1].reason
    assert sum(each.attempts for each in settlements) <= 8
    assert sum(each.doubts for each in settlements) <= MAX_DOUBTS


def test_throttling_uses_no_attempt_and_waits_as_long_as_the_provider_asks():
    settlements = history([Outcome(Verdict.THROTTLED, retry_after=7)] * 100)
    assert [(each.attempts, each.due_at) for each in settlements] == [(0, 7 * n) for n in range(1, 101)]


@pytest.mark.parametrize(
    ("verdict", "status"),
    [
        (Verdict.SENT, Status.SENT),
        (Verdict.OPTED_OUT, Status.SUPPRESSED),
        (Verdict.BAD_ADDRESS, Status.BOUNCED),
        (Verdict.REJECTED, Status.FAILED),
    ],
)
def test_a_final_answer_is_not_retried(verdict, status):
    assert [each.status for each in history([Outcome(verdict)] * 2)] == [status]
