"""Forked processes that each run one job at a time. One that dies or overruns is replaced."""

import logging
import math
import os
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing import get_context
from multiprocessing.connection import Connection, wait
from typing import Generic, NoReturn, TypeVar

from beacon.errors import BeaconError, trace
from beacon.pipeline.duties import Limits

log = logging.getLogger("beacon")

Job = TypeVar("Job")
Result = TypeVar("Result")
_FORK = get_context("fork")
_INTERRUPT = signal.SIGUSR1


class _Child(Generic[Job, Result]):
    def __init__(self, work: Callable[[Job], Result], siblings: Sequence[Connection]) -> None:
        self.pipe, theirs = _FORK.Pipe()
        self.process = _FORK.Process(target=_serve, args=(work, theirs, [self.pipe, *siblings]))
        self.process.start()
        theirs.close()
        self.job: Job | None = None
        self.interrupt_at = self.kill_at = math.inf


class Pool(Generic[Job, Result]):
    def __init__(self, size: int, work: Callable[[Job], Result]) -> None:
        self._work = work
        self._children: dict[Connection, _Child[Job, Result]] = {}
        try:
            for _ in range(size):
                self._fork()
        except OSError as error:
            self.close()  # or Python would wait for the others for ever as it exits
            raise BeaconError(f"can't start {size} processes: {error.strerror}") from None

    @property
    def running(self) -> list[Job]:
        return [child.job for child in self._children.values() if child.job is not None]

    def start(self, job: Job, limits: Limits) -> bool:
        """Returns whether a process was free. The oldest goes first, as its connections are still open."""
        child = next((child for child in self._children.values() if child.job is None), None)
        if child:
            now = time.monotonic()
            child.job, child.interrupt_at, child.kill_at = job, now + limits.soft, now + limits.hard
            with suppress(OSError):  # it has just died, which `wait` will see
                child.pipe.send(job)
        return child is not None

    def wait(self, seconds: float, also: Sequence[Connection] = ()) -> list[Result]:
        """The results of the jobs that ended. Returns early if there are any, or if `also` can be read."""
        results = []
        ready = wait([*self._children, *also], seconds)
        now = time.monotonic()
        for child in list(self._children.values()):
            if child.pipe in ready:
                try:
                    results.append(child.pipe.recv())
                except (EOFError, OSError):
                    self._replace(child, "died")
                child.job, child.interrupt_at, child.kill_at = None, math.inf, math.inf
            elif now > child.kill_at:
                self._replace(child, "overran its time limit")
            elif now > child.interrupt_at and child.process.pid:
                child.interrupt_at = math.inf
                with suppress(ProcessLookupError):
                    os.kill(child.process.pid, _INTERRUPT)
        return results

    def close(self) -> None:
        """Let the running jobs end, within their limits."""
        try:
            while self.running:
                self.wait(0.1)
        finally:
            for pipe in self._children:
                pipe.close()
            for child in self._children.values():
                child.process.join(1)
                child.process.kill()

    def _fork(self) -> None:
        child = _Child(self._work, list(self._children))
        self._children[child.pipe] = child

    def _replace(self, child: _Child[Job, Result], why: str) -> None:
        log.error("process %s %s, and is replaced", child.process.pid, why)
        child.process.kill()
        child.process.join()
        del self._children[child.pipe]
        child.pipe.close()
        self._fork()


def _serve(work: Callable[[Job], Result], pipe: Connection, inherited: Sequence[Connection]) -> None:
    """Ends when the parent closes the pipe, or dies. A signal to the whole group must not cut a batch short."""
    for other in inherited:
        other.close()
    for number in (signal.SIGTERM, signal.SIGINT, _INTERRUPT):
        signal.signal(number, _ignore)
    with suppress(EOFError, OSError):
        while True:
            job = pipe.recv()
            signal.signal(_INTERRUPT, _time_is_up)
            try:
                result = work(job)
            except BaseException as error:  # such as SystemExit, whose text multiprocessing would print
                log.error("a job ended its process: %s", trace(error))
                return
            signal.signal(_INTERRUPT, _ignore)
            pipe.send(result)


def _ignore(*_: object) -> None:
    """Unlike SIG_IGN, this isn't passed on to programs that the host's code starts."""


def _time_is_up(*_: object) -> NoReturn:
    raise TimeoutError
