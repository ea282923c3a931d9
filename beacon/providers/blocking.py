"""Runs a provider whose `send` blocks, on threads."""

import re
import threading
import time
from collections import deque
from collections.abc import Sequence

from beacon.message import Message, Outcome, Verdict
from beacon.per_process import PerProcess
from beacon.providers.base import NotificationProvider, ProviderOptions, Report
from beacon.providers.transport import raised, tell, too_late

# HTTP and mail libraries have errors of their own, which share no base class but do share words.
_NOT_CONNECTED = re.compile("ConnectTimeout|ConnectionTimeout|PoolTimeout")
_IN_DOUBT = re.compile(
    "Timeout|ConnectionReset|ConnectionAborted|BrokenPipe|Disconnected|EOFError|IncompleteRead"
    "|ProtocolError|ReadError|WriteError"
)

_Job = tuple[Message, float, Report]
"""A message, the deadline for beginning it, and where its outcome goes."""


def verdict_on(error: BaseException) -> Verdict:
    """UNKNOWN if the error, or one that it wraps, is a time-out or a broken connection."""
    seen = set()
    link: BaseException | None = error
    while link is not None and id(link) not in seen:
        seen.add(id(link))
        names = " ".join(kind.__name__ for kind in type(link).__mro__)
        if _NOT_CONNECTED.search(names):
            break
        if _IN_DOUBT.search(names):
            return Verdict.UNKNOWN
        link = link.__cause__ or link.__context__
    return Verdict.TRANSIENT


class BlockingTransport:
    """A `Transport` for a `NotificationProvider`. It starts no thread until the first message."""

    def __init__(self, provider: NotificationProvider, options: ProviderOptions) -> None:
        self._pool = PerProcess(lambda: _Pool(provider, options))

    def start(self, messages: Sequence[Message], deadline: float, report: Report) -> None:
        self._pool.get().take([(message, deadline, report) for message in messages])


class _Pool:
    """Daemon threads, because the standard executor waits for a stuck call when the process exits.

    A thread can't be stopped, so one that overruns is written off and replaced. While `max-in-flight` of
    them are stuck no call begins, which keeps their number under twice that.
    """

    def __init__(self, provider: NotificationProvider, options: ProviderOptions) -> None:
        self._provider = provider
        self._name = options.name
        self._timeout = options.timeout
        self._limit = options.max_in_flight
        self._changed = threading.Condition()
        self._waiting: deque[_Job] = deque()
        self._calls: dict[int, tuple[float, _Job]] = {}  # By thread, oldest first, with their time-outs.
        self._threads = 0  # Not counting the stuck.
        self._stuck = 0
        threading.Thread(target=self._watch, name=f"beacon-{self._name}-watch", daemon=True).start()

    def take(self, jobs: list[_Job]) -> None:
        with self._changed:
            self._waiting.extend(jobs)
            self._add_threads()
            self._changed.notify(len(jobs))

    def _add_threads(self) -> None:
        while self._threads < min(self._limit, len(self._calls) + len(self._waiting)):
            threading.Thread(target=self._work, name=f"beacon-{self._name}", daemon=True).start()
            self._threads += 1

    def _work(self) -> None:
        me = threading.get_ident()
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
                message, deadline, report = job = self._waiting.popleft()
                outcome = self._reason_not_to_begin(deadline)
                if outcome is None:
                    self._calls[me] = (time.monotonic() + self._timeout, job)
            if outcome is None:
                outcome = self._call(message)
                with self._changed:
                    if self._calls.pop(me, None) is None:
                        self._stuck -= 1
                        return
            tell(report, message, outcome)

    def _reason_not_to_begin(self, deadline: float) -> Outcome | None:
        if self._stuck >= self._limit:
            return Outcome(Verdict.TRANSIENT, f"{self._name}: too many earlier calls have not returned")
        return too_late(self._name) if time.monotonic() > deadline else None

    def _call(self, message: Message) -> Outcome:
        try:
            answer = self._provider.send(message)
        except BaseException as error:
            return raised(verdict_on(error), self._name, "send()", error)
        if isinstance(answer, Outcome):
            return answer
        if answer is None or isinstance(answer, str):
            return Outcome(Verdict.SENT, message_id=answer)
        return Outcome(Verdict.UNKNOWN, f"{self._name}: send() returned a {type(answer).__name__}")

    def _watch(self) -> None:
        while True:
            with self._changed:
                now = time.monotonic()
                overdue = [thread for thread, (limit, _) in self._calls.items() if limit <= now]
                jobs = [self._calls.pop(thread)[1] for thread in overdue]
                self._stuck += len(jobs)
                self._threads -= len(jobs)
                self._add_threads()
                wake = min((limit for limit, _ in self._calls.values()), default=now + self._timeout)
            for message, _, report in jobs:
                tell(report, message, Outcome(Verdict.UNKNOWN, f"{self._name}: no answer (timed out)"))
            time.sleep(max(wake - time.monotonic(), 0))
