from hypothesis import given, settings
from hypothesis import strategies as st

from beacon import Outcome, Verdict
from beacon.gate import BREAKER_OPEN, Gate, State
from beacon.settings import Breaker

DOWN = Outcome(Verdict.TRANSIENT, "down")


@settings(derandomize=True, deadline=None)
@given(
    st.sampled_from([1, 7, 40, 100, 2500]),
    st.lists(st.tuples(st.floats(0, 0.2), st.integers(1, 600), st.booleans()), min_size=20, max_size=200),
)
def test_no_second_holds_more_calls_than_the_limit(rate, asks):
    gate, state, now, granted = Gate(Breaker(), rate), State(), 1000.0, []
    for pause, wanted, high in asks:
        now += pause
        granted.append((now, gate.admit(state, wanted, now, high=high).calls))
    assert any(calls for _, calls in granted)
    for start, _ in granted:
        assert sum(calls for at, calls in granted if start <= at < start + 0.999) <= rate


def test_a_caller_that_waits_as_told_gets_nearly_the_whole_limit():
    gate, state, now, calls = Gate(Breaker(), 100), State(), 1.8e9, 0
    while now < 1.8e9 + 10:
        grant = gate.admit(state, 500, now, high=False)
        calls, now = calls + grant.calls, now + grant.wait
    assert 950 <= calls <= 1000


def test_one_delivery_that_keeps_failing_leaves_the_breaker_closed():
    gate, state = Gate(Breaker(), None), State()
    for attempt in range(20):
        gate.learn(state, [(DOWN, attempt == 0)], 100)
    assert gate.admit(state, 10, 100, high=False).calls == 10


def test_an_open_breaker_lets_one_probe_through_for_each_cool_down():
    gate, state = Gate(Breaker(), None), State()
    gate.learn(state, [(DOWN, True)] * 5, 100)
    grants = [gate.admit(state, 10, now, high=True) for now in (101, 105, 106, 110)]
    assert [(grant.calls, grant.refusal) for grant in grants] == [(n, BREAKER_OPEN) for n in (0, 1, 0, 1)]
    gate.learn(state, [(Outcome(Verdict.SENT), False)], 111)
    assert gate.admit(state, 10, 111, high=False).calls == 10
