"""A provider's circuit breaker and rate limit: how many calls may begin now."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from beacon.message import Outcome, Verdict
from beacon.settings import Breaker

_FAILURES = frozenset({Verdict.TRANSIENT, Verdict.UNKNOWN, Verdict.ACCOUNT})
_BURST = 0.05
"""The share of a second's calls that may begin at once."""
_DEFAULT_THROTTLE = 1.0


class State(Struct, omit_defaults=True):
    """Shared by all workers."""

    failures: int = 0
    open_until: float = 0
    """Zero while the breaker is closed. Once it has passed, one call may probe."""
    reason: str = ""
    throttled_until: float = 0
    spent_until: float = 0
    """When the rate limit will have made up for the calls so far."""
    high_until: float = 0
    """HIGH is waiting for the rate limit, so the others get nothing until then."""


class Grant(NamedTuple):
    calls: int
    wait: float = 0
    """How long to wait before asking for the rest."""
    refusal: str = ""
    """Why the rest should not wait here; empty when it is only the rate limit."""


BREAKER_OPEN = "breaker open"
THROTTLED = "asked us to slow down"


class Gate:
    """Its methods change `state` in place; the caller stores it."""

    def __init__(self, breaker: Breaker, rate: float | None, *, throttles_by_address: bool = False) -> None:
        self._breaker = breaker
        self._rate = rate
        self._throttled_from = breaker.failures if throttles_by_address else 1

    def admit(self, state: State, wanted: int, now: float, *, high: bool) -> Grant:
        if state.open_until > now:
            return Grant(0, state.open_until - now, BREAKER_OPEN)
        if state.throttled_until > now:
            return Grant(0, state.throttled_until - now, THROTTLED)
        if not state.open_until:
            return self._within_rate(state, wanted, now, high)
        probe = self._within_rate(state, 1, now, high)
        if not probe.calls:
            return probe
        state.open_until = now + self._breaker.cool_down
        return Grant(1, min(self._breaker.cool_down, 1.0), BREAKER_OPEN)

    def learn(self, state: State, answers: Sequence[tuple[Outcome, bool]], now: float) -> None:
        """`answers` pairs each outcome with whether it was its delivery's first attempt."""
        throttled = [outcome for outcome, _ in answers if outcome.verdict is Verdict.THROTTLED]
        failed = [(outcome, first) for outcome, first in answers if outcome.verdict in _FAILURES]
        if len(throttled) >= self._throttled_from:
            wait = max(outcome.retry_after or _DEFAULT_THROTTLE for outcome in throttled)
            state.throttled_until = max(state.throttled_until, now + wait)
        if len(answers) > len(throttled) + len(failed):  # it is answering, if only to refuse a bad number
            state.failures, state.open_until, state.reason = 0, 0, ""
        elif failed:
            # One delivery that fails over and over says little about its provider.
            many = len(failed) >= self._breaker.failures
            state.failures += len(failed) if many else sum(first for _, first in failed)
            if state.failures >= self._breaker.failures:
                asked = max(outcome.retry_after or 0 for outcome, _ in failed)
                state.open_until = now + max(self._breaker.cool_down, asked)
                state.reason = failed[-1][0].reason

    def _within_rate(self, state: State, wanted: int, now: float, high: bool) -> Grant:
        if self._rate is None:
            return Grant(wanted)
        burst = max(1, int(self._rate * _BURST))
        gap = 1 / (self._rate - burst + 1)  # so that a burst and the second after it stay within the limit
        if not high and state.high_until > now:
            return Grant(0, state.high_until - now)
        spent = max(state.spent_until, now)
        calls = max(0, min(wanted, int(burst - (spent - now) / gap + 1e-6)))
        state.spent_until = spent + calls * gap
        if calls == wanted:
            return Grant(calls)
        soon = min(wanted - calls, (burst + 1) // 2)
        wait = max(state.spent_until - now - (burst - soon) * gap, 0.001)
        if high:
            state.high_until = now + wait + _BURST
        return Grant(calls, wait)
