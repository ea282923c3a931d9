"""The HTTP engine: one event loop in each process sends for every provider."""

import asyncio
import atexit
import resource
import threading
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from contextvars import Context
from time import monotonic

import uvloop

from beacon.message import Message, Outcome, Verdict
from beacon.per_process import PerProcess
from beacon.providers.base import HttpProvider, HttpRequest, ProviderOptions, Report
from beacon.providers.batching import MAX_BYTES, Batch, BatchProvider, gather
from beacon.providers.bearer import Bearer
from beacon.providers.client import Client
from beacon.providers.transport import raised, tell, too_late
from beacon.providers.width import Width

_STALL = 0.5
"""A provider that neither answers nor takes a connection for this long is given more requests at once."""
_TICK = 0.01
"""How often the number of senders is looked at, while messages wait."""
# Three providers at the default max-in-flight pass the usual soft limit of 1,024 open files.
_OPEN_FILES = 10_240

_Job = tuple[Message | Batch, float, Report]
"""What one request carries, the deadline for beginning it, and where its outcome goes."""


def _start_loop() -> asyncio.AbstractEventLoop:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        with suppress(ValueError, OSError):
            wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    loop = uvloop.new_event_loop()
    threading.Thread(target=loop.run_forever, name="beacon-http", daemon=True).start()
    return loop


_LOOP = PerProcess(_start_loop)


class HttpTransport:
    """A `Transport` for an `HttpProvider`. It opens nothing until the first message."""

    def __init__(self, provider: HttpProvider, options: ProviderOptions) -> None:
        self._provider = provider
        self._options = options
        self._pool = PerProcess(self._open)

    def _open(self) -> "_Pool":
        async def make() -> _Pool:
            return _Pool(self._provider, self._options)

        atexit.register(self.close)
        return asyncio.run_coroutine_threadsafe(make(), _LOOP.get()).result()

    def start(self, messages: Sequence[Message], deadline: float, report: Report) -> None:
        pool = self._pool.get()
        loads: Iterable[Message | Batch] = messages
        if isinstance(self._provider, BatchProvider):
            with suppress(UnicodeEncodeError):  # sent singly, the message at fault is rejected alone
                loads = list(gather(self._provider, messages))
        jobs = [(load, deadline, report) for load in loads]
        # Senders outlive this call, so they must not inherit the caller's context variables.
        pool.loop.call_soon_threadsafe(pool.take, jobs, context=Context())

    def close(self) -> None:
        """Report what is unfinished, and close this process's connections."""
        atexit.unregister(self.close)
        if pool := self._pool.pop():
            asyncio.run_coroutine_threadsafe(pool.close(), pool.loop).result(self._options.timeout)


class _TooLate(Exception):
    pass


class _Split(Exception):
    """None of a batch was taken, and its parts may be."""


def _messages(load: Message | Batch) -> Sequence[Message]:
    return load.messages if isinstance(load, Batch) else (load,)


class Sender:
    """A task that sends one request after another."""

    __slots__ = ("deadline", "task", "written")

    task: asyncio.Task[None]
    deadline: float
    written: float
    """When the current request went to the provider. Zero until then."""

    def before_writing(self) -> None:
        """Checked at the last moment, so a process that was frozen doesn't send when it wakes."""
        if (now := monotonic()) > self.deadline:
            raise _TooLate
        self.written = now


class _Pool:
    """One provider's senders. Everything here runs on the loop."""

    def __init__(self, provider: HttpProvider, options: ProviderOptions) -> None:
        self.loop = asyncio.get_running_loop()
        self._provider = provider
        self._name = provider.name
        self._timeout = options.timeout
        self._limit = options.max_in_flight
        self._client = Client()
        self._bearer = Bearer(provider.name, provider.token_exchange) if provider.token_exchange else None
        self._waiting: deque[_Job] = deque()
        self._in_flight = 0  # messages, not requests
        self._senders: set[Sender] = set()
        self._began: dict[Sender, float] = {}  # Oldest first, so one timer serves every time-out.
        self._expiry: asyncio.TimerHandle | None = None
        self._tick: asyncio.TimerHandle | None = None
        self._silent_since = 0.0
        self._width = Width(self._limit)

    def take(self, jobs: list[_Job]) -> None:
        if not self._senders:
            self._silent_since = monotonic()
        self._waiting.extend(jobs)
        self._grow()

    def _grow(self) -> None:
        if stalled := self._stalled():
            self._silent_since = monotonic()
            self._width.grow()
        missing = self._width.requests - len(self._senders)
        if missing > 0 and not stalled and self._opening():
            missing = 0
        for _ in range(min(missing, len(self._waiting))):
            sender = Sender()
            sender.task = self.loop.create_task(self._run(sender))
            self._senders.add(sender)
        if self._waiting and self._tick is None:
            self._tick = self.loop.call_later(_TICK, self._look_again)

    def _look_again(self) -> None:
        self._tick = None
        self._grow()

    def _opening(self) -> bool:
        """Whether many connections are being opened. Until they are, the latency is partly of our making."""
        return sum(not sender.written for sender in self._began) > self._width.requests / 4

    def _stalled(self) -> bool:
        then = monotonic() - _STALL
        return self._silent_since < then and all(sender.written < then for sender in self._began)

    def _expire(self) -> None:
        self._expiry = None
        now = monotonic()
        for sender, began in list(self._began.items()):
            if (left := began + self._timeout - now) > 0:
                self._expiry = self.loop.call_later(left, self._expire)
                return
            del self._began[sender]
            sender.task.cancel()

    async def _run(self, sender: Sender) -> None:
        while self._waiting:
            load, deadline, report = self._waiting[0]
            messages = _messages(load)
            if self._in_flight + len(messages) > self._limit:
                break  # a sender that is busy now will come to it
            self._waiting.popleft()
            self._in_flight += len(messages)
            sender.written, sender.deadline = 0, deadline
            self._began[sender] = monotonic()
            if self._expiry is None:
                self._expiry = self.loop.call_later(self._timeout, self._expire)
            outcome = None
            try:
                outcome = await self._attempt(sender, load)
            except asyncio.CancelledError:
                sender.task.uncancel()
                outcome = self._unanswered(sender, "timed out")
            except _TooLate:
                outcome = too_late(self._name)
            except _Split:
                assert isinstance(load, Batch)
                self._waiting.extendleft((part, deadline, report) for part in load.split())
            except Exception as error:
                outcome = self._unanswered(sender, type(error).__name__)
            self._began.pop(sender, None)
            self._in_flight -= len(messages)
            if outcome:
                for message in messages:
                    tell(report, message, outcome)
            if len(messages) > 1:  # there is room for many again
                self._grow()
        self._senders.remove(sender)

    def _unanswered(self, sender: Sender, cause: str) -> Outcome:
        if sender.written:
            return Outcome(Verdict.UNKNOWN, f"{self._name}: no answer ({cause})")
        return Outcome(Verdict.TRANSIENT, f"{self._name}: could not connect ({cause})")

    def _build(self, load: Message | Batch) -> HttpRequest | Outcome:
        if isinstance(load, Batch):
            assert isinstance(self._provider, BatchProvider)
            with suppress(Exception):  # the message at fault is rejected once it is alone
                if len((request := self._provider.build_batch(load)).body) <= MAX_BYTES:
                    return request
            raise _Split
        try:
            return self._provider.build(load)
        except Exception as error:
            return raised(Verdict.REJECTED, self._name, "build()", error)

    async def _attempt(self, sender: Sender, load: Message | Batch, refused: str | None = None) -> Outcome:
        request = self._build(load)
        if isinstance(request, Outcome):
            return request
        header = await self._bearer.header(refused=refused) if self._bearer else None
        if isinstance(header, Outcome):
            return header
        if header:
            request = HttpRequest(request.url, {**request.headers, "Authorization": header}, request.body)

        response = await self._client.post(request, sender.before_writing)
        self._silent_since = now = monotonic()
        self._width.note_answer(now - sender.written, now)

        try:
            outcome = self._provider.classify(response)
            verdict = outcome.verdict
        except Exception as error:
            return raised(Verdict.UNKNOWN, self._name, "classify()", error)
        if header and not refused and response.status == 401 and verdict is Verdict.ACCOUNT:
            sender.written = 0
            return await self._attempt(sender, load, refused=header)
        if isinstance(load, Batch):
            assert isinstance(self._provider, BatchProvider)
            if self._provider.may_take_fewer(response, outcome):
                raise _Split
        return outcome

    async def close(self) -> None:
        while self._waiting:
            load, _, report = self._waiting.popleft()
            for message in _messages(load):
                tell(report, message, too_late(self._name))
        for sender in self._began:
            sender.task.cancel()
        await asyncio.gather(*(sender.task for sender in self._senders))
        self._client.close()
        if self._bearer:
            self._bearer.close()
