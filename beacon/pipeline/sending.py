"""Provider calls, each guarded by a mark that outlives the worker."""

import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from queue import Empty, SimpleQueue

from msgspec import json

from beacon.enums import Channel
from beacon.message import Message, Outcome, Verdict
from beacon.pipeline.turn import Turn
from beacon.providers import Provider
from beacon.settlement import Attempt, Delivery, decisive

_RECORD_EVERY = 0.01
_TRY_NEXT_PROVIDER = frozenset({Verdict.TRANSIENT, Verdict.ACCOUNT, Verdict.NO_ROUTE})
_NO_ANSWER = Outcome(Verdict.UNKNOWN, "its worker stopped before the provider answered")
_encode = json.Encoder().encode


def send(turn: Turn, channel: Channel, messages: list[tuple[Delivery, Message]]) -> None:
    """Offer each message to the channel's providers in order, and settle it by their outcomes."""
    attempts: dict[int, list[Attempt]] = defaultdict(list)
    waiting = messages
    if waiting and _open_marks(turn):
        for provider in turn.runtime.providers[channel]:
            outcomes = _Calls(turn, provider).make(waiting)
            for id, outcome in outcomes.items():
                attempts[id].append((provider.name, outcome))
                if outcome.verdict is Verdict.ACCOUNT:
                    turn.report(f"{provider.name} refuses our account: {outcome.reason}")
            waiting = [
                each
                for each in waiting
                if each[0].id in outcomes and outcomes[each[0].id].verdict in _TRY_NEXT_PROVIDER
            ]
    judge = turn.judge()
    for delivery, _ in messages:
        tried = attempts.get(delivery.id)
        turn.settlements.append(
            judge.attempted(delivery, *decisive(tried)) if tried else judge.put_back(delivery)
        )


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


class _Calls:
    """One batch's calls to one provider, at most `max-in-flight` at a time."""

    def __init__(self, turn: Turn, provider: Provider) -> None:
        self._marks = turn.runtime.marks
        self._lease = turn.batch.id
        self._provider = provider
        self._last_start = turn.deadline(0.9) - provider.options.timeout
        self._answers: SimpleQueue[tuple[Message, Outcome]] = SimpleQueue()
        self._in_flight: dict[str, int] = {}

    def make(self, messages: list[tuple[Delivery, Message]]) -> dict[int, Outcome]:
        """The outcomes by delivery id. A message whose call could not begin has none."""
        outcomes: dict[int, Outcome] = {}
        while messages or self._in_flight:
            room = self._provider.options.max_in_flight - len(self._in_flight)
            if messages and room:
                messages = messages[room:] if self._start(messages[:room]) else []
            if self._in_flight:
                outcomes |= self._collect()
        return outcomes

    def _start(self, messages: list[tuple[Delivery, Message]]) -> bool:
        try:
            claimed = time.monotonic() < self._last_start and self._marks.claim(
                self._lease, [self._key(delivery.id) for delivery, _ in messages]
            )
        except ConnectionError:
            return False
        if claimed:
            self._in_flight |= {message.id: delivery.id for delivery, message in messages}
            self._provider.transport.start(
                [message for _, message in messages],
                self._last_start,
                lambda *answer: self._answers.put(answer),
            )
        return claimed

    def _collect(self) -> dict[int, Outcome]:
        """Wait for an answer, let others gather for a moment, and write them all to their marks."""
        answers = [self._answers.get()]
        if len(self._in_flight) > 1 + self._answers.qsize():
            time.sleep(_RECORD_EVERY if len(self._in_flight) > 20 else 0.001)
        with suppress(Empty):
            while True:
                answers.append(self._answers.get_nowait())
        outcomes = {self._in_flight.pop(message.id): outcome for message, outcome in answers}
        with suppress(ConnectionError):  # the settlement records them anyway
            self._marks.record(
                self._lease, {self._key(id): _encode(outcome).decode() for id, outcome in outcomes.items()}
            )
        return outcomes

    def _key(self, delivery_id: int) -> str:
        return f"{delivery_id}:{self._provider.name}"
