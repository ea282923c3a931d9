"""Provider calls: each passes its provider's gate, and is guarded by a mark that outlives the worker."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue

from msgspec import Struct, json

from beacon import tracing
from beacon.enums import Channel, Priority
from beacon.errors import DatabaseUnavailable
from beacon.gate import BREAKER_OPEN, Gate, Grant, State
from beacon.message import Message, Outcome, Verdict
from beacon.pipeline.turn import Turn
from beacon.providers import Provider
from beacon.providers.batching import BatchProvider
from beacon.providers.transport import NOT_BEGUN
from beacon.settlement import Attempt, Delivery, decisive, falls_back, in_order
from beacon.store import gates, suppressions
from beacon.suppression import Cause

log = logging.getLogger("beacon")

_RECORD_EVERY = 0.01
_TRUST_OPEN_GATE = 0.25
"""How long a healthy provider without a rate limit is used before its shared state is read again."""
_PATIENCE = 3.0
"""How long a turn waits for a rate limit. What is left then goes back to the queue."""
_SUPPRESSING = {Verdict.BAD_ADDRESS: Cause.BOUNCE, Verdict.OPTED_OUT: Cause.OPT_OUT}
_NO_ANSWER = Outcome(Verdict.UNKNOWN, "its worker stopped before the provider answered")
_encode = json.Encoder().encode


class _Job(Struct):
    delivery: Delivery
    message: Message
    rest: "Sequence[_Line]"
    """The providers that it has yet to be offered to."""
    attempts: list[Attempt] = []
    called: bool = False
    mark: str = ""
    """The key of its latest call's mark."""
    probing: bool = False
    end_span: Callable[[Outcome], None] | None = None

    def offer_to_next(self) -> None:
        if self.rest:
            self.rest[0].waiting.append(self)
            self.rest = self.rest[1:]


def send(turn: Turn, channel: Channel, messages: list[tuple[Delivery, Message]]) -> None:
    """Offer each message to the channel's providers in order, and settle it by their outcomes."""
    if not messages:
        return
    answered: SimpleQueue[tuple[_Line, Message, Outcome]] = SimpleQueue()
    lines = tuple(_Line(turn, provider, answered) for provider in turn.runtime.providers[channel])
    if channel is Channel.NOTIFIER:  # each has its own destination, and the first takes the unnamed ones
        named = {line.provider.name: (line,) for line in lines}
        jobs = [_Job(each, message, named.get(message.to, lines[:1])) for each, message in messages]
    else:
        jobs = [_Job(each, message, in_order(lines, each)) for each, message in messages]
    for job in jobs if _open_marks(turn) else ():
        job.offer_to_next()
    while any(line.waiting or line.in_flight for line in lines):
        for line in lines:
            line.start_calls()
        for line, answers in _collect(answered, lines).items():
            line.finish_calls(answers)
    _settle(turn, jobs)


def attempts_from_marks(marks: Mapping[str, str]) -> dict[int, list[Attempt]]:
    attempts: dict[int, list[Attempt]] = defaultdict(list)
    for key, value in marks.items():
        id, _, provider = key.partition(":")
        attempts[int(id)].append((provider, json.decode(value, type=Outcome) if value else _NO_ANSWER))
    return attempts


def _open_marks(turn: Turn) -> bool:
    try:
        turn.runtime.marks.open(turn.batch.id)
    except ConnectionError as error:
        turn.report(f"can't mark deliveries, so they wait: {error}")
        time.sleep(0.5)
        return False
    return True


def _collect(
    answered: "SimpleQueue[tuple[_Line, Message, Outcome]]", lines: "tuple[_Line, ...]"
) -> "dict[_Line, list[tuple[Message, Outcome]]]":
    """Wait for an answer or for a rate limit's next calls, and let more answers gather for a moment."""
    ready = [line.not_before for line in lines if line.waiting and line.room]
    in_flight = sum(len(line.in_flight) for line in lines)
    answers = defaultdict(list)
    with suppress(Empty):
        timeout = max(min(ready) - time.monotonic(), 0) if ready else None if in_flight else 0
        line, message, outcome = answered.get(timeout=timeout)
        if in_flight > 1 + answered.qsize():
            time.sleep(_RECORD_EVERY if in_flight > 20 else 0.001)
        while True:
            answers[line].append((message, outcome))
            line, message, outcome = answered.get_nowait()
    return answers


def _settle(turn: Turn, jobs: list[_Job]) -> None:
    judge = turn.judge()
    for job in jobs:
        if attempts := job.attempts:
            provider, outcome = attempts[0] if len(attempts) == 1 else decisive(attempts)
            turn.settlements.append(judge.attempted(job.delivery, provider, outcome))
        else:
            turn.settlements.append(judge.put_back(job.delivery))
    waits = [outcome.retry_after or 0 for job in jobs if not job.called for _, outcome in job.attempts]
    if waits and turn.batch.lane.rank and turn.batch.lane.stage != Channel.NOTIFIER:
        with suppress(DatabaseUnavailable):
            gates.pause_bulk(turn.runtime.database, turn.batch.lane.stage, judge.now + min(waits))


class _Line:
    """One batch's calls to one provider."""

    def __init__(
        self, turn: Turn, provider: Provider, answered: "SimpleQueue[tuple[_Line, Message, Outcome]]"
    ) -> None:
        self.waiting: list[_Job] = []
        self.in_flight: dict[str, _Job] = {}
        self.not_before = 0.0
        self._turn = turn
        self.provider = provider
        self._answered = answered
        self._name = f"{provider.channel}:{provider.name}"
        self._gate = Gate(
            turn.runtime.settings.breaker,
            provider.options.rate_limit,
            throttles_by_address=getattr(provider.protocol, "throttles_by_address", False),
        )
        self._last_start = turn.deadline(0.9) - provider.options.timeout
        self._patience_ends = min(time.monotonic() + _PATIENCE, self._last_start)
        self._batches = isinstance(provider.protocol, BatchProvider)
        self._counted: dict[int, Outcome] = {}
        self._healthy = False
        self._trusted_until = 0.0

    @property
    def room(self) -> int:
        return self.provider.options.max_in_flight - len(self.in_flight)

    def start_calls(self) -> None:
        """Jobs that are dropped here, for want of time or of a mark, go back to the queue untried."""
        if not (self.waiting and self.room) or time.monotonic() < self.not_before:
            return
        now = self._turn.now  # what expired while it waited here is left for its next lease to end
        self.waiting = [job for job in self.waiting if (job.message.expires_at or math.inf) > now]
        if not self.waiting:
            return
        try:
            grant = self._ask_gate(min(self.room, len(self.waiting)))
            jobs, self.waiting = self.waiting[: grant.calls], self.waiting[grant.calls :]
            if jobs and not self._claim(jobs):
                self.waiting = []
                return
        except (ConnectionError, DatabaseUnavailable):
            self.waiting = []
            return
        for job in jobs:
            job.called, job.probing = True, grant.refusal == BREAKER_OPEN
            self.in_flight[job.message.id] = job
            if job.message.trace:
                job.end_span = tracing.begin_call(job.message, self.provider.name)
        if jobs:
            report = self._answered.put
            # Once joined, an email goes alone. One that was in doubt does, in case it was what spoiled its batch.
            messages = [
                job.message if self._batches and not job.delivery.doubts else job.message.joined()
                for job in jobs
            ]
            self.provider.transport.start(
                messages, self._last_start, lambda sent, outcome: report((self, sent, outcome))
            )
        self.not_before = time.monotonic() + grant.wait
        if grant.refusal or (grant.wait and self.not_before > self._patience_ends):
            self._turn_away(grant)

    def finish_calls(self, answers: list[tuple[Message, Outcome]]) -> None:
        done = [(self.in_flight.pop(message.id), outcome) for message, outcome in answers]
        with suppress(ConnectionError):  # the settlement records them anyway
            marks = {job.mark: _encode(outcome).decode() for job, outcome in done}
            self._turn.runtime.marks.record(self._turn.batch.id, marks)
        for job, outcome in done:
            if job.end_span:
                job.end_span(outcome)
        # A call that never began says nothing of the provider, and uses up no attempt.
        done = [(job, outcome) for job, outcome in done if not outcome.reason.endswith(NOT_BEGUN)]
        refused = []
        for job, outcome in done:
            if job.probing and outcome.verdict in (Verdict.TRANSIENT, Verdict.ACCOUNT):
                # The provider was known to be down, so this costs the delivery no attempt.
                wait = self._turn.runtime.settings.breaker.cool_down
                job.attempts.append(
                    (self.provider.name, Outcome(Verdict.THROTTLED, outcome.reason, None, wait))
                )
            else:
                job.attempts.append((self.provider.name, outcome))
            if outcome.verdict is not Verdict.SENT:
                refused.append((job, outcome))
                if outcome.verdict is Verdict.ACCOUNT:
                    self._turn.report(f"{self.provider.name} refuses our account: {outcome.reason}")
                if falls_back(outcome.verdict, job.message.priority):
                    job.offer_to_next()
        if refused or not self._healthy:
            with suppress(DatabaseUnavailable):
                self._suppress(refused)
                if time.monotonic() < self._turn.deadline(
                    1
                ):  # else we were frozen, and the time-outs are ours
                    self._tell_gate(done)

    def _ask_gate(self, wanted: int) -> Grant:
        if time.monotonic() < self._trusted_until:
            return Grant(wanted)
        high = _high(self.waiting[0])
        grant, state = gates.change(
            self._turn.runtime.database,
            self._name,
            lambda state, now: self._gate.admit(state, wanted, now, high=high),
        )
        self._healthy = not state.failures
        if self._healthy and not grant.refusal and self.provider.options.rate_limit is None:
            self._trusted_until = time.monotonic() + _TRUST_OPEN_GATE
        return grant

    def _tell_gate(self, done: list[tuple[_Job, Outcome]]) -> None:
        answers = self._evidence(done)

        def learn(state: State, now: float) -> bool:
            was_open = bool(state.open_until)
            self._gate.learn(state, answers, now)
            return was_open

        was_open, state = gates.change(self._turn.runtime.database, self._name, learn)
        self._healthy, self._trusted_until = not state.failures, 0.0
        if state.open_until and not was_open:
            log.error("%s keeps failing, so its breaker is open: %s", self.provider.name, state.reason)
        elif was_open and not state.open_until:
            log.warning("%s works again, so its breaker is closed", self.provider.name)

    def _evidence(self, done: list[tuple[_Job, Outcome]]) -> list[tuple[Outcome, bool]]:
        """Each outcome that counts for the breaker, and whether it is of a first attempt.

        The messages of one request share an outcome, and their first attempts count as one: a single lost
        request is no outage. If they fail again each counts, so the breaker opens before their attempts run out.
        """
        answers = []
        for job, outcome in done:
            first = not job.delivery.attempts
            if first and self._batches:
                if id(outcome) in self._counted:
                    continue
                self._counted[id(outcome)] = outcome  # held, so that its id isn't reused
            answers.append((outcome, first))
        return answers

    def _claim(self, jobs: list[_Job]) -> bool:
        name = self.provider.name
        for job in jobs:
            job.mark = f"{job.delivery.id}:{name}"
        in_time = time.monotonic() < self._last_start
        return in_time and self._turn.runtime.marks.claim(self._turn.batch.id, [job.mark for job in jobs])

    def _turn_away(self, grant: Grant) -> None:
        """No attempt is used up. Only a provider that is down is passed over, unless the job is HIGH."""
        reason = f"{self.provider.name}: {grant.refusal or 'over its rate-limit'}"
        refusal = (self.provider.name, Outcome(Verdict.THROTTLED, reason, retry_after=grant.wait))
        jobs, self.waiting = self.waiting, []
        for job in jobs:
            job.attempts.append(refusal)
            if grant.refusal == BREAKER_OPEN or _high(job):
                job.offer_to_next()

    def _suppress(self, refused: list[tuple[_Job, Outcome]]) -> None:
        runtime, channel = self._turn.runtime, self.provider.channel
        entries = [
            (runtime.beacon.signer.address_hash(channel, job.message.to), _SUPPRESSING[outcome.verdict])
            for job, outcome in refused
            if outcome.verdict in _SUPPRESSING
        ]
        if entries:
            with runtime.database.transaction() as transaction:
                suppressions.add(transaction, channel, entries)


def _high(job: _Job) -> bool:
    return job.message.priority is Priority.HIGH
