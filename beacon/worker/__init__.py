"""`beacon worker`: the pipeline without Celery, on PostgreSQL alone or on a QueueBackend.

The main process is the relay and the clock. The batches and the other duties run in its pool.
"""

import os
import signal
import socket
import time
from contextlib import ExitStack
from typing import NamedTuple

from beacon.errors import ConfigError
from beacon.lanes import Batch, Slots
from beacon.pipeline.duties import STEPS, TICK, duties, limits, waiting_out
from beacon.pipeline.relay import Relay
from beacon.pipeline.runtime import Runtime
from beacon.pipeline.turn import Retry
from beacon.store.queue import START_WITHIN
from beacon.worker.link import Link, open_backend
from beacon.worker.pool import Pool

Job = Batch | str
"""A batch, or the name of a duty."""

_DUTY_PATIENCE = 3.0
"""A free process goes to a batch before a duty, unless the duty has waited this long."""


class _Waiting(NamedTuple):
    due_at: float
    batch: Batch


class Worker:
    def __init__(self, runtime: Runtime, slots: int) -> None:
        if runtime.settings.broker.runs_celery:
            raise ConfigError(
                f"broker-url names {runtime.settings.broker}: run `celery -A beacon worker` and "
                "`celery -A beacon beat`, or remove it to work on PostgreSQL alone"
            )
        self._runtime = runtime
        self._slots = slots
        self._name = f"{socket.gethostname()}:{os.getpid()}"
        self._limits = limits(runtime.settings)
        self._duties = {duty.name: duty for duty in duties(runtime.settings)}
        self._duty_due = dict.fromkeys(self._duties, 0.0)
        self._next_tick = 0.0
        self._relaying = False
        self._waiting: list[_Waiting] = []
        self._stopping = False

    def run(self) -> None:
        """Work until SIGTERM or SIGINT, and then let the running batches end."""
        self._runtime.prepare_to_fork()
        self._pool = Pool(self._slots, self._work)
        with ExitStack() as stack:
            stack.callback(self._pool.close)
            backend = open_backend(self._runtime)  # after the fork, as it may start threads
            link = stack.enter_context(Link(backend)) if backend else None
            relay = (
                Relay(self._runtime, link.publish) if link else Relay(self._runtime, self._offer, self._room)
            )
            # Last, as the host's code may set its own as it loads.
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, self._stop)
            print(
                f"beacon: working on {self._runtime.settings.broker}, in {self._slots} processes", flush=True
            )
            while not self._stopping:
                self._round(relay, link)

    def _stop(self, *_: object) -> None:
        self._stopping = True

    def _round(self, relay: Relay, link: Link | None) -> None:
        self._start_duties()
        pause = self._relay(relay)
        now = time.monotonic()
        soonest = min([now + pause, *(each.due_at for each in self._waiting if each.due_at > now)])
        for retry in filter(None, self._pool.wait(soonest - now, [link.pipe] if link else [])):
            self._add(retry.batch, retry.countdown)
        for batch in link.received() if link else ():
            self._add(batch)
        self._start_duties(late_by=_DUTY_PATIENCE)
        self._start_batches()

    def _relay(self, relay: Relay) -> float:
        """Returns how long it may rest. A relay that was relieved, or that failed, rests until its next tick."""
        pause = None
        with waiting_out("beacon.relay"):
            if time.monotonic() >= self._next_tick:
                self._next_tick = time.monotonic() + TICK
                self._relaying = False
                self._runtime.check_in(self._name, self._slots)
                relay.take_turn()
                self._relaying = True
            pause = relay.poll() if self._relaying else None
        self._relaying = pause is not None
        return max(self._next_tick - time.monotonic(), 0) if pause is None else pause

    def _start_duties(self, late_by: float = 0) -> None:
        now = time.monotonic()
        for name, duty in self._duties.items():
            if name in self._pool.running:  # it isn't late on account of its own last run
                self._duty_due[name] = max(self._duty_due[name], now)
            elif now >= self._duty_due[name] + late_by and self._pool.start(name, duty.limits):
                self._duty_due[name] = now + duty.every

    def _add(self, batch: Batch, countdown: float = 0) -> None:
        self._waiting.append(_Waiting(time.monotonic() + countdown, batch))

    def _offer(self, batch: Batch) -> None:
        self._add(batch)
        self._start_batches()

    def _start_batches(self) -> None:
        """A backend deals batches out blindly, so the rule that keeps room for HIGH is applied here too."""
        now = time.monotonic()
        self._waiting = [each for each in self._waiting if each.due_at + START_WITHIN > now]  # else, requeued
        slots = self._room(waiting=False)
        for each in sorted(self._waiting, key=lambda each: each.batch.lane.rank):
            if each.due_at <= now and slots.has_room(each.batch.lane):
                if not self._pool.start(each.batch, self._limits):
                    break
                slots.take(each.batch.lane)
                self._waiting.remove(each)

    def _room(self, *, waiting: bool = True) -> Slots:
        now = time.monotonic()
        held = [job for job in self._pool.running if isinstance(job, Batch)]
        held += [each.batch for each in self._waiting if waiting and each.due_at <= now]
        return Slots(self._slots, (batch.lane for batch in held))

    def _work(self, job: Job) -> Retry | None:
        """Runs in the pool. A batch that fails here is taken over when its lease ends."""
        name = STEPS[job.lane.stage].name if isinstance(job, Batch) else job
        with waiting_out(name):
            if isinstance(job, Batch):
                return STEPS[job.lane.stage].run(self._runtime, job.id)
            self._duties[job].run(self._runtime)
        return None
